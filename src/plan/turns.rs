//! Which pools may roll now. This is the one step that looks at all of them together.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::policy::Source;
use super::{Context, Member, Pool, Wait, forced, halt, record, steering};
use crate::api::keys;
use crate::model::Kind;

const TAINTING: SignedDuration = SignedDuration::from_secs(10);

/// Sets each pool's hold and brake.
pub fn decide(cx: &Context, pools: &mut [Pool]) {
    for pool in pools.iter_mut() {
        pool.hold = own_hold(cx, pool);
        pool.is_control_plane = is_in_line(pool) && is_control_plane(cx, pool);
    }
    let line: Vec<_> = (0..pools.len()).filter(|index| is_in_line(&pools[*index])).collect();
    keep_order(pools, &line);
    take_control_plane_singly(pools, &line);
    limit_draining(pools, &line);
    if line.len() > 1 && line.iter().any(|index| is_about_to_taint(cx, &pools[*index])) {
        line.iter().for_each(|index| pools[*index].awaits_taints = true);
    }
    // What is wholly broken has nothing left to protect, so the pool surges for it and retires nothing else.
    for pool in pools {
        let born_before = match pool.hold {
            Some(Wait::Queued { .. } | Wait::OutsideWindow { .. }) => Timestamp::MAX,
            // The machines that it has fallen back on since are starting. It would delete and make them without end.
            Some(Wait::Halted { since, .. }) => since,
            _ => continue,
        };
        let is_older = |member: &Member| !member.is_leaving() && member.machine.meta.created < born_before;
        if forced::broken_sets(cx, pool).any(|group| group.members.iter().any(is_older)) {
            pool.brake = pool.hold.take();
        }
    }
}

fn keep_order(pools: &mut [Pool], line: &[usize]) {
    let rank = |pool: &Pool| (!pool.is_control_plane, pool.policy.rules.order);
    let Some(first) = line.iter().map(|index| &pools[*index]).min_by_key(|pool| rank(pool)) else { return };
    let (behind, first) = (first.name(), rank(first));
    for &index in line {
        // A rollback undoes harm, and waits for no other pool's rollout.
        if rank(&pools[index]) > first
            && !record::is_rollback(&pools[index])
            && !holds_the_turn(&pools[index])
        {
            pools[index].hold.get_or_insert(Wait::Queued { behind: behind.into() });
        }
    }
}

/// No other pool could start while one of its control-plane nodes is selected.
fn holds_the_turn(pool: &Pool) -> bool {
    pool.is_control_plane && pool.members().any(|member| member.is_selected() && member.is_control_plane())
}

fn take_control_plane_singly(pools: &mut [Pool], line: &[usize]) {
    let group: Vec<_> = line.iter().copied().filter(|index| pools[*index].is_control_plane).collect();
    for (index, wait) in over_the_limit(pools, group.clone(), 1) {
        pools[index].hold.get_or_insert(wait);
    }
    for index in group {
        // The window of a pool that updates in place tells its control-plane nodes from its workers.
        if let Some(Ok(goal)) = &mut pools[index].checked
            && !goal.is_in_place()
        {
            goal.slow_to_one_at_a_time();
        }
    }
}

fn limit_draining(pools: &mut [Pool], line: &[usize]) {
    let mut limited: BTreeMap<(Source, u32), Vec<usize>> = BTreeMap::new();
    for &index in line {
        let policy = &pools[index].policy;
        if let Some((limit, source)) =
            policy.rules.max_pools_draining.zip(policy.sources.get("maxPoolsDraining"))
        {
            limited.entry((*source, limit.get())).or_default().push(index);
        }
    }
    for ((_, limit), group) in limited {
        for (index, wait) in over_the_limit(pools, group, limit as usize) {
            pools[index].brake = Some(wait);
        }
    }
}

/// A pool that is slow with its taints, or fails at them, holds up the others only for a moment.
fn is_about_to_taint(cx: &Context, pool: &Pool) -> bool {
    let rolls =
        pool.goal().is_some() && pool.is_outdated() && matches!(pool.hold, None | Some(Wait::Queued { .. }));
    rolls
        && match pool.stored_record() {
            Some(record) => cx.since(record.started) < TAINTING && steering::lacks_soft_taints(cx, pool),
            None => !cx.has_refusals(Kind::Set) && !cx.has_refusals(Kind::Deployment),
        }
}

fn own_hold(cx: &Context, pool: &Pool) -> Option<Wait> {
    let rules = &pool.policy.rules;
    if pool.goal()?.paused {
        let nodes = pool.members().filter_map(|member| member.node);
        return Some(Wait::Paused { tainted: nodes.filter(|node| node.marks.soft_taint).count() });
    }
    if !pool.is_outdated() {
        return pool.halt().map(Wait::from);
    }
    if let Some(cause) = &pool.policy.error {
        return Some(Wait::BadPolicy { cause: cause.clone() });
    }
    if !rules.rolling {
        return Some(Wait::SwitchedOff);
    }
    let is_closed =
        || !rules.windows.is_empty() && !rules.windows.iter().any(|window| window.is_open(cx.now));
    pool.halt().map(Wait::from).or_else(|| {
        let opens = || rules.windows.iter().filter_map(|window| window.next_opening(cx.now)).min();
        (!record::is_rollback(pool) && is_closed())
            .then(|| Wait::OutsideWindow { opens: opens().unwrap_or(Timestamp::MAX) })
    })
}

/// From the change of its template until its last new machine is up, or while its failure stands.
fn is_in_line(pool: &Pool) -> bool {
    if pool.deployment.is_none_or(|it| it.meta.is_deleting()) {
        return false;
    }
    let is_unfinished = pool.is_outdated() || (pool.stored_record().is_some() && !pool.is_complete());
    pool.policy.rules.rolling && (is_unfinished || halt::rolled_back_from(pool).is_some())
}

fn is_control_plane(cx: &Context, pool: &Pool) -> bool {
    let mut members = pool.members().filter(|member| member.is_control_plane());
    // A mixed pool is a pool of workers once its control-plane nodes are done.
    if pool.is_in_place() && cx.caches.nodes.is_live() {
        return members.any(|member| !member.is_new());
    }
    // The template is what is known while the nodes are not.
    let intended = pool.goal().map(|goal| &goal.template.spec()["nodeTemplate"]["metadata"]["labels"]);
    pool.stored_record().is_some_and(|record| record.is_control_plane)
        || intended
            .is_some_and(|labels| keys::CONTROL_PLANE_ROLES.iter().any(|role| labels.get(role).is_some()))
        || members.next().is_some()
}

/// Rollbacks have the turns, then the oldest rollouts. A pool that has rolled itself back keeps its turn, so
/// that no other tries the same template. One whose start is not stored yet might prove older than any, so it
/// keeps a turn free and does not use it. That way no rollout takes the turn of one that has begun.
fn over_the_limit(pools: &[Pool], mut group: Vec<usize>, limit: usize) -> Vec<(usize, Wait)> {
    let started = |index: usize| pools[index].stored_record().map(|record| record.started);
    let has_begun =
        |pool: &Pool| pool.stored_record().is_some() && !matches!(pool.hold, Some(Wait::Queued { .. }));
    group.retain(|index| {
        has_begun(&pools[*index])
            || halt::rolled_back_from(&pools[*index]).is_some()
            || (pools[*index].hold.is_none() && pools[*index].is_outdated() && pools[*index].goal().is_some())
    });
    if group.len() <= limit {
        return Vec::new();
    }
    group.sort_by_key(|index| {
        (
            !holds_the_turn(&pools[*index]),
            !record::is_rollback(&pools[*index]) && started(*index).is_some(),
            started(*index),
        )
    });
    let waits = group.iter().enumerate().filter(|(place, index)| {
        pools[**index].is_outdated() && (*place >= limit || started(**index).is_none())
    });
    let behind = |place: usize| pools[group[usize::from(place == 0)]].name().into();
    waits.map(|(place, index)| (*index, Wait::Queued { behind: behind(place) })).collect()
}
