use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ObjectMeta, TypeMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{ClassReference, Condition, LastOperation, Template};

/// A number of machines made from one template. A MachineDeployment has one for each revision.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MachineSet {
    #[serde(flatten)]
    #[schemars(skip)]
    pub types: Option<TypeMeta>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: MachineSetSpec,
    pub status: Option<MachineSetStatus>,
}

resource!(MachineSet, "machinesets");

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSetSpec {
    /// How many machines there should be.
    pub replicas: Option<i32>,
    /// Which machines belong to the set. It must match the template's labels.
    pub selector: Option<LabelSelector>,
    pub template: Option<Template>,
    /// Has no effect: the template names the class.
    pub machine_class: Option<ClassReference>,
    /// Has no effect.
    pub min_ready_seconds: Option<i32>,
    /// How many failed machines may be preserved without being asked for.
    pub auto_preserve_failed_machine_max: Option<i32>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSetStatus {
    pub observed_generation: i64,
    /// All machines, those being deleted included.
    pub replicas: i32,
    /// Machines that carry every label of the template.
    pub fully_labeled_replicas: i32,
    /// Machines that are Running.
    pub ready_replicas: i32,
    /// Machines that are Running or Available.
    pub available_replicas: i32,
    pub preserved_failed_replicas: i32,
    pub auto_preserve_failed_machine_count: i32,
    pub failed_machines: Vec<FailedMachine>,
    pub last_operation: Option<LastOperation>,
    #[serde(rename = "machineSetCondition")]
    pub conditions: Vec<Condition>,
}

/// A machine whose last operation failed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedMachine {
    pub name: String,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// The name of its set.
    pub owner_ref: String,
    pub last_operation: LastOperation,
}
