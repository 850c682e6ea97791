//! Small manifests to start from.

use serde_json::{Value, json};

use super::{BUDGET, CLASS, DAEMON_SET, Kind, MACHINE, Object, POD, POOL, SET, WORKLOAD};

/// Chainable changes to a manifest.
pub trait Manifest: Sized {
    /// Applies a merge patch.
    fn merge(self, patch: Value) -> Self;

    /// Sets one field, named by a path such as `spec.paused`.
    fn with(self, path: &str, value: impl Into<Value>) -> Self {
        self.merge(field(path, value))
    }

    /// For a class: one of the simulated provider's settings.
    fn setting(self, key: &str, value: impl Into<Value>) -> Self {
        self.with(&format!("providerSpec.{key}"), value)
    }

    /// For a pool: maxSurge and maxUnavailable.
    fn limits(self, surge: impl Into<Value>, unavailable: impl Into<Value>) -> Self {
        self.with("spec.strategy.rollingUpdate.maxSurge", surge)
            .with("spec.strategy.rollingUpdate.maxUnavailable", unavailable)
    }

    /// For a workload: what each pod requests.
    fn requests(self, requests: Value) -> Self {
        self.with("spec.template.spec", pod_spec(requests))
    }
}

impl Manifest for Value {
    fn merge(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self, &patch);
        self
    }
}

/// A merge patch that sets one field, named by a path such as `spec.paused`.
pub fn field(path: &str, value: impl Into<Value>) -> Value {
    path.rsplit('.').fold(value.into(), |value, key| json!({key: value}))
}

pub fn manifest(Kind(version, kind): Kind, name: &str) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}})
}

/// Simulated machines with 4 CPUs, on which everything is quick.
pub fn class(name: &str) -> Value {
    manifest(CLASS, name).merge(json!({"provider": "simulated", "providerSpec": {
        "cpu": "4", "memory": "16Gi",
        "bootTime": "300ms", "deleteTime": "0s", "podStartTime": "50ms", "podStopTime": "50ms",
    }}))
}

fn machine_spec(class: &str) -> Value {
    json!({"class": {"kind": "MachineClass", "name": class}})
}

/// A machine with no owner.
pub fn machine(name: &str, class: &str) -> Value {
    manifest(MACHINE, name).with("spec", machine_spec(class))
}

/// A MachineDeployment with maxSurge 1 and maxUnavailable 0. Its machines have the label `name=<name>`.
pub fn pool(name: &str, class: &str, replicas: usize) -> Value {
    let spec = json!({
        "replicas": replicas,
        "selector": {"matchLabels": {"name": name}},
        "strategy": {"type": "RollingUpdate"},
        "template": {"metadata": {"labels": {"name": name}}, "spec": machine_spec(class)},
    });
    manifest(POOL, name).with("spec", spec).limits(1, 0)
}

/// A MachineSet with no deployment, otherwise like a pool.
pub fn machine_set(name: &str, class: &str, replicas: usize) -> Value {
    pool(name, class, replicas).merge(manifest(SET, name)).with("spec.strategy", Value::Null)
}

fn pod_spec(requests: Value) -> Value {
    json!({"containers": [{"name": "app", "image": "app", "resources": {"requests": requests}}]})
}

/// A pod with no owner and the label `app=<name>`.
pub fn pod(name: &str, node: &str) -> Value {
    let pod = manifest(POD, name).with("metadata.labels.app", name);
    pod.with("spec", pod_spec(json!({}))).with("spec.nodeName", node)
}

fn pod_owner(kind: Kind, app: &str) -> Value {
    manifest(kind, app)
        .with("spec.selector.matchLabels.app", app)
        .with("spec.template.metadata.labels.app", app)
}

/// A Deployment whose pods have the label `app=<app>` and ask for a tenth of a machine.
pub fn workload(app: &str, replicas: usize) -> Value {
    pod_owner(WORKLOAD, app)
        .with("spec.replicas", replicas)
        .requests(json!({"cpu": "400m", "memory": "1600Mi"}))
}

pub fn daemon_set(app: &str) -> Value {
    pod_owner(DAEMON_SET, app).requests(json!({}))
}

/// A disruption budget for the pods of `app`, with its name. `limit` is `minAvailable` or `maxUnavailable`.
pub fn budget(app: &str, limit: &str, pods: usize) -> Value {
    manifest(BUDGET, app).with("spec.selector.matchLabels.app", app).with(&format!("spec.{limit}"), pods)
}

/// The `ownerReferences` of a child.
pub fn owned_by(owner: &Object) -> Value {
    json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    }])
}
