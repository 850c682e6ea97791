//! Moving pods ahead: emptying the next victims while their replacements boot, each pod the moment that its
//! budget allows. A victim is not cordoned for it, so it stays available and survives a rollback.

use ahash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::gate::CANARIES;
use super::rolling::Queue;
use super::room::{Room, Source};
use super::traffic::PATIENCE;
use super::workloads::Workloads;
use super::{Action, BATCH, Context, Draft, Goal, Hindrance, Member, Pool, Steering, Strategy, Wait};
use crate::api::keys;
use crate::model::{Marks, OwnerKind, Pod, Taint};

/// How many machines past the next wave, in the whole cluster, one pass searches for pods whose budget is idle.
const FAR_SIGHT: usize = 250;

pub struct Mover<'c, 'a> {
    cx: &'c Context<'a>,
    workloads: &'c Workloads<'a>,
    pool: &'a str,
    wave: usize,
    surge: usize,
    room: Room<'a>,
    /// What keeps a replacement off old nodes.
    steering: Taint,
    /// Pods that are down or about to be, and how many may be.
    in_motion: usize,
    limit: usize,
    /// The owners that have a pod on its way to being ready, and whether landfall has sent one.
    arriving: HashMap<&'a str, bool>,
    /// The evictions of this pass.
    sent: usize,
    far_sight: usize,
    /// The due machines whose deletion waits for their moves.
    held: Vec<String>,
}

/// What became of one pod in this pass.
#[derive(PartialEq)]
enum Turn {
    Evicted,
    /// Its budget is busy with another pod, and is expected to free up.
    Queued,
    Stays,
}

impl<'c, 'a> Mover<'c, 'a> {
    /// `None` unless pods can be steered to new nodes.
    pub fn new(cx: &'c Context<'a>, pool: &Pool<'a>, goal: &Goal, draft: &mut Draft<'a>) -> Option<Self> {
        let rules = &pool.policy.rules;
        let steering_works = match rules.steering {
            Steering::Off => false,
            Steering::Prefer | Steering::Fence => draft.fence || cx.soft_taint_steers(),
        };
        if !rules.move_ahead || !steering_works || goal.strategy == Strategy::Recreate || !pool.drains() {
            return None;
        }
        let workloads = cx.workloads()?;
        let mut mover = Self {
            cx,
            workloads,
            pool: pool.uid(),
            wave: goal.wave(),
            surge: goal.surge,
            room: Room::new(workloads, pool, draft.fence),
            steering: if draft.fence { Marks::fence() } else { Marks::soft_taint() },
            in_motion: cx.asked(pool.uid()).count(),
            limit: wave_load(workloads, pool, goal, draft.record.as_ref()?.started),
            arriving: HashMap::default(),
            sent: 0,
            far_sight: (FAR_SIGHT * goal.replicas).div_ceil(cx.caches.nodes.iter().len().max(1)),
            held: Vec::new(),
        };
        for travelling in cx.traffic.moves(pool.uid()) {
            mover.in_motion += 1;
            if let Some(owner) = &travelling.pod.shape.owner
                && cx.since(travelling.since) < PATIENCE
                && !travelling.is_stranded
            {
                *mover.arriving.entry(&owner.uid).or_default() |= travelling.was_asked;
            }
            if !travelling.has_landed {
                mover.room.book(&travelling.pod, Source::Closed);
            }
        }
        let is_drained = |it: &&Member| it.is_drained() || (!draft.spares(it) && !it.machine.is_host());
        for draining in pool.outdated().filter(is_drained).collect::<Vec<_>>() {
            mover.hand_over(draining, draft);
        }
        Some(mover)
    }

    /// Works on a machine that may be deleted now, and returns whether to delete it.
    pub fn clear(&mut self, victim: &Member<'a>, draft: &mut Draft<'a>) -> bool {
        let pods = self.workloads.residents(victim);
        // The provider evicts a pod without a budget at once, but sleeps after each refusal.
        let (budgeted, free): (Vec<_>, Vec<_>) =
            pods.clone().partition(|pod| self.workloads.budget(pod).is_some());
        let is_crowded = self.is_crowded(pods.clone().count()) || self.holds_last_replicas(pods);
        let turns = budgeted.iter().filter(|_| victim.serves).map(|pod| self.offer(pod, Source::Due, draft));
        let is_moving = turns.filter(|turn| *turn != Turn::Stays).count() > 0;
        if is_moving || (is_crowded && victim.serves) {
            free.iter().for_each(|pod| _ = self.offer(pod, Source::Due, draft));
            self.held.push(victim.name().into());
            return false;
        }
        free.iter().for_each(|pod| self.leave_to_provider(pod));
        true
    }

    /// Sends ready pods of different workloads to try the new nodes. `away` are those that have one on its way.
    /// Returns whether it sent any.
    pub fn send_canaries(
        mut self,
        queue: &Queue<'_, 'a>,
        mut away: HashSet<&'a str>,
        draft: &mut Draft<'a>,
    ) -> bool {
        away.extend(self.cx.traffic.moved_ahead(self.pool));
        let before = away.len();
        for (place, victim) in queue.iter().enumerate().filter(|(_, victim)| victim.serves) {
            if away.len() >= CANARIES || self.room.is_empty() {
                break;
            }
            let source = if place < queue.due.len() { Source::Due } else { Source::Ahead };
            for pod in self.workloads.residents(victim).filter(|pod| pod.is_ready()) {
                let owner = pod
                    .owner_of(OwnerKind::Replicated)
                    .filter(|it| away.len() < CANARIES && !away.contains(it));
                away.extend(owner.filter(|_| self.offer(pod, source, draft) == Turn::Evicted));
            }
        }
        away.len() > before
    }

    pub fn move_ahead(mut self, queue: &Queue<'_, 'a>, draft: &mut Draft<'a>) {
        if !self.held.is_empty() {
            draft.waits.push(Wait::Moving { machines: std::mem::take(&mut self.held) });
        }
        // The last wave waits for its own machines, or they would stay empty. Without surge they come too late.
        let before_last_wave = queue.later.len().saturating_sub(self.surge);
        let next_wave = self.wave.saturating_sub(queue.due.iter().filter(|it| draft.spares(it)).count());
        let sight = next_wave + if self.cx.caches.budgets.iter().len() == 0 { 0 } else { self.far_sight };
        for (place, victim) in queue.later[..before_last_wave].iter().enumerate().take(sight) {
            if self.in_motion >= self.limit || self.sent >= BATCH {
                return;
            }
            for pod in self.workloads.residents(victim).filter(|_| victim.serves) {
                // A budget that stands idle now is time lost later, so its pods move from further back.
                if place < next_wave || self.workloads.budget(pod).is_some() {
                    self.offer(pod, Source::Ahead, draft);
                }
            }
        }
    }

    /// The pods of a machine that is being drained have the first claim on room and budgets.
    fn hand_over(&mut self, draining: &Member<'a>, draft: &mut Draft<'a>) {
        let is_cordoned = draining.node.is_some_and(|node| node.cordoned);
        for pod in self.workloads.residents(draining) {
            match self.workloads.budget(pod) {
                Some(_) if is_cordoned && self.offer(pod, Source::Closed, draft) != Turn::Stays => {}
                _ => self.leave_to_provider(pod),
            }
        }
    }

    fn leave_to_provider(&mut self, pod: &'a Pod) {
        self.room.book(pod, Source::Closed);
        if self.workloads.budget(pod).is_none_or(|budget| self.workloads.draw_on(budget)) {
            self.workloads.note_eviction(pod);
            self.in_motion += 1;
        }
    }

    /// Whether draining this many pods would put more than a wave in motion, while others are arriving.
    fn is_crowded(&self, pods: usize) -> bool {
        pods > 0 && self.in_motion + pods > self.limit && !self.arriving.is_empty()
    }

    /// Whether these are all that serves of a workload while a pod that was moved ahead is still starting.
    fn holds_last_replicas(&self, pods: impl Iterator<Item = &'a Pod> + Clone) -> bool {
        let ready = pods.filter(|pod| pod.is_ready()).filter_map(|pod| pod.owner_of(OwnerKind::Replicated));
        let mut here: HashMap<_, usize> = HashMap::default();
        let awaited = ready.filter(|owner| self.arriving.get(owner) == Some(&true));
        awaited.for_each(|owner| *here.entry(owner).or_default() += 1);
        here.into_iter().any(|(owner, count)| (1..=count).contains(&self.workloads.replicas(owner).ready))
    }

    fn offer(&mut self, pod: &'a Pod, source: Source, draft: &mut Draft<'a>) -> Turn {
        let is_stuck = self.workloads.hindrance(pod).as_ref().is_some_and(Hindrance::is_stuck);
        if is_stuck || !self.is_movable(pod) || !self.room.book(pod, source) {
            return Turn::Stays;
        }
        if self.in_motion >= self.limit {
            return if self.is_crowded(1) { Turn::Queued } else { Turn::Stays };
        }
        if let Some(budget) = self.workloads.budget(pod) {
            if !self.workloads.draw_on(budget) {
                return if self.workloads.is_recovering(budget) { Turn::Queued } else { Turn::Stays };
            }
            if !self.workloads.take_turn(budget) {
                return Turn::Queued;
            }
        }
        self.workloads.note_eviction(pod);
        self.in_motion += 1;
        self.sent += 1;
        draft.push(Action::Evict(pod));
        Turn::Evicted
    }

    fn is_movable(&self, pod: &'a Pod) -> bool {
        let Some(owner) = pod.owner_of(OwnerKind::Replicated) else { return false };
        let replicas = self.workloads.replicas(owner);
        // A StatefulSet makes its pods in order, and none while an earlier one is not ready.
        let is_whole = || replicas.ready == replicas.live && !self.arriving.contains_key(owner);
        pod.shape.plain
            && (!pod.shape.labels.contains_key(keys::STATEFUL_POD_NAME) || is_whole())
            && pod.shape.safe_to_evict
            && !pod.shape.placement.tolerates(&self.steering)
            && (replicas.ready > 1 || !pod.is_ready())
            && replicas.unschedulable == 0
            && !self.cx.traffic.has_bounced(self.pool, owner)
            && !self.cx.keeps_refusing(&Action::Evict(pod))
    }
}

/// The pods that the fullest nodes of one wave held at the start. Those that have landed on old nodes since do
/// not raise it.
fn wave_load(workloads: &Workloads, pool: &Pool, goal: &Goal, started: Timestamp) -> usize {
    let held: Vec<_> = pool.outdated().map(|member| &workloads.load(member.node).created).collect();
    // Creation times are cut to whole seconds.
    let start = started.saturating_sub(SignedDuration::from_secs(1)).unwrap_or(started);
    let mut loads: Vec<_> =
        held.iter().map(|pods| pods.partition_point(|created| *created < start)).collect();
    loads.sort_unstable();
    // Where pods are short-lived, none may be left from the start.
    let fullest = held.iter().map(|pods| pods.len()).max().unwrap_or(0);
    fullest.max(loads.iter().rev().take(goal.wave()).sum())
}
