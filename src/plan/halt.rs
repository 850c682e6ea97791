//! A rollout that has failed: halting it, ending the halt, and rolling back without being asked.

use super::gate::Gate;
use super::{Context, Draft, Goal, Group, Note, Pool, Wait, failures, first_few, rollback};
use crate::api::{OnFailure, keys};
use crate::model::{Cause, Deployment, Halt, Record};

/// The set to fall back on: the newest old one with a machine that serves, or else the newest.
pub fn last_good<'p, 'a>(pool: &'p Pool<'a>) -> Option<&'p Group<'a>> {
    let others = pool.others().filter(|group| !group.set.meta.is_deleting());
    others.max_by_key(|group| (group.members.iter().any(|member| member.serves), group.set.revision))
}

pub fn review<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    goal: &Goal,
    gate: &Gate,
    draft: &mut Draft<'a>,
) {
    let is_resumed = deployment.meta.annotations.contains_key(keys::RESUME);
    // The request goes only once the halt has, so a crash between the two writes loses nothing.
    if is_resumed && pool.halt().is_none() {
        draft.annotate(deployment, keys::RESUME, None);
        draft.annotate(deployment, keys::ROLLED_BACK, None);
    }
    let (Some(mut record), Some(current)) = (draft.record.clone(), pool.current()) else { return };
    let serving = pool.renewed_and_serving().count();
    let note = match record.halt.take() {
        Some(halt) if is_resumed || has_recovered(&halt, gate, serving) => {
            // Without this, the same pods would only halt it again.
            record.waived.extend((is_resumed && halt.cause != Cause::Machines).then_some(halt.cause));
            (record.forgiven, record.doubted_since) = (record.failed.len(), None);
            let why = if is_resumed { "it was resumed" } else { "the new machines have recovered" };
            Some(Note::new(deployment, "RolloutResumed", format!("The halt has ended: {why}.")))
        }
        Some(halt) => {
            roll_back(cx, pool, deployment, goal, &record, draft);
            record.halt = Some(halt);
            None
        }
        None => {
            record.halt = failure(cx, pool, goal, gate, &mut record).map(|(cause, detail)| Halt {
                cause,
                detail,
                serving,
                since: cx.moment(),
            });
            record
                .halt
                .as_ref()
                .map(|halt| Note::new(deployment, "RolloutHalted", Wait::from(halt).to_string()).warning())
        }
    };
    if let Some(note) = note.filter(|_| !draft.unsettled) {
        draft.note(current.set, note);
    }
    draft.record = Some(record);
}

/// Keeps the gate's clock, and returns why the rollout has failed if it has.
fn failure(
    cx: &Context,
    pool: &Pool,
    goal: &Goal,
    gate: &Gate,
    record: &mut Record,
) -> Option<(Cause, String)> {
    // With the old machines gone and new ones serving, there is nothing better to fall back on.
    let has_arrived = !pool.is_rolling() && pool.members().any(|member| member.serves);
    if failures::is_spent(pool, goal, record) && !has_arrived {
        let names = Vec::from_iter(record.failed.iter().cloned());
        return Some((
            Cause::Machines,
            format!("too many new machines have failed: {}", first_few(&names, 20)),
        ));
    }
    if matches!(gate, Gate::Blind) && pool.hold.is_none() {
        return None;
    }
    let doubt = gate.doubt().filter(|_| pool.hold.is_none());
    record.doubted_since = doubt.as_ref().map(|_| record.doubted_since.unwrap_or(cx.moment()));
    let timeout = pool.policy.rules.gate_timeout;
    match doubt.filter(|_| record.doubted_since.is_some_and(|since| cx.since(since) >= timeout.0))? {
        (cause, Wait::NodeConditions { nodes }) => Some((
            cause,
            format!("new nodes did not meet their conditions within {timeout}: {}", first_few(&nodes, 5)),
        )),
        (cause, Wait::Gate { pods }) => Some((
            cause,
            format!("pods that moved did not become ready within {timeout}: {}", first_few(&pods, 5)),
        )),
        _ => None,
    }
}

/// It takes proof. Pods that have only left the suspect nodes are none.
fn has_recovered(halt: &Halt, gate: &Gate, serving: usize) -> bool {
    match (halt.cause, gate) {
        (Cause::Workloads, Gate::Open) => true,
        (Cause::NodeConditions | Cause::Machines, Gate::Open | Gate::Trial(_)) => serving > halt.serving,
        _ => false,
    }
}

/// Once for each template, so that a tool which applies it again gets a halt and not a loop.
pub fn roll_back<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    goal: &Goal,
    record: &Record,
    draft: &mut Draft<'a>,
) {
    let template = goal.template.hash(0);
    let has_failed_before = rolled_back(deployment).is_some_and(|(failed, _)| failed == template);
    if pool.policy.rules.on_failure == OnFailure::Halt
        || goal.paused
        || record.is_rollback
        || has_failed_before
    {
        return;
    }
    if let Some(Group { set, .. }) =
        last_good(pool).filter(|group| cx.caches.has_class(group.set.class_name()))
    {
        rollback::restore(deployment, set, draft);
        draft.annotate(deployment, keys::ROLLED_BACK, Some(&format!("{template}@{}", record.revision)));
        let message =
            format!("Revision {} has failed. Rolled back to revision {}.", record.revision, set.revision);
        draft.note(deployment, Note::new(deployment, "AutomaticRollback", message).warning());
    }
}

/// The revision that failed, while the pool stands where an automatic rollback has put it.
pub fn rolled_back_from(pool: &Pool) -> Option<u64> {
    let (_, failed) = rolled_back(pool.deployment?)?;
    (pool.current()?.set.revision <= failed.saturating_add(1)).then_some(failed)
}

/// The hash and the revision of the template that failed.
fn rolled_back(deployment: &Deployment) -> Option<(&str, u64)> {
    let (template, revision) = deployment.meta.annotation(keys::ROLLED_BACK)?.split_once('@')?;
    Some((template, revision.parse().ok()?))
}
