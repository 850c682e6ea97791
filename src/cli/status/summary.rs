//! What `status` says of a pool. `-o json` prints these types, so their fields are an interface.

use jiff::Timestamp;
use serde::Serialize;

use crate::api::{Condition, Phase, keys};
use crate::model::{Counts, Deployment};
use crate::plan::{Invalid, Member, PoolPlan, Progress, Wait, progress, rolled_back_from};
use crate::provider::hosts;

#[derive(Default, PartialEq, Serialize)]
pub struct Status {
    pub pools: Vec<Summary>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub names_namespaces: bool,
}

#[serde_with::skip_serializing_none]
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub namespace: String,
    pub name: String,
    pub state: State,
    pub replicas: usize,
    /// Of the current revision, and available.
    pub updated: usize,
    pub available: usize,
    pub seconds_left: Option<i64>,
    /// Newest first: the current one, and those that have machines.
    pub revisions: Vec<Revision>,
    pub machines: Vec<Machine>,
    pub pods: Option<Counts>,
    pub waiting: Vec<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    /// The controller has not taken up the latest change.
    Pending,
    Rolling,
    Scaling,
    Paused,
    /// By a window, another pool or a soak time.
    Held,
    /// Its policy has switched rolling off.
    Outdated,
    Deleting,
    Failed,
    Complete,
}

#[derive(PartialEq, Serialize)]
pub struct Revision {
    pub revision: u64,
    pub class: String,
    pub current: bool,
    pub machines: usize,
    pub available: usize,
}

#[derive(PartialEq, Serialize)]
pub struct Machine {
    pub name: String,
    pub node: Option<String>,
    pub revision: u64,
    pub state: Stage,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    New,
    Booting,
    Updating,
    Draining,
    Tainted,
    Old,
    Unhealthy,
    Failed,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reason {
    pub reason: String,
    pub message: String,
    pub needs_attention: bool,
}

impl From<&Wait> for Reason {
    fn from(wait: &Wait) -> Self {
        Self {
            reason: wait.reason().into(),
            message: wait.to_string(),
            needs_attention: wait.needs_attention(),
        }
    }
}

impl From<&Invalid> for Reason {
    fn from(invalid: &Invalid) -> Self {
        Self { reason: invalid.reason().into(), message: invalid.to_string(), needs_attention: true }
    }
}

impl Reason {
    fn stored(condition: &Condition, needs_attention: bool) -> Self {
        Self { reason: condition.reason.clone(), message: condition.message.clone(), needs_attention }
    }
}

/// How far the planner, run here, can stand in for the controller.
#[derive(Clone, Copy)]
pub struct Sight {
    pub is_attended: bool,
    pub knows_policies: bool,
    pub sees_nodes: bool,
}

impl Sight {
    /// A policy's edit raises no generation, so what is stored may be stale. It counts only for want of better.
    fn hearsay<'a>(self, deployment: &'a Deployment, wait: &Wait) -> Option<&'a Condition> {
        let stored = deployment.condition(Condition::WAITING);
        stored.filter(|it| !self.knows_policies && it.reason == wait.reason())
    }
}

/// Until this is over, the stored status is about an earlier spec. An annotation raises no generation.
pub fn is_pending(deployment: &Deployment) -> bool {
    deployment.status.observed_generation < deployment.meta.generation
        || [keys::ROLLBACK_TO, keys::RESUME].iter().any(|key| deployment.meta.annotations.contains_key(*key))
        || deployment.spec.as_ref().is_ok_and(|spec| spec.rollback_to.is_some())
}

impl Summary {
    pub fn of(plan: &PoolPlan, sight: Sight, now: Timestamp) -> Option<Self> {
        let (pool, deployment) = (&plan.pool, plan.pool.deployment?);
        let failure = failure(plan, deployment, sight);
        let unclaimed = unclaimed(deployment);
        let is_switched_off =
            pool.hold == Some(Wait::SwitchedOff) || sight.hearsay(deployment, &Wait::SwitchedOff).is_some();
        let is_held = pool.hold.as_ref().is_some_and(Wait::is_deliberate)
            || deployment
                .condition(Condition::PROGRESSING)
                .is_some_and(|it| [progress::PAUSED, progress::WAITING].contains(&&*it.reason));
        let state = match pool.goal() {
            _ if deployment.meta.is_deleting() => State::Deleting,
            _ if is_pending(deployment) => State::Pending,
            _ if failure.is_some() => State::Failed,
            _ if unclaimed.is_some() => State::Scaling,
            _ if pool.is_complete() => State::Complete,
            Some(goal) if goal.paused => State::Paused,
            _ if is_switched_off => State::Outdated,
            _ if is_held => State::Held,
            _ if pool.is_outdated() => State::Rolling,
            _ => State::Scaling,
        };
        let mut waits = waits(plan, deployment, sight.is_attended);
        waits.retain(|wait| failure.as_ref().is_none_or(|it| it.reason != wait.reason));
        let waiting: Vec<_> = match state {
            State::Complete => Vec::new(),
            _ => failure.or(unclaimed).into_iter().chain(waits).collect(),
        };
        let is_moving =
            state == State::Rolling && sight.is_attended && !waiting.iter().any(|it| it.needs_attention);

        let serving = |members: &[Member]| members.iter().filter(|member| member.serves).count();
        let groups =
            pool.groups.iter().filter(|group| pool.is_current(group.set) || !group.members.is_empty());
        let mut revisions: Vec<_> = groups
            .map(|group| Revision {
                revision: group.set.revision,
                class: group.set.class_name().into(),
                current: pool.is_current(group.set),
                machines: group.members.len(),
                available: serving(&group.members),
            })
            .collect();
        revisions.sort_by_key(|it| std::cmp::Reverse((it.current, it.revision)));
        let machine = |member: &Member| Machine {
            name: member.name().into(),
            node: member.machine.node_name().map(String::from),
            revision: member.set.revision,
            state: stage(member),
        };
        let replicas = deployment.spec.as_ref().ok().and_then(|spec| spec.replicas?.try_into().ok());
        Some(Self {
            namespace: deployment.meta.namespace.clone(),
            name: deployment.meta.name.clone(),
            state,
            replicas: replicas.unwrap_or(0),
            updated: pool.renewed_and_serving().count(),
            available: revisions.iter().map(|it| it.available).sum(),
            seconds_left: seconds_left(plan, now).filter(|_| is_moving),
            revisions,
            machines: pool.members().map(machine).collect(),
            pods: plan.record.as_ref().map(|record| record.counts).filter(|counts| counts.evictions > 0),
            waiting,
        })
    }
}

/// With no size, a pool of hosts would pass for complete before it has any.
fn unclaimed(deployment: &Deployment) -> Option<Reason> {
    let has_no_size = deployment.spec.as_ref().is_ok_and(|spec| spec.replicas.is_none());
    (has_no_size && hosts::selector_of(deployment).is_some()).then(|| Reason {
        reason: "NoHosts".into(),
        message: "Waiting for the hosts provider to count the nodes. If this lasts, check that it runs and that the \
                  class has `provider: hosts`."
            .into(),
        needs_attention: false,
    })
}

fn failure(PoolPlan { pool, waits, .. }: &PoolPlan, deployment: &Deployment, sight: Sight) -> Option<Reason> {
    if let Some(Err(message)) = hosts::selector_of(deployment) {
        return Some(Reason { reason: "PoolRefused".into(), message, needs_attention: true });
    }
    if let Some(Err(invalid)) = &pool.checked {
        return Some(invalid.into());
    }
    let bad_policy = Wait::BadPolicy { cause: pool.policy.error.clone().unwrap_or_default() };
    if pool.policy.error.is_some() {
        return Some((&bad_policy).into());
    }
    if is_pending(deployment) {
        return None;
    }
    if let Some(stored) = sight.hearsay(deployment, &bad_policy) {
        return Some(Reason::stored(stored, true));
    }
    if let Some(halt) = pool.halt() {
        return Some(Reason::from(&Wait::from(halt)));
    }
    if let Some(revision) = rolled_back_from(pool) {
        let message = format!(
            "Revision {revision} has failed and was rolled back. Change the template, or run `landfall resume` \
             to accept the rollback."
        );
        return Some(Reason { reason: "AutomaticRollback".into(), message, needs_attention: true });
    }
    // A retry raises no generation, and a rollback's set may have yet to show, so both must say it.
    let stored =
        deployment.condition(Condition::PROGRESSING).filter(|it| it.reason == progress::UPDATE_FAILED);
    if sight.sees_nodes && (stored.is_some() || !sight.is_attended) {
        let stop = waits.iter().find(|wait| matches!(wait, Wait::UpdatesFailed { stopped: true, .. }));
        if stop.is_some() || stored.is_some() {
            return stop.map(Reason::from);
        }
    }
    // The condition outlasts these two by a moment, and both have been ruled out.
    let stored = deployment
        .condition(Condition::PROGRESSING)
        .filter(|it| ![bad_policy.reason(), progress::HALTED].contains(&&*it.reason))?;
    (stored.status == "False" && !pool.is_complete()).then(|| Reason::stored(stored, true))
}

/// The controller's word counts while it acts: it knows its flags, its refused writes and its evictions.
fn waits(plan: &PoolPlan, deployment: &Deployment, is_attended: bool) -> Vec<Reason> {
    let stored = deployment.condition(Condition::WAITING);
    let Some(stored) = stored.filter(|_| is_attended && !is_pending(deployment)) else {
        // These are about the controller's own caches and writes.
        let own = plan
            .waits
            .iter()
            .filter(|wait| !matches!(wait, Wait::Loading | Wait::Steering | Wait::Moving { .. }));
        return own.map(Reason::from).collect();
    };
    // The condition runs its sentences together. Those that the planner also has get a line each.
    let mut reasons: Vec<_> = plan.waits.iter().map(Reason::from).collect();
    reasons.retain(|it| stored.message.contains(&it.message));
    let rest = reasons.iter().fold(stored.message.clone(), |rest, it| rest.replace(&it.message, ""));
    if let rest @ [_, ..] = &rest.split_whitespace().collect::<Vec<_>>()[..] {
        // The condition's reason is that of its first sentence.
        let leads = !reasons.iter().any(|it| stored.message.starts_with(&it.message));
        let is_alarming = plan.waits.iter().any(|it| it.reason() == stored.reason && it.needs_attention());
        let rest = Reason { message: rest.join(" "), ..Reason::stored(stored, leads && is_alarming) };
        reasons.insert(if leads { 0 } else { reasons.len() }, rest);
    }
    reasons
}

fn stage(member: &Member) -> Stage {
    match member.machine.phase {
        _ if member.is_leaving() => Stage::Draining,
        _ if let Some(progress) = member.progress() => match progress {
            Progress::Draining => Stage::Draining,
            Progress::Updating | Progress::Succeeded => Stage::Updating,
            Progress::Failed => Stage::Failed,
        },
        // For when the nodes cannot be read.
        Some(Phase::InPlaceUpdating | Phase::InPlaceUpdateSuccessful) => Stage::Updating,
        Some(Phase::InPlaceUpdateFailed) => Stage::Failed,
        None | Some(Phase::Pending) => Stage::Booting,
        _ if !member.serves => Stage::Unhealthy,
        _ if member.is_new() => Stage::New,
        _ if member.node.is_some_and(|node| node.marks.soft_taint || node.marks.fence) => Stage::Tainted,
        _ => Stage::Old,
    }
}

/// At the pace of this rollout so far. A replacement is half done when its machine serves, and whole when
/// the old one is gone.
fn seconds_left(PoolPlan { pool, record, .. }: &PoolPlan, now: Timestamp) -> Option<i64> {
    let (started, goal, current) = (record.as_ref()?.started, pool.goal()?, pool.current()?);
    let serving = current.members.iter().filter(|member| member.serves);
    // A set that is returned to has machines from before.
    let made = serving.clone().filter(|member| member.machine.meta.created >= started).count();
    let missing = goal.replicas.saturating_sub(serving.count());
    let old = pool.outdated().count();
    let done = made + (made + missing).saturating_sub(old);
    (made > 0).then(|| now.duration_since(started).as_secs() * (missing + old) as i64 / done as i64)
}
