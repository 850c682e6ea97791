//! Hosts whose upgrades take uneven times, beside the best that a window of that size can do.

#[path = "../../tests/e2e/hosts/kubelet.rs"]
mod kubelet;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use kubelet::*;

use crate::rig::*;

pub const NAME: &str = "hosts";
const HOSTS: usize = 200;
const WINDOW: usize = 40;

/// From 10 to 60 s, and mostly short.
fn upgrade_times() -> BTreeMap<String, Duration> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..HOSTS)
        .map(|n| (format!("host-{n:03}"), Duration::from_secs_f64(10.0 + 50.0 * random.f64().powi(2))))
        .collect()
}

/// Each starts the instant that a place is free.
fn perfect_window(times: &[Duration]) -> Duration {
    let mut places = [Duration::ZERO; WINDOW];
    for time in times {
        *places.iter_mut().min().unwrap() += *time;
    }
    places.into_iter().max().unwrap()
}

/// Each batch starts the instant that the slowest of the one before has ended.
fn fixed_batches(times: &[Duration]) -> Duration {
    times.chunks(WINDOW).map(|batch| *batch.iter().max().unwrap()).sum()
}

pub fn run(command: &[&str]) {
    let mut rig = Rig::start();
    rig.patience = Duration::from_mins(30);
    let _processes =
        [rig.run("controller", &[command, &["--leader-elect=false"]].concat()), hosts_provider(&rig, &[])];
    let times = upgrade_times();
    for manifest in times.keys().map(|name| host(name, "pool", "v1")).chain(["v1", "v2"].map(host_class)) {
        rig.create(manifest);
    }
    rig.create(host_pool("pool", "v1", WINDOW));
    rig.until("the hosts are adopted", |now| has_hosts(now, "pool", "v1", HOSTS));

    let (start, clock) = (rig.moment(), Instant::now());
    let (mut due, mut ended, mut in_order) = (BTreeMap::new(), BTreeSet::new(), Vec::new());
    rig.roll("pool", "v2");
    rig.until("the hosts are upgraded", |now| {
        for pod in upgrades(now) {
            let due = due.entry(pod.uid().to_owned()).or_insert_with(|| {
                in_order.push(times[pod.node()]);
                Instant::now() + times[pod.node()]
            });
            if *due <= Instant::now() && ended.insert(pod.uid().to_owned()) {
                end(&rig, pod, None);
            }
        }
        has_hosts(now, "pool", "v2", HOSTS)
    });
    let time = clock.elapsed().as_secs_f64();

    assert_eq!(in_order.len(), HOSTS, "each host has one Job");
    let peak = rig.since(&start).peak(State::selected);
    let [perfect, batches] = [perfect_window, fixed_batches].map(|model| model(&in_order).as_secs_f64());
    let above = |time: f64| format!("{time:.1} (+{:.1}%)", (time / perfect - 1.0) * 100.0);
    println!("\n| Hosts | At once (allowed) | Seconds        | Perfect window | Fixed batches  |");
    println!("| ----- | ----------------- | -------------- | -------------- | -------------- |");
    let at_once = format!("{peak} ({WINDOW})");
    println!("| {HOSTS:<5} | {at_once:17} | {:14} | {perfect:<14.1} | {:14} |", above(time), above(batches));
}
