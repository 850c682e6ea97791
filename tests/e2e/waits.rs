//! A rollout that waits says for what.

use crate::rig::*;
use crate::stage::*;

/// With a workload `db` of one pod, whose name and node it returns.
fn add_db(stage: &Stage) -> (String, String) {
    stage.bring_up(workload("db", 1));
    let pod = stage.now().pods_of("db")[0].clone();
    (pod.name().into(), pod.node().into())
}

fn until_last_old_node_is_cordoned(stage: &Stage, node: &str) {
    stage.until("the other nodes have rolled, and this one is cordoned", |now| {
        now.of_class(NODE, "a").len() == 1 && cordoned(now) == [node]
    });
}

#[test]
fn a_budget_that_allows_nothing_is_named_first_and_its_node_goes_last() {
    let stage = Stage::with_web_and_shop(&[]);
    let (pod, node) = add_db(&stage);
    stage.bring_up(budget("db", "minAvailable", 1));
    let start = stage.guard("web");

    stage.roll("web", "b");
    until_last_old_node_is_cordoned(&stage, &node);

    let history = stage.since(&start);
    let cordon =
        history.all(|change| change.makes(NODE, Object::is_cordoned) && change.object.name() == node)[0];
    let warning = stage.until_warning("web", &["default/db", &pod]);
    assert!(warning.version() < cordon.version());
    assert_eq!(history.count(|change| change.evicts() && change.object.name() == pod), 0);

    // As a database's operator would, on seeing the cordon.
    stage.scale(WORKLOAD, "db", 2);
    stage.until_complete("web", "b");
    stage
        .since(&start)
        .assert_always("db is up", |state| state.pods_of("db").iter().any(|pod| pod.is_ready()));
}

#[test]
fn two_budgets_on_one_pod_are_both_named_and_removing_one_unblocks_it() {
    let stage = Stage::with_web_and_shop(&[]);
    let (pod, node) = add_db(&stage);
    for name in ["first", "second"] {
        stage.bring_up(budget("db", "maxUnavailable", 1).with("metadata.name", name));
    }
    stage.guard("web");

    stage.roll("web", "b");

    until_last_old_node_is_cordoned(&stage, &node);
    stage.until_condition("web", "Waiting", "DrainBlocked", &[&pod, "default/first", "default/second"]);
    stage.until("only that pod is left on the node", |now| now.pods_on(&node).len() == 1);
    stage.delete(BUDGET, "second");
    stage.until_complete("web", "b");
}

#[test]
fn a_pod_that_never_goes_is_named_with_its_finalizer() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 1));
    let (pod, node) = add_db(&stage);
    stage.add_finalizer(POD, &pod, "example.com/backup");
    stage.guard("web");

    stage.roll("web", "b");

    stage.until_condition("web", "Waiting", "DrainBlocked", &[&node, &pod, "example.com/backup"]);
    stage.remove_finalizer(POD, &pod, "example.com/backup");
    stage.until_complete("web", "b");
}

fn assert_block_is_explained_and_cleared(stage: &Stage, machine: &str, pod: &str) {
    let words = [machine, pod, "budget default/db", "since 2"];
    stage.until_condition("web", "Waiting", "DrainBlocked", &words);
    stage.until_warning("web", &words);

    stage.delete(BUDGET, "db");

    stage.until("the machine and the message are gone", |now| {
        let waiting = now.get(POOL, "web").unwrap().condition("Waiting");
        now.get(MACHINE, machine).is_none() && waiting.is_none_or(|waiting| waiting["status"] == "False")
    });
}

#[test]
fn a_blocked_rollout_names_machine_pod_budget_and_time_and_is_not_complete() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 2));
    let (pod, node) = add_db(&stage);
    stage.bring_up(budget("db", "minAvailable", 1));
    let start = stage.guard("web");

    stage.roll("web", "b");

    assert_block_is_explained_and_cleared(&stage, &node, &pod);
    stage.until_complete("web", "b");
    let complete = |change: &Change| change.makes(POOL, |web| web.class() == "b" && reports_completion(web));
    assert_eq!(stage.since(&start).before_first(complete).of_class(MACHINE, "a").len(), 0);
}

#[test]
fn a_blocked_scale_down_names_machine_pod_budget_and_time() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 1));
    let (pod, node) = add_db(&stage);
    stage.bring_up(budget("db", "minAvailable", 1));

    stage.scale(POOL, "web", 0);

    assert_block_is_explained_and_cleared(&stage, &node, &pod);
}
