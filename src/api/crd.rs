//! CustomResourceDefinitions, generated from the types.

use k8s_openapi::Resource;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{Machine, MachineClass, MachineDeployment, MachineSet, RolloutPolicy};

pub fn all() -> [Value; 5] {
    let count = |name, path| json!({"name": name, "type": "integer", "jsonPath": path});
    let text = |name, path, priority| json!({"name": name, "type": "string", "jsonPath": path, "priority": priority});
    let age = || json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    let scalable = json!({
        "status": {},
        "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"},
    });
    let class = || text("Class", ".spec.template.spec.class.name", 1);
    [
        definition::<MachineClass>("mcc", &json!({}), &[text("Provider", ".provider", 0), age()]),
        definition::<MachineDeployment>(
            "mcd",
            &scalable,
            &[
                count("Ready", ".status.readyReplicas"),
                count("Desired", ".spec.replicas"),
                count("Up-to-date", ".status.updatedReplicas"),
                count("Available", ".status.availableReplicas"),
                age(),
                class(),
                text("Waiting", r#".status.conditions[?(@.type=="Waiting")].reason"#, 1),
            ],
        ),
        definition::<MachineSet>(
            "mcs",
            &scalable,
            &[
                count("Desired", ".spec.replicas"),
                count("Current", ".status.replicas"),
                count("Ready", ".status.readyReplicas"),
                age(),
                class(),
                text("Revision", r".metadata.annotations.deployment\.kubernetes\.io/revision", 1),
            ],
        ),
        definition::<Machine>(
            "mc",
            &json!({"status": {}}),
            &[
                text("Status", ".status.currentStatus.phase", 0),
                age(),
                text("Node", ".metadata.labels.node", 0),
                text("ProviderID", ".spec.providerID", 1),
            ],
        ),
        definition::<RolloutPolicy>("rop", &json!({}), &[text("Selector", ".spec.selector", 0), age()]),
    ]
}

fn definition<K: Resource + JsonSchema>(short_name: &str, subresources: &Value, columns: &[Value]) -> Value {
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(make_structural)).into_generator();
    let mut schema = generator.into_root_schema_for::<K>().to_value();
    let header =
        json!({"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}});
    json_patch::merge(&mut schema["properties"], &header);
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{}", K::URL_PATH_SEGMENT, K::GROUP)},
        "spec": {
            "group": K::GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": K::KIND,
                "listKind": format!("{}List", K::KIND),
                "singular": K::KIND.to_lowercase(),
                "plural": K::URL_PATH_SEGMENT,
                "shortNames": [short_name],
            },
            "versions": [{
                "name": K::VERSION,
                "served": true,
                "storage": true,
                "subresources": subresources,
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// Kubernetes wants one type for each field. Defaults would make it rewrite what users store.
fn make_structural(schema: &mut Schema) {
    if let Some(Value::Array(choices)) = schema.remove("anyOf")
        && let Some(Value::Object(not_null)) = choices.into_iter().next()
    {
        for (key, value) in not_null {
            schema.ensure_object().entry(key).or_insert(value);
        }
    }
    if let Some(Value::Array(types)) = schema.get("type") {
        schema.insert("type".into(), types[0].clone());
    }
    if schema.get("x-kubernetes-int-or-string").is_some() {
        schema.remove("type");
        // A field with no description of its own would get the one of the Go type.
        if schema
            .get("description")
            .and_then(Value::as_str)
            .is_some_and(|text| text.starts_with("IntOrString"))
        {
            schema.remove("description");
        }
    }
    if schema.get("additionalProperties") == Some(&false.into()) {
        schema.remove("additionalProperties");
    }
    if schema.get("format").is_some_and(|format| format == "uint32") {
        schema.insert("format".into(), "int32".into());
    }
    schema.remove("default");
    schema.remove("title");
}

pub(super) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// schemars would make a `oneOf` of variants with comments, which Kubernetes does not take.
pub(super) fn one_of<T: clap::ValueEnum + serde::Serialize>(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "enum": T::value_variants()})
}

/// A label selector that takes only the operators that exist.
pub(super) fn selector(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = generator.subschema_for::<LabelSelector>();
    if let Some(operator) = schema.pointer_mut("/properties/matchExpressions/items/properties/operator") {
        operator["enum"] = json!(["In", "NotIn", "Exists", "DoesNotExist"]);
    }
    schema
}

pub(super) fn keep_unknown_fields(schema: &mut Schema) {
    schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
}
