use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::SecretReference;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ObjectMeta, TypeMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::crd::{any_object, keep_unknown_fields};

/// Names a provider, and tells it how to make a machine.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineClass {
    #[serde(flatten)]
    #[schemars(skip)]
    pub types: Option<TypeMeta>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    /// The provider that serves machines of this class.
    pub provider: Option<String>,
    /// The provider's own settings.
    #[schemars(schema_with = "any_object")]
    pub provider_spec: Value,
    /// What a node of this class offers, so that the autoscaler can grow a pool from zero.
    pub node_template: Option<ClassNodeTemplate>,
    /// The Secret with the machine's user data, and with credentials unless those have their own.
    pub secret_ref: Option<SecretReference>,
    /// The Secret with the provider's credentials.
    pub credentials_secret_ref: Option<SecretReference>,
}

resource!(MachineClass, "machineclasses");

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = keep_unknown_fields)]
pub struct ClassNodeTemplate {
    pub capacity: BTreeMap<String, IntOrString>,
    pub virtual_capacity: Option<BTreeMap<String, IntOrString>>,
    pub instance_type: String,
    pub region: String,
    pub zone: String,
    pub architecture: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    pub unknown: BTreeMap<String, Value>,
}

/// Points to a MachineClass in the same namespace.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassReference {
    pub api_group: Option<String>,
    pub kind: Option<String>,
    pub name: Option<String>,
}
