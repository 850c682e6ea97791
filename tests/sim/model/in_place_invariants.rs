//! What must hold of a pool that updates in place.

use landfall::api::keys;
use landfall::cluster::{Verb, Write};
use landfall::model::Kind;
use serde_json::Value;

use super::invariants::{class_of, is_available, owner};
use super::server::{Server, is_deleting, is_ready, items, name, text};
use super::updater::{HALF, is_host, is_selected, label};

/// maxSurge and maxUnavailable.
pub fn limits(pool: &Value) -> (usize, usize) {
    let number = |value: &Value| value.as_u64().map(|it| it as usize);
    let (own, replicas) =
        (&pool["spec"]["strategy"]["inPlaceUpdate"], number(&pool["spec"]["replicas"]).unwrap_or(0));
    let may_surge = !is_host(&pool["spec"]["template"]) && own["orchestrationType"] != "Manual";
    let surge = number(&own["maxSurge"]).filter(|_| may_surge).unwrap_or(0);
    (surge, number(&own["maxUnavailable"]).unwrap_or(replicas / 10).max(usize::from(surge == 0)))
}

pub fn after_write(server: &Server, write: &Write, before: &Value, pool: &Value) {
    let Some(after) = server.get(write.kind, &write.name) else { return };
    match write.kind {
        Kind::Node if is_selected(after) && !is_selected(before) => check_selection(server, after, pool),
        Kind::Node => {
            let is_uncordoned =
                before["spec"]["unschedulable"] == true && after["spec"]["unschedulable"] != true;
            assert!(
                !is_uncordoned || label(after, "cordoned-by").is_empty(),
                "an administrator's cordon stays"
            );
            let is_let_go = is_uncordoned || (is_selected(before) && !is_selected(after));
            assert!(!is_let_go || label(after, "class") != HALF, "{} is half updated", write.name);
        }
        Kind::Machine if write.verb == Verb::Delete && is_host(before) => {
            let left = server
                .all(Kind::Machine)
                .filter(|it| label(it, "name") == name(pool) && !is_deleting(it))
                .count();
            let was_asked_for = text(&pool["metadata"]["annotations"][keys::TRIGGER_DELETION])
                .contains(&write.name)
                || text(&before["status"]["currentStatus"]["phase"]) == "Failed";
            assert!(
                was_asked_for || left as u64 >= pool["spec"]["replicas"].as_u64().unwrap(),
                "a host is never replaced"
            );
        }
        Kind::Machine if owner(before) != owner(after) && !owner(before).is_empty() => {
            if let Some((set, node)) =
                server.get(Kind::Set, owner(after)).zip(server.get(Kind::Node, &write.name))
            {
                assert_eq!(
                    label(node, "class"),
                    class_of(&set["spec"]["template"]),
                    "a set holds what it says"
                );
            }
        }
        _ => {}
    }
}

fn check_selection(server: &Server, selected: &Value, pool: &Value) {
    let is_own = |node: &&Value| {
        server
            .get(Kind::Machine, name(node))
            .is_some_and(|it| label(it, "name") == name(pool) && !is_deleting(it))
    };
    let nodes = server.all(Kind::Node).filter(is_own);
    if !nodes.clone().any(|node| name(node) == name(selected)) {
        return;
    }
    let is_unreachable =
        |node: &&Value| items(&node["status"]["conditions"]).iter().any(|it| it["status"] == "Unknown");
    let is_control_plane =
        |node: &&Value| node["metadata"]["labels"].get(keys::CONTROL_PLANE_ROLES[0]).is_some();
    let (surge, unavailable) = limits(pool);
    // Workers that have failed wait for the control plane, so it does not wait for them.
    let has_failed = |node: &&Value| label(node, keys::UPDATE_RESULT) == "failed" && !is_control_plane(node);
    let is_excused = |node: &&Value| is_control_plane(&selected) && has_failed(node);
    let in_progress = nodes.clone().filter(|node| is_selected(node) && !is_excused(node));
    let replicas = pool["spec"]["replicas"].as_u64().unwrap() as usize;
    // A scale-down takes the nodes that do not serve first, and may not have got to them yet.
    let surplus = nodes.clone().count().saturating_sub(replicas + surge);
    let unreachable = nodes.clone().filter(|node| is_unreachable(node) && !is_selected(node)).count();

    assert!(pool["spec"]["paused"] != true, "nothing starts in a pause");
    assert!(!is_unreachable(&selected), "an unreachable node cannot be updated");
    assert!(in_progress.clone().count() <= 50, "at most 50 nodes are in progress");
    assert!(
        in_progress.clone().count() + unreachable <= surge + unavailable + surplus,
        "the window is overdrawn"
    );
    if in_progress.clone().any(|node| is_control_plane(&node)) {
        assert_eq!(in_progress.count(), 1, "a control-plane node is updated alone");
    }
    if !is_control_plane(&selected) {
        let wanted = class_of(&pool["spec"]["template"]);
        let mut control_plane = nodes.clone().filter(is_control_plane);
        assert!(control_plane.all(|node| label(node, "class") == wanted), "the control plane goes first");
    }
    let serves =
        |node: &Value| is_ready(node) && server.get(Kind::Machine, name(node)).is_some_and(is_available);
    let left = nodes.filter(|node| (serves(node) && !is_selected(node)) || is_excused(node)).count();
    let floor = replicas.saturating_sub(unavailable);
    assert!(!serves(selected) || left >= floor, "only {left} nodes are left in service");
}
