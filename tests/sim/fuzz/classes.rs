use kube::core::SelectorExt;
use landfall::api::Labels;
use landfall::provider::hosts::{self, ProviderSpec, parse_selector};
use landfall::provider::simulated;
use serde_json::{Value, json};

use super::{Input, damage, for_each_case, pick};

/// Damages one value at any depth, or gives it another type.
fn spoil(rng: &mut fastrand::Rng, value: &mut Value) {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = rng.choice(children).filter(|_| rng.u8(..8) > 0) {
        return spoil(rng, child);
    }
    let text = damage(rng, &value.as_str().map_or_else(|| value.to_string(), String::from));
    let other =
        rng.choice([json!(null), json!([]), json!({}), json!(-1), json!(1e300), json!(true)]).unwrap();
    *value = if rng.bool() { text.into() } else { other };
}

fn read_spoiled<S: ProviderSpec>(rng: &mut fastrand::Rng, mut spec: Value) -> Option<S> {
    assert!(S::read(&spec).is_ok());
    spoil(rng, &mut spec);
    let _input = Input(&spec.to_string());
    S::read(&spec).inspect_err(|error| assert!(error.starts_with("providerSpec."), "{error}")).ok()
}

#[test]
fn hosts() {
    for_each_case(2000, |rng| {
        let container =
            json!({"name": "up", "command": ["upgrade", "$(VERSION)"], "env": [{"name": "A", "value": "b"}]});
        let job =
            json!({"backoffLimit": 1, "template": {"spec": {"hostPID": true, "containers": [container]}}});
        let Some(spec) = read_spoiled::<hosts::Spec>(rng, json!({"version": "v1.34.3+k3s1", "job": job}))
        else {
            return;
        };
        let version = spec.version.clone().unwrap_or_default();
        assert!(!version.contains(|it: char| it.is_whitespace() || "$`;&|'\"\\*".contains(it)), "{version}");
        if let Some(job) = spec.manifest("job", "n1", "default/m") {
            assert_eq!(job["spec"]["template"]["spec"]["nodeName"], "n1", "{spec:?}");
        }
    });
}

#[test]
fn simulated() {
    for_each_case(2000, |rng| {
        let good = json!({"cpu": "500m", "memory": "16Gi", "pods": 110, "zone": "west", "bootTime": "1m30s", "quota": 3});
        if let Some(spec) = read_spoiled::<simulated::Spec>(rng, good) {
            let is_plain =
                |text: &String| text.chars().all(|it| it.is_ascii_alphanumeric() || "+-_.".contains(it));
            assert!([&spec.cpu, &spec.memory, &spec.pods, &spec.zone].into_iter().all(is_plain), "{spec:?}");
        }
    });
}

#[test]
fn selectors() {
    let labels = Labels::from([("a.io/role".into(), "worker".into()), ("zone".into(), "b".into())]);
    let terms = [
        ("a.io/role", true),
        ("!a.io/role", false),
        ("!old", true),
        ("zone=b", true),
        ("zone == a", false),
        ("zone!=a", true),
        ("zone in (a, b)", true),
        ("zone notin (a,b)", false),
        ("old notin (a)", true),
    ];
    for_each_case(2000, |rng| {
        let (texts, holds): (Vec<_>, Vec<_>) = (0..rng.usize(1..4)).map(|_| pick(rng, &terms)).unzip();
        let text = texts.join(",");
        assert_eq!(parse_selector(&text).unwrap().matches(&labels), !holds.contains(&false), "{text}");

        let text = damage(rng, &text);
        let _input = Input(&text);
        if let Ok(selector) = parse_selector(&text) {
            assert!(!selector.selects_all());
            assert_eq!(parse_selector(&selector.to_string()), Ok(selector));
        }
    });
}
