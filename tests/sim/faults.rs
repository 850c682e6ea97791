//! Watches that fail.

use landfall::model::Kind;
use serde_json::json;

use crate::model::Sim;

#[test]
fn a_watch_that_dies_in_silence_is_replaced_before_any_machine_is_made_twice() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.server.watches.remove(&Kind::Machine);
    sim.scale(3);
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a2", "a3"]);
    assert_eq!(sim.web()["status"]["readyReplicas"], 3);
}

#[test]
fn machines_that_cannot_be_listed_are_not_taken_for_gone() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.set_unreachable(Kind::Machine, true);
    sim.restart();
    let writes = sim.writes;
    sim.run_for(60);
    assert_eq!(sim.writes, writes);
}

#[test]
fn a_heartbeat_causes_no_pass() {
    let mut sim = Sim::pool(1, 1, 0);
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2031-01-01T00:00:00Z"});
    sim.server.merge(Kind::Node, "a1", &json!({"status": {"conditions": [ready]}}));
    let heartbeat = sim.server.watches.get_mut(&Kind::Node).unwrap().pop_front().unwrap();
    assert!(!sim.engine.observe(heartbeat, sim.server.now));
}
