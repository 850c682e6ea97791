//! Every decision. [`plan`] is a pure function: the same snapshot and time give the same plan.

mod action;
mod assemble;
mod autoscaler;
mod blockers;
mod canary;
mod capacity;
mod conditions;
mod draft;
mod failures;
mod fence;
mod forced;
mod freeze;
mod gate;
mod goal;
mod halt;
mod in_place;
mod moves;
mod ownership;
mod policy;
mod pool;
mod preserve;
pub mod progress;
mod record;
mod restore;
mod revisions;
mod rollback;
mod rolling;
mod room;
mod settings;
mod snapshot;
mod stand_ins;
mod status;
mod steering;
mod traffic;
mod turns;
mod victims;
mod wait;
mod window;
mod workloads;

use jiff::{SignedDuration, Timestamp};

pub use action::{Action, Attempt, Edit, Lane, NewSet, Note, Step, Target};
pub use canary::limit as canary_limit;
use draft::Draft;
pub use goal::{Goal, Invalid, Strategy};
pub use halt::rolled_back_from;
pub use in_place::Progress;
pub use policy::{Effective, Source};
pub use pool::{Group, Member, Pool};
use snapshot::Context;
pub use snapshot::{Options, Refusal, Refusals, Snapshot};
pub use traffic::{Route, Traffic};
pub use wait::{Hindrance, Wait, first_few};
pub use workloads::Workloads;

pub use crate::api::Steering;
use crate::model::{Deployment, Record};

/// The most writes that one lane of a pool has open.
pub const BATCH: usize = 100;
/// How often a pool that waits on the clock is looked at.
const TICK: SignedDuration = SignedDuration::from_secs(2);

pub struct PoolPlan<'a> {
    pub pool: Pool<'a>,
    pub steps: Vec<Step<'a>>,
    /// What it waits for, the most pressing first.
    pub waits: Vec<Wait>,
    /// The rollout under way.
    pub record: Option<Record>,
    /// When the passing of time alone may have changed this plan.
    pub wake_at: Option<Timestamp>,
    /// Whether pods and disruption budgets must be watched for it.
    pub needs_workloads: bool,
    /// Whether a change to them is worth a pass of its own. If not, the next timed one sees it.
    pub follows_workloads: bool,
}

/// The control cluster's caches must be live: a machine that is missing from them counts as gone.
pub fn plan<'a>(snapshot: &Snapshot<'a>, now: Timestamp) -> Vec<PoolPlan<'a>> {
    let cx = Context::new(snapshot, now);
    let mut pools = assemble::pools(snapshot);
    for pool in &mut pools {
        conditions::apply(pool);
        preserve::apply(&cx, pool);
    }
    turns::decide(&cx, &mut pools);
    pools.into_iter().map(|pool| plan_pool(&cx, pool)).collect()
}

/// The rules, in their order.
fn plan_pool<'a>(cx: &Context<'a>, pool: Pool<'a>) -> PoolPlan<'a> {
    let mut draft = Draft::new(record::open(cx, &pool));
    match restore::waits_until(cx, &pool) {
        Some(until) => (draft.unsettled, draft.wake_at) = (true, Some(until)),
        None => ownership::tend(cx, &pool, &mut draft),
    }
    match pool.deployment {
        _ if draft.unsettled => {}
        Some(deployment) if deployment.meta.is_deleting() => {}
        Some(deployment) => plan_deployment(cx, &pool, deployment, &mut draft),
        None => capacity::keep_lone_set(cx, &pool, &mut draft),
    }
    in_place::finish(&pool, &mut draft);
    preserve::annotate(cx, &pool, &mut draft);
    freeze::label(&pool, &mut draft);
    settings::pass_on(&pool, &mut draft);
    stand_ins::finish(cx, &pool, &mut draft);
    steering::mark(cx, &pool, &mut draft);
    blockers::explain_drains(cx, &pool, &mut draft);
    blockers::explain_updates(cx, &pool, &mut draft);
    record::store(cx, &pool, &mut draft);
    status::report(cx, &pool, &mut draft);

    // A halted rollout watches for its pods to recover.
    let is_moving = draft.record.is_some()
        && pool.goal().is_some()
        && matches!(pool.hold, None | Some(Wait::Halted { .. }));
    let has_released =
        pool.groups.iter().any(|group| group.set.record.as_ref().is_some_and(|it| it.has_released));
    let first_drain = pool.members().filter_map(|member| member.machine.meta.deleted).min();
    // A short drain outside a rollout is not worth a list of every pod.
    let has_drain_to_explain =
        first_drain.is_some_and(|since| pool.is_rolling() || cx.since(since) >= blockers::SLOW_DRAIN);
    let is_timed = is_moving || has_released || first_drain.is_some() || draft.deadline_runs;
    match pool.hold {
        _ if is_timed => draft.wake_by(cx.now + TICK),
        Some(Wait::OutsideWindow { opens }) => draft.wake_by(opens),
        _ => {}
    }
    PoolPlan {
        wake_at: draft.wake_at,
        needs_workloads: is_moving || has_released || has_drain_to_explain,
        follows_workloads: draft.follows_pods || draft.fence || (is_moving && !pool.is_rolling()),
        record: draft.record.take(),
        waits: std::mem::take(&mut draft.waits),
        steps: draft.into_steps(),
        pool,
    }
}

fn plan_deployment<'a>(cx: &Context<'a>, pool: &Pool<'a>, deployment: &'a Deployment, draft: &mut Draft<'a>) {
    if rollback::consume(cx, pool, deployment, draft) {
        return;
    }
    let Some(goal) = pool.goal() else { return capacity::heal(cx, pool, draft) };
    match pool.current() {
        Some(current) => revisions::update_current(pool, deployment, goal, current, draft),
        // A pool that waits for its turn has its set already, so that its nodes are tainted from the start.
        None if !matches!(pool.hold, None | Some(Wait::Queued { .. })) => {}
        None => revisions::create_current(cx, pool, deployment, goal, draft),
    }
    let gate = gate::judge(cx, pool);
    failures::count(cx, pool, draft);
    forced::time(cx, pool, draft);
    if goal.is_in_place() {
        in_place::aim(cx, pool, draft);
        in_place::review(cx, pool, deployment, goal, draft);
    }
    halt::review(cx, pool, deployment, goal, &gate, draft);
    if draft.unsettled {
        return;
    }
    canary::soak(cx, pool, goal, &gate, draft);
    capacity::keep(cx, pool, deployment, goal, gate, draft);
    revisions::prune(cx, pool, deployment, goal, draft);
}
