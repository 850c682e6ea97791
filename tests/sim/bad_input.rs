use insta::assert_snapshot;
use landfall::model::Kind;
use landfall::plan::Steering;
use serde_json::json;

use crate::model::{Sim, deployment, set_phase, text};

#[test]
fn a_bad_spec_names_its_field_stops_no_other_pool_and_can_be_deleted() {
    let rolling = |limits| json!({"strategy": {"rollingUpdate": limits}});
    let messages = [
        json!({"selector": null}),
        json!({"selector": {"matchLabels": null}}),
        json!({"selector": {"matchLabels": {"name": "other"}}}),
        json!({"selector": {"matchExpressions": [{"key": "a", "operator": "Like"}]}}),
        json!({"strategy": {"type": "Rolling"}}),
        json!({"strategy": {"type": "InPlaceUpdate", "inPlaceUpdate": {"orchestrationType": "auto"}}}),
        rolling(json!({"maxSurge": "10"})),
        rolling(json!({"maxUnavailable": -1})),
        rolling(json!({"maxSurge": 99_999_999_999_u64})),
        json!({"template": {"spec": {"drainTimeout": "9999999999999999h"}}}),
        json!({"selector": {"matchExpressions": [{"key": "machine-template-hash", "operator": "DoesNotExist"}]}}),
        json!({"replicas": -1}),
        json!({"replicas": 2_000_000_000}),
        json!({"revisionHistoryLimit": -1}),
        json!({"template": {"metadata": {"labels": {"version": 2}}}}),
        json!({"template": {"spec": {"class": {"name": ""}}}}),
        json!({"template": {"spec": {"drainTimeout": "5 minutes"}}}),
    ]
    .map(|spec| {
        let mut sim = Sim::pool(1, 1, 0);
        sim.edit(json!({"spec": spec}));
        sim.server.create(Kind::Deployment, deployment("other", 1, 1, 0));
        sim.settle();
        assert_eq!(sim.machines(), ["a1", "a2"]);
        let condition = sim.condition("Progressing").clone();
        assert_eq!(condition["status"], "False");
        assert_eq!(sim.events(text(&condition["reason"])), [text(&condition["message"])]);

        sim.server.delete(Kind::Deployment, "web");
        sim.run_until(|sim| sim.server.get(Kind::Deployment, "web").is_none());
        assert_eq!(sim.machines(), ["a2"]);
        format!("{}: {}", text(&condition["reason"]), text(&condition["message"]))
    });
    assert_snapshot!(messages.join("\n"), @r#"
    InvalidSpec: spec.selector is invalid: it is missing; add matchLabels
    SelectingAll: spec.selector is invalid: it is empty, so it would select everything; add matchLabels
    InvalidSpec: spec.selector is invalid: "name=other" does not match spec.template.metadata.labels
    InvalidSpec: spec.selector is invalid: Invalid expression operator
    InvalidSpec: spec.strategy.type is invalid: "Rolling" is not RollingUpdate, Recreate or InPlaceUpdate
    InvalidSpec: spec.strategy.inPlaceUpdate.orchestrationType is invalid: "auto" is not Auto or Manual
    InvalidSpec: spec.strategy.rollingUpdate.maxSurge is invalid: "10" is not a count without quotes (2) or a whole percentage (25%)
    InvalidSpec: spec.strategy.rollingUpdate.maxUnavailable is invalid: -1 is negative
    InvalidSpec: spec.strategy.rollingUpdate.maxSurge is invalid: invalid value: integer `99999999999`, expected a 32-bit integer
    InvalidSpec: spec.template.spec.drainTimeout is invalid: "9999999999999999h" is not a duration such as 90s or 1h30m
    InvalidSpec: spec.selector is invalid: machine-template-hash is the controller's to set; remove it
    InvalidSpec: spec.replicas is invalid: -1 is negative
    InvalidSpec: spec.replicas is invalid: 2000000000 is above the limit of 10000
    InvalidSpec: spec.revisionHistoryLimit is invalid: -1 is negative
    InvalidSpec: spec.template.metadata.labels.version is invalid: invalid type: integer `2`, expected a string
    InvalidSpec: spec.template.spec.class.name is invalid: it is missing
    InvalidSpec: spec.template.spec.drainTimeout is invalid: "5 minutes" is not a duration such as 90s or 1h30m
    "#);
}

#[test]
fn a_pool_with_a_bad_spec_stops_rolling_lowers_its_fence_and_still_heals() {
    let mut sim = Sim::pool(3, 1, 0).with_options(|it| it.steering = Steering::Fence);
    sim.set_class("b");
    sim.run_until(|sim| sim.machines() == ["a2", "a3", "b4", "b5"]);
    sim.edit(json!({"spec": {"strategy": {"type": "Rolling"}}}));
    sim.run_for(120);
    assert_eq!((sim.tainted(), sim.fenced()), (vec!["a2", "a3"], vec![]));
    sim.scale(4);
    set_phase(&mut sim.server, "b4", "Failed");
    sim.run_for(15);
    assert_eq!(sim.machines(), ["a2", "a3", "b5", "b6"]);
}

#[test]
fn a_set_with_a_bad_spec_says_so_and_can_be_deleted() {
    let mut sim = Sim::empty();
    sim.server.create(Kind::Set, json!({"metadata": {"name": "bad"}, "spec": {"replicas": 1}}));
    sim.settle();
    assert_eq!(sim.events("InvalidSpec"), ["spec.template is invalid: it is missing"]);
    sim.server.delete(Kind::Set, "bad");
    sim.settle();
    assert_eq!(sim.server.all(Kind::Set).count(), 0);
}

#[test]
fn a_machine_whose_status_does_not_decode_still_counts() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.server.merge(
        Kind::Machine,
        "a1",
        &json!({"spec": {"drainTimeout": "9999999999999999h"}, "status": {"lastOperation": {"lastUpdateTime": "yesterday"}}}),
    );
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a2"]);
}

#[test]
fn a_bad_spec_in_mid_rollout_does_not_overshoot_the_surge() {
    let mut sim = Sim::pool(4, 1, 0);
    sim.set_class("b");
    sim.run_for(10);
    sim.edit(json!({"spec": {"revisionHistoryLimit": -1}}));
    sim.run_for(2);
    set_phase(&mut sim.server, "a1", "Failed");
    sim.run_for(15);
    assert_eq!(sim.machines(), ["a2", "a3", "a4", "a6", "b5"]);
}
