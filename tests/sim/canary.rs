//! Machines that go first, and soak.

use insta::assert_snapshot;
use serde_json::json;

use crate::model::{Sim, set_phase, with_every_crash};

#[test]
fn canary_machines_soak_before_the_rest_go() {
    let prepare = || {
        Sim::pool(4, 3, 0)
            .with_policy("default", json!({"canarySize": "25%", "soakTime": "2m"}))
            .with_spec(json!({"progressDeadlineSeconds": 100}))
    };
    let transcript = with_every_crash(prepare, |sim| {
        sim.set_class("b");
        sim.run_for(180);
        assert_eq!((sim.waits_for(), sim.machines()), ("Soaking", vec!["a2", "a3", "a4", "b5"]));
        sim.settle();
    });
    assert_snapshot!(transcript, @"
    0:00 user    class b
    0:00 create  b5
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 4.
    0:00 taint   a1 a2 a3 a4
    1:00 delete  a1
    3:10 create  b6 b7 b8
    4:10 delete  a2 a3 a4
    4:20 event   RolloutComplete: Rolled to revision 2 in 4m 20s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_canary_that_falls_ill_starts_the_soak_anew() {
    let mut sim = Sim::pool(2, 1, 0).with_policy("default", json!({"soakTime": "2m"}));
    sim.set_class("b");
    sim.run_for(150);
    set_phase(&mut sim.server, "b3", "Unknown");
    sim.run_for(5);
    set_phase(&mut sim.server, "b3", "Running");
    sim.run_for(115);
    assert_eq!(sim.waits_for(), "Soaking");
}
