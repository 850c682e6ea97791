use insta::assert_snapshot;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{App, Sim, name, with_every_crash};

fn with_a_pod_that_may_never_go(machines: usize) -> Sim {
    Sim::pool(machines, 1, 0).with(App::new("db", 1)).with_budget("db", "db", 0)
}

#[test]
fn a_budget_that_allows_nothing_is_named_before_the_drain_and_its_machine_goes_last() {
    let transcript = with_every_crash(
        || with_a_pod_that_may_never_go(2),
        |sim| {
            sim.set_class("b");
            sim.run_for(300);
            assert_eq!(sim.condition("Waiting")["reason"], "DrainBlocked");
            assert_ne!(sim.condition("Progressing")["reason"], "NewMachineSetAvailable");
            sim.server.remove(Kind::Budget, "db");
            sim.settle();
            assert!(sim.condition("Waiting").is_null());
        },
    );
    assert_snapshot!(transcript, @"
    0:00 user    class b
    0:00 create  b3
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 2.
    0:00 taint   a1 a2
    0:00 event   DrainWillBlock: The drain of a1 will block: pod default/db-01 is held by budget default/db, which needs 1 healthy pods and so can never allow an eviction. Add a replica or relax the budget.
    1:00 delete  a2
    1:10 create  b4
    2:10 delete  a1
    2:11 event   DrainBlocked: Draining a1 since 2030-01-01T00:03:28Z: pod default/db-01 is held by budget default/db, which needs 1 healthy pods and so can never allow an eviction. Add a replica or relax the budget.
    5:12 event   RolloutComplete: Rolled to revision 2 in 5m 12s. Evictions: 1. Replacements on current nodes: 1, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn the_warning_comes_first_even_when_the_machine_could_go_at_once() {
    let mut sim = with_a_pod_that_may_never_go(1).with_spec(json!({"strategy": {"type": "Recreate"}}));
    sim.set_class("b");
    sim.run_for(5);
    let transcript = sim.transcript.to_string();
    assert!(
        transcript.find("DrainWillBlock").unwrap() < transcript.find("delete  a1").unwrap(),
        "{transcript}"
    );
}

#[test]
fn many_blocked_machines_are_all_drained_in_their_turn() {
    let mut sim =
        Sim::pool(8, 8, 0).with(App::new("db", 8)).with(App::new("free", 8)).with_budget("db", "db", 0);
    sim.set_class("b");
    sim.run_for(80);
    assert_eq!(sim.transcript.all("delete").len(), 8);
    assert!(sim.waiting().ends_with("And 3 more."), "{}", sim.waiting());
}

#[test]
fn two_budgets_on_one_pod_are_both_named() {
    let mut sim =
        Sim::pool(1, 1, 0).with(App::new("db", 2)).with_budget("one", "db", 1).with_budget("two", "db", 1);
    sim.set_class("b");
    sim.run_for(5);
    assert_snapshot!(sim.events("DrainWillBlock").join("\n"), @"The drain of a1 will block: pod default/db-01 has more than one budget (default/one, default/two), so Kubernetes refuses to evict it. Leave it with one.");
    sim.run_for(100);
    assert!(sim.waiting().contains("(default/one, default/two)") && sim.transcript.all("evict").is_empty());
}

#[test]
fn a_blocked_scale_down_is_explained_too() {
    let mut sim = with_a_pod_that_may_never_go(2);
    sim.scale(1);
    sim.run_for(30);
    assert_snapshot!(sim.waiting(), @"Draining a1 since 2030-01-01T00:01:18Z: pod default/db-01 is held by budget default/db, which needs 1 healthy pods and so can never allow an eviction. Add a replica or relax the budget.");
    let writes = sim.writes;
    sim.run_for(600);
    assert_eq!(sim.writes, writes, "a wait that does not change is not written again");
}

#[test]
fn a_finalizer_that_holds_a_pod_is_named() {
    let mut sim = Sim::pool(1, 1, 0).with(App::new("app", 1));
    let pod = name(&sim.server.list(Kind::Pod)[0]).to_owned();
    sim.server.merge(Kind::Pod, &pod, &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    sim.set_class("b");
    sim.run_for(90);
    assert_snapshot!(sim.waiting(), @"Draining a1 since 2030-01-01T00:02:14Z: pod default/app-01 has been deleted, but a finalizer holds it (example.com/hold). Check the controller that owns the finalizer.");
}

#[test]
fn the_providers_error_is_shown() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.set_class("broken");
    sim.run_for(5);
    let operation = json!({"state": "Failed", "description": "Out of quota.", "lastUpdateTime": "2030-01-01T00:00:00.5Z"});
    sim.server.merge(Kind::Machine, "broken2", &json!({"status": {"lastOperation": operation}}));
    sim.run_for(5);
    assert_eq!(sim.waiting(), "The provider reports a failure on machine broken2: Out of quota.");
    assert_eq!(sim.web()["status"]["failedMachines"][0]["ownerRef"], name(sim.set("broken")));
    let writes = sim.writes;
    sim.run_for(60);
    assert_eq!(sim.writes, writes);
}
