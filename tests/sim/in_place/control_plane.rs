//! Control-plane nodes go first, and one at a time.

use landfall::api::keys;
use landfall::model::Kind;
use serde_json::json;

use super::{finish, hosts, sidecar};
use crate::model::{deployment, node};

const CONTROL_PLANE: &str = keys::CONTROL_PLANE_ROLES[0];

#[test]
fn in_a_mixed_pool_the_control_plane_goes_first_and_singly() {
    let mut sim = hosts(5, 3);
    ["a4", "a5"].iter().for_each(|node| sim.label(node, CONTROL_PLANE, ""));
    sim.set_class("b");
    finish(&mut sim, "b");
    insta::assert_snapshot!(sim.transcript, @"
    0:00 user    class b
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to update: 5.
    0:00 taint   a1 a2 a3 a4 a5
    0:00 select  a4 to b
    0:30 finish  a4
    0:30 untaint a4
    0:30 select  a5 to b
    1:00 finish  a5
    1:00 untaint a5
    1:00 select  a1 to b, a2 to b, a3 to b
    1:30 finish  a1
    1:30 untaint a1
    1:30 finish  a2
    1:30 untaint a2
    1:30 finish  a3
    1:30 untaint a3
    1:31 event   RolloutComplete: Rolled to revision 2 in 1m 31s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_failure_in_the_control_plane_stops_every_pool() {
    let mut sim = hosts(3, 3).with_pool(deployment("workers", 1, 1, 0));
    sim.label("a2", CONTROL_PLANE, "");
    sim.label("a2", "cursed", "yes");
    sim.set_class("b");
    sim.set_class_of("workers", "b");
    sim.run_for(300);
    assert_eq!(sim.versions(), ["a", "half", "a", "a"]);
    assert_eq!(sim.condition("Progressing")["reason"], "InPlaceUpdateFailed");
}

#[test]
fn a_control_plane_node_waits_while_a_peer_in_no_pool_is_down() {
    let mut sim = hosts(1, 1);
    sim.server.create(Kind::Node, node("peer", "b"));
    ["a1", "peer"].iter().for_each(|node| sim.label(node, CONTROL_PLANE, ""));
    sim.set_ready("peer", "False");
    sim.set_class("b");
    sim.run_for(60);
    assert_eq!(
        sim.waiting(),
        "No control-plane node is updated while another is not ready or is being updated: peer."
    );
    sim.set_ready("peer", "True");
    finish(&mut sim, "b");
}

#[test]
fn after_a_new_template_the_control_plane_goes_before_the_workers_that_had_failed() {
    let mut sim = hosts(3, 1);
    sim.label("a3", CONTROL_PLANE, "");
    sim.label("a1", "cursed", "yes");
    sim.set_class("b");
    sim.run_for(100);
    sim.label("a1", "cursed", "");
    sim.set_class("c");
    finish(&mut sim, "c");
    assert_eq!(sim.transcript.all("select"), ["a3 to b", "a1 to b", "a3 to c", "a1 to c", "a2 to c"]);
}

#[test]
fn a_control_plane_pool_with_a_failed_node_keeps_its_turn_for_the_fix() {
    let mut sim = hosts(1, 1);
    let web = json!({"metadata": {"name": "web"}, "spec": sim.web()["spec"]});
    sim = sim.with_pool(serde_json::from_str(&web.to_string().replace("web", "etcd")).unwrap());
    ["a1", "a2"].iter().for_each(|node| sim.label(node, CONTROL_PLANE, ""));
    sim.set_class("broken");
    sim.run_for(5);
    sim.set_class_of("etcd", "b");
    sim.run_for(100);
    assert_eq!(sim.versions(), ["half", "a"]);
    sim.set_class("b");
    sim.settle();
    assert_eq!(sim.versions(), ["b", "b"]);
}

#[test]
fn the_surge_never_takes_two_control_plane_machines_at_once() {
    let mut sim = sidecar(2, json!({"maxSurge": 2, "maxUnavailable": 0}));
    ["a1", "a2"].iter().for_each(|node| sim.label(node, CONTROL_PLANE, ""));
    sim.set_class("b");
    finish(&mut sim, "b");
    assert_eq!(Vec::from_iter(sim.transcript.lines("delete").map(|line| line.second)), [60, 70]);
}

#[test]
fn a_worker_that_leaves_the_control_plane_no_room_is_named() {
    let mut sim = hosts(2, 1);
    sim.label("a1", CONTROL_PLANE, "");
    sim.set_ready("a2", "False");
    sim.set_class("b");
    sim.run_for(10);
    assert_eq!((sim.cordoned().len(), sim.waits_for()), (0, "NodesUnreachable"));
    assert!(sim.waiting().contains("a2"), "{}", sim.waiting());
}

#[test]
fn a_rollback_mends_a_failed_worker_before_it_takes_the_control_plane_down() {
    let mut sim = hosts(2, 1);
    sim.label("a1", CONTROL_PLANE, "");
    sim.label("a2", "cursed", "yes");
    sim.set_class("b");
    sim.run_until(|sim| sim.waits_for() == "UpdatesFailed");
    sim.label("a2", "cursed", "");
    sim.roll_back_to("previous");
    sim.run_for(10);
    assert_eq!(sim.cordoned(), ["a2"]);
    finish(&mut sim, "a");
}
