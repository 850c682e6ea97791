//! The marks on nodes. What each node should carry is derived anew on every pass, so late nodes, failed
//! writes and every kind of rollback need no code of their own.

use super::{Action, Context, Draft, Group, Member, Pool, Steering, Strategy, in_place};
use crate::api::keys;
use crate::model::{Marks, Node, Set};

pub fn mark<'a>(cx: &Context<'a>, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    if !cx.caches.nodes.is_live() || (draft.unsettled && pool.current().is_none()) {
        return;
    }
    let unowned = pool.unowned.iter().map(|&(machine, node)| (node, node.indelible_marks(Some(machine))));
    let mut changes: Vec<_> = unowned.collect();
    let rule = Rule::new(cx, pool, draft.fence);
    // Once a pool is being deleted, nothing is gained by unmarking nodes that are about to go.
    let is_going = |group: &Group| group.set.meta.is_deleting() && pool.current().is_none();
    for Group { set, members, .. } in pool.groups.iter().filter(|group| !is_going(group)) {
        // The record is there before the first taint, and stays until the last is gone. A node that has been
        // updated brings its taint along to the new set, and its selection is the record of that.
        let is_tainted =
            |member: &Member| member.node.is_some_and(|it| it.marks.soft_taint && !it.marks.selected);
        let needs_record = members.iter().any(|member| rule.taints(member) || is_tainted(member));
        draft.annotate(*set, keys::PREFER_NO_SCHEDULE, needs_record.then_some("True"));
        let is_recorded = has_record(set);
        let ready = members.iter().filter(|member| is_recorded || !rule.taints(member));
        changes.extend(ready.filter_map(|member| member.node.map(|node| (node, rule.marks(member, node)))));
    }
    changes.retain(|(node, wanted)| node.marks != *wanted);
    // Taints first: the rollout waits for them.
    changes.sort_by_key(|(node, wanted)| has_taints(node, wanted.soft_taint, wanted.fence));
    changes.into_iter().for_each(|(node, wanted)| draft.push(Action::Mark(node, wanted)));
}

/// Whether a node lacks a taint that it should have, or has one that it should not.
pub fn is_pending(cx: &Context, pool: &Pool, fence: bool) -> bool {
    let rule = Rule::new(cx, pool, fence);
    pool.groups.iter().any(|group| {
        let is_recorded = has_record(group.set);
        group.members.iter().filter(|member| !member.is_selected()).any(|member| {
            let taints = rule.taints(member);
            (taints && !is_recorded)
                || member.node.is_some_and(|node| !has_taints(node, taints, taints && fence))
        })
    })
}

pub fn lacks_soft_taints(cx: &Context, pool: &Pool) -> bool {
    let rule = Rule::new(cx, pool, false);
    pool.members().any(|member| rule.taints(member) && member.node.is_some_and(|node| !node.marks.soft_taint))
}

/// What one pool's nodes should carry.
struct Rule<'p, 'a> {
    pool: &'p Pool<'a>,
    is_halted: bool,
    steers: bool,
    fence: bool,
    holds_autoscaler: bool,
}

impl<'p, 'a> Rule<'p, 'a> {
    fn new(cx: &Context, pool: &'p Pool<'a>, fence: bool) -> Self {
        let recreates = pool.goal().is_some_and(|goal| goal.strategy == Strategy::Recreate);
        let steers = pool.policy.rules.steering != Steering::Off && !recreates;
        let rule = Self { pool, is_halted: pool.is_halted(), steers, fence, holds_autoscaler: false };
        Self {
            holds_autoscaler: cx.options.hold_autoscaler && pool.members().any(|it| rule.is_old(it)),
            ..rule
        }
    }

    fn is_old(&self, member: &Member) -> bool {
        match self.pool.current() {
            _ if !self.pool.policy.rules.rolling => false,
            // A halt turns the taint round: the new nodes are the ones in doubt.
            Some(_) => member.is_wanted == self.is_halted,
            // A paused pool whose template has no set yet stays as it was marked.
            None => self.pool.deployment.is_some() && has_record(member.set),
        }
    }

    fn taints(&self, member: &Member) -> bool {
        self.steers && self.is_old(member)
    }

    fn marks(&self, member: &Member, node: &Node) -> Marks {
        let (pool, soft_taint) = (self.pool, self.taints(member));
        let selected = !in_place::is_over(pool, member);
        let is_waiting = if pool.current().is_some() { !member.is_wanted } else { node.marks.candidate };
        // A value that a user has set is the user's, now and at the end.
        let is_users = !node.marks.scale_down_disabled && node.scale_down_disabled.is_some();
        Marks {
            soft_taint,
            fence: soft_taint && self.fence,
            scale_down_disabled: (self.holds_autoscaler || member.machine.holds_autoscaler()) && !is_users,
            candidate: selected || (is_waiting && pool.is_in_place() && pool.policy.rules.rolling),
            selected,
        }
    }
}

fn has_record(set: &Set) -> bool {
    set.meta.annotations.contains_key(keys::PREFER_NO_SCHEDULE)
}

fn has_taints(node: &Node, soft_taint: bool, fence: bool) -> bool {
    (node.marks.soft_taint, node.marks.fence) == (soft_taint, fence)
}
