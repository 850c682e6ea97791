use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::placement::{Term, Toleration};
use super::seen::WireCondition;
use super::{BudgetNumber, Meta, Object, PackedLabels, Placement, Resources};
use crate::api::{Labels, keys};

/// A cluster can have 150,000, so what they share or seldom have is kept apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    /// `namespace/name`
    pub id: String,
    pub uid: Box<str>,
    pub node: Option<Arc<str>>,
    pub stage: Stage,
    pub created: Timestamp,
    pub deletion: Option<Box<Deletion>>,
    /// The Eviction API has accepted its removal.
    pub evicted: bool,
    pub shape: Arc<Shape>,
    /// The disruption budgets that select it. [`Caches`](super::Caches) fills them in.
    pub budgets: Box<[BudgetNumber]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Deletion {
    pub requested: Timestamp,
    /// A grace period later.
    pub due: Timestamp,
    pub finalizers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The scheduler found no node for it.
    Unschedulable,
    /// Otherwise Pending.
    Starting,
    Unready,
    Ready,
    Finished,
}

/// What the replicas of a workload have in common.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub labels: PackedLabels,
    pub owner: Option<Owner>,
    pub requests: Resources,
    pub placement: Arc<Placement>,
    /// The names of its PersistentVolumeClaims.
    pub claims: Vec<String>,
    /// Whether requests and placement are all that decide where it can run.
    pub plain: bool,
    /// The scheduler favours nodes that hold none of its siblings.
    pub prefers_apart: bool,
    pub safe_to_evict: bool,
    pub mirror: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub kind: OwnerKind,
    pub uid: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    /// A ReplicaSet or a StatefulSet, which replaces a pod that goes.
    Replicated,
    /// The ReplicaSet that landfall has released it from.
    Former,
    DaemonSet,
    Other,
}

impl Pod {
    pub fn namespace(&self) -> &str {
        self.id.split_once('/').unwrap_or_default().0
    }

    pub fn name(&self) -> &str {
        self.id.split_once('/').unwrap_or_default().1
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion.is_some()
    }

    /// An eviction shows a moment before the deletion does.
    pub fn is_leaving(&self) -> bool {
        self.is_deleting() || self.evicted
    }

    /// Whether the Eviction API consults disruption budgets for it.
    pub fn is_under_budgets(&self) -> bool {
        matches!(self.stage, Stage::Ready | Stage::Unready) && !self.is_deleting()
    }

    pub fn is_stranded(&self) -> bool {
        self.stage == Stage::Unschedulable && self.node.is_none() && !self.is_deleting()
    }

    pub fn is_ready(&self) -> bool {
        self.stage == Stage::Ready && !self.is_deleting()
    }

    /// Whether a drain must see it gone. DaemonSet, mirror and finished pods go with their node.
    pub fn holds_drain(&self) -> bool {
        self.stage != Stage::Finished && !self.shape.mirror && self.owner_of(OwnerKind::DaemonSet).is_none()
    }

    /// Whether a drain has yet to evict it.
    pub fn is_resident(&self) -> bool {
        self.holds_drain() && !self.is_leaving()
    }

    /// The UID of the ReplicaSet that it is released from.
    pub fn released(&self) -> Option<&str> {
        self.owner_of(OwnerKind::Former)
    }

    /// It keeps this after it has been taken back.
    pub fn released_at(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.shape.labels.get(keys::RELEASED_AT)?.parse().ok()?).ok()
    }

    /// The UID of its controller, if that is of this kind.
    pub fn owner_of(&self, kind: OwnerKind) -> Option<&str> {
        self.shape.owner.as_ref().filter(|owner| owner.kind == kind).map(|owner| owner.uid.as_str())
    }
}

impl Object for Pod {
    type Api = core::Pod;
    type Spec = PodSpec;
    type Status = PodStatus;

    fn new(meta: Meta, mut spec: PodSpec, status: PodStatus) -> Self {
        let condition = |kind| status.conditions.iter().find(|condition| condition.kind == kind);
        let stage = match status.phase.as_str() {
            "Succeeded" | "Failed" => Stage::Finished,
            _ if condition("Ready").is_some_and(|ready| ready.status == "True") => Stage::Ready,
            "Running" | "Unknown" => Stage::Unready,
            _ if condition("PodScheduled").is_some_and(|it| it.reason == "Unschedulable") => {
                Stage::Unschedulable
            }
            _ => Stage::Starting,
        };
        let owner = meta.controller().map(|owner| Owner {
            kind: match (owner.api_version.as_str(), owner.kind.as_str()) {
                ("apps/v1", "ReplicaSet" | "StatefulSet") => OwnerKind::Replicated,
                (_, "DaemonSet") => OwnerKind::DaemonSet,
                _ => OwnerKind::Other,
            },
            uid: owner.uid.clone(),
        });
        let former = meta.owner_references.first().filter(|_| meta.labels.contains_key(keys::RELEASED_HASH));
        let owner = owner.or(former.map(|owner| Owner { kind: OwnerKind::Former, uid: owner.uid.clone() }));
        // Each pod of a DaemonSet names its own node there, which would keep them from sharing a shape.
        if spec.node_name.is_some() && owner.as_ref().is_some_and(|it| it.kind == OwnerKind::DaemonSet) {
            spec.affinity.node_affinity.required = None;
        }
        let grace = SignedDuration::from_secs(meta.deletion_grace_period_seconds);
        let claims = spec.claims(&meta.name);
        Self {
            id: meta.qualified_name(),
            node: spec.node_name.take().map(Arc::from),
            stage,
            created: meta.created,
            evicted: condition("DisruptionTarget")
                .is_some_and(|it| it.status == "True" && it.reason == "EvictionByEvictionAPI"),
            shape: Arc::new(Shape {
                owner,
                requests: spec.requests(),
                plain: claims.is_empty() && spec.is_plain(),
                prefers_apart: spec.prefers_apart(),
                claims,
                placement: Arc::new(spec.into_placement()),
                safe_to_evict: meta.annotation(keys::SAFE_TO_EVICT) != Some("false"),
                mirror: meta.annotations.contains_key(keys::MIRROR_POD),
                labels: PackedLabels::from(&meta.labels),
            }),
            uid: meta.uid.into(),
            deletion: meta.deleted.map(|due| {
                let requested = due.checked_sub(grace).unwrap_or(due);
                Box::new(Deletion { requested, due, finalizers: meta.finalizers })
            }),
            budgets: Box::default(),
        }
    }

    fn key(&self) -> &str {
        &self.id
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    phase: String,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    node_name: Option<String>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Requirements,
    overhead: Resources,
    node_selector: Labels,
    affinity: Affinity,
    tolerations: Vec<Toleration>,
    topology_spread_constraints: Vec<Spread>,
    volumes: Vec<Volume>,
    resource_claims: Vec<IgnoredAny>,
    scheduler_name: String,
}

impl PodSpec {
    fn requests(&self) -> Resources {
        let mut requests = Resources::default();
        let (sidecars, setup): (Vec<_>, Vec<_>) =
            self.init_containers.iter().partition(|container| container.restart_policy == "Always");
        self.containers.iter().for_each(|container| requests.add(&container.resources.requests));
        setup.iter().for_each(|container| requests.raise_to(&container.resources.requests));
        sidecars.iter().for_each(|container| requests.add(&container.resources.requests));
        requests.raise_to(&self.resources.requests);
        requests.add(&self.overhead);
        requests.add(&Resources::one_pod());
        requests
    }

    fn claims(&self, pod: &str) -> Vec<String> {
        let claim = |volume: &Volume| match &volume.persistent_volume_claim {
            Some(claim) => Some(claim.claim_name.clone()),
            None => volume.ephemeral.map(|_| format!("{pod}-{}", volume.name)),
        };
        self.volumes.iter().filter_map(claim).collect()
    }

    fn is_plain(&self) -> bool {
        let mut ports = self.containers.iter().chain(&self.init_containers).flat_map(|each| &each.ports);
        ports.all(|port| port.host_port == 0)
            && self.topology_spread_constraints.iter().all(|it| it.when_unsatisfiable == "ScheduleAnyway")
            && self.affinity.pod_affinity.required.is_empty()
            && self.affinity.pod_anti_affinity.required.is_empty()
            && self.resource_claims.is_empty()
            && ["", "default-scheduler"].contains(&self.scheduler_name.as_str())
    }

    fn prefers_apart(&self) -> bool {
        !self.affinity.pod_anti_affinity.preferred.is_empty() || !self.topology_spread_constraints.is_empty()
    }

    pub(super) fn into_placement(self) -> Placement {
        Placement {
            node_selector: self.node_selector,
            node_affinity: self.affinity.node_affinity.required.map(|it| it.node_selector_terms),
            tolerations: self.tolerations,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    resources: Requirements,
    ports: Vec<Port>,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: i32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: Rules<Option<NodeSelector>>,
    pod_affinity: Rules<Vec<IgnoredAny>>,
    pod_anti_affinity: Rules<Vec<IgnoredAny>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rules<T: Default> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: T,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spread {
    when_unsatisfiable: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<Claim>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Claim {
    claim_name: String,
}
