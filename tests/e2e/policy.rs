//! Rollout policies, as objects and in the annotation.

use landfall::api::{crd, keys};

use crate::rig::*;
use crate::stage::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/policies");

fn apply_example(rig: &Rig, name: &str) {
    rig.kubectl(&["apply", "--filename", &format!("{EXAMPLES}/{name}")]);
}

fn assert_annotation_holds_a_rollout(stage: &Stage) {
    stage.bring_up(pool("web", "a", 1).with("metadata.annotations", json!({keys::POLICY: "rolling: false"})));
    stage.roll("web", "b");
    stage.until_condition("web", "Waiting", "Outdated", &[]);
    assert_eq!(stage.now().of_class(MACHINE, "b").len(), 0);
}

#[test]
fn the_api_server_refuses_a_bad_policy_and_names_the_field() {
    let rig = Rig::start();
    let window = |patch| json!([json!({"schedule": "0 22 * * FRI", "duration": "4h"}).merge(patch)]);
    for (path, value, named) in [
        ("maxSurge", json!(-1), ""),
        ("maxSurge", json!("many"), ""),
        ("maxUnavailable", json!("10"), ""),
        ("canarySize", json!("1.5%"), ""),
        ("steering", json!("Hard"), ""),
        ("onFailure", json!("Retry"), ""),
        ("rolling", json!("no"), ""),
        ("maxPoolsDraining", json!(0), ""),
        ("gateTimeout", json!("10"), ""),
        ("soakTime", json!("-1h"), ""),
        ("windows", window(json!({"schedule": "Fridays"})), "[0].schedule"),
        ("windows", window(json!({"duration": null})), "[0].duration"),
        ("windows", window(json!({"timeZone": "+02:00"})), "[0].timeZone"),
        ("nodeConditions", json!([{"type": "Tested", "status": "Yes"}]), "[0].status"),
        ("selector.matchExpressions", json!([{"key": "zone", "operator": "Near"}]), "[0].operator"),
        ("maxSurje", json!(1), ""),
    ] {
        let path = format!("spec.{path}");
        // kubectl asks for this too.
        let strictly = format!("{}?fieldValidation=Strict", POLICY.path());
        let answer = rig.control.api.send("POST", &strictly, &manifest(POLICY, "bad").with(&path, value));
        assert_says(&answer.expect_err(&path).to_string(), &[&format!("{path}{named}")]);
    }
}

#[test]
fn the_annotation_needs_no_crd_and_a_crd_installed_later_is_noticed() {
    let (ours, gardeners): (Vec<_>, Vec<_>) =
        crd::all().into_iter().partition(|crd| crd["spec"]["names"]["kind"] == POLICY.1);
    let stage = Stage::on(Rig::with_crds(&gardeners), &[]);
    assert_annotation_holds_a_rollout(&stage);
    stage.set_policy("web", "maxSurge: many");
    stage.until_condition("web", "Waiting", "InvalidPolicy", &["maxSurge", "many"]);
    stage.set_policy("web", "rolling: false");

    stage.install(&ours);
    for (name, order) in [("first", 1), ("second", 2)] {
        stage.create(manifest(POLICY, name).with("spec.order", order));
    }

    stage.until_condition("web", "Waiting", "InvalidPolicy", &["first", "second", "order"]);
    stage.delete(POLICY, "second");
    stage.set_policy("web", "");
    stage.until_settled("web", "b");
}

#[test]
fn where_policies_may_not_be_read_they_are_asked_for_once_and_the_annotation_works() {
    let rig = Rig::start();
    let rule =
        json!({"apiGroups": ["", "policy", "machine.sapcloud.io"], "resources": ["*"], "verbs": ["*"]});
    let role = json!({"metadata": {"name": "narrow"}, "rules": [rule]});
    rig.control.api.send("POST", "/apis/rbac.authorization.k8s.io/v1/clusterroles", &role).unwrap();
    rig.kubectl(&["create", "clusterrolebinding", "narrow", "--clusterrole=narrow", "--user=controller"]);
    rig.kubectl(&["create", "clusterrolebinding", "wide", "--clusterrole=cluster-admin", "--user=provider"]);
    rig.kubectl(&["delete", "clusterrolebinding", "landfall"]);
    let may_list = |group, resource| {
        let request = json!({"verb": "list", "group": group, "resource": resource});
        rig.control
            .allows(json!({"user": "controller", "groups": ["landfall"], "resourceAttributes": request}))
    };
    rig.until("the role is in force", |_| {
        may_list("", "nodes") && !may_list("landfall.dev", "rolloutpolicies")
    });
    let stage = Stage::on(rig, &[]);

    assert_annotation_holds_a_rollout(&stage);
    stage.set_policy("web", "rolling: true");
    stage.until_settled("web", "b");

    let audit = stage.control.audit("controller");
    let denied = audit.iter().filter(|entry| entry["responseStatus"]["code"] == 403);
    assert_eq!(Vec::from_iter(denied.map(|entry| entry.text("/objectRef/resource"))), ["rolloutpolicies"]);
    let log = stage.controller.log();
    assert_eq!(log.lines().filter(|line| line.contains("rolloutpolicies")).count(), 1, "{log}");
    assert_eq!(stage.controller.get("/readyz").0, 200);
}

#[test]
fn the_examples_can_all_select_one_pool() {
    let rig = Rig::start();
    apply_example(&rig, "");
    let stage = Stage::on(rig, &[]);
    let labels = json!({"group": "web", "tier": "production", "workloads": "single-replica"});
    stage.bring_up(pool("web", "a", 2).with("metadata.labels", labels));
    // The example's window depends on the day, and this one is always open.
    stage.set_policy("web", "windows: [{schedule: '* * * * *', duration: 1h}]");

    stage.roll("web", "b");

    stage.until_condition("web", "Waiting", "Soaking", &[]);
    assert_eq!(stage.now().of_class(MACHINE, "a").len(), 1);
}

#[test]
fn zones_of_one_machine_surge_and_under_a_policy_drain_one_at_a_time() {
    let zones = [("east", 1), ("north", 0), ("west", 0)];
    let mut stage = Stage::new(&[]);
    for (zone, surge) in zones {
        stage.bring_up(pool(zone, "a", 1).limits(surge, 0).with("metadata.labels.group", "web"));
        stage.guard(zone);
    }
    stage.bring_up(workload("shop", 6));
    let roll_all = |stage: &Stage, class| zones.iter().for_each(|(zone, _)| stage.roll(zone, class));
    let draining = |state: &State| state.all(MACHINE).filter(|machine| machine.is_deleting()).count();

    stage.hold("a");
    roll_all(&stage, "b");
    stage.until("all zones drain at once", |now| draining(now) == 3);
    stage.release();
    zones.iter().for_each(|(zone, _)| drop(stage.until_complete(zone, "b")));

    apply_example(&stage, "zones.yaml");
    // It reads every policy before it acts.
    stage.crash_and_restart_controller();
    let start = stage.moment();
    stage.hold("b");
    roll_all(&stage, "a");
    stage.until("one zone drains, and the others are tainted and have their new node", |now| {
        draining(now) == 1 && now.of_class(NODE, "a").len() == 3 && only_tainted(now, "b")
    });
    stage.until_next_pass("west");
    stage.release();
    zones.iter().for_each(|(zone, _)| drop(stage.until_complete(zone, "a")));
    assert_eq!(stage.since(&start).peak(draining), 1);
}

#[test]
fn an_only_replica_has_a_ready_stand_in_before_it_goes_and_a_crash_leaves_no_stray_pod() {
    let rig = Rig::start();
    apply_example(&rig, "single-replicas.yaml");
    let mut stage = Stage::on(rig, &[]);
    stage.bring_up(pool("web", "a", 1).with("metadata.labels.workloads", "single-replica"));
    stage.bring_up(workload("db", 1));
    stage.bring_up(budget("db", "minAvailable", 1));
    let before = stage.get(WORKLOAD, "db");
    let start = stage.guard("web");
    stage.patch(CLASS, "b", field("providerSpec.podsNeverReady", true));

    stage.roll("web", "b");
    stage.until("a second pod has a node", |now| {
        now.all(POD).filter(|pod| !pod.node().is_empty()).count() == 2
    });
    stage.crash_and_restart_controller();
    stage.until_next_pass("web");
    assert_eq!(stage.since(&start).count(disrupts), 0);
    stage.patch(CLASS, "b", field("providerSpec.podsNeverReady", false));

    stage.until_complete("web", "b");
    let end = stage.until("one pod is left", |now| now.runs("db", 1));
    assert!(end.pods_of("db")[0].owner().starts_with("db-"));
    let history = stage.since(&start);
    assert!(history.before_first(Change::evicts).runs("db", 2));
    history.assert_always("db is up", |state| state.all(POD).any(Object::is_ready));
    let after = stage.get(WORKLOAD, "db");
    for part in ["/spec", "/metadata/generation"] {
        assert_eq!(after.pointer(part), before.pointer(part));
    }
}
