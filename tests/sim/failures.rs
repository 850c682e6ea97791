//! New machines that fail, and the budget for them.

use insta::assert_snapshot;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{Sim, set_phase, with_every_crash};

fn fail_each_new_machine(sim: &mut Sim, seconds: usize) {
    for _ in 0..seconds / 20 {
        sim.run_for(20);
        for machine in sim
            .machines()
            .into_iter()
            .filter(|it| it.starts_with("broken"))
            .map(String::from)
            .collect::<Vec<_>>()
        {
            set_phase(&mut sim.server, &machine, "Failed");
        }
    }
}

#[test]
fn machines_that_fail_are_retried_ever_more_slowly_until_their_budget_is_spent() {
    let transcript = with_every_crash(
        || Sim::pool(2, 1, 0),
        |sim| {
            sim.set_class("broken");
            fail_each_new_machine(sim, 300);
            assert_eq!((sim.waits_for(), sim.machines()), ("Halted", vec!["a1", "a2"]));
            assert!(sim.waiting().contains("failed: broken3, broken4, broken5."), "{}", sim.waiting());
            sim.resume();
            sim.run_for(2);
            sim.set_class("a");
            sim.settle();
        },
    );
    assert_snapshot!(transcript, @"
    0:00 user    class broken
    0:00 create  broken3
    0:00 event   RolloutStarted: Rolling to revision 2 (class broken). Machines to replace: 2.
    0:00 taint   a1 a2
    0:20 event   MachinesFailed: New machines have failed: broken3. The next is tried at 2030-01-01T00:01:54Z.
    0:20 delete  broken3
    0:51 create  broken4
    1:00 event   MachinesFailed: New machines have failed: broken3, broken4. The next is tried at 2030-01-01T00:03:04Z.
    1:00 delete  broken4
    2:01 create  broken5
    2:20 event   RolloutHalted: The rollout has halted since 2030-01-01T00:03:24Z: too many new machines have failed: broken3, broken4, broken5. Roll back, change the template, or run `landfall resume` to go on regardless.
    2:20 delete  broken5
    2:20 untaint a1 a2
    5:00 user    landfall resume
    5:00 event   RolloutResumed: The halt has ended: it was resumed.
    5:00 create  broken6
    5:00 taint   a1 a2
    5:02 user    class a
    5:02 untaint a1 a2
    5:02 event   RolloutAbandoned: Left revision 2 unfinished. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0. Failed machines: broken3, broken4, broken5.
    5:02 event   RolloutStarted: Rolling to revision 3 (class a). Machines to replace: 1.
    5:02 delete  broken6
    5:12 event   RolloutComplete: Rolled to revision 3 in 10s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_halted_rollout_still_reports_its_deadline() {
    let mut sim = Sim::pool(4, 3, 0).with_spec(json!({"progressDeadlineSeconds": 100}));
    sim.set_class("broken");
    fail_each_new_machine(&mut sim, 300);
    assert_eq!(
        (sim.waits_for(), &sim.condition("Progressing")["reason"]),
        ("Halted", &json!("ProgressDeadlineExceeded"))
    );
    assert_eq!(sim.events("ProgressDeadlineExceeded").len(), 1);
}

#[test]
fn a_lack_of_quota_spends_no_failure_budget() {
    let mut sim = Sim::pool(1, 1, 0).with_policy("default", json!({"failureBudget": 1}));
    sim.set_class("broken");
    sim.run_for(5);
    let status = json!({"currentStatus": {"phase": "Failed"}, "lastOperation": {"state": "Failed", "errorCode": "ResourceExhausted"}});
    sim.server.merge(Kind::Machine, "broken2", &json!({"status": status}));
    sim.run_for(15);
    assert_eq!(sim.machines(), ["a1", "broken3"]);
}

#[test]
fn the_loss_of_a_new_machine_that_has_served_spends_no_failure_budget() {
    let mut sim = Sim::pool(2, 1, 0).with_policy("default", json!({"failureBudget": 1, "soakTime": "1h"}));
    sim.set_class("b");
    sim.run_for(1900);
    let status = json!({"currentStatus": {"phase": "Failed"}, "lastOperation": {"state": "Failed", "type": "HealthCheck"}});
    sim.server.merge(Kind::Machine, "b3", &json!({"status": status}));
    sim.run_for(15);
    assert_eq!(sim.machines(), ["a2", "b4"]);
}
