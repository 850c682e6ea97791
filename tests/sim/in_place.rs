//! Updates in place, with Gardener's sidecar and with hosts.

mod control_plane;

use landfall::api::keys;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{App, Sim, has_taint, set_phase, with_every_crash};

fn sidecar(replicas: usize, limits: serde_json::Value) -> Sim {
    Sim::pool(replicas, 1, 0)
        .with_spec(json!({"strategy": {"type": "InPlaceUpdate", "inPlaceUpdate": limits}}))
}

fn hosts(replicas: usize, unavailable: usize) -> Sim {
    Sim::hosts(replicas).with_spec(json!({"strategy": {"inPlaceUpdate": {"maxUnavailable": unavailable}}}))
}

fn finish(sim: &mut Sim, class: &str) {
    sim.settle();
    assert!(sim.versions().iter().all(|it| *it == class), "{:?}", sim.versions());
    assert_eq!(sim.condition("Progressing")["reason"], "NewMachineSetAvailable");
    assert_eq!(sim.set(class)["status"]["replicas"], sim.web()["spec"]["replicas"]);
}

#[test]
fn each_node_is_updated_and_its_machine_changes_sets() {
    let story = |sim: &mut Sim| {
        sim.set_class("b");
        finish(sim, "b");
        assert_eq!((sim.machines(), sim.cordoned()), (vec!["a1", "a2", "a3"], vec![]));
    };
    let prepare = || sidecar(3, json!({"maxUnavailable": 1})).with(App::new("shop", 3));
    insta::assert_snapshot!(with_every_crash(prepare, story), @"
    0:00 user    class b
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to update: 3.
    0:00 taint   a1 a2 a3
    0:00 select  a1 to b
    0:34 finish  a1
    0:34 untaint a1
    0:34 evict   1 from a3
    0:39 select  a3 to b
    0:39 evict   2 from a2
    1:09 finish  a3
    1:09 untaint a3
    1:09 select  a2 to b
    1:39 finish  a2
    1:39 untaint a2
    1:40 event   RolloutComplete: Rolled to revision 2 in 1m 40s. Evictions: 4. Replacements on current nodes: 3, on outdated nodes: 1. Pods moved more than once: 1.
    ");
}

#[test]
fn the_surge_makes_new_machines_and_as_many_old_ones_go() {
    let story = |sim: &mut Sim| {
        sim.set_class("b");
        finish(sim, "b");
    };
    insta::assert_snapshot!(with_every_crash(|| sidecar(3, json!({"maxSurge": 1, "maxUnavailable": 0})), story), @"
    0:00 user    class b
    0:00 create  b4
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to update: 3.
    0:00 taint   a1 a2 a3
    1:00 select  a1 to b
    1:30 finish  a1
    1:30 untaint a1
    1:30 select  a2 to b
    2:00 finish  a2
    2:00 untaint a2
    2:00 delete  a3
    2:10 event   RolloutComplete: Rolled to revision 2 in 2m 10s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn under_manual_orchestration_only_the_operator_selects() {
    for mut sim in [Sim::pool(2, 1, 0), Sim::hosts(2)] {
        sim.edit(json!({"spec": {"strategy": {"type": "InPlaceUpdate", "inPlaceUpdate": {"orchestrationType": "Manual", "maxSurge": 1}}}}));
        sim.set_class("b");
        sim.run_for(100);
        assert_eq!((sim.versions(), sim.tainted()), (vec!["a", "a"], vec!["a1", "a2"]));
        assert_eq!(
            (sim.waits_for(), &sim.condition("Progressing")["status"]),
            ("AwaitingSelection", &json!("True"))
        );

        sim.label("a2", keys::SELECTED_FOR_UPDATE, "true");
        sim.run_for(100);
        assert_eq!((sim.versions(), sim.tainted(), sim.cordoned()), (vec!["a", "b"], vec!["a1"], vec![]));
        sim.label("a1", keys::SELECTED_FOR_UPDATE, "true");
        finish(&mut sim, "b");
    }
}

#[test]
fn scaling_in_mid_rollout_adds_new_machines_and_takes_old_ones() {
    let mut sim = sidecar(4, json!({"maxUnavailable": 1}));
    sim.set_class("b");
    sim.run_for(40);
    sim.scale(5);
    sim.run_for(65);
    sim.scale(4);
    finish(&mut sim, "b");
    insta::assert_snapshot!(sim.transcript, @"
    0:00 user    class b
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to update: 4.
    0:00 taint   a1 a2 a3 a4
    0:00 select  a1 to b
    0:30 finish  a1
    0:30 untaint a1
    0:30 select  a2 to b
    0:40 user    replicas 5
    0:40 create  b5
    1:00 finish  a2
    1:00 untaint a2
    1:40 select  a3 to b
    1:45 user    replicas 4
    1:45 delete  a3
    1:45 select  a4 to b
    2:15 finish  a4
    2:15 untaint a4
    2:16 event   RolloutComplete: Rolled to revision 2 in 2m 16s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn a_pause_lets_the_node_in_progress_finish_and_starts_no_other() {
    let mut sim = hosts(3, 1);
    sim.set_class("b");
    sim.run_for(10);
    sim.pause(true);
    sim.run_for(100);
    assert_eq!((sim.versions(), sim.cordoned()), (vec!["b", "a", "a"], vec![]));
    sim.pause(false);
    finish(&mut sim, "b");
}

#[test]
fn a_rollback_undoes_the_nodes_that_were_changed_and_no_other() {
    let story = |sim: &mut Sim| {
        sim.set_class("b");
        sim.run_until(|sim| sim.versions() == ["b", "half", "a"]);
        sim.roll_back_to("previous");
        finish(sim, "a");
        assert!(!sim.transcript.all("select").contains(&"a3 to a"));
    };
    with_every_crash(|| sidecar(3, json!({})), story);
    insta::assert_snapshot!(with_every_crash(|| hosts(3, 1), story), @r#"
    0:00 user    class b
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to update: 3.
    0:00 taint   a1 a2 a3
    0:00 select  a1 to b
    0:30 finish  a1
    0:30 untaint a1
    0:30 select  a2 to b
    0:31 user    roll back to "previous"
    0:31 event   DeploymentRollback: Rolled back to revision 1 (class a).
    0:31 untaint a3
    0:31 event   RolloutStarted: Rolling to revision 3 (class a). Machines to update: 2.
    0:31 event   RolloutAbandoned: Left revision 2 unfinished. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    0:31 taint   a1
    1:00 finish  a2
    1:00 select  a1 to a
    1:30 finish  a1
    1:30 untaint a1
    1:30 select  a2 to a
    2:00 finish  a2
    2:00 untaint a2
    2:01 event   RolloutComplete: Rolled to revision 3 in 1m 30s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    "#);
}

#[test]
fn a_rollback_frees_a_host_whose_drain_is_blocked() {
    let mut sim = hosts(1, 1).with(App::new("db", 1)).with_budget("db", "db", 0);
    sim.set_class("b");
    sim.run_until(|sim| sim.waits_for() == "DrainBlocked");
    assert!(sim.waiting().contains("default/db"), "{}", sim.waiting());
    assert_eq!(sim.cordoned(), ["a1"]);
    sim.roll_back_to("previous");
    finish(&mut sim, "a");
    assert_eq!((sim.cordoned(), sim.transcript.all("select")), (vec![], vec!["a1 to b"]));
}

#[test]
fn the_window_is_a_tenth_by_default_at_least_one_and_at_most_fifty() {
    for (mut sim, window) in [(Sim::hosts(3), 1), (Sim::hosts(29), 2), (hosts(60, 55), 50)] {
        sim.set_class("b");
        sim.run_for(10);
        assert_eq!(sim.cordoned().len(), window);
    }
}

#[test]
fn a_policy_sets_the_window_but_gives_hosts_no_surge() {
    let mut sim = Sim::hosts(4).with_policy("default", json!({"maxSurge": 2, "maxUnavailable": 0}));
    sim.set_class("b");
    sim.run_for(10);
    assert_eq!((sim.cordoned().len(), sim.machines().len()), (1, 4));
}

#[test]
fn the_next_node_starts_when_any_one_finishes() {
    let mut sim = hosts(4, 2);
    sim.label("a1", "update-seconds", "100");
    sim.set_class("b");
    finish(&mut sim, "b");
    insta::assert_snapshot!(sim.transcript, @"
    0:00 user    class b
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to update: 4.
    0:00 taint   a1 a2 a3 a4
    0:00 select  a1 to b, a2 to b
    0:30 finish  a2
    0:30 untaint a2
    0:30 select  a3 to b
    1:00 finish  a3
    1:00 untaint a3
    1:00 select  a4 to b
    1:30 finish  a4
    1:30 untaint a4
    1:40 finish  a1
    1:40 untaint a1
    1:41 event   RolloutComplete: Rolled to revision 2 in 1m 41s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn unreachable_nodes_shrink_the_window_and_are_named_when_they_fill_it() {
    let mut sim = hosts(20, 10);
    let nodes: Vec<_> = (1..=10).map(|number| format!("a{number}")).collect();
    nodes[..3].iter().for_each(|node| sim.set_ready(node, "Unknown"));
    sim.set_class("b");
    sim.run_for(10);
    assert_eq!(sim.cordoned().len(), 7);

    let mut sim = hosts(20, 10);
    nodes.iter().for_each(|node| sim.set_ready(node, "Unknown"));
    sim.set_class("b");
    sim.run_for(60);
    assert_eq!((sim.cordoned().len(), sim.waits_for()), (0, "NodesUnreachable"));
    assert!(nodes.iter().all(|node| sim.waiting().contains(node)), "{}", sim.waiting());
    nodes.iter().for_each(|node| sim.set_ready(node, "True"));
    finish(&mut sim, "b");
}

#[test]
fn nodes_that_are_reachable_and_not_ready_go_first() {
    let mut sim = hosts(3, 1);
    sim.set_ready("a3", "False");
    sim.set_class("b");
    sim.run_for(10);
    assert_eq!(sim.cordoned(), ["a3"]);
}

#[test]
fn failures_keep_their_places_and_stop_the_rollout_until_it_is_rolled_back() {
    let story = |sim: &mut Sim| {
        sim.set_class("broken");
        sim.run_for(120);
        assert_eq!((sim.versions(), sim.cordoned()), (vec!["half", "half", "a", "a"], vec!["a1", "a2"]));
        assert_eq!(sim.condition("Progressing")["reason"], "InPlaceUpdateFailed");
        sim.roll_back_to("previous");
        finish(sim, "a");
        assert!(sim.cordoned().is_empty());
    };
    with_every_crash(|| sidecar(4, json!({"maxUnavailable": 2})), story);
    insta::assert_snapshot!(with_every_crash(|| hosts(4, 2), story), @r#"
    0:00 user    class broken
    0:00 event   RolloutStarted: Rolling to revision 2 (class broken). Machines to update: 4.
    0:00 taint   a1 a2 a3 a4
    0:00 select  a1 to broken, a2 to broken
    0:30 event   UpdatesFailed: The update has failed on a1, a2. A failed node stays cordoned. Mend it and run `landfall retry`, or roll back.
    2:00 user    roll back to "previous"
    2:00 event   DeploymentRollback: Rolled back to revision 1 (class a).
    2:00 select  a1 to a, a2 to a
    2:00 untaint a3 a4
    2:00 event   RolloutStarted: Rolling to revision 3 (class a). Machines to update: 2.
    2:00 event   RolloutAbandoned: Left revision 2 unfinished. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    2:30 untaint a1 a2
    2:30 finish  a1 a2
    2:31 event   RolloutComplete: Rolled to revision 3 in 31s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    "#);
}

#[test]
fn a_rollout_that_ends_with_a_failed_node_is_no_success_and_can_be_retried() {
    for mut sim in [hosts(4, 2), sidecar(4, json!({"maxUnavailable": 2}))] {
        sim.label("a2", "cursed", "yes");
        sim.set_class("b");
        sim.run_for(300);
        assert_eq!(sim.versions(), ["b", "half", "b", "b"]);
        assert_eq!(sim.condition("Progressing")["status"], "False");
        assert_eq!(sim.web()["status"]["conditions"].to_string().matches("a2").count(), 1);
        assert!(sim.events("RolloutComplete").is_empty());

        sim.retry();
        sim.run_for(300);
        assert_eq!(sim.transcript.all("select").iter().filter(|it| **it == "a2 to b").count(), 2);
        sim.label("a2", "cursed", "");
        sim.retry();
        finish(&mut sim, "b");
    }
}

#[test]
fn a_rollback_of_failed_nodes_waits_for_no_window_and_a_policy_can_start_it() {
    let windows = json!([{"schedule": "0 0 * * *", "duration": "20s"}]);
    let mut sim = hosts(3, 1).with_policy("default", json!({"onFailure": "Rollback"}));
    sim.set_class("broken");
    sim.run_for(5);
    sim.run_until(|sim| !sim.events("AutomaticRollback").is_empty());
    finish(&mut sim, "a");

    let mut sim = hosts(3, 1);
    sim.set_class("broken");
    sim.run_for(60);
    sim.server.create(Kind::Policy, json!({"metadata": {"name": "default"}, "spec": {"windows": windows}}));
    sim.roll_back_to("previous");
    finish(&mut sim, "a");
}

#[test]
fn a_host_that_joins_on_an_old_version_waits_its_turn() {
    let mut sim = hosts(2, 1);
    sim.set_class("b");
    finish(&mut sim, "b");
    sim.begin();
    sim.scale(4);
    finish(&mut sim, "b");
    insta::assert_snapshot!(sim.transcript, @"
    0:00 user    replicas 4
    0:00 create  b3 b4
    0:01 event   RolloutStarted: Rolling to revision 2 (class b). Machines to update: 2.
    1:00 taint   b3 b4
    1:00 select  b3 to b
    1:30 untaint b3
    1:30 finish  b3
    1:30 select  b4 to b
    2:00 untaint b4
    2:00 finish  b4
    2:01 event   RolloutComplete: Rolled to revision 2 in 2m. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn an_administrators_cordon_outlasts_the_update() {
    let mut sim = hosts(2, 1);
    sim.server.merge(
        Kind::Node,
        "a1",
        &json!({"metadata": {"labels": {"cordoned-by": "admin"}}, "spec": {"unschedulable": true}}),
    );
    sim.set_class("b");
    finish(&mut sim, "b");
    assert_eq!(sim.cordoned(), ["a1"]);
}

#[test]
fn only_a_node_under_gardener_gets_the_critical_components_taint_and_the_next_waits_for_it() {
    let mut sim = sidecar(2, json!({}));
    sim.label("a1", keys::GARDENER_POOL, "web");
    sim.set_class("b");
    sim.run_for(100);
    let is_tainted = |sim: &Sim, node| {
        has_taint(sim.server.get(Kind::Node, node).unwrap(), keys::CRITICAL_COMPONENTS_NOT_READY)
    };
    assert!(is_tainted(&sim, "a1"));
    assert_eq!(sim.versions(), ["b", "a"]);
    sim.server.merge(Kind::Node, "a1", &json!({"spec": {"taints": []}}));
    finish(&mut sim, "b");
    assert!(!is_tainted(&sim, "a2"));
}

#[test]
fn with_the_drain_off_no_pod_moves() {
    let mut sim = hosts(3, 1)
        .with(App::new("db", 6))
        .with_budget("db", "db", 0)
        .with_policy("default", json!({"drain": false}));
    let pods = sim.server.list(Kind::Pod);
    sim.set_class("b");
    finish(&mut sim, "b");
    assert_eq!(sim.server.list(Kind::Pod), pods);
    assert!(sim.events("DrainWillBlock").is_empty());
}

#[test]
fn an_update_that_leaves_nodes_ready_and_useless_halts_and_replaces_nothing() {
    let mut sim = hosts(5, 1).with(App::new("shop", 10)).with(App::new("mail", 10));
    sim.set_class("sick");
    sim.run_until(|sim| sim.waits_for() == "Halted");
    sim.run_for(100);
    assert!(sim.versions().iter().filter(|it| **it == "sick").count() <= 2, "{:?}", sim.versions());
    assert!(sim.transcript.all("create").is_empty() && sim.transcript.all("delete").is_empty());
    sim.roll_back_to("previous");
    finish(&mut sim, "a");
}

#[test]
fn a_machine_that_the_sidecar_gives_up_on_is_named() {
    let mut sim = sidecar(2, json!({}));
    sim.label("a1", "update-seconds", "200");
    sim.set_class("b");
    sim.run_for(60);
    set_phase(&mut sim.server, "a1", "InPlaceUpdateFailed");
    sim.run_for(5);
    assert_eq!(sim.waits_for(), "UpdatesFailed");
    finish(&mut sim, "b");
}

#[test]
fn hosts_refuse_a_strategy_that_would_replace_them() {
    let mut sim = hosts(2, 1);
    sim.edit(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    sim.set_class("b");
    sim.run_for(60);
    assert_eq!(
        sim.events("InvalidSpec"),
        ["spec.strategy.type is invalid: hosts cannot be replaced; use InPlaceUpdate"]
    );
    assert_eq!(sim.machines(), ["a1", "a2"]);
}

#[test]
fn a_change_of_strategy_in_mid_rollout_leaves_no_mark() {
    let mut sim = sidecar(3, json!({}));
    sim.set_class("b");
    sim.run_for(10);
    sim.edit(json!({"spec": {"strategy": {"type": "RollingUpdate"}}}));
    finish(&mut sim, "b");
}

#[test]
fn a_window_full_of_failed_and_unreachable_nodes_is_a_stop_that_names_both() {
    let mut sim = hosts(4, 2);
    sim.set_ready("a4", "Unknown");
    sim.set_class("broken");
    sim.run_for(100);
    assert_eq!(sim.condition("Progressing")["reason"], "InPlaceUpdateFailed");
    assert!(
        sim.waiting().contains("failed on a1.") && sim.waiting().contains("down: a4."),
        "{}",
        sim.waiting()
    );
}

#[test]
fn a_template_is_not_rolled_back_for_the_failures_of_the_one_before() {
    let mut sim = hosts(2, 1);
    sim.set_class("broken");
    sim.run_for(60);
    sim.edit(json!({
        "metadata": {"annotations": {keys::POLICY: "onFailure: Rollback"}},
        "spec": {"template": {"spec": {"class": {"name": "late"}}}},
    }));
    sim.run_for(10);
    sim.server.create(Kind::Class, json!({"metadata": {"name": "late"}}));
    finish(&mut sim, "late");
}

#[test]
fn a_failed_node_is_replaced_once_the_pool_no_longer_updates_in_place() {
    let mut sim = sidecar(2, json!({}));
    sim.label("a1", "cursed", "yes");
    sim.set_class("b");
    sim.run_for(60);
    sim.edit(json!({"spec": {"strategy": {"type": "RollingUpdate"}}}));
    finish(&mut sim, "b");
}

#[test]
fn a_node_that_the_sidecar_is_draining_stays_selected_when_its_machine_is_released() {
    let mut sim = sidecar(1, json!({})).with(App::new("db", 1)).with_budget("db", "db", 0);
    sim.set_class("b");
    sim.run_until(|sim| sim.cordoned() == ["a1"]);
    sim.server.merge(Kind::Machine, "a1", &json!({"metadata": {"labels": {"name": "debug"}}}));
    sim.run_for(5);
    assert!(sim.tainted().is_empty());
    assert!(crate::model::is_selected(sim.server.get(Kind::Node, "a1").unwrap()));
}

#[test]
fn fewer_replicas_alone_release_no_host() {
    let mut sim = hosts(2, 1);
    sim.set_class("b");
    sim.run_for(10);
    for replicas in [1, 0] {
        sim.scale(replicas);
        sim.run_for(5);
    }
    finish(&mut sim, "b");
    assert_eq!(sim.machines(), ["a1", "a2"]);
}
