//! The workload gate. A node can be Ready and useless, so the pods that move judge the new machines.

use std::collections::{BTreeMap, BTreeSet};

use ahash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::traffic::PATIENCE;
use super::workloads::Workloads;
use super::{Context, Goal, Member, Pool, Strategy, Wait};
use crate::model::{Cause, OwnerKind, Pod, Stage};

pub const CANARIES: usize = 3;
const SLOWEST_START: SignedDuration = SignedDuration::from_mins(10);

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
    slots: usize,
    /// The one workload that is away has been so for long, and there are others to ask.
    lone_canary: Option<&'a str>,
    /// Without them, pods that wait are no evidence.
    has_new_nodes: bool,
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
            Self::Trial(trial)
                if !trial.has_new_nodes || (trial.slots > 0 && trial.canaries().next().is_none()) =>
            {
                None
            }
            Self::Trial(trial) => (!trial.away.is_empty()).then(|| (Cause::Workloads, trial.wait())),
        }
    }
}

impl<'a> Trial<'a> {
    pub fn canaries(&self) -> impl Iterator<Item = &'a str> {
        self.away.iter().filter(|(_, away)| away.is_canary).map(|(owner, _)| *owner)
    }

    /// Why a machine that it does not admit is waiting.
    pub fn wait(&self) -> Wait {
        Wait::Gate { pods: self.away.values().map(|away| away.place.clone()).collect() }
    }

    /// Whether the lone canary's workload is all that runs on a machine.
    pub fn has_nothing_to_add(&self, workloads: &Workloads, victim: &Member) -> bool {
        self.lone_canary.is_some()
            && workloads.load(victim.node).ready > 0
            && workloads
                .residents(victim)
                .filter(|pod| pod.is_ready())
                .all(|pod| workload(pod) == self.lone_canary)
    }

    /// Takes a slot for a machine that is due, if it needs one.
    pub fn admit(&mut self, workloads: &Workloads, victim: &Member) -> bool {
        // The canaries may have emptied it, and must be able to come back.
        if (self.canaries().next().is_some() && self.lone_canary.is_none())
            || self.has_nothing_to_add(workloads, victim)
        {
            return false;
        }
        if workloads.load(victim.node).ready == 0 {
            return true;
        }
        self.slots.checked_sub(1).map(|left| self.slots = left).is_some()
    }
}

pub fn judge<'a>(cx: &Context<'a>, pool: &Pool<'a>) -> Gate<'a> {
    let Some(goal) = pool.goal() else { return Gate::Open };
    if !cx.options.has_target || !pool.is_rolling() || goal.strategy == Strategy::Recreate {
        return Gate::Open;
    }
    let Some(workloads) = cx.workloads().filter(|_| cx.caches.nodes.is_live()) else { return Gate::Blind };
    let serving = pool.renewed_and_serving().count();
    if !pool.ailing.is_empty() && pool.ailing.len() >= serving {
        return Gate::Closed(Cause::NodeConditions, Wait::NodeConditions { nodes: pool.ailing.clone() });
    }
    if pool.stored_record().is_some_and(|record| record.waived.contains(&Cause::Workloads)) {
        return Gate::Open;
    }

    let Jury { is_proven, judges, failing } = Jury::on(cx, workloads, pool);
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
    fn on(cx: &Context, workloads: &Workloads<'a>, pool: &Pool<'a>) -> Self {
        // A Job's pod that merely starts there proves nothing.
        let judged = |pod: &'a Pod| {
            let is_judge = |owner: &&str| {
                pod.owner_of(OwnerKind::Replicated).is_some() || cx.traffic.was_ready(pool.uid(), owner)
            };
            workload(pod).filter(is_judge).map(|owner| (owner, pod))
        };
        let mut failing = HashMap::default();
        for member in pool.renewed() {
            let load = workloads.load(member.node);
            let unready = workloads.residents(member).filter(|pod| !pod.is_ready());
            for (owner, pod) in unready.take(load.residents - load.ready).filter_map(judged) {
                failing.entry(owner).or_insert(pod);
            }
        }
        let mut passing = HashSet::default();
        let ready =
            pool.renewed().flat_map(|member| workloads.residents(member)).filter(|pod| pod.is_ready());
        for (owner, _) in ready.filter_map(judged) {
            if passing.insert(owner) {
                failing.remove(owner);
            }
            // The rest could only add to this majority.
            if passing.len() > failing.len() {
                break;
            }
        }
        let mut failing = Vec::from_iter(failing);
        failing.retain(|(owner, pod)| {
            cx.traffic.may_have_been_ready(pool.uid(), pod)
                || workloads.released.contains(owner)
                || workloads.replicas(owner).ready > 0
        });
        Self { is_proven: !passing.is_empty(), judges: passing.len() + failing.len(), failing }
    }
}

fn trial<'a>(
    cx: &Context<'a>,
    workloads: &Workloads<'a>,
    pool: &Pool<'a>,
    goal: &Goal,
    failing: Vec<(&'a str, &'a Pod)>,
) -> Trial<'a> {
    let draining =
        pool.outdated().filter(|member| member.is_drained() && workloads.load(member.node).ready > 0);
    let mut emptying: BTreeSet<_> = draining.filter_map(|member| member.machine.node_name()).collect();
    let mut away = BTreeMap::new();
    let in_doubt: HashSet<_> = failing.iter().map(|(owner, _)| *owner).collect();
    for travelling in
        cx.traffic.moves(pool.uid()).chain(cx.asked(pool.uid())).filter(|it| it.pod.stage == Stage::Ready)
    {
        let Some(owner) = workload(&travelling.pod) else { continue };
        let source = travelling.pod.node.as_deref();
        // A hard spread, for one, counts the drained node until it has gone.
        let awaits_source =
            !travelling.pod.shape.plain && source.is_some_and(|it| cx.caches.nodes.get(it).is_some());
        // One that has landed is in doubt only if that was on a new node.
        let is_elsewhere = travelling.has_landed && !in_doubt.contains(owner);
        let is_excused = is_elsewhere || (travelling.is_stranded && awaits_source);
        if !is_excused {
            let place = format!("the replacement of {}", travelling.pod.id);
            away.insert(owner, Away { place, since: travelling.since, is_canary: travelling.was_asked });
        }
        // A pod that does not start on an old node would hold its slot for ever, and with it the fix.
        let is_given_up =
            is_elsewhere && cx.since(travelling.since) >= pool.policy.rules.gate_timeout.0.max(SLOWEST_START);
        emptying.extend(source.filter(|_| !travelling.was_asked && !is_given_up));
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
    let has_others = |canary| {
        let mut pods = pool.outdated().flat_map(|member| workloads.residents(member));
        pods.any(|pod| pod.is_ready() && workload(pod).is_some_and(|owner| owner != canary))
    };
    let lone = away
        .first_key_value()
        .filter(|(_, it)| away.len() == 1 && it.is_canary && cx.since(it.since) >= PATIENCE);
    Trial {
        lone_canary: lone.map(|(owner, _)| *owner).filter(|owner| has_others(*owner)),
        slots: (goal.replicas / 10).max(1).saturating_sub(emptying.len() + untracked),
        has_new_nodes: pool.renewed_and_serving().next().is_some(),
        away,
    }
}

/// The UID of the controller that would replace it.
fn workload(pod: &Pod) -> Option<&str> {
    pod.owner_of(OwnerKind::Replicated).or_else(|| pod.owner_of(OwnerKind::Other))
}

fn place(pod: &Pod) -> String {
    format!("{} on {}", pod.id, pod.node.as_deref().unwrap_or_default())
}
