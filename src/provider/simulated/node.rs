//! The Node that a simulated machine registers.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::class::Spec;
use crate::api::{Labels, keys};
use crate::cluster::patch::difference;
use crate::model::Taint;
use crate::provider::machine::Machine;
use crate::provider::node::Node;
use crate::provider::template::{self, Metadata, NodeTemplate};

/// The merge patch that brings it in step with `machine`, unless it is.
pub fn update(node: &Node, machine: &Machine, guarded: bool) -> Option<Value> {
    let have = NodeTemplate {
        metadata: Metadata { labels: node.base.labels.clone(), annotations: node.annotations.clone() },
        spec: template::Spec { taints: node.base.taints.clone() },
    };
    let wanted = dressed(have.clone(), machine, guarded);
    (wanted != have).then(|| difference(&json!(have), &json!(wanted)))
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
