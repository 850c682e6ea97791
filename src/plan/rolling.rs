//! Retiring old machines, by deleting them or by having them updated in place.

use ahash::HashSet;

use super::gate::Gate;
use super::moves::Mover;
use super::room::Room;
use super::{Context, Draft, Goal, Group, Member, Pool, Strategy, Wait};
use super::{blockers, canary, capacity, fence, forced, stand_ins, steering, victims, window};
use crate::model::{Freshness, Kind};

/// The old machines that are left, in the order in which they go.
pub struct Queue<'p, 'a> {
    /// The availability budget lets these go now.
    pub due: Vec<&'p Member<'a>>,
    pub later: Vec<&'p Member<'a>>,
}

impl<'p, 'a> Queue<'p, 'a> {
    pub fn iter(&self) -> impl Iterator<Item = &'p Member<'a>> + Clone {
        self.due.iter().chain(&self.later).copied()
    }
}

pub fn retire<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    goal: &Goal,
    gate: Gate<'a>,
    named: &HashSet<&str>,
    draft: &mut Draft<'a>,
) {
    let Some(current) = pool.current() else { return };
    let old = pool.outdated().filter(|member| draft.spares(member)).collect();
    let mut victims = victims::for_rollout(old, named, cx.workloads());
    if let (Gate::Trial(trial), Some(workloads)) = (&gate, cx.workloads()) {
        victims.sort_by_cached_key(|victim| trial.has_nothing_to_add(workloads, victim));
    }
    let mut queue = match goal.strategy {
        Strategy::Recreate => Queue { due: victims, later: Vec::new() },
        Strategy::RollingUpdate => queue(pool, goal, victims, named, draft),
        Strategy::InPlaceUpdate { is_manual: false } => window::queue(cx, pool, goal, victims, draft),
        Strategy::InPlaceUpdate { is_manual: true } => {
            return draft
                .waits
                .extend((!victims.is_empty()).then_some(Wait::Manual { nodes: victims.len() }));
        }
    };
    let spare = queue.due.clone();
    let turns = match canary::limit(pool, goal, draft.record.as_ref()) {
        _ if pool.brake.is_some() => 0,
        Some(canaries) => queue.iter().count().saturating_sub(goal.replicas - canaries),
        None => usize::MAX,
    };
    queue.later.splice(..0, queue.due.drain(turns.min(queue.due.len())..));

    let is_stopped =
        pool.brake.is_some() || draft.waits.iter().any(|wait| matches!(wait, Wait::Soaking { .. }));
    draft.fence = !is_stopped && fence::stands(cx, pool, goal, &queue, draft);
    let unannounced = blockers::announce(cx, pool, &queue, draft);
    match hold_up(cx, pool, current, draft.fence) {
        None => {
            let due =
                queue.due.iter().copied().filter(|victim| !unannounced.contains(victim.name())).collect();
            if turns > 0 {
                advance(cx, pool, goal, gate, &queue, due, draft);
            }
            forced::retire(cx, pool, current, false, draft);
        }
        Some(wait @ Wait::TargetUnreachable { .. }) => {
            queue
                .due
                .iter()
                .filter(|victim| forced::serves_nothing(cx, victim))
                .for_each(|it| draft.delete(it));
            forced::retire(cx, pool, current, true, draft);
            draft.waits.push(wait);
        }
        Some(wait @ Wait::ClassMissing { .. }) => draft.waits.push(wait),
        Some(wait) => return draft.waits.extend((!queue.due.is_empty()).then_some(wait)),
    }
    // Whatever holds the rollout does not hold a scale-down. Old sets that only together are above replicas are
    // none: that is the surge of a rollout whose template has changed again.
    let largest = pool.others().map(|group| capacity::kept(&group.members, draft)).max().unwrap_or(0);
    let above_ceiling = capacity::kept(pool.members(), draft).saturating_sub(goal.ceiling());
    let surplus = above_ceiling.max(largest.saturating_sub(goal.replicas));
    let spare: Vec<_> =
        spare.into_iter().filter(|it| draft.spares(it) && it.is_disposable()).take(surplus).collect();
    spare.into_iter().for_each(|victim| draft.delete(victim));
}

/// Retires those of `due` that the gate and their moves let go, and moves pods ahead.
fn advance<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    goal: &Goal,
    gate: Gate<'a>,
    queue: &Queue<'_, 'a>,
    mut due: Vec<&Member<'a>>,
    draft: &mut Draft<'a>,
) {
    draft.waits.extend(gate.doubt().map(|(_, wait)| wait));
    let mut mover = Mover::new(cx, pool, goal, draft);
    draft.follows_pods = mover.is_some() || !matches!(gate, Gate::Open);
    match (gate, cx.workloads()) {
        (Gate::Open, _) => {}
        (Gate::Trial(mut trial), Some(workloads)) => {
            if mover.take().is_some_and(|mover| mover.send_canaries(queue, trial.canaries().collect(), draft))
            {
                return;
            }
            let turned_away = due.extract_if(.., |victim| !trial.admit(workloads, victim)).count();
            draft.waits.extend((turned_away > 0).then(|| trial.wait()));
        }
        _ => return,
    }
    let stand_ins = cx.workloads().filter(|_| pool.policy.rules.replace_first && pool.drains());
    if let Some(mut room) = stand_ins.map(|workloads| Room::new(workloads, pool, draft.fence)) {
        due.retain(|victim| !stand_ins::hold(cx, pool, victim, &mut room, draft));
    }
    for victim in due {
        match mover.as_mut().is_none_or(|mover| mover.clear(victim, draft)) {
            true if goal.is_in_place() => window::take(cx, pool, goal, victim, draft),
            true => draft.delete(victim),
            false => {}
        }
    }
    if let Some(mover) = mover.filter(|_| canary::limit(pool, goal, draft.record.as_ref()).is_none()) {
        mover.move_ahead(queue, draft);
    }
}

fn queue<'p, 'a>(
    pool: &Pool<'a>,
    goal: &Goal,
    victims: Vec<&'p Member<'a>>,
    named: &HashSet<&str>,
    draft: &mut Draft<'a>,
) -> Queue<'p, 'a> {
    let new = capacity::kept(pool.renewed_and_serving(), draft);
    // An old machine that looks broken may still be serving, so it too needs a place in the budget.
    let mut spare = (new + victims.len()).saturating_sub(goal.floor());
    let mut spare_serving =
        (new + victims.iter().filter(|it| it.serves).count()).saturating_sub(goal.floor());
    let (due, later): (Vec<_>, Vec<_>) = victims.into_iter().partition(|victim| {
        let is_due = spare > 0 && (spare_serving > 0 || !victim.serves);
        if is_due {
            spare -= 1;
            spare_serving -= usize::from(victim.serves);
        }
        is_due
    });
    // After a scale-down, machines that are still starting may be more than the surge allows. Beside a twin of
    // their set they are no such thing: they have been restored, and their provider has yet to say that they run.
    let are_restored = pool.others().any(|group| pool.fits(group.set));
    let starting = pool.renewed().filter(|member| !member.serves && !are_restored);
    capacity::trim(starting, goal.ceiling().saturating_sub(later.len() + new), named, draft);
    Queue { due, later }
}

/// Why no machine may be retired and no pod moved, whatever the budget.
fn hold_up(cx: &Context, pool: &Pool, current: &Group, fence: bool) -> Option<Wait> {
    let class = current.set.class_name();
    // A misspelt class would otherwise cost every machine that the budget allows.
    if !cx.caches.has_class(class) && (pool.is_in_place() || pool.renewed_and_serving().next().is_none()) {
        return Some(Wait::ClassMissing { class: class.into() });
    }
    if !cx.options.has_target {
        return None;
    }
    // Without pods and budgets the gate could not judge.
    let needed = [Kind::Node, Kind::Pod, Kind::Budget].map(|kind| cx.caches.freshness(kind));
    if let Some(Freshness::Broken(cause)) = needed.into_iter().find(|it| matches!(it, Freshness::Broken(_))) {
        return Some(Wait::TargetUnreachable { cause: cause.clone() });
    }
    if needed.contains(&&Freshness::Loading) {
        return Some(Wait::Loading);
    }
    (pool.awaits_taints || steering::is_pending(cx, pool, fence)).then_some(Wait::Steering)
}
