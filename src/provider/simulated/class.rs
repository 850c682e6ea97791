//! The `providerSpec` of a simulated MachineClass.

use jiff::SignedDuration;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::api::Span;
use crate::provider::class::ProviderSpec;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Spec {
    #[serde(deserialize_with = "quantity")]
    pub cpu: String,
    #[serde(deserialize_with = "quantity")]
    pub memory: String,
    #[serde(deserialize_with = "quantity")]
    pub pods: String,
    #[serde(deserialize_with = "label_value")]
    pub zone: String,
    pub boot_time: Span,
    pub delete_time: Span,
    pub pod_start_time: Span,
    pub pod_stop_time: Span,
    pub update_time: Span,
    pub eviction_retry_interval: Option<Span>,
    pub never_joins: bool,
    pub pods_never_ready: bool,
    pub update_fails: bool,
    pub quota: Option<usize>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            cpu: "4".into(),
            memory: "16Gi".into(),
            pods: "110".into(),
            zone: "simulated".into(),
            boot_time: Span(SignedDuration::from_secs(1)),
            delete_time: Span(SignedDuration::ZERO),
            pod_start_time: Span(SignedDuration::ZERO),
            pod_stop_time: Span(SignedDuration::ZERO),
            update_time: Span(SignedDuration::from_secs(1)),
            eviction_retry_interval: None,
            never_joins: false,
            pods_never_ready: false,
            update_fails: false,
            quota: None,
        }
    }
}

impl ProviderSpec for Spec {
    const PROVIDER: &str = "simulated";

    fn check(&self) -> Result<(), String> {
        match self.eviction_retry_interval {
            Some(Span(SignedDuration::ZERO)) => Err("evictionRetryInterval: must be above 0".into()),
            _ => Ok(()),
        }
    }
}

fn quantity<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    let number = text.trim_end_matches(char::is_alphabetic);
    let units = ["", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"];
    if units.contains(&&text[number.len()..]) && number.parse::<f64>().is_ok_and(|number| number >= 0.0) {
        return Ok(text);
    }
    Err(D::Error::custom(format!("{value} is invalid; use a quantity such as 4, 500m or 16Gi")))
}

fn label_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    let marks = ['-', '_', '.'];
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || marks.contains(&letter);
    if text.len() <= 63 && text.chars().all(allowed) && text.trim_matches(marks) == text {
        return Ok(text);
    }
    Err(D::Error::custom(format!("{text:?} is invalid; use a label value such as europe-1a")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_key_is_optional_and_quantities_may_be_numbers() {
        assert_eq!(Spec::read(&json!({})), Ok(Spec::default()));
        let spec =
            Spec::read(&json!({"cpu": 0.5, "pods": 8, "memory": "1.5Gi", "bootTime": "1m30s"})).unwrap();
        assert_eq!([spec.cpu, spec.pods, spec.memory], ["0.5", "8", "1.5Gi"]);
        assert_eq!(spec.boot_time.0, SignedDuration::from_secs(90));
    }

    #[test]
    fn an_error_names_the_field() {
        for (field, value) in [
            ("boottime", json!("1s")),
            ("bootTime", json!("soon")),
            ("bootTime", json!(5)),
            ("deleteTime", json!("-1s")),
            ("evictionRetryInterval", json!("0s")),
            ("memory", json!("16GB")),
            ("cpu", json!(-1)),
            ("cpu", json!("inf")),
            ("zone", json!("west 1")),
            ("quota", json!(-1)),
            ("neverJoins", json!("yes")),
        ] {
            let error = Spec::read(&json!({field: value})).unwrap_err();
            assert!(error.starts_with(&format!("providerSpec.{field}: ")), "{error}");
        }
    }
}
