//! A provider in the manner of Gardener's sidecar, which sleeps after each refused eviction.

use std::rc::Rc;

use jiff::Timestamp;
use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use super::server::{Server, is_deleting, items, name, text};
use super::updater::is_host;

/// How many seconds things take.
#[derive(Clone, Copy)]
pub struct Pace {
    pub boot: i64,
    pub delete: i64,
    pub retry: i64,
    pub update: i64,
    /// Until a machine that does not join has failed.
    pub give_up: Option<i64>,
}

impl Pace {
    pub const CLOUD: Self = Self { boot: 60, delete: 10, retry: 20, update: 30, give_up: None };
}

/// The seconds since one of an object's timestamps.
pub fn age(server: &Server, object: &Value, field: &str) -> i64 {
    server.was_asked_the_time.set(true);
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
pub fn step(server: &mut Server, pace: Pace) {
    let is_busy = |machine: &Value| is_deleting(machine) || ["", "Pending"].contains(&phase(machine));
    for machine in server.select(Kind::Machine, is_busy) {
        let (name, class) = (name(&machine), text(&machine["spec"]["class"]["name"]));
        if is_deleting(&machine) {
            retire(server, &machine, pace);
        } else if phase(&machine).is_empty() {
            let metadata = json!({"finalizers": [keys::FINALIZER], "labels": {"node": name}});
            server.merge(Kind::Machine, name, &json!({"metadata": metadata, "spec": {"providerID": name}}));
            set_phase(server, name, "Pending");
        } else if class == "broken" {
            if pace.give_up.is_some_and(|limit| age(server, &machine, "creationTimestamp") >= limit) {
                set_phase(server, name, "Failed");
            }
        } else if age(server, &machine, "creationTimestamp") >= pace.boot {
            if server.get(Kind::Node, name).is_none() {
                // A host joins with the version that it has.
                let version = machine["metadata"]["annotations"][keys::RUNS_CLASS].as_str();
                let mut node = node(name, version.unwrap_or(class));
                if version.is_some() {
                    node["metadata"]["annotations"] = json!({keys::HOST_OF: format!("default/{name}")});
                }
                server.create(Kind::Node, node);
            }
            set_phase(server, name, "Running");
        }
    }
}

fn retire(server: &mut Server, machine: &Value, pace: Pace) {
    let (machine_name, age) = (name(machine), age(server, machine, "deletionTimestamp"));
    set_phase(server, machine_name, "Terminating");
    if server.get(Kind::Node, machine_name).is_some() {
        server.merge(Kind::Node, machine_name, &json!({"spec": {"unschedulable": true}}));
    }
    // A host is released with its pods.
    if (is_host(machine) || drain(server, machine_name, age, pace)) && age >= pace.delete {
        pods_on(server, machine_name).iter().for_each(|pod| server.remove(Kind::Pod, name(pod)));
        server.remove(Kind::Node, machine_name);
        server.merge(Kind::Machine, machine_name, &json!({"metadata": {"finalizers": null}}));
    }
}

fn pods_on(server: &Server, node: &str) -> Vec<Rc<Value>> {
    server.select(Kind::Pod, |pod| pod["spec"]["nodeName"] == node)
}

/// Returns whether the node is empty.
pub fn drain(server: &mut Server, node: &str, second: i64, pace: Pace) -> bool {
    server.was_asked_the_time.set(true);
    let mut residents = pods_on(server, node);
    residents
        .retain(|pod| !items(&pod["metadata"]["ownerReferences"]).iter().any(|it| it["kind"] == "DaemonSet"));
    if second % pace.retry == 0 {
        residents.iter().for_each(|pod| _ = server.evict(name(pod)));
    }
    residents.is_empty()
}
