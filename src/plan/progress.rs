//! The Progressing condition. Gardener and the autoscaler act on it, and it holds the progress deadline's clock.

use jiff::{SignedDuration, Timestamp};

use super::status::Verdict;
use super::{Context, Draft, Pool, Wait};
use crate::api::{Condition, MachineDeploymentStatus, keys};
use crate::model::{Deployment, Kind, Set};

pub const ADVANCED: &str = "MachineSetUpdated";
const COMPLETE: &str = "NewMachineSetAvailable";
pub const PAUSED: &str = "DeploymentPaused";
pub const TIMED_OUT: &str = "ProgressDeadlineExceeded";
pub const HALTED: &str = "RolloutHalted";
pub const UPDATE_FAILED: &str = "InPlaceUpdateFailed";
pub const WAITING: &str = "RolloutWaiting";
const CREATE_ERROR: &str = "MachineSetCreateError";

/// `None` leaves the Progressing condition as it is.
pub(super) fn judge(
    cx: &Context,
    pool: &Pool,
    deployment: &Deployment,
    new: &MachineDeploymentStatus,
    draft: &Draft,
) -> Option<Verdict> {
    let goal = match pool.checked.as_ref()? {
        Ok(goal) => goal,
        Err(invalid) => return Some(("False", invalid.reason(), invalid.to_string())),
    };
    if goal.paused {
        return Some(("Unknown", PAUSED, "The deployment is paused.".into()));
    }
    if draft.waits.iter().any(|wait| matches!(wait, Wait::UpdatesFailed { stopped: true, .. })) {
        return Some((
            "False",
            UPDATE_FAILED,
            "Updates have failed. The Waiting condition names the nodes.".into(),
        ));
    }
    let is_brief = |wait: &Wait| matches!(wait, Wait::Queued { .. } | Wait::Soaking { .. });
    let held = draft.waits.iter().find(|wait| wait.is_deliberate() && pool.halt().is_none());
    match &pool.hold {
        Some(wait @ Wait::BadPolicy { .. }) => return Some(("False", wait.reason(), wait.to_string())),
        // The autoscaler knows this reason, and goes on scaling down. No deadline runs under it.
        _ if held.is_some_and(|wait| !is_brief(wait)) => {
            return Some(("Unknown", PAUSED, "The rollout is held. The Waiting condition says why.".into()));
        }
        _ => {}
    }
    let Some(current) = pool.current() else {
        let is_creation =
            |wait: &&Wait| matches!(wait, Wait::Refused { attempt, .. } if attempt.kind == Kind::Set);
        return match draft.waits.iter().find(is_creation) {
            Some(refused) => Some(("False", CREATE_ERROR, refused.to_string())),
            None if deployment.meta.is_deleting() => None,
            None => Some(("True", "NewMachineSetCreated", "Creating a machine set.".into())),
        };
    };
    let name = quoted(current.set);
    let old = &deployment.status;
    let before = Condition::find(&old.conditions, Condition::PROGRESSING);
    let same = before.filter(|before| before.message.contains(&name));
    let is_overdue = deadline(pool, old).is_some_and(|deadline| cx.now > deadline);
    let has_advanced = new.updated_replicas > old.updated_replicas
        || new.ready_replicas > old.ready_replicas
        || new.available_replicas > old.available_replicas
        || new.replicas - new.updated_replicas < old.replicas - old.updated_replicas;
    // Scaling and healing are no rollout. The autoscaler stops scaling down when this condition says otherwise.
    let was_complete = same.is_some_and(|same| same.reason == COMPLETE) && !pool.is_rolling();
    Some(if pool.is_complete() || was_complete {
        ("True", COMPLETE, format!("Machine set {name} has rolled out."))
    } else if held.is_some() {
        // Gardener calls a pool unhealthy under any other status. No deadline runs under this reason.
        ("True", WAITING, format!("The rollout to machine set {name} waits. The Waiting condition says why."))
    } else if pool.halt().is_some() && !is_overdue && same.is_none_or(|same| same.reason != TIMED_OUT) {
        ("False", HALTED, format!("The rollout to machine set {name} has halted."))
    } else if before.is_some_and(|it| {
        [PAUSED, UPDATE_FAILED].contains(&&*it.reason)
            || (it.reason == HALTED && same.is_some() && !is_overdue)
    }) {
        ("Unknown", "DeploymentResumed", format!("Resumed the rollout to machine set {name}."))
    } else if same.is_none_or(|same| same.reason == COMPLETE) {
        match current.set.meta.annotations.contains_key(keys::REVISION_HISTORY) {
            true => ("True", "FoundNewMachineSet", format!("Returning to machine set {name}.")),
            false => ("True", "NewMachineSetCreated", format!("Created machine set {name}.")),
        }
    } else if (has_advanced || same.is_some_and(|same| same.reason == WAITING)) && pool.halt().is_none() {
        ("True", ADVANCED, format!("Machine set {name} is rolling out."))
    } else if is_overdue {
        ("False", TIMED_OUT, format!("Machine set {name} made no progress within progressDeadlineSeconds."))
    } else {
        return None;
    })
}

/// When a rollout that makes no more progress has timed out.
pub(super) fn deadline(pool: &Pool, status: &MachineDeploymentStatus) -> Option<Timestamp> {
    let seconds = pool.goal()?.progress_deadline_seconds?;
    let progressing = Condition::find(&status.conditions, Condition::PROGRESSING)?;
    let runs = ![COMPLETE, PAUSED, TIMED_OUT, UPDATE_FAILED, WAITING].contains(&progressing.reason.as_str());
    progressing
        .last_update_time
        .as_ref()
        .filter(|_| runs)?
        .0
        .checked_add(SignedDuration::from_secs(seconds as i64))
        .ok()
}

/// Since when the stored status has said that the pool is paused, or has rolled out its current set.
pub(super) fn at_rest_since(pool: &Pool, deployment: &Deployment) -> Option<Timestamp> {
    let progressing = deployment.condition(Condition::PROGRESSING)?;
    let is_current = pool.current().is_some_and(|it| progressing.message.contains(&quoted(it.set)));
    let is_at_rest =
        progressing.reason == PAUSED && pool.goal()?.paused || (progressing.reason == COMPLETE && is_current);
    progressing.last_update_time.as_ref().filter(|_| is_at_rest).map(|time| time.0)
}

pub(super) fn last_progress(deployment: &Deployment) -> Option<Timestamp> {
    let progressing = deployment.condition(Condition::PROGRESSING)?;
    Some(progressing.last_update_time.as_ref().filter(|_| progressing.status != "False")?.0)
}

/// The name in the message is how a later pass knows which rollout the condition is about.
fn quoted(set: &Set) -> String {
    format!("{:?}", set.meta.name)
}
