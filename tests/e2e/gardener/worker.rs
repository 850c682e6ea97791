//! A worker pool's life under the actuator.

use super::actuator::{self, zone};
use super::shoot::Shoot;
use crate::rig::*;
use crate::stage::*;

/// The second zone has the limits that Gardener gives to most zones, and the third scales from zero.
fn zones(class: &str) -> [Value; 3] {
    [zone("z1", class, 2), zone("z2", class, 1).limits(0, 0), zone("z3", class, 0)]
}

#[test]
fn a_worker_is_made_rolled_hibernated_woken_and_deleted() {
    let mut shoot = Shoot::new();
    actuator::reconcile(&shoot, &zones("a")).finish();
    shoot.bring_up(workload("shop", 4));
    shoot.guard("z1");
    shoot.guard("z2");

    // Every poll wants two sets of every pool, so the quick zones' old sets must outlast the slow one.
    let slow = shoot.now().machines_of("z2")[0].name().to_owned();
    shoot.add_finalizer(MACHINE, &slow, HOLD);
    let (start, rolling) = (shoot.moment(), actuator::reconcile(&shoot, &zones("b")));
    shoot.until_complete("z1", "b");
    assert!(!rolling.is_done(&shoot.until_next_pass("z1")));
    shoot.remove_finalizer(MACHINE, &slow, HOLD);
    shoot.until_complete("z2", "b");
    assert!(rolling.is_done(&shoot.until_next_pass("z2")), "a late poll finds an old set gone");
    rolling.finish();
    shoot
        .since(&start)
        .assert_always("the health checks pass", |state| state.all(POOL).all(is_healthy_or_unseen));

    shoot.until("the pods are up", |now| now.runs("shop", 4));
    shoot.bring_up(budget("shop", "minAvailable", 4));
    actuator::hibernate(&shoot, &zones("b")).finish();
    shoot.stop();
    assert_eq!(shoot.now().all(MACHINE).count(), 0);
    shoot.delete(BUDGET, "shop");

    let (start, waking) = (shoot.moment(), zones("c"));
    shoot.start();
    actuator::reconcile(&shoot, &waking).finish();
    let history = shoot.since(&start);
    assert_eq!(Vec::from_iter(history.all(|it| it.creates(MACHINE)).iter().map(|it| it.class())), ["c"; 3]);

    // In a self-hosted shoot, the workers wait for the control plane's pool.
    let role = json!({"node-role.kubernetes.io/control-plane": ""});
    let mut zones = zones("d");
    zones[1] = zones[1].clone().with("spec.template.spec.nodeTemplate.metadata.labels", role);
    shoot.patch(POOL, "z2", zones[1].clone().with("spec.template.spec.class.name", "c"));
    shoot.hold("c");
    zones.swap(0, 1);
    let (start, rolling) = (shoot.moment(), actuator::reconcile(&shoot, &zones));
    shoot.until_condition("z1", "Waiting", "Queued", &["z2"]);
    assert!(!super::autoscaler::may_scale_down(&shoot.get(POOL, "z1")));
    shoot.release();
    rolling.finish();
    shoot
        .since(&start)
        .assert_always("the health checks pass", |state| state.all(POOL).all(is_healthy_or_unseen));

    actuator::delete_all(&shoot);
    shoot.assert_only_policies_were_denied();
}

/// No controller has seen an edit in the moment that it is made.
fn is_healthy_or_unseen(pool: &Object) -> bool {
    pool["status"]["observedGeneration"] != pool["metadata"]["generation"] || actuator::is_healthy(pool)
}
