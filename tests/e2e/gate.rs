//! A rollout to bad machines stops itself.

use landfall::api::keys;

use crate::rig::*;
use crate::stage::*;

/// Waits until the pool's status names a pod that is on a node of the class, and that node.
fn until_a_pod_is_blamed(stage: &Stage, reason: &str, class: &str) {
    stage.until(&format!("web is {reason} for a pod on class {class}"), |now| {
        let waiting = now.get(POOL, "web").unwrap().condition("Waiting").filter(|it| it["reason"] == reason);
        let mut pods = now.of_class(NODE, class).into_iter().flat_map(|node| now.pods_on(node.name()));
        waiting.is_some_and(|waiting| {
            pods.any(|pod| waiting.text("/message").contains(&format!("{} on {}", pod.name(), pod.node())))
        })
    });
}

#[test]
fn by_default_a_class_on_which_no_pod_becomes_ready_costs_no_machine_and_is_undone() {
    const PODS: usize = 80;
    let stage = Stage::new(&[]);
    stage.patch(CLASS, "b", field("providerSpec.podsNeverReady", true));
    stage.bring_up(pool("web", "a", 20).limits(2, 0));
    for app in ["cart", "mail", "search", "shop"] {
        stage.bring_up(workload(app, PODS / 4));
    }
    let machines = stage.now().names(MACHINE);
    let start = stage.guard("web");

    stage.roll("web", "b");

    until_a_pod_is_blamed(&stage, "WorkloadGate", "b");
    stage.until("both new machines are up", |now| {
        now.all(MACHINE).filter(|machine| machine.is_available()).count() == 22
    });
    stage.until_next_pass("web");
    // In place of the ten minutes.
    stage.set_policy("web", "gateTimeout: 1s");
    until_a_pod_is_blamed(&stage, "Halted", "b");
    stage.until("the taint has moved to the new nodes", |now| only_tainted(now, "b"));
    stage.set_policy("web", "");

    let admin = stage.control.kubeconfig("admin");
    assert!(stage.spawn("undo", &[LANDFALL, "undo", "web"], &admin, None).until_exit().success());

    assert_eq!(stage.until_complete("web", "a").names(MACHINE), machines);
    stage.until("every pod is ready", |now| now.ready_pods() == PODS);
    stage
        .since(&start)
        .assert_always("95% of the pods are ready", |state| state.ready_pods() >= PODS * 95 / 100);
}

#[test]
fn with_no_policy_useless_nodes_cost_one_drain_at_most_when_no_pod_can_go_ahead() {
    let stage = Stage::new(&[]);
    stage.patch(CLASS, "b", field("providerSpec.podsNeverReady", true));
    stage.bring_up(pool("web", "a", 4));
    // An only replica is never a canary, and two of these do not fit on a node.
    for app in ["cart", "mail", "search", "shop"] {
        stage.bring_up(workload(app, 1).requests(json!({"cpu": "3"})));
    }
    let start = stage.guard("web");

    stage.roll("web", "b");

    until_a_pod_is_blamed(&stage, "WorkloadGate", "b");
    stage.until("the surge would allow a second drain", |now| serving(now) == 5);
    stage.until_next_pass("web");
    let history = stage.since(&start);
    assert_eq!((history.count(Change::retires), history.count(Change::evicts)), (1, 1));

    stage.patch(CLASS, "b", field("providerSpec.podsNeverReady", false));
    stage.until_complete("web", "b");
}

#[test]
fn with_no_policy_a_bad_condition_on_a_ready_node_drains_nothing() {
    let stage = Stage::with_web_and_shop(&[]);
    let start = stage.guard("web");
    // This taint keeps the machine Pending until the test has given its node the condition.
    let starting = json!([{"key": keys::CRITICAL_COMPONENTS_NOT_READY, "effect": "NoSchedule"}]);
    stage.patch(
        POOL,
        "web",
        pool("web", "b", 4).with("spec.template.spec.nodeTemplate.spec.taints", starting),
    );
    let joined = stage.until("a new node has joined", |now| !now.of_class(NODE, "b").is_empty());
    let node = joined.of_class(NODE, "b")[0].name();
    let set_deadlock = |status| {
        let conditions =
            json!([{"type": "Ready", "status": "True"}, {"type": "KernelDeadlock", "status": status}]);
        stage.patch(NODE, &format!("{node}/status"), field("status.conditions", conditions));
    };

    set_deadlock("True");
    stage.patch(NODE, node, field("spec.taints", Value::Null));

    stage.until_condition("web", "Waiting", "NodeConditions", &[node, "KernelDeadlock"]);
    stage.until_next_pass("web");
    assert_eq!(stage.since(&start).count(|change| change.retires() || disrupts(change)), 0);
    set_deadlock("False");
    stage.until("the rollout goes on", |now| now.of_class(MACHINE, "a").len() == 3);
}

#[test]
fn machines_that_never_join_halt_the_rollout_and_a_policy_rolls_it_back() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.let_join("b", false);
    let machines = stage.now().names(MACHINE);
    let start = stage.guard("web");

    let impatient = json!({"progressDeadlineSeconds": 5, "template": {"spec": {"creationTimeout": "2s"}}});
    stage.patch(POOL, "web", pool("web", "b", 4).limits(3, 0).with("spec", impatient));

    let halted = stage.until_condition("web", "Waiting", "Halted", &[]);
    stage.until_condition("web", "Progressing", "ProgressDeadlineExceeded", &[]);
    stage.until_metric("landfall_rollout_failed_machines", &[], Some(3.0));
    stage.until_metric("landfall_rollouts_total", &[r#"event="halted""#], Some(1.0));

    stage.set_policy("web", "onFailure: Rollback");

    assert_eq!(stage.until_complete("web", "a").names(MACHINE), machines);
    assert!(stage.get(POOL, "web").annotation(keys::ROLLED_BACK).is_some());
    stage.until_metric("landfall_rollbacks_total", &[r#"result="automatic""#], Some(1.0));
    let (history, closing) = (stage.since(&start), stage.until_event("web", "RolloutAbandoned"));
    assert_eq!(history.count(disrupts), 0);
    let failed = history.all(|change| change.creates(MACHINE));
    assert_eq!(failed.len(), 3);
    for machine in failed {
        for message in [halted.text("/message"), &closing] {
            assert_eq!(message.matches(machine.name()).count(), 1, "{message}");
        }
    }
}
