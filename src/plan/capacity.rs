//! How many machines each set has.
//!
//! The numbers come from the machines that exist. The `spec.replicas` of a deployment's set only records
//! the result, so a count that lags can never cause an overshoot.

use ahash::HashSet;

use super::{Action, Context, Draft, Goal, Group, Member, Note, Pool, Strategy, Wait};
use super::{autoscaler, rolling, victims};
use crate::api::{Phase, keys};
use crate::model::Deployment;

const MAX_CREATES: usize = 100;

pub fn keep<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    goal: &Goal,
    draft: &mut Draft<'a>,
) {
    let named = autoscaler::obey(cx, pool, deployment, draft);
    delete_doomed(pool, draft);
    let Some(grower) = grower(pool, goal) else {
        return draft.waits.extend(goal.paused.then_some(Wait::Paused { tainted: 0 }));
    };
    trim(&grower.members, goal.replicas, &named, draft);
    let missing = if goal.paused {
        hold(pool, goal, &named, draft);
        goal.replicas.saturating_sub(kept(pool.members(), draft))
    } else {
        if pool.is_rolling() {
            rolling::retire(cx, pool, goal, grower, &named, draft);
        }
        goal.replicas - kept(&grower.members, draft)
    };
    let added = missing.min(headroom(pool, goal, grower));
    create(grower, added, draft);
    explain_unready(cx, grower, draft);

    for group in pool.groups.iter().filter(|group| !group.set.meta.is_deleting()) {
        let grows = std::ptr::eq(group, grower);
        let replicas = kept(&group.members, draft) + if grows { added } else { 0 };
        record_size(deployment, goal, group, replicas, draft);
    }
}

/// The set that gets new machines. A paused pool starts on no revision that it does not run already.
pub fn grower<'p, 'a>(pool: &'p Pool<'a>, goal: &Goal) -> Option<&'p Group<'a>> {
    if !goal.paused {
        return pool.current();
    }
    let is_active =
        |group: &Group| group.set.replicas() > 0 || group.members.iter().any(|it| !it.is_leaving());
    let groups = pool.groups.iter().filter(|group| !group.set.meta.is_deleting());
    groups.max_by_key(|group| (is_active(group), pool.is_current(group.set), group.set.revision))
}

/// How many machines may be added. Those being deleted still take quota, so they count.
fn headroom(pool: &Pool, goal: &Goal, grower: &Group) -> usize {
    let total = pool.members().count();
    match goal.strategy {
        _ if total == grower.members.len() => usize::MAX,
        Strategy::RollingUpdate => goal.ceiling().saturating_sub(total),
        Strategy::Recreate if goal.paused => goal.ceiling().saturating_sub(total),
        Strategy::Recreate => 0,
    }
}

/// A paused pool keeps its mix of revisions, and shrinks only if it was scaled down.
fn hold<'a>(pool: &Pool<'a>, goal: &Goal, named: &HashSet<&str>, draft: &mut Draft<'a>) {
    let active = pool.groups.iter().filter(|group| kept(&group.members, draft) > 0).count();
    trim(pool.members(), if active > 1 { goal.ceiling() } else { goal.replicas }, named, draft);
    if pool.is_rolling() || pool.current().is_none() {
        let tainted =
            pool.members().filter_map(|member| member.node).filter(|node| node.marks.soft_taint).count();
        draft.waits.push(Wait::Paused { tainted });
    }
}

pub fn keep_lone_set<'a>(pool: &Pool<'a>, draft: &mut Draft<'a>) {
    heal(pool, draft);
    for group in &pool.groups {
        if let Ok(goal) = &group.goal {
            trim(&group.members, goal.replicas, &HashSet::default(), draft);
        }
    }
}

/// Keeps each set at the size that it last had. A typo in a deployment must not end repairs.
pub fn heal<'a>(pool: &Pool<'a>, draft: &mut Draft<'a>) {
    delete_doomed(pool, draft);
    for group in pool.groups.iter().filter(|group| !group.set.meta.is_deleting()) {
        create(group, group.set.replicas().saturating_sub(kept(&group.members, draft)), draft);
    }
}

fn delete_doomed<'a>(pool: &Pool<'a>, draft: &mut Draft<'a>) {
    // A set with a bad spec could not replace them.
    let members = pool.groups.iter().filter(|group| group.goal.is_ok()).flat_map(|group| &group.members);
    for member in members.filter(|member| !member.is_leaving()) {
        if member.machine.is(&Phase::Failed) || autoscaler::has_marked(member) {
            draft.delete(member);
        }
    }
}

pub fn kept<'p, 'a: 'p>(members: impl IntoIterator<Item = &'p Member<'a>>, draft: &Draft) -> usize {
    members.into_iter().filter(|member| draft.keeps(member)).count()
}

/// Deletes all but `limit` of the machines.
pub fn trim<'p, 'a: 'p>(
    members: impl IntoIterator<Item = &'p Member<'a>>,
    limit: usize,
    named: &HashSet<&str>,
    draft: &mut Draft<'a>,
) {
    let members: Vec<_> = members.into_iter().filter(|member| draft.keeps(member)).collect();
    if let surplus @ 1.. = members.len().saturating_sub(limit) {
        victims::for_scale_down(members, named).into_iter().take(surplus).for_each(|it| draft.delete(it));
    }
}

fn create<'a>(group: &Group<'a>, count: usize, draft: &mut Draft<'a>) {
    if group.goal.is_ok() {
        (0..count.min(MAX_CREATES)).for_each(|_| draft.push(Action::CreateMachine(group.set)));
    }
}

fn explain_unready(cx: &Context, grower: &Group, draft: &mut Draft) {
    let unready: Vec<_> =
        grower.members.iter().filter(|member| draft.keeps(member) && !member.serves).collect();
    let Some(since) = unready.iter().map(|member| member.machine.meta.created).min() else { return };
    let failed = unready.iter().find_map(|member| Some((member.name(), member.machine.failure.as_ref()?)));
    draft.waits.push(match failed {
        _ if !cx.caches.has_class(grower.set.class_name()) => {
            Wait::ClassMissing { class: grower.set.class_name().into() }
        }
        Some((machine, operation)) => Wait::provider_failed(machine, operation),
        None => {
            Wait::Starting { machines: unready.iter().map(|member| member.name().into()).collect(), since }
        }
    });
}

fn record_size<'a>(
    deployment: &'a Deployment,
    goal: &Goal,
    group: &Group<'a>,
    replicas: usize,
    draft: &mut Draft<'a>,
) {
    let set = group.set;
    if replicas != set.replicas() {
        let way = if replicas > set.replicas() { "up" } else { "down" };
        let message = format!("Scaled {way} machine set {} to {replicas}.", set.meta.name);
        draft.scale(set, replicas);
        draft.note(set, Note::new(deployment, "ScalingMachineSet", message).routine());
    }
    if replicas > 0 || set.replicas() > 0 {
        for (key, value) in size_annotations(goal) {
            draft.annotate(set, key, Some(&value));
        }
    }
}

pub fn size_annotations(goal: &Goal) -> [(&'static str, String); 2] {
    [(keys::DESIRED_REPLICAS, goal.replicas.to_string()), (keys::MAX_REPLICAS, goal.ceiling().to_string())]
}
