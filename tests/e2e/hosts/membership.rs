//! Taking nodes and letting them go.

use super::*;
use crate::chart;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/kubeadm.yaml");

#[test]
fn nodes_are_adopted_upgraded_and_released_under_the_charts_roles() {
    let site = Site::start();
    chart::install(
        &site,
        &[
            chart::HOSTS,
            "providers.hosts.jobNamespace=default",
            "controller.replicas=0,providers.hosts.replicas=0",
        ],
    );
    for name in ["a", "b", "c"] {
        site.create(host(name, "web", "v1.33.4"));
    }
    site.create(workload("shop", 4));
    site.create(budget("shop", "maxUnavailable", 1));
    site.until("the shop runs", |now| now.runs("shop", 4));
    site.create(host("reserved", "web", "v1.33.4").with("spec.unschedulable", true));
    site.create(host("other", "db", "v1.33.4").with("spec.unschedulable", true));
    let (before, start) = (site.now(), site.moment());

    site.landfall("adopt web --selector pool=none").fails(&["no node matches"]);
    let manifests = site.landfall(&format!("adopt web --selector pool=web --job-from {EXAMPLE}"));
    chart::apply(&site.control, &manifests.prints(0, &["# 4 nodes, on v1.33.4."]).out);
    let _controller = chart::run_installed(&site, "landfall");
    site.until("the controller has seen the pool", |now| {
        now.all(POOL).any(|it| it.count("/status/observedGeneration") > 0)
    });
    site.landfall("status web").prints(3, &["Waiting for the hosts provider"]);
    let _provider = chart::run_installed(&site, "landfall-hosts");
    site.landfall("status web --timeout=90s").prints(0, &["4 of 4 machines updated"]);
    site.landfall("adopt web --selector pool=web").fails(&["already has a pool web"]);
    site.landfall("adopt more --selector pool=web").fails(&["other pools have every node"]);
    let adoption = site.since(&start);
    assert_eq!(adoption.count(|change| change.kind == POD), 0);
    adoption.replay(|change, _| {
        if change.kind == NODE {
            let unclaimed = Value::clone(&change.object).with("metadata.annotations", Value::Null);
            assert_eq!(looks(&unclaimed.into()), looks(before.get(NODE, change.object.name()).unwrap()));
        }
    });

    site.kubectl(&["apply", "--filename", EXAMPLE]);
    site.roll("web", "kubeadm-v1-34-3");
    site.upgrade_until("all are upgraded", |now| has_hosts(now, "web", "kubeadm-v1-34-3", 4));
    let history = site.since(&start);
    assert_eq!(upgraded(&history, "v1.34.3").len(), 4);
    history.assert_always("the budget holds", |now| {
        now.pods_of("shop").iter().filter(|it| it.is_ready()).count() >= 3
    });
    history.assert_always("a Job runs only on a node that is cordoned and empty", |now| {
        upgrades(now).all(|job| {
            let is_told =
                job["spec"]["containers"][0]["env"][0] == json!({"name": "NODE_NAME", "value": job.node()});
            is_told && now.get(NODE, job.node()).unwrap().is_cordoned() && now.pods_on(job.node()).len() == 1
        })
    });
    site.until("the Jobs are gone", |_| site.api(JOB).list(JOB).unwrap().0.is_empty());
    let cordoned =
        site.now().all(NODE).filter(|it| it.is_cordoned()).map(|it| it.name().to_owned()).collect::<Vec<_>>();
    assert_eq!(cordoned, ["other", "reserved"]);

    site.until("the shop runs", |now| now.runs("shop", 4));
    let last = site.moment();
    site.delete(POOL, "web");
    let after = site.until("the pool is gone", |now| now.all(POOL).chain(now.all(MACHINE)).count() == 0);
    assert_eq!(Vec::from_iter(site.now().all(NODE).map(looks)), Vec::from_iter(before.all(NODE).map(looks)));
    assert!(after.runs("shop", 4) && site.since(&last).count(Change::evicts) == 0);
    chart::assert_never_denied(&site, "landfall");
    chart::assert_never_denied(&site, "landfall-hosts");
}

#[test]
fn nodes_that_join_or_leave_are_followed() {
    let site = Site::start();
    let [controller, _provider] = site.processes();
    site.adopt("web", 3, 1);
    let start = site.moment();
    let is_free = |now: &State, node| {
        machine_of(now, node).is_none()
            && now.get(NODE, node).is_some_and(|it| {
                it.marks().is_empty() && it["metadata"]["labels"] == json!({"pool": "spare"})
            })
    };

    site.create(host("same", "web", "v1"));
    site.until("it has joined", |now| has_hosts(now, "web", "v1", 4));
    site.label("web-01", "pool", "spare");
    site.delete(NODE, "web-02");
    site.until("two have left", |now| has_hosts(now, "web", "v1", 2) && is_free(now, "web-01"));
    let gone = machine_of(&site.now(), "web-03").unwrap().name().to_owned();
    site.delete(MACHINE, &gone);
    site.until("it has a new machine", |now| {
        now.get(MACHINE, &gone).is_none() && has_hosts(now, "web", "v1", 2)
    });
    assert_eq!(site.since(&start).peak(State::selected), 0);

    site.create(host("old-1", "web", "v0"));
    assert_eq!(site.until_upgrading(1), ["old-1"]);
    site.create(host("old-2", "web", "v0"));
    site.until("it waits its turn", |now| now.get(NODE, "old-2").is_some_and(Object::has_soft_taint));

    site.label("old-1", keys::SELECTED_FOR_UPDATE, Value::Null);
    site.label("old-1", "pool", "spare");
    site.until("its machine waits for the Job", |now| {
        machine_of(now, "old-1").is_some_and(|it| it.phase() == "Terminating")
    });
    site.end_on("old-1", None);
    site.until("it is released", |now| is_free(now, "old-1"));
    site.end_on("old-2", Some("broken"));
    site.until_failure("old-2", "broken");

    controller.stop();
    site.landfall("release").prints(0, &["has failed: old-2."]);
    assert!(
        site.now()
            .all(NODE)
            .all(|node| !node.has_soft_taint() && node.is_selected() == (node.name() == "old-2"))
    );
    let _controller = site.controller(&[]);
    site.label("old-2", "pool", "spare");
    let now = site.until("the pool is whole", |now| {
        has_hosts(now, "web", "v1", 2) && machine_of(now, "old-2").is_none()
    });
    assert_eq!(site.get(NODE, "old-2").marks(), [keys::HALF_UPDATED, "cordon"]);
    assert_eq!(now.names(NODE), ["old-1", "old-2", "same", "web-01", "web-03"]);

    site.patch(NODE, "old-2/status", field("status.nodeInfo.kubeletVersion", "v1"));
    site.landfall("adopt spare --selector pool=spare").prints(0, &["An upgrade has failed on old-2"]);
    site.label("old-2", "pool", "web");
    site.upgrade_until("its version does not pass for an upgrade", |now| has_hosts(now, "web", "v1", 3));
    assert_eq!(site.get(NODE, "old-2").marks(), [keys::HOST_OF]);
    assert_eq!(upgraded(&site.since(&start), "v1"), ["old-1", "old-2", "old-2"]);
}

#[test]
fn a_node_has_one_pool_and_a_bad_pool_gets_none() {
    let site = Site::start();
    let [controller, _provider] = site.processes();
    site.adopt("first", 2, 1);
    site.create(host("mixed-1", "mixed", "v1"));
    site.create(host("mixed-2", "mixed", "v2"));
    site.create(host("spare", "bad", "v1"));
    let start = site.moment();

    let manifests = site.landfall("adopt second --selector pool,pool!=bad");
    let manifests =
        manifests.prints(0, &["2 nodes, on v1, v2.", "keep first-01, first-02", "names no version"]);
    chart::apply(&site.control, &manifests.out);
    assert!(
        site.until_event("second", "NodeRefused")
            .contains("first-01, first-02, which pool first has claimed")
    );
    site.landfall("status second --timeout=90s").prints(0, &["2 of 2 machines updated"]);

    let rolling = host_pool("bad", "v1", 1).with("spec.strategy.type", "RollingUpdate").limits(1, 0);
    site.create(rolling.with("spec.replicas", 1));
    assert!(site.until_event("bad", "PoolRefused").contains("must be InPlaceUpdate"));
    site.landfall("status bad").prints(1, &["must be InPlaceUpdate"]);
    site.landfall("retry bad").fails(&["not updated in place"]);
    site.until("its machine says why", |now| {
        now.machines_of("bad").iter().any(|it| it.phase() == "CrashLoopBackOff")
    });
    assert!(site.get(NODE, "spare").marks().is_empty());

    site.annotate(POOL, "first", keys::HOSTS, "pool: first");
    assert!(site.until_event("first", "PoolRefused").contains("use a label selector"));
    assert!(has_hosts(&site.now(), "first", "v1", 2));
    site.delete(POOL, "first");
    site.until("the second has them", |now| has_hosts(now, "second", "second-as-found", 4));
    site.since(&start).assert_always("no node is disturbed", |now| {
        now.all(NODE).all(|node| node.marks().iter().all(|mark| *mark == keys::HOST_OF))
    });

    // Only the provider is left to judge an order that a node has given itself.
    controller.stop();
    let set = machine_of(&site.now(), "mixed-1").unwrap().owner().to_owned();
    site.annotate(NODE, "mixed-1", keys::UPDATE, json!({"set": set, "class": "v3"}).to_string());
    site.label("mixed-1", keys::SELECTED_FOR_UPDATE, "true");
    site.until_failure("mixed-1", "names no revision of the node's pool");
    assert!(site.api(JOB).list(JOB).unwrap().0.is_empty());
}
