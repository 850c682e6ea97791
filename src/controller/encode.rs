//! From an action to a request. Each is a patch, so fields that landfall does not know survive, and each
//! fails if what it was planned from has changed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::node_patch;
use crate::api::{API_VERSION, Template, keys};
use crate::cluster::patch::{add, difference, path, remove, test, unchanged};
use crate::cluster::{Verb, Write};
use crate::model::{Caches, Kind, Node, Pod, Set};
use crate::plan::{Action, Edit, NewSet, Target};

pub fn encode(action: &Action, caches: &Caches, now: jiff::Timestamp) -> Write {
    let version = |target: Target| caches.version(target.kind, &target.meta.name);
    let read = |node: &Node| caches.version(Kind::Node, &node.name);
    let on = |verb, target: Target, body| Write {
        verb,
        kind: target.kind,
        namespace: Some(target.meta.namespace.clone()),
        name: target.meta.name.clone(),
        body,
        owner: None,
    };
    let create =
        |kind, owner: Target, body| Write { kind, name: String::new(), ..on(Verb::Create, owner, body) };
    let delete = |target: Target| {
        let preconditions = json!({"uid": target.meta.uid, "resourceVersion": version(target)});
        on(Verb::Delete, target, json!({"preconditions": preconditions}))
    };
    let report = |target: Target, status: Value| {
        let body = json!({"metadata": {"resourceVersion": version(target)}, "status": status});
        on(Verb::MergePatchStatus, target, body)
    };
    match *action {
        Action::CreateSet(deployment, ref set) => {
            create(Kind::Set, deployment.into(), new_set(deployment.into(), set))
        }
        Action::CreateMachine(set) => create(Kind::Machine, set.into(), new_machine(set)),
        Action::Edit(target, ref edit) => Write {
            owner: edit
                .owner
                .flatten()
                .map(|owner| (owner.kind, owner.meta.name.clone(), owner.meta.uid.clone())),
            ..on(Verb::MergePatch, target, merge_patch(target, edit, version(target)))
        },
        Action::DeleteSet(set) => delete(set.into()),
        Action::DeleteMachine(machine, _) => delete(machine.into()),
        Action::Retune(machine, template, settings) => {
            on(Verb::JsonPatch, machine.into(), retune(template, settings, version(machine.into())))
        }
        Action::MarkTerminating(machine) => {
            let now = k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(now);
            let description = "Waiting for the provider to delete the machine";
            report(
                machine.into(),
                json!({
                    "currentStatus": {"phase": "Terminating", "lastUpdateTime": now},
                    "lastOperation": {
                        "type": "Delete", "state": "Processing", "description": description, "lastUpdateTime": now,
                    },
                }),
            )
        }
        Action::ReportDeployment(deployment, ref status) => report(deployment.into(), json!(status)),
        Action::ReportSet(set, ref status) => report(set.into(), json!(status)),
        Action::Mark(node, marks) => {
            on_node(Verb::JsonPatch, node, node_patch::mark(node, marks, read(node)))
        }
        Action::Select(node, ref order) => {
            on_node(Verb::MergePatch, node, node_patch::select(order, read(node)))
        }
        Action::RestartHandshake(node) => {
            on_node(Verb::JsonPatchStatus, node, node_patch::restart_handshake(node, read(node)))
        }
        Action::Evict(pod) => on_pod(
            Verb::Evict,
            pod,
            json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"name": pod.name()},
                "deleteOptions": {"preconditions": {"uid": pod.uid}},
            }),
        ),
        Action::Release(pod) => on_pod(Verb::JsonPatch, pod, release(pod, now)),
        Action::TakeBack(pod) => {
            let hash = pod.shape.labels.get(keys::RELEASED_HASH);
            let labels = json!({keys::POD_TEMPLATE_HASH: hash, keys::RELEASED_HASH: null});
            on_pod(Verb::MergePatch, pod, json!({"metadata": {"uid": pod.uid, "labels": labels}}))
        }
    }
}

fn on_node(verb: Verb, node: &Node, body: Value) -> Write {
    Write { verb, kind: Kind::Node, namespace: None, name: node.name.clone(), body, owner: None }
}

fn on_pod(verb: Verb, pod: &Pod, body: Value) -> Write {
    Write {
        verb,
        kind: Kind::Pod,
        namespace: Some(pod.namespace().into()),
        name: pod.name().into(),
        body,
        owner: None,
    }
}

/// The ReplicaSet stays an owner, so the pod is collected with it whatever becomes of landfall.
fn release(pod: &Pod, now: jiff::Timestamp) -> Value {
    let label = |key| path("labels", key);
    json!([
        test("/metadata/uid", &*pod.uid),
        test("/metadata/ownerReferences/0/controller", true),
        add("/metadata/ownerReferences/0/controller", false),
        {"op": "move", "from": label(keys::POD_TEMPLATE_HASH), "path": label(keys::RELEASED_HASH)},
        add(&label(keys::RELEASED_AT), now.as_second().to_string()),
    ])
}

fn reference(owner: Target) -> OwnerReference {
    OwnerReference {
        api_version: API_VERSION.into(),
        kind: owner.kind.resource().kind,
        name: owner.meta.name.clone(),
        uid: owner.meta.uid.clone(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

fn new_set(owner: Target, set: &NewSet) -> Value {
    json!({
        "apiVersion": API_VERSION,
        "kind": "MachineSet",
        "metadata": {
            "name": set.name,
            "labels": set.labels,
            "annotations": set.annotations,
            "finalizers": [keys::FINALIZER],
            "ownerReferences": [reference(owner)],
        },
        "spec": set.spec,
    })
}

fn new_machine(set: &Set) -> Value {
    let template = set.template();
    let mut metadata = json!(template.and_then(|template| template.metadata().ok()).unwrap_or_default());
    metadata["generateName"] = format!("{}-", set.meta.name).into();
    metadata["ownerReferences"] = json!([reference(set.into())]);
    json!({"apiVersion": API_VERSION, "kind": "Machine", "metadata": metadata, "spec": template.map(Template::spec)})
}

fn merge_patch(target: Target, edit: &Edit, version: Option<&str>) -> Value {
    let mut patch = json!({"metadata": {"resourceVersion": version}});
    if !edit.annotations.is_empty() {
        patch["metadata"]["annotations"] = json!(edit.annotations);
    }
    if !edit.labels.is_empty() {
        patch["metadata"]["labels"] = json!(edit.labels);
    }
    if let Some(wanted) = edit.finalizer {
        patch["metadata"]["finalizers"] = target.meta.finalizers_with(wanted).into();
    }
    if let Some(owner) = edit.owner {
        let is_replaced = |it: &OwnerReference| {
            it.controller == Some(true) || owner.is_some_and(|new| new.meta.uid == it.uid)
        };
        let others = target.meta.owner_references.iter().filter(|it| !is_replaced(it)).cloned();
        patch["metadata"]["ownerReferences"] =
            json!(Vec::from_iter(owner.map(reference).into_iter().chain(others)));
    }
    if let Some(hash) = &edit.hash {
        patch["metadata"]["labels"][keys::TEMPLATE_HASH] = json!(hash);
        if target.kind == Kind::Set {
            patch["spec"]["selector"]["matchLabels"][keys::TEMPLATE_HASH] = json!(hash);
        }
    }
    if let Some(replicas) = edit.replicas {
        patch["spec"]["replicas"] = replicas.into();
    }
    if let Some((before, after)) = &edit.template {
        patch["spec"]["template"] = difference(&json!(before), &json!(after));
    }
    if let Some((min_ready_seconds, preserved)) = edit.inherited {
        patch["spec"]["minReadySeconds"] = json!(min_ready_seconds);
        patch["spec"]["autoPreserveFailedMachineMax"] = json!(preserved);
    }
    if edit.clear_rollback {
        patch["spec"]["rollbackTo"] = Value::Null;
    }
    patch
}

fn retune(template: &Template, settings: &[&str], version: Option<&str>) -> Value {
    let mut patch = vec![unchanged(version)];
    for setting in settings {
        let path = format!("/spec{setting}");
        match template.spec().pointer(setting) {
            Some(value) => patch.push(add(&path, value.clone())),
            None => patch.extend(remove(&path)),
        }
    }
    patch.into()
}
