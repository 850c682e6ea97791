//! Which steps of the plans go out now. All pools draw on one rate limit, so each gets a share of the queue.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::ledger::{Busy, Ledger};
use crate::plan::{Action, Attempt, BATCH, Lane, PoolPlan, Step};

/// The writes that all lanes together may have open.
const QUEUE: usize = 500;
/// Enough for a deployment and the two sets of its rollout.
const LEAST_SHARE: usize = 3;

pub struct Dispatch<'l> {
    ledger: &'l Ledger,
    busy: Busy<'l>,
    /// The writes that one lane may have open.
    share: usize,
    now: Timestamp,
    /// When the first step that must rest may go.
    pub wake_at: Option<Timestamp>,
}

impl<'l> Dispatch<'l> {
    pub fn new(ledger: &'l Ledger, plans: &[PoolPlan], now: Timestamp) -> Self {
        let may_go = |step: &Step| ledger.not_before(&step.action, &step.action.attempt()) <= Some(now);
        let lanes = plans.iter().map(|plan| lanes(plan, may_go).len()).sum::<usize>();
        let share = (QUEUE / lanes.max(1)).clamp(LEAST_SHARE, BATCH);
        Self { ledger, busy: ledger.busy(), share, now, wake_at: None }
    }

    pub fn ready<'p, 'a>(&mut self, plan: &'p PoolPlan<'a>) -> Vec<&'p Step<'a>> {
        let mut turns: BTreeMap<_, _> =
            lanes(plan, |_| true).into_iter().map(|it| (it, self.turn(plan, it))).collect();
        let is_ready = |step: &&Step| {
            turns.get_mut(&step.action.lane()).is_some_and(|turn| self.admit(&step.action, turn))
        };
        plan.steps.iter().filter(is_ready).collect()
    }

    /// A lane waits for its open writes, since the plan was made without them. Machines need not, if the plan
    /// asks for each of those writes again: it has then counted them.
    fn turn(&self, plan: &PoolPlan, lane: Lane) -> Turn {
        let open = self.busy.in_lane(plan.pool.uid(), lane);
        let mut repeated: BTreeMap<Attempt, usize> = BTreeMap::new();
        open.iter().for_each(|attempt| *repeated.entry((*attempt).clone()).or_default() += 1);
        let mut unmatched = repeated.clone();
        if !open.is_empty() && matches!(lane, Lane::Creates | Lane::Deletes) {
            for step in plan.steps.iter().filter(|step| step.action.lane() == lane) {
                take_one(&mut unmatched, &step.action.attempt());
            }
        }
        let goes_on = unmatched.values().all(|count| *count == 0);
        let room = if goes_on { self.share.saturating_sub(open.len()) } else { 0 };
        Turn { room, tried: repeated.keys().cloned().collect(), repeated }
    }

    fn admit(&mut self, action: &Action, turn: &mut Turn) -> bool {
        if turn.room == 0 {
            return false;
        }
        let attempt = action.attempt();
        if take_one(&mut turn.repeated, &attempt) {
            return false;
        }
        if let Some(later) = self.ledger.not_before(action, &attempt).filter(|time| *time > self.now) {
            self.wake_at = Some(self.wake_at.map_or(later, |time| time.min(later)));
            return false;
        }
        // After a refusal one create goes ahead of the rest, to see whether it is over.
        let is_ready = self.busy.claim(action, &attempt)
            && (!self.ledger.refusals.contains_key(&attempt) || turn.tried.insert(attempt));
        turn.room -= usize::from(is_ready);
        is_ready
    }
}

/// One lane of one pool, in one pass.
struct Turn {
    room: usize,
    /// The steps that are on their way already.
    repeated: BTreeMap<Attempt, usize>,
    tried: BTreeSet<Attempt>,
}

/// Those that have a step which `counts`.
fn lanes(plan: &PoolPlan, counts: impl Fn(&Step) -> bool) -> BTreeSet<Lane> {
    let runs = plan.steps.chunk_by(|a, b| a.action.lane() == b.action.lane());
    runs.filter(|run| run.iter().any(&counts)).map(|run| run[0].action.lane()).collect()
}

fn take_one(counts: &mut BTreeMap<Attempt, usize>, attempt: &Attempt) -> bool {
    counts.get_mut(attempt).filter(|count| **count > 0).map(|count| *count -= 1).is_some()
}
