//! Retiring the machines of old sets.

use ahash::HashSet;

use super::moves::Mover;
use super::{Context, Draft, Goal, Group, Member, Pool, Strategy, Wait};
use super::{blockers, capacity, fence, steering, victims};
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
    current: &Group<'a>,
    named: &HashSet<&str>,
    draft: &mut Draft<'a>,
) {
    let old = pool.outdated().filter(|member| draft.keeps(member)).collect();
    let queue = queue(goal, current, victims::for_rollout(old, named, cx.workloads()), draft);
    // After a scale-down, machines that are still starting may be more than the surge allows.
    let staying =
        queue.later.len() + current.members.iter().filter(|it| it.serves && draft.keeps(it)).count();
    let starting = current.members.iter().filter(|member| !member.serves);
    capacity::trim(starting, goal.ceiling().saturating_sub(staying), named, draft);

    draft.fence = fence::stands(cx, pool, goal, current, &queue, draft);
    let unannounced = blockers::announce(cx, pool, &queue, draft);
    if let Some(wait) = hold_up(cx, pool, current, draft.fence) {
        if !queue.due.is_empty() {
            draft.waits.push(wait);
        }
        return;
    }
    let mut mover = Mover::new(cx, pool, goal, current, draft);
    draft.moves_pods = mover.is_some();
    for victim in queue.due.iter().filter(|victim| !unannounced.contains(victim.name())) {
        if mover.as_mut().is_none_or(|mover| mover.clear(victim, draft)) {
            draft.delete(victim);
        }
    }
    if let Some(mover) = mover {
        mover.move_ahead(&queue, draft);
    }
}

fn queue<'p, 'a>(goal: &Goal, current: &Group, victims: Vec<&'p Member<'a>>, draft: &Draft) -> Queue<'p, 'a> {
    if goal.strategy == Strategy::Recreate {
        return Queue { due: victims, later: Vec::new() };
    }
    let new = current.members.iter().filter(|member| member.serves && draft.keeps(member)).count();
    // An old machine that looks broken may still be serving, so it too needs a place in the budget.
    let mut spare = (new + victims.len()).saturating_sub(goal.floor());
    let mut spare_serving =
        (new + victims.iter().filter(|it| it.serves).count()).saturating_sub(goal.floor());
    let (due, later) = victims.into_iter().partition(|victim| {
        let is_due = spare > 0 && (spare_serving > 0 || !victim.serves);
        if is_due {
            spare -= 1;
            spare_serving -= usize::from(victim.serves);
        }
        is_due
    });
    Queue { due, later }
}

/// Why no machine may be retired and no pod moved, whatever the budget.
fn hold_up(cx: &Context, pool: &Pool, current: &Group, fence: bool) -> Option<Wait> {
    let class = current.set.class_name();
    // A misspelt class would otherwise cost every machine that the budget allows.
    if !cx.caches.has_class(class) && !current.members.iter().any(|member| member.serves) {
        return Some(Wait::ClassMissing { class: class.into() });
    }
    if !cx.options.has_target {
        return None;
    }
    match cx.caches.nodes.freshness() {
        Freshness::Broken(cause) => return Some(Wait::TargetUnreachable { cause: cause.clone() }),
        Freshness::Loading => return Some(Wait::Loading),
        Freshness::Live => {}
    }
    // Pods that cannot be listed cost the moves and the explanations, and the provider drains as ever.
    if [Kind::Pod, Kind::Budget].iter().any(|kind| *cx.caches.freshness(*kind) == Freshness::Loading) {
        return Some(Wait::Loading);
    }
    steering::is_pending(cx, pool, fence).then_some(Wait::Steering)
}
