//! Every decision. [`plan`] is a pure function: the same snapshot and time give the same plan.

mod action;
mod autoscaler;
mod blockers;
mod capacity;
mod draft;
mod fence;
mod goal;
mod moves;
mod ownership;
mod pool;
mod record;
mod revisions;
mod rollback;
mod rolling;
mod room;
mod settings;
mod snapshot;
mod status;
mod steering;
mod traffic;
mod victims;
mod wait;
mod workloads;

use jiff::Timestamp;

pub use action::{Action, Attempt, Edit, Lane, NewSet, Note, Step, Target};
use draft::Draft;
pub use goal::{Goal, Invalid, Strategy};
pub use pool::{Group, Member, Pool};
use snapshot::Context;
pub use snapshot::{Options, Refusal, Refusals, Snapshot, Steering};
pub use traffic::{Route, Traffic};
pub use wait::{Hindrance, Wait, first_few};
pub use workloads::Workloads;

use crate::model::{Deployment, Record};

pub struct PoolPlan<'a> {
    pub pool: Pool<'a>,
    pub steps: Vec<Step<'a>>,
    /// What it waits for, the most pressing first.
    pub waits: Vec<Wait>,
    /// The rollout under way.
    pub record: Option<Record>,
    /// Whether the passing of time alone can change this plan.
    pub is_timed: bool,
    /// Whether pods and disruption budgets must be watched for it.
    pub needs_workloads: bool,
    /// Whether a change to them is worth a pass of its own. If not, the next timed one sees it.
    pub follows_workloads: bool,
}

/// The control cluster's caches must be live: a machine that is missing from them counts as gone.
pub fn plan<'a>(snapshot: &Snapshot<'a>, now: Timestamp) -> Vec<PoolPlan<'a>> {
    let cx = Context::new(snapshot, now);
    pool::assemble(snapshot).into_iter().map(|pool| plan_pool(&cx, pool)).collect()
}

/// The rules, in their order.
fn plan_pool<'a>(cx: &Context<'a>, pool: Pool<'a>) -> PoolPlan<'a> {
    let mut draft = Draft::default();
    ownership::tend(&pool, &mut draft);
    match pool.deployment {
        _ if draft.unsettled => {}
        Some(deployment) if deployment.meta.is_deleting() => {}
        Some(deployment) => plan_deployment(cx, &pool, deployment, &mut draft),
        None => capacity::keep_lone_set(&pool, &mut draft),
    }
    if !pool.is_left_alone() {
        settings::pass_on(&pool, &mut draft);
    }
    steering::mark(cx, &pool, &mut draft);
    blockers::explain_drains(cx, &pool, &mut draft);
    record::store(cx, &pool, &mut draft);
    status::report(cx, &pool, &mut draft);

    let is_moving = draft.record.is_some() && pool.goal().is_some_and(|goal| !goal.paused);
    let first_drain = pool.members().filter_map(|member| member.machine.meta.deleted).min();
    // A short drain outside a rollout is not worth a list of every pod.
    let has_drain_to_explain =
        first_drain.is_some_and(|since| pool.is_rolling() || cx.since(since) >= blockers::SLOW_DRAIN);
    PoolPlan {
        is_timed: is_moving || first_drain.is_some() || draft.deadline_runs,
        needs_workloads: is_moving || has_drain_to_explain,
        follows_workloads: draft.moves_pods || draft.fence || (is_moving && !pool.is_rolling()),
        record: draft.record.take(),
        waits: std::mem::take(&mut draft.waits),
        steps: draft.into_steps(),
        pool,
    }
}

fn plan_deployment<'a>(cx: &Context<'a>, pool: &Pool<'a>, deployment: &'a Deployment, draft: &mut Draft<'a>) {
    if pool.is_left_alone() || rollback::consume(cx, pool, deployment, draft) {
        return;
    }
    draft.record = record::open(cx, pool);
    let Some(goal) = pool.goal() else { return capacity::heal(pool, draft) };
    match pool.current() {
        Some(current) => revisions::update_current(pool, deployment, goal, current, draft),
        None if goal.paused => {}
        None => revisions::create_current(cx, pool, deployment, goal, draft),
    }
    capacity::keep(cx, pool, deployment, goal, draft);
    revisions::prune(pool, goal, draft);
}
