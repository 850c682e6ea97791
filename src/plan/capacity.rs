//! How many machines each set has.
//!
//! The numbers come from the machines that exist. The `spec.replicas` of a deployment's set only records
//! the result, so a count that lags can never cause an overshoot.

use ahash::HashSet;

use super::gate::Gate;
use super::{Action, Context, Draft, Goal, Group, Member, Note, Pool, Strategy, Target, Wait};
use super::{autoscaler, canary, failures, forced, freeze, halt, rolling, victims, window};
use crate::api::{Phase, keys};
use crate::model::{Cause, Deployment, Meta, Set};

const MAX_CREATES: usize = 100;

pub fn keep<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    goal: &Goal,
    gate: Gate<'a>,
    draft: &mut Draft<'a>,
) {
    let mut named = autoscaler::obey(cx, pool, deployment, draft);
    delete_doomed(cx, pool, draft);
    explain_hold(pool, draft);
    let Some(grower) = grower(pool) else { return };
    trim(&grower.members, goal.replicas, &named, draft);
    if goal.replicas == 0 {
        trim(pool.members(), 0, &named, draft);
    }
    let missing = if pool.hold.is_some() || pool.current().is_none() {
        hold(pool, goal, &mut named, draft)
    } else {
        if pool.is_rolling() {
            if goal.is_in_place() {
                window::shrink(pool, goal, &named, draft);
            }
            rolling::retire(cx, pool, goal, gate, &named, draft);
        }
        missing(cx, pool, goal, draft)
    };
    // A halted pool that is whole has room for a probe.
    let probed = pool.current().filter(|_| missing == 0 && failures::wants_probe(cx, pool, goal));
    let (grower, missing) = probed.map_or((grower, missing), |current| (current, 1));
    let added = create(cx, pool, grower, missing.min(headroom(pool, goal, grower)), draft);
    explain_unready(cx, pool, grower, draft);

    for group in pool.groups.iter().filter(|group| !group.set.meta.is_deleting()) {
        let grows = std::ptr::eq(group, grower);
        let replicas = kept(&group.members, draft) + if grows { added } else { 0 };
        record_size(deployment, goal, group, replicas, draft);
    }
}

/// How many machines the current set lacks, and may have now.
fn missing(cx: &Context, pool: &Pool, goal: &Goal, draft: &mut Draft) -> usize {
    let lacking = goal.replicas.saturating_sub(kept(pool.members(), draft));
    let wanted = canary::limit(pool, goal, draft.record.as_ref()).unwrap_or(goal.replicas);
    let missing = wanted.saturating_sub(window::bound_for_current(pool, draft)).max(lacking);
    let Some(record) = draft.record.as_ref().filter(|_| missing > 0) else { return missing };
    if record.halt.is_some() && pool.brake.is_none() {
        return 0;
    }
    let Some(retry_at) = failures::retry_at(cx, record) else { return missing };
    draft.waits.push(Wait::MachinesFailed { machines: record.failed.iter().cloned().collect(), retry_at });
    0
}

/// The set that gets new machines. A pool that is held starts on no revision that it does not run already.
pub fn grower<'p, 'a>(pool: &'p Pool<'a>) -> Option<&'p Group<'a>> {
    if pool.hold.is_none() && pool.current().is_some() {
        return pool.current();
    }
    if pool.is_halted() {
        return halt::last_good(pool);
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
        Strategy::RollingUpdate | Strategy::InPlaceUpdate { .. } => goal.ceiling().saturating_sub(total),
        Strategy::Recreate => 0,
    }
}

/// A pool that is held keeps its mix of revisions, and shrinks only if it was scaled down. Returns how many
/// machines it lacks.
fn hold<'a>(pool: &Pool<'a>, goal: &Goal, named: &mut HashSet<&'a str>, draft: &mut Draft<'a>) -> usize {
    let are_suspect = pool.is_halted()
        && !goal.is_in_place()
        && pool.halt().is_some_and(|halt| halt.cause != Cause::Machines);
    let is_suspect = |member: &&Member| are_suspect && pool.is_current(member.set);
    let active = pool.groups.iter().filter(|group| kept(&group.members, draft) > 0).count();
    named.extend(pool.members().filter(is_suspect).map(Member::name));
    trim(pool.members(), if active > 1 { goal.ceiling() } else { goal.replicas }, named, draft);
    goal.replicas.saturating_sub(kept(pool.members().filter(|member| !is_suspect(member)), draft))
}

fn explain_hold(pool: &Pool, draft: &mut Draft) {
    let is_at_rest = pool.current().is_some() && !pool.is_outdated() && pool.halt().is_none();
    let hold = pool.hold.clone().filter(|_| !is_at_rest);
    let bad_policy = pool.policy.error.clone().map(|cause| Wait::BadPolicy { cause });
    draft.waits.extend(
        hold.into_iter().chain(pool.brake.clone()).chain(bad_policy).chain(pool.halt().map(Wait::from)),
    );
}

pub fn keep_lone_set<'a>(cx: &Context, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    heal(cx, pool, draft);
    for group in &pool.groups {
        let Ok(goal) = &group.goal else { continue };
        if group.set.meta.annotation(keys::DESIRED_REPLICAS).is_none() {
            trim(&group.members, goal.replicas, &HashSet::default(), draft);
        } else {
            set_free(group, draft);
        }
    }
}

/// The size that a deployment has left is a record, which may lag. From now on it is an order.
fn set_free<'a>(group: &Group<'a>, draft: &mut Draft<'a>) {
    let set = group.set;
    [keys::DESIRED_REPLICAS, keys::MAX_REPLICAS].into_iter().for_each(|key| draft.annotate(set, key, None));
    scale(set, set.replicas().max(kept(&group.members, draft)), set.into(), draft);
}

/// Keeps each set at the size that it last had. A typo in a deployment must not end repairs.
pub fn heal<'a>(cx: &Context, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    delete_doomed(cx, pool, draft);
    let may_grow = |set: &Meta| !set.is_deleting() && !set.labels.contains_key(keys::SCALE_UP_DISABLED);
    for group in pool.groups.iter().filter(|group| may_grow(&group.set.meta)) {
        // In mid-rollout the surge may be used up, so a replacement waits until its place is free.
        let is_mixed = pool.members().count() > group.members.len();
        let taken = if is_mixed { group.members.len() } else { kept(&group.members, draft) };
        create(cx, pool, group, group.set.replicas().saturating_sub(taken), draft);
    }
}

fn delete_doomed<'a>(cx: &Context, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    // In an outage, machines fail that will serve again. A rollout lets them go by its own rules.
    let broken: Vec<_> = forced::broken_sets(cx, pool).map(|group| &group.set.meta.uid).collect();
    let may_be_an_outage = |member: &Member| {
        let is_retired = pool.is_outdated() && pool.hold.is_none() && pool.goal().is_some();
        is_retired
            && (cx.is_blind() || broken.contains(&&member.set.meta.uid))
            && !forced::serves_nothing(cx, member)
    };
    // A set with a bad spec could not replace them.
    let members = pool.groups.iter().filter(|group| group.goal.is_ok()).flat_map(|group| &group.members);
    for member in members.filter(|member| !member.is_leaving()) {
        let has_failed = member.machine.is(&Phase::Failed)
            && !member.is_preserved_failure()
            && !may_be_an_outage(member)
            && !failures::is_uncounted(pool, member, draft);
        // With another strategy, nothing would try its update again.
        let is_given_up = member.has_failed_update() && pool.goal().is_some_and(|goal| !goal.is_in_place());
        if has_failed || is_given_up || autoscaler::has_marked(member) {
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
        let victims = victims::for_scale_down(members, named).into_iter().filter(|it| it.is_disposable());
        victims.take(surplus).for_each(|it| draft.delete(it));
    }
}

/// Returns how many the set is to get. They may take several passes.
fn create<'a>(
    cx: &Context,
    pool: &Pool<'a>,
    group: &Group<'a>,
    count: usize,
    draft: &mut Draft<'a>,
) -> usize {
    if count == 0 || group.goal.is_err() || freeze::holds(cx, pool, group, draft) {
        return 0;
    }
    (0..count.min(MAX_CREATES)).for_each(|_| draft.push(Action::CreateMachine(group.set)));
    count
}

fn explain_unready(cx: &Context, pool: &Pool, grower: &Group, draft: &mut Draft) {
    let unready = grower.members.iter().filter(|member| draft.spares(member) && !member.serves);
    let (preserved, unready): (Vec<&Member>, Vec<_>) =
        unready.partition(|member| member.is_preserved_failure());
    if !preserved.is_empty() && draft.record.is_some() && !pool.is_complete() {
        draft.waits.push(Wait::Preserved { machines: preserved.iter().map(|it| it.name().into()).collect() });
    }
    let Some(since) = unready.iter().map(|member| member.machine.meta.created).min() else { return };
    let failed = unready.iter().find_map(|member| Some((member.name(), member.machine.failure.as_ref()?)));
    draft.waits.push(match failed {
        _ if !cx.caches.has_class(grower.set.class_name()) => {
            Wait::ClassMissing { class: grower.set.class_name().into() }
        }
        Some((machine, operation)) => Wait::provider_failed(machine, operation),
        None if !pool.ailing.is_empty() => Wait::NodeConditions { nodes: pool.ailing.clone() },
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
    scale(set, replicas, deployment.into(), draft);
    if replicas > 0 || set.replicas() > 0 {
        for (key, value) in size_annotations(goal) {
            draft.annotate(set, key, Some(&value));
        }
    }
}

fn scale<'a>(set: &'a Set, replicas: usize, owner: Target<'a>, draft: &mut Draft<'a>) {
    if replicas != set.replicas() {
        let way = if replicas > set.replicas() { "up" } else { "down" };
        let message = format!("Scaled {way} machine set {} to {replicas}.", set.meta.name);
        draft.scale(set, replicas);
        draft.note(set, Note::new(owner, "ScalingMachineSet", message).routine());
    }
}

pub fn size_annotations(goal: &Goal) -> [(&'static str, String); 2] {
    [(keys::DESIRED_REPLICAS, goal.replicas.to_string()), (keys::MAX_REPLICAS, goal.ceiling().to_string())]
}
