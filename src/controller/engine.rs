//! The controller without its I/O: changes and answers go in, writes come out. The loop and the simulator
//! both drive it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;

use super::encode::encode;
use super::ledger::{Busy, Entry, Ledger, Ticket};
use crate::api::API_VERSION;
use crate::cluster::{Answer, Write};
use crate::model::{Caches, Kind, Update};
use crate::plan::{self, Action, Lane, Note, Options, PoolPlan, Snapshot, Steering, Step, Traffic};
use crate::telemetry::events::Notice;
use crate::telemetry::recorder::Recorder;

/// The most writes that one lane sends from one plan. It bounds how old a decision is when it takes effect.
const BATCH: usize = 100;

pub struct Engine {
    options: Options,
    caches: Caches,
    traffic: Traffic,
    ledger: Ledger,
    recorder: Recorder,
    /// What to tell once each open write has been answered.
    news: BTreeMap<Ticket, News>,
    watched: BTreeSet<Kind>,
    follows_workloads: bool,
    stale_machines: u64,
}

/// What one pass asks of the loop.
#[derive(Debug, Default)]
pub struct Pass {
    pub writes: Vec<(Ticket, Write)>,
    pub notices: Vec<Notice>,
    /// Watches to start. One that is running is to be dropped, with all that it has not delivered.
    pub start: BTreeSet<Kind>,
    pub stop: BTreeSet<Kind>,
    /// When to make the next pass even if nothing changes.
    pub wake_at: Option<Timestamp>,
}

struct News {
    /// Each with whether it is routine.
    notices: Vec<(Notice, bool)>,
    /// For a machine that is created or deleted: its set, and its name if it has one yet.
    machine: Option<(ObjectReference, Option<String>)>,
    /// It deletes a machine that has failed its health check.
    is_stale: bool,
}

impl Engine {
    pub fn new(options: Options) -> Self {
        Self {
            options,
            caches: Caches::default(),
            traffic: Traffic::default(),
            ledger: Ledger::default(),
            recorder: Recorder::default(),
            news: BTreeMap::new(),
            watched: BTreeSet::new(),
            follows_workloads: false,
            stale_machines: 0,
        }
    }

    pub fn snapshot(&self) -> Snapshot<'_> {
        let Self { caches, options, traffic, ledger, .. } = self;
        Snapshot { caches, options, traffic, refusals: &ledger.refusals }
    }

    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    /// How many machines it has deleted that had failed their health check.
    pub fn stale_machines(&self) -> u64 {
        self.stale_machines
    }

    /// Returns whether it calls for a pass.
    pub fn observe(&mut self, update: Update, now: Timestamp) -> bool {
        let kind = update.kind();
        let can_wait =
            [Kind::Pod, Kind::Budget].contains(&kind) && update.is_of_object() && !self.follows_workloads;
        let changed = self.caches.apply(update, |before, after| self.traffic.pod_changed(before, after, now));
        (changed && !can_wait) || self.ledger.waits_for(kind)
    }

    /// Always calls for a pass.
    pub fn answer(&mut self, ticket: Ticket, answer: &Answer, now: Timestamp) {
        let failure = self.ledger.answer(ticket, answer, now);
        let Some(News { mut notices, machine, is_stale }) = self.news.remove(&ticket) else { return };
        if failure.is_some() || !matches!(answer, Answer::Done { .. }) {
            notices.clear();
        }
        if let Some((about, name)) = machine {
            let (reason, message) = match (answer, name, &failure) {
                (_, None, Some(cause)) => ("FailedCreate", format!("Cannot create a machine: {cause}.")),
                (_, Some(name), Some(cause)) => {
                    ("FailedDelete", format!("Cannot delete machine {name}: {cause}."))
                }
                (Answer::Done { name, .. }, None, _) => {
                    ("SuccessfulCreate", format!("Created machine {name}."))
                }
                (Answer::Done { .. }, Some(name), _) => {
                    self.stale_machines += u64::from(is_stale);
                    ("SuccessfulDelete", format!("Deleted machine {name}."))
                }
                _ => return,
            };
            notices.push((Notice { about, warning: failure.is_some(), reason, message }, true));
        }
        notices.into_iter().for_each(|(notice, routine)| self.recorder.add(notice, routine, now));
    }

    pub fn pass(&mut self, now: Timestamp) -> Pass {
        let mut pass = Pass { start: self.ledger.settle(&self.caches, now), ..Pass::default() };
        pass.start.iter().for_each(|kind| self.caches.distrust(*kind));
        let needed = match self.caches.control_is_live() {
            true => self.act(&mut pass, now),
            false => self.watched.clone(),
        };
        self.choose_watches(needed, &mut pass);
        pass.notices = self.recorder.due(now);
        pass.wake_at =
            [pass.wake_at, self.ledger.next_deadline(), self.recorder.next_due()].into_iter().flatten().min();
        pass
    }

    /// Returns the kinds that are watched only while a pool needs them.
    fn act(&mut self, pass: &mut Pass, now: Timestamp) -> BTreeSet<Kind> {
        let plans = plan::plan(&self.snapshot(), now);
        let mut needed = BTreeSet::new();
        for plan in plans.iter().filter(|plan| plan.needs_workloads) {
            needed.extend([Kind::Pod, Kind::Budget]);
            needed.extend((plan.pool.policy.rules.steering == Steering::Fence).then_some(Kind::DaemonSet));
        }
        pass.wake_at = plans.iter().filter_map(|plan| plan.wake_at).min();
        let routes = plans.iter().map(|plan| self.traffic.route(plan)).collect();
        let follows_workloads = plans.iter().any(|plan| plan.follows_workloads);
        let pools: HashSet<_> = plans.iter().map(|plan| plan.pool.uid().to_owned()).collect();

        let mut busy = self.ledger.busy();
        let (mut outgoing, mut evicted) = (Vec::new(), Vec::new());
        for plan in &plans {
            let pool = plan.pool.uid();
            for Step { action, notes } in ready_steps(plan, &self.ledger, &mut busy, &mut pass.wake_at, now) {
                if let Action::Evict(pod) = *action {
                    evicted.push((pool.to_owned(), pod.clone()));
                }
                let entry = Entry::new(pool, action, &self.caches);
                outgoing.push((entry, News::of(action, notes), encode(action, &self.caches, now)));
            }
        }

        self.follows_workloads = follows_workloads;
        self.recorder.keep_only(&pools);
        self.traffic.follow(routes, self.caches.pods.is_live(), now);
        evicted.into_iter().for_each(|(pool, pod)| self.traffic.note_asked(&pool, pod, now));
        for (entry, news, write) in outgoing {
            let ticket = self.ledger.open(entry);
            self.news.insert(ticket, news);
            pass.writes.push((ticket, write));
        }
        needed
    }

    fn choose_watches(&mut self, needed: BTreeSet<Kind>, pass: &mut Pass) {
        let mut wanted = BTreeSet::from(Kind::CONTROL);
        if self.options.has_target {
            wanted.insert(Kind::Node);
            wanted.extend(needed);
        }
        pass.start = &(&pass.start & &wanted) | &(&wanted - &self.watched);
        pass.stop = &self.watched - &wanted;
        pass.stop.iter().for_each(|kind| self.caches.forget(*kind));
        if pass.stop.contains(&Kind::Pod) {
            self.traffic.forget_moves();
        }
        self.watched = wanted;
    }
}

/// The steps of a plan that may go out now. Those that must rest lower `wake_at`.
fn ready_steps<'p, 'a>(
    plan: &'p PoolPlan<'a>,
    ledger: &Ledger,
    busy: &mut Busy,
    wake_at: &mut Option<Timestamp>,
    now: Timestamp,
) -> Vec<&'p Step<'a>> {
    let mut room: BTreeMap<Lane, usize> = BTreeMap::new();
    let mut probed = BTreeSet::new();
    let is_ready = |step: &&Step| {
        let lane = step.action.lane();
        let room =
            room.entry(lane).or_insert_with(|| if busy.has_lane(plan.pool.uid(), lane) { 0 } else { BATCH });
        if *room == 0 {
            return false;
        }
        let attempt = step.action.attempt();
        if let Some(later) = ledger.not_before(&attempt).filter(|time| *time > now) {
            *wake_at = Some(wake_at.map_or(later, |time| time.min(later)));
            return false;
        }
        // After a refusal one create goes ahead of the rest, to see whether it is over.
        let is_ready = busy.claim(&step.action, &attempt)
            && (!ledger.refusals.contains_key(&attempt) || probed.insert(attempt));
        *room -= usize::from(is_ready);
        is_ready
    };
    plan.steps.iter().filter(is_ready).collect()
}

impl News {
    fn of(action: &Action, notes: &[Note]) -> Self {
        let reference = |about: plan::Target| ObjectReference {
            api_version: Some(API_VERSION.into()),
            kind: Some(about.kind.resource().kind),
            namespace: Some(about.meta.namespace.clone()),
            name: Some(about.meta.name.clone()),
            uid: Some(about.meta.uid.clone()),
            ..ObjectReference::default()
        };
        let notice = |&Note { about, reason, ref message, warning, routine }: &Note| {
            (Notice { about: reference(about), warning, reason, message: message.clone() }, routine)
        };
        let machine = match *action {
            Action::CreateMachine(set) => Some((reference(set.into()), None)),
            Action::DeleteMachine(machine, set) => {
                Some((reference(set.into()), Some(machine.meta.name.clone())))
            }
            _ => None,
        };
        let is_stale =
            matches!(action, Action::DeleteMachine(machine, _) if machine.has_failed_health_check());
        Self { notices: notes.iter().map(notice).collect(), machine, is_stale }
    }
}
