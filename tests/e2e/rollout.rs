//! Replacing a pool's machines within its limits.

use landfall::api::keys;

use crate::provider::set_ready;
use crate::rig::*;
use crate::stage::*;

#[test]
fn a_rollout_replaces_every_machine_and_reports_it() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.guard("web");

    stage.roll("web", "b");

    let end = stage.until_complete("web", "b");
    let web = end.get(POOL, "web").unwrap();
    for count in ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"] {
        assert_eq!(web["status"][count], 4, "{count}");
    }
    assert_eq!(web.condition("Available").unwrap()["status"], "True");
    assert_eq!(web.annotation(keys::REVISION), Some("2"));
    stage.until("the old set is empty and the new one is full", |now| {
        let sizes = |class| {
            ["/spec/replicas", "/status/replicas"].map(|size| now.of_class(SET, class)[0].count(size))
        };
        sizes("a") == [0, 0] && sizes("b") == [4, 4]
    });
    stage.until("shop runs", |now| now.runs("shop", 12));
}

#[test]
fn machines_that_are_being_deleted_use_up_the_surge() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.patch(CLASS, "a", field("providerSpec.deleteTime", "1s"));
    let start = stage.guard("web");

    stage.roll("web", "b");
    stage.until_complete("web", "b");

    let history = stage.since(&start);
    assert_eq!(history.peak(|state| state.all(MACHINE).count()), 5);
    history.assert_always("four nodes serve", |state| serving(state) >= 4);
}

#[test]
fn with_no_surge_old_machines_go_first() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 5).limits(0, "50%"));
    stage.let_join("b", false);
    stage.guard("web");

    stage.roll("web", "b");
    stage.until("two machines have made way", |now| {
        now.of_class(MACHINE, "a").len() == 3 && now.of_class(MACHINE, "b").len() == 2
    });

    stage.let_join("b", true);
    stage.until_complete("web", "b");
}

#[test]
fn a_sick_machine_uses_up_a_place_in_the_budget_and_goes_first() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 5).limits(0, "50%"));
    stage.bring_up(workload("shop", 10));
    let sick = stage.now().names(NODE).remove(3);
    set_ready(&stage, &sick, "False");
    stage.until("the machine is unhealthy", |now| now.get(MACHINE, &sick).unwrap().phase() == "Unknown");
    stage.let_join("b", false);
    let start = stage.guard("web");

    stage.roll("web", "b");

    stage.until("two machines have made way", |now| now.of_class(MACHINE, "b").len() == 2);
    let held = stage.until_next_pass("web");
    assert_eq!((held.of_class(MACHINE, "a").len(), held.get(MACHINE, &sick)), (3, None));
    stage.let_join("b", true);
    stage.until_complete("web", "b");
    stage.since(&start).assert_always("three nodes serve", |state| serving(state) >= 3);
}

#[test]
fn with_no_quota_for_the_surge_nothing_is_drained_until_quota_or_max_unavailable_is_raised() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.guard("web");
    let roll_into_the_quota = |class| {
        stage.patch(CLASS, class, field("providerSpec.quota", 4));
        let start = stage.moment();
        stage.roll("web", class);
        stage.until_condition("web", "Waiting", "ProviderFailed", &["quota"]);
        let web = stage.until_next_pass("web").get(POOL, "web").unwrap().clone();
        assert_eq!(web.text("/status/failedMachines/0/lastOperation/errorCode"), "ResourceExhausted");
        let history = stage.since(&start);
        assert_eq!(history.count(|change| change.retires() || disrupts(change)), 0);
        assert_eq!(history.count(|change| change.creates(MACHINE)), 1);
    };

    roll_into_the_quota("b");
    stage.patch(CLASS, "b", field("providerSpec.quota", 5));
    stage.until_complete("web", "b");

    roll_into_the_quota("a");
    stage.patch(POOL, "web", json!({}).limits(1, 1));
    stage.until_complete("web", "a");
}

#[test]
fn recreate_makes_no_machine_until_the_old_ones_are_gone() {
    let stage = Stage::new(&[]);
    stage.patch(CLASS, "a", field("providerSpec.deleteTime", "1s"));
    stage.bring_up(
        pool("web", "a", 3).with("spec.strategy", json!({"type": "Recreate", "rollingUpdate": null})),
    );
    let start = stage.moment();

    stage.roll("web", "b");
    stage.until_settled("web", "b");

    let history = stage.since(&start);
    assert_eq!(history.before_first(|change| change.creates(MACHINE)).all(MACHINE).count(), 0);
    assert_eq!(history.count(|change| change.makes(NODE, Object::has_soft_taint)), 0);
}

#[test]
fn a_pause_starts_no_drain_and_says_that_old_nodes_stay_tainted() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.guard("web");
    stage.replace_one_machine();

    stage.patch(POOL, "web", field("spec.paused", true));
    stage.until_condition("web", "Waiting", "Paused", &["taint"]);
    let paused = stage.moment();
    stage.release();
    stage.until("the retired machine is gone", |now| now.of_class(MACHINE, "a").len() == 3);

    assert!(only_tainted(&stage.until_next_pass("web"), "a"));
    assert_eq!(stage.since(&paused).count(|change| change.retires() || change.creates(MACHINE)), 0);
    stage.until_condition("web", "Progressing", "DeploymentPaused", &[]);

    stage.patch(POOL, "web", field("spec.paused", false));
    stage.until_complete("web", "b");
}

#[test]
fn after_a_crash_the_same_drain_goes_on_and_no_second_starts() {
    let mut stage = Stage::with_web_and_shop(&[]);
    stage.bring_up(budget("shop", "maxUnavailable", 0));
    let start = stage.guard("web");
    stage.roll("web", "b");
    let draining = stage.until("a node is cordoned", |now| cordoned(now).len() == 1);

    stage.crash_and_restart_controller();

    assert_eq!(cordoned(&stage.until_next_pass("web")), cordoned(&draining));
    stage.delete(BUDGET, "shop");
    stage.until_complete("web", "b");
    let history = stage.since(&start);
    assert_eq!(history.peak(|state| cordoned(state).len()), 1);
    assert_eq!(history.count(|change| change.creates(MACHINE)), 4);
}

#[test]
fn scaling_up_in_mid_rollout_adds_only_new_machines() {
    let stage = Stage::with_web_and_shop(&[]);
    let start = stage.guard("web");
    stage.replace_one_machine();

    stage.scale(POOL, "web", 6);

    stage.until("three new nodes are up, and the autoscaler may remove no node", |now| {
        now.of_class(NODE, "b").len() == 3
            && now.all(NODE).all(|node| node.annotation(keys::SCALE_DOWN_DISABLED) == Some("true"))
    });
    stage.release();
    stage.until_complete("web", "b");
    let history = stage.since(&start);
    let made: Vec<_> = history.all(|change| change.creates(MACHINE)).into_iter().map(Object::class).collect();
    assert_eq!(made, ["b"; 6]);
}

#[test]
fn scaling_down_in_mid_rollout_takes_an_old_machine() {
    let stage = Stage::with_web_and_shop(&[]);
    let start = stage.guard("web");
    stage.replace_one_machine();

    stage.scale(POOL, "web", 3);

    stage.until("a second old node is gone", |now| now.of_class(NODE, "a").len() == 2);
    stage.release();
    stage.until_complete("web", "b");
    let history = stage.since(&start);
    let retired: Vec<_> = history.all(Change::retires).into_iter().map(Object::class).collect();
    assert_eq!(retired, ["a"; 4]);
}

#[test]
fn a_missed_deadline_is_reported_and_costs_no_old_machine() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.let_join("b", false);
    let start = stage.guard("web");

    stage.patch(POOL, "web", field("spec.progressDeadlineSeconds", 1));
    stage.roll("web", "b");

    stage.until_condition("web", "Progressing", "ProgressDeadlineExceeded", &[]);
    assert_eq!(stage.since(&start).count(|change| change.retires() || change.evicts()), 0);
    stage.let_join("b", true);
    stage.until_complete("web", "b");
}

#[test]
fn the_history_limit_prunes_the_oldest_empty_sets() {
    let stage = Stage::new(&[]);
    stage.create(class("c"));
    stage.bring_up(pool("web", "a", 1).with("spec.revisionHistoryLimit", 1));

    for class in ["b", "c"] {
        stage.roll("web", class);
        stage.until_settled("web", class);
    }

    stage.until("the first set is gone", |now| now.of_class(SET, "a").is_empty());
    assert_eq!(stage.until_next_pass("web").all(SET).count(), 2);
}
