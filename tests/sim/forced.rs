use insta::assert_snapshot;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{App, Sim, set_phase, with_every_crash};

const CLOSED: &str = r#"{"windows": [{"schedule": "0 12 * * *", "duration": "1h"}], "forceAfter": "3m"}"#;

/// No machine of its one set has ever joined.
fn never_joined() -> Sim {
    let mut sim = Sim::pool(0, 1, 0);
    sim.set_class("broken");
    sim.scale(3);
    sim.run_for(30);
    sim.begin();
    sim
}

fn go_dark(sim: &mut Sim, machines: &[&str], status: &str, phase: &str) {
    for machine in machines {
        sim.set_ready(machine, status);
        set_phase(&mut sim.server, machine, phase);
    }
}

#[test]
fn a_set_that_serves_nothing_goes_at_once() {
    let transcript = with_every_crash(never_joined, |sim| {
        sim.set_class("b");
        sim.settle();
        assert_eq!(sim.machines(), ["b4", "b5", "b6"]);
        assert!(sim.second() < 90, "it took {} s", sim.second());
    });
    assert_snapshot!(transcript, @"
    0:00 user    class b
    0:00 create  b4
    0:00 event   RolloutStarted: Rolling to revision 3 (class b). Machines to replace: 3.
    0:01 event   ForcedUpgrade: Every machine of set web-7496f is broken, so it is replaced without regard to maxUnavailable, order, windows or gates.
    0:01 delete  broken1 broken2 broken3
    0:11 create  b5 b6
    1:11 event   RolloutComplete: Rolled to revision 3 in 1m 11s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_closed_window_does_not_keep_it() {
    let mut sim = never_joined();
    sim.set_policy(CLOSED);
    sim.set_class("b");
    sim.run_for(90);
    assert_eq!(sim.machines(), ["b4", "b5", "b6"]);
}

#[test]
fn one_healthy_machine_means_no_force() {
    let mut sim = never_joined();
    sim.server.create(Kind::Node, crate::model::node("broken1", "broken"));
    set_phase(&mut sim.server, "broken1", "Running");
    sim.set_class("b");
    sim.settle();
    assert_eq!(sim.transcript.all("delete"), ["broken2", "broken3", "broken1"]);
    assert!(sim.transcript.lines("delete").all(|line| line.objects.len() == 1 && line.second >= 60));
    assert!(sim.events("ForcedUpgrade").is_empty());
}

#[test]
fn machines_with_a_node_go_after_a_minimum_time_and_one_healthy_new_machine() {
    let mut sim = Sim::pool(3, 1, 0).with_policy("default", serde_json::from_str(CLOSED).unwrap());
    go_dark(&mut sim, &["a1", "a2", "a3"], "False", "Unknown");
    sim.set_class("b");
    sim.settle();
    assert_snapshot!(sim.transcript, @"
    0:00 user    class b
    0:00 create  b4
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 3.
    0:00 taint   a1 a2 a3
    4:00 event   ForcedUpgrade: Every machine of set web-f4b7d is broken, so it is replaced without regard to maxUnavailable, order, windows or gates.
    4:00 delete  a1 a2 a3
    4:10 create  b5 b6
    5:10 event   RolloutComplete: Rolled to revision 2 in 5m 10s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn an_outage_is_not_taken_for_a_broken_set() {
    let all = ["a1", "a2", "a3", "a4"];
    let mut sim = Sim::pool(4, 1, 0).with(App::new("app", 4));
    go_dark(&mut sim, &all, "Unknown", "Unknown");
    sim.run_for(700);
    sim.set_class("broken");
    sim.run_for(5);
    set_phase(&mut sim.server, "a1", "Failed");
    sim.run_for(1000);
    assert!(sim.transcript.all("delete").is_empty() && sim.events("ForcedUpgrade").is_empty());

    let mut sim = Sim::pool(4, 1, 0);
    go_dark(&mut sim, &all, "Unknown", "Unknown");
    set_phase(&mut sim.server, "a1", "Failed");
    sim.run_for(1000);
    assert_eq!((sim.transcript.all("delete"), sim.transcript.all("create")), (vec!["a1"], vec!["a5"]));
}

#[test]
fn a_phase_alone_proves_nothing() {
    for status in [json!(null), json!({"currentStatus": {"phase": "Restoring"}})] {
        let mut sim = Sim::pool(3, 1, 0);
        ["a1", "a2", "a3"]
            .iter()
            .for_each(|it| sim.server.merge(Kind::Machine, it, &json!({"status": status})));
        sim.set_class("broken");
        sim.run_for(1000);
        assert!(sim.transcript.all("delete").is_empty());
    }
}

#[test]
fn each_set_is_judged_by_itself() {
    let mut sim = Sim::pool(2, 2, 0);
    sim.set_class("broken");
    sim.run_for(5);
    sim.set_policy(CLOSED);
    sim.set_class("b");
    sim.run_for(200);
    assert_eq!(sim.transcript.all("delete"), ["broken3", "broken4"]);
    assert_eq!((&sim.machines()[..2], sim.waits_for()), (&["a1", "a2"][..], "OutsideWindow"));
}

#[test]
fn with_the_target_cluster_down_only_machines_without_a_provider_id_go() {
    let mut sim = never_joined();
    sim.server.merge(Kind::Machine, "broken2", &json!({"spec": {"providerID": null}}));
    sim.set_unreachable(Kind::Node, true);
    sim.set_class("b");
    sim.run_for(5);
    set_phase(&mut sim.server, "broken3", "Failed");
    sim.run_for(1000);
    assert_eq!(sim.machines(), ["b4", "b5", "broken1", "broken3"]);
}

#[test]
fn a_new_machine_that_is_the_first_back_from_an_outage_condemns_no_old_one() {
    let mut sim = Sim::pool(3, 1, 0);
    sim.set_class("b");
    sim.run_until(|sim| sim.machines() == ["a2", "a3", "b4", "b5"]);
    go_dark(&mut sim, &["a2", "a3", "b4"], "Unknown", "Unknown");
    set_phase(&mut sim.server, "b5", "CrashLoopBackOff");
    sim.run_for(700);
    go_dark(&mut sim, &["b4"], "True", "Running");
    sim.run_for(30);
    assert_eq!(sim.transcript.all("delete"), ["a1"]);
}

#[test]
fn a_running_machine_whose_node_does_not_show_yet_is_not_broken() {
    let mut sim = Sim::pool(1, 1, 0).with_policy("default", json!({"forceAfter": "1s"}));
    sim.set_class("b");
    sim.run_for(5);
    sim.faults.stalled.insert(Kind::Node, jiff::Timestamp::MAX);
    set_phase(&mut sim.server, "a1", "Failed");
    sim.run_for(70);
    sim.set_class("c");
    sim.run_for(5);
    assert!(sim.machines().contains(&"b2"), "{}", sim.transcript);
}

#[test]
fn the_machines_that_a_halted_pool_falls_back_on_get_their_time_to_start() {
    let mut sim = Sim::pool(2, 1, 0).with_policy("default", json!({"failureBudget": 1}));
    sim.set_class("b");
    sim.run_for(5);
    set_phase(&mut sim.server, "b3", "Failed");
    sim.run_until(|sim| sim.waits_for() == "Halted");
    ["a1", "a2"].iter().for_each(|machine| sim.server.delete(Kind::Machine, machine));
    sim.run_for(100);
    assert_eq!(sim.machines(), ["a4", "a5"]);
}
