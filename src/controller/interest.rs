//! Which pods and disruption budgets are worth a pass when they change. The rest are seen by the next timed
//! one, so a mistake here can only delay a step.

use std::hash::{BuildHasher, Hash};

use ahash::HashSet;
use jiff::Timestamp;

use crate::model::{Budget, Pod};
use crate::plan::{PoolPlan, Traffic};

/// The hashes of the names of nodes, the UIDs of owners and the numbers of budgets.
#[derive(Default)]
pub struct Interest(HashSet<u64>);

impl Interest {
    /// The nodes of the pools that follow their pods.
    pub fn of(plans: &[PoolPlan]) -> Self {
        let mut interest = Self::default();
        let members = plans.iter().filter(|plan| plan.follows_workloads).flat_map(|plan| plan.pool.members());
        members.filter_map(|member| member.node).for_each(|node| interest.add(&node.name));
        interest
    }

    /// The workloads that are on the move, wherever their pods go, and their budgets.
    pub fn follow(&mut self, traffic: &Traffic, now: Timestamp) {
        for pod in traffic.lately_evicted(now) {
            pod.shape.owner.iter().for_each(|owner| self.add(&owner.uid));
            pod.budgets.iter().for_each(|budget| self.add(budget));
        }
    }

    pub fn in_pod(&self, before: Option<&Pod>, after: Option<&Pod>) -> bool {
        let is_followed = |pod: &Pod| {
            let is_moving = || pod.shape.owner.as_ref().is_some_and(|owner| self.has(&owner.uid));
            pod.node.as_ref().is_some_and(|node| self.has(node) || is_moving())
        };
        // Any pod that finds no node may lower a fence.
        let is_stranded = |pod: Option<&Pod>| pod.is_some_and(Pod::is_stranded);
        !self.0.is_empty()
            && (is_stranded(before) != is_stranded(after) || before.into_iter().chain(after).any(is_followed))
    }

    pub fn in_budget(&self, budget: &Budget) -> bool {
        self.has(budget.number)
    }

    fn add(&mut self, name: impl Hash) {
        self.0.insert(BuildHasher::hash_one(self.0.hasher(), name));
    }

    fn has(&self, name: impl Hash) -> bool {
        self.0.contains(&BuildHasher::hash_one(self.0.hasher(), name))
    }
}
