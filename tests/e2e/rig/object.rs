//! Any Kubernetes object, and the questions that tests ask of one.

use std::ops::Deref;
use std::sync::Arc;

use landfall::api::keys;
use serde_json::Value;

/// Absent fields read as empty, zero or false.
#[derive(Clone, Debug, PartialEq)]
pub struct Object(Arc<Value>);

impl From<Value> for Object {
    fn from(mut json: Value) -> Self {
        if let Some(Value::Object(metadata)) = json.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        Self(Arc::new(json))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn count(&self, pointer: &str) -> usize {
        self.pointer(pointer).and_then(Value::as_u64).unwrap_or_default() as usize
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// etcd's revision, which orders the writes to all objects of one cluster.
    pub fn version(&self) -> u64 {
        self.text("/metadata/resourceVersion").parse().unwrap()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn owner(&self) -> &str {
        self.text("/metadata/ownerReferences/0/name")
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub fn condition(&self, kind: &str) -> Option<Self> {
        self.items("/status/conditions").iter().find(|each| each["type"] == kind).cloned().map(Self::from)
    }

    /// For a node or a pod.
    pub fn is_ready(&self) -> bool {
        let is_ready = |each: &Value| each["type"] == "Ready" && each["status"] == "True";
        !self.is_deleting() && self.items("/status/conditions").iter().any(is_ready)
    }

    /// For a pool, a set, a machine or a simulated node.
    pub fn class(&self) -> &str {
        let named = self.pointer("/spec/template/spec/class/name").or(self.pointer("/spec/class/name"));
        named.and_then(Value::as_str).or(self.label("landfall.dev/simulated-class")).unwrap_or_default()
    }

    /// For a machine.
    pub fn phase(&self) -> &str {
        self.text("/status/currentStatus/phase")
    }

    /// For a machine.
    pub fn is_available(&self) -> bool {
        !self.is_deleting() && self.phase() == "Running"
    }

    /// For a pod.
    pub fn node(&self) -> &str {
        self.text("/spec/nodeName")
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"] == true
    }

    /// For an update in place.
    pub fn is_selected(&self) -> bool {
        self.label(keys::SELECTED_FOR_UPDATE).is_some()
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.items("/spec/taints").iter().any(|taint| taint["key"] == key)
    }

    pub fn has_soft_taint(&self) -> bool {
        self.has_taint(keys::PREFER_NO_SCHEDULE)
    }

    /// The keys of a node's taints and annotations, and `cordon`.
    pub fn marks(&self) -> Vec<&str> {
        let taints = self.items("/spec/taints").iter().filter_map(|taint| taint["key"].as_str());
        let annotations = self["metadata"]["annotations"].as_object().into_iter().flat_map(|all| all.keys());
        taints.chain(annotations.map(String::as_str)).chain(self.is_cordoned().then_some("cordon")).collect()
    }
}
