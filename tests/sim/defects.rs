//! What Gardener's machine-controller-manager gets wrong, where no other story tells the right behaviour.

use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use crate::model::{Sim, deployment, set_phase, text, with_every_crash};

fn history(sim: &Sim) -> Vec<&str> {
    text(&sim.set("a")["metadata"]["annotations"][keys::REVISION_HISTORY]).split_terminator(',').collect()
}

fn is_frozen(object: &Value) -> bool {
    object["metadata"]["labels"]["freeze"] == "True"
}

#[test]
fn the_revision_history_grows_only_with_revisions_and_stays_short() {
    let mut sim = Sim::pool(0, 1, 0);
    for second in 0..3 {
        sim.edit(
            json!({"metadata": {"annotations": {keys::SCALER_TIME: format!("2030-01-01T00:00:0{second}Z")}}}),
        );
        sim.settle();
    }
    assert_eq!(sim.set("a")["metadata"]["annotations"][keys::SCALER_TIME], "2030-01-01T00:00:02Z");
    assert_eq!(history(&sim), [""; 0]);

    for class in ["b", "a"].repeat(25) {
        sim.set_class(class);
        sim.settle();
    }
    assert_eq!((history(&sim).len(), history(&sim)[19]), (20, "49"));
}

#[test]
fn machines_that_drain_after_a_scale_to_zero_still_count_against_the_next_revision() {
    for (strategy, at_once) in [("RollingUpdate", 1), ("Recreate", 0)] {
        let mut sim = Sim::pool(3, 1, 0).with_spec(json!({"strategy": {"type": strategy}}));
        sim.scale(0);
        sim.run_for(2);
        sim.set_class("b");
        sim.scale(3);
        sim.run_for(2);
        assert_eq!(sim.machines().len(), at_once, "{strategy}");
        sim.settle();
        assert_eq!(sim.machines(), ["b4", "b5", "b6"]);
    }
}

#[test]
fn an_old_set_with_no_ready_machine_still_keeps_the_autoscaler_away() {
    let mut sim = Sim::pool(2, 1, 0);
    ["a1", "a2"].iter().for_each(|machine| set_phase(&mut sim.server, machine, "Unknown"));
    sim.set_class("b");
    sim.run_for(5);
    assert_eq!(sim.set("a")["status"]["readyReplicas"], 0);
    for node in ["a1", "a2"].map(|name| sim.server.get(Kind::Node, name).unwrap()) {
        assert_eq!(node["metadata"]["annotations"][keys::SCALE_DOWN_DISABLED], "true");
    }
}

#[test]
fn a_frozen_set_still_deletes_its_failed_machines_beside_a_pool_with_no_surge() {
    let mut other = deployment("another", 0, 0, 0);
    other["spec"]["strategy"] = json!({"type": "Recreate"});
    let mut sim = Sim::pool(20, 1, 0).with_pool(other);
    sim.scale(2);
    sim.run_for(1);
    let left: Vec<_> = sim.machines().into_iter().map(String::from).collect();

    for machine in &left {
        set_phase(&mut sim.server, machine, "Failed");
        sim.run_for(2);
        assert!(is_frozen(sim.web()));
        assert!(!sim.machines().contains(&machine.as_str()));
    }
    assert_eq!(sim.machines(), [""; 0]);
    sim.settle();
    assert!(!is_frozen(sim.web()) && sim.machines().len() == 2);
}

#[test]
fn a_marked_machine_is_not_replaced_while_its_scale_down_is_on_the_way_to_the_set() {
    let time = "2030-01-01T00:00:00Z";
    with_every_crash(
        || Sim::pool(3, 1, 0),
        |sim| {
            let marks = json!({keys::PRIORITY: "1", keys::MARKED_FOR_DELETION: time});
            sim.server.merge(Kind::Machine, "a2", &json!({"metadata": {"annotations": marks}}));
            let request = json!({keys::TRIGGER_DELETION: format!("a2~{time}"), keys::SCALER_TIME: time});
            sim.edit(json!({"metadata": {"annotations": request}, "spec": {"replicas": 2}}));
            sim.settle();
            assert_eq!(sim.machines(), ["a1", "a3"]);
            assert_eq!(sim.transcript.all("create"), [""; 0]);
        },
    );
}
