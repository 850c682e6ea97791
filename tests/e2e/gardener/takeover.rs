//! Taking over from MCM in any state, and handing back.

use landfall::api::keys;

use super::actuator::{self, zone};
use super::autoscaler::{DISABLED, DISABLED_BY_MCM};
use super::mcm;
use super::shoot::Shoot;
use crate::rig::*;

const SCALE_UP_DISABLED: &str = "node.machine.sapcloud.io/scale-up-disabled";
const CANDIDATE: &str = "node.machine.sapcloud.io/candidate-for-update";
const POOLS: [&str; 4] = ["rest", "rolling", "paused", "frozen"];

#[test]
fn a_takeover_and_a_hand_back_replace_only_what_was_being_replaced() {
    let mut shoot = Shoot::new();
    shoot.until_metric("landfall_ready", &[], Some(1.0));
    shoot.stop();
    leave_as_mcm_does(&shoot);
    let start = shoot.guard("rolling");

    take_the_lease(&mut shoot);

    shoot.until_settled("rolling", "b");
    let now = shoot.until("what MCM forgot is cleaned up", |now| {
        let nodes = || now.all(NODE).filter(|node| !node.name().starts_with("paused"));
        nodes().all(|it| {
            !it.has_soft_taint() && it.annotation(DISABLED_BY_MCM).is_none() && it.label(CANDIDATE).is_none()
        }) && now.all(SET).all(|set| set.label(SCALE_UP_DISABLED).or(set.label("freeze")).is_none())
            && now.get(SET, "rest-56784").unwrap().annotation(keys::PREFER_NO_SCHEDULE).is_none()
            && now
                .get(POOL, "frozen")
                .is_some_and(|it| it.label("freeze").is_none() && actuator::is_healthy(it))
    });
    assert_eq!(now.get(NODE, "rest-56784-0").unwrap().annotation(DISABLED), None);
    let users = now.get(NODE, "rest-56784-1").unwrap();
    assert!(
        users.annotation(DISABLED) == Some("true")
            && users.has_taint("example.com/own")
            && users.is_cordoned()
    );
    shoot.until("the paused rollout has its taints", |now| {
        now.all(NODE).all(|node| node.has_soft_taint() == node.name().starts_with("paused-56781"))
    });

    // The actuator writes the same template again, with one more machine.
    shoot.patch(POOL, "rest", zone("rest", "a", 3));
    shoot.until_settled("rest", "a");
    shoot.until_next_pass("rest");
    let history = shoot.since(&start);
    let pools_of =
        |objects: Vec<&Object>| Vec::from_iter(objects.iter().map(|it| it.label("name").unwrap().to_owned()));
    assert_eq!(pools_of(history.all(|change| change.creates(MACHINE))), ["rolling", "rest"]);
    assert_eq!(pools_of(history.all(Change::retires)), ["rolling"; 2]);
    assert_eq!(history.count(|change| change.creates(SET)), 0);
    assert_eq!(
        history.count(|it| it.makes(NODE, Object::has_soft_taint) && it.object.name().starts_with("rest")),
        0
    );
    assert_eq!(shoot.get(POOL, "rest").annotation(keys::REVISION), Some("4"));

    // The hand-back, with a rollout of landfall's own under way.
    shoot.hold("b");
    shoot.roll("rolling", "a");
    shoot.until("one machine is replaced", |now| {
        now.machines_of("rolling").iter().any(|it| it.phase() == "Terminating")
    });
    shoot.until_next_pass("rolling");
    shoot.until("the sizes of the sets are recorded", |now| {
        POOLS.iter().all(|pool| mcm::objection(now, pool).is_none())
    });
    shoot.stop();
    let now = shoot.now();
    assert_eq!(POOLS.map(|pool| mcm::objection(&now, pool)), [const { None }; 4]);
    assert_eq!(shoot.get(LEASE, LEASE_NAME).text("/spec/holderIdentity"), "", "MCM would have to wait");
    assert!(shoot.stage.controller.until_exit().success());
    shoot.assert_only_policies_were_denied();
}

fn leave_as_mcm_does(shoot: &Shoot) {
    let soft_taint = json!({"key": keys::PREFER_NO_SCHEDULE, "value": "True", "effect": "PreferNoSchedule"});
    let rolled = json!({
        "metadata": {"annotations": {DISABLED: "true", DISABLED_BY_MCM: "true"}}, "spec": {"taints": [soft_taint]},
    });

    // At rest after an update that was reverted. The second node's marks are a user's.
    let set = mcm::add_set(shoot, &shoot.create(zone("rest", "a", 2)), "a", 4, 2);
    let left =
        json!({"labels": {SCALE_UP_DISABLED: "true"}, "annotations": {keys::PREFER_NO_SCHEDULE: "True"}});
    shoot.patch(SET, set.name(), field("metadata", left));
    shoot.patch(NODE, "rest-56784-0", rolled.clone().with("metadata.labels", json!({CANDIDATE: "true"})));
    shoot.patch(
        NODE,
        "rest-56784-1",
        json!({
            "metadata": {"annotations": {DISABLED: "true"}},
            "spec": {"unschedulable": true, "taints": [{"key": "example.com/own", "effect": "NoSchedule"}]},
        }),
    );

    // In mid-rollout. MCM has missed the second old node, and its record says that it has not.
    for (name, paused) in [("rolling", false), ("paused", true)] {
        let pool = shoot.create(zone(name, "b", 2).with("spec.paused", paused));
        let old = mcm::add_set(shoot, &pool, "a", 1, 2);
        mcm::add_set(shoot, &pool, "b", 2, 1);
        shoot.annotate(SET, old.name(), keys::PREFER_NO_SCHEDULE, "True");
        shoot.patch(NODE, &format!("{}-0", old.name()), rolled.clone());
    }

    let set = mcm::add_set(shoot, &shoot.create(zone("frozen", "a", 1)), "a", 1, 1);
    let frozen = json!([{"type": "Frozen", "status": "True", "reason": "OverShootingReplicaCount", "message": "Too many."}]);
    for (kind, name, conditions) in [(POOL, "frozen", "conditions"), (SET, set.name(), "machineSetCondition")]
    {
        shoot.patch(kind, name, field("metadata.labels.freeze", "True"));
        shoot.patch(kind, &format!("{name}/status"), json!({"status": {conditions: frozen}}));
    }
}

/// MCM holds the lease under its pod's name, and does not give it up when it is stopped.
fn take_the_lease(shoot: &mut Shoot) {
    let held =
        json!({"holderIdentity": "machine-controller-manager-5d9c7b6f4-x7k2p", "leaseDurationSeconds": 3600});
    shoot.patch(LEASE, LEASE_NAME, field("spec", held));
    let before = shoot.control.audit("controller").len();
    shoot.start();
    let sent = || shoot.control.audit("controller").split_off(before);
    shoot.until("it has looked at the lease twice", |_| sent().len() >= 2);
    assert!(sent().iter().all(|entry| entry["verb"] == "get" && entry["objectRef"]["resource"] == "leases"));
    assert_eq!(shoot.controller.get("/healthz").0, 200);
    shoot.patch(LEASE, LEASE_NAME, field("spec.leaseDurationSeconds", 1));
}
