//! The workload gate. A node can be Ready and useless, so the pods that move judge the new machines.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::traffic::PATIENCE;
use super::workloads::Workloads;
use super::{Context, Goal, Group, Member, Pool, Strategy, Wait};
use crate::model::{Cause, OwnerKind, Pod, Stage};

pub const CANARIES: usize = 3;

pub enum Gate<'a> {
    /// Pods are not known, so nothing can be said.
    Blind,
    Open,
    /// No pod is ready on a new node yet.
    Trial(Trial<'a>),
    Closed(Cause, Wait),
}

pub struct Trial<'a> {
    /// The workloads with a pod that was ready, has moved, and is not ready again.
    away: BTreeMap<&'a str, Away>,
    /// How many more machines may be emptied.
    pub slots: usize,
    now: Timestamp,
}

struct Away {
    place: String,
    since: Timestamp,
    is_canary: bool,
}

impl Gate<'_> {
    /// Why the new machines are in doubt. The rollout fails if this lasts.
    pub fn doubt(&self) -> Option<(Cause, Wait)> {
        match self {
            Self::Blind | Self::Open => None,
            Self::Closed(cause, wait) => Some((*cause, wait.clone())),
            Self::Trial(trial) if trial.slots > 0 && trial.canaries().next().is_none() => None,
            Self::Trial(trial) => {
                let pods: Vec<_> = trial.away.values().map(|away| away.place.clone()).collect();
                (!pods.is_empty()).then_some((Cause::Workloads, Wait::Gate { pods }))
            }
        }
    }
}

impl<'a> Trial<'a> {
    pub fn canaries(&self) -> impl Iterator<Item = &'a str> {
        self.away.iter().filter(|(_, away)| away.is_canary).map(|(owner, _)| *owner)
    }

    /// Takes a slot for a machine that is due, if it needs one.
    pub fn admit(&mut self, workloads: &Workloads, victim: &Member) -> bool {
        let mut residents = workloads.residents(victim);
        if self.canaries().next().is_some() {
            // A lone canary may be broken for its own reasons, so other workloads get their say.
            let [(owner, away)] = Vec::from_iter(&self.away)[..] else { return false };
            let is_other = |pod: &Pod| {
                pod.is_ready() && pod.owner_of(OwnerKind::Replicated).is_some_and(|it| it != *owner)
            };
            if self.now.duration_since(away.since) < PATIENCE || !residents.any(is_other) {
                return false;
            }
        } else if !residents.any(Pod::is_ready) {
            return true;
        }
        self.slots.checked_sub(1).map(|left| self.slots = left).is_some()
    }
}

pub fn judge<'a>(cx: &Context<'a>, pool: &Pool<'a>) -> Gate<'a> {
    let (Some(goal), Some(current)) = (pool.goal(), pool.current()) else { return Gate::Open };
    if !cx.options.has_target || !pool.is_rolling() || goal.strategy == Strategy::Recreate {
        return Gate::Open;
    }
    let Some(workloads) = cx.workloads().filter(|_| cx.caches.nodes.is_live()) else { return Gate::Blind };
    let serving = current.members.iter().filter(|member| member.serves).count();
    if !pool.ailing.is_empty() && pool.ailing.len() >= serving {
        return Gate::Closed(Cause::NodeConditions, Wait::NodeConditions { nodes: pool.ailing.clone() });
    }
    if pool.stored_record().is_some_and(|record| record.waived.contains(&Cause::Workloads)) {
        return Gate::Open;
    }

    let Jury { is_proven, judges, failing } = Jury::on(cx, workloads, pool, current);
    if !is_proven {
        return Gate::Trial(trial(cx, workloads, pool, goal, failing));
    }
    // One workload may be broken for its own reasons.
    if failing.len() > 1 && 2 * failing.len() >= judges {
        let mut pods: Vec<_> = failing.into_iter().map(|(_, pod)| place(pod)).collect();
        pods.sort();
        return Gate::Closed(Cause::Workloads, Wait::Gate { pods });
    }
    Gate::Open
}

/// The workloads that have a pod bound to a new node, and were ready before.
struct Jury<'a> {
    is_proven: bool,
    judges: usize,
    /// Those with no ready pod on a new node, each with one of its pods there.
    failing: Vec<(&'a str, &'a Pod)>,
}

impl<'a> Jury<'a> {
    fn on(cx: &Context, workloads: &Workloads<'a>, pool: &Pool, current: &Group<'a>) -> Self {
        let mut is_proven = false;
        let mut best: ahash::HashMap<&str, &Pod> = ahash::HashMap::default();
        for pod in current.members.iter().flat_map(|member| workloads.residents(member)) {
            is_proven |= pod.is_ready();
            if let Some(owner) = pod.owner_of(OwnerKind::Replicated) {
                let best = best.entry(owner).or_insert(pod);
                *best = if pod.is_ready() { pod } else { best };
            }
        }
        let (passing, mut failing): (Vec<_>, Vec<_>) = best.into_iter().partition(|(_, pod)| pod.is_ready());
        failing.retain(|(owner, pod)| {
            cx.traffic.may_have_been_ready(pool.uid(), pod)
                || workloads.released.contains(owner)
                || workloads.replicas(owner).ready > 0
        });
        Self { is_proven, judges: passing.len() + failing.len(), failing }
    }
}

fn trial<'a>(
    cx: &Context<'a>,
    workloads: &Workloads<'a>,
    pool: &Pool<'a>,
    goal: &Goal,
    failing: Vec<(&'a str, &'a Pod)>,
) -> Trial<'a> {
    let draining = pool
        .outdated()
        .filter(|member| member.is_leaving() && workloads.residents(member).any(Pod::is_ready));
    let mut emptying: BTreeSet<_> = draining.filter_map(|member| member.machine.node_name()).collect();
    let mut away = BTreeMap::new();
    for travelling in
        cx.traffic.moves(pool.uid()).chain(cx.asked(pool.uid())).filter(|it| it.pod.stage == Stage::Ready)
    {
        // One with rules of its own may only be waiting for the old node to go.
        let is_excused = travelling.is_stranded && !travelling.pod.shape.plain;
        let Some(owner) = travelling.pod.owner_of(OwnerKind::Replicated).filter(|_| !is_excused) else {
            continue;
        };
        let place = format!("the replacement of {}", travelling.pod.id);
        away.insert(owner, Away { place, since: travelling.since, is_canary: travelling.was_asked });
        emptying.extend(travelling.pod.node.as_deref().filter(|_| !travelling.was_asked));
    }
    // These left before a restart, or were not evicted at all.
    let mut untracked = 0;
    for (owner, pod) in failing {
        let away = away.entry(owner).or_insert_with(|| {
            let is_canary = pod.shape.plain && workloads.replicas(owner).ready > 0;
            untracked += usize::from(!is_canary);
            Away { place: String::new(), since: pod.created, is_canary }
        });
        away.place = place(pod);
    }
    Trial { away, slots: (goal.replicas / 10).max(1).saturating_sub(emptying.len() + untracked), now: cx.now }
}

fn place(pod: &Pod) -> String {
    format!("{} on {}", pod.id, pod.node.as_deref().unwrap_or_default())
}
