//! A Machine as its provider sees it, and the status that the provider writes.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::NodeCondition;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::template::NodeTemplate;
use crate::api::{self, DrainRules, LastOperation, Phase, Span, keys};
use crate::model::{Meta, Object, Readable};
use crate::provider::drain;

/// The type of the operation while a node is updated in place.
pub const UPDATE: &str = "InPlaceUpdate";
pub const UPDATE_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const CREATION_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub meta: Meta,
    pub class: String,
    pub provider_id: Option<String>,
    /// Absent if it cannot be read.
    pub template: Option<NodeTemplate>,
    pub creation_timeout: Duration,
    pub health_timeout: Option<Duration>,
    pub update_timeout: Duration,
    pub drain_timeout: Option<Duration>,
    /// Its pool's. They count as not set if they cannot be read.
    pub drain_rules: DrainRules,
    /// The node conditions that are healthy only while False, separated by commas.
    pub node_conditions: String,
    /// The first field of the spec that cannot be read, and why. Such a field counts as not set.
    pub flaw: Option<String>,
    pub status: Status,
}

/// It holds no update times, so two that say the same are equal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    pub phase: Option<Phase>,
    pub operation: LastOperation,
    pub conditions: Vec<NodeCondition>,
    pub notes: Notes,
}

/// What a provider remembers, as JSON in `status.lastKnownState`. It is the whole state of a simulated VM.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Notes {
    pub powered_on: Option<Timestamp>,
    /// It has had a Node.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub joined: bool,
    pub unhealthy_since: Option<Timestamp>,
    pub drain: Option<drain::Record>,
    pub update_began: Option<Timestamp>,
    pub powered_off: Option<Timestamp>,
    /// The Job that a host is drained for, once the API server has been asked whether it would take it.
    pub job: Option<String>,
    pub job_refused: Option<String>,
    /// If the Job is missing now it was deleted, and must not be made again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub job_seen: bool,
}

impl Object for Machine {
    type Api = api::Machine;
    type Spec = Value;
    type Status = Readable<api::MachineStatus>;

    fn new(meta: Meta, spec: Value, status: Self::Status) -> Self {
        let text = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(String::from);
        let template = NodeTemplate::read(&spec["nodeTemplate"]);
        let mut flaw = template.as_ref().err().cloned();
        let mut timeout = |field| {
            let span = Span::try_from(text(&spec[field])?);
            span.map(Duration::from)
                .map_err(|error| flaw.get_or_insert(format!("spec.{field}: {error}")))
                .ok()
        };
        let status = status.0.unwrap_or_default();
        let notes = status.last_known_state.and_then(|notes| serde_json::from_str(&notes).ok());
        let drain_rules = meta.annotation(keys::DRAIN_RULES).and_then(|text| serde_json::from_str(text).ok());
        Self {
            meta,
            drain_rules: drain_rules.unwrap_or_default(),
            class: text(&spec["class"]["name"]).unwrap_or_default(),
            provider_id: text(&spec["providerID"]),
            template: template.ok(),
            drain_timeout: timeout("drainTimeout"),
            update_timeout: timeout("inPlaceUpdateTimeout").unwrap_or(UPDATE_TIMEOUT),
            creation_timeout: timeout("creationTimeout").unwrap_or(CREATION_TIMEOUT),
            health_timeout: Some(timeout("healthTimeout").unwrap_or(HEALTH_TIMEOUT))
                .filter(|_| spec["disableHealthTimeout"] != true),
            node_conditions: text(&spec["nodeConditions"]).unwrap_or(api::NODE_CONDITIONS.into()),
            flaw,
            status: Status {
                phase: status.current_status.and_then(|current| current.phase),
                operation: LastOperation {
                    last_update_time: None,
                    ..status.last_operation.unwrap_or_default()
                },
                conditions: status.conditions.unwrap_or_default(),
                notes: notes.unwrap_or_default(),
            },
        }
    }

    fn key(&self) -> &str {
        &self.meta.name
    }
}

impl Machine {
    pub fn node_name(&self) -> Option<&str> {
        self.meta.labels.get(keys::NODE_NAME).map(String::as_str)
    }

    pub fn is_host(&self) -> bool {
        self.meta.annotations.contains_key(keys::RUNS_CLASS)
    }
}

impl Status {
    pub fn is(&self, phase: Phase) -> bool {
        self.phase == Some(phase)
    }

    pub fn set(&mut self, phase: Phase, operation: &str, state: &str, description: impl Into<String>) {
        self.phase = Some(phase);
        self.operation = LastOperation {
            kind: Some(operation.into()),
            state: Some(state.into()),
            description: Some(description.into()),
            ..LastOperation::default()
        };
    }

    pub fn updating(&mut self, description: &str) {
        self.set(Phase::InPlaceUpdating, UPDATE, "Processing", description);
    }

    pub fn update_failed(&mut self, reason: &str) {
        self.set(Phase::InPlaceUpdateFailed, UPDATE, "Failed", format!("The update has failed. {reason}"));
    }

    /// Running or Unknown, by what ails the node.
    pub fn set_health(&mut self, ailment: Option<&str>) {
        match ailment {
            Some(ailment) => {
                self.set(
                    Phase::Unknown,
                    "HealthCheck",
                    "Processing",
                    format!("The node is unhealthy: {ailment}."),
                );
            }
            None if self.is(Phase::Running) => {}
            None => self.set(Phase::Running, "HealthCheck", "Successful", "The node is healthy."),
        }
    }

    /// The merge patch that leads here. Each update time moves only with its own part.
    pub fn patch_from(&self, before: &Self, now: Timestamp) -> Value {
        let now = format!("{now:.0}");
        let mut status =
            json!({"conditions": self.conditions, "lastKnownState": json!(self.notes).to_string()});
        if self.phase != before.phase {
            status["currentStatus"] = json!({"phase": self.phase, "lastUpdateTime": now});
        }
        if self.operation != before.operation {
            status["lastOperation"] = json!(self.operation);
            status["lastOperation"]["errorCode"] = json!(self.operation.error_code);
            status["lastOperation"]["lastUpdateTime"] = json!(now);
        }
        json!({"status": status})
    }
}
