//! Runs one pool of each size on a real control plane, and prints what the controller and the commands cost.
//!
//!     hack/bench growth [MACHINES...]

#[allow(dead_code, unused_imports)]
#[path = "../tests/e2e/rig/mod.rs"]
mod rig;
#[path = "rollout/usage.rs"]
mod usage;

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rig::*;

const SIZES: [usize; 4] = [20, 100, 1000, 5000];
const IDLE: Duration = Duration::from_secs(20);
const HEAD: &str = "\
| Machines | Start-up, s | `status`, s | `plan`, s | `/metrics`, ms | Idle CPU, % | Rollout, s \
| Requests per machine | CPU per machine, ms | Mean pass, ms | MiB idle | Peak | After |
|---|---|---|---|---|---|---|---|---|---|---|---|---|";

fn main() {
    let words = std::env::args().skip(1).filter(|word| word != "--bench");
    let sizes: Vec<_> = words.map(|word| word.parse().expect("a number of machines")).collect();
    println!("{HEAD}");
    if sizes.is_empty() { &SIZES[..] } else { &sizes }.iter().copied().for_each(measure);
}

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn median_of_three(work: impl Fn()) -> f64 {
    let mut times = [(); 3].map(|()| seconds(&work));
    times.sort_by(f64::total_cmp);
    times[1]
}

/// By the pool's status. A look at every machine would take a good part of the CPU that is being measured.
fn until_rolled_out(rig: &Rig, machines: usize) {
    let began = Instant::now();
    loop {
        sleep(Duration::from_millis(200));
        let pool = rig.get(POOL, "web");
        let counts = ["replicas", "updatedReplicas", "availableReplicas"]
            .map(|it| pool.count(&format!("/status/{it}")));
        if counts == [machines; 3] && pool["status"]["observedGeneration"] == pool["metadata"]["generation"] {
            return;
        }
        assert!(began.elapsed() < rig.patience, "the pool does not roll out");
    }
}

fn measure(machines: usize) {
    let mut rig = Rig::start();
    rig.patience = Duration::from_mins(30);
    let unlimited = ["--kube-api-qps=10000", "--kube-api-burst=10000"];
    let _provider = rig.provider(&unlimited);
    let maker = rig.controller(&unlimited);
    for name in ["old", "new"] {
        rig.create(class(name).setting("bootTime", "2s"));
    }
    rig.create(pool("web", "old", machines).limits(machines.div_ceil(10), 0));
    until_rolled_out(&rig, machines);
    rig.bring_up(workload("shop", machines.min(1000)));
    maker.stop();

    let began = Instant::now();
    let controller = rig.run("controller", &[LANDFALL, "controller"]);
    while controller.get("/readyz").1 != "leader\n" {
        sleep(Duration::from_millis(10));
    }
    let start_up = began.elapsed().as_secs_f64();
    let cpu = || usage::cpu_seconds(controller.id()).unwrap_or(f64::NAN);
    let memory = |field| usage::mebibytes(controller.id(), field).unwrap_or(f64::NAN);
    let command = |words: &[&str]| {
        median_of_three(|| _ = output_of(rig.control.as_admin(Command::new(LANDFALL).args(words))))
    };
    let (status, plan) = (command(&["status", "web"]), command(&["plan", "web", "--class", "new"]));
    let scrape = median_of_three(|| _ = controller.get("/metrics")) * 1e3;
    let before = cpu();
    sleep(IDLE);
    let (idle_cpu, idle) = ((cpu() - before) / IDLE.as_secs_f64() * 100.0, memory("VmRSS"));

    let requests = || {
        let counts = rig.control.requests("controller").into_iter();
        let is_counted =
            |it: &str| !it.starts_with("watch ") && !it.ends_with(" leases") && !it.ends_with("/eviction");
        counts.filter(|(request, _)| is_counted(request)).map(|(_, count)| count as f64).sum::<f64>()
    };
    let (cpu_before, requests_before) = (cpu(), requests());
    let rollout = seconds(|| {
        rig.roll("web", "new");
        until_rolled_out(&rig, machines);
    });
    while controller.metric("landfall_marked_nodes", &[]) != Some(0.0) {
        sleep(Duration::from_secs(1));
    }
    // The last events go out, and the controller comes to rest.
    sleep(IDLE);
    let [spent, asked] =
        [(cpu() - cpu_before) * 1e3, requests() - requests_before].map(|it| it / machines as f64);
    let passes =
        |part| controller.metric(&format!("landfall_reconcile_duration_seconds_{part}"), &[]).unwrap();
    let (after, peak) = (memory("VmRSS"), memory("VmHWM"));
    let pass = passes("sum") / passes("count") * 1e3;
    println!(
        "| {machines} | {start_up:.2} | {status:.2} | {plan:.2} | {scrape:.0} | {idle_cpu:.2} | {rollout:.1} \
         | {asked:.1} | {spent:.1} | {pass:.2} | {idle:.1} | {peak:.1} | {after:.1} |"
    );
}
