//! The metrics that Gardener keeps of machine-controller-manager, under its names and labels. They are read
//! from the specs and statuses of deployments and sets, so their cost does not grow with the machines.

use std::collections::hash_map::{Entry, HashMap};

use prometheus::{IntCounter, IntGauge, IntGaugeVec, Opts, Registry, Result};

use crate::api::{Condition, FailedMachine};
use crate::controller::Engine;
use crate::model::{Deployment, Meta, Set};
use crate::plan::{Goal, PoolPlan, Strategy};

pub(super) fn add(registry: &Registry, engine: &Engine, plans: &[PoolPlan]) -> Result<()> {
    let caches = engine.snapshot().caches;
    let mut gauges = Gauges::new(registry, "machine_deployment", caches.deployments.iter().len())?;
    for PoolPlan { pool, .. } in plans {
        pool.deployment.iter().try_for_each(|it| gauges.add_deployment(it, pool.goal()))?;
    }
    let mut gauges = Gauges::new(registry, "machine_set", caches.sets.iter().len())?;
    caches.sets.iter().try_for_each(|set| gauges.add_set(set))?;

    let help = "Machines that were deleted after they had failed their health check.";
    let stale = IntCounter::new("mcm_machine_stale_machines_total", help)?;
    stale.inc_by(engine.stale_machines());
    registry.register(Box::new(stale))
}

/// The gauges of one kind.
struct Gauges<'r> {
    registry: &'r Registry,
    kind: &'static str,
    by_name: HashMap<&'static str, IntGaugeVec>,
}

impl<'r> Gauges<'r> {
    fn new(registry: &'r Registry, kind: &'static str, items: usize) -> Result<Self> {
        let total = IntGauge::new(format!("mcm_{kind}_items_total"), "How many there are.")?;
        total.set(items as i64);
        registry.register(Box::new(total))?;
        Ok(Self { registry, kind, by_name: HashMap::new() })
    }

    fn add_deployment(&mut self, deployment: &Deployment, goal: Option<&Goal>) -> Result<()> {
        let Deployment { meta, spec, status, .. } = deployment;
        let spec = spec.as_ref().ok();
        let strategy = spec.and_then(|it| it.strategy.as_ref()?.kind.as_deref());
        self.add_info(meta, &[("spec_strategy_type", strategy)])?;
        if let Some(spec) = spec {
            let rolling = goal.filter(|goal| goal.strategy == Strategy::RollingUpdate);
            self.add_numbers(
                meta,
                [
                    ("info_spec_replicas", spec.replicas.or(Some(0))),
                    ("info_spec_min_ready_seconds", spec.min_ready_seconds.or(Some(0))),
                    ("info_spec_paused", Some((spec.paused == Some(true)).into())),
                    ("info_spec_rolling_update_max_surge", rolling.map(|goal| goal.surge as i32)),
                    ("info_spec_rolling_update_max_unavailable", rolling.map(|goal| goal.unavailable as i32)),
                    ("info_spec_revision_history_limit", spec.revision_history_limit),
                    ("info_spec_progress_deadline_seconds", spec.progress_deadline_seconds),
                ],
            )?;
            if let Some(request) = &spec.rollback_to {
                self.set("info_spec_rollback_to_revision", meta, &[], request.revision.unwrap_or(0))?;
            }
        }
        self.add_numbers(
            meta,
            [
                ("status_replicas", Some(status.replicas)),
                ("status_ready_replicas", Some(status.ready_replicas)),
                ("status_available_replicas", Some(status.available_replicas)),
                ("status_unavailable_replicas", Some(status.unavailable_replicas)),
                ("status_updated_replicas", Some(status.updated_replicas)),
                ("status_collision_count", status.collision_count),
            ],
        )?;
        self.add_health(meta, &status.conditions, &status.failed_machines)
    }

    fn add_set(&mut self, set: &Set) -> Result<()> {
        let Set { meta, spec, status, .. } = set;
        let spec = spec.as_ref().ok();
        let class = spec.and_then(|it| it.machine_class.clone()).unwrap_or_default();
        self.add_info(
            meta,
            &[
                ("spec_machine_class_api_group", class.api_group.as_deref()),
                ("spec_machine_class_kind", class.kind.as_deref()),
                ("spec_machine_class_name", class.name.as_deref()),
            ],
        )?;
        self.add_numbers(
            meta,
            [
                ("info_spec_replicas", spec.map(|it| it.replicas.unwrap_or(0))),
                ("info_spec_min_ready_seconds", spec.map(|it| it.min_ready_seconds.unwrap_or(0))),
                ("status_replicas", Some(status.replicas)),
                ("status_ready_replicas", Some(status.ready_replicas)),
                ("status_available_replicas", Some(status.available_replicas)),
                ("status_fully_labelled_replicas", Some(status.fully_labeled_replicas)),
            ],
        )?;
        self.add_health(meta, &status.conditions, &status.failed_machines)
    }

    fn add_info(&mut self, meta: &Meta, labels: &[Label]) -> Result<()> {
        let created = meta.created.as_second().to_string();
        self.set("info", meta, &[&[("createdAt", Some(created.as_str()))], labels].concat(), 1)
    }

    /// A field that is absent has no series.
    fn add_numbers<const N: usize>(
        &mut self,
        meta: &Meta,
        numbers: [(&'static str, Option<i32>); N],
    ) -> Result<()> {
        let mut present = numbers.into_iter().filter_map(|(name, number)| Some((name, number?)));
        present.try_for_each(|(name, number)| self.set(name, meta, &[], number.into()))
    }

    fn add_health(&mut self, meta: &Meta, conditions: &[Condition], failed: &[FailedMachine]) -> Result<()> {
        for condition in conditions {
            let value = match condition.status.as_str() {
                "False" => 0,
                "True" => 1,
                _ => 2,
            };
            self.set("status_condition", meta, &[("condition", Some(&condition.kind))], value)?;
        }
        failed.iter().try_for_each(|machine| {
            let labels = [
                ("failed_machine_name", Some(machine.name.as_str())),
                ("failed_machine_provider_id", machine.provider_id.as_deref()),
                ("failed_machine_owner_ref", Some(&machine.owner_ref)),
                ("failed_machine_last_operation_state", machine.last_operation.state.as_deref()),
                (
                    "failed_machine_last_operation_machine_operation_type",
                    machine.last_operation.kind.as_deref(),
                ),
            ];
            self.set("failed_machines", meta, &labels, 1)
        })
    }

    fn set(&mut self, name: &'static str, meta: &Meta, labels: &[Label], value: i64) -> Result<()> {
        let own = [("name", Some(meta.name.as_str())), ("namespace", Some(&meta.namespace))];
        let (keys, values): (Vec<_>, Vec<_>) =
            own.iter().chain(labels).map(|(key, value)| (*key, value.unwrap_or_default())).unzip();
        let gauge = match self.by_name.entry(name) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let options = Opts::new(name, "From the object's spec or status.");
                let gauge = IntGaugeVec::new(options.namespace("mcm").subsystem(self.kind), &keys)?;
                self.registry.register(Box::new(gauge.clone()))?;
                place.insert(gauge)
            }
        };
        gauge.with_label_values(&values).set(value);
        Ok(())
    }
}

type Label<'a> = (&'static str, Option<&'a str>);
