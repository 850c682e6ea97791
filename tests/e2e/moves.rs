//! Moving pods ahead of the drain, on the real scheduler.

use crate::rig::*;
use crate::stage::*;

fn evictions_by(stage: &Stage, user: &str) -> Vec<String> {
    let audit = stage.target().audit(user);
    let granted = audit.iter().filter(|entry| {
        entry["objectRef"]["subresource"] == "eviction" && entry["responseStatus"]["code"] == 201
    });
    granted.map(|entry| entry.text("/objectRef/name").into()).collect()
}

#[test]
fn the_next_victim_is_emptied_while_it_is_still_uncordoned() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.bring_up(budget("shop", "maxUnavailable", 1));
    let start = stage.guard("web");

    stage.replace_one_machine();

    let moved = stage.until("an old node is empty", |now| {
        now.runs("shop", 12) && now.of_class(NODE, "a").iter().any(|node| now.pods_on(node.name()).is_empty())
    });
    assert_eq!(cordoned(&moved), [""; 0]);
    stage.release();
    stage.until_complete("web", "b");
    let history = stage.since(&start);
    assert_eq!(history.count(Change::evicts), 12);
    history.assert_always("the budget is kept", |state| state.ready_pods() >= 11);
    assert!(!evictions_by(&stage, "controller").is_empty());
    assert_eq!(stage.control.requests("controller").get("delete pods"), None);
}

#[test]
fn pods_that_are_not_plainly_safe_to_move_are_left_to_the_drain() {
    let stage = Stage::with_web_and_shop(&[]);
    let small = |app, replicas| workload(app, replicas).requests(json!({"cpu": "10m"}));
    let pinned = json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"});
    let spread = json!([{
        "maxSkew": 4, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "spread"}},
    }]);
    stage.bring_up(small("only", 1));
    stage.bring_up(small("pinned", 4).with("spec.template.metadata.annotations", pinned));
    stage.bring_up(small("spread", 4).with("spec.template.spec.topologySpreadConstraints", spread));
    stage.guard("web");

    stage.replace_one_machine();
    stage.until("a pod has moved ahead", |_| !evictions_by(&stage, "controller").is_empty());
    stage.release();
    stage.until_complete("web", "b");

    let moved = evictions_by(&stage, "controller");
    assert!(moved.iter().all(|pod| pod.starts_with("shop-")), "{moved:?}");
}

#[test]
fn with_moving_ahead_off_the_provider_evicts_every_pod() {
    let stage = Stage::with_web_and_shop(&["--move-ahead=false"]);
    stage.guard("web");

    stage.replace_one_machine();
    stage.until_next_pass("web");
    stage.release();
    stage.until_complete("web", "b");

    assert_eq!(evictions_by(&stage, "controller"), [""; 0]);
}
