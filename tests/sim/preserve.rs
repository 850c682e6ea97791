//! Machines that are kept for a post-mortem.

use jiff::SignedDuration;
use landfall::api::keys;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{Sim, name, set_phase};

fn fail(sim: &mut Sim, machine: &str) {
    let failure = json!({"type": "HealthCheck", "state": "Failed"});
    sim.server.merge(Kind::Machine, machine, &json!({"status": {"lastOperation": failure}}));
    set_phase(&mut sim.server, machine, "Failed");
}

/// As the sidecar does.
fn preserve_for(sim: &mut Sim, machine: &str, seconds: i64) {
    let expiry = sim.server.now + SignedDuration::from_secs(seconds);
    sim.server.merge(
        Kind::Machine,
        machine,
        &json!({"status": {"currentStatus": {"preserveExpiryTime": expiry}}}),
    );
    for key in [keys::SCALE_DOWN_DISABLED, keys::SCALE_DOWN_DISABLED_BY_US] {
        sim.annotate(Kind::Node, machine, key, "true");
    }
}

#[test]
fn a_failed_machine_stays_unreplaced_and_unreported_until_its_time_is_up() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.annotate(Kind::Machine, "a1", keys::PRESERVE, "when-failed");
    fail(&mut sim, "a1");
    sim.run_for(5);
    preserve_for(&mut sim, "a1", 100);
    sim.run_for(99);

    assert_eq!(sim.machines(), ["a1", "a2"]);
    let status = &sim.web()["status"];
    assert_eq!((&status["preservedFailedReplicas"], &status["failedMachines"]), (&json!(1), &json!([])));
    assert_eq!(sim.condition("Available")["status"], "True");
    let node = sim.server.get(Kind::Node, "a1").unwrap();
    assert_eq!(node["metadata"]["annotations"][keys::SCALE_DOWN_DISABLED], "true");

    sim.run_for(2);
    assert_eq!(sim.machines(), ["a2", "a3"]);
}

#[test]
fn the_end_of_time_is_a_time_like_any_other() {
    let (mut sim, for_ever) = (Sim::pool(2, 1, 0), "9999-12-31T23:59:59Z");
    let status = json!({"currentStatus": {"phase": "Failed", "preserveExpiryTime": for_ever}});
    sim.server.merge(Kind::Machine, "a1", &json!({"status": status}));
    let taint = json!({"key": "audit", "effect": "NoExecute", "timeAdded": for_ever});
    sim.server.merge(Kind::Node, "a2", &json!({"spec": {"taints": [taint]}}));
    sim.run_for(5);
    assert_eq!(sim.web()["status"]["preservedFailedReplicas"], 1);
    sim.set_class("b");
    sim.settle();
    assert_eq!(sim.machines(), ["b3", "b4"]);
}

#[test]
fn the_nodes_wish_wins_and_so_does_its_removal() {
    for (on_machine, on_node, came_from_node, stays) in [
        ("now", "", "", true),
        ("", "when-failed", "", true),
        ("now", "false", "", false),
        ("false", "now", "", true),
        ("now", "", "now", false),
        ("yes", "", "", false),
    ] {
        let mut sim = Sim::pool(1, 1, 0);
        sim.annotate(Kind::Machine, "a1", keys::PRESERVE, on_machine);
        sim.annotate(Kind::Machine, "a1", keys::PRESERVE_FROM_NODE, came_from_node);
        sim.annotate(Kind::Node, "a1", keys::PRESERVE, on_node);
        fail(&mut sim, "a1");
        sim.run_for(5);
        assert_eq!(sim.machines() == ["a1"], stays, "{on_machine:?} {on_node:?} {came_from_node:?}");
    }
}

#[test]
fn a_wish_on_a_node_is_not_lost_while_nodes_cannot_be_read() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.annotate(Kind::Machine, "a1", keys::PRESERVE_FROM_NODE, "when-failed");
    sim.set_unreachable(Kind::Node, true);
    fail(&mut sim, "a1");
    sim.run_for(5);
    assert_eq!(sim.machines(), ["a1"]);
}

#[test]
fn no_more_machines_are_preserved_unasked_than_the_pool_allows() {
    let mut sim = Sim::pool(1, 1, 0).with_spec(json!({"autoPreserveFailedMachineMax": 2}));
    for replicas in 2..=4 {
        sim.scale(replicas);
        sim.settle();
    }
    sim.annotate(Kind::Machine, "a4", keys::PRESERVE, "false");
    ["a1", "a2", "a3", "a4"].iter().for_each(|machine| fail(&mut sim, machine));
    sim.run_for(100);
    let automatic = |sim: &Sim| {
        let machines = sim.server.all(Kind::Machine);
        let machines =
            machines.filter(|it| it["metadata"]["annotations"][keys::PRESERVE] == "auto-preserved");
        Vec::from_iter(machines.map(name)).join(" ")
    };
    assert_eq!((automatic(&sim), sim.machines()), ("a2 a3".into(), vec!["a2", "a3", "a5", "a6"]));
    assert_eq!(sim.set("a")["status"]["autoPreserveFailedMachineCount"], 2);

    sim.edit(json!({"spec": {"autoPreserveFailedMachineMax": 1}}));
    sim.run_for(100);
    assert_eq!((automatic(&sim), sim.machines()), ("a3".into(), vec!["a3", "a5", "a6", "a7"]));
}

#[test]
fn a_scale_down_takes_preserved_machines_last_and_those_asked_for_last_of_all() {
    let mut sim = Sim::pool(4, 1, 0).with_spec(json!({"autoPreserveFailedMachineMax": 1}));
    for (machine, wish, seconds) in [("a1", "now", 900), ("a2", "now", 800), ("a3", "auto-preserved", 1000)] {
        sim.annotate(Kind::Machine, machine, keys::PRESERVE, wish);
        preserve_for(&mut sim, machine, seconds);
    }
    for replicas in (0..4).rev() {
        sim.scale(replicas);
        sim.run_for(15);
    }
    assert_eq!(sim.transcript.all("delete"), ["a4", "a3", "a2", "a1"]);
}

#[test]
fn a_preserved_failure_counts_as_available_in_a_scale_down() {
    let mut sim = Sim::pool(2, 1, 0).with_spec(json!({"autoPreserveFailedMachineMax": 1}));
    fail(&mut sim, "a1");
    sim.run_for(5);
    sim.scale(1);
    sim.run_for(5);
    assert_eq!(sim.machines(), ["a1"]);
}

#[test]
fn an_old_preserved_machine_holds_no_rollout_and_a_new_one_is_named() {
    let mut sim = Sim::pool(2, 1, 0).with_spec(json!({"autoPreserveFailedMachineMax": 1}));
    fail(&mut sim, "a1");
    sim.set_class("b");
    sim.run_for(10);
    fail(&mut sim, "b3");
    sim.run_for(100);
    assert_eq!(sim.waits_for(), "MachinesPreserved");
    assert!(sim.waiting().contains("b3"), "{}", sim.waiting());
    sim.server.delete(Kind::Machine, "b3");
    sim.settle();
    assert_eq!(sim.machines(), ["b4", "b5"]);
}

#[test]
fn a_rollout_to_nothing_but_a_preserved_machine_is_not_complete() {
    let mut sim = Sim::pool(1, 0, 1).with_spec(json!({"autoPreserveFailedMachineMax": 1}));
    sim.set_class("broken");
    sim.run_for(20);
    fail(&mut sim, "broken2");
    sim.run_for(60);
    assert_eq!((sim.waits_for(), sim.events("RolloutComplete").len()), ("MachinesPreserved", 0));
}
