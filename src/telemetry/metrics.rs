//! The metrics are read from a fresh plan at each scrape, so no series can outlive its pool.

use jiff::Timestamp;
use prometheus::{IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};

use crate::api::Phase;
use crate::controller::Engine;
use crate::model::Marks;
use crate::plan::{self, PoolPlan};

pub fn render(engine: &Engine, now: Timestamp) -> prometheus::Result<String> {
    let registry = Registry::new();
    #[cfg(target_os = "linux")]
    registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
    let metrics = PoolMetrics::register(&registry)?;
    let snapshot = engine.snapshot();
    if snapshot.caches.control_is_live() {
        plan::plan(&snapshot, now).iter().for_each(|plan| metrics.add(plan, engine));
    }
    TextEncoder::new().encode_to_string(&registry.gather())
}

struct PoolMetrics {
    machines: IntGaugeVec,
    desired: IntGaugeVec,
    marked: IntGaugeVec,
    active: IntGaugeVec,
    waiting: IntGaugeVec,
    rollouts: IntCounterVec,
    rollbacks: IntCounterVec,
    evictions: IntCounterVec,
    landings: IntCounterVec,
    moved_again: IntCounterVec,
}

impl PoolMetrics {
    fn register(registry: &Registry) -> prometheus::Result<Self> {
        let options = |name: &str, help: &str| Opts::new(name, help).namespace("landfall");
        let gauge = |name, help, labels: &[&str]| {
            let gauge = IntGaugeVec::new(options(name, help), &[&["pool"], labels].concat())?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let counter = |name, help, labels: &[&str]| {
            let counter = IntCounterVec::new(options(name, help), &[&["pool"], labels].concat())?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        Ok(Self {
            machines: gauge("machines", "Machines, by revision and phase.", &["revision", "phase"])?,
            desired: gauge("desired_machines", "The machines that a pool should have.", &[])?,
            marked: gauge("marked_nodes", "Nodes that carry a mark of landfall's.", &["mark"])?,
            active: gauge(
                "rollout_active",
                "1 from the start of a rollout to its end, also while paused.",
                &[],
            )?,
            waiting: gauge("waiting", "1 for each reason that a pool waits for.", &["reason"])?,
            rollouts: counter(
                "rollouts_total",
                "Rollouts that started, completed or were abandoned.",
                &["event"],
            )?,
            rollbacks: counter("rollbacks_total", "Requests for a rollback, by their result.", &["result"])?,
            evictions: counter("evictions_total", "Pods evicted from outdated nodes, by anyone.", &[])?,
            landings: counter(
                "replacement_pods_total",
                "Their replacements, by where they landed.",
                &["node"],
            )?,
            moved_again: counter(
                "pods_moved_again_total",
                "Pods that one rollout moved more than once.",
                &[],
            )?,
        })
    }

    fn add(&self, plan: &PoolPlan, engine: &Engine) {
        let pool = &plan.pool;
        let Some(owner) = pool.owner() else { return };
        let (name, uid) = (owner.meta.name.as_str(), pool.uid());

        for group in &pool.groups {
            let revision = group.set.revision.to_string();
            for member in &group.members {
                let phase = match &member.machine.phase {
                    _ if member.machine.meta.is_deleting() => "Terminating".into(),
                    None => "New".into(),
                    Some(Phase::Other(_)) => "Other".into(),
                    Some(phase) => format!("{phase:?}"),
                };
                self.machines.with_label_values(&[name, &revision, &phase]).inc();
            }
        }
        let desired = pool
            .goal()
            .map_or_else(|| pool.groups.iter().map(|it| it.set.replicas()).sum(), |goal| goal.replicas);
        self.desired.with_label_values(&[name]).add(desired as i64);
        let marked = |mark, has: fn(Marks) -> bool| {
            let count =
                pool.members().filter(|member| member.node.is_some_and(|node| has(node.marks))).count();
            self.marked.with_label_values(&[name, mark]).add(count as i64);
        };
        marked("soft_taint", |marks| marks.soft_taint);
        marked("fence", |marks| marks.fence);
        marked("scale_down_disabled", |marks| marks.scale_down_disabled);
        self.active.with_label_values(&[name]).add(plan.record.is_some().into());
        plan.waits.iter().for_each(|wait| self.waiting.with_label_values(&[name, wait.reason()]).set(1));

        for (counter, label, reason) in [
            (&self.rollouts, "started", "RolloutStarted"),
            (&self.rollouts, "completed", "RolloutComplete"),
            (&self.rollouts, "abandoned", "RolloutAbandoned"),
            (&self.rollbacks, "accepted", "DeploymentRollback"),
            (&self.rollbacks, "refused", "RollbackRevisionNotFound"),
            (&self.rollbacks, "refused", "RollbackClassNotFound"),
            (&self.rollbacks, "refused", "RollbackTemplateUnchanged"),
        ] {
            counter.with_label_values(&[name, label]).inc_by(engine.recorder().count(uid, reason));
        }
        let totals = engine.snapshot().traffic.totals(uid);
        self.evictions.with_label_values(&[name]).inc_by(totals.evictions);
        self.landings.with_label_values(&[name, "current"]).inc_by(totals.landed_on_current);
        self.landings.with_label_values(&[name, "outdated"]).inc_by(totals.landed_on_outdated);
        self.moved_again.with_label_values(&[name]).inc_by(totals.moved_again);
    }
}
