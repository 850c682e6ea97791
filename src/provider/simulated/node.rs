//! A Node as the provider sees it, and the one that a simulated machine registers.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, NodeCondition, Taint};
use serde::Deserialize;
use serde_json::{Value, json};

use super::class::Spec;
use super::machine::Machine;
use super::template::{self, Metadata, NodeTemplate};
use crate::api::{Labels, keys};
use crate::model::{self, Meta, Object};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub base: model::Node,
    pub provider_id: Option<String>,
    pub deleting: bool,
    pub has_real_kubelet: bool,
    /// Without their heartbeat times.
    pub conditions: Vec<NodeCondition>,
    annotations: Labels,
}

impl Object for Node {
    type Api = core::Node;
    type Spec = Value;
    type Status = Value;

    fn new(meta: Meta, spec: Value, status: Value) -> Self {
        let mut conditions: Vec<NodeCondition> = part(&status["conditions"]);
        conditions.iter_mut().for_each(|condition| condition.last_heartbeat_time = None);
        Self {
            provider_id: part(&spec["providerID"]),
            deleting: meta.is_deleting(),
            has_real_kubelet: !part::<String>(&status["nodeInfo"]["kubeletVersion"]).is_empty(),
            conditions,
            annotations: meta.annotations.clone(),
            base: model::Node::new(meta, part(&spec), part(&status)),
        }
    }

    fn key(&self) -> &str {
        &self.base.name
    }
}

/// A part of an object that the API server has validated.
pub fn part<'a, T: Deserialize<'a> + Default>(json: &'a Value) -> T {
    T::deserialize(json).unwrap_or_default()
}

impl Node {
    pub fn belongs_to(&self, machine: &Machine) -> bool {
        machine.has_vm() && self.provider_id == machine.provider_id
    }

    /// The first condition that makes `machine` unhealthy.
    pub fn ailment(&self, machine: &Machine) -> Option<String> {
        let watched = |kind: &str| machine.node_conditions.split(',').any(|each| each.trim() == kind);
        let bad = self.conditions.iter().find(|condition| match condition.type_.as_str() {
            "Ready" => condition.status != "True",
            kind => watched(kind) && condition.status != "False",
        });
        let ailment = bad.map(|condition| format!("{} is {}", condition.type_, condition.status));
        ailment.or_else(|| (!self.base.is_ready()).then(|| "Ready is missing".into()))
    }

    /// The merge patch that brings it in step with `machine`, unless it is.
    pub fn update(&self, machine: &Machine, guarded: bool) -> Option<Value> {
        let have = NodeTemplate {
            metadata: Metadata { labels: self.base.labels.clone(), annotations: self.annotations.clone() },
            spec: template::Spec { taints: self.base.taints.clone() },
        };
        let wanted = dressed(have.clone(), machine, guarded);
        (wanted != have).then(|| wanted.patch_from(&have))
    }
}

fn dressed(node: NodeTemplate, machine: &Machine, guarded: bool) -> NodeTemplate {
    let mut node = machine.template.as_ref().map(|template| template.applied_to(&node)).unwrap_or(node);
    if guarded && node.spec.taints.iter().all(|taint| taint.key != keys::SIMULATED) {
        node.spec.taints.push(Taint {
            key: keys::SIMULATED.into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        });
    }
    node
}

pub fn manifest(machine: &Machine, class: &Spec, guarded: bool, now: Timestamp) -> Value {
    let mut bare = NodeTemplate::default();
    bare.metadata.labels = Labels::from([
        ("kubernetes.io/hostname".into(), machine.meta.name.clone()),
        ("topology.kubernetes.io/zone".into(), class.zone.clone()),
        (keys::SIMULATED_CLASS.into(), machine.class.clone()),
    ]);
    let size = json!({"cpu": class.cpu, "memory": class.memory, "pods": class.pods});
    let mut node = json!(dressed(bare, machine, guarded));
    node["metadata"]["name"] = json!(machine.meta.name);
    node["spec"]["providerID"] = json!(machine.provider_id);
    node["status"] = json!({"capacity": size, "allocatable": size, "conditions": [ready(now)]});
    node
}

pub fn ready(now: Timestamp) -> Value {
    let now = format!("{now:.0}");
    json!({
        "type": "Ready", "status": "True", "reason": "KubeletReady", "message": "The kubelet is simulated.",
        "lastHeartbeatTime": now, "lastTransitionTime": now,
    })
}
