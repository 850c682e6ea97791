//! What the kubelet of a simulated node does: it starts and stops pods, and says that it is alive.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde_json::{Value, json};

use super::node;
use super::request::{Request, Write};
use super::world::World;
use crate::api::keys;
use crate::model::{self, Deletion, Meta, Object, Stage};
use crate::provider::by_node::OnNode;
use crate::provider::clock::Clock;
use crate::provider::drain::Target;
use crate::provider::fleet::AnyPod;
use crate::provider::part;

const HEARTBEAT: Duration = Duration::from_secs(10);
/// Kubernetes's reason for a Ready condition that it made Unknown when heartbeats stopped.
const MISSED_HEARTBEATS: &str = "NodeStatusUnknown";

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub base: model::Pod,
    containers: Vec<Container>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Container {
    name: String,
    #[serde(default)]
    image: String,
}

impl Object for Pod {
    type Api = core::Pod;
    type Spec = Value;
    type Status = <model::Pod as Object>::Status;

    fn new(meta: Meta, spec: Value, status: Self::Status) -> Self {
        Self { containers: part(&spec["containers"]), base: model::Pod::new(meta, part(&spec), status) }
    }

    fn key(&self) -> &str {
        &self.base.id
    }
}

impl OnNode for Pod {
    fn node(&self) -> Option<&str> {
        self.base.node.as_deref()
    }
}

impl AnyPod for Pod {
    fn base(&self) -> &model::Pod {
        &self.base
    }
}

pub fn tend_pod(world: &World, id: &str, clock: &mut Clock) -> Option<Request> {
    let Pod { base: pod, containers } = world.fleet.pods.all.get(id)?;
    let (machine, node) = world.machine_and_node(pod.node.as_ref()?)?;
    if node.is_unreachable() {
        return None;
    }
    let (class, since) = (world.class_of(machine), *world.pod_seen.get(id)?);
    if let Some(&Deletion { requested, due, .. }) = pod.deletion.as_deref() {
        // With no grace period left, only finalizers keep it.
        let stopped = requested != due && (clock.reached(due) || clock.elapsed(class.pod_stop_time, since));
        return stopped.then(|| Request::RemovePod(Target::of(pod)));
    }
    let ready = !class.pods_never_ready && !pod.shape.labels.contains_key(keys::SIMULATED_UNREADY);
    let due = match pod.stage {
        _ if machine.status.notes.powered_off.is_some() => false,
        Stage::Unschedulable | Stage::Starting => clock.elapsed(class.pod_start_time, since),
        Stage::Ready => !ready,
        Stage::Unready => ready,
        Stage::Finished => false,
    };
    due.then(|| Request::PodStatus(running(containers, ready, clock.now)))
}

fn running(containers: &[Container], ready: bool, now: Timestamp) -> Value {
    let now = format!("{now:.0}");
    let conditions = [("Initialized", true), ("ContainersReady", ready), ("Ready", ready)].map(|(kind, holds)| {
        json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now})
    });
    let container = |Container { name, image }: &Container| {
        json!({
            "name": name, "image": image, "imageID": "", "ready": ready, "started": true, "restartCount": 0,
            "state": {"running": {"startedAt": now}},
        })
    };
    let containers: Vec<_> = containers.iter().map(container).collect();
    json!({"status": {"phase": "Running", "conditions": conditions, "containerStatuses": containers}})
}

/// Only a real cluster has a controller that listens for heartbeats.
pub fn beat(world: &World, name: &str, clock: &mut Clock) -> Option<Write> {
    let (_, node) = world.machine_and_node(name).filter(|_| world.is_real_cluster)?;
    if node.is_unreachable() {
        // Any other reason means that someone silenced this kubelet on purpose.
        let ready = node.conditions.iter().find(|condition| condition.type_ == "Ready")?;
        let revived = json!({"status": {"conditions": [node::ready(clock.now)]}});
        return (ready.reason.as_deref() == Some(MISSED_HEARTBEATS))
            .then(|| Write::NodeStatus(name.into(), revived));
    }
    world.beats.get(name).is_none_or(|last| clock.elapsed(HEARTBEAT, *last)).then(|| {
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.base.uid});
        let renewed = format!("{:.6}", clock.now);
        Write::Own(Request::Heartbeat(json!({
            "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": name, "ownerReferences": [owner]},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": renewed},
        })))
    })
}
