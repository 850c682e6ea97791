//! One rollout, seen from outside the controller.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::rig::*;
use crate::scenario::{POOL_NAME, Scenario};
use crate::usage;

pub struct Figures {
    pub time: Duration,
    pub evictions: usize,
    pub landed_on_old: usize,
    pub peak_machines: usize,
    pub most_pods_down: usize,
    /// What the fullest nodes of one wave held at the start.
    pub allowed_pods_down: usize,
    pub requests: usize,
    pub cpu_seconds: Option<f64>,
    pub peak_mebibytes: Option<f64>,
}

pub fn roll(scenario: &Scenario, command: &[&str]) -> Figures {
    let mut rig = Rig::start();
    rig.patience = Duration::from_mins(30);
    // The provider stands for every kubelet too, and those share no rate limit.
    let _provider = rig.provider(&["--kube-api-qps=10000", "--kube-api-burst=10000"]);
    let kubeconfig = rig.control.kubeconfig("controller");
    let clusters = ["control", "target"].map(|cluster| format!("--{cluster}-kubeconfig={kubeconfig}"));
    let flags = [&clusters[0], &clusters[1], "--namespace=default", "--leader-elect=false"];
    let mut controller = rig.run("controller", &[command, &flags].concat());
    let id = controller.id();
    let mut until_on = |class, pods| {
        rig.until(&format!("the pool and its pods are up on {class}"), |now| {
            assert!(controller.is_running(), "the controller has stopped");
            now.is_settled(POOL_NAME, class) && now.ready_pods() == pods
        })
    };

    rig.create(scenario.class("old"));
    rig.create(scenario.class("new"));
    rig.create(scenario.pool("old"));
    until_on("old", 0);
    for manifest in scenario.apps() {
        rig.create(manifest);
    }
    let before = until_on("old", scenario.pods());
    // Lets the control plane finish the writes that the set-up caused.
    std::thread::sleep(Duration::from_secs(2));

    let (start, requests_before, cpu_before) = (rig.moment(), requests(&rig), usage::cpu_seconds(id));
    let clock = Instant::now();
    rig.roll(POOL_NAME, "new");
    until_on("new", scenario.pods());
    let (time, cpu_after) = (clock.elapsed(), usage::cpu_seconds(id));

    let history = rig.since(&start);
    Figures {
        time,
        evictions: history.count(Change::evicts),
        landed_on_old: history
            .count(|change| change.lands() && before.get(NODE, change.object.node()).is_some()),
        peak_machines: history.peak(|state| state.all(MACHINE).count()),
        most_pods_down: history.peak(|state| scenario.pods().saturating_sub(state.ready_pods())),
        allowed_pods_down: pods_on_fullest(&before, scenario.wave()),
        requests: requests(&rig) - requests_before,
        cpu_seconds: cpu_after.zip(cpu_before).map(|(after, before)| after - before),
        peak_mebibytes: usage::mebibytes(id, "VmHWM"),
    }
}

fn pods_on_fullest(state: &State, nodes: usize) -> usize {
    let mut pods = BTreeMap::<_, usize>::new();
    for pod in state.all(POD) {
        *pods.entry(pod.node()).or_default() += 1;
    }
    let mut pods: Vec<_> = pods.into_values().collect();
    pods.sort_unstable();
    pods.iter().rev().take(nodes).sum()
}

/// Evictions are left out, since other controllers have the provider send them.
fn requests(rig: &Rig) -> usize {
    let counts = rig.control.requests("controller").into_iter();
    counts
        .filter(|(request, _)| !request.starts_with("watch ") && request != "create pods/eviction")
        .map(|(_, count)| count)
        .sum()
}
