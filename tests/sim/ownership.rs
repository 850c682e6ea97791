use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use crate::model::{Sim, deployment, name, set_phase, with_every_crash};

fn strip(sim: &mut Sim, kind: Kind, patch: &Value) {
    for object in sim.server.list(kind) {
        sim.server.merge(kind, name(&object), patch);
    }
}

fn owner(object: &Value) -> &Value {
    &object["metadata"]["ownerReferences"][0]
}

#[test]
fn restored_objects_are_adopted_before_they_are_counted() {
    with_every_crash(
        || Sim::pool(2, 1, 0),
        |sim| {
            let bare = json!({"metadata": {"ownerReferences": null, "finalizers": null}, "status": null});
            strip(sim, Kind::Set, &bare);
            strip(sim, Kind::Machine, &bare);
            sim.restart();
            sim.settle();
            assert_eq!((sim.machines(), sim.server.all(Kind::Set).count()), (vec!["a1", "a2"], 1));
            assert_eq!(owner(sim.set("a"))["uid"], sim.web()["metadata"]["uid"]);
            assert_eq!(sim.set("a")["metadata"]["finalizers"], json!([keys::FINALIZER]));
            assert!(
                sim.server.all(Kind::Machine).all(|machine| owner(machine)["name"] == name(sim.set("a")))
            );
        },
    );
}

#[test]
fn a_set_without_the_hash_gets_it_and_loses_no_machine() {
    with_every_crash(
        || Sim::pool(2, 1, 0),
        |sim| {
            let unlabelled = json!({"metadata": {"labels": {keys::TEMPLATE_HASH: null}}});
            let spec =
                json!({"selector": {"matchLabels": {keys::TEMPLATE_HASH: null}}, "template": unlabelled});
            strip(sim, Kind::Set, &json!({"metadata": unlabelled["metadata"], "spec": spec}));
            strip(sim, Kind::Machine, &unlabelled);
            sim.settle();
            let hash = &sim.set("a")["spec"]["selector"]["matchLabels"][keys::TEMPLATE_HASH];
            assert!(hash.is_string() && sim.machines() == ["a1", "a2"]);
            assert!(
                sim.server
                    .all(Kind::Machine)
                    .all(|it| it["metadata"]["labels"][keys::TEMPLATE_HASH] == *hash)
            );
        },
    );
}

#[test]
fn a_machine_that_stops_matching_is_released_unmarked_and_replaced() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.set_class("b");
    sim.run_for(5);
    sim.server.merge(Kind::Machine, "a1", &json!({"metadata": {"labels": {"name": "debug"}}}));
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "b3", "b4"]);
    assert!(owner(sim.server.get(Kind::Machine, "a1").unwrap()).is_null());
}

#[test]
fn a_deployment_goes_after_its_sets_and_they_after_their_machines() {
    with_every_crash(
        || Sim::pool(2, 1, 0),
        |sim| {
            sim.set_class("b");
            sim.run_for(5);
            sim.server.delete(Kind::Deployment, "web");
            sim.run_for(5);
            assert_eq!(sim.web()["status"]["availableReplicas"], 0);
            sim.run_until(|sim| sim.server.get(Kind::Deployment, "web").is_none());
            assert_eq!(sim.server.all(Kind::Set).chain(sim.server.all(Kind::Machine)).count(), 0);
        },
    );
}

#[test]
fn an_orphaning_deletion_keeps_every_machine_and_leaves_no_mark() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.set_class("b");
    sim.run_for(5);
    sim.edit(json!({"metadata": {"finalizers": [keys::FINALIZER, keys::ORPHAN_FINALIZER]}}));
    sim.server.delete(Kind::Deployment, "web");
    sim.run_for(5);
    // The garbage collector does this, and the watch on sets is slow to show it.
    strip(&mut sim, Kind::Set, &json!({"metadata": {"ownerReferences": null}}));
    let late = std::mem::take(sim.server.watches.get_mut(&Kind::Set).unwrap());
    sim.edit(json!({"metadata": {"finalizers": [keys::FINALIZER]}}));
    sim.run_for(2);
    sim.server.watches.insert(Kind::Set, late);
    sim.settle();
    assert!(sim.server.get(Kind::Deployment, "web").is_none());
    assert_eq!(sim.machines(), ["a1", "a2", "b3"]);
}

#[test]
fn an_orphaning_deletion_keeps_the_children_that_the_garbage_collector_overlooks() {
    let mut sim = Sim::pool(2, 1, 0);
    let set = name(sim.set("a")).to_owned();
    for (kind, name) in [(Kind::Deployment, "web"), (Kind::Set, &set)] {
        let finalizers = |finalizers: &[&str]| json!({"metadata": {"finalizers": finalizers}});
        sim.server.merge(kind, name, &finalizers(&[keys::FINALIZER, keys::ORPHAN_FINALIZER]));
        sim.server.delete(kind, name);
        sim.server.merge(kind, name, &finalizers(&[keys::FINALIZER]));
        sim.faults.denied = Some(|write| write.body["metadata"].get("ownerReferences").is_some());
        sim.run_for(5);
        sim.restart();
        sim.run_for(5);
        assert!(sim.server.get(kind, name).is_some(), "the owner outlasts its hold on its children");
        sim.faults.denied = None;
        sim.run_until(|sim| sim.server.get(kind, name).is_none());
        assert_eq!(sim.machines(), ["a1", "a2"]);
    }
    assert!(sim.server.all(Kind::Machine).all(|machine| owner(machine).is_null()));
}

#[test]
fn an_orphaned_set_keeps_machines_that_its_size_does_not_count_yet_and_can_then_be_scaled() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.faults.denied = Some(|write| write.kind == Kind::Set && write.body["spec"]["replicas"] == 4);
    sim.scale(4);
    sim.run_for(100);
    assert_eq!(sim.set("a")["spec"]["replicas"], 2);
    strip(&mut sim, Kind::Set, &json!({"metadata": {"ownerReferences": null}}));
    sim.server.remove(Kind::Deployment, "web");
    sim.faults.denied = None;
    sim.restart();
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a2", "a3", "a4"]);
    strip(&mut sim, Kind::Set, &json!({"spec": {"replicas": 1}}));
    sim.settle();
    assert_eq!(sim.machines().len(), 1);
}

#[test]
fn a_set_with_no_deployment_is_a_pool_of_its_own() {
    let mut sim = Sim::empty();
    sim.server.create(Kind::Set, deployment("lone", 3, 0, 0));
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a2", "a3"]);
    sim.server.merge(Kind::Set, "lone", &json!({"spec": {"replicas": 1}}));
    sim.settle();
    assert_eq!((sim.machines(), &sim.set("a")["status"]["readyReplicas"]), (vec!["a3"], &json!(1)));
    sim.server.delete(Kind::Set, "lone");
    sim.settle();
    assert_eq!(sim.server.all(Kind::Set).chain(sim.server.all(Kind::Machine)).count(), 0);
}

#[test]
fn a_deleted_set_is_made_anew() {
    let mut sim = Sim::pool(2, 1, 0);
    let set = name(sim.set("a")).to_owned();
    sim.server.delete(Kind::Set, &set);
    sim.settle();
    assert_eq!((sim.machines(), sim.server.all(Kind::Set).count()), (vec!["a3", "a4"], 1));
}

#[test]
fn one_orphan_that_cannot_be_adopted_does_not_stop_repairs() {
    let mut sim = Sim::pool(3, 1, 0);
    sim.faults.denied = Some(|write| write.kind == Kind::Machine && write.name == "a1");
    sim.server.merge(Kind::Machine, "a1", &json!({"metadata": {"ownerReferences": null}}));
    set_phase(&mut sim.server, "a2", "Failed");
    sim.run_for(300);
    assert!(!sim.machines().contains(&"a2"), "{}", sim.waiting());
}
