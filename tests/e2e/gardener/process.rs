//! The container as Gardener probes and scrapes it.

use super::actuator::{self, zone};
use super::shoot::{RBAC, Shoot};
use crate::rig::*;

#[test]
fn it_serves_what_gardener_reads_and_runs_with_no_target() {
    let mut shoot = Shoot::new();
    actuator::reconcile(&shoot, &[zone("web", "a", 2).limits("50%", 0)]).finish();

    assert_eq!(shoot.controller.get("/healthz").0, 200);
    let config: Value = serde_json::from_str(&shoot.controller.get("/configz").1).unwrap();
    assert_eq!(config["landfall"]["namespace"], "default");
    the_metrics_follow_the_objects(&shoot);
    assert_eq!(shoot.controller.log().lines().filter(|line| line.contains("forbidden")).count(), 1);

    // As under `gardenadm bootstrap`.
    shoot.stop();
    shoot.stage.provider.end_by("TERM");
    shoot.stage.provider = shoot.provider(&["--target-kubeconfig=none"]);
    let sent = shoot.target().audit("controller").len();
    shoot.start_with(LANDFALL, Some("none"));
    actuator::reconcile(&shoot, &[zone("boot", "a", 2)]).finish();
    actuator::reconcile(&shoot, &[zone("boot", "c", 2)]).finish();
    assert_eq!(shoot.target().audit("controller").len(), sent);
    shoot.assert_only_policies_were_denied();

    // A permission that it does need costs one line too, however often it tries.
    shoot.stop();
    shoot.target().api.send("DELETE", &format!("{RBAC}/clusterrolebindings/gardener"), &Value::Null).unwrap();
    let nodes = json!({"user": "controller", "resourceAttributes": {"verb": "list", "resource": "nodes"}});
    shoot.until("the role is gone", |_| !shoot.target().allows(nodes.clone()));
    shoot.start();
    shoot.until("it has tried four times", |_| shoot.target().audit("controller").len() >= sent + 4);
    assert_eq!(shoot.controller.log().lines().filter(|line| line.contains("nodes is forbidden")).count(), 1);
}

fn the_metrics_follow_the_objects(shoot: &Shoot) {
    shoot.patch(CLASS, "a", field("providerSpec.quota", 2));
    shoot.scale(POOL, "web", 3);

    let (web, set) = (r#"name="web""#, &format!("name={:?}", shoot.now().names(SET)[0]));
    let failed = r#"failed_machine_last_operation_machine_operation_type="Create""#;
    for (name, labels, value) in [
        ("deployment_failed_machines", &[web, failed][..], 1),
        ("deployment_items_total", &[], 1),
        ("deployment_info", &[web, r#"namespace="default""#, r#"spec_strategy_type="RollingUpdate""#], 1),
        ("deployment_info_spec_replicas", &[web], 3),
        ("deployment_info_spec_paused", &[web], 0),
        ("deployment_info_spec_min_ready_seconds", &[web], 500),
        ("deployment_info_spec_revision_history_limit", &[web], 0),
        ("deployment_info_spec_rolling_update_max_surge", &[web], 2),
        ("deployment_info_spec_rolling_update_max_unavailable", &[web], 0),
        ("deployment_status_condition", &[web, r#"condition="Available""#], 0),
        ("deployment_status_condition", &[web, r#"condition="Progressing""#], 1),
        ("deployment_status_replicas", &[web], 3),
        ("deployment_status_updated_replicas", &[web], 3),
        ("deployment_status_ready_replicas", &[web], 2),
        ("deployment_status_available_replicas", &[web], 2),
        ("deployment_status_unavailable_replicas", &[web], 1),
        ("set_items_total", &[], 1),
        ("set_info", &[set, "createdAt="], 1),
        ("set_failed_machines", &[set, failed], 1),
        ("set_info_spec_replicas", &[set], 3),
        ("set_info_spec_min_ready_seconds", &[set], 500),
        ("set_status_replicas", &[set], 3),
        ("set_status_fully_labelled_replicas", &[set], 3),
        ("set_status_ready_replicas", &[set], 2),
        ("set_status_available_replicas", &[set], 2),
    ] {
        shoot.until_metric(&format!("mcm_machine_{name}"), labels, Some(value.into()));
    }
    let queue =
        |name| shoot.controller.metric(&format!("mcm_workqueue_{name}"), &[r#"name="machinedeployment""#]);
    for name in [
        "adds_total",
        "queue_duration_seconds_count",
        "queue_duration_seconds_sum",
        "work_duration_seconds_sum",
    ] {
        assert!(queue(name) > Some(0.0), "{name}");
    }
    assert!(queue("retries_total").is_some());
    shoot.until("the queue is empty", |_| queue("depth") == Some(0.0));

    shoot.delete(POOL, "web");
    shoot.until("no series outlives its object", |_| {
        !shoot.controller.get("/metrics").1.contains(r#"name="web"#)
    });
    shoot.until_metric("mcm_machine_set_items_total", &[], Some(0.0));
    shoot.patch(CLASS, "a", field("providerSpec.quota", Value::Null));
}
