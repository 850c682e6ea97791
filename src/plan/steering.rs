//! The marks on nodes. What each node should carry is derived anew on every pass, so late nodes, failed
//! writes and every kind of rollback need no code of their own.

use super::{Action, Context, Draft, Group, Pool, Steering, Strategy};
use crate::api::keys;
use crate::model::{Marks, Node};

pub fn mark<'a>(cx: &Context<'a>, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    if !cx.caches.nodes.is_live() || (draft.unsettled && pool.current().is_none()) {
        return;
    }
    let mut changes: Vec<_> = pool.unowned_nodes.iter().map(|node| (*node, Marks::default())).collect();
    // Once a pool is being deleted, nothing is gained by unmarking nodes that are about to go.
    let is_going = |group: &Group| group.set.meta.is_deleting() && pool.current().is_none();
    for group in pool.groups.iter().filter(|group| !is_going(group)) {
        let nodes = group.members.iter().filter_map(|member| member.node);
        if pool.is_left_alone() {
            changes.extend(nodes.map(|node| (node, Marks { fence: false, ..node.marks })));
            continue;
        }
        let mut wanted = wanted(cx, pool, group, draft.fence);
        // The record is there before the first taint, and stays until the last is gone.
        let needs_record = wanted.soft_taint || nodes.clone().any(|node| node.marks.soft_taint);
        draft.annotate(group.set, keys::PREFER_NO_SCHEDULE, needs_record.then_some("True"));
        if wanted.soft_taint && !has_record(group) {
            continue;
        }
        let hold_autoscaler = wanted.scale_down_disabled;
        changes.extend(nodes.map(|node| {
            // A value that a user has set is the user's, now and at the end.
            wanted.scale_down_disabled =
                hold_autoscaler && (node.marks.scale_down_disabled || node.scale_down_disabled.is_none());
            (node, wanted)
        }));
    }
    changes.retain(|(node, wanted)| node.marks != *wanted);
    // Taints first: the rollout waits for them.
    changes.sort_by_key(|(node, wanted)| has_taints(node, *wanted));
    changes.into_iter().for_each(|(node, wanted)| draft.push(Action::Mark(node, wanted)));
}

/// Whether a node lacks a taint that it should have, or has one that it should not.
pub fn is_pending(cx: &Context, pool: &Pool, fence: bool) -> bool {
    pool.groups.iter().any(|group| {
        let wanted = wanted(cx, pool, group, fence);
        let mut nodes = group.members.iter().filter_map(|member| member.node);
        (wanted.soft_taint && !has_record(group)) || nodes.any(|node| !has_taints(node, wanted))
    })
}

pub fn lacks_soft_taints(cx: &Context, pool: &Pool) -> bool {
    let tainted = pool.groups.iter().filter(|group| wanted(cx, pool, group, false).soft_taint);
    tainted
        .flat_map(|group| &group.members)
        .any(|member| member.node.is_some_and(|node| !node.marks.soft_taint))
}

fn wanted(cx: &Context, pool: &Pool, group: &Group, fence: bool) -> Marks {
    let is_old = |group: &Group| match pool.current() {
        _ if !pool.policy.rules.rolling => false,
        // A halt turns the taint round: the new nodes are the ones in doubt.
        Some(_) => pool.is_current(group.set) == pool.is_halted(),
        // A paused pool whose template has no set yet stays as it was marked.
        None => pool.deployment.is_some() && has_record(group),
    };
    let is_replaced = |group: &Group| is_old(group) && !group.members.is_empty();
    let recreates = pool.goal().is_some_and(|goal| goal.strategy == Strategy::Recreate);
    let soft_taint = is_replaced(group) && pool.policy.rules.steering != Steering::Off && !recreates;
    Marks {
        soft_taint,
        fence: soft_taint && fence,
        scale_down_disabled: cx.options.hold_autoscaler && pool.groups.iter().any(is_replaced),
    }
}

fn has_record(group: &Group) -> bool {
    group.set.meta.annotations.contains_key(keys::PREFER_NO_SCHEDULE)
}

fn has_taints(node: &Node, wanted: Marks) -> bool {
    (node.marks.soft_taint, node.marks.fence) == (wanted.soft_taint, wanted.fence)
}
