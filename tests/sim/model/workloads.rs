//! The parts of Kubernetes that make, place, run and protect pods.

use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use super::provider::age;
use super::server::{Server, is_deleting, is_ready, items, name, selects, text};

const STOP_SECONDS: i64 = 2;
const NODE_MILLICPU: u64 = 4000;

/// A workload whose pods each take a tenth of a node, unless it says otherwise.
#[derive(Clone)]
pub struct App {
    pub name: &'static str,
    pub replicas: usize,
    pub start_seconds: i64,
    /// Its pods land on old nodes despite the soft taint, as they do when the scheduler samples.
    pub ignores_soft_taint: bool,
    pub template: Value,
}

impl App {
    pub fn new(name: &'static str, replicas: usize) -> Self {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
        let template = json!({"metadata": {"labels": {"app": name, keys::POD_TEMPLATE_HASH: "1"}, "ownerReferences": [owner]}, "spec": {}});
        Self { name, replicas, start_seconds: 5, ignores_soft_taint: false, template }.millicpu(400)
    }

    pub fn millicpu(self, amount: u64) -> Self {
        self.with(
            json!({"spec": {"containers": [{"resources": {"requests": {"cpu": format!("{amount}m")}}}]}}),
        )
    }

    pub fn owned_by(mut self, api_version: &str, kind: &str) -> Self {
        json_patch::merge(
            &mut self.template["metadata"]["ownerReferences"][0],
            &json!({"apiVersion": api_version, "kind": kind}),
        );
        self
    }

    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.template, &patch);
        self
    }
}

#[derive(Default)]
pub struct Workloads {
    pub apps: Vec<App>,
    pods_made: usize,
}

impl Workloads {
    pub fn step(&mut self, server: &mut Server) {
        for app in &self.apps {
            let is_own = |pod: &Value| {
                let labels = &pod["metadata"]["labels"];
                labels["app"] == app.name && labels[keys::RELEASED_HASH].is_null() && !is_deleting(pod)
            };
            let mut live = server.select(Kind::Pod, is_own);
            for _ in live.len()..app.replicas {
                create(server, &mut self.pods_made, app.name, app.template.clone());
            }
            live.sort_by_key(|pod| !is_ready(pod));
            live.iter().skip(app.replicas).for_each(|surplus| server.delete(Kind::Pod, name(surplus)));
            for orphan in
                live.iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["controller"] == false)
            {
                let owners = &app.template["metadata"]["ownerReferences"];
                server.merge(Kind::Pod, name(orphan), &json!({"metadata": {"ownerReferences": owners}}));
            }
        }
        self.run_daemons(server);
        for pod in server.select(Kind::Pod, |pod| !is_ready(pod)) {
            let app = self.apps.iter().find(|app| pod["metadata"]["labels"]["app"] == app.name);
            run(server, &pod, app);
        }
        for budget in server.list(Kind::Budget) {
            let pods = || server.all(Kind::Pod).filter(|pod| selects(&budget, pod) && !is_deleting(pod));
            let (expected, healthy) =
                (pods().count() as u64, pods().filter(|pod| is_ready(pod)).count() as u64);
            let spare = || budget["spec"]["maxUnavailable"].as_u64().unwrap();
            let needed =
                budget["spec"]["minAvailable"].as_u64().unwrap_or_else(|| expected.saturating_sub(spare()));
            let status = json!({
                "observedGeneration": budget["metadata"]["generation"], "expectedPods": expected, "currentHealthy": healthy,
                "desiredHealthy": needed, "disruptionsAllowed": healthy.saturating_sub(needed),
            });
            server.merge(Kind::Budget, name(&budget), &json!({"status": status}));
        }
    }

    fn run_daemons(&mut self, server: &mut Server) {
        for daemon in server.list(Kind::DaemonSet) {
            let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "", "uid": daemon["metadata"]["uid"], "controller": true});
            let mut pod =
                json!({"metadata": {"ownerReferences": [owner]}, "spec": daemon["spec"]["template"]["spec"]});
            for node in server.list(Kind::Node) {
                pod["spec"]["nodeName"] = name(&node).into();
                let is_same = |other: &Value| {
                    other["spec"] == pod["spec"] && other["metadata"]["ownerReferences"][0] == owner
                };
                if !repels(&node, &pod, "NoSchedule") && !server.all(Kind::Pod).any(is_same) {
                    create(server, &mut self.pods_made, name(&daemon), pod.clone());
                }
            }
        }
    }
}

fn create(server: &mut Server, made: &mut usize, prefix: &str, mut pod: Value) {
    *made += 1;
    pod["metadata"]["name"] = format!("{prefix}-{made:02}").into();
    pod["status"] = json!({"phase": "Pending"});
    server.create(Kind::Pod, pod);
}

fn run(server: &mut Server, pod: &Value, app: Option<&App>) {
    let patch = if is_deleting(pod) {
        if age(server, pod, "deletionTimestamp") >= STOP_SECONDS && pod["metadata"]["finalizers"].is_null() {
            server.remove(Kind::Pod, name(pod));
        }
        return;
    } else if pod["spec"]["nodeName"].is_null() {
        match schedule(server, pod, app.is_some_and(|app| app.ignores_soft_taint)) {
            Some(node) => json!({"spec": {"nodeName": node}, "status": {"conditions": null}}),
            None => {
                json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}})
            }
        }
    } else if !is_sick(server, pod)
        && age(server, pod, "creationTimestamp") >= app.map_or(0, |app| app.start_seconds)
    {
        json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}})
    } else {
        return;
    };
    server.merge(Kind::Pod, name(pod), &patch);
}

/// No pod starts on a node that is labelled with the class "sick".
fn is_sick(server: &Server, pod: &Value) -> bool {
    server
        .get(Kind::Node, text(&pod["spec"]["nodeName"]))
        .is_some_and(|node| node["metadata"]["labels"]["class"] == "sick")
}

/// The emptiest node that fits, and one without a soft taint if there is any.
fn schedule(server: &Server, pod: &Value, ignores_soft_taint: bool) -> Option<String> {
    let used = |node: &Value| {
        server.all(Kind::Pod).filter(|it| it["spec"]["nodeName"] == name(node)).map(millicpu).sum::<u64>()
    };
    let class = &pod["spec"]["nodeSelector"]["class"];
    let fits = |node: &&Value| {
        is_ready(node)
            && node["spec"]["unschedulable"] != true
            && !repels(node, pod, "NoSchedule")
            && (class.is_null() || *class == node["metadata"]["labels"]["class"])
            && used(node) + millicpu(pod) <= NODE_MILLICPU
    };
    let rank = |node: &&Value| (repels(node, pod, "PreferNoSchedule") != ignores_soft_taint, used(node));
    server.all(Kind::Node).filter(fits).min_by_key(rank).map(|node| name(node).into())
}

fn repels(node: &Value, pod: &Value, effect: &str) -> bool {
    pod["spec"]["tolerations"].is_null()
        && items(&node["spec"]["taints"]).iter().any(|it| it["effect"] == effect)
}

fn millicpu(pod: &Value) -> u64 {
    text(&pod["spec"]["containers"][0]["resources"]["requests"]["cpu"])
        .trim_end_matches('m')
        .parse()
        .unwrap_or(0)
}
