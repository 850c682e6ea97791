//! The controller as a process: its clusters, lease, port and requests.

use landfall::api::keys;

use crate::rig::*;
use crate::stage::*;

#[test]
fn with_no_flags_it_finds_its_cluster_in_kubeconfig() {
    let rig = Rig::start();
    let controller = rig.run("controller", &[LANDFALL, "controller"]);

    rig.create(pool("web", "a", 2));

    rig.until("the machines exist", |now| now.all(MACHINE).count() == 2);
    let log = controller.log();
    controller.stop();
    assert!(log.lines().count() > 0);
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
}

#[test]
fn machines_and_nodes_can_be_in_separate_clusters() {
    let stage = Stage::on(Rig::split(), &[]);
    stage.bring_up(pool("web", "a", 3));
    stage.bring_up(workload("shop", 6));
    stage.guard("web");

    assert!(only_tainted(&stage.replace_one_machine(), "a"));
    stage.release();
    stage.until_complete("web", "b");

    let asks_for = |plane: &ControlPlane, resources: &[&str]| {
        plane.audit("controller").iter().any(|entry| resources.contains(&entry.text("/objectRef/resource")))
    };
    assert!(!asks_for(&stage.control, &["nodes", "pods", "poddisruptionbudgets"]));
    assert!(!asks_for(
        stage.target(),
        &["machines", "machinesets", "machinedeployments", "events", "leases"]
    ));
}

#[test]
fn a_standby_waits_and_takes_over_when_the_leader_is_stopped() {
    let rig = Rig::start();
    // The lease outlasts the test, so only a release lets the standby in.
    let flags = [
        "--leader-elect-lease-duration=1h",
        "--leader-elect-renew-deadline=30m",
        "--leader-elect-retry-period=200ms",
    ];
    let start_one = || rig.run("controller", &[&[LANDFALL, "controller"], &flags[..]].concat());
    let is_held_by = |process: &Process| {
        rig.get(LEASE, LEASE_NAME).text("/spec/holderIdentity").ends_with(&format!("_{}", process.id()))
    };
    let leader = start_one();
    rig.create(pool("web", "a", 1));
    rig.until("the leader acts", |now| now.all(MACHINE).count() == 1);
    let mut standby = start_one();
    assert_eq!(standby.get("/healthz").0, 200);

    leader.signal("STOP");
    rig.scale(POOL, "web", 2);
    let lease_reads = || rig.control.requests("controller")["get leases"];
    let before = lease_reads();
    rig.until("the standby has tried five times", |_| lease_reads() >= before + 5);
    assert_eq!(rig.now().all(MACHINE).count(), 1);
    assert!(is_held_by(&leader) && standby.is_running());

    leader.signal("CONT");
    leader.stop();
    rig.scale(POOL, "web", 3);
    rig.until("the standby acts", |now| now.all(MACHINE).count() == 3);
    assert!(is_held_by(&standby));
}

#[test]
fn a_shutdown_in_mid_rollout_changes_no_mark() {
    let mut stage = Stage::with_web_and_shop(&[]);
    stage.replace_one_machine();
    stage.until("every node is marked", |now| {
        now.all(NODE).all(|node| node.annotation(keys::SCALE_DOWN_DISABLED).is_some())
    });
    let start = stage.moment();

    stage.controller.signal("TERM");

    assert!(stage.controller.until_exit().success());
    assert_eq!(stage.since(&start).count(|change| change.kind == NODE), 0);
}

#[test]
fn metrics_follow_a_rollout_and_its_rollback() {
    let stage = Stage::with_web_and_shop(&[]);
    assert_eq!(stage.controller.get("/healthz").0, 200);
    stage.until_metric("landfall_machines", &[r#"revision="1""#], Some(4.0));

    stage.replace_one_machine();
    stage.until_metric("landfall_machines", &[r#"revision="2""#], Some(1.0));
    stage.until_metric("landfall_marked_nodes", &[r#"mark="soft_taint""#], Some(3.0));

    stage.annotate(POOL, "web", keys::ROLLBACK_TO, "previous");
    stage.until_metric("landfall_marked_nodes", &[r#"mark="soft_taint""#], Some(1.0));
    stage.release();
    stage.until_settled("web", "a");
    stage.until_metric("landfall_marked_nodes", &[r#"mark="soft_taint""#], Some(0.0));
    stage.until_metric("landfall_rollbacks_total", &[], Some(1.0));
    stage.until_metric("landfall_rollouts_total", &[r#"event="started""#], Some(2.0));
    stage.until_metric("landfall_rollouts_total", &[r#"event="completed""#], Some(1.0));

    stage.delete(POOL, "web");
    stage.until_metric("landfall_machines", &[], None);
}

#[test]
fn an_idle_pool_causes_no_request_but_watches_and_the_lease() {
    let rig = Rig::start();
    let _provider = rig.provider(&[]);
    let _controller = rig.run("controller", &[LANDFALL, "controller", "--leader-elect-retry-period=500ms"]);
    rig.create(class("a"));
    rig.create(class("b"));
    rig.bring_up(pool("web", "a", 2));
    rig.bring_up(workload("shop", 4));
    rig.guard("web");
    rig.roll("web", "b");
    rig.until_at_rest("web", "b");
    // The lease is the controller's own clock, so a busy machine does not shorten the wait.
    let renewals_since_other_request = || {
        let audit = rig.control.audit("controller");
        let requests = audit.iter().rev().filter(|entry| entry["verb"] != "watch");
        requests.take_while(|entry| entry["objectRef"]["resource"] == "leases").count()
    };
    // Merged events go out up to ten seconds late.
    let quiet = 24;
    rig.until("the controller falls quiet", |_| renewals_since_other_request() >= quiet);

    rig.scale(WORKLOAD, "shop", 8);
    rig.patch(NODE, &rig.now().names(NODE)[0], field("metadata.labels.team", "shop"));

    rig.until("it has stayed quiet", |_| {
        let renewals = renewals_since_other_request();
        assert!(renewals >= quiet, "a request was sent: {:?}", rig.control.requests("controller"));
        renewals >= quiet + 10
    });
}
