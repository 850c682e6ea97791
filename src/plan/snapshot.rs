//! What a plan is made from.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::traffic::Move;
use super::workloads::Workloads;
use super::{Action, Attempt, Traffic};
use crate::api::Steering;
use crate::model::{Caches, Kind, Node, Taint};

/// A write that is refused this often, by a webhook perhaps, is no longer waited for.
const MAX_REFUSALS: u32 = 3;
/// The scheduler stops looking once it has found enough nodes that fit a pod: at least this many, however it is set.
pub const SMALLEST_SAMPLE: usize = 100;

#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub caches: &'a Caches,
    pub options: &'a Options,
    pub traffic: &'a Traffic,
    pub refusals: &'a Refusals,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// This and `move_ahead` are the defaults for policies.
    pub steering: Steering,
    pub move_ahead: bool,
    /// Keep the cluster autoscaler from removing a pool's nodes while it rolls.
    pub hold_autoscaler: bool,
    pub has_target: bool,
    /// A command may be unable to read a target cluster that the controller has.
    pub may_miss_target: bool,
    /// A set freezes this far above the machines that it may have, and thaws this far below that.
    pub safety_up: usize,
    pub safety_down: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            steering: Steering::Prefer,
            move_ahead: true,
            hold_autoscaler: true,
            has_target: true,
            may_miss_target: false,
            safety_up: 2,
            safety_down: 1,
        }
    }
}

/// The writes that failed the last time they were tried.
pub type Refusals = BTreeMap<Attempt, Refusal>;

#[derive(Clone, Debug)]
pub struct Refusal {
    /// In a row.
    pub count: u32,
    pub cause: String,
    pub retry_at: Timestamp,
}

/// A snapshot at one time, with what all pools share.
pub(super) struct Context<'a> {
    pub caches: &'a Caches,
    pub options: &'a Options,
    pub traffic: &'a Traffic,
    pub now: Timestamp,
    refusals: &'a Refusals,
    workloads: OnceCell<Workloads<'a>>,
    soft_taint_steers: OnceCell<bool>,
}

impl<'a> Context<'a> {
    pub fn new(&Snapshot { caches, options, traffic, refusals }: &Snapshot<'a>, now: Timestamp) -> Self {
        let (workloads, soft_taint_steers) = Default::default();
        Self { caches, options, traffic, refusals, now, workloads, soft_taint_steers }
    }

    /// `None` while pods or budgets are not known.
    pub fn workloads(&self) -> Option<&Workloads<'a>> {
        let is_known = self.caches.pods.is_live() && self.caches.budgets.is_live();
        is_known.then(|| self.workloads.get_or_init(|| Workloads::new(self.caches, self.traffic, self.now)))
    }

    /// Whether the nodes that are tainted to be avoided are too few to fill the scheduler's sample.
    pub fn soft_taint_steers(&self) -> bool {
        let is_avoided = |node: &&Node| !node.cordoned && node.taints.iter().any(Taint::is_soft);
        let mut avoided = self.caches.nodes.iter().filter(is_avoided);
        *self.soft_taint_steers.get_or_init(|| avoided.nth(SMALLEST_SAMPLE - 1).is_none())
    }

    /// There are nodes, and they are not known.
    pub fn is_blind(&self) -> bool {
        self.options.has_target && !self.caches.nodes.is_live()
    }

    pub fn refusal(&self, action: &Action) -> Option<&'a Refusal> {
        if self.refusals.is_empty() { None } else { self.refusals.get(&action.attempt()) }
    }

    pub fn has_refusals(&self, kind: Kind) -> bool {
        self.refusals.keys().any(|attempt| attempt.kind == kind)
    }

    pub fn keeps_refusing(&self, action: &Action) -> bool {
        self.refusal(action).is_some_and(|refusal| refusal.count >= MAX_REFUSALS)
    }

    /// The evictions that have been sent and do not show yet.
    pub fn asked(&self, pool: &str) -> impl Iterator<Item = &'a Move> + use<'_, 'a> {
        self.traffic.asked(pool).filter(|asked| self.refusal(&Action::Evict(&asked.pod)).is_none())
    }

    /// `now` as it is stored and shown.
    pub fn moment(&self) -> Timestamp {
        crate::api::whole_seconds(self.now)
    }

    pub fn since(&self, time: Timestamp) -> SignedDuration {
        self.now.duration_since(time)
    }
}
