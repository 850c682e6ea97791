//! The budget for new machines that fail.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Context, Draft, Goal, Member, Pool, Wait};
use crate::api::Phase;
use crate::backoff::backoff;
use crate::model::{Cause, Record};

const FIRST_RETRY: Duration = Duration::from_secs(30);
const LAST_RETRY: Duration = Duration::from_mins(10);
const PROBE_AFTER: SignedDuration = SignedDuration::from_mins(10);
/// A boot and the usual health timeout, with time to spare.
const INFANCY: SignedDuration = SignedDuration::from_mins(30);
/// The names go in an annotation.
const MAX_BUDGET: usize = 1000;

pub fn count(cx: &Context, pool: &Pool, draft: &mut Draft) {
    let (Some(record), Some(current)) = (&mut draft.record, pool.current()) else { return };
    for member in current.members.iter().filter(|member| is_charged(cx, member)) {
        if record.failed.len() < MAX_BUDGET && record.failed.insert(member.name().into()) {
            record.last_failure = Some(cx.moment());
        }
    }
}

/// Such a machine stays until it has been counted, so that a crash loses none.
pub fn is_uncounted(pool: &Pool, member: &Member, draft: &Draft) -> bool {
    let is_in = |record: &Record| record.failed.contains(member.name());
    draft.record.as_ref().is_some_and(is_in) && !pool.stored_record().is_some_and(is_in)
}

/// A lack of quota says nothing about the new machines, nor does the loss of one that has served.
fn is_charged(cx: &Context, member: &Member) -> bool {
    let failure = member.machine.failure.as_ref();
    let lacks_quota = failure.is_some_and(|it| it.error_code.as_deref() == Some("ResourceExhausted"));
    let has_served =
        member.machine.has_failed_health_check() && cx.since(member.machine.meta.created) > INFANCY;
    member.machine.is(&Phase::Failed) && !member.is_leaving() && !lacks_quota && !has_served
}

pub fn is_spent(pool: &Pool, goal: &Goal, record: &Record) -> bool {
    let usual = || goal.replicas.div_ceil(10).max(3);
    let budget =
        pool.policy.rules.failure_budget.map_or_else(usual, |amount| amount.rounded_up(goal.replicas));
    charged(record) >= budget.clamp(1, MAX_BUDGET)
}

/// When the next new machine may be created, if that is still to come.
pub fn retry_at(cx: &Context, record: &Record) -> Option<Timestamp> {
    let failures = u32::try_from(charged(record)).ok().filter(|count| *count > 0)?;
    let retry_at = record.last_failure?.checked_add(backoff(failures, FIRST_RETRY, LAST_RETRY)).ok()?;
    (retry_at > cx.now).then_some(retry_at)
}

/// Whether a rollout that failed machines have halted should try one more. Nothing else could show that the
/// cloud has recovered.
pub fn wants_probe(cx: &Context, pool: &Pool, goal: &Goal) -> bool {
    let Some(halt) = pool.halt().filter(|halt| halt.cause == Cause::Machines) else { return false };
    let last_try = pool.stored_record().and_then(|record| record.last_failure).unwrap_or(halt.since);
    matches!(pool.hold, Some(Wait::Halted { .. }))
        && pool.renewed().count() < goal.replicas
        && pool.renewed().all(|member| member.serves)
        && cx.since(last_try.max(halt.since)) >= PROBE_AFTER
}

fn charged(record: &Record) -> usize {
    record.failed.len().saturating_sub(record.forgiven)
}
