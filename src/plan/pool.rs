//! A pool as one pass sees it.

use jiff::Timestamp;

use super::preserve::Preservation;
use super::{Effective, Goal, Invalid, Target, Wait};
use crate::model::{Deployment, Halt, Machine, Node, Record, Set};

/// A deployment with all that it owns, or a set that has no deployment.
#[derive(Default)]
pub struct Pool<'a> {
    pub deployment: Option<&'a Deployment>,
    /// The deployment's.
    pub checked: Option<Result<Goal<'a>, Invalid>>,
    pub policy: Effective<'a>,
    /// Why it neither rolls nor surges. It still scales and heals.
    pub hold: Option<Wait>,
    /// Why it retires only what is wholly broken. It still surges.
    pub brake: Option<Wait>,
    /// It goes before the other pools.
    pub is_control_plane: bool,
    /// Another pool is about to taint its old nodes, which pods from this one must not land on.
    pub awaits_taints: bool,
    /// The new nodes that do not meet their conditions.
    pub ailing: Vec<String>,
    /// Oldest first.
    pub groups: Vec<Group<'a>>,
    /// Children to adopt, each with its new owner, and children to release.
    pub transfers: Vec<(Target<'a>, Option<Target<'a>>)>,
    /// The machines that no set owns, with their nodes. Only the last pool, which has nothing else, has any.
    pub unowned: Vec<(&'a Machine, &'a Node)>,
    /// When the last machine came that its deployment selects and no set does.
    pub newest_stray: Option<Timestamp>,
    /// Its place in `groups`.
    pub(super) current: Option<usize>,
}

/// A set and its machines.
pub struct Group<'a> {
    pub set: &'a Set,
    pub goal: Result<Goal<'a>, Invalid>,
    pub members: Vec<Member<'a>>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub machine: &'a Machine,
    pub set: &'a Set,
    /// Absent before it joins, and while the target cluster's nodes are not known.
    pub node: Option<&'a Node>,
    /// Its provider calls it available, and its node is not known to disagree.
    pub serves: bool,
    /// It is what the deployment's template asks for. A host in the current set may be at another version.
    pub is_wanted: bool,
    pub preservation: Option<Preservation>,
}

impl<'a> Member<'a> {
    pub fn name(&self) -> &'a str {
        &self.machine.meta.name
    }

    /// What its user knows it by.
    pub fn title(&self) -> &'a str {
        self.machine.node_name().filter(|_| self.machine.is_host()).unwrap_or(self.name())
    }

    pub fn is_leaving(&self) -> bool {
        self.machine.meta.is_deleting() || self.set.meta.is_deleting()
    }

    /// Whether landfall may pick it for deletion. A host goes only when its provider names it: its node would join
    /// again, with all that was known of it forgotten.
    pub fn is_disposable(&self) -> bool {
        !self.machine.is_host()
    }

    /// Its provider has seen its node up. The watch on nodes may be behind, or hang.
    pub fn awaits_its_node(&self) -> bool {
        self.machine.is_available() && self.node.is_none()
    }

    /// Whether the rollout is done with it.
    pub fn is_new(&self) -> bool {
        self.is_wanted && !self.is_selected()
    }

    /// Whether a provider is taking its pods off it, or has. A host is released with its pods.
    pub fn is_drained(&self) -> bool {
        self.is_selected() || (self.is_leaving() && !self.machine.is_host())
    }
}

impl Group<'_> {
    pub fn staying(&self) -> usize {
        self.members.iter().filter(|member| !member.is_leaving()).count()
    }
}

impl<'a> Pool<'a> {
    /// What it is named for, and what its status and events go to.
    pub fn owner(&self) -> Option<Target<'a>> {
        self.deployment.map(Target::from).or_else(|| Some(self.groups.first()?.set.into()))
    }

    pub fn uid(&self) -> &'a str {
        self.owner().map_or("", |owner| &owner.meta.uid)
    }

    pub fn name(&self) -> &'a str {
        self.owner().map_or("", |owner| &owner.meta.name)
    }

    pub fn goal(&self) -> Option<&Goal<'a>> {
        self.checked.as_ref()?.as_ref().ok()
    }

    pub fn is_in_place(&self) -> bool {
        self.deployment.is_some_and(Deployment::is_in_place)
    }

    /// Whether pods leave a machine when its turn comes.
    pub fn drains(&self) -> bool {
        self.policy.rules.drain || !self.is_in_place()
    }

    /// The set that the deployment's template asks for.
    pub fn current(&self) -> Option<&Group<'a>> {
        self.groups.get(self.current?)
    }

    pub(super) fn current_mut(&mut self) -> Option<&mut Group<'a>> {
        self.groups.get_mut(self.current?)
    }

    /// The record of the rollout to the current set, as the cluster has it.
    pub fn stored_record(&self) -> Option<&'a Record> {
        let set = self.current()?.set;
        set.record.as_ref().filter(|it| {
            it.revision == set.revision && self.others().all(|old| old.set.revision < it.revision)
        })
    }

    pub fn halt(&self) -> Option<&'a Halt> {
        self.stored_record()?.halt.as_ref().filter(|_| self.policy.rules.rolling)
    }

    /// Whether it has turned back to its old machines. It does not if those are wholly broken.
    pub fn is_halted(&self) -> bool {
        self.halt().is_some() && !matches!(self.brake, Some(Wait::Halted { .. }))
    }

    /// Whether it has machines that its template does not ask for, with or without a set for that.
    pub fn is_outdated(&self) -> bool {
        self.deployment.is_some() && self.members().any(|member| !member.is_new())
    }

    /// Whether a set makes the machines that the deployment's template asks for.
    pub fn fits(&self, set: &Set) -> bool {
        let templates = set.template().zip(self.deployment.and_then(|it| it.spec.as_ref().ok()));
        !set.meta.is_deleting()
            && templates.is_some_and(|(own, spec)| own.makes_same_machines(&spec.template))
    }

    pub fn is_current(&self, set: &Set) -> bool {
        self.current().is_some_and(|current| std::ptr::eq(current.set, set))
    }

    /// Every set but the current one.
    pub fn others(&self) -> impl Iterator<Item = &Group<'a>> + Clone {
        self.groups.iter().filter(|group| !self.is_current(group.set))
    }

    pub fn members(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.groups.iter().flat_map(|group| &group.members)
    }

    /// The machines that are still to be replaced or updated, those being deleted included.
    pub fn outdated(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        let groups = self.groups.iter().filter(|_| self.current.is_some());
        groups.flat_map(|group| &group.members).filter(|member| !member.is_new())
    }

    /// The machines that the rollout is done with.
    pub fn renewed(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.current().into_iter().flat_map(|current| &current.members).filter(|member| member.is_new())
    }

    pub fn renewed_and_serving(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.renewed().filter(|member| member.serves)
    }

    pub fn is_rolling(&self) -> bool {
        self.outdated().next().is_some()
    }

    /// Whether it has the machines that it should have, all available or preserved, and no other. Preserved ones
    /// alone are no success.
    pub fn is_complete(&self) -> bool {
        let (Some(goal), Some(current)) = (self.goal(), self.current()) else { return false };
        !self.is_rolling()
            && current.members.len() == goal.replicas
            && (goal.replicas == 0 || current.members.iter().any(|member| member.machine.is_available()))
            && current
                .members
                .iter()
                .all(|member| member.machine.is_available() || member.is_preserved_failure())
    }
}
