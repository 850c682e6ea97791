//! The metrics are read from a fresh plan at each scrape, so no series can outlive its pool.

use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::{GaugeVec, IntCounterVec, IntGaugeVec, Opts, Registry, Result, TextEncoder};

use super::{Vitals, mcm};
use crate::api::Phase;
use crate::controller::Engine;
use crate::model::Marks;
use crate::plan::{self, PoolPlan};

pub fn render(vitals: &Vitals, now: Timestamp) -> Result<String> {
    let scrape = Scrape(Registry::new());
    scrape.add_process(vitals)?;
    let metrics = PoolMetrics::register(&scrape)?;
    let engine = vitals.engine();
    let snapshot = engine.snapshot();
    if snapshot.caches.control_is_live() {
        let plans = plan::plan(&snapshot, now);
        plans.iter().for_each(|plan| metrics.add(plan, &engine));
        mcm::add(&scrape.0, &engine, &plans)?;
    } else if vitals.leads() {
        for kind in ["Machinedeployment-count", "Machineset-count"] {
            vitals.failed_scrapes.with_label_values(&[kind]).inc();
        }
    }
    TextEncoder::new().encode_to_string(&scrape.0.gather())
}

struct Scrape(Registry);

impl Scrape {
    fn add<M: Collector + Clone + 'static>(
        &self,
        new: fn(Opts, &[&str]) -> Result<M>,
        name: &str,
        labels: &[&str],
        help: &str,
    ) -> Result<M> {
        let metric = new(Opts::new(name, help).namespace("landfall"), labels)?;
        self.0.register(Box::new(metric.clone())).map(|()| metric)
    }

    fn add_process(&self, vitals: &Vitals) -> Result<()> {
        #[cfg(target_os = "linux")]
        self.0.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
        self.0.register(Box::new(vitals.passes.clone()))?;
        self.0.register(Box::new(vitals.failed_scrapes.clone()))?;
        vitals.queue.register(&self.0)?;
        self.add(IntGaugeVec::new, "build_info", &["version"], "1, with the version that runs.")?
            .with_label_values(&[env!("CARGO_PKG_VERSION")])
            .set(1);
        for (name, holds, help) in [
            ("leader", vitals.leads(), "1 while this process leads."),
            ("ready", vitals.readiness().is_ok(), "1 while /readyz succeeds."),
        ] {
            self.add(IntGaugeVec::new, name, &[], help)?.with_label_values::<&str>(&[]).set(holds.into());
        }
        let help = "Requests to the API servers, by their answer.";
        let requests =
            self.add(IntCounterVec::new, "api_requests_total", &["cluster", "verb", "code"], help)?;
        for (cluster, sent) in &vitals.requests {
            for ((verb, code), count) in sent.counts() {
                let code = code.as_ref().map_or("none", http::StatusCode::as_str);
                requests.with_label_values(&[cluster, verb.as_str(), code]).inc_by(count);
            }
        }
        Ok(())
    }
}

struct PoolMetrics {
    machines: IntGaugeVec,
    desired: IntGaugeVec,
    marked: IntGaugeVec,
    active: IntGaugeVec,
    progress: GaugeVec,
    started: IntGaugeVec,
    failed: IntGaugeVec,
    waiting: IntGaugeVec,
    rollouts: IntCounterVec,
    rollbacks: IntCounterVec,
    forced: IntCounterVec,
    evictions: IntCounterVec,
    landings: IntCounterVec,
    moved_again: IntCounterVec,
}

impl PoolMetrics {
    fn register(scrape: &Scrape) -> Result<Self> {
        let gauge = |name, labels: &[&str], help| {
            scrape.add(IntGaugeVec::new, name, &[&["pool"], labels].concat(), help)
        };
        let counter = |name, labels: &[&str], help| {
            scrape.add(IntCounterVec::new, name, &[&["pool"], labels].concat(), help)
        };
        let ratio = |name, help| scrape.add(GaugeVec::new, name, &["pool"], help);
        Ok(Self {
            machines: gauge("machines", &["revision", "phase"], "Machines, by revision and phase.")?,
            desired: gauge("desired_machines", &[], "The machines that a pool should have.")?,
            marked: gauge("marked_nodes", &["mark"], "Nodes that carry a mark of landfall's.")?,
            active: gauge("rollout_active", &[], "1 during a rollout, also while it is paused.")?,
            progress: ratio("rollout_progress_ratio", "How far the rollout has come. 1 at rest.")?,
            started: gauge("rollout_start_time_seconds", &[], "When the rollout under way began.")?,
            failed: gauge("rollout_failed_machines", &[], "New machines that have failed in this rollout.")?,
            waiting: gauge("waiting", &["reason"], "1 for each reason that a pool waits for.")?,
            rollouts: counter("rollouts_total", &["event"], "Rollouts that began, halted or ended.")?,
            rollbacks: counter("rollbacks_total", &["result"], "Rollbacks: accepted, refused or automatic.")?,
            forced: counter("forced_upgrades_total", &[], "Wholly broken sets that were replaced by force.")?,
            evictions: counter("evictions_total", &[], "Pods evicted from outdated nodes, by anyone.")?,
            landings: counter(
                "replacement_pods_total",
                &["node"],
                "Replacement pods, by where they landed.",
            )?,
            moved_again: counter("pods_moved_again_total", &[], "Pods that a rollout moved more than once.")?,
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
            // A preserved machine's node keeps a mark at rest, which is no cause for an alert.
            let members = pool.members().filter(|member| !member.machine.holds_autoscaler());
            let count = members.filter(|member| member.node.is_some_and(|node| has(node.marks))).count();
            self.marked.with_label_values(&[name, mark]).add(count as i64);
        };
        marked("soft_taint", |marks| marks.soft_taint);
        marked("fence", |marks| marks.fence);
        marked("scale_down_disabled", |marks| marks.scale_down_disabled);
        self.active.with_label_values(&[name]).add(plan.record.is_some().into());
        self.progress.with_label_values(&[name]).set(progress(plan, desired));
        if let Some(record) = &plan.record {
            self.started.with_label_values(&[name]).set(record.started.as_second());
        }
        self.failed
            .with_label_values(&[name])
            .add(plan.record.as_ref().map_or(0, |it| it.failed.len() as i64));
        plan.waits.iter().for_each(|wait| self.waiting.with_label_values(&[name, wait.reason()]).set(1));

        for (counter, label, reason) in [
            (&self.rollouts, "started", "RolloutStarted"),
            (&self.rollouts, "halted", "RolloutHalted"),
            (&self.rollouts, "completed", "RolloutComplete"),
            (&self.rollouts, "abandoned", "RolloutAbandoned"),
            (&self.rollbacks, "accepted", "DeploymentRollback"),
            (&self.rollbacks, "automatic", "AutomaticRollback"),
            (&self.rollbacks, "refused", "RollbackRevisionNotFound"),
            (&self.rollbacks, "refused", "RollbackClassNotFound"),
            (&self.rollbacks, "refused", "RollbackTemplateUnchanged"),
        ] {
            counter.with_label_values(&[name, label]).inc_by(engine.recorder().count(uid, reason));
        }
        self.forced.with_label_values(&[name]).inc_by(engine.recorder().count(uid, "ForcedUpgrade"));
        let totals = engine.snapshot().traffic.totals(uid);
        self.evictions.with_label_values(&[name]).inc_by(totals.evictions);
        self.landings.with_label_values(&[name, "current"]).inc_by(totals.landed_on_current);
        self.landings.with_label_values(&[name, "outdated"]).inc_by(totals.landed_on_outdated);
        self.moved_again.with_label_values(&[name]).inc_by(totals.moved_again);
    }
}

/// It is below 1 while an old machine is left, even when every new one is up.
fn progress(plan: &PoolPlan, desired: usize) -> f64 {
    let Some(current) = plan.pool.current().filter(|_| plan.record.is_some()) else { return 1.0 };
    let done = current.members.iter().filter(|member| member.machine.is_available()).count();
    match desired.max(done + plan.pool.outdated().count()) {
        0 => 1.0,
        all => done as f64 / all as f64,
    }
}
