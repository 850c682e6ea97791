//! A provider in the manner of Gardener's sidecar, which sleeps after each refused eviction.

use jiff::Timestamp;
use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use super::server::{Server, is_deleting, items, name, text};

pub const BOOT_SECONDS: i64 = 60;
const DELETE_SECONDS: i64 = 10;
const RETRY_SECONDS: i64 = 20;

/// The seconds since one of an object's timestamps.
pub fn age(server: &Server, object: &Value, field: &str) -> i64 {
    let time: Timestamp = text(&object["metadata"][field]).parse().expect("a timestamp");
    server.now.duration_since(time).as_secs()
}

pub fn phase(machine: &Value) -> &str {
    text(&machine["status"]["currentStatus"]["phase"])
}

pub fn set_phase(server: &mut Server, machine: &str, phase: &str) {
    server.merge(Kind::Machine, machine, &json!({"status": {"currentStatus": {"phase": phase}}}));
}

pub fn node(name: &str, class: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"class": class}},
        "spec": {},
        "status": {"allocatable": {"cpu": "4", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// A class named "broken" never joins.
pub fn step(server: &mut Server) {
    let is_busy = |machine: &&Value| is_deleting(machine) || ["", "Pending"].contains(&phase(machine));
    for machine in Vec::from_iter(server.all(Kind::Machine).filter(is_busy).cloned()) {
        let (name, class) = (name(&machine), text(&machine["spec"]["class"]["name"]));
        if is_deleting(&machine) {
            retire(server, &machine);
        } else if phase(&machine).is_empty() {
            let metadata = json!({"finalizers": [keys::FINALIZER], "labels": {"node": name}});
            server.merge(Kind::Machine, name, &json!({"metadata": metadata, "spec": {"providerID": name}}));
            set_phase(server, name, "Pending");
        } else if class != "broken" && age(server, &machine, "creationTimestamp") >= BOOT_SECONDS {
            if server.get(Kind::Node, name).is_none() {
                server.create(Kind::Node, node(name, class));
            }
            set_phase(server, name, "Running");
        }
    }
}

fn retire(server: &mut Server, machine: &Value) {
    let (machine_name, age) = (name(machine), age(server, machine, "deletionTimestamp"));
    set_phase(server, machine_name, "Terminating");
    if server.get(Kind::Node, machine_name).is_some() {
        server.merge(Kind::Node, machine_name, &json!({"spec": {"unschedulable": true}}));
    }
    let pods =
        Vec::from_iter(server.all(Kind::Pod).filter(|pod| pod["spec"]["nodeName"] == machine_name).cloned());
    let is_daemon =
        |pod: &Value| items(&pod["metadata"]["ownerReferences"]).iter().any(|it| it["kind"] == "DaemonSet");
    let (daemons, residents): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| is_daemon(pod));
    if age % RETRY_SECONDS == 0 {
        residents.iter().for_each(|pod| _ = server.evict(name(pod)));
    }
    if residents.is_empty() && age >= DELETE_SECONDS {
        daemons.iter().for_each(|pod| server.remove(Kind::Pod, name(pod)));
        server.remove(Kind::Node, machine_name);
        server.merge(Kind::Machine, machine_name, &json!({"metadata": {"finalizers": null}}));
    }
}
