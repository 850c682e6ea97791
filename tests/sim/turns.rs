use insta::assert_snapshot;
use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use crate::model::{App, Sim, deployment, is_deleting, name, with_every_crash};

fn with_policy(mut pool: Value, policy: &str) -> Value {
    pool["metadata"]["annotations"][keys::POLICY] = policy.into();
    pool
}

/// Workers a1 and a2, and control-plane machines a3 and a4 whose limits would let both go at once.
fn cluster(policy: &str) -> Sim {
    let mut sim = Sim::pool(2, 1, 0).with_pool(with_policy(deployment("masters", 2, 2, 2), policy));
    for node in ["a3", "a4"] {
        sim.label(node, "node-role.kubernetes.io/etcd", "");
    }
    sim.settle();
    sim.begin();
    sim
}

#[test]
fn the_control_plane_goes_first_and_one_machine_at_a_time() {
    let transcript = with_every_crash(
        || cluster("order: 9"),
        |sim| {
            sim.set_class("b");
            sim.set_class_of("masters", "c");
            sim.run_for(5);
            assert_eq!(sim.waiting(), "Waiting for its turn, behind pool masters.");
            assert_eq!(sim.tainted(), ["a1", "a2", "a3", "a4"]);
            sim.settle();
            assert_eq!(sim.transcript.all("create"), ["c5", "c6", "b7", "b8"]);
        },
    );
    assert_snapshot!(transcript, @"
    0:00 user    class b
    0:00 create  c5
    0:00 event   RolloutStarted: Rolling to revision 2 (class c). Machines to replace: 2.
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 2.
    0:00 taint   a3 a4 a1 a2
    1:00 delete  a3
    1:10 create  c6
    2:10 delete  a4
    2:20 create  b7
    2:20 event   RolloutComplete: Rolled to revision 2 in 2m 20s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    3:20 delete  a1
    3:30 create  b8
    4:30 delete  a2
    4:40 event   RolloutComplete: Rolled to revision 2 in 4m 40s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn workers_keep_waiting_while_the_control_planes_nodes_cannot_be_read() {
    let mut sim = cluster("");
    sim.set_class("b");
    sim.set_class_of("masters", "c");
    sim.run_for(5);
    sim.set_unreachable(Kind::Node, true);
    sim.restart();
    sim.run_for(5);
    assert_eq!(sim.transcript.all("create"), ["c5"]);
}

#[test]
fn a_failure_in_the_control_plane_holds_the_workers_until_a_person_has_looked() {
    for on_failure in ["Halt", "Rollback"] {
        let sim = cluster(&format!("{{gateTimeout: 1m, onFailure: {on_failure}}}"));
        let mut sim = sim.with(App::new("app", 8));
        sim.set_class("b");
        sim.set_class_of("masters", "sick");
        sim.run_for(600);
        assert_eq!((sim.waits_for(), sim.transcript.all("create")), ("Queued", vec!["sick5"]));

        sim.set_class_of("masters", "a");
        sim.annotate(Kind::Deployment, "masters", keys::RESUME, "now");
        sim.settle();
        assert_eq!(sim.machines(), ["a3", "a4", "b6", "b7"]);
    }
}

#[test]
fn pools_go_by_their_order_and_one_that_is_switched_off_holds_none() {
    let mut sim = Sim::pool(1, 1, 0)
        .with_pool(with_policy(deployment("early", 1, 1, 0), "order: -1"))
        .with_pool(with_policy(deployment("off", 1, 1, 0), "{order: -2, rolling: false}"));
    ["web", "early", "off"].iter().for_each(|pool| sim.set_class_of(pool, "b"));
    sim.settle();
    assert_eq!(sim.transcript.all("delete"), ["a2", "a1"]);
}

#[test]
fn zones_roll_at_once_by_default_and_one_at_a_time_under_a_limit() {
    let zones =
        || Sim::pool(1, 0, 0).with_pool(deployment("east", 1, 0, 0)).with_pool(deployment("west", 1, 0, 1));
    let most_down = |sim: &mut Sim| {
        ["web", "east", "west"].iter().for_each(|pool| sim.set_class_of(pool, "b"));
        let mut most = 0;
        sim.run_until(|sim| {
            most = most.max(sim.server.all(Kind::Machine).filter(|machine| is_deleting(machine)).count());
            !sim.server.all(Kind::Machine).any(|machine| name(machine).starts_with('a'))
        });
        sim.settle();
        most
    };
    assert_eq!(most_down(&mut zones()), 2);
    let limited = || zones().with_policy("default", json!({"maxPoolsDraining": 1}));
    assert_snapshot!(with_every_crash(limited, |sim| assert_eq!(most_down(sim), 1)), @"
    0:00 create  b4 b5
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 1.
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 1.
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 1.
    0:00 taint   a2 a1 a3
    1:00 delete  a2
    1:10 delete  a1
    1:10 event   RolloutComplete: Rolled to revision 2 in 1m 10s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    1:20 delete  a3
    1:20 event   RolloutComplete: Rolled to revision 2 in 1m 20s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    1:30 create  b6
    2:30 event   RolloutComplete: Rolled to revision 2 in 2m 30s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_pool_that_has_begun_keeps_its_turn() {
    let mut sim = Sim::pool(2, 0, 1)
        .with_pool(deployment("east", 1, 0, 1))
        .with_policy("default", json!({"maxPoolsDraining": 1}));
    sim.set_class("b");
    sim.run_for(20);
    sim.set_class_of("east", "b");
    sim.settle();
    assert_eq!(sim.transcript.all("delete"), ["a1", "a2", "a3"]);
    assert!(sim.transcript.lines("delete").last().unwrap().second >= 140, "the last new machine is up first");
}

#[test]
fn a_pool_waits_a_moment_for_the_taints_of_another_and_no_longer() {
    let mut sim = Sim::pool(2, 0, 1).with_pool(deployment("east", 2, 1, 0));
    sim.faults.denied = Some(|write| (write.kind, &*write.name) == (Kind::Node, "a4"));
    ["web", "east"].iter().for_each(|pool| sim.set_class_of(pool, "b"));
    sim.run_for(9);
    assert!(sim.transcript.all("delete").is_empty());
    sim.run_for(5);
    assert_eq!(sim.transcript.all("delete"), ["a1"]);
}

#[test]
fn a_landing_on_an_old_node_of_another_pool_counts_as_outdated() {
    let app = App { ignores_soft_taint: true, ..App::new("app", 2) };
    let mut sim = Sim::pool(1, 1, 0)
        .with_pool(deployment("east", 1, 1, 0))
        .with(app)
        .with_options(|it| it.move_ahead = false);
    sim.set_class_of("east", "broken");
    sim.set_class("b");
    sim.run_for(90);
    assert!(sim.events("RolloutComplete")[0].contains("on current nodes: 0, on outdated nodes: 1."));
}

#[test]
fn a_zone_that_rolls_itself_back_is_mended_first_and_the_next_does_not_try() {
    let policy = json!({"maxPoolsDraining": 1, "gateTimeout": "1m", "onFailure": "Rollback"});
    let sim = Sim::pool(2, 1, 0).with_pool(deployment("west", 2, 0, 1)).with(App::new("app", 8));
    let mut sim = sim.with_policy("default", policy);
    ["web", "west"].iter().for_each(|pool| sim.set_class_of(pool, "sick"));
    sim.run_for(600);
    assert_eq!((sim.machines(), sim.unready_pods()), (vec!["a1", "a2", "a3", "a4"], 0));
}
