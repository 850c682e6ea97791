//! A Node as a provider sees it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, NodeCondition};
use serde_json::{Value, json};

use super::machine::Machine;
use super::part;
use crate::api::{Labels, keys};
use crate::model::{self, Handshake, Meta, Object, Readiness};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub base: model::Node,
    pub provider_id: Option<String>,
    pub deleting: bool,
    /// Empty for a simulated node.
    pub kubelet_version: String,
    /// Without their heartbeat times.
    pub conditions: Vec<NodeCondition>,
    pub annotations: Labels,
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
            kubelet_version: part(&status["nodeInfo"]["kubeletVersion"]),
            conditions,
            annotations: meta.annotations.clone(),
            base: model::Node::new(meta, part(&spec), part(&status)),
        }
    }

    fn key(&self) -> &str {
        &self.base.name
    }
}

impl Node {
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

    pub fn is_unreachable(&self) -> bool {
        self.base.readiness == Readiness::Unreachable
    }

    /// Why its update in place has failed.
    pub fn failure(&self) -> &str {
        self.annotations.get(keys::UPDATE_FAILED_REASON).map_or("", String::as_str)
    }
}

/// The patch of a node's status that takes an update in place to this step.
pub fn handshake(step: Handshake, message: &str, now: Timestamp) -> Value {
    json!({"status": {"conditions": [{
        "type": keys::IN_PLACE_CONDITION, "status": "True", "reason": step, "message": message,
        "lastTransitionTime": format!("{now:.0}"),
    }]}})
}

pub fn success() -> Value {
    json!({"metadata": {"labels": {keys::UPDATE_RESULT: "successful"}}})
}

pub fn failure(reason: &str) -> Value {
    json!({"metadata": {"labels": {keys::UPDATE_RESULT: "failed"}, "annotations": {keys::UPDATE_FAILED_REASON: reason}}})
}
