//! What a rollout remembers across restarts. It is stored as JSON in an annotation on the current set,
//! so fields may be added but never renamed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    /// The revision that it rolls to. A set that is revived gets a new one, and with it a new record.
    pub revision: u64,
    pub started: Timestamp,
    /// It returns to a set that was current before.
    pub is_rollback: bool,
    /// Other pools must wait for it even while its nodes cannot be read.
    pub is_control_plane: bool,
    #[serde(flatten)]
    pub counts: Counts,
    /// The fence was lowered for a wave, and stays down while more old machines than this are left.
    pub fence_down_until: Option<usize>,
    /// The event on the scheduler's sampling has been sent.
    pub warned_of_sampling: bool,
    pub soaking_since: Option<Timestamp>,
    pub has_soaked: bool,
    /// Since when a gate has been closed.
    pub doubted_since: Option<Timestamp>,
    pub halt: Option<Halt>,
    /// The gates that a person has overruled.
    pub waived: BTreeSet<Cause>,
    /// The new machines that have failed, and how many of them no longer count.
    pub failed: BTreeSet<String>,
    pub forgiven: usize,
    pub last_failure: Option<Timestamp>,
    /// For each old set of which every machine is broken.
    pub broken_since: BTreeMap<String, Timestamp>,
    /// The old sets that have been replaced by force.
    pub forced: BTreeSet<String>,
    /// A pod may have been released from its ReplicaSet.
    pub has_released: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub cause: Cause,
    pub since: Timestamp,
    /// The pods, nodes or machines at fault.
    pub detail: String,
    /// How many new machines were available.
    pub serving: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Cause {
    Workloads,
    NodeConditions,
    Machines,
}

/// What a rollout did to pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Counts {
    pub evictions: u64,
    pub landed_on_current: u64,
    pub landed_on_outdated: u64,
    pub moved_again: u64,
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut fields, blank) = (serde_json::json!(self), serde_json::json!(Self::default()));
        // Most rollouts use few of the fields.
        fields.as_object_mut().ok_or(fmt::Error)?.retain(|field, value| blank[field] != *value);
        write!(f, "{fields}")
    }
}

impl Counts {
    /// Adds what `after` has counted since `before`.
    pub fn add_difference(&mut self, after: Self, before: Self) {
        self.evictions += after.evictions - before.evictions;
        self.landed_on_current += after.landed_on_current - before.landed_on_current;
        self.landed_on_outdated += after.landed_on_outdated - before.landed_on_outdated;
        self.moved_again += after.moved_again - before.moved_again;
    }
}
