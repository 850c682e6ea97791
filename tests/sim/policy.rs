use insta::assert_snapshot;
use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use crate::model::{Sim, text};

fn without_limits(replicas: usize) -> Sim {
    Sim::pool(replicas, 1, 0).with_spec(json!({"strategy": null}))
}

fn for_web(mut spec: Value) -> Value {
    spec["selector"] = json!({"matchLabels": {"name": "web"}});
    spec
}

/// How many machines are created and deleted at once when the template changes.
fn first_wave(mut sim: Sim) -> (usize, usize) {
    sim.set_class("b");
    sim.run_for(3);
    (sim.transcript.all("create").len(), sim.transcript.all("delete").len())
}

#[test]
fn each_layer_overrides_the_one_below_field_by_field() {
    let default = || without_limits(8).with_policy("default", json!({"maxSurge": 4, "maxUnavailable": 2}));
    let selected = || default().with_policy("web", for_web(json!({"maxSurge": "30%"})));
    let annotated = || {
        let mut sim = selected();
        sim.set_policy("maxUnavailable: 1");
        sim
    };
    let other = json!({"selector": {"matchLabels": {"name": "other"}}, "maxSurge": 1});
    assert_eq!(first_wave(without_limits(8)), (1, 0));
    assert_eq!(first_wave(default().with_policy("other", other)), (4, 2));
    assert_eq!(first_wave(selected()), (3, 2));
    assert_eq!(first_wave(annotated()), (3, 1));
    assert_eq!(
        first_wave(annotated().with_spec(json!({"strategy": {"rollingUpdate": {"maxSurge": 2}}}))),
        (2, 1)
    );
}

#[test]
fn an_annotation_reads_the_same_however_it_is_typed() {
    for policy in [
        r#"{"steering": "Off", "rolling": true}"#,
        "steering: Off",
        "\u{feff}---\r\n# no taints\r\nsteering: Off # at all\r\ngateTimeout: 1h30m\r\n",
    ] {
        let mut sim = Sim::pool(1, 1, 0).with_options(|it| it.steering = landfall::plan::Steering::Fence);
        sim.set_policy(policy);
        sim.set_class("broken");
        sim.run_for(3);
        assert_eq!((sim.waits_for(), sim.tainted()), ("MachinesStarting", vec![]), "{}", sim.waiting());
    }
}

#[test]
fn a_deployments_own_surge_binds_under_a_bad_policy() {
    let mut sim = Sim::pool(4, 3, 0);
    sim.set_class("b");
    sim.run_for(5);
    sim.set_policy("typo: 1");
    sim.edit(json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 1}}}}));
    sim.run_for(5);
    assert_eq!(sim.machines().len(), 5);
}

#[test]
fn a_bad_annotation_holds_the_rollout_and_names_the_field() {
    let huge = " ".repeat(20_000);
    let window = |fields: &str| format!("windows: [{{duration: 1h, {fields}}}]");
    let messages = [
        "maxSurge: '10'",
        "maxSruge: 1",
        "steering: fence",
        "gateTimeout: 10",
        "gateTimeout: soon",
        "maxPoolsDraining: 0",
        "rolling: no",
        "order: 1\norder: 2",
        "order: 1\n---\norder: 2",
        "{",
        &window("schedule: '0 25 * * *'"),
        &window("schedule: '0 0 30 2 *'"),
        &window("schedule: '0 0 * * *', timeZone: Mars/Olympus"),
        &huge,
    ]
    .map(|policy| {
        let mut sim = Sim::pool(1, 1, 0);
        sim.set_policy(policy);
        sim.set_class("b");
        sim.scale(2);
        sim.settle();
        assert_eq!((sim.machines(), sim.waits_for()), (vec!["a1", "a2"], "InvalidPolicy"));
        assert_eq!(sim.condition("Progressing")["status"], "False");
        assert_eq!(sim.events("InvalidPolicy"), [sim.waiting()]);
        sim.waiting().split_once("invalid: ").unwrap().1.chars().take(110).collect::<String>()
    });
    assert_snapshot!(messages.join("\n"), @r#"
    maxSurge: "10" is not a count without quotes (2) or a whole percentage (25%).
    maxSruge: unknown field `maxSruge`, expected one of `rolling`, `maxSurge`, `maxUnavailable`, `steering`, `move
    steering: unknown variant `fence`, expected one of `Prefer`, `Fence`, `Off`.
    gateTimeout: invalid type: integer `10`, expected a string.
    gateTimeout: "soon" is invalid; use a duration such as 90s or 1h30m.
    maxPoolsDraining: invalid value: integer `0`, expected a nonzero u32.
    rolling: invalid type: string "no", expected a boolean.
    duplicate mapping key `order` is not allowed here at line 2, column 1.
    only single YAML document expected but multiple found at line 3, column 1.
    unclosed bracket '{' at line 1, column 1.
    windows[0].schedule: "0 25 * * *" is not five cron fields (Component error: Number out of bounds.).
    windows[0].schedule: "0 0 30 2 *" never comes.
    windows[0].timeZone: "Mars/Olympus" is not a time zone such as Europe/Berlin.
    it is above the limit of 16384 bytes.
    "#);
}

#[test]
fn two_policies_that_conflict_hold_the_rollout_until_a_stronger_one_decides() {
    let mut sim = Sim::pool(1, 1, 0)
        .with_policy("one", for_web(json!({"order": 1, "gateTimeout": "1h"})))
        .with_policy("two", for_web(json!({"order": 2, "gateTimeout": "60m", "moveAhead": false})));
    sim.set_class("b");
    sim.settle();
    assert_snapshot!(sim.waiting(), @"No rollout runs until its policy is mended: RolloutPolicy one and RolloutPolicy two set order differently.");
    sim.set_policy("order: 3");
    sim.settle();
    assert_eq!(sim.machines(), ["b2"]);
}

#[test]
fn a_pool_that_is_switched_off_is_outdated_unmarked_and_still_scales() {
    let mut sim = Sim::pool(2, 1, 0).with_policy("default", json!({"rolling": false}));
    sim.set_class("b");
    sim.scale(3);
    sim.settle();
    assert_eq!((sim.machines(), sim.waits_for()), (vec!["a1", "a2", "a3"], "Outdated"));
    assert_eq!(sim.condition("Progressing")["reason"], "DeploymentPaused");
    assert!(sim.notices.iter().all(|notice| !notice.warning));

    sim.set_policy("rolling: true");
    sim.run_for(65);
    sim.set_policy("");
    sim.settle();
    assert_eq!(sim.machines(), ["a2", "a3", "b4"]);
}

#[test]
fn a_new_pool_starts_whatever_its_policy_says_of_rolling() {
    let sim = Sim::empty().with_policy("default", json!({"rolling": false}));
    assert_eq!(sim.with_pool(crate::model::deployment("web", 2, 1, 0)).machines(), ["a1", "a2"]);
}

#[test]
fn machines_are_retired_only_in_a_window_and_rollbacks_run_at_any_time() {
    let window = json!({"schedule": "10 1 * * *", "duration": "100s", "timeZone": "Europe/Berlin"});
    let mut sim =
        Sim::pool(3, 1, 0).with_policy("default", json!({"windows": [window], "steering": "Fence"}));
    sim.set_class("b");
    sim.run_for(60);
    assert_eq!(sim.waiting(), "The next maintenance window opens at 2030-01-01T00:10:00Z.");
    assert!(sim.tainted().is_empty() && sim.machines().len() == 3);

    sim.run_until(|sim| !sim.fenced().is_empty());
    sim.run_for(300);
    assert_eq!((sim.machines(), sim.fenced()), (vec!["a2", "a3", "b4", "b5"], vec![]));
    assert_eq!(sim.waiting(), "The next maintenance window opens at 2030-01-02T00:10:00Z.");

    sim.roll_back_to("previous");
    sim.settle();
    assert_eq!(sim.machines(), ["a2", "a3", "a6"]);
    sim.set_class("b");
    sim.run_for(100);
    assert_eq!((sim.machines(), sim.waits_for()), (vec!["a2", "a3", "a6"], "OutsideWindow"));
}

#[test]
fn drain_rules_reach_the_machines_and_leave_with_the_policy() {
    let mut sim = Sim::pool(1, 1, 0).with_policy("default", json!({"drainTimeout": "90m"}));
    let rules = |sim: &Sim| {
        text(&sim.server.list(Kind::Machine)[0]["metadata"]["annotations"][keys::DRAIN_RULES]).to_owned()
    };
    assert_eq!(rules(&sim), r#"{"drainTimeout":"1h30m"}"#);
    sim.server.remove(Kind::Policy, "default");
    sim.settle();
    assert_eq!(rules(&sim), "");
}

#[test]
fn a_typo_in_mid_rollout_does_not_shrink_the_pool_to_a_smaller_surge() {
    let mut sim = without_limits(4).with_policy("default", json!({"maxSurge": 3}));
    sim.set_class("b");
    sim.run_for(5);
    sim.server.merge(Kind::Policy, "default", &json!({"spec": {"typo": 1}}));
    sim.run_for(100);
    assert_eq!((sim.waits_for(), sim.machines().len()), ("InvalidPolicy", 7));
}
