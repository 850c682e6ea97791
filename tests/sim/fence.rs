use insta::assert_snapshot;
use landfall::api::keys;
use landfall::cluster::Verb;
use landfall::model::Kind;
use landfall::plan::Steering;
use serde_json::json;

use crate::model::{App, Sim, is_ready, name, with_every_crash};

/// Its pods would land on old nodes if only the soft taint kept them off.
fn pool_with(pods: usize) -> Sim {
    let app = App { ignores_soft_taint: true, ..App::new("app", pods) };
    Sim::pool(4, 1, 0).with(app).with_options(|options| options.steering = Steering::Fence)
}

/// The first machine has been replaced, and the second is booting.
fn fenced(mut sim: Sim) -> Sim {
    sim.set_class("b");
    sim.run_for(80);
    assert_eq!(sim.fenced(), ["a2", "a3", "a4"]);
    sim
}

fn all_pods_run(sim: &Sim) -> bool {
    sim.server.all(Kind::Pod).all(is_ready)
}

fn daemon_set(spec: serde_json::Value) -> serde_json::Value {
    json!({"metadata": {"name": "agent"}, "spec": {"template": {"spec": spec}}})
}

#[test]
fn it_rises_with_the_first_new_node_and_stands_to_the_end() {
    let transcript = with_every_crash(
        || pool_with(24),
        |sim| {
            sim.set_class("b");
            sim.settle();
            assert!(sim.transcript.all("unfence").is_empty());
            let made = sim.server.all(Kind::Pod).map(|pod| name(pod)[4..].parse::<usize>().unwrap()).max();
            assert_eq!(made, Some(48), "each pod moves once");
        },
    );
    assert_snapshot!(transcript, @"
    0:00 user    class b
    0:00 create  b5
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 4.
    0:00 taint   a1 a2 a3 a4
    1:00 fence   a1 a2 a3 a4
    1:00 evict   1 from a1
    1:05 delete  a1
    1:05 evict   1 from a2
    1:10 evict   1 from a2
    1:15 create  b6
    2:15 delete  a2
    2:15 evict   2 from a3
    2:20 evict   2 from a3
    2:25 create  b7
    3:25 delete  a3
    3:35 create  b8
    4:35 delete  a4
    4:45 event   RolloutComplete: Rolled to revision 2 in 4m 45s. Evictions: 24. Replacements on current nodes: 24, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_pause_lowers_it_until_the_rollout_resumes() {
    let mut sim = fenced(pool_with(12));
    sim.pause(true);
    sim.run_for(1);
    assert_eq!((sim.fenced().len(), sim.tainted().len()), (0, 3));
    sim.pause(false);
    sim.run_for(1);
    assert_eq!(sim.fenced().len(), 3);
}

#[test]
fn a_rollback_lowers_it_for_good() {
    let mut sim = fenced(pool_with(12));
    sim.begin();
    sim.roll_back_to("previous");
    sim.run_for(1);
    assert!(sim.fenced().is_empty());
    sim.settle();
    assert!(sim.transcript.all("fence").is_empty());
}

#[test]
fn a_long_block_lowers_it() {
    let mut sim = fenced(pool_with(12));
    sim.faults.denied = Some(|write| write.kind == Kind::Machine);
    sim.run_for(600);
    assert_eq!(sim.fenced().len(), 3);
    sim.run_for(70);
    assert!(sim.fenced().is_empty());
}

#[test]
fn it_does_not_stand_without_room_for_one_more_wave() {
    let mut sim = fenced(pool_with(24).with_options(|options| options.move_ahead = false));
    let failure =
        json!({"currentStatus": {"phase": "CrashLoopBackOff"}, "lastOperation": {"state": "Failed"}});
    sim.server.merge(Kind::Machine, "b6", &json!({"status": failure}));
    sim.run_for(1);
    assert!(sim.fenced().is_empty() && all_pods_run(&sim));
}

#[test]
fn a_pod_that_it_leaves_unschedulable_lowers_it_for_that_wave() {
    with_every_crash(
        || fenced(pool_with(12)),
        |sim| {
            sim.workloads.apps.push(App::new("burst", 6));
            sim.run_for(10);
            assert!(sim.fenced().is_empty() && all_pods_run(sim));
            sim.run_until(|sim| !sim.fenced().is_empty());
            assert_eq!(sim.fenced().len(), 2);
        },
    );
}

#[test]
fn a_pod_that_fits_on_no_old_node_either_leaves_it_up() {
    let mut sim = fenced(pool_with(12));
    sim.workloads.apps.push(App::new("huge", 1).millicpu(9000));
    sim.workloads.apps.push(App::new("picky", 1).with(json!({"spec": {"nodeSelector": {"class": "none"}}})));
    sim.run_for(10);
    assert_eq!(sim.fenced().len(), 3);
}

#[test]
fn a_missing_daemon_set_pod_lowers_it_for_that_wave() {
    let mut sim = fenced(pool_with(12));
    sim.server.create(Kind::DaemonSet, daemon_set(json!({})));
    sim.run_for(10);
    assert!(sim.fenced().is_empty());
    assert_eq!(sim.server.all(Kind::Pod).filter(|pod| name(pod).starts_with("agent")).count(), 4);
    sim.run_until(|sim| !sim.fenced().is_empty());
}

#[test]
fn a_daemon_set_that_has_a_pod_to_update_lowers_it() {
    let mut sim = pool_with(12);
    sim.server.create(Kind::DaemonSet, daemon_set(json!({})));
    let mut sim = fenced(sim);
    sim.annotate(Kind::DaemonSet, "agent", keys::DAEMON_SET_GENERATION, "2");
    sim.run_for(1);
    assert!(sim.fenced().is_empty());
}

#[test]
fn a_daemon_set_that_it_does_not_hinder_leaves_it_up() {
    for spec in [json!({"tolerations": [{"operator": "Exists"}]}), json!({"nodeSelector": {"class": "none"}})]
    {
        let mut sim = fenced(pool_with(12));
        sim.server.create(Kind::DaemonSet, daemon_set(spec));
        sim.run_for(10);
        assert_eq!(sim.fenced().len(), 3);
    }
}

#[test]
fn it_falls_when_pods_cannot_be_watched() {
    let mut sim = fenced(pool_with(12));
    sim.set_unreachable(Kind::Pod, true);
    sim.run_for(1);
    assert!(sim.fenced().is_empty());
}

#[test]
fn it_falls_when_the_controller_restarts_without_it() {
    let mut sim = fenced(pool_with(12));
    sim.options.steering = Steering::Prefer;
    sim.restart();
    sim.run_for(1);
    assert!(sim.fenced().is_empty());
}

#[test]
fn it_falls_when_the_pool_is_deleted() {
    let mut sim = fenced(pool_with(12));
    sim.server.delete(Kind::Deployment, "web");
    sim.run_for(1);
    assert!(sim.fenced().is_empty());
}

#[test]
fn the_fence_falls_while_the_next_set_is_refused() {
    let mut sim = fenced(pool_with(12));
    sim.faults.denied = Some(|write| (write.verb, write.kind) == (Verb::Create, Kind::Set));
    sim.set_class("c");
    sim.run_for(5);
    assert!(sim.fenced().is_empty());
}

#[test]
fn a_malformed_rollback_leaves_the_fence_alone() {
    let mut sim = fenced(pool_with(12));
    sim.roll_back_to("nonsense");
    sim.run_for(5);
    assert!(sim.transcript.all("unfence").is_empty());
}
