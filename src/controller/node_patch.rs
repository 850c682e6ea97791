//! The patches that change a node.

use serde_json::{Value, json};

use crate::api::keys;
use crate::cluster::patch::{add, path, remove, test, unchanged};
use crate::model::{Marks, Node, Order, Outcome, Taint};

/// Mostly tests only what it replaces: a node's version changes with every heartbeat. A test for null passes
/// when the field is absent.
pub fn mark(node: &Node, wanted: Marks, version: Option<&str>) -> Value {
    let ends_update = node.marks.selected && !wanted.selected;
    let mut patch = vec![test("/metadata/uid", &*node.uid)];
    // The provider begins an update, or lets go of a host, by a write to the node.
    patch.extend((ends_update || node.host_of.is_some()).then(|| unchanged(version)));

    let mut taints = wanted.applied_to(&node.taints);
    taints.extend(check_by_gardener(node).filter(|_| ends_update));
    if taints != node.taints {
        patch.push(test("/spec/taints", json!(Some(&node.taints).filter(|taints| !taints.is_empty()))));
        patch.push(add("/spec/taints", json!(taints)));
    }
    patch.extend(hold_autoscaler(node, wanted.scale_down_disabled));
    let candidate = path("labels", keys::CANDIDATE_FOR_UPDATE);
    match (node.marks.candidate, wanted.candidate) {
        (false, true) => {
            patch.extend(node.labels.is_empty().then(|| create("/metadata/labels")).into_iter().flatten());
            patch.push(add(&candidate, "true"));
        }
        (true, false) => patch.extend(remove(&candidate)),
        _ => {}
    }
    if ends_update {
        patch.extend(end_update(node));
    }
    patch.into()
}

fn create(map: &str) -> [Value; 2] {
    [test(map, Value::Null), add(map, json!({}))]
}

fn hold_autoscaler(node: &Node, holds: bool) -> Vec<Value> {
    let [disabled, by_us] =
        [keys::SCALE_DOWN_DISABLED, keys::SCALE_DOWN_DISABLED_BY_US].map(|key| path("annotations", key));
    let mut patch = Vec::new();
    match (node.marks.scale_down_disabled, holds) {
        (false, true) => {
            patch.extend(
                (!node.has_annotations).then(|| create("/metadata/annotations")).into_iter().flatten(),
            );
            patch.extend([test(&disabled, Value::Null), add(&disabled, "true"), add(&by_us, "true")]);
        }
        (true, false) => {
            patch.extend(remove(&by_us));
            // Any other value has been set by someone else since.
            if node.scale_down_disabled.as_deref() == Some("true") {
                patch.push(test(&disabled, "true"));
                patch.extend(remove(&disabled));
            }
        }
        _ => {}
    }
    patch
}

fn end_update(node: &Node) -> Vec<Value> {
    let update = &node.update;
    let labels = [keys::SELECTED_FOR_UPDATE, keys::UPDATE_RESULT].map(|key| path("labels", key));
    let annotations = [keys::UPDATE, keys::UPDATE_FAILED_REASON].map(|key| path("annotations", key));
    let labels = labels.iter().filter(|_| !node.labels.is_empty());
    let mut patch: Vec<_> =
        labels.chain(annotations.iter().filter(|_| node.has_annotations)).flat_map(|it| remove(it)).collect();
    let was_cordoned = update.was_cordoned() == Some(true);
    match (node.marks.candidate, update.is_in_doubt()) {
        // With no label left, another controller has ended the update, and this cordon is a later one.
        (false, _) => {}
        (true, false) => {
            patch.extend((node.cordoned && !was_cordoned).then(|| add("/spec/unschedulable", false)))
        }
        // Its version may look right. This is how a pool that takes it later knows better.
        (true, true) if node.has_annotations => {
            patch.push(add(&path("annotations", keys::HALF_UPDATED), was_cordoned.to_string()));
        }
        (true, true) => {}
    }
    patch
}

/// Gardener lifts this taint once the node's critical pods are ready. Elsewhere nothing would.
fn check_by_gardener(node: &Node) -> Option<Taint> {
    let is_due = node.update.outcome == Some(Outcome::Successful)
        && node.labels.contains_key(keys::GARDENER_POOL)
        && !node.awaits_critical_pods();
    is_due.then(|| Taint {
        key: keys::CRITICAL_COMPONENTS_NOT_READY.into(),
        effect: "NoSchedule".into(),
        ..Taint::default()
    })
}

/// A merge patch. It also forgets a failed attempt.
pub fn select(order: &Order, version: Option<&str>) -> Value {
    json!({"metadata": {
        "resourceVersion": version,
        "labels": {keys::CANDIDATE_FOR_UPDATE: "true", keys::SELECTED_FOR_UPDATE: "true", keys::UPDATE_RESULT: null},
        "annotations": {keys::UPDATE: json!(order).to_string(), keys::UPDATE_FAILED_REASON: null, keys::HALF_UPDATED: null},
    }})
}

pub fn restart_handshake(node: &Node, version: Option<&str>) -> Value {
    json!([unchanged(version), {"op": "remove", "path": format!("/status/conditions/{}", node.update.condition_index)}])
}
