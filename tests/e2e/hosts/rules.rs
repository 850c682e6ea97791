//! The order and the pace of an upgrade, and what becomes of failures.

use super::*;
use crate::faults::server::{Server, kubeconfig};

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}

#[test]
fn the_window_slides_and_unreachable_nodes_shrink_it() {
    let site = Site::start();
    let _processes = site.processes();
    site.adopt("web", 14, 10);
    let lost = ["web-01", "web-02", "web-03"];
    lost.iter().for_each(|node| site.set_ready(node, "Unknown"));
    site.set_ready("web-14", "False");
    site.until("four are unhealthy", |now| {
        now.all(MACHINE).filter(|it| it.phase() == "Unknown").count() == 4
    });
    let start = site.moment();
    site.roll("web", "v2");

    let first = site.until_upgrading(7);
    assert!(first.contains(&"web-14".into()), "a node that is not ready goes first: {first:?}");
    site.end_on(&first[0], None);
    let second = site.until_upgrading(7);
    assert_eq!(
        first[1..].iter().filter(|node| second.contains(node)).count(),
        6,
        "{first:?}, then {second:?}"
    );

    site.end_on("web-14", None);
    site.until("its Job is not enough", |now| {
        machine_of(now, "web-14").unwrap().text("/status/lastOperation/description").contains("is not Ready")
    });
    let unready = site.get(NODE, "web-14");
    assert!(unready.is_cordoned() && unready.label(keys::UPDATE_RESULT).is_none());
    site.landfall("status web").prints(3, &["web: Rolling", "7 updating"]);

    site.patch(POOL, "web", field("spec.strategy.inPlaceUpdate.maxUnavailable", 3));
    site.until("the limit is known", |now| {
        let pool = now.get(POOL, "web").unwrap();
        pool["status"]["observedGeneration"] == pool["metadata"]["generation"]
    });
    site.set_ready("web-14", "True");
    site.upgrade_until("the window is empty", |now| now.selected() == 0);
    site.until_waiting("web", "NodesUnreachable");
    site.landfall("status web").prints(3, &[&lost[..], &["nodes are down"]].concat());
    let history = site.since(&start);
    assert_eq!((history.peak(State::selected), upgraded(&history, "v2").len()), (7, 8));

    lost.iter().for_each(|node| site.set_ready(node, "True"));
    site.upgrade_until("all are upgraded", |now| has_hosts(now, "web", "v2", 14));
    assert_eq!(sorted(upgraded(&site.since(&start), "v2")), site.now().names(NODE));
}

#[test]
fn the_window_is_a_tenth_by_default_and_at_least_1_and_at_most_50() {
    let site = Site::start();
    let _processes = site.processes();
    let pools =
        [("tenth", 29, Value::Null, 2), ("tiny", 3, Value::Null, 1), ("whole", 53, json!("100%"), 50)];
    for (pool, hosts, limit, _) in &pools {
        site.adopt(pool, *hosts, limit.clone());
    }
    let start = site.moment();
    pools.iter().for_each(|(pool, ..)| site.roll(pool, "v2"));
    site.until_upgrading(2 + 1 + 50);

    let history = site.since(&start);
    for (pool, .., window) in pools {
        let in_progress = |now: &State| {
            now.all(NODE).filter(|it| it.label("pool") == Some(pool) && it.is_selected()).count()
        };
        assert_eq!(history.peak(in_progress), window, "{pool}");
    }
}

#[test]
fn the_control_plane_goes_first_and_singly_and_its_failure_stops_everything() {
    let site = Site::start();
    let processes = site.processes();
    site.adopt("all", 6, 4);
    let core = ["all-04", "all-05", "all-06"];
    for (node, role) in core.into_iter().zip(["control-plane", "etcd", "control-plane"]) {
        site.label(node, &format!("node-role.kubernetes.io/{role}"), "");
    }
    drop(processes);
    let start = site.moment();
    site.roll("all", "v2");
    let processes = site.processes();

    // The upgrade takes the controller and the provider down, and ends before they are back.
    let first = site.until_upgrading(1).remove(0);
    drop(processes);
    site.end_on(&first, None);
    let processes = site.processes();
    let second = site.until_upgrading(1).remove(0);
    drop(processes);

    // The next one takes their API server down.
    let mut server = Server::start(&site);
    let through_it = |user| format!("--target-kubeconfig={}", kubeconfig(&site, user, server.port));
    let _processes =
        [site.controller(&[&through_it("controller")]), hosts_provider(&site, &[&through_it("provider")])];
    site.create(host("all-07", "all", "v2"));
    site.until("both act through it", |now| machine_of(now, "all-07").is_some());
    server.restart(&site, "KILL");

    site.end_on(&second, Some("etcd does not start"));
    site.until_failure(&second, "etcd does not start");
    site.landfall("status all --timeout=90s").prints(1, &["all: Failed", &second]);
    assert_eq!(upgraded(&site.since(&start), "v2"), [&*first, &second]);

    site.landfall("retry all").prints(0, &["again"]);
    site.upgrade_until("the control plane is done", |now| upgrades(now).any(|pod| pod.node() == "all-01"));
    site.upgrade_until("all are upgraded", |now| has_hosts(now, "all", "v2", 7));
    let history = site.since(&start);
    let order = upgraded(&history, "v2");
    assert!(order.len() == 7 && order[..4].iter().all(|node| core.contains(&&**node)), "{order:?}");
    history.assert_always("a control-plane node is upgraded alone", |now| {
        now.selected() == 1 || core.iter().all(|node| !now.get(NODE, node).unwrap().is_selected())
    });
    assert_eq!(history.peak(State::selected), 3);
}

#[test]
fn failed_nodes_keep_their_places_until_a_retry_or_a_rollback() {
    let site = Site::start();
    let _processes = site.processes();
    site.adopt("web", 5, 2);
    let before = site.now();
    let start = site.moment();
    site.roll("web", "v2");
    let names_once = |nodes: &[&str]| {
        site.landfall("status web --timeout=90s").prints(1, &["web: Failed"]);
        let status =
            site.landfall("status web").prints(1, &["web: Failed", &format!("{} failed", nodes.len())]);
        let blind = site.landfall("status -A").prints(1, &["web: Failed"]);
        let conditions = site.get(POOL, "web")["status"]["conditions"].to_string();
        for (text, node) in [&status.out, &blind.out, &conditions]
            .into_iter()
            .flat_map(|it| nodes.iter().map(move |node| (it, node)))
        {
            assert_eq!(text.matches(node).count(), 1, "{node} in {text}");
        }
    };

    let [failed, good] = site.until_upgrading(2).try_into().unwrap();
    site.end_on(&failed, Some("Unpacking kubelet\nE: No space left on device\n"));
    assert!(site.until_failure(&failed, "Its log ends").ends_with("\nE: No space left on device"));
    site.end_on(&good, None);
    let deleted = site.until_upgrading(1).remove(0);
    site.landfall("status web").prints(3, &["web: Rolling", &failed]);
    let job = upgrades(&site.now()).next().unwrap().owner().to_owned();
    site.until("its Job is known", |now| {
        machine_of(now, &deleted).unwrap().text("/status/lastOperation/description").contains("is running")
    });
    site.delete(JOB, &format!("{job}?propagationPolicy=Background"));
    site.until_failure(&deleted, "was deleted");
    names_once(&[&failed, &deleted]);
    assert!(site.get(NODE, &failed).is_cordoned() && site.get(NODE, &deleted).is_cordoned());
    assert_eq!(upgraded(&site.since(&start), "v2").len(), 3);

    let undone = site.moment();
    site.annotate(POOL, "web", keys::ROLLBACK_TO, "previous");
    site.until("the deleted Job's pod is gone", |now| now.all(POD).all(|pod| pod.owner() != job));
    site.upgrade_until("all are back", |now| {
        has_hosts(now, "web", "v1", 5) && now.all(NODE).all(|it| it.marks() == [keys::HOST_OF])
    });
    assert_eq!(sorted(upgraded(&site.since(&undone), "v1")), sorted(vec![failed, good, deleted]));
    site.until("no mark is left", |now| now.all(NODE).map(looks).eq(before.all(NODE).map(looks)));

    site.roll("web", "v3");
    let last = site.until_upgrading(2).remove(0);
    site.end_on(&last, Some("once more"));
    site.upgrade_until("the others are upgraded", |now| {
        now.all(MACHINE).filter(|it| it.annotation(keys::RUNS_CLASS) == Some("v3")).count() == 4
    });
    names_once(&[&last]);
    site.landfall("retry web").prints(0, &["again"]);
    site.upgrade_until("all are upgraded", |now| has_hosts(now, "web", "v3", 5));
    site.landfall("status web --timeout=90s").prints(0, &["web: Complete"]);
    assert_eq!(site.since(&start).peak(State::selected), 2);
}

#[test]
fn a_bad_job_touches_no_node_and_a_slow_one_runs_out_of_time() {
    let site = Site::start();
    let _processes = site.processes();
    site.patch(CLASS, "v1", field("providerSpec.job", Value::Null));
    site.patch(CLASS, "v2", field("providerSpec.job.template.spec.hostPid", true));
    site.adopt("web", 1, 1);
    site.create(pod("tenant", "web-01"));
    let start = site.moment();

    site.roll("web", "v2");
    site.until_failure("web-01", r#"unknown field "spec.template.spec.hostPid""#);
    site.landfall("undo web").prints(0, &["class v1"]);
    site.until("it is back with no Job", |now| has_hosts(now, "web", "v1", 1));
    site.since(&start).assert_always("the node is untouched", |now| {
        !now.get(NODE, "web-01").unwrap().is_cordoned() && now.names(POD) == ["tenant"]
    });

    site.annotate(POOL, "web", keys::POLICY, r#"{"drain": false}"#);
    site.until("the machine has the rule", |now| {
        now.all(MACHINE).all(|it| it.annotation(keys::DRAIN_RULES).is_some())
    });
    site.roll("web", "v3");
    site.until_upgrading(1);
    let slow = upgrades(&site.now()).next().unwrap().clone();
    assert!(site.get(NODE, "web-01").is_cordoned());
    site.patch(POOL, "web", field("spec.template.spec.inPlaceUpdateTimeout", "1s"));
    site.until_failure("web-01", "After the inPlaceUpdateTimeout of 1s");
    assert!(!site.get(POD, slow.name()).is_deleting());

    site.patch(POOL, "web", field("spec.template.spec.inPlaceUpdateTimeout", "1h"));
    site.landfall("retry web").prints(0, &["again"]);
    site.until("the slow Job is gone", |now| now.get(POD, slow.name()).is_none());
    site.upgrade_until("it is upgraded", |now| has_hosts(now, "web", "v3", 1));
    site.since(&start).assert_always("one Job at a time runs beside the tenant", |now| {
        now.all(POD).count() <= 2 && now.get(POD, "tenant").is_some_and(|pod| !pod.is_deleting())
    });
}
