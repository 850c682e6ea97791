//! The status of a pool's deployment and sets. It is written only when it differs.

use ahash::HashMap;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Action, Context, Draft, Group, Member, Note, Pool, Step, Wait, freeze, progress};
use crate::api::{Condition, FailedMachine, LastOperation, MachineDeploymentStatus, MachineSetStatus, Phase};
use crate::model::Deployment;

const SHOWN_WAITS: usize = 5;
/// Keeps the status of a large, wholly failed pool far below the size limit of an object.
const SHOWN_FAILURES: usize = 100;
/// A single failure is often a race, and gone with the next try.
const SHOWN_AFTER_REFUSALS: u32 = 2;

/// The status, reason and message of a condition.
pub type Verdict = (&'static str, &'static str, String);

pub fn report<'a>(cx: &Context<'a>, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    let failures = explain_refusals(cx, draft);
    draft.waits.sort_by_key(Wait::rank);
    draft.waits.dedup();
    let is_stuck = draft.waits.iter().any(|wait| matches!(wait, Wait::Refused { .. }));
    // A status with the new generation and the old counts would pass for a finished rollout.
    if draft.unsettled && !is_stuck && draft.collision_count.is_none() {
        return;
    }
    let statuses: Vec<_> =
        pool.groups.iter().map(|group| of_set(cx, group, &failures, &draft.waits)).collect();
    if let Some(deployment) = pool.deployment {
        report_deployment(cx, pool, deployment, &statuses, draft);
    }
    for (group, mut status) in pool.groups.iter().zip(statuses).filter(|(group, it)| group.set.status != *it)
    {
        let is_new = |kind| differs(&group.set.status.conditions, &status.conditions, kind);
        let invalid = group.goal.as_ref().err().filter(|_| is_new(Condition::REPLICA_FAILURE));
        let notes = invalid.map(|it| Note::new(group.set, it.reason(), it.to_string()).warning());
        status.last_operation.get_or_insert_with(LastOperation::default).last_update_time =
            Some(Time(cx.now));
        let action = Action::ReportSet(group.set, Box::new(status));
        draft.steps.push(Step { action, notes: Vec::from_iter(notes) });
    }
}

/// Adds a wait for each step that keeps failing. Returns the failures of each set, by its name.
fn explain_refusals<'a>(cx: &Context<'a>, draft: &mut Draft<'a>) -> HashMap<&'a str, Verdict> {
    let (mut waits, mut failures) = (Vec::new(), HashMap::default());
    draft.for_each_action(|action| {
        let Some(refusal) = cx.refusal(action).filter(|it| it.count >= SHOWN_AFTER_REFUSALS) else { return };
        let wait = Wait::Refused { attempt: action.attempt(), cause: refusal.cause.clone() };
        match *action {
            Action::CreateMachine(set) => {
                failures.insert(&*set.meta.name, ("True", "FailedCreate", wait.to_string()))
            }
            Action::DeleteMachine(_, set) => {
                failures.insert(&*set.meta.name, ("True", "FailedDelete", wait.to_string()))
            }
            _ => None,
        };
        waits.push(wait);
    });
    draft.waits.extend(waits);
    failures
}

fn of_set(
    cx: &Context,
    group: &Group,
    failures: &HashMap<&str, Verdict>,
    waits: &[Wait],
) -> MachineSetStatus {
    let set = group.set;
    let machines = group.members.iter().map(|member| member.machine);
    let labels = group.goal.iter().flat_map(|goal| &goal.labels);
    let is_labelled = |machine: &&crate::model::Machine| {
        labels.clone().all(|(key, value)| machine.meta.labels.get(key) == Some(value))
    };
    // Any entry makes Gardener report an error.
    let failed = group.members.iter().filter(|it| !it.is_preserved_failure()).filter_map(
        |Member { machine, .. }| {
            Some(FailedMachine {
                last_operation: machine.failure.clone()?,
                name: machine.meta.name.clone(),
                provider_id: machine.provider_id.clone(),
                owner_ref: set.meta.name.clone(),
            })
        },
    );
    let invalid = group.goal.as_ref().err().map(|invalid| ("True", invalid.reason(), invalid.to_string()));
    let mut conditions = set.status.conditions.clone();
    let failure = invalid.or_else(|| failures.get(&*set.meta.name).cloned());
    for (kind, verdict) in
        [(Condition::REPLICA_FAILURE, failure), (Condition::FROZEN, frozen(waits, Some(&set.meta.name)))]
    {
        if let Some(condition) = put(&mut conditions, kind, verdict, cx.now) {
            // Gardener's schema has no such field on a set, and would drop it again after every write.
            condition.last_update_time = None;
        }
    }
    let count = |holds: fn(&&Member) -> bool| group.members.iter().filter(holds).count() as i32;
    MachineSetStatus {
        observed_generation: set.meta.generation,
        replicas: machines.len() as i32,
        fully_labeled_replicas: machines.clone().filter(is_labelled).count() as i32,
        ready_replicas: machines.clone().filter(|it| it.is_available() && it.is(&Phase::Running)).count()
            as i32,
        available_replicas: machines.clone().filter(|it| it.is_available()).count() as i32,
        preserved_failed_replicas: count(|member| member.is_preserved_failure()),
        auto_preserve_failed_machine_count: count(|member| member.is_auto_preserved()),
        failed_machines: failed.take(SHOWN_FAILURES).collect(),
        conditions,
        ..set.status.clone()
    }
}

fn frozen(waits: &[Wait], set: Option<&str>) -> Option<Verdict> {
    freeze::cause(waits, set).map(|cause| ("True", "OverShootingReplicaCount", cause.to_string()))
}

fn report_deployment<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    sets: &[MachineSetStatus],
    draft: &mut Draft<'a>,
) {
    let old = &deployment.status;
    let total = |count: fn(&MachineSetStatus) -> i32| sets.iter().map(count).sum::<i32>();
    let available = total(|set| set.available_replicas);
    let wanted =
        pool.groups.iter().map(|group| draft.replicas(group.set) as i32).fold(0, i32::saturating_add);
    let wanted = wanted.max(pool.goal().map_or(0, |goal| goal.replicas as i32));
    let preserved = total(|set| set.preserved_failed_replicas);
    let mut status = MachineDeploymentStatus {
        observed_generation: deployment.meta.generation,
        replicas: total(|set| set.replicas),
        updated_replicas: pool.renewed().count() as i32,
        ready_replicas: total(|set| set.ready_replicas),
        available_replicas: available,
        unavailable_replicas: (wanted - available).max(0),
        preserved_failed_replicas: preserved,
        collision_count: draft.collision_count.or(old.collision_count),
        failed_machines: sets
            .iter()
            .flat_map(|set| &set.failed_machines)
            .take(SHOWN_FAILURES)
            .cloned()
            .collect(),
        ..old.clone()
    };

    if let Some(goal) = pool.goal() {
        let verdict = match (available + preserved) as usize >= goal.floor() {
            true => ("True", "MinimumReplicasAvailable", "The pool has the machines that it needs."),
            false => ("False", "MinimumReplicasUnavailable", "The pool has too few available machines."),
        };
        put(
            &mut status.conditions,
            Condition::AVAILABLE,
            Some((verdict.0, verdict.1, verdict.2.into())),
            cx.now,
        );
    }
    if let Some(verdict) = progress::judge(cx, pool, deployment, &status, draft)
        && let Some(condition) =
            put(&mut status.conditions, Condition::PROGRESSING, Some(verdict.clone()), cx.now)
        && verdict.1 == progress::ADVANCED
    {
        condition.last_update_time = Some(Time(cx.now));
    }
    draft.deadline_runs = progress::deadline(pool, &status).is_some();

    let mut failures: Vec<_> = pool.groups.iter().zip(sets).collect();
    failures.sort_by_key(|(group, _)| !pool.is_current(group.set));
    let failure =
        failures.iter().find_map(|(_, set)| Condition::find(&set.conditions, Condition::REPLICA_FAILURE));
    let failure = failure.map(|it| ("True", it.reason.as_str(), it.message.clone()));
    put(&mut status.conditions, Condition::REPLICA_FAILURE, failure, cx.now);

    put(&mut status.conditions, Condition::FROZEN, frozen(&draft.waits, None), cx.now);

    let waiting = draft.waits.first().map(|first| ("True", first.reason(), describe(&draft.waits)));
    put(&mut status.conditions, Condition::WAITING, waiting, cx.now);

    if status != *old {
        let notes = notes(pool, deployment, &status, &draft.waits);
        draft.steps.push(Step { action: Action::ReportDeployment(deployment, Box::new(status)), notes });
    }
}

fn describe(waits: &[Wait]) -> String {
    let mut sentences: Vec<_> = waits.iter().take(SHOWN_WAITS).map(Wait::to_string).collect();
    sentences.extend((waits.len() > SHOWN_WAITS).then(|| format!("And {} more.", waits.len() - SHOWN_WAITS)));
    sentences.join(" ")
}

/// An event for each thing that the status says and did not say before.
fn notes<'a>(
    pool: &Pool,
    deployment: &'a Deployment,
    status: &MachineDeploymentStatus,
    waits: &[Wait],
) -> Vec<Note<'a>> {
    let old = &deployment.status.conditions;
    let mut notes = Vec::new();
    for wait in waits.iter().take(SHOWN_WAITS).filter(|wait| !deployment.shows_wait(&wait.to_string())) {
        // A halt has an event of its own.
        if matches!(wait, Wait::Halted { .. }) {
            continue;
        }
        let routine = !matches!(wait, Wait::WillBlock { .. });
        let note = Note::new(deployment, wait.reason(), wait.to_string());
        notes.push(Note { routine, warning: wait.needs_attention(), ..note });
    }
    if let Some(progressing) = Condition::find(&status.conditions, Condition::PROGRESSING)
        && differs(old, &status.conditions, Condition::PROGRESSING)
    {
        let invalid = pool.checked.as_ref().and_then(|checked| checked.as_ref().err()).map(|it| it.reason());
        let reason = invalid.or((progressing.reason == progress::TIMED_OUT).then_some(progress::TIMED_OUT));
        notes.extend(
            reason.map(|reason| Note::new(deployment, reason, progressing.message.clone()).warning()),
        );
    }
    notes
}

fn differs(old: &[Condition], new: &[Condition], kind: &str) -> bool {
    let message = |conditions| Condition::find(conditions, kind).map(|it: &Condition| it.message.clone());
    message(old) != message(new)
}

/// Sets or removes one condition. Its times move only when it does.
fn put<'c>(
    conditions: &'c mut Vec<Condition>,
    kind: &str,
    verdict: Option<(&str, &str, String)>,
    now: Timestamp,
) -> Option<&'c mut Condition> {
    let Some((status, reason, message)) = verdict else {
        conditions.retain(|condition| condition.kind != kind);
        return None;
    };
    if Condition::find(conditions, kind).is_none() {
        conditions.push(Condition { kind: kind.into(), ..Condition::default() });
    }
    let condition = conditions.iter_mut().find(|condition| condition.kind == kind)?;
    if condition.status != status {
        condition.last_transition_time = Some(Time(now));
    }
    if (&*condition.status, &*condition.reason, &condition.message) != (status, reason, &message) {
        condition.last_update_time = Some(Time(now));
        (condition.status, condition.reason, condition.message) = (status.into(), reason.into(), message);
    }
    Some(condition)
}
