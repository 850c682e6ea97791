//! Gardener's worker actuator, and what its health checks ask of a pool.

use crate::rig::*;

/// One zone of a worker pool as the actuator writes it, in Go's spelling.
pub fn zone(name: &str, class: &str, replicas: usize) -> Value {
    let node = json!({"metadata": {"labels": {"worker.gardener.cloud/pool": "cpu"}}, "spec": {}});
    pool(name, class, replicas).merge(json!({
        "metadata": {"labels": {"worker.gardener.cloud/pool": "cpu"}},
        "spec": {"revisionHistoryLimit": 0, "minReadySeconds": 500, "template": {"spec": {"nodeTemplate": node}}},
    }))
}

/// One try at bringing the pools to what is wanted.
pub struct Try<'a> {
    rig: &'a Rig,
    /// Each with whether it was there before and its class was not.
    wanted: Vec<(Object, bool)>,
    hibernates: bool,
    start: Moment,
}

/// Writes the classes that are missing, and the pools.
pub fn reconcile<'a>(rig: &'a Rig, zones: &[Value]) -> Try<'a> {
    let (before, classes) = (rig.now(), class_names(rig));
    let mut wanted = Vec::new();
    for zone in zones.iter().cloned().map(Object::from) {
        if !class_names(rig).iter().any(|name| name == zone.class()) {
            rig.create(class(zone.class()));
        }
        let exists = before.get(POOL, zone.name()).is_some();
        let manifest = Value::clone(&zone);
        let written = if exists { rig.patch(POOL, zone.name(), manifest) } else { rig.create(manifest) };
        wanted.push((written, exists && !classes.iter().any(|name| name == zone.class())));
    }
    Try { rig, wanted, hibernates: false, start: rig.moment() }
}

pub fn hibernate<'a>(rig: &'a Rig, zones: &[Value]) -> Try<'a> {
    force_deletion(rig);
    let zones = Vec::from_iter(zones.iter().map(|zone| zone.clone().with("spec.replicas", 0)));
    Try { hibernates: true, ..reconcile(rig, &zones) }
}

pub fn delete_all(rig: &Rig) {
    force_deletion(rig);
    rig.delete(POOL, "");
    rig.delete(CLASS, "");
    rig.until("no machine object is left", |now| {
        [POOL, SET, MACHINE].iter().all(|kind| now.all(*kind).count() == 0)
    });
}

fn force_deletion(rig: &Rig) {
    for name in rig.now().names(MACHINE) {
        rig.patch(MACHINE, &name, field("metadata.labels.force-deletion", "True"));
    }
}

fn class_names(rig: &Rig) -> Vec<String> {
    rig.control.api.list(CLASS).unwrap().0.iter().map(|class| class.name().into()).collect()
}

impl Try<'_> {
    /// What one poll makes of a state. It remembers nothing of the polls before.
    pub fn is_done(&self, now: &State) -> bool {
        let pools = || self.wanted.iter().map(|(wanted, _)| now.get(POOL, wanted.name()).unwrap_or(wanted));
        let total = |field| pools().map(|pool| pool.count(&format!("/status/{field}"))).sum::<usize>();
        if self.hibernates {
            return total("replicas") == 0;
        }
        let has_its_sets = |(wanted, rolls): &(Object, bool)| {
            let sets: Vec<_> = now.all(SET).filter(|set| set.owner() == wanted.name()).collect();
            sets.iter().any(|set| set.class() == wanted.class()) && (!rolls || sets.len() > 1)
        };
        // A watch that lags can still show a pool as it was before the write.
        pools()
            .zip(&self.wanted)
            .all(|(pool, (wanted, _))| pool.version() >= wanted.version() && is_healthy(pool))
            && self.wanted.iter().all(has_its_sets)
            && total("updatedReplicas") == total("replicas")
            && total("unavailableReplicas") <= total("preservedFailedReplicas")
    }

    /// Waits for the end, and deletes the classes that are no longer wanted. Wherever a poll had fallen, it
    /// must have found no failed machine, and no end while an old machine was left.
    #[track_caller]
    pub fn finish(self) {
        self.rig.until("the actuator is done", |now| self.is_done(now));
        let history = self.rig.since(&self.start);
        for (wanted, _) in &self.wanted {
            history.assert_always("no machine is listed as failed", |state| {
                state.get(POOL, wanted.name()).unwrap().items("/status/failedMachines").is_empty()
            });
            history.assert_always("done means done", |state| {
                let machines = state.machines_of(wanted.name());
                let is_wanted = |machine: &&Object| machine.class() == wanted.class() && !self.hibernates;
                !self.is_done(state) || machines.iter().all(is_wanted)
            });
        }
        for name in class_names(self.rig) {
            if !self.wanted.iter().any(|(wanted, _)| wanted.class() == name) {
                self.rig.delete(CLASS, &name);
            }
        }
    }
}

/// The check that the actuator and the shoot's condition EveryNodeReady share.
pub fn is_healthy(pool: &Object) -> bool {
    let is_absent_or = |kind, status| pool.condition(kind).is_none_or(|it| it["status"] == status);
    pool.count("/status/observedGeneration") >= pool.count("/metadata/generation")
        && pool.condition("Available").is_some_and(|it| it["status"] == "True")
        && is_absent_or("Progressing", "True")
        && is_absent_or("ReplicaFailure", "False")
        && is_absent_or("Frozen", "False")
}
