//! New nodes that are of no use to pods, and the halt that follows.

use insta::assert_snapshot;
use landfall::api::keys;
use landfall::model::Kind;
use landfall::plan::Steering;
use serde_json::json;

use crate::model::{App, Sim, name, set_phase, with_every_crash};

const APPS: [&str; 4] = ["one", "two", "three", "four"];

/// Four machines, each with a pod of four workloads.
fn pool() -> Sim {
    APPS.into_iter().fold(Sim::pool(4, 1, 0), |sim, name| sim.with(App::new(name, 4)))
}

fn without_moves() -> Sim {
    pool().with_options(|options| options.move_ahead = false)
}

fn quick(sim: Sim) -> Sim {
    sim.with_policy("default", json!({"gateTimeout": "1m"}))
}

fn halt(sim: &mut Sim) {
    sim.set_class("sick");
    sim.run_until(|sim| sim.waits_for() == "Halted");
    sim.run_for(2);
}

fn cure(sim: &mut Sim) {
    for node in sim.server.list(Kind::Node) {
        sim.server.merge(Kind::Node, name(&node), &json!({"metadata": {"labels": {"class": "cured"}}}));
    }
}

#[test]
fn three_canaries_try_the_new_node_and_no_machine_goes_for_a_useless_one() {
    let mut sim = pool().with_options(|options| options.steering = Steering::Fence);
    halt(&mut sim);
    assert_eq!((sim.tainted(), sim.fenced(), sim.unready_pods()), (vec!["sick5"], vec![], 3));
    assert_eq!(sim.condition("Progressing")["reason"], "RolloutHalted");
    sim.roll_back_to("previous");
    sim.settle();
    assert_eq!((sim.machines(), sim.unready_pods()), (vec!["a1", "a2", "a3", "a4"], 0));
    assert_snapshot!(sim.transcript, @r#"
    0:00 user    class sick
    0:00 create  sick5
    0:00 event   RolloutStarted: Rolling to revision 2 (class sick). Machines to replace: 4.
    0:00 taint   a1 a2 a3 a4
    1:00 fence   a1 a2 a3 a4
    1:00 evict   3 from a1
    11:01 unfence a1 a2 a3 a4
    11:01 event   RolloutHalted: The rollout has halted since 2030-01-01T00:12:49Z: pods that moved did not become ready within 10m: default/four-19 on sick5, default/one-17 on sick5, default/three-18 on sick5. Roll back, change the template, or run `landfall resume` to go on regardless.
    11:01 untaint a1 a2 a3 a4
    11:02 taint   sick5
    11:04 user    roll back to "previous"
    11:04 event   DeploymentRollback: Rolled back to revision 1 (class a).
    11:04 delete  sick5
    11:04 event   RolloutAbandoned: Left revision 2 unfinished. Evictions: 3. Replacements on current nodes: 3, on outdated nodes: 0. Pods moved more than once: 0.
    11:04 event   RolloutStarted: Rolling to revision 3 (class a). Machines to replace: 1.
    11:14 event   RolloutComplete: Rolled to revision 3 in 10s. Evictions: 3. Replacements on current nodes: 3, on outdated nodes: 0. Pods moved more than once: 0.
    "#);
}

#[test]
fn no_crash_lets_a_machine_past_the_gate() {
    with_every_crash(
        || quick(pool()),
        |sim| {
            halt(sim);
            assert!(sim.transcript.all("delete").is_empty() && sim.unready_pods() <= 3);
        },
    );
    with_every_crash(
        || quick(APPS.into_iter().fold(Sim::pool(4, 1, 0), |sim, name| sim.with(App::new(name, 1)))),
        |sim| {
            halt(sim);
            assert_eq!(sim.transcript.all("delete"), ["a1"]);
        },
    );
}

#[test]
fn where_no_pod_can_move_ahead_a_tenth_of_the_machines_is_tried() {
    let mut sim =
        Sim::pool(20, 5, 0).with(App::new("app", 20)).with_options(|options| options.move_ahead = false);
    halt(&mut sim);
    assert_eq!(sim.transcript.all("delete").len(), 2);
    assert!(sim.waiting().contains(" on sick2"), "{}", sim.waiting());
}

#[test]
fn a_machine_stops_counting_once_its_pods_are_ready_on_any_node() {
    let mut sim = Sim::pool(4, 0, 2).with(App::new("app", 4));
    sim.set_class("b");
    sim.run_for(10);
    assert_eq!(Vec::from_iter(sim.transcript.lines("delete").map(|line| line.second)), [0, 5]);
}

#[test]
fn empty_machines_never_count() {
    let mut sim = Sim::pool(4, 0, 3);
    sim.set_class("sick");
    sim.run_for(1);
    assert_eq!(sim.transcript.all("delete").len(), 3);
}

#[test]
fn new_nodes_that_take_no_pods_do_not_cost_the_pool() {
    let mut sim = quick(without_moves());
    for app in &mut sim.workloads.apps {
        *app = app.clone().with(json!({"spec": {"nodeSelector": {"class": "none"}}}));
    }
    halt(&mut sim);
    assert_eq!(sim.transcript.all("delete").len(), 1);
}

#[test]
fn a_later_wave_waits_while_half_of_the_workloads_fail_on_new_nodes() {
    let mut sim = quick(without_moves());
    sim.workloads.apps[..2].iter_mut().for_each(|app| app.start_seconds = 10_000);
    sim.set_class("b");
    sim.run_until(|sim| sim.waits_for() == "Halted");
    assert_eq!(sim.transcript.all("delete").len(), 1);
}

#[test]
fn one_workload_that_is_broken_for_its_own_reasons_stops_nothing() {
    let lone_canary = Sim::pool(4, 1, 0).with(App::new("one", 4));
    let pinned = App::new("pinned", 4).with(json!({"spec": {"resourceClaims": [{}]}}));
    let emptied = Sim::pool(4, 1, 0).with(App::new("one", 2));
    let elsewhere = App { replicas: 2, ..pinned.clone() };
    for mut sim in [pool(), without_moves(), lone_canary.with(pinned), emptied.with(elsewhere)] {
        sim.workloads.apps[0].start_seconds = 10_000;
        sim.set_class("b");
        sim.settle();
        assert_eq!(sim.machines(), ["b5", "b6", "b7", "b8"]);
    }
}

#[test]
fn workloads_that_were_never_ready_are_no_judges() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.workloads.apps.extend(APPS.map(|name| App { start_seconds: 10_000, ..App::new(name, 1) }));
    sim.run_for(2);
    sim.set_class("b");
    sim.settle();
    assert!(sim.events("RolloutHalted").is_empty());
}

#[test]
fn a_pod_is_excused_only_for_as_long_as_it_may_wait_for_its_old_node_to_go() {
    let spread = json!({"spec": {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}});
    for (fits_later, waits_for) in [(true, "MachinesStarting"), (false, "Halted")] {
        let app = App { start_seconds: 0, ..App::new("app", 3).with(spread.clone()) };
        let mut sim =
            Sim::pool(3, 1, 0).with(app.clone()).with_policy("default", json!({"gateTimeout": "5s"}));
        sim.workloads.apps[0] = app.with(json!({"spec": {"nodeSelector": {"class": "cured"}}}));
        sim.set_class("b");
        sim.run_until(|sim| !sim.has_node("a1"));
        assert!(sim.events("RolloutHalted").is_empty());
        if fits_later {
            cure(&mut sim);
        }
        sim.run_for(30);
        assert_eq!((sim.waits_for(), sim.transcript.all("delete")), (waits_for, vec!["a1"]));
    }
}

#[test]
fn a_job_that_starts_on_a_new_node_proves_nothing() {
    let mut sim = quick(Sim::pool(4, 1, 0).with(App::new("app", 8)));
    sim.workloads.apps[0].start_seconds = 10_000;
    sim.set_class("b");
    sim.run_for(70);
    sim.workloads.apps.push(App::new("job", 1).owned_by("batch/v1", "Job"));
    sim.run_for(100);
    assert_eq!((sim.waits_for(), sim.transcript.all("delete")), ("Halted", vec![]));
}

#[test]
fn pods_that_are_slow_to_start_on_other_nodes_halt_nothing() {
    let mut sim = quick(Sim::pool(3, 0, 1).with(App::new("app", 3))).with_options(|it| it.move_ahead = false);
    sim.workloads.apps[0].start_seconds = 200;
    sim.set_class("b");
    sim.run_for(190);
    assert_eq!(sim.waits_for(), "WorkloadGate");
}

#[test]
fn a_rollback_is_not_held_to_conditions_that_only_the_new_machines_report() {
    let policy = json!({"gateTimeout": "1m", "nodeConditions": [{"type": "Tested", "status": "True"}]});
    let mut sim = pool().with_policy("default", policy);
    halt(&mut sim);
    sim.roll_back_to("previous");
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a2", "a3", "a4"]);
}

#[test]
fn pods_that_land_in_another_pool_stop_nothing() {
    let mut sim = pool();
    (0..2).for_each(|index| {
        _ = sim.server.create(Kind::Node, crate::model::node(&format!("else{index}"), "else"))
    });
    for app in &mut sim.workloads.apps {
        *app = app.clone().with(json!({"spec": {"nodeSelector": {"class": "else"}}}));
    }
    sim.set_class("b");
    sim.settle();
    assert_eq!((sim.transcript.all("evict").len(), sim.unready_pods()), (3, 0));
}

#[test]
fn nothing_is_retired_while_pods_cannot_be_seen() {
    let mut sim = pool();
    sim.set_unreachable(Kind::Pod, true);
    sim.set_class("b");
    sim.run_for(200);
    assert_eq!((sim.waits_for(), sim.transcript.all("delete")), ("TargetUnreachable", vec![]));
}

#[test]
fn a_halted_pool_grows_and_heals_in_the_last_set_that_served() {
    let mut sim = quick(pool());
    halt(&mut sim);
    sim.begin();
    set_phase(&mut sim.server, "a4", "Failed");
    sim.scale(5);
    sim.run_for(100);
    assert_eq!(sim.transcript.all("create"), ["a6", "a7"]);
}

#[test]
fn a_halt_ends_when_the_pods_recover_and_not_when_they_only_leave() {
    let mut sim = quick(pool());
    halt(&mut sim);
    let mut abandoned = quick(pool());
    halt(&mut abandoned);

    cure(&mut sim);
    sim.run_for(5);
    assert_eq!(sim.events("RolloutResumed"), ["The halt has ended: the new machines have recovered."]);
    assert_eq!(sim.transcript.all("delete"), ["a1"]);

    for pod in abandoned.server.list(Kind::Pod).iter().filter(|pod| pod["spec"]["nodeName"] == "sick5") {
        abandoned.server.delete(Kind::Pod, name(pod));
    }
    abandoned.run_for(100);
    assert_eq!((abandoned.waits_for(), abandoned.unready_pods()), ("Halted", 0));
}

#[test]
fn a_halt_ends_on_a_new_template() {
    let mut sim = quick(pool());
    halt(&mut sim);
    sim.set_class("b");
    sim.settle();
    assert_eq!((sim.machines(), sim.unready_pods()), (vec!["b6", "b7", "b8", "b9"], 0));
}

#[test]
fn a_person_can_overrule_the_gate() {
    let halted = || {
        let mut sim = quick(Sim::pool(2, 1, 0).with(App::new("app", 2)));
        halt(&mut sim);
        sim
    };
    with_every_crash(halted, |sim| {
        sim.resume();
        sim.settle();
        assert_eq!(sim.machines(), ["sick3", "sick4"]);
        assert!(sim.web()["metadata"]["annotations"][keys::RESUME].is_null());
    });
}

#[test]
fn an_automatic_rollback_happens_once_and_never_flaps() {
    let prepare = || pool().with_policy("default", json!({"gateTimeout": "1m", "onFailure": "Rollback"}));
    with_every_crash(prepare, |sim| {
        sim.set_class("sick");
        sim.run_until(|sim| sim.wanted_class() == "a");
        sim.settle();
        assert_eq!((sim.machines(), sim.unready_pods()), (vec!["a1", "a2", "a3", "a4"], 0));
    });

    let mut sim = prepare().with_spec(json!({"revisionHistoryLimit": 0}));
    sim.set_class("sick");
    sim.run_until(|sim| sim.wanted_class() == "a");
    sim.settle();
    halt(&mut sim);
    sim.run_for(300);
    assert_eq!(sim.wanted_class(), "sick");
    assert_eq!(sim.events("AutomaticRollback"), ["Revision 2 has failed. Rolled back to revision 1."]);
}

#[test]
fn a_bad_node_condition_drains_nothing_and_halts() {
    let own =
        || quick(pool()).with_spec(json!({"template": {"spec": {"nodeConditions": "Other, Overheated"}}}));
    let required = || {
        pool().with_policy(
            "default",
            json!({"gateTimeout": "1m", "nodeConditions": [{"type": "Tested", "status": "True"}]}),
        )
    };
    for (mut sim, condition, bad, good) in [
        (quick(pool()), "KernelDeadlock", "True", "False"),
        (own(), "Overheated", "Unknown", "False"),
        (required(), "Tested", "False", "True"),
    ] {
        let status = |status| json!({"status": {"conditions": [{"type": "Ready", "status": "True"}, {"type": condition, "status": status}]}});
        sim.set_class("b");
        sim.run_for(30);
        sim.server.create(Kind::Node, crate::model::node("b5", "b"));
        sim.server.merge(Kind::Node, "b5", &status(bad));
        sim.run_until(|sim| sim.waits_for() == "Halted");
        assert!(sim.waiting().contains(&format!("b5 ({condition} is not {good})")), "{}", sim.waiting());
        assert!(sim.transcript.all("delete").is_empty() && sim.transcript.all("evict").is_empty());
        sim.server.merge(Kind::Node, "b5", &status(good));
        sim.run_for(10);
        assert_eq!(sim.transcript.all("delete"), ["a1"]);
    }
}

#[test]
fn a_cordoned_new_node_replaces_no_old_one() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.set_class("b");
    sim.run_for(80);
    sim.server.merge(Kind::Node, "b3", &json!({"spec": {"unschedulable": true}}));
    sim.run_for(100);
    assert_eq!(sim.machines(), ["a2", "b3", "b4"]);
    assert!(sim.waiting().contains("b3 (it is cordoned)"), "{}", sim.waiting());
}

#[test]
fn pods_that_land_on_useless_old_nodes_do_not_hold_the_fix_for_ever() {
    let mut sim = Sim::hosts(2).with(App::new("shop", 2));
    ["a1", "a2"].iter().for_each(|node| sim.label(node, "class", "sick"));
    sim.set_class("b");
    sim.settle();
    assert_eq!(sim.versions(), ["b", "b"]);
}
