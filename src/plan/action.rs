//! What a plan asks for.

use std::collections::BTreeMap;
use std::fmt;

use crate::api::{Labels, MachineDeploymentStatus, MachineSetSpec, MachineSetStatus, Template};
use crate::model::{Deployment, Kind, Machine, Marks, Meta, Node, Order, Pod, Set};

#[derive(Debug)]
pub struct Step<'a> {
    pub action: Action<'a>,
    /// Events to send once it has succeeded. A step that is no longer needed is not planned again, so
    /// each is sent once.
    pub notes: Vec<Note<'a>>,
}

#[derive(Debug)]
pub enum Action<'a> {
    CreateSet(&'a Deployment, Box<NewSet>),
    CreateMachine(&'a Set),
    Edit(Target<'a>, Box<Edit<'a>>),
    DeleteSet(&'a Set),
    DeleteMachine(&'a Machine, &'a Set),
    /// Copies these settings from the template to the machine.
    Retune(&'a Machine, &'a Template, &'static [&'static str]),
    MarkTerminating(&'a Machine),
    Mark(&'a Node, Marks),
    /// Starts an update in place, or gives one a new aim.
    Select(&'a Node, Box<Order>),
    /// Gardener's sidecar tries a failed update again only once the node's condition is gone.
    RestartHandshake(&'a Node),
    Evict(&'a Pod),
    /// From its ReplicaSet, and back.
    Release(&'a Pod),
    TakeBack(&'a Pod),
    ReportDeployment(&'a Deployment, Box<MachineDeploymentStatus>),
    ReportSet(&'a Set, Box<MachineSetStatus>),
}

/// A deployment, set or machine.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub kind: Kind,
    pub meta: &'a Meta,
}

#[derive(Debug)]
pub struct NewSet {
    pub name: String,
    pub labels: Labels,
    pub annotations: Labels,
    pub spec: MachineSetSpec,
}

/// All that one pass changes in one object. It is written as a whole or not at all.
#[derive(Debug, Default)]
pub struct Edit<'a> {
    /// `None` removes the annotation.
    pub annotations: BTreeMap<&'a str, Option<String>>,
    pub labels: BTreeMap<String, Option<String>>,
    pub finalizer: Option<bool>,
    /// `Some(None)` releases it.
    pub owner: Option<Option<Target<'a>>>,
    /// The hash label. A set also gets it in its selector.
    pub hash: Option<String>,
    pub replicas: Option<usize>,
    /// From the one that it has, to this.
    pub template: Option<(&'a Template, Template)>,
    /// minReadySeconds and autoPreserveFailedMachineMax.
    pub inherited: Option<(Option<i32>, Option<i32>)>,
    pub clear_rollback: bool,
}

#[derive(Debug)]
pub struct Note<'a> {
    pub about: Target<'a>,
    pub reason: &'static str,
    pub message: String,
    pub warning: bool,
    /// Routine notes may be merged into one event.
    pub routine: bool,
}

/// A pool's steps of one lane are planned from each other's results, so a lane takes no new steps until
/// the caches show its last ones, or the plan has counted those. Lanes do not wait for each other: a machine
/// whose deletion does not show yet still counts against the surge, and one whose creation does not show yet
/// is not available.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Creates,
    Deletes,
    Edits,
    Marks,
    Moves,
    Upkeep,
    Status,
}

/// What an action tries, and on which object. Failures are remembered by it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Attempt {
    pub kind: Kind,
    pub key: String,
    pub verb: &'static str,
}

impl Action<'_> {
    pub fn lane(&self) -> Lane {
        match self {
            // A set must not be pruned while a machine for it is on its way.
            Self::CreateSet(..) | Self::CreateMachine(_) | Self::DeleteSet(_) => Lane::Creates,
            // Both spend the availability budget.
            Self::DeleteMachine(..) | Self::Select(..) => Lane::Deletes,
            Self::Edit(..) => Lane::Edits,
            Self::Mark(..) | Self::RestartHandshake(_) => Lane::Marks,
            Self::Evict(_) | Self::Release(_) | Self::TakeBack(_) => Lane::Moves,
            Self::Retune(..) | Self::MarkTerminating(_) => Lane::Upkeep,
            Self::ReportDeployment(..) | Self::ReportSet(..) => Lane::Status,
        }
    }

    pub fn attempt(&self) -> Attempt {
        let (verb, kind, key) = match self {
            Self::CreateSet(_, set) => ("create", Kind::Set, &set.name),
            Self::CreateMachine(set) => ("create a machine in", Kind::Set, &set.meta.name),
            Self::Edit(target, _) => ("update", target.kind, &target.meta.name),
            Self::DeleteSet(set) => ("delete", Kind::Set, &set.meta.name),
            Self::DeleteMachine(machine, _) => ("delete", Kind::Machine, &machine.meta.name),
            Self::Retune(machine, ..) => ("update the settings of", Kind::Machine, &machine.meta.name),
            Self::MarkTerminating(machine) => ("write the status of", Kind::Machine, &machine.meta.name),
            Self::Mark(node, _) => ("update the marks on", Kind::Node, &node.name),
            Self::Select(node, _) => ("select", Kind::Node, &node.name),
            Self::RestartHandshake(node) => ("write the status of", Kind::Node, &node.name),
            Self::Release(pod) => ("release", Kind::Pod, &pod.id),
            Self::TakeBack(pod) => ("take back", Kind::Pod, &pod.id),
            Self::Evict(pod) => ("evict", Kind::Pod, &pod.id),
            Self::ReportDeployment(pool, _) => ("write the status of", Kind::Deployment, &pool.meta.name),
            Self::ReportSet(set, _) => ("write the status of", Kind::Set, &set.meta.name),
        };
        Attempt { kind, key: key.clone(), verb }
    }
}

impl fmt::Display for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.verb, self.kind.resource().kind, self.key)
    }
}

impl<'a> From<Action<'a>> for Step<'a> {
    fn from(action: Action<'a>) -> Self {
        Self { action, notes: Vec::new() }
    }
}

impl<'a> From<&'a Deployment> for Target<'a> {
    fn from(deployment: &'a Deployment) -> Self {
        Self { kind: Kind::Deployment, meta: &deployment.meta }
    }
}

impl<'a> From<&'a Set> for Target<'a> {
    fn from(set: &'a Set) -> Self {
        Self { kind: Kind::Set, meta: &set.meta }
    }
}

impl<'a> From<&'a Machine> for Target<'a> {
    fn from(machine: &'a Machine) -> Self {
        Self { kind: Kind::Machine, meta: &machine.meta }
    }
}

impl<'a> Note<'a> {
    pub fn new(about: impl Into<Target<'a>>, reason: &'static str, message: String) -> Self {
        Self { about: about.into(), reason, message, warning: false, routine: false }
    }

    pub fn warning(self) -> Self {
        Self { warning: true, ..self }
    }

    pub fn routine(self) -> Self {
        Self { routine: true, ..self }
    }
}
