//! Owning, adopting, releasing and deleting sets and machines.

use landfall::api::keys;

use crate::rig::*;
use crate::stage::*;

/// A set of `web` as Gardener's controller writes it, with a hash of its own and Go's spelling.
fn foreign_set() -> Value {
    let labels = json!({"name": "web", keys::TEMPLATE_HASH: "1234567"});
    machine_set("web-5678b", "a", 2).merge(json!({
        "metadata": {"labels": labels, "annotations": {
            keys::REVISION: "4", keys::DESIRED_REPLICAS: "2", keys::MAX_REPLICAS: "3",
        }},
        "spec": {
            "selector": {"matchLabels": labels},
            "machineClass": {},
            "template": {"metadata": {"labels": labels}, "spec": {"nodeTemplate": {"metadata": {}, "spec": {}}}},
        },
    }))
}

fn foreign_machine(name: &str) -> Value {
    machine(name, "a").with("metadata.labels", foreign_set()["metadata"]["labels"].clone())
}

#[test]
fn taking_over_from_another_controller_rolls_nothing() {
    let rig = Rig::start();
    let _provider = rig.provider(&[]);
    rig.create(class("a"));
    let web = rig.create(pool("web", "a", 2));
    let set = rig.create(foreign_set().with("metadata.ownerReferences", owned_by(&web)));
    for name in ["web-5678b-x", "web-5678b-y"] {
        rig.bring_up(foreign_machine(name).with("metadata.ownerReferences", owned_by(&set)));
    }
    let start = rig.guard("web");

    let _controller = rig.controller(&[]);
    rig.until("the pool reports completion", |now| now.get(POOL, "web").is_some_and(reports_completion));
    rig.patch(POOL, "web", pool("web", "a", 3));
    rig.until_at_rest("web", "a");

    let history = rig.since(&start);
    assert_eq!(history.count(|change| change.creates(SET) || change.retires()), 0);
    assert_eq!(history.count(|change| change.makes(NODE, Object::has_soft_taint)), 0);
    assert_eq!(rig.get(POOL, "web").annotation(keys::REVISION), Some("4"));
}

#[test]
fn orphans_are_adopted_before_they_are_counted() {
    let rig = Rig::start();
    rig.create(class("a"));
    rig.create(pool("web", "a", 2));
    rig.create(foreign_set());
    rig.create(foreign_machine("web-5678b-x"));
    rig.create(foreign_machine("web-5678b-y"));
    let start = rig.moment();

    let _running = (rig.controller(&[]), rig.provider(&[]));

    let end =
        rig.until("the pool reports completion", |now| now.get(POOL, "web").is_some_and(reports_completion));
    let set = rig.get(SET, "web-5678b");
    assert_eq!(set["metadata"]["ownerReferences"], owned_by(end.get(POOL, "web").unwrap()));
    assert!(rig.now().all(MACHINE).all(|machine| machine["metadata"]["ownerReferences"] == owned_by(&set)));
    assert_eq!(rig.since(&start).count(|change| change.creates(SET) || change.creates(MACHINE)), 0);
}

#[test]
fn a_machine_that_stops_matching_is_released_and_replaced() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 2));
    let stray = stage.now().names(MACHINE).remove(0);

    stage.patch(MACHINE, &stray, field("metadata.labels.name", "debugging"));

    stage.until("it has no owner, and another has its place", |now| {
        now.get(MACHINE, &stray).is_some_and(|stray| stray.owner().is_empty() && stray.is_available())
            && now.is_settled("web", "a")
    });
}

#[test]
fn a_set_with_no_deployment_keeps_its_machines_up() {
    let stage = Stage::new(&[]);
    stage.create(machine_set("solo", "a", 2));
    let is_whole = |now: &State| {
        now.all(MACHINE).filter(|machine| machine.is_available()).count() == 2
            && now.get(SET, "solo").is_some_and(|set| set["status"]["readyReplicas"] == 2)
    };
    let lost = stage.until("the set is whole", is_whole).names(MACHINE).remove(0);

    stage.delete(MACHINE, &lost);
    stage.until("the machine is replaced", |now| now.get(MACHINE, &lost).is_none() && is_whole(now));

    stage.delete(SET, "solo");
    stage.until("all is gone", |now| now.all(SET).chain(now.all(MACHINE)).count() == 0);
}

#[test]
fn a_deleted_pool_outlasts_its_sets_and_they_their_machines() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.replace_one_machine();
    let start = stage.moment();

    stage.delete(POOL, "web");
    stage.until("the nodes are gone", |now| now.all(NODE).count() == 0);
    stage.release();
    stage.until("the pool is gone", |now| now.get(POOL, "web").is_none());

    stage.since(&start).assert_always("whatever is left has its owner", |state| {
        state.all(MACHINE).all(|machine| state.get(SET, machine.owner()).is_some())
            && state.all(SET).all(|set| state.get(POOL, set.owner()).is_some())
    });
}

#[test]
fn deleting_with_cascade_orphan_keeps_every_machine() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 2));
    let start = stage.moment();

    stage.kubectl(&["delete", "mcd", "web", "--cascade=orphan", "--timeout=90s"]);
    assert_eq!(Vec::from_iter(stage.now().all(SET).map(Object::owner)), [""]);
    stage.create(pool("web", "a", 2));

    stage.until("the set is adopted again", |now| now.all(SET).all(|set| set.owner() == "web"));
    stage.until_next_pass("web");
    assert_eq!(stage.since(&start).count(|change| change.retires() || change.creates(MACHINE)), 0);
}

/// The collector drops the finalizer `orphan` once it has released the children that it knows of. It knows
/// of none whose kind it has yet to discover. The control cluster has no collector, so the test plays it.
#[test]
fn an_orphaning_deletion_keeps_the_machines_that_the_garbage_collector_overlooks() {
    let stage = Stage::on(Rig::split(), &[]);
    stage.bring_up(pool("web", "a", 2));
    let start = stage.moment();

    stage.controller.signal("STOP");
    stage.delete(POOL, "web?propagationPolicy=Orphan");
    stage.remove_finalizer(POOL, "web", keys::ORPHAN_FINALIZER);
    stage.controller.signal("CONT");

    stage.until("the pool is gone", |now| now.get(POOL, "web").is_none());
    assert_eq!(Vec::from_iter(stage.now().all(SET).map(Object::owner)), [""]);
    assert_eq!(stage.since(&start).count(Change::retires), 0);
}

#[test]
fn a_new_timeout_reaches_the_machines_without_a_rollout() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 2));
    let start = stage.moment();

    stage.patch(POOL, "web", field("spec.template.spec.drainTimeout", "7m"));

    stage.until("the machines have it", |now| {
        now.all(MACHINE).all(|machine| machine["spec"]["drainTimeout"] == "7m")
    });
    assert_eq!(stage.since(&start).count(|change| change.creates(SET) || change.retires()), 0);
}

/// Declares the string `future` in each object of a schema, as a later version of the API might.
fn add_future_field(schema: &mut Value) {
    if let Some(Value::Object(fields)) = schema.get_mut("properties") {
        fields.values_mut().for_each(add_future_field);
        fields.insert("future".into(), json!({"type": "string"}));
    }
}

#[test]
fn fields_of_a_later_api_version_survive_a_rollout_and_a_rollback() {
    let mut crds = crds();
    for crd in &mut crds {
        add_future_field(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    }
    let stage = Stage::on(Rig::with_crds(&crds), &[]);
    stage.bring_up(
        pool("web", "a", 2).with("spec.future", "pool").with("spec.template.spec.future", "machine"),
    );
    let set = stage.now().names(SET).remove(0);
    stage.patch(SET, &set, field("spec.future", "set"));
    stage.patch(SET, &format!("{set}/status"), field("status.future", "set status"));
    stage.patch(POOL, "web/status", field("status.future", "pool status"));

    stage.roll("web", "b");
    stage.until_settled("web", "b");
    stage.annotate(POOL, "web", keys::ROLLBACK_TO, "previous");
    let end = stage.until_settled("web", "a");

    let (web, set) = (stage.get(POOL, "web"), stage.get(SET, &set));
    assert_eq!([web.text("/spec/future"), web.text("/status/future")], ["pool", "pool status"]);
    assert_eq!([set.text("/spec/future"), set.text("/status/future")], ["set", "set status"]);
    assert!(end.all(MACHINE).all(|machine| machine["spec"]["future"] == "machine"));
}
