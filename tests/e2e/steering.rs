//! The soft taint, and the marks of others beside it.

use landfall::api::keys;

use crate::rig::*;
use crate::stage::*;

#[test]
fn each_pod_moves_once_and_the_closing_event_counts_it() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 6));
    stage.bring_up(workload("shop", 30));
    let start = stage.guard("web");

    stage.roll("web", "b");
    stage.until_complete("web", "b");
    let end = stage.until("shop runs", |now| now.runs("shop", 30));

    let history = stage.since(&start);
    assert!(only_tainted(&history.before_first(|change| change.evicts() || change.retires()), "a"));
    assert_eq!(history.count(Change::evicts), 30);
    assert!(history.all(Change::lands).iter().all(|pod| end.get(NODE, pod.node()).is_some()));
    assert_says(
        &stage.until_event("web", "RolloutComplete"),
        &["Evictions: 30.", "on current nodes: 30,", "on outdated nodes: 0.", "more than once: 0."],
    );
}

#[test]
fn pods_run_on_old_nodes_while_new_ones_are_slow_to_join() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.let_join("b", false);
    let start = stage.guard("web");
    stage.roll("web", "b");
    stage.until("the old nodes are tainted", |now| only_tainted(now, "a"));

    stage.scale(WORKLOAD, "shop", 20);

    stage.until("the extra pods run", |now| now.runs("shop", 20));
    stage.let_join("b", true);
    stage.until_complete("web", "b");
    stage.since(&start).assert_always("only a node that is being drained is cordoned", |state| {
        cordoned(state).iter().all(|node| state.get(MACHINE, node).is_some_and(Object::is_deleting))
    });
}

#[test]
fn an_old_node_that_joins_late_is_tainted() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 2));
    stage.let_join("a", false);
    stage.let_join("b", false);
    stage.scale(POOL, "web", 3);
    stage.until("a third old machine boots", |now| now.of_class(MACHINE, "a").len() == 3);
    stage.roll("web", "b");
    stage.until("the old nodes are tainted", |now| only_tainted(now, "a"));

    stage.let_join("a", true);

    stage.until("the late node is tainted too", |now| {
        now.of_class(NODE, "a").len() == 3 && only_tainted(now, "a")
    });
}

#[test]
fn an_administrators_marks_outlast_a_rollout_and_its_rollback() {
    let stage = Stage::with_web_and_shop(&[]);
    let node = stage.now().names(NODE).remove(0);
    let taint = json!({"key": "example.com/audit", "value": "yes", "effect": "PreferNoSchedule"});
    let marked = stage.patch(
        NODE,
        &node,
        json!({
            "metadata": {"annotations": {keys::SCALE_DOWN_DISABLED: "true"}},
            "spec": {"taints": [taint], "unschedulable": true},
        }),
    );
    stage.let_join("b", false);
    stage.guard("web");

    stage.roll("web", "b");
    stage.until("the old nodes are tainted", |now| only_tainted(now, "a"));
    stage.roll("web", "a");
    stage.until_complete("web", "a");

    let after = stage.get(NODE, &node);
    assert_eq!(after["spec"], marked["spec"]);
    assert_eq!(after["metadata"]["annotations"], marked["metadata"]["annotations"]);
}

#[test]
fn with_steering_off_no_node_is_tainted() {
    let stage = Stage::with_web_and_shop(&["--steering=off"]);
    let start = stage.guard("web");

    stage.roll("web", "b");
    stage.until_complete("web", "b");

    assert_eq!(stage.since(&start).count(|change| change.makes(NODE, Object::has_soft_taint)), 0);
}
