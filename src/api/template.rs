//! A machine template, and which of its changes replace machines.

use std::hash::Hasher;

use fnv::FnvHasher;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::crd::any_object;
use super::{Labels, MachineSpec, keys};

/// The parts of a machine's spec that reach existing machines without a rollout, as JSON pointers.
pub const SETTINGS: [&str; 10] = [
    CLASS_KIND,
    "/nodeTemplate",
    "/creationTimeout",
    "/drainTimeout",
    "/healthTimeout",
    "/disableHealthTimeout",
    "/inPlaceUpdateTimeout",
    "/machinePreserveTimeout",
    "/maxEvictRetries",
    "/nodeConditions",
];
pub const CLASS_KIND: &str = "/class/kind";

/// What each machine is made from. Changing it starts a rollout, unless only timeouts, nodeTemplate,
/// nodeConditions or maxEvictRetries change.
// It is held as it was written, because copies of it must keep the fields that landfall does not know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "Value", into = "Value")]
#[schemars(with = "TemplateSchema", !from, !into)]
pub struct Template {
    json: Value,
    /// All that decides which machines come out.
    identity: Value,
    settings: Settings,
}

/// What each machine is made from.
#[derive(Default, JsonSchema)]
#[serde(default)]
struct TemplateSchema {
    /// Labels, annotations and finalizers for each machine.
    #[schemars(schema_with = "any_object")]
    metadata: Value,
    spec: MachineSpec,
}

/// A fingerprint of the [`SETTINGS`] in a machine's spec.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Settings(u64);

impl Settings {
    /// Gardener's providers write machines back through Go types, which respell what they hold.
    pub fn of(spec: &Value) -> Self {
        let values = SETTINGS.map(|pointer| match spec.pointer(pointer) {
            Some(Value::String(text)) if pointer.ends_with("Timeout") => {
                super::duration(text).map_or_else(|_| json!(text), |span| json!(span))
            }
            value => value.cloned().map_or(Value::Null, without_empties),
        });
        Self(fingerprint(&json!(values)))
    }
}

impl From<Value> for Template {
    fn from(json: Value) -> Self {
        let mut identity = json.clone();
        remove(&mut identity, &format!("/metadata/labels/{}", keys::TEMPLATE_HASH));
        for pointer in SETTINGS {
            remove(&mut identity, &format!("/spec{pointer}"));
        }
        Self { identity: without_empties(identity), settings: Settings::of(&json["spec"]), json }
    }
}

impl From<Template> for Value {
    fn from(template: Template) -> Self {
        template.json
    }
}

impl Template {
    pub fn makes_same_machines(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    pub fn settings(&self) -> Settings {
        self.settings
    }

    pub fn hash(&self, collisions: i32) -> String {
        (fingerprint(&json!([self.identity, collisions])) as u32).to_string()
    }

    pub fn class_name(&self) -> &str {
        self.spec()["class"]["name"].as_str().unwrap_or_default()
    }

    pub fn class_kind(&self) -> &str {
        self.spec()["class"]["kind"].as_str().unwrap_or_default()
    }

    pub fn spec(&self) -> &Value {
        &self.json["spec"]
    }

    /// The schema lets anything into a template's metadata, so it can fail to be what a machine needs.
    pub fn metadata(&self) -> Result<TemplateMetadata, String> {
        let metadata = serde_path_to_error::deserialize::<_, Option<_>>(&self.json["metadata"]);
        metadata.map(Option::unwrap_or_default).map_err(|error| error.to_string())
    }

    /// The same template with the hash label of a set, or with none.
    pub fn with_hash(&self, hash: Option<&str>) -> Self {
        let mut json = self.json.clone();
        json_patch::merge(&mut json, &json!({"metadata": {"labels": {keys::TEMPLATE_HASH: hash}}}));
        json.into()
    }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TemplateMetadata {
    pub labels: Option<Labels>,
    pub annotations: Option<Labels>,
    pub finalizers: Option<Vec<String>>,
}

fn remove(json: &mut Value, pointer: &str) {
    if let Some((parent, key)) = pointer.rsplit_once('/')
        && let Some(Value::Object(parent)) = json.pointer_mut(parent)
    {
        parent.remove(key);
    }
}

/// Drops what Go omits or adds on a round trip. An empty label or annotation is a value, and stays.
fn without_empties(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let kept: Map<_, _> = fields
                .into_iter()
                .map(|(key, value)| match value {
                    Value::Object(ref map)
                        if !map.is_empty() && (key == "labels" || key == "annotations") =>
                    {
                        (key, value)
                    }
                    _ => (key, without_empties(value)),
                })
                .filter(|(_, value)| !value.is_null())
                .collect();
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        Value::Array(items) if !items.is_empty() => items.into_iter().map(without_empties).collect(),
        Value::Array(_) | Value::Bool(false) => Value::Null,
        Value::String(text) if text.is_empty() => Value::Null,
        other => other,
    }
}

fn fingerprint(value: &Value) -> u64 {
    let mut hasher = FnvHasher::default();
    hasher.write(value.to_string().as_bytes());
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(json: Value) -> Template {
        json.into()
    }

    #[test]
    fn a_round_trip_through_go_changes_nothing() {
        let typed = template(json!({"spec": {
            "class": {"name": "a"}, "drainTimeout": "2h",
            "nodeTemplate": {"spec": {"taints": [{"key": "k", "value": "", "effect": "NoSchedule"}]}},
        }}));
        let respelled =
            template(json!({"metadata": {"creationTimestamp": null, "annotations": {}}, "spec": {
                "class": {"name": "a", "apiGroup": ""}, "drainTimeout": "2h0m0s",
                "nodeTemplate": {"metadata": {}, "spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}},
            }}));
        assert!(typed.makes_same_machines(&respelled));
        assert_eq!(typed.settings(), respelled.settings());
        assert_eq!(typed.hash(0), respelled.hash(0));
    }

    #[test]
    fn settings_and_the_hash_label_do_not_roll() {
        let plain = template(json!({"spec": {"class": {"name": "a"}}}));
        let tuned = template(json!({"spec": {"class": {"name": "a", "kind": "K"}, "maxEvictRetries": 0}}));
        assert!(plain.makes_same_machines(&tuned.with_hash(Some("1"))));
        assert_ne!(plain.settings(), tuned.settings());
    }

    #[test]
    fn classes_labels_annotations_and_unknown_fields_roll() {
        let plain = template(json!({"spec": {"class": {"name": "a"}}}));
        for changed in [
            json!({"spec": {"class": {"name": "b"}}}),
            json!({"spec": {"class": {"name": "a"}, "future": 1}}),
            json!({"spec": {"class": {"name": "a"}}, "metadata": {"labels": {"role": ""}}}),
            json!({"spec": {"class": {"name": "a"}}, "metadata": {"annotations": {"restarted": "now"}}}),
        ] {
            assert!(!plain.makes_same_machines(&template(changed.clone())), "{changed}");
        }
    }
}
