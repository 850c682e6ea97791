//! Preserving failed machines, and freezing a pool that runs away.

use jiff::{SignedDuration, Timestamp};

use super::actuator::{self, zone};
use super::autoscaler::{DISABLED, DISABLED_BY_MCM};
use super::shoot::Shoot;
use crate::rig::*;

const PRESERVE: &str = "node.machine.sapcloud.io/preserve";
const UNFREEZE: &str = "safety.machine.sapcloud.io/unfreeze";

#[test]
fn failed_machines_are_preserved_and_a_runaway_pool_is_frozen() {
    let shoot = Shoot::new();
    let zones = [
        zone("asked", "a", 2),
        zone("auto", "a", 2).with("spec.autoPreserveFailedMachineMax", 1),
        zone("web", "a", 1),
    ];
    actuator::reconcile(&shoot, &zones).finish();

    a_machine_is_kept_on_request_until_its_time_is_up(&shoot, &zones);
    one_machine_is_kept_unasked_and_holds_up_no_rollout(&shoot);
    machines_that_do_not_go_freeze_their_pool(&shoot);

    shoot.assert_only_policies_were_denied();
}

fn a_machine_is_kept_on_request_until_its_time_is_up(shoot: &Shoot, zones: &[Value]) {
    let machine = &shoot.now().machines_of("asked")[0].name().to_owned();
    shoot.annotate(MACHINE, machine, PRESERVE, "when-failed");
    let start = shoot.moment();

    fail(shoot, machine);
    shoot.until_next_pass("asked");
    preserve_as_the_sidecar_does(shoot, machine, SignedDuration::from_hours(96));

    let now = shoot.until_next_pass("asked");
    assert_eq!(now.get(POOL, "asked").unwrap()["status"]["preservedFailedReplicas"], 1);
    actuator::reconcile(shoot, zones).finish();
    shoot.until("the autoscaler is kept from it", |now| {
        now.get(NODE, machine).unwrap().annotation(DISABLED).is_some()
    });
    assert_eq!(shoot.controller.metric("landfall_marked_nodes", &[]), Some(0.0));
    assert_eq!(shoot.since(&start).count(|change| change.retires() || change.creates(MACHINE)), 0);

    preserve_as_the_sidecar_does(shoot, machine, SignedDuration::from_secs(3));
    shoot.until("it is replaced", |now| now.get(MACHINE, machine).is_none() && now.is_settled("asked", "a"));
    shoot.until_metric("mcm_machine_stale_machines_total", &[], Some(1.0));
}

fn one_machine_is_kept_unasked_and_holds_up_no_rollout(shoot: &Shoot) {
    let now = shoot.now();
    let [first, second] = [0, 1].map(|index| now.machines_of("auto")[index].name());

    fail(shoot, first);
    shoot.until("it is preserved, and counted", |now| {
        let machine = now.get(MACHINE, first).unwrap();
        machine.annotation(PRESERVE) == Some("auto-preserved")
            && now.get(SET, machine.owner()).unwrap()["status"]["autoPreserveFailedMachineCount"] == 1
    });
    preserve_as_the_sidecar_does(shoot, first, SignedDuration::from_hours(96));
    fail(shoot, second);
    shoot.until("the second is replaced", |now| {
        now.get(MACHINE, second).is_none() && now.machines_of("auto").iter().any(|it| it.is_available())
    });
    assert!(!shoot.get(MACHINE, first).is_deleting());

    shoot.create(class("b"));
    shoot.roll("auto", "b");
    shoot.until_settled("auto", "b");
}

/// One replica, a surge of 1 and `--safety-up=2` allow a set four machines.
fn machines_that_do_not_go_freeze_their_pool(shoot: &Shoot) {
    let set = &shoot.now().machines_of("web")[0].owner().to_owned();
    let marks = |now: &State| {
        let (pool, set) = (now.get(POOL, "web").unwrap(), now.get(SET, set).unwrap());
        let says_frozen = |conditions: &[Value]| {
            conditions.iter().any(|it| it["type"] == "Frozen" && it["status"] == "True")
        };
        [
            pool.label("freeze") == Some("True"),
            set.label("freeze") == Some("True"),
            says_frozen(pool.items("/status/conditions")),
            says_frozen(set.items("/status/machineSetCondition")),
        ]
    };

    (0..4).for_each(|_| shoot.lose_machine("web"));
    shoot.until("it is frozen", |now| marks(now) == [true; 4]);
    shoot.until_event(set, "FrozeMachineSet");
    shoot.until_metric("mcm_machine_set_status_condition", &[r#"condition="Frozen""#], Some(1.0));
    assert_eq!(shoot.until_next_pass("web").machines_of("web").len(), 4);

    shoot.annotate(POOL, "web", UNFREEZE, "True");
    shoot.until("one machine is let through", |now| {
        now.machines_of("web").len() == 5
            && now.all(POOL).chain(now.all(SET)).all(|it| it.annotation(UNFREEZE).is_none())
    });
    shoot.lose_machine("web");
    shoot.until("it is frozen again", |now| marks(now) == [true; 4]);
    assert_eq!(shoot.until_next_pass("web").machines_of("web").len(), 5);

    shoot.release();
    shoot.until("it has thawed", |now| marks(now) == [false; 4] && now.is_settled("web", "a"));
    shoot.until_event(set, "UnfrozeMachineSet");
}

fn fail(rig: &Rig, machine: &str) {
    let operation =
        json!({"type": "HealthCheck", "state": "Failed", "description": "The node is unhealthy."});
    let status = json!({"currentStatus": {"phase": "Failed"}, "lastOperation": operation});
    rig.patch(MACHINE, &format!("{machine}/status"), field("status", status));
}

fn preserve_as_the_sidecar_does(rig: &Rig, machine: &str, span: SignedDuration) {
    rig.patch(
        NODE,
        machine,
        field("metadata.annotations", json!({DISABLED: "true", DISABLED_BY_MCM: "true"})),
    );
    let expiry = format!("{:.0}", Timestamp::now() + span);
    rig.patch(
        MACHINE,
        &format!("{machine}/status"),
        field("status.currentStatus.preserveExpiryTime", expiry),
    );
}
