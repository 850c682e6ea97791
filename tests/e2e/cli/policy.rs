//! The chapters of `drive` on policies and gates. Each finds `web` at rest, with 3 machines of class v1.

use landfall::api::keys;

use super::*;

const NEVER_OPEN: &str = r#"windows: [{schedule: "0 0 29 2 *", duration: 1ms}]"#;

fn policy(name: &str, spec: Value) -> Value {
    manifest(POLICY, name).with("spec", spec)
}

pub fn policies_are_explained_and_previewed(rig: &Rig, admin: &User) {
    let selector = json!({"matchLabels": {"name": "web"}});
    rig.create(policy("all", json!({"maxSurge": 3, "gateTimeout": "20m", "order": 1})));
    rig.create(policy("web", json!({"selector": selector, "order": 2})));
    rig.annotate(POOL, "web", keys::POLICY, "soakTime: 1h");
    let fields = admin.run("policy web -o json").prints(0, &[]).json()["fields"].clone();
    for (field, value, source) in [
        ("maxSurge", json!(1), "the deployment's spec"),
        ("gateTimeout", json!("20m"), "RolloutPolicy all"),
        ("order", json!(2), "RolloutPolicy web"),
        ("soakTime", json!("1h"), "annotation landfall.dev/policy"),
        ("steering", Value::Null, "the controller's --steering"),
        ("onFailure", json!("Halt"), "default"),
    ] {
        assert_eq!(fields[field], json!({"value": value, "source": source}), "{field}");
    }
    admin.run("policy web").prints(0, &["web  3 machines, surge 1, 0 unavailable", "RolloutPolicy web"]);

    let mut inheriting = pool("web", "bad", 3);
    inheriting["spec"]["strategy"]["rollingUpdate"]["maxSurge"] = Value::Null;
    let plan = |objects: &[Value]| admin.pipe(&json!({"items": objects}).to_string(), "plan web -f -");
    plan(&[class("bad"), inheriting.clone()])
        .prints(0, &["3 machines in 2 waves", "at most 6", "1 machine first, then a soak of 1h"]);
    plan(&[class("bad"), inheriting, policy("all", json!({"rolling": false}))])
        .prints(0, &["would not roll", "switched rolling off"]);
    let rival = policy("rival", json!({"selector": selector, "order": 3}));
    plan(&[rival]).prints(3, &["cannot roll", "set order differently"]);

    rig.create(class("dead").setting("neverJoins", true));
    rig.create(pool("broken", "dead", 2));
    rig.until("its machines boot", |now| {
        now.machines_of("broken").iter().filter(|it| it.phase() == "Pending").count() == 2
    });
    admin.run("plan broken --class v1").prints(0, &["would roll", "forced", "at least 0 available"]);
    rig.patch(POOL, "broken", field("spec.paused", true).with("spec.template.spec.class.name", "v1"));
    admin.run("plan web --class v2").prints(0, &["would roll", "behind pool broken"]);
    rig.delete(POOL, "broken");
    rig.until("it is gone", |now| now.get(POOL, "broken").is_none());

    let node = &rig.now().names(NODE)[0];
    let role = |value: Value| field("metadata.labels", json!({"node-role.kubernetes.io/etcd": value}));
    rig.patch(POOL, "web", json!({}).limits(3, 0));
    rig.patch(NODE, node, role("".into()));
    admin.run("policy web").prints(0, &["surge 1,", "one machine at a time"]);
    rig.patch(NODE, node, role(Value::Null));

    rig.annotate(POOL, "web", keys::POLICY, "gateTimeout: soon");
    admin.run("policy web").fails(&["annotation landfall.dev/policy is invalid", "gateTimeout"]);
    admin.run("status web --timeout=90s").fails(&["has failed"]).prints(1, &["gateTimeout"]);
}

pub fn holds_and_failures_are_told_apart(rig: &Rig, admin: &User) {
    let rules = |text: &str| rig.annotate(POOL, "web", keys::POLICY, text);
    rig.create(class("bad").setting("podsNeverReady", true));
    rules(NEVER_OPEN);
    admin.run("plan web --class bad").prints(0, &["would roll", "held", "next maintenance window"]);
    rig.roll("web", "bad");
    rig.until("status shows the hold", |_| admin.run("status web").prints(3, &[]).out.contains("web: Held"));
    rules("rolling: false");
    admin.run("status web --timeout=90s").prints(0, &["web: Outdated"]);

    rules("gateTimeout: 1s");
    admin
        .run("status web --timeout=90s")
        .fails(&["has failed"])
        .prints(1, &["blocker: The rollout has halted"]);
    admin.run("plan web").prints(3, &["has halted"]);
    admin.run("pause web").prints(0, &[]);
    admin.run("resume web").prints(0, &["Resumed web.", "still halted", "A second `resume`"]);
    assert!(rig.events("web", "RolloutResumed").is_empty());

    rules("onFailure: Rollback");
    rig.until_settled("web", "v1");
    admin
        .run("status web --timeout=90s")
        .fails(&["has failed"])
        .prints(1, &["has failed and was rolled back"]);
    admin.run("resume web").prints(0, &["Cleared the automatic rollback of web"]);
    admin.run("status web --timeout=90s").prints(0, &["web: Complete"]);
    admin.run("resume web").prints(0, &["not paused or halted"]);

    rules("{gateTimeout: 1s, moveAhead: false}");
    rig.roll("web", "bad");
    admin.run("status web --timeout=90s").fails(&["has failed"]);
    admin.run("resume web").prints(0, &["Overruled the halt of web", "workload gate is off"]);
    admin.run("status web --timeout=90s").prints(0, &["(class bad): 3 of 3"]);
}

pub fn the_kind_may_be_missing(rig: &Rig, admin: &User) {
    rig.kubectl(&["delete", "crd", "rolloutpolicies.landfall.dev"]);
    rig.until("the kind is gone", |_| {
        admin.run("policy web").prints(0, &[]).out.contains("no RolloutPolicy kind")
    });
    admin.run("plan web").prints(0, &["no RolloutPolicy kind"]);
    admin.run("status web").prints(3, &["no RolloutPolicy kind"]);
}
