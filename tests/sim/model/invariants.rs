//! What must hold whatever happens. It is read from the server alone, with none of the planner's logic.

use landfall::api::keys;
use landfall::cluster::{Verb, Write};
use landfall::model::Kind;
use serde_json::Value;

use super::in_place_invariants;
use super::provider::{age, phase};
use super::server::{Server, is_deleting, items, name, text};
use super::updater::{is_selected, label};

const UPDATE_LABELS: [&str; 3] = [keys::CANDIDATE_FOR_UPDATE, keys::SELECTED_FOR_UPDATE, keys::UPDATE_RESULT];

pub fn has_taint(node: &Value, key: &str) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == key)
}

pub fn class_of(machine: &Value) -> &str {
    text(&machine["spec"]["class"]["name"])
}

pub fn is_available(machine: &Value) -> bool {
    phase(machine) == "Running" && !is_deleting(machine)
}

/// Judges a write that took effect. `before` is its object as it was.
pub fn after_write(server: &Server, write: &Write, before: Option<&Value>, is_steered: bool) {
    assert!(write.kind != Kind::Pod || write.verb != Verb::Delete, "pods go only through the Eviction API");
    if let (Kind::Node, Some(before)) = (write.kind, before) {
        let after = server.get(Kind::Node, &write.name).unwrap();
        let ends_update = is_selected(before) && !is_selected(after);
        assert_eq!(foreign(before, ends_update), foreign(after, ends_update), "marks of others stay");
    }
    let Some(pool) = server.get(Kind::Deployment, "web").filter(|pool| !is_deleting(pool)) else { return };
    let number = |value: &Value| value.as_u64().unwrap_or(0) as usize;
    let (spec, limits) = (&pool["spec"], &pool["spec"]["strategy"]["rollingUpdate"]);
    let policy = server.get(Kind::Policy, "default").map_or(&Value::Null, |policy| &policy["spec"]);
    let limit = |field| number(limits.get(field).unwrap_or(&policy[field]));
    let (replicas, unavailable) = (number(&spec["replicas"]), limit("maxUnavailable"));
    let surge = limit("maxSurge").max(usize::from(unavailable == 0));
    let is_in_place = spec["strategy"]["type"] == "InPlaceUpdate";
    let (surge, unavailable) =
        if is_in_place { in_place_invariants::limits(pool) } else { (surge, unavailable) };
    if let Some(before) = before {
        in_place_invariants::after_write(server, write, before, pool);
    }
    // A machine that is updated in place keeps the class in its spec.
    let revision_of = |machine: &Value| {
        let set = server.get(Kind::Set, text(&machine["metadata"]["ownerReferences"][0]["name"]));
        set.map_or(class_of(machine), |set| class_of(&set["spec"]["template"])).to_owned()
    };
    let recreates = spec["strategy"]["type"] == "Recreate";
    let machines = || server.all(Kind::Machine).filter(|it| it["metadata"]["labels"]["name"] == "web");

    if (write.verb, write.kind) == (Verb::Create, Kind::Machine)
        && write.body["metadata"]["labels"]["name"] == "web"
    {
        let is_mixed = machines().any(|machine| revision_of(machine) != class_of(&write.body));
        let counted = machines()
            .filter(|machine| is_mixed || !(is_deleting(machine) || phase(machine) == "Failed"))
            .count();
        assert!(
            counted <= replicas + if is_mixed { surge } else { 0 },
            "{counted} machines are above the surge"
        );
        assert!(!(recreates && is_mixed), "Recreate waits for the old machines to go");
    }
    let was_asked_for = text(&pool["metadata"]["annotations"][keys::TRIGGER_DELETION]).contains(&write.name)
        || server.all(Kind::Set).any(is_deleting);
    let is_ours = before.is_some_and(|it| it["metadata"]["labels"]["name"] == "web");
    let retires = is_ours
        && write.verb == Verb::Delete
        && before.is_some_and(is_available)
        && !recreates
        && !was_asked_for;
    if retires {
        let available = machines().filter(|machine| is_available(machine)).count();
        assert!(
            available >= replicas.saturating_sub(unavailable),
            "only {available} machines are left available"
        );
    }
    let wanted = class_of(&spec["template"]);
    let selects =
        write.kind == Kind::Node && write.verb == Verb::MergePatch && !before.is_some_and(is_selected);
    let displaces = write.verb == Verb::Evict
        || selects
        || (retires && before.is_some_and(|it| revision_of(it) != wanted));
    let is_halted = server
        .all(Kind::Set)
        .any(|set| text(&set["metadata"]["annotations"][keys::ROLLOUT]).contains("halt"));
    if is_steered && displaces && spec["paused"] != true && !is_halted {
        // A node that has only just joined may not have been seen yet.
        for node in server
            .all(Kind::Node)
            .filter(|node| age(server, node, "creationTimestamp") > 30 && !is_selected(node))
        {
            if let Some(machine) = machines().find(|machine| name(machine) == name(node)) {
                let runs = machine["metadata"]["annotations"][keys::RUNS_CLASS].as_str();
                let is_old = revision_of(machine) != wanted || runs.is_some_and(|runs| runs != wanted);
                assert_eq!(
                    has_taint(node, keys::PREFER_NO_SCHEDULE),
                    is_old,
                    "{} is steered wrongly",
                    name(node)
                );
            }
        }
    }
}

/// A soft taint never stands without its record.
pub fn taints_are_recorded(server: &Server) {
    for node in
        server.all(Kind::Node).filter(|node| has_taint(node, keys::PREFER_NO_SCHEDULE) && !is_selected(node))
    {
        let owner = server
            .get(Kind::Machine, name(node))
            .map(|it| text(&it["metadata"]["ownerReferences"][0]["name"]));
        if let Some(set) = owner.and_then(|owner| server.get(Kind::Set, owner)) {
            assert_eq!(set["metadata"]["annotations"][keys::PREFER_NO_SCHEDULE], "True", "{}", name(node));
        }
    }
}

pub fn no_mark_is_left(server: &Server) {
    for node in server.all(Kind::Node) {
        let annotations = &node["metadata"]["annotations"];
        assert!(!has_taint(node, keys::PREFER_NO_SCHEDULE) && !has_taint(node, keys::FENCE), "{node}");
        assert!(
            annotations[keys::SCALE_DOWN_DISABLED_BY_US].is_null() && annotations[keys::UPDATE].is_null(),
            "{node}"
        );
        assert!(UPDATE_LABELS.iter().all(|key| label(node, key).is_empty()), "{node}");
    }
    for object in server.all(Kind::Set).chain(server.all(Kind::Machine)) {
        assert!(
            [keys::SCALE_UP_DISABLED, keys::UPDATE_RESULT].iter().all(|key| label(object, key).is_empty()),
            "{object}"
        );
    }
    for set in server.all(Kind::Set) {
        let annotations = &set["metadata"]["annotations"];
        assert!(
            annotations[keys::PREFER_NO_SCHEDULE].is_null() && annotations[keys::ROLLOUT].is_null(),
            "{set}"
        );
    }
}

/// All of a node that is not landfall's to change.
fn foreign(node: &Value, ends_update: bool) -> Value {
    let is_ours = |taint: &&Value| match text(&taint["key"]) {
        keys::CRITICAL_COMPONENTS_NOT_READY => ends_update && !label(node, keys::GARDENER_POOL).is_empty(),
        key => [keys::PREFER_NO_SCHEDULE, keys::FENCE].contains(&key),
    };
    let taints: Vec<_> = items(&node["spec"]["taints"]).iter().filter(|taint| !is_ours(taint)).collect();
    let [mut labels, mut annotations] =
        ["labels", "annotations"].map(|map| node["metadata"][map].as_object().cloned().unwrap_or_default());
    labels.retain(|key, _| !UPDATE_LABELS.contains(&key.as_str()));
    annotations.remove(keys::UPDATE);
    if annotations.remove(keys::SCALE_DOWN_DISABLED_BY_US).is_some() {
        annotations.remove(keys::SCALE_DOWN_DISABLED);
    }
    serde_json::json!([taints, annotations, labels, ends_update || node["spec"]["unschedulable"] == true])
}
