//! Why a pool waits. Conditions, events and metrics all render these.
//!
//! A message gives a start time and never an elapsed one, which would rewrite the status on every pass.

use std::fmt;

use jiff::Timestamp;

use super::Attempt;
use super::window::MOST_IN_PROGRESS;
use crate::api::{LastOperation, keys};
use crate::model::Halt;

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Paused { tainted: usize },
    SwitchedOff,
    BadPolicy { cause: String },
    OutsideWindow { opens: Timestamp },
    Queued { behind: String },
    Soaking { until: Timestamp },
    Gate { pods: Vec<String> },
    NodeConditions { nodes: Vec<String> },
    MachinesFailed { machines: Vec<String>, retry_at: Timestamp },
    Halted { since: Timestamp, detail: String },
    StandIns { machine: String, pods: Vec<String> },
    Loading,
    TargetUnreachable { cause: String },
    ClassMissing { class: String },
    Steering,
    Starting { machines: Vec<String>, since: Timestamp },
    ProviderFailed { machine: String, cause: String },
    Moving { machines: Vec<String> },
    Draining { machines: Vec<String>, since: Timestamp },
    Blocked { machine: String, since: Timestamp, pod: String, hindrance: Hindrance },
    WillBlock { machine: String, pod: String, hindrance: Hindrance, is_due: bool },
    Refused { attempt: Attempt, cause: String },
    Updating { nodes: Vec<String> },
    UpdatesFailed { nodes: Vec<String>, stopped: bool },
    Unreachable { nodes: Vec<String> },
    ControlPlane { nodes: Vec<String> },
    Manual { nodes: usize },
    Preserved { machines: Vec<String> },
    Frozen { set: String, limit: usize },
}

/// Why a pod is still on its node.
#[derive(Clone, Debug, PartialEq)]
pub enum Hindrance {
    Spent { budget: String, healthy: usize, needed: usize, recovering: bool },
    NeverAllows { budget: String, needed: usize },
    Overlap { budgets: Vec<String> },
    Finalizers { names: Vec<String> },
    Unreachable,
    Stopping { due: Timestamp },
    NotEvicted,
}

impl Hindrance {
    /// Only a change to a budget or a workload ends it.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::NeverAllows { .. } | Self::Overlap { .. })
    }

    /// Nothing shows that it is about to end by itself.
    pub fn is_stuck(&self) -> bool {
        !matches!(self, Self::Spent { recovering: true, .. } | Self::Stopping { .. } | Self::NotEvicted)
    }
}

impl From<&Halt> for Wait {
    fn from(halt: &Halt) -> Self {
        Self::Halted { since: halt.since, detail: halt.detail.clone() }
    }
}

impl Wait {
    pub(super) fn provider_failed(machine: &str, operation: &LastOperation) -> Self {
        let cause = operation.description.clone().unwrap_or_default();
        Self::ProviderFailed { machine: machine.into(), cause }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Paused { .. } => "Paused",
            Self::SwitchedOff => "Outdated",
            Self::BadPolicy { .. } => "InvalidPolicy",
            Self::OutsideWindow { .. } => "OutsideWindow",
            Self::Queued { .. } => "Queued",
            Self::Soaking { .. } => "Soaking",
            Self::Gate { .. } => "WorkloadGate",
            Self::NodeConditions { .. } => "NodeConditions",
            Self::MachinesFailed { .. } => "MachinesFailed",
            Self::Halted { .. } => "Halted",
            Self::StandIns { .. } => "ReplacingFirst",
            Self::Loading => "Loading",
            Self::TargetUnreachable { .. } => "TargetUnreachable",
            Self::ClassMissing { .. } => "ClassMissing",
            Self::Steering => "Steering",
            Self::Starting { .. } => "MachinesStarting",
            Self::ProviderFailed { .. } => "ProviderFailed",
            Self::Moving { .. } => "MovingPods",
            Self::Blocked { hindrance, .. } if hindrance.is_stuck() => "DrainBlocked",
            Self::Draining { .. } | Self::Blocked { .. } => "Draining",
            Self::WillBlock { .. } => "DrainWillBlock",
            Self::Refused { .. } => "RequestRefused",
            Self::Updating { .. } => "Updating",
            Self::UpdatesFailed { .. } => "UpdatesFailed",
            Self::Unreachable { .. } => "NodesUnreachable",
            Self::ControlPlane { .. } => "ControlPlaneNotReady",
            Self::Manual { .. } => "AwaitingSelection",
            Self::Preserved { .. } => "MachinesPreserved",
            Self::Frozen { .. } => "Frozen",
        }
    }

    /// Whether it is unlikely to end without a person.
    pub fn needs_attention(&self) -> bool {
        match self {
            Self::Blocked { hindrance, .. } => hindrance.is_stuck(),
            Self::TargetUnreachable { .. }
            | Self::ClassMissing { .. }
            | Self::ProviderFailed { .. }
            | Self::WillBlock { .. }
            | Self::BadPolicy { .. }
            | Self::MachinesFailed { .. }
            | Self::Halted { .. }
            | Self::UpdatesFailed { .. }
            | Self::Unreachable { .. }
            | Self::ControlPlane { .. }
            | Self::Preserved { .. }
            | Self::Frozen { .. }
            | Self::Refused { .. } => true,
            Self::Paused { .. }
            | Self::SwitchedOff
            | Self::OutsideWindow { .. }
            | Self::Queued { .. }
            | Self::Soaking { .. }
            | Self::Gate { .. }
            | Self::NodeConditions { .. }
            | Self::StandIns { .. }
            | Self::Loading
            | Self::Steering
            | Self::Starting { .. }
            | Self::Moving { .. }
            | Self::Updating { .. }
            | Self::Manual { .. }
            | Self::Draining { .. } => false,
        }
    }

    /// Whether the rollout stands still because it has been told to.
    pub fn is_deliberate(&self) -> bool {
        matches!(
            self,
            Self::Paused { .. }
                | Self::SwitchedOff
                | Self::OutsideWindow { .. }
                | Self::Queued { .. }
                | Self::Soaking { .. }
        )
    }

    /// Lower is shown first. A machine's deletion waits for its own warning, so that one must fit.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::WillBlock { is_due: true, .. } => 0,
            Self::Halted { .. } | Self::BadPolicy { .. } | Self::UpdatesFailed { .. } => 1,
            Self::WillBlock { .. } => 4,
            Self::Gate { .. } | Self::NodeConditions { .. } => 3,
            _ if self.is_deliberate() => 3,
            _ if self.needs_attention() => 2,
            _ => 5,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused { tainted: 0 } => write!(f, "The rollout is paused. Clear spec.paused to go on."),
            Self::Paused { tainted } => write!(
                f,
                "The rollout is paused, and old nodes are still tainted ({tainted}). Clear spec.paused to go on, \
                 or roll back."
            ),
            Self::SwitchedOff => write!(f, "The pool is outdated, and its policy has switched rolling off."),
            Self::BadPolicy { cause } => write!(f, "No rollout runs until its policy is mended: {cause}."),
            Self::OutsideWindow { opens } => write!(f, "The next maintenance window opens at {opens}."),
            Self::Queued { behind } => write!(f, "Waiting for its turn, behind pool {behind}."),
            Self::Soaking { until } => write!(f, "The canary machines soak until {until}."),
            Self::Gate { pods } if pods.is_empty() => {
                write!(
                    f,
                    "Few machines are emptied at a time until a pod that has moved is ready on a new node."
                )
            }
            Self::Gate { pods } => {
                write!(f, "Waiting for pods that have moved to become ready: {}.", first_few(pods, 3))
            }
            Self::NodeConditions { nodes } => {
                write!(f, "Waiting for new nodes to meet their conditions: {}.", first_few(nodes, 3))
            }
            Self::MachinesFailed { machines, retry_at } => {
                write!(
                    f,
                    "New machines have failed: {}. The next is tried at {retry_at}.",
                    first_few(machines, 20)
                )
            }
            Self::Halted { since, detail } => write!(
                f,
                "The rollout has halted since {since}: {detail}. Roll back, change the template, or run \
                 `landfall resume` to go on regardless."
            ),
            Self::StandIns { machine, pods } => {
                write!(f, "Waiting for a second replica of {} before {machine} goes.", first_few(pods, 3))
            }
            Self::Loading => write!(f, "Reading the target cluster's nodes, pods and disruption budgets."),
            Self::TargetUnreachable { cause } => {
                write!(f, "No machine is retired while the target cluster cannot be read: {cause:.300}.")
            }
            Self::ClassMissing { class } => {
                write!(f, "MachineClass {class:.253} does not exist. Create it, or correct the template.")
            }
            Self::Steering => write!(f, "Updating the taints on the pool's nodes before more pods move."),
            Self::Starting { machines, since } => {
                write!(f, "Waiting since {since} for the provider to make ready: {}.", first_few(machines, 3))
            }
            Self::ProviderFailed { machine, cause } => {
                write!(
                    f,
                    "The provider reports a failure on machine {machine}: {:.300}.",
                    cause.trim_end_matches('.')
                )
            }
            Self::Moving { machines } => {
                write!(f, "Moving pods off {} as fast as their budgets allow.", first_few(machines, 3))
            }
            Self::Draining { machines, since } => {
                write!(
                    f,
                    "Waiting since {since} for the provider to drain and delete {}.",
                    first_few(machines, 3)
                )
            }
            Self::Blocked { machine, since, pod, hindrance } => {
                write!(f, "Draining {machine} since {since}: pod {pod} {hindrance}")
            }
            Self::WillBlock { machine, pod, hindrance, .. } => {
                write!(f, "The drain of {machine} will block: pod {pod} {hindrance}")
            }
            Self::Refused { attempt, cause } => write!(f, "Cannot {attempt}: {cause:.300}."),
            Self::Updating { nodes } => {
                write!(f, "Waiting for the provider to update {}.", first_few(nodes, 3))
            }
            Self::UpdatesFailed { nodes, .. } => write!(
                f,
                "The update has failed on {}. A failed node stays cordoned. Mend it and run `landfall retry`, or \
                 roll back.",
                first_few(nodes, MOST_IN_PROGRESS)
            ),
            Self::Unreachable { nodes } => write!(
                f,
                "No update can start while these nodes are down: {}. Bring them back, or take them out of \
                 the pool.",
                first_few(nodes, MOST_IN_PROGRESS)
            ),
            Self::ControlPlane { nodes } => write!(
                f,
                "No control-plane node is updated while another is not ready or is being updated: {}.",
                first_few(nodes, 5)
            ),
            Self::Preserved { machines } => write!(
                f,
                "New machines have failed and are preserved, so they are not replaced: {}. Delete them to go on.",
                first_few(machines, 3)
            ),
            Self::Frozen { set, limit } => write!(
                f,
                "Set {set} makes no machine until it has fewer than {limit}, with those being deleted. Find out why \
                 they stay, or annotate the pool with {} to go on.",
                keys::UNFREEZE
            ),
            Self::Manual { nodes } => write!(
                f,
                "Nodes left to select: {nodes}. Label one {}=true to update it.",
                keys::SELECTED_FOR_UPDATE
            ),
        }
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spent { budget, healthy, needed, .. } => write!(
                f,
                "is held by budget {budget}, which has {healthy} healthy pods and needs {needed}. It goes once \
                 more of them are ready, or the budget is relaxed."
            ),
            Self::NeverAllows { budget, needed } => write!(
                f,
                "is held by budget {budget}, which needs {needed} healthy pods and so can never allow an \
                 eviction. Add a replica or relax the budget."
            ),
            Self::Overlap { budgets } => write!(
                f,
                "has more than one budget ({}), so Kubernetes refuses to evict it. Leave it with one.",
                first_few(budgets, 3)
            ),
            Self::Finalizers { names } => write!(
                f,
                "has been deleted, but a finalizer holds it ({}). Check the controller that owns the finalizer.",
                first_few(names, 3)
            ),
            Self::Unreachable => write!(
                f,
                "has been deleted, but its node is unreachable. The provider goes on after its own timeout, or \
                 at once if the machine is labelled force-deletion=True."
            ),
            Self::Stopping { due } => write!(f, "is stopping, and has until {due}."),
            Self::NotEvicted => write!(f, "has not been evicted yet. If this lasts, see the provider's log."),
        }
    }
}

/// "a, b, c and 4 more"
pub fn first_few(names: &[String], most: usize) -> String {
    match names.split_at_checked(most) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
