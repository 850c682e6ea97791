//! Emptying a node by `kubectl drain`'s rules. `docs/drain.md` states them.
//!
//! A provider calls [`plan`] whenever something on the node changes, stores the [`Record`] that comes
//! back, and only then takes the [`Step`]. Nothing here knows what kind of machine is behind the node.

mod caches;
mod reasons;
mod requests;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use caches::{Caches, News, Update};
pub use reasons::{Leftover, Wait, describe};
pub use requests::{Ending, Target, evict, remove};
pub use rules::plan;

use crate::api::{DrainRules, Span};
use crate::model::{Budget, Node, Pod, Store};

/// What holds for every drain of a provider.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long a deleted pod is waited for on an unreachable node.
    pub unreachable: Duration,
    pub detach: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub limits: Limits,
    /// With none, the drain never passes a budget.
    pub timeout: Option<Duration>,
    pub force: bool,
    /// Retry refused evictions at this interval, rather than when a budget changes.
    pub retry_interval: Option<Duration>,
}

impl Settings {
    /// A policy overrides the provider's flags, and gives way to a machine's own timeout.
    pub fn under(self, rules: &DrainRules) -> Self {
        let time = |span: Option<Span>| span.map(Duration::from);
        let limits = Limits {
            unreachable: time(rules.unreachable_timeout).unwrap_or(self.limits.unreachable),
            detach: time(rules.volume_detach_timeout).unwrap_or(self.limits.detach),
        };
        Self { limits, timeout: self.timeout.or(time(rules.drain_timeout)), ..self }
    }
}

/// All that a drain looks at.
pub struct View<'a> {
    pub node: &'a Node,
    pub pods: Vec<&'a Pod>,
    pub budgets: &'a Store<Budget>,
    /// The budgets under which an eviction is in flight, each with the machine that it is for.
    pub busy: &'a BTreeMap<String, String>,
    /// The PersistentVolumes attached to the node that no pod on it uses.
    pub idle_volumes: Vec<&'a str>,
    pub attempts: &'a Attempts,
}

/// What a drain must remember across a restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub started: Timestamp,
    /// Since when only volumes have been waited for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emptied: Option<Timestamp>,
    /// By workload, the UIDs of the first pods seen that the cordon may not keep away.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub may_return: BTreeMap<String, BTreeSet<String>>,
}

/// The requests made so far. Losing this costs at most one early retry for each pod.
#[derive(Clone, Debug, Default)]
pub struct Attempts {
    pub(super) cordoned: Option<Timestamp>,
    /// By pod UID.
    evictions: BTreeMap<String, Answer>,
}

#[derive(Clone, Debug)]
enum Answer {
    Accepted,
    Refused(Refusal),
}

#[derive(Clone, Debug)]
struct Refusal {
    at: Timestamp,
    count: u32,
    message: String,
    /// The [`Eviction::terms`] that were refused.
    terms: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Eviction {
    pod: Target,
    budget: Option<String>,
    /// Differs whenever the pod's budgets have changed in a way that could change the answer.
    terms: String,
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub record: Record,
    pub waits: Vec<Wait>,
    pub step: Option<Step>,
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Cordon,
    Evict(Vec<Eviction>),
    End(Ending),
}
