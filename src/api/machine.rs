use k8s_openapi::api::core::v1::{NodeAddress, NodeCondition, NodeSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, TypeMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::ClassReference;
use super::crd::any_object;

/// What Gardener's providers watch when a machine names none.
pub const NODE_CONDITIONS: &str = "KernelDeadlock,ReadonlyFilesystem,DiskPressure,NetworkUnavailable";

/// One machine, which a provider turns into a Node.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Machine {
    #[serde(flatten)]
    #[schemars(skip)]
    pub types: Option<TypeMeta>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: MachineSpec,
    pub status: Option<MachineStatus>,
}

resource!(Machine, "machines");

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    pub class: Option<ClassReference>,
    /// The provider's name for the machine. The provider sets it.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// Labels, annotations and taints that the provider puts on the Node.
    pub node_template: Option<NodeTemplate>,
    /// How long the machine may take to join, such as 20m.
    pub creation_timeout: Option<String>,
    /// How long a drain may take before the provider forces it.
    pub drain_timeout: Option<String>,
    /// How long the node may be unhealthy before the machine has failed.
    pub health_timeout: Option<String>,
    /// Never fails the machine for being unhealthy.
    pub disable_health_timeout: Option<bool>,
    /// How long an in-place update may take.
    pub in_place_update_timeout: Option<String>,
    /// How long a preserved machine is kept.
    pub machine_preserve_timeout: Option<String>,
    /// How often the provider tries to evict one pod.
    pub max_evict_retries: Option<i32>,
    /// The node conditions, separated by commas, that make the machine unhealthy while they are true.
    pub node_conditions: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTemplate {
    #[schemars(schema_with = "any_object")]
    pub metadata: Option<Value>,
    pub spec: Option<NodeSpec>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    pub addresses: Option<Vec<NodeAddress>>,
    /// A copy of the Node's conditions.
    pub conditions: Option<Vec<NodeCondition>>,
    pub current_status: Option<CurrentStatus>,
    /// The provider's own notes on the machine.
    pub last_known_state: Option<String>,
    pub last_operation: Option<LastOperation>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CurrentStatus {
    #[schemars(with = "Option<String>")]
    pub phase: Option<Phase>,
    pub last_update_time: Option<Time>,
    /// When a preserved machine stops being preserved.
    pub preserve_expiry_time: Option<Time>,
    pub timeout_active: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Pending,
    /// Up, where there is no target cluster to join.
    Available,
    Running,
    Unknown,
    CrashLoopBackOff,
    Failed,
    Terminating,
    InPlaceUpdating,
    InPlaceUpdateSuccessful,
    InPlaceUpdateFailed,
    #[serde(untagged)]
    Other(String),
}

/// What the provider last did to a machine, and how that went.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LastOperation {
    /// Create, Update, HealthCheck, Delete and the like.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Processing, Successful or Failed.
    pub state: Option<String>,
    pub description: Option<String>,
    pub error_code: Option<String>,
    pub last_update_time: Option<Time>,
}

impl LastOperation {
    pub fn has_failed(&self) -> bool {
        self.state.as_deref() == Some("Failed")
    }
}
