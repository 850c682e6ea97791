//! What a drain waits for and what it leaves behind, and the words for both.

use std::fmt::{self, Display};
use std::time::Duration;

use jiff::Timestamp;

use crate::plan::first_few;

/// Ordered by how likely it is that a person has to act.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    Overlap { budgets: Vec<String>, pod: String },
    Refused { pod: String, message: String },
    Finalizers { pod: String, finalizers: Vec<String> },
    Returned { budget: String, pod: String },
    Budget { budget: String, pod: String },
    Stopping { pod: String, unreachable: bool },
    Volumes { volumes: Vec<String> },
}

impl Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overlap { budgets, pod } => write!(
                f,
                "Budgets {} all select pod {pod}, so it cannot be evicted; keep only one.",
                first_few(budgets, NAMED)
            ),
            Self::Refused { pod, message } => {
                write!(f, "The eviction of pod {pod} was refused: {message:?}.")
            }
            Self::Finalizers { pod, finalizers } => {
                write!(f, "Pod {pod} is deleted and held by finalizer {}.", first_few(finalizers, NAMED))
            }
            Self::Returned { budget, pod } => write!(
                f,
                "Pod {pod} keeps coming back, and budget {budget} does not allow its loss; keep it off \
                 cordoned nodes or relax the budget."
            ),
            Self::Budget { budget, pod } => {
                write!(f, "Budget {budget} holds pod {pod}; add a ready replica or relax the budget.")
            }
            Self::Stopping { pod, unreachable: false } => write!(f, "Pod {pod} is still stopping."),
            Self::Stopping { pod, unreachable: true } => {
                write!(f, "Pod {pod} is deleted, but the node is unreachable and cannot confirm it.")
            }
            Self::Volumes { volumes } => {
                write!(f, "Waiting for volume {} to detach.", first_few(volumes, NAMED))
            }
        }
    }
}

/// It holds no count or elapsed time that would change it while the waits stay the same.
pub fn describe(node: &str, started: Timestamp, waits: &[Wait]) -> String {
    let named: String = waits.iter().take(NAMED).map(|wait| format!(" {wait}")).collect();
    let more = if waits.len() > NAMED { " More pods wait." } else { "" };
    format!("Draining {node} since {started:.0}.{named}{more}")
}

/// What a drain ended without.
#[derive(Clone, Debug, PartialEq)]
pub enum Leftover {
    /// With no timeout, the Machine's label forced it.
    Forced {
        pods: Vec<String>,
        timeout: Option<Duration>,
    },
    Returned {
        pod: String,
    },
    Skipped {
        pod: String,
        requested: Timestamp,
    },
    Attached {
        volumes: Vec<String>,
    },
}

impl Leftover {
    /// The reason of its event. A whole node's pods can be skipped, so those are only logged.
    pub fn event(&self) -> Option<&'static str> {
        match self {
            Self::Forced { .. } => Some("DrainForced"),
            Self::Returned { .. } => Some("PodKeepsReturning"),
            Self::Attached { .. } => Some("VolumeNotDetached"),
            Self::Skipped { .. } => None,
        }
    }
}

impl Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forced { pods, timeout: Some(timeout) } => {
                write!(
                    f,
                    "The drainTimeout of {timeout:?} ended the drain; deleted pod {}.",
                    first_few(pods, NAMED)
                )
            }
            Self::Forced { pods, timeout: None } => {
                write!(f, "The label force-deletion ended the drain; deleted pod {}.", first_few(pods, NAMED))
            }
            Self::Returned { pod } => {
                write!(f, "Pod {pod} came back to the cordoned node after an eviction, and is left there.")
            }
            Self::Skipped { pod, requested } => {
                write!(f, "Skipped pod {pod}: it was deleted at {requested} and its node is unreachable.")
            }
            Self::Attached { volumes } => {
                write!(f, "Stopped waiting for volume {} to detach.", first_few(volumes, NAMED))
            }
        }
    }
}

const NAMED: usize = 3;
