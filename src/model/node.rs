use k8s_openapi::api::core::v1 as core;
use serde::{Deserialize, Serialize};

use super::seen::WireCondition;
use super::{InPlace, Machine, Meta, Object, Resources};
use crate::api::{Labels, Truth, keys};

#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub uid: String,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub readiness: Readiness,
    /// The conditions that are not False, each with whether it is True.
    raised: Vec<(String, bool)>,
    pub allocatable: Resources,
    /// The marks of landfall's that it carries.
    pub marks: Marks,
    /// The value of the autoscaler's annotation, whoever set it.
    pub scale_down_disabled: Option<String>,
    pub has_annotations: bool,
    pub preserve: Option<String>,
    pub update: InPlace,
    /// The machine that stands for it, if it is a host.
    pub host_of: Option<String>,
    is_control_plane: bool,
}

/// A patch tests the taints that it read, so the time is kept as it was written.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Taint {
    pub key: String,
    pub value: Option<String>,
    pub effect: String,
    pub time_added: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    NotReady,
    /// The Ready condition is Unknown: the kubelet is silent.
    Unreachable,
}

/// What landfall can put on a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    pub soft_taint: bool,
    pub fence: bool,
    pub scale_down_disabled: bool,
    pub candidate: bool,
    /// All that an update in place puts on it, from its selection on.
    pub selected: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    allocatable: Resources,
    conditions: Vec<WireCondition>,
}

impl Object for Node {
    type Api = core::Node;
    type Spec = NodeSpec;
    type Status = NodeStatus;

    fn new(mut meta: Meta, spec: NodeSpec, status: NodeStatus) -> Self {
        let ready = status.conditions.iter().find(|condition| condition.kind == "Ready");
        let carries = |mark: Taint| spec.taints.iter().any(|taint| Marks::is_same_taint(taint, &mark));
        let update = InPlace::new(&meta, &status.conditions);
        let candidate = meta.labels.contains_key(keys::CANDIDATE_FOR_UPDATE);
        Self {
            readiness: match ready.map(|condition| condition.status.as_str()) {
                Some("True") => Readiness::Ready,
                Some("Unknown") => Readiness::Unreachable,
                _ => Readiness::NotReady,
            },
            marks: Marks {
                soft_taint: carries(Marks::soft_taint()),
                fence: carries(Marks::fence()),
                scale_down_disabled: meta.annotations.contains_key(keys::SCALE_DOWN_DISABLED_BY_US),
                candidate,
                // A provider heeds the other labels only on a candidate.
                selected: update.order.is_some()
                    || (candidate && (update.is_selected || update.outcome.is_some())),
            },
            update,
            has_annotations: !meta.annotations.is_empty(),
            scale_down_disabled: meta.annotations.remove(keys::SCALE_DOWN_DISABLED),
            preserve: meta.annotations.remove(keys::PRESERVE),
            host_of: meta.annotations.remove(keys::HOST_OF),
            is_control_plane: keys::CONTROL_PLANE_ROLES.iter().any(|role| meta.labels.contains_key(*role)),
            name: meta.name,
            uid: meta.uid,
            labels: meta.labels,
            taints: spec.taints,
            cordoned: spec.unschedulable,
            allocatable: status.allocatable,
            raised: (status.conditions.into_iter())
                .filter(|condition| condition.status != "False")
                .map(|condition| (condition.kind, condition.status == "True"))
                .collect(),
        }
    }

    fn key(&self) -> &str {
        &self.name
    }
}

impl Node {
    pub fn is_ready(&self) -> bool {
        self.readiness == Readiness::Ready
    }

    /// `None` if it is Unknown.
    pub fn condition(&self, kind: &str) -> Option<Truth> {
        let raised = self.raised.iter().find(|(each, _)| each == kind);
        raised.map_or(Some(Truth::False), |(_, is_true)| is_true.then_some(Truth::True))
    }

    pub fn is_host_of(&self, machine: &Meta) -> bool {
        self.host_of.as_ref().and_then(|it| it.split_once('/')) == Some((&machine.namespace, &machine.name))
    }

    pub fn awaits_critical_pods(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == keys::CRITICAL_COMPONENTS_NOT_READY)
    }

    /// Whether it runs the control plane or etcd.
    pub fn is_control_plane(&self) -> bool {
        self.is_control_plane
    }

    /// What stays of its marks when nothing manages it. The provider needs the selection to finish an update, and
    /// a later controller needs it to lift the cordon.
    pub fn indelible_marks(&self, machine: Option<&Machine>) -> Marks {
        let selected = self.marks.selected && (self.update.is_in_doubt() || self.update.is_draining());
        Marks {
            scale_down_disabled: self.marks.scale_down_disabled
                && machine.is_some_and(Machine::holds_autoscaler),
            candidate: selected && self.marks.candidate,
            selected,
            ..Marks::default()
        }
    }

    pub fn takes_pods(&self) -> bool {
        self.is_ready() && !self.cordoned
    }
}

impl Taint {
    /// It only lowers a node's score.
    pub fn is_soft(&self) -> bool {
        self.effect == "PreferNoSchedule"
    }
}

impl Marks {
    pub fn soft_taint() -> Taint {
        taint(keys::PREFER_NO_SCHEDULE, "PreferNoSchedule")
    }

    pub fn fence() -> Taint {
        taint(keys::FENCE, "NoSchedule")
    }

    /// `taints` with exactly these marks among them. Those of others keep their order.
    pub fn applied_to(self, taints: &[Taint]) -> Vec<Taint> {
        let mut taints = taints.to_vec();
        for (wanted, mark) in [(self.soft_taint, Self::soft_taint()), (self.fence, Self::fence())] {
            match taints.iter().position(|taint| Self::is_same_taint(taint, &mark)) {
                None if wanted => taints.push(mark),
                Some(index) if !wanted => drop(taints.remove(index)),
                _ => {}
            }
        }
        taints
    }

    /// A node has one taint for each key and effect.
    fn is_same_taint(a: &Taint, b: &Taint) -> bool {
        a.key == b.key && a.effect == b.effect
    }
}

fn taint(key: &str, effect: &str) -> Taint {
    Taint { key: key.into(), value: Some("True".into()), effect: effect.into(), time_added: None }
}
