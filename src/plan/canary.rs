//! Replacing a few machines, and letting them serve for a while before the rest.

use super::gate::Gate;
use super::{Context, Draft, Goal, Pool, Strategy, Wait};
use crate::model::Record;

/// How many machines may be replaced for now, if not all.
pub fn limit(pool: &Pool, goal: &Goal, record: Option<&Record>) -> Option<usize> {
    let rules = &pool.policy.rules;
    let size = rules.canary_size.map(|size| size.rounded_up(goal.replicas)).or(rules.soak_time.map(|_| 1))?;
    let applies = record.is_some_and(|record| !record.has_soaked && !record.is_rollback);
    (applies
        && pool.is_rolling()
        && goal.strategy != Strategy::Recreate
        && (1..goal.replicas).contains(&size))
    .then_some(size)
}

/// The clock starts when the canaries have taken over from old machines, and starts anew after any doubt.
pub fn soak(cx: &Context, pool: &Pool, goal: &Goal, gate: &Gate, draft: &mut Draft) {
    let Some(size) = limit(pool, goal, draft.record.as_ref()) else { return };
    let Some(record) = draft.record.as_mut().filter(|_| !matches!(gate, Gate::Blind)) else { return };
    let is_soaking = pool.renewed_and_serving().count() >= size
        && pool.outdated().count() <= goal.replicas - size
        && gate.doubt().is_none();
    record.soaking_since = is_soaking.then(|| record.soaking_since.unwrap_or(cx.moment()));
    let soak_time = pool.policy.rules.soak_time.map(|span| span.0).unwrap_or_default();
    match record.soaking_since.and_then(|since| since.checked_add(soak_time).ok()) {
        Some(until) if until > cx.now => draft.waits.push(Wait::Soaking { until }),
        Some(_) => record.has_soaked = true,
        None => {}
    }
}
