//! Sets that would make machines without end.

use landfall::api::keys;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{App, Sim, is_deleting, name, set_phase};

/// A pool of one in which each machine fails, and then cannot be deleted.
fn leaking() -> Sim {
    let mut sim = Sim::pool(1, 1, 0);
    for _ in 0..6 {
        leak(&mut sim);
    }
    sim
}

fn leak(sim: &mut Sim) {
    if let Some(machine) = sim.machines().first().map(|it| it.to_string()) {
        let pod = json!({"metadata": {"name": machine, "finalizers": ["example.com/stuck"]}, "spec": {"nodeName": machine}});
        sim.server.create(Kind::Pod, pod);
        set_phase(&mut sim.server, &machine, "Failed");
    }
    sim.run_for(70);
}

fn is_frozen(sim: &Sim) -> bool {
    let signs = [
        sim.web()["metadata"]["labels"][keys::FREEZE] == "True",
        sim.set("a")["metadata"]["labels"][keys::FREEZE] == "True",
        sim.condition("Frozen")["reason"] == "OverShootingReplicaCount",
        sim.set("a")["status"]["machineSetCondition"][0]["type"] == "Frozen",
    ];
    assert!(signs.iter().all(|sign| *sign == signs[0]), "{signs:?}");
    signs[0]
}

#[test]
fn a_set_freezes_at_its_limit_and_thaws_below_it() {
    let mut sim = leaking();
    assert!(is_frozen(&sim));
    assert_eq!(Vec::from_iter(sim.server.all(Kind::Machine).map(name)), ["a1", "a2", "a3", "a4"]);
    assert!(sim.server.all(Kind::Machine).all(is_deleting));
    assert_eq!(sim.events("FrozeMachineSet").len(), 1);

    sim.server.remove(Kind::Pod, "a1");
    sim.run_for(20);
    assert!(!is_frozen(&sim));
    assert_eq!((sim.machines(), sim.events("UnfrozeMachineSet").len()), (vec!["a5"], 1));
}

#[test]
fn the_annotation_thaws_once() {
    for kind in [Kind::Deployment, Kind::Set] {
        let mut sim = leaking();
        let target = name(sim.server.all(kind).next().unwrap()).to_owned();
        sim.annotate(kind, &target, keys::UNFREEZE, "True");
        sim.run_for(70);
        assert_eq!((sim.machines(), is_frozen(&sim)), (vec!["a5"], false));
        assert!(sim.server.get(kind, &target).unwrap()["metadata"]["annotations"][keys::UNFREEZE].is_null());
        leak(&mut sim);
        assert!(sim.machines().is_empty() && is_frozen(&sim));
    }
}

#[test]
fn a_deep_scale_down_freezes_nothing_and_a_freeze_without_cause_is_lifted() {
    let mut sim = Sim::pool(8, 1, 0).with(App::new("shop", 8));
    let set = name(sim.set("a")).to_owned();
    sim.server.merge(Kind::Set, &set, &json!({"metadata": {"labels": {keys::FREEZE: "True"}}}));
    sim.scale(1);
    sim.settle();
    assert!(!is_frozen(&sim) && sim.events("FrozeMachineSet").is_empty());
}
