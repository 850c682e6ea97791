use insta::assert_snapshot;
use landfall::api::keys;
use landfall::cluster::Verb;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{App, Sim, name, set_phase, text, with_every_crash};

fn roll_to_b(sim: &mut Sim) {
    let size = sim.machines().len();
    sim.set_class("b");
    sim.settle();
    assert_eq!(sim.machines().iter().filter(|machine| machine.starts_with('b')).count(), size);
    assert_eq!(sim.transcript.all("create").len(), size, "no machine is made in vain");
    assert_eq!(sim.condition("Progressing")["reason"], "NewMachineSetAvailable");
}

#[test]
fn an_old_machine_stays_until_its_replacement_is_ready() {
    assert_snapshot!(with_every_crash(|| Sim::pool(2, 1, 0), roll_to_b), @"
    0:00 user    class b
    0:00 create  b3
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 2.
    0:00 taint   a1 a2
    1:00 delete  a1
    1:10 create  b4
    2:10 delete  a2
    2:20 event   RolloutComplete: Rolled to revision 2 in 2m 20s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn without_surge_a_machine_is_gone_before_the_next_is_made() {
    assert_snapshot!(with_every_crash(|| Sim::pool(3, 0, 2), roll_to_b), @"
    0:00 user    class b
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 3.
    0:00 taint   a1 a2 a3
    0:00 delete  a1 a2
    0:10 create  b4 b5
    1:10 delete  a3
    1:20 create  b6
    2:20 event   RolloutComplete: Rolled to revision 2 in 2m 20s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn no_surge_and_none_unavailable_means_a_surge_of_one() {
    assert_snapshot!(with_every_crash(|| Sim::pool(1, 0, 0), roll_to_b), @"
    0:00 user    class b
    0:00 create  b2
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 1.
    0:00 taint   a1
    1:00 delete  a1
    1:10 event   RolloutComplete: Rolled to revision 2 in 1m 10s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn recreate_removes_all_before_it_makes_any() {
    let prepare =
        || Sim::pool(2, 1, 0).with_spec(json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}));
    assert_snapshot!(with_every_crash(prepare, roll_to_b), @"
    0:00 user    class b
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 2.
    0:00 delete  a1 a2
    0:10 create  b3 b4
    1:10 event   RolloutComplete: Rolled to revision 2 in 1m 10s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_pause_starts_no_drain_and_says_that_old_nodes_are_tainted() {
    let transcript = with_every_crash(
        || Sim::pool(3, 1, 0),
        |sim| {
            sim.set_class("b");
            sim.run_until(|sim| sim.machines() == ["a2", "a3", "b4", "b5"]);
            sim.pause(true);
            sim.run_for(120);
            assert_eq!(sim.transcript.all("delete"), ["a1"]);
            assert!(sim.waiting().contains("old nodes are still tainted (2)"), "{}", sim.waiting());
            assert_eq!(sim.condition("Progressing")["reason"], "DeploymentPaused");
            sim.pause(false);
            sim.settle();
        },
    );
    assert_snapshot!(transcript, @"
    0:00 user    class b
    0:00 create  b4
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 3.
    0:00 taint   a1 a2 a3
    1:00 delete  a1
    1:10 create  b5
    1:11 user    pause
    3:11 user    resume
    3:11 delete  a2
    3:21 create  b6
    4:21 delete  a3
    4:31 event   RolloutComplete: Rolled to revision 2 in 4m 31s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_paused_pool_makes_no_set_and_still_heals() {
    let mut sim = Sim::pool(2, 1, 0).with_spec(json!({"paused": true}));
    sim.set_class("b");
    set_phase(&mut sim.server, "a1", "Failed");
    sim.settle();
    assert_eq!(sim.machines(), ["a2", "a3"]);
    assert_eq!(sim.server.all(Kind::Set).count(), 1);
}

#[test]
fn a_broken_machine_goes_first_and_uses_the_budget() {
    let mut sim = Sim::pool(5, 0, 2);
    set_phase(&mut sim.server, "a4", "Unknown");
    roll_to_b(&mut sim);
    assert_eq!(sim.transcript.lines("delete").next().unwrap().objects, ["a4", "a1"]);
}

#[test]
fn an_old_machine_that_is_lost_is_replaced_in_the_new_set() {
    let mut sim = Sim::pool(3, 1, 0);
    sim.set_class("b");
    sim.run_for(5);
    set_phase(&mut sim.server, "a3", "Failed");
    sim.settle();
    assert_eq!(sim.transcript.all("create"), ["b4", "b5", "b6"]);
}

#[test]
fn a_third_template_overtakes_the_second() {
    let transcript = with_every_crash(
        || Sim::pool(2, 1, 0),
        |sim| {
            sim.set_class("broken");
            sim.run_for(30);
            sim.set_class("c");
            sim.settle();
            assert_eq!(sim.machines(), ["c4", "c5"]);
        },
    );
    assert_snapshot!(transcript, @"
    0:00 user    class broken
    0:00 create  broken3
    0:00 event   RolloutStarted: Rolling to revision 2 (class broken). Machines to replace: 2.
    0:00 taint   a1 a2
    0:30 user    class c
    0:30 event   RolloutStarted: Rolling to revision 3 (class c). Machines to replace: 3.
    0:30 event   RolloutAbandoned: Left revision 2 unfinished. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    0:30 delete  broken3
    0:40 create  c4
    1:40 delete  a1
    1:50 create  c5
    2:50 delete  a2
    3:00 event   RolloutComplete: Rolled to revision 3 in 2m 30s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn machines_that_never_join_cost_no_old_one_and_miss_the_deadline() {
    let mut sim = Sim::pool(4, 3, 0).with_spec(json!({"progressDeadlineSeconds": 100}));
    sim.set_class("broken");
    sim.run_for(99);
    assert_eq!(sim.condition("Progressing")["status"], "True");
    sim.run_for(60);
    assert_eq!(sim.condition("Progressing")["reason"], "ProgressDeadlineExceeded");
    assert_eq!(sim.events("ProgressDeadlineExceeded").len(), 1);
    assert_eq!(sim.condition("Available")["status"], "True");
    assert!(sim.transcript.all("delete").is_empty());
}

#[test]
fn a_misspelt_class_costs_no_machine() {
    for strategy in ["RollingUpdate", "Recreate"] {
        let mut sim = Sim::pool(2, 0, 2).with_spec(json!({"strategy": {"type": strategy}}));
        sim.set_class("typo");
        sim.run_for(30);
        assert_eq!(sim.machines(), ["a1", "a2"]);
        assert_eq!(sim.waiting(), "MachineClass typo does not exist. Create it, or correct the template.");
    }
}

#[test]
fn the_status_never_shows_an_unfinished_rollout_as_done() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.set_class("b");
    sim.run_until(|sim| {
        if !sim.has_node("a2") {
            return true;
        }
        let status = &sim.web()["status"];
        if status["observedGeneration"] == sim.web()["metadata"]["generation"] {
            assert_ne!(sim.condition("Progressing")["reason"], "NewMachineSetAvailable");
            assert_ne!(status["updatedReplicas"], status["replicas"]);
        }
        false
    });
    sim.settle();
    for count in ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"] {
        assert_eq!(sim.web()["status"][count], 2, "{count}");
    }
    assert_eq!(
        (&sim.set("a")["spec"]["replicas"], &sim.set("b")["status"]["replicas"]),
        (&json!(0), &json!(2))
    );
    assert!(sim.condition("Waiting").is_null());
}

#[test]
fn only_the_newest_empty_sets_are_kept() {
    let mut sim = Sim::pool(1, 1, 0).with_spec(json!({"revisionHistoryLimit": 1}));
    for class in ["b", "c", "b"] {
        sim.set_class(class);
        sim.settle();
    }
    let revision = |set: &serde_json::Value| text(&set["metadata"]["annotations"][keys::REVISION]).to_owned();
    assert_eq!(sim.server.all(Kind::Set).count(), 2);
    assert_eq!([sim.set("c"), sim.set("b"), sim.web()].map(revision), ["3", "4", "4"]);
    assert_eq!(sim.set("b")["metadata"]["annotations"][keys::REVISION_HISTORY], "2");
}

#[test]
fn settings_reach_machines_without_a_rollout() {
    let mut sim = Sim::pool(2, 1, 0);
    let labels =
        |labels| json!({"spec": {"template": {"spec": {"nodeTemplate": {"metadata": {"labels": labels}}}}}});
    sim.edit(labels(json!({"old": "1"})));
    sim.edit(json!({"spec": {"minReadySeconds": 500, "template": {"spec": {"drainTimeout": "1h"}}}}));
    sim.settle();
    sim.edit(labels(json!({"old": null, "new": "1"})));
    sim.edit(json!({"spec": {"template": {"spec": {"drainTimeout": null}}}}));
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a2"]);
    assert_eq!(sim.set("a")["spec"]["minReadySeconds"], 500);
    let expected = json!({
        "class": {"kind": "MachineClass", "name": "a"},
        "nodeTemplate": {"metadata": {"labels": {"new": "1"}}},
        "providerID": "a1",
    });
    assert_eq!(sim.server.get(Kind::Machine, "a1").unwrap()["spec"], expected);
}

#[test]
fn a_name_that_is_taken_raises_the_collision_count() {
    let mut first = Sim::pool(1, 1, 0);
    first.set_class("b");
    first.settle();
    let taken = name(first.set("b"));

    let mut sim = Sim::pool(1, 1, 0);
    sim.server.create(Kind::Set, json!({"metadata": {"name": taken}}));
    roll_to_b(&mut sim);
    assert_ne!(name(sim.set("b")), taken);
    assert_eq!(sim.web()["status"]["collisionCount"], 1);
}

#[test]
fn failed_machines_are_replaced_while_the_new_set_is_refused() {
    let mut sim = Sim::pool(3, 1, 0);
    sim.faults.denied = Some(|write| (write.verb, write.kind) == (Verb::Create, Kind::Set));
    sim.set_class("b");
    sim.run_for(10);
    set_phase(&mut sim.server, "a1", "Failed");
    sim.run_for(300);
    assert_eq!(sim.machines().len(), 3, "{:?}", sim.machines());
}

#[test]
fn pausing_a_recreate_does_not_start_new_machines_beside_old_ones() {
    let mut sim = Sim::pool(3, 1, 0)
        .with(App::new("db", 1))
        .with_budget("db", "db", 0)
        .with_spec(json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}));
    sim.set_class("b");
    sim.run_for(60);
    assert!(sim.machines().is_empty() && sim.server.all(Kind::Machine).count() == 1);
    sim.pause(true);
    sim.run_for(10);
    assert!(sim.machines().is_empty(), "{:?} were created by the pause", sim.machines());
}

#[test]
fn a_second_change_of_template_is_no_scale_down() {
    let mut sim = Sim::pool(4, 1, 0);
    sim.set_class("b");
    sim.run_for(10);
    sim.set_class("misspelt");
    sim.run_for(100);
    assert_eq!((sim.machines().len(), sim.waits_for()), (5, "ClassMissing"));
}
