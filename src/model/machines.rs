//! The four machine kinds.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Fields, Meta, Object, Readable, Record, policy};
use crate::api::{self, Condition, LastOperation, Phase, Settings, keys};

#[derive(Clone, Debug, PartialEq)]
pub struct Deployment {
    pub meta: Meta,
    /// The error names the field that does not decode.
    pub spec: Result<api::MachineDeploymentSpec, String>,
    pub status: api::MachineDeploymentStatus,
    pub policy: Option<Fields>,
}

impl Object for Deployment {
    type Api = api::MachineDeployment;
    type Spec = Readable<api::MachineDeploymentSpec>;
    type Status = Readable<api::MachineDeploymentStatus>;

    fn new(meta: Meta, spec: Self::Spec, status: Self::Status) -> Self {
        let policy = meta.annotation(keys::POLICY).map(policy::from_annotation);
        Self { meta, spec: spec.0, status: status.0.unwrap_or_default(), policy }
    }

    fn key(&self) -> &str {
        &self.meta.name
    }

    fn remember(&mut self, before: &Self) {
        self.meta.remember(&before.meta);
    }
}

impl Deployment {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        Condition::find(&self.status.conditions, kind)
    }

    /// Whether its stored status has this sentence among its waits.
    pub fn shows_wait(&self, sentence: &str) -> bool {
        self.condition(Condition::WAITING).is_some_and(|waiting| waiting.message.contains(sentence))
    }

    /// By its spec, even if that is invalid.
    pub fn is_in_place(&self) -> bool {
        let strategy = self.spec.as_ref().ok().and_then(|spec| spec.strategy.as_ref());
        strategy.is_some_and(|strategy| strategy.kind.as_deref() == Some(api::Strategy::IN_PLACE))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Set {
    pub meta: Meta,
    /// The error names the field that does not decode.
    pub spec: Result<api::MachineSetSpec, String>,
    pub status: api::MachineSetStatus,
    /// 0 if it has none.
    pub revision: u64,
    pub record: Option<Record>,
}

impl Object for Set {
    type Api = api::MachineSet;
    type Spec = Readable<api::MachineSetSpec>;
    type Status = Readable<api::MachineSetStatus>;

    fn new(meta: Meta, spec: Self::Spec, status: Self::Status) -> Self {
        let revision = meta.annotation(keys::REVISION).and_then(|text| text.parse().ok()).unwrap_or(0);
        let record = meta.annotation(keys::ROLLOUT).and_then(|text| serde_json::from_str(text).ok());
        Self { meta, spec: spec.0, status: status.0.unwrap_or_default(), revision, record }
    }

    fn key(&self) -> &str {
        &self.meta.name
    }

    fn remember(&mut self, before: &Self) {
        self.meta.remember(&before.meta);
    }
}

impl Set {
    pub fn template(&self) -> Option<&api::Template> {
        self.spec.as_ref().ok()?.template.as_ref()
    }

    /// The number that it had when it was made, which says how old its template is.
    pub fn first_revision(&self) -> u64 {
        let history = self.meta.annotation(keys::REVISION_HISTORY);
        history.and_then(|it| it.split(',').next()?.parse().ok()).unwrap_or(self.revision)
    }

    /// The surge that its deployment had when the set was last scaled, while it has machines.
    pub fn last_surge(&self) -> Option<usize> {
        let number = |key| self.meta.annotation(key)?.parse::<u16>().ok().map(usize::from);
        number(keys::MAX_REPLICAS)?
            .checked_sub(number(keys::DESIRED_REPLICAS)?)
            .filter(|_| self.replicas() > 0)
    }

    pub fn class_name(&self) -> &str {
        self.template().map_or("", api::Template::class_name)
    }

    pub fn replicas(&self) -> usize {
        self.spec.as_ref().ok().and_then(|spec| spec.replicas?.try_into().ok()).unwrap_or(0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub meta: Meta,
    // Every pass reads these of every machine, and a look into its maps costs several cache misses.
    node_name: Option<String>,
    runs_class: Option<String>,
    pub preserve: Option<String>,
    pub drain_rules: Option<String>,
    pub class_kind: String,
    pub settings: Settings,
    pub provider_id: Option<String>,
    pub phase: Option<Phase>,
    /// The last operation, if it failed.
    pub failure: Option<LastOperation>,
    /// Lower goes first.
    pub priority: i32,
    pub marked_for_deletion: Option<Timestamp>,
    pub preserved_until: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    current_status: CurrentStatus,
    last_operation: Option<LastOperation>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CurrentStatus {
    phase: Option<Phase>,
    preserve_expiry_time: Option<String>,
}

impl Object for Machine {
    type Api = api::Machine;
    type Spec = Value;
    type Status = MachineStatus;

    fn new(meta: Meta, spec: Value, status: Self::Status) -> Self {
        let mut failure = status.last_operation.filter(LastOperation::has_failed);
        // It is copied into statuses, which hold whole seconds and would otherwise never compare equal.
        if let Some(time) = failure.as_mut().and_then(|failure| failure.last_update_time.as_mut()) {
            time.0 = api::whole_seconds(time.0);
        }
        Self {
            node_name: meta.labels.get(keys::NODE_NAME).cloned(),
            runs_class: meta.annotations.get(keys::RUNS_CLASS).cloned(),
            preserve: meta.annotations.get(keys::PRESERVE).cloned(),
            drain_rules: meta.annotations.get(keys::DRAIN_RULES).cloned(),
            class_kind: spec["class"]["kind"].as_str().unwrap_or_default().into(),
            settings: Settings::of(&spec),
            provider_id: spec["providerID"].as_str().filter(|id| !id.is_empty()).map(String::from),
            phase: status.current_status.phase,
            // The last day of the year 9999, as people write "for ever", is out of range.
            preserved_until: status
                .current_status
                .preserve_expiry_time
                .map(|time| time.parse().unwrap_or(Timestamp::MAX)),
            failure,
            priority: meta.annotation(keys::PRIORITY).and_then(|text| text.parse().ok()).unwrap_or(3),
            marked_for_deletion: meta
                .annotation(keys::MARKED_FOR_DELETION)
                .and_then(|text| text.parse().ok()),
            meta,
        }
    }

    fn key(&self) -> &str {
        &self.meta.name
    }
}

impl Machine {
    pub fn node_name(&self) -> Option<&str> {
        self.node_name.as_deref()
    }

    pub fn is(&self, phase: &Phase) -> bool {
        self.phase.as_ref() == Some(phase)
    }

    pub fn has_failed_health_check(&self) -> bool {
        self.is(&Phase::Failed)
            && self.failure.as_ref().is_some_and(|it| it.kind.as_deref() == Some("HealthCheck"))
    }

    /// For a host: the class that its node is at, which is empty if it is at none.
    pub fn runs_class(&self) -> Option<&str> {
        self.runs_class.as_deref()
    }

    /// Whether it stands for a node that it did not make.
    pub fn is_host(&self) -> bool {
        self.runs_class().is_some()
    }

    /// Whether it has just been updated in place, and its new set's size may not count it yet.
    pub fn has_changed_sets(&self) -> bool {
        self.meta.labels.contains_key(keys::UPDATE_RESULT)
    }

    /// The provider puts the annotations of a rollout on a preserved machine's node, and only once.
    pub fn holds_autoscaler(&self) -> bool {
        self.preserved_until.is_some()
    }

    /// By the provider's word.
    pub fn is_available(&self) -> bool {
        !self.meta.is_deleting() && matches!(self.phase, Some(Phase::Running | Phase::Available))
    }
}

/// The controller needs to know only that a class exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Class {
    name: String,
    pub deleting: bool,
}

impl Object for Class {
    type Api = api::MachineClass;
    type Spec = IgnoredAny;
    type Status = IgnoredAny;

    fn new(meta: Meta, _: IgnoredAny, _: IgnoredAny) -> Self {
        Self { deleting: meta.is_deleting(), name: meta.name }
    }

    fn key(&self) -> &str {
        &self.name
    }
}
