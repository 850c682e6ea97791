//! Objects of the size that a real cluster has, as the API server sends them.

use std::sync::LazyLock;

use jiff::Timestamp;
use landfall::api::keys;
use serde_json::{Value, json};

use crate::shape::Shape;

pub const OLD: &str = "2029-01-01T00:00:00Z";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Workload {
    App(u32),
    Daemon(u32),
    Job(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Starting,
    Ready,
    Evicted,
}

/// JSON text with `$name` in the places that vary. Filling it in is much faster than building a value.
struct Form(String);

impl Form {
    fn fill(&self, values: &[(&str, &str)]) -> String {
        let mut parts = self.0.split('$');
        let mut text = String::with_capacity(self.0.len() + 1024) + parts.next().unwrap();
        for part in parts {
            let (name, value) = values.iter().find(|(name, _)| part.starts_with(name)).unwrap();
            text.extend([value, &part[name.len()..]]);
        }
        text
    }
}

/// A value of `"@name"` is replaced whole, by JSON.
fn form(value: Value) -> Form {
    let text = value.to_string();
    let mut parts = text.split("\"@");
    let first = parts.next().unwrap().to_owned();
    Form(parts.fold(first, |text, part| text + "$" + &part.replacen('"', "", 1)))
}

fn managed_fields(fields: usize) -> Value {
    let fields: Value =
        (0..fields).map(|it| (format!("f:someField{it}"), json!({".": {}, "f:name": {}}))).collect();
    json!([{"manager": "kubelet", "operation": "Update", "time": OLD, "fieldsType": "FieldsV1", "fieldsV1": fields}])
}

pub fn uid(kind: u32, number: u32) -> String {
    format!("{number:08x}-{kind:04x}-4000-8000-0123456789ab")
}

pub fn machine_name(pool: usize, number: u32) -> String {
    format!("shoot--project--cluster-worker-{pool}-z1-5d8f7-{number:05}")
}

pub fn number_in(name: &str) -> u32 {
    name.rsplit('-').next().unwrap().parse().unwrap()
}

pub fn pool(index: usize, replicas: usize) -> Value {
    let labels = json!({"name": format!("pool-{index}")});
    json!({"metadata": {"name": labels["name"]}, "spec": {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "10%", "maxUnavailable": 0}},
        "template": {"metadata": {"labels": labels}, "spec": {"class": {"kind": "MachineClass", "name": "old"}}},
    }})
}

/// `made` is what the controller asked for.
pub fn machine(
    made: &Value,
    name: &str,
    created: Timestamp,
    phase: &str,
    deleted: Option<Timestamp>,
) -> Value {
    let mut machine = made.clone();
    let filled = json!({
        "metadata": {
            "name": name, "namespace": "default", "uid": uid(1, number_in(name)), "labels": {"node": name},
            "creationTimestamp": created, "deletionTimestamp": deleted, "finalizers": [keys::FINALIZER],
            "annotations": {keys::PRIORITY: "3"}, "managedFields": managed_fields(20),
        },
        "spec": {"providerID": format!("cloud:///europe-1/{name}")},
        "status": {"currentStatus": {"phase": phase}, "lastOperation": {"type": "Create", "state": "Successful"}},
    });
    json_patch::merge(&mut machine, &filled);
    machine
}

/// The parts of a node that the controller writes.
pub fn node_marks(number: u32) -> Value {
    let annotations =
        json!({"node.alpha.kubernetes.io/ttl": "0", "csi.volume.kubernetes.io/nodeid": uid(9, number)});
    json!({"metadata": {"uid": uid(2, number), "annotations": annotations}, "spec": {}})
}

pub fn node(name: &str, marks: &Value, shape: &Shape, version: u64) -> String {
    static FORM: LazyLock<Form> = LazyLock::new(|| {
        let mut labels: Value =
            (0..14).map(|it| (format!("topology.example.com/label-{it}"), "europe-1a")).collect();
        labels["kubernetes.io/hostname"] = "$name".into();
        let size = json!({"cpu": "$cpu", "memory": "512Gi", "pods": "250", "ephemeral-storage": "90Gi", "hugepages-2Mi": "0"});
        let conditions = ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"]
            .map(|kind| {
                let status = if kind == "Ready" { "True" } else { "False" };
                json!({"type": kind, "status": status, "reason": "KubeletSaysSo", "lastHeartbeatTime": OLD})
            });
        let image = json!({"names": [format!("registry.example.com/team/app@sha256:{:064}", 0)], "sizeBytes": 123456789});
        form(json!({
            "metadata": {
                "name": "$name", "uid": "@uid", "resourceVersion": "$version", "labels": labels,
                "annotations": "@annotations", "managedFields": managed_fields(50),
            },
            "spec": "@spec",
            "status": {"capacity": size, "allocatable": size, "conditions": conditions, "images": vec![image; 25]},
        }))
    });
    FORM.fill(&[
        ("name", name),
        ("uid", &marks["metadata"]["uid"].to_string()),
        ("annotations", &marks["metadata"]["annotations"].to_string()),
        ("spec", &marks["spec"].to_string()),
        ("cpu", &(shape.pods_per_node / 2).to_string()),
        ("version", &version.to_string()),
    ])
}

impl Workload {
    fn name(self) -> String {
        match self {
            Self::App(number) => format!("payment-service-{number}"),
            Self::Daemon(number) => format!("node-agent-{number}"),
            Self::Job(number) => format!("nightly-report-{number}"),
        }
    }

    fn number(self) -> u32 {
        let (Self::App(number) | Self::Daemon(number) | Self::Job(number)) = self;
        number
    }

    fn namespace(self, shape: &Shape) -> String {
        format!("team-{}", self.number() as usize % shape.namespaces)
    }

    /// Its kind and UID.
    fn owner(self, shape: &Shape) -> (&'static str, String) {
        match self {
            Self::App(it) if (it as usize + 1).is_multiple_of(shape.stateful_every) => {
                ("StatefulSet", uid(3, it))
            }
            Self::App(number) => ("ReplicaSet", uid(3, number)),
            Self::Daemon(number) => ("DaemonSet", uid(4, number)),
            Self::Job(number) => ("Job", uid(5, number)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Pod {
    pub workload: Workload,
    pub number: u32,
    pub created: Timestamp,
    pub stage: Stage,
}

pub fn pod(pod: Pod, node: &str, shape: &Shape, version: u64) -> String {
    static FORM: LazyLock<Form> = LazyLock::new(|| {
        let env: Value = (0..8)
            .map(|it| json!({"name": format!("SETTING_{it}"), "value": "https://example.com/v1"}))
            .collect();
        let container = json!({
            "name": "main", "image": "registry.example.com/team/$app:1.2.3", "env": env,
            "ports": [{"containerPort": 8080, "protocol": "TCP"}],
            "resources": {"requests": {"cpu": "$cpum", "memory": "$cpuMi"}, "limits": {"memory": "1Gi"}},
            "volumeMounts": [{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
        });
        let running = json!({"name": "main", "containerID": format!("containerd://{:064}", 0), "state": {"running": {"startedAt": OLD}}});
        let passed = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": OLD});
        let tolerations = ["not-ready", "unreachable"].map(|key| {
            json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
        });
        form(json!({
            "metadata": {
                "name": "$name", "namespace": "$space", "uid": "$uid", "resourceVersion": "$version",
                "creationTimestamp": "$created", "deletionTimestamp": "@deleted", "managedFields": managed_fields(60),
                "labels": {
                    "app.kubernetes.io/name": "$app", "app.kubernetes.io/component": "server", "$key": "$value",
                    "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/version": "1.2.3", "team": "$space",
                },
                "annotations": {"checksum/config": format!("{:064}", 0), "prometheus.io/scrape": "true"},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "$kind", "name": "$app", "uid": "$owner", "controller": true}],
            },
            "spec": {
                "nodeName": "$node", "containers": [container, container], "affinity": "@affinity", "tolerations": tolerations,
                "volumes": [{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
            },
            "status": {
                "phase": "$phase", "containerStatuses": [running, running],
                "conditions": [passed("Initialized"), passed("PodScheduled"), passed("ContainersReady"), "@condition"],
            },
        }))
    });
    let (app, (kind, owner)) = (pod.workload.name(), pod.workload.owner(shape));
    let name = format!("{app}-7d9c6b5f48-{}", pod.number);
    let (key, value) = match kind {
        "StatefulSet" => (keys::STATEFUL_POD_NAME, name.as_str()),
        _ => (keys::POD_TEMPLATE_HASH, "7d9c6b5f48"),
    };
    let own_node =
        || json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
    let affinity = match kind {
        "DaemonSet" => {
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": own_node()}}})
        }
        _ => json!({}),
    };
    let (phase, deleted, condition) = match pod.stage {
        Stage::Starting => ("Pending", "null", r#"{"type":"Ready","status":"False"}"#),
        Stage::Ready => ("Running", "null", r#"{"type":"Ready","status":"True"}"#),
        Stage::Evicted => (
            "Running",
            r#""2030-01-01T00:00:00Z""#,
            r#"{"type":"DisruptionTarget","status":"True","reason":"EvictionByEvictionAPI"}"#,
        ),
    };
    FORM.fill(&[
        ("name", &name),
        ("space", &pod.workload.namespace(shape)),
        ("uid", &uid(6, pod.number)),
        ("version", &version.to_string()),
        ("created", &pod.created.to_string()),
        ("deleted", deleted),
        ("app", &app),
        ("key", key),
        ("value", value),
        ("kind", kind),
        ("owner", &owner),
        ("node", node),
        ("cpu", &(50 + pod.workload.number() % 20 * 10).to_string()),
        ("affinity", &affinity.to_string()),
        ("phase", phase),
        ("condition", condition),
    ])
}

/// It lets one pod be down.
pub fn budget(app: Workload, replicas: usize, down: usize, shape: &Shape) -> Value {
    let labels = json!({"app.kubernetes.io/name": app.name(), "app.kubernetes.io/component": "server"});
    json!({
        "metadata": {"name": app.name(), "namespace": app.namespace(shape)},
        "spec": {"selector": {"matchLabels": labels}},
        "status": {
            "disruptionsAllowed": 1usize.saturating_sub(down), "currentHealthy": replicas.saturating_sub(down),
            "desiredHealthy": replicas - 1, "expectedPods": replicas,
        },
    })
}

pub fn daemon_set(daemon: Workload, shape: &Shape) -> Value {
    json!({"metadata": {"name": daemon.name(), "namespace": daemon.namespace(shape), "uid": daemon.owner(shape).1}})
}
