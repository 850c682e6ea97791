use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ObjectMeta, TypeMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Condition, FailedMachine, Template};

/// A pool of machines, which is rolled when its template changes.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MachineDeployment {
    #[serde(flatten)]
    #[schemars(skip)]
    pub types: Option<TypeMeta>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: MachineDeploymentSpec,
    pub status: Option<MachineDeploymentStatus>,
}

resource!(MachineDeployment, "machinedeployments");

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineDeploymentSpec {
    /// How many machines there should be.
    pub replicas: Option<i32>,
    /// Which sets belong to the deployment. It must match the template's labels.
    pub selector: Option<LabelSelector>,
    pub template: Template,
    pub strategy: Option<Strategy>,
    /// Stops the rollout. The pool still scales and heals.
    pub paused: Option<bool>,
    /// Asks for a rollback. The controller clears it.
    pub rollback_to: Option<RollbackTo>,
    /// How many empty old sets to keep for rollbacks. All are kept if it is absent.
    pub revision_history_limit: Option<i32>,
    /// After this long without progress, the Progressing condition turns False.
    pub progress_deadline_seconds: Option<i32>,
    /// Has no effect.
    pub min_ready_seconds: Option<i32>,
    /// How many failed machines may be preserved without being asked for.
    pub auto_preserve_failed_machine_max: Option<i32>,
}

/// How old machines give way to new ones.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Strategy {
    /// RollingUpdate, Recreate or InPlaceUpdate.
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub rolling_update: Option<UpdateLimits>,
    pub in_place_update: Option<InPlaceUpdate>,
}

impl Strategy {
    pub const IN_PLACE: &str = "InPlaceUpdate";
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateLimits {
    /// How many machines above replicas a rollout may use: a count, or a percentage that rounds up.
    pub max_surge: Option<IntOrString>,
    /// How many machines below replicas a rollout may go: a count, or a percentage that rounds down.
    pub max_unavailable: Option<IntOrString>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct InPlaceUpdate {
    #[serde(flatten)]
    pub limits: UpdateLimits,
    /// Auto or Manual.
    pub orchestration_type: Option<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RollbackTo {
    /// The revision to return to. 0 means the previous one.
    pub revision: Option<i64>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineDeploymentStatus {
    pub observed_generation: i64,
    /// All machines, those being deleted included.
    pub replicas: i32,
    /// Machines of the current revision.
    pub updated_replicas: i32,
    /// Machines that are Running.
    pub ready_replicas: i32,
    /// Machines that are Running or Available.
    pub available_replicas: i32,
    /// Machines that the sets should have and that are not available.
    pub unavailable_replicas: i32,
    pub preserved_failed_replicas: i32,
    /// Raised when the name for a new set is taken, which gives it another name.
    pub collision_count: Option<i32>,
    pub failed_machines: Vec<FailedMachine>,
    pub conditions: Vec<Condition>,
}
