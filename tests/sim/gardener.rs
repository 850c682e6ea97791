//! What Gardener's worker actuator, its health checks and its backups need of a pool.

use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use crate::model::{Sim, deployment, name, set_phase};

#[test]
fn the_last_old_set_stays_in_sight_for_six_minutes_even_with_no_machines_to_roll() {
    for replicas in [0, 1] {
        let mut sim = Sim::pool(replicas, 1, 0).with_spec(json!({"revisionHistoryLimit": 0}));
        for class in ["b", "c"] {
            sim.set_class(class);
            sim.run_for(100);
        }
        sim.restart();
        sim.run_for(250);
        assert_eq!(sim.server.all(Kind::Set).count(), 2);
        sim.settle();
        assert_eq!(sim.server.all(Kind::Set).count(), 1);
    }
}

#[test]
fn a_pool_that_is_short_says_so_while_it_backs_off() {
    let mut sim = Sim::pool(1, 0, 1);
    sim.set_class("broken");
    sim.run_until(|sim| sim.machines() == ["broken2"]);
    set_phase(&mut sim.server, "broken2", "Failed");
    sim.run_for(20);
    assert_eq!((sim.machines().len(), &sim.web()["status"]["unavailableReplicas"]), (0, &json!(1)));
}

#[test]
fn hibernation_waits_for_no_taint() {
    let mut sim = Sim::pool(2, 1, 0).with_options(|options| options.steering = landfall::plan::Steering::Off);
    sim.server.merge(Kind::Node, "a1", &json!({"spec": {"taints": [landfall::model::Marks::fence()]}}));
    sim.faults.denied = Some(|write| write.kind == Kind::Node);
    sim.set_class("b");
    sim.run_for(5);
    sim.scale(0);
    sim.run_for(30);
    assert_eq!(sim.web()["status"]["replicas"], 0);
}

#[test]
fn a_soak_keeps_progressing_true_and_runs_no_deadline() {
    let mut sim = Sim::pool(2, 1, 0)
        .with_spec(json!({"progressDeadlineSeconds": 90}))
        .with_policy("default", json!({"soakTime": "5m"}));
    sim.set_class("b");
    sim.run_for(1);
    sim.run_until(|sim| {
        assert_eq!(sim.condition("Progressing")["status"], "True");
        sim.condition("Progressing")["reason"] == "NewMachineSetAvailable"
    });
    assert!(sim.second() > 300);
}

#[test]
fn a_halt_for_failed_machines_ends_by_itself_once_the_cloud_is_back() {
    let mut sim = Sim::pool(2, 1, 0).with_policy("default", json!({"failureBudget": 1}));
    sim.set_class("b");
    for (machine, wait) in [("b3", 5), ("b4", 20)] {
        sim.run_for(wait);
        set_phase(&mut sim.server, machine, "Failed");
        sim.run_for(590);
        assert_eq!((sim.waits_for(), sim.machines()), ("Halted", vec!["a1", "a2"]));
    }
    sim.settle();
    assert_eq!(sim.machines(), ["b5", "b6"]);
}

/// What Gardener's backup keeps of each object of a kind. Nodes are not part of it.
fn backup(sim: &Sim, kind: Kind) -> Vec<Value> {
    let trim = |object: &Value| {
        let Value::Object(mut metadata) = object["metadata"].clone() else { unreachable!() };
        metadata.retain(|field, _| ["name", "labels", "annotations"].contains(&field.as_str()));
        json!({"metadata": metadata, "spec": object["spec"]})
    };
    sim.server.all(kind).map(trim).collect()
}

#[test]
fn a_pool_is_restored_in_any_order_and_loses_no_machine() {
    use Kind::{Deployment, Machine, Set};
    let source = Sim::pool(2, 1, 0);
    for order in [
        [Set, Machine, Deployment],
        [Machine, Set, Deployment],
        [Set, Deployment, Machine],
        [Machine, Deployment, Set],
        [Deployment, Set, Machine],
        [Deployment, Machine, Set],
    ] {
        let mut sim = Sim::empty();
        for kind in [Kind::Class, Kind::Node] {
            source
                .server
                .list(kind)
                .into_iter()
                .for_each(|object| _ = sim.server.create(kind, (*object).clone()));
        }
        for kind in order {
            for object in backup(&source, kind) {
                // Another controller's hash, and names that the model does not give out.
                let hash = source.set("a")["metadata"]["labels"][keys::TEMPLATE_HASH].as_str().unwrap();
                let mut object: Value =
                    serde_json::from_str(&object.to_string().replace(hash, "123")).unwrap();
                if kind != Deployment {
                    object["metadata"]["name"] = format!("old-{}", name(&object)).into();
                }
                sim.server.create(kind, object);
            }
            sim.run_for(10);
        }
        sim.settle();
        assert_eq!(sim.machines(), ["old-a1", "old-a2"], "{order:?}");
        assert_eq!(sim.server.all(Set).count(), 1, "{order:?}");
        // A deployment that comes first looks like a new pool.
        assert!(order[0] == Deployment || sim.transcript.all("create").is_empty(), "{order:?}");
    }
}

#[test]
fn a_restored_set_whose_machines_never_come_is_filled_after_a_minute() {
    let (source, mut sim) = (Sim::pool(2, 1, 0), Sim::empty());
    sim.server.create(Kind::Deployment, deployment("web", 2, 1, 0));
    sim.server.create(Kind::Set, backup(&source, Kind::Set).remove(0));
    sim.run_for(59);
    assert!(sim.machines().is_empty());
    sim.run_for(3);
    assert_eq!(sim.machines().len(), 2);
}
