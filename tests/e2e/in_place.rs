//! Updates in place, with the simulated provider as Gardener's sidecar and node agent.

use landfall::api::keys;

use crate::rig::*;
use crate::stage::*;

fn start(replicas: usize, orchestration: &str) -> Stage {
    let stage = Stage::new(&[]);
    stage.patch(CLASS, "a", field("providerSpec.updateTime", "200ms"));
    stage.patch(CLASS, "b", field("providerSpec.updateTime", "200ms"));
    let limits = json!({"maxSurge": 0, "maxUnavailable": 1, "orchestrationType": orchestration});
    let strategy = json!({"type": "InPlaceUpdate", "rollingUpdate": null, "inPlaceUpdate": limits});
    stage.bring_up(pool("web", "a", replicas).with("spec.strategy", strategy));
    stage
}

fn running(state: &State, class: &str) -> usize {
    state.all(NODE).filter(|node| node.label(keys::SIMULATED_CLASS) == Some(class)).count()
}

/// Every node runs the class, and no object shows that anything happened.
#[track_caller]
fn until_clean(stage: &Stage, class: &str, replicas: usize) {
    let is_clean = |object: &Object| {
        let text = json!([
            object["metadata"]["labels"],
            object["metadata"]["annotations"],
            object["spec"]["taints"]
        ]);
        let traces = [
            "-for-update",
            keys::UPDATE_RESULT,
            keys::UPDATE,
            keys::SCALE_UP_DISABLED,
            "Schedule",
            "scale-down",
        ];
        !object.is_cordoned() && !traces.iter().any(|trace| text.to_string().contains(trace))
    };
    stage.until("the pool is updated and unmarked", |now| {
        (running(now, class), now.all(NODE).count()) == (replicas, replicas)
            && now.all(NODE).chain(now.all(MACHINE)).chain(now.all(SET)).all(is_clean)
            && now.get(POOL, "web").is_some_and(reports_completion)
    });
}

#[test]
fn a_pool_is_updated_through_a_pause_a_crash_and_scaling() {
    let mut stage = start(3, "Auto");
    stage.bring_up(workload("shop", 6));
    stage.bring_up(budget("shop", "maxUnavailable", 1));
    stage.patch(CLASS, "b", field("providerSpec.updateTime", "1h"));
    let start = stage.moment();

    stage.roll("web", "b");
    stage.until("a node is being updated", |now| now.all(MACHINE).any(|it| it.phase() == "InPlaceUpdating"));
    stage.patch(POOL, "web", json!({"spec": {"paused": true}}));
    stage.crash_and_restart_controller();
    stage.until_condition("web", "Progressing", "DeploymentPaused", &[]);
    stage.patch(CLASS, "b", field("providerSpec.updateTime", "200ms"));
    stage.until("it finishes", |now| running(now, "b") == 1 && now.selected() == 0);
    assert_eq!(stage.until_next_pass("web").selected(), 0);

    stage.patch(POOL, "web", json!({"spec": {"paused": false, "replicas": 4}}));
    until_clean(&stage, "b", 4);

    let history = stage.since(&start);
    assert_eq!((history.count(|it| it.creates(MACHINE)), history.count(Change::retires)), (1, 0));
    assert_eq!((history.peak(State::selected), history.peak(|state| cordoned(state).len())), (1, 1));
    history.assert_always("the budget holds", |state| {
        state.pods_of("shop").iter().filter(|pod| pod.is_ready()).count() >= 5
    });
}

#[test]
fn a_failed_update_stops_the_rollout_and_is_retried_and_rolled_back() {
    let stage = start(3, "Auto");
    stage.patch(CLASS, "b", field("providerSpec.updateFails", true));
    let start = stage.moment();

    stage.roll("web", "b");
    stage.until_condition("web", "Progressing", "InPlaceUpdateFailed", &[]);
    let failed = cordoned(&stage.now())[0].to_owned();
    stage.until_condition("web", "Waiting", "UpdatesFailed", &[&failed]);

    let retried = stage.moment();
    stage.annotate(POOL, "web", keys::RETRY, "1");
    stage.until("it has been tried again", |now| {
        let node = now.get(NODE, &failed).expect("the node stays");
        node.annotation(keys::UPDATE).is_some_and(|it| it.contains("2/1"))
            && node.label(keys::UPDATE_RESULT) == Some("failed")
    });
    assert_eq!(stage.since(&retried).count(|it| it.makes(MACHINE, |it| it.phase() == "InPlaceUpdating")), 1);

    stage.annotate(POOL, "web", keys::ROLLBACK_TO, "previous");
    stage.until("the rollback has begun", |now| {
        now.get(POOL, "web").is_some_and(|it| it.annotation(keys::REVISION) == Some("3"))
    });
    until_clean(&stage, "a", 3);
    let history = stage.since(&start);
    assert_eq!(history.count(|change| change.makes(NODE, Object::is_cordoned)), 1);
    assert_eq!(history.count(|change| change.creates(MACHINE) || change.retires()), 0);
}

#[test]
fn an_operator_selects_each_node_and_gardeners_nodes_get_its_taint() {
    let stage = start(2, "Manual");
    let nodes = stage.now().names(NODE);
    stage.patch(NODE, &nodes[1], json!({"metadata": {"labels": {keys::GARDENER_POOL: "web"}}}));
    stage.roll("web", "b");
    stage.until_condition("web", "Waiting", "AwaitingSelection", &["2"]);
    assert_eq!(stage.now().selected(), 0);
    let start = stage.moment();

    for (done, node) in nodes.iter().enumerate() {
        stage.patch(NODE, node, json!({"metadata": {"labels": {keys::SELECTED_FOR_UPDATE: "true"}}}));
        stage.until("it is updated", |now| running(now, "b") == done + 1 && now.selected() == 0);
    }

    let history = stage.since(&start);
    let tainted =
        history.all(|change| change.makes(NODE, |it| it.has_taint(keys::CRITICAL_COMPONENTS_NOT_READY)));
    assert_eq!(Vec::from_iter(tainted.iter().map(|node| node.name())), [&nodes[1]]);
    stage.patch(NODE, &nodes[1], json!({"spec": {"taints": null}}));
    until_clean(&stage, "b", 2);
}
