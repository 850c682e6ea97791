use insta::assert_snapshot;
use landfall::api::keys;
use landfall::cluster::Verb;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{Sim, name, set_phase, with_every_crash};

fn after_one_replacement() -> Sim {
    let mut sim = Sim::pool(4, 1, 0);
    sim.set_class("b");
    sim.run_until(|sim| sim.machines() == ["a2", "a3", "a4", "b5", "b6"]);
    sim.begin();
    sim
}

#[test]
fn growth_in_mid_rollout_goes_to_the_new_set() {
    let transcript = with_every_crash(after_one_replacement, |sim| {
        sim.scale(6);
        sim.run_for(1);
        assert_eq!(sim.transcript.all("create"), ["b7", "b8"]);
        let is_held =
            |node: &serde_json::Value| node["metadata"]["annotations"][keys::SCALE_DOWN_DISABLED] == "true";
        assert!(sim.server.all(Kind::Node).all(is_held));
        sim.settle();
        assert!(!sim.server.all(Kind::Node).any(is_held));
    });
    assert_snapshot!(transcript, @"
    0:00 user    replicas 6
    0:00 create  b7 b8
    1:00 delete  a2
    1:10 create  b9
    2:10 delete  a3
    2:20 create  b10
    3:20 delete  a4
    3:30 event   RolloutComplete: Rolled to revision 2 in 4m 41s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn shrinking_in_mid_rollout_takes_an_old_machine() {
    let transcript = with_every_crash(after_one_replacement, |sim| {
        sim.scale(3);
        sim.settle();
        assert_eq!(sim.transcript.all("delete"), ["a2", "a3", "a4"]);
    });
    assert_snapshot!(transcript, @"
    0:00 user    replicas 3
    0:00 delete  a2
    0:59 delete  a3
    1:09 create  b7
    2:09 delete  a4
    2:19 event   RolloutComplete: Rolled to revision 2 in 3m 30s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_paused_pool_shrinks_in_proportion_and_grows_in_the_new_set() {
    let mut sim = Sim::pool(9, 3, 0);
    sim.set_class("b");
    sim.run_for(5);
    sim.pause(true);
    sim.run_for(60);
    sim.scale(5);
    sim.run_for(20);
    assert_eq!(sim.transcript.all("delete"), ["a1", "a2", "b10", "a3"]);
    sim.begin();
    sim.scale(10);
    sim.run_for(1);
    assert_eq!(sim.transcript.all("create"), ["b13", "b14"]);
}

#[test]
fn scaling_to_zero_in_mid_rollout_leaves_nothing() {
    for paused in [false, true] {
        let mut sim = after_one_replacement();
        sim.pause(paused);
        sim.scale(0);
        sim.run_for(20);
        assert_eq!(sim.web()["status"]["replicas"], 0);
    }
}

#[test]
fn scaling_is_no_rollout() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.scale(4);
    sim.run_for(5);
    assert_eq!(sim.condition("Progressing")["reason"], "NewMachineSetAvailable");
    assert_eq!(sim.web()["status"]["unavailableReplicas"], 2);
    sim.settle();
    assert_eq!(sim.set("a")["metadata"]["annotations"][keys::DESIRED_REPLICAS], "4");
    assert_eq!(sim.set("a")["metadata"]["annotations"][keys::MAX_REPLICAS], "5");
    assert!(sim.transcript.all("taint").is_empty() && sim.transcript.all("event").is_empty());
}

#[test]
fn a_scale_down_takes_low_priority_then_unhealthy_then_old_machines() {
    let mut sim = Sim::pool(3, 1, 0);
    sim.scale(4);
    sim.settle();
    sim.annotate(Kind::Machine, "a4", keys::PRIORITY, "1");
    set_phase(&mut sim.server, "a3", "Unknown");
    sim.scale(1);
    sim.settle();
    assert_eq!(sim.transcript.all("delete"), ["a4", "a3", "a1"]);
}

#[test]
fn the_machine_that_the_autoscaler_names_goes_and_no_other() {
    for list in ["a3", "a3~2030-01-01T00:00:00Z", "gone, a2~soon, a3"] {
        with_every_crash(
            || Sim::pool(3, 1, 0),
            |sim| {
                sim.annotate(Kind::Machine, "a1", keys::PRIORITY, "1");
                sim.edit(json!({"metadata": {"annotations": {keys::TRIGGER_DELETION: list}}, "spec": {"replicas": 2}}));
                sim.settle();
                assert_eq!(sim.machines(), ["a1", "a2"]);
                assert!(sim.web()["metadata"]["annotations"][keys::TRIGGER_DELETION].is_null());
            },
        );
    }
}

#[test]
fn a_machine_that_is_named_ahead_of_its_scale_down_waits_for_it() {
    let mut sim = Sim::pool(3, 1, 0);
    let annotations =
        json!({keys::TRIGGER_DELETION: "a2~2030-01-01T00:00:09Z", keys::SCALER_TIME: "2030-01-01T00:00:00Z"});
    sim.edit(json!({"metadata": {"annotations": annotations}}));
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a2", "a3"]);
    sim.scale(2);
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a3"]);
}

#[test]
fn refused_creates_back_off_and_show_while_failed_machines_still_go() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.faults.denied = Some(|write| write.verb == Verb::Create);
    set_phase(&mut sim.server, "a1", "Failed");
    sim.scale(50);
    let writes = sim.writes;
    sim.run_for(300);
    assert!(sim.writes - writes < 100, "{} writes", sim.writes - writes);
    assert_eq!(sim.transcript.all("delete"), ["a1"]);
    assert_eq!(sim.condition("ReplicaFailure")["reason"], "FailedCreate");
    let expected =
        format!("Cannot create a machine in MachineSet {}: denied by a webhook.", name(sim.set("a")));
    assert_eq!(sim.waiting(), expected);
    sim.faults.denied = None;
    sim.settle();
    assert_eq!(sim.machines().len(), 50);
    assert!(sim.condition("ReplicaFailure").is_null());
}

#[test]
fn a_scale_down_goes_on_while_the_new_class_is_missing() {
    let mut sim = Sim::pool(4, 1, 0);
    sim.set_class("misspelt");
    sim.run_for(5);
    sim.scale(0);
    sim.run_for(600);
    assert!(sim.machines().is_empty(), "{:?}: {}", sim.machines(), sim.waiting());
}
