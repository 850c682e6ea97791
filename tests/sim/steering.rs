use landfall::api::keys;
use landfall::model::Kind;
use landfall::plan::Steering;
use serde_json::json;

use crate::model::{App, Sim};

#[test]
fn a_node_that_joins_late_is_tainted_too() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.scale(3);
    sim.run_for(30);
    sim.pause(true);
    sim.set_class("broken");
    sim.pause(false);
    sim.run_for(1);
    sim.pause(true);
    sim.run_for(40);
    assert_eq!(sim.tainted(), ["a1", "a2", "a3"]);
}

#[test]
fn no_machine_is_retired_until_every_taint_is_written() {
    let mut sim = Sim::pool(3, 1, 1);
    sim.faults.denied = Some(|write| write.name == "a3");
    sim.set_class("b");
    sim.run_for(120);
    assert!(sim.transcript.all("delete").is_empty());
    assert!(
        sim.waiting().starts_with("Cannot update the marks on Node a3: denied by a webhook."),
        "{}",
        sim.waiting()
    );
    sim.faults.denied = None;
    sim.settle();
    assert_eq!(sim.machines(), ["b4", "b5", "b6"]);
}

#[test]
fn the_record_stays_until_the_last_taint_is_gone() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.set_class("broken");
    sim.run_for(5);
    sim.faults.denied = Some(|write| write.name == "a2");
    sim.set_class("a");
    sim.run_for(60);
    assert_eq!(sim.tainted(), ["a2"]);
    assert_eq!(sim.set("a")["metadata"]["annotations"][keys::PREFER_NO_SCHEDULE], "True");
    sim.faults.denied = None;
    sim.settle();
}

#[test]
fn an_administrators_marks_survive_a_rollout_and_its_rollback() {
    let mut sim = Sim::pool(2, 1, 0);
    let taints = json!([{"key": "own", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"}]);
    let spec = json!({"unschedulable": true, "taints": taints});
    let annotations = json!({keys::SCALE_DOWN_DISABLED: "true"});
    sim.server.merge(Kind::Node, "a1", &json!({"metadata": {"annotations": annotations}, "spec": spec}));
    sim.set_class("broken");
    sim.run_for(5);
    assert_eq!(sim.tainted(), ["a1", "a2"]);
    sim.roll_back_to("previous");
    sim.settle();
    let node = |name| sim.server.get(Kind::Node, name).unwrap();
    assert_eq!((&node("a1")["spec"], &node("a1")["metadata"]["annotations"]), (&spec, &annotations));
    assert!(node("a2")["metadata"]["annotations"].is_null());
}

#[test]
fn a_taint_that_is_added_behind_the_caches_back_is_not_overwritten() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.server.merge(
        Kind::Node,
        "a1",
        &json!({"spec": {"taints": [{"key": "own", "effect": "NoSchedule"}]}}),
    );
    let late = std::mem::take(sim.server.watches.get_mut(&Kind::Node).unwrap());
    sim.set_class("broken");
    sim.run_for(2);
    assert!(sim.tainted().is_empty());
    sim.server.watches.insert(Kind::Node, late);
    sim.run_for(5);
    assert_eq!(sim.server.get(Kind::Node, "a1").unwrap()["spec"]["taints"][0]["key"], "own");
    assert_eq!(sim.tainted(), ["a1"]);
}

#[test]
fn nothing_is_retired_while_the_target_cluster_is_unreachable() {
    let mut sim = Sim::pool(2, 1, 1);
    sim.set_unreachable(Kind::Node, true);
    sim.set_class("b");
    sim.run_for(120);
    assert_eq!(sim.machines(), ["a1", "a2", "b3"]);
    assert_eq!(sim.condition("Waiting")["reason"], "TargetUnreachable");
    sim.set_unreachable(Kind::Node, false);
    sim.settle();
    assert_eq!(sim.machines(), ["b3", "b4"]);
}

#[test]
fn a_machine_that_is_running_without_a_ready_node_replaces_nothing() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.set_class("broken");
    sim.run_for(5);
    crate::model::set_phase(&mut sim.server, "broken2", "Running");
    sim.run_for(60);
    assert_eq!(sim.machines(), ["a1", "broken2"]);
}

#[test]
fn with_steering_off_no_node_is_tainted_and_no_pod_moved_ahead() {
    let mut sim = Sim::pool(4, 1, 0).with(App::new("app", 12)).with_options(|it| it.steering = Steering::Off);
    sim.set_class("b");
    sim.settle();
    assert!(sim.transcript.all("taint").is_empty() && sim.transcript.all("evict").is_empty());
    assert_eq!(sim.machines(), ["b5", "b6", "b7", "b8"]);
}

#[test]
fn a_pool_rolls_with_no_target_cluster() {
    let mut sim = Sim::pool(2, 1, 0).with_options(|it| (it.has_target, it.steering) = (false, Steering::Off));
    sim.set_class("b");
    sim.settle();
    assert_eq!(sim.machines(), ["b3", "b4"]);
    assert!(sim.server.watches.keys().eq(&Kind::CONTROL));
}
