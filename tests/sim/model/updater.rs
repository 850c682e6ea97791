//! The other side of an update in place: Gardener's sidecar and node agent, or the hosts provider.
//!
//! A node's `class` label is what it really runs. An update to the class "broken" fails, and so does any update
//! of a node that is labelled `cursed`.

use jiff::Timestamp;
use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use super::pool::condition;
use super::provider::{Pace, drain, phase, set_phase};
use super::server::{Server, is_deleting, items, name, text};

/// What a node runs once an update has begun, until one succeeds.
pub const HALF: &str = "half";

pub fn label<'v>(object: &'v Value, key: &str) -> &'v str {
    text(&object["metadata"]["labels"][key])
}

pub fn is_selected(node: &Value) -> bool {
    label(node, keys::SELECTED_FOR_UPDATE) == "true"
}

pub fn is_host(machine: &Value) -> bool {
    machine["metadata"]["annotations"][keys::RUNS_CLASS].is_string()
}

/// Sets one condition of a node, and leaves the others.
pub fn set_condition(server: &mut Server, node: &str, condition: Value) {
    let conditions = items(&server.get(Kind::Node, node).expect("the node exists")["status"]["conditions"]);
    let others = conditions.iter().filter(|it| it["type"] != condition["type"]);
    let conditions = Vec::from_iter(others.chain([&condition]).cloned());
    server.merge(Kind::Node, node, &json!({"status": {"conditions": conditions}}));
}

fn handshake(node: &Value) -> &Value {
    condition(node, keys::IN_PLACE_CONDITION)
}

/// The hosts provider owns a pool's size. It undoes a scale-down that names no host.
fn keep_hosts(server: &mut Server) {
    let Some(pool) = server.get(Kind::Deployment, "web").filter(|it| is_host(&it["spec"]["template"])) else {
        return;
    };
    let named = text(&pool["metadata"]["annotations"][keys::TRIGGER_DELETION]);
    let stays = |it: &&Value| {
        label(it, "name") == "web"
            && !is_deleting(it)
            && phase(it) != "Failed"
            && !named.contains(&format!("{}~", name(it)))
    };
    let hosts = server.all(Kind::Machine).filter(stays).count() as u64;
    if pool["spec"]["replicas"].as_u64().is_some_and(|replicas| replicas < hosts) {
        server.merge(Kind::Deployment, "web", &json!({"spec": {"replicas": hosts}}));
    }
}

pub fn step(server: &mut Server, pace: Pace) {
    keep_hosts(server);
    let is_involved = |node: &Value| {
        !label(node, keys::CANDIDATE_FOR_UPDATE).is_empty()
            || ["SelectedForUpdate", "ReadyForUpdate"].contains(&text(&handshake(node)["reason"]))
    };
    for node in server.select(Kind::Node, is_involved) {
        if let Some(machine) = server.read(Kind::Machine, name(&node)).filter(|it| !is_deleting(it)) {
            advance(server, &node, &machine, pace);
        }
    }
    let updated = server.all(Kind::Machine).filter(|machine| phase(machine) == "InPlaceUpdateSuccessful");
    for machine in Vec::from_iter(updated.map(|machine| name(machine).to_owned())) {
        set_phase(server, &machine, "Running");
    }
}

fn advance(server: &mut Server, node: &Value, machine: &Value, pace: Pace) {
    let (name, is_host) = (name(node), is_host(machine));
    let (condition, result) = (handshake(node), label(node, keys::UPDATE_RESULT));
    let order: Value =
        serde_json::from_str(text(&node["metadata"]["annotations"][keys::UPDATE])).unwrap_or_default();
    let now = server.now;
    let report = |server: &mut Server, reason: &str, class: &str| {
        let condition = json!({"type": keys::IN_PLACE_CONDITION, "status": "True", "reason": reason, "message": class, "lastTransitionTime": now});
        set_condition(server, name, condition);
    };
    let run = |server: &mut Server, class: &str| {
        server.merge(Kind::Node, name, &json!({"metadata": {"labels": {"class": class}}}));
        if is_host {
            let class = if class == HALF { "" } else { class };
            server.merge(
                Kind::Machine,
                name,
                &json!({"metadata": {"annotations": {keys::RUNS_CLASS: class}}}),
            );
        }
    };
    let is_ordered = is_selected(node) && !order.is_null();
    match (text(&condition["reason"]), result) {
        ("ReadyForUpdate", "") => {
            let (class, began) = (text(&condition["message"]), text(&condition["lastTransitionTime"]));
            let seconds = label(node, "update-seconds").parse().unwrap_or(pace.update);
            server.was_asked_the_time.set(true);
            if now.duration_since(began.parse::<Timestamp>().unwrap()).as_secs() >= seconds {
                let fails = class == "broken" || !label(node, "cursed").is_empty();
                let result = if fails { "failed" } else { "successful" };
                run(server, if fails { HALF } else { class });
                server.merge(
                    Kind::Node,
                    name,
                    &json!({"metadata": {"labels": {keys::UPDATE_RESULT: result}}}),
                );
            }
        }
        ("ReadyForUpdate", "failed") => {
            report(server, "UpdateFailed", "");
            set_phase(server, name, "InPlaceUpdateFailed");
        }
        ("ReadyForUpdate", _) => {
            report(server, "UpdateSuccessful", "");
            set_phase(server, name, "InPlaceUpdateSuccessful");
        }
        ("" | "UpdateSuccessful", "") if !is_host => report(server, "CandidateForUpdate", ""),
        ("CandidateForUpdate", _) if is_selected(node) => report(server, "SelectedForUpdate", ""),
        (reason, "") if reason == "SelectedForUpdate" || (is_host && is_ordered) => {
            let keeps_pods =
                text(&machine["metadata"]["annotations"][keys::DRAIN_RULES]).contains("\"drain\":false");
            server.merge(Kind::Node, name, &json!({"spec": {"unschedulable": true}}));
            if keeps_pods || drain(server, name, now.as_second(), pace) {
                // With no order, an agent takes what the deployment asks for.
                let pool = server.get(Kind::Deployment, label(machine, "name")).unwrap_or(&Value::Null);
                let wanted = &pool["spec"]["template"]["spec"]["class"]["name"];
                let class = text(order.get("class").unwrap_or(wanted)).to_owned();
                report(server, "ReadyForUpdate", &class);
                set_phase(server, name, "InPlaceUpdating");
                run(server, HALF);
            }
        }
        _ => {}
    }
}
