//! Hosts with no kubelet: their manifests, and what their kubelets would write. The benchmark uses it too.

use landfall::api::keys;

use crate::rig::*;

/// A ready node with the label `pool=<pool>`. It has no address, so the API server never dials it.
pub fn host(name: &str, pool: &str, version: &str) -> Value {
    let size = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    manifest(NODE, name).with("metadata.labels.pool", pool).merge(json!({"status": {
        "capacity": size, "allocatable": size, "nodeInfo": {"kubeletVersion": version},
        "conditions": [{"type": "Ready", "status": "True"}],
    }}))
}

/// It is named after its version.
pub fn host_class(version: &str) -> Value {
    let pod = json!({"containers": [{"name": "upgrade", "image": format!("upgrade:{version}")}]});
    let job = json!({"backoffLimit": 0, "template": {"spec": pod}});
    manifest(CLASS, version)
        .merge(json!({"provider": "hosts", "providerSpec": {"version": version, "job": job}}))
}

/// For the nodes with the label `pool=<name>`. A limit of null is left out.
pub fn host_pool(name: &str, class: &str, unavailable: impl Into<Value>) -> Value {
    let limits = json!({"orchestrationType": "Auto", "maxUnavailable": unavailable.into()});
    pool(name, class, 0)
        .merge(json!({"spec": {"replicas": null, "strategy": null}}))
        .with("spec.strategy", json!({"type": "InPlaceUpdate", "inPlaceUpdate": limits}))
        .with("metadata.annotations", json!({keys::HOSTS: format!("pool={name}")}))
}

pub fn hosts_provider(rig: &Rig, flags: &[&str]) -> Process {
    let command = [LANDFALL, "provider", "hosts", "--leader-elect=false", "--job-namespace=default"];
    rig.run("provider", &[&command, flags].concat())
}

pub fn is_upgrade(pod: &Object) -> bool {
    pod.label("job-name").is_some()
}

/// The pods of the Jobs that are at work.
pub fn upgrades(now: &State) -> impl Iterator<Item = &Object> {
    now.all(POD).filter(|pod| is_upgrade(pod) && !pod.is_deleting() && pod.text("/status/phase") == "Pending")
}

/// Ends a Job's pod, which has failed if it leaves a log.
pub fn end(rig: &Rig, pod: &Object, log: Option<&str>) {
    let (phase, code) = if log.is_some() { ("Failed", 1) } else { ("Succeeded", 0) };
    let container = json!({
        "name": "upgrade", "image": "upgrade", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"terminated": {"exitCode": code, "message": log}},
    });
    let status = json!({"phase": phase, "containerStatuses": [container]});
    rig.patch(POD, &format!("{}/status", pod.name()), field("status", status));
}

/// Whether the pool has this many hosts, all at the class and at rest.
pub fn has_hosts(now: &State, pool: &str, class: &str, count: usize) -> bool {
    let is_at_rest = |machine: &&Object| {
        let node = machine.label(keys::NODE_NAME).and_then(|node| now.get(NODE, node));
        machine.is_available()
            && machine.annotation(keys::RUNS_CLASS) == Some(class)
            && node.is_some_and(|node| node.label(keys::CANDIDATE_FOR_UPDATE).is_none())
    };
    let machines = now.machines_of(pool);
    machines.len() == count
        && machines.iter().all(is_at_rest)
        && now.get(POOL, pool).is_some_and(|pool| pool.count("/spec/replicas") == count)
}
