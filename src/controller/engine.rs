//! The controller without its I/O: changes and answers go in, writes come out. The loop and the simulator
//! both drive it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;

use super::dispatch::Dispatch;
use super::encode::encode;
use super::interest::Interest;
use super::ledger::{Entry, Ledger, Ticket};
use crate::cluster::{Answer, Write};
use crate::memory;
use crate::model::{Caches, Change, Kind, Machine, Seen, Update};
use crate::plan::{self, Action, Lane, Note, Options, Snapshot, Steering, Step, Traffic, Wait};
use crate::telemetry::events::{self, Notice};
use crate::telemetry::recorder::Recorder;

pub struct Engine {
    options: Options,
    caches: Caches,
    traffic: Traffic,
    ledger: Ledger,
    recorder: Recorder,
    /// What to tell once each open write has been answered.
    news: BTreeMap<Ticket, News>,
    watched: BTreeSet<Kind>,
    interest: Interest,
    /// A machine is due, and waits only for taints or a list.
    is_starting: bool,
    /// The caches lie among what is left of a rollout's pods.
    is_scattered: bool,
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
    /// What those had delivered. It takes long to drop.
    pub forgotten: Vec<Caches>,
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
            interest: Interest::default(),
            is_starting: false,
            is_scattered: false,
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
        let (kind, key) = (update.kind(), update.key());
        let is_awaited = self.ledger.waits_for(kind, key);
        let mut matters = match (kind, key) {
            (Kind::Pod, Some(_)) => false,
            (Kind::Budget, Some(key)) => {
                self.caches.budgets.get(key).is_some_and(|it| self.interest.in_budget(it))
            }
            _ => true,
        };
        let changed = self.caches.apply(update, |before, after| {
            self.traffic.pod_changed(before, after, now);
            matters |= self.interest.in_pod(before, after);
        });
        (changed && matters) || is_awaited
    }

    /// Whether a rollout may be waiting for this update. Ask before observing it.
    pub fn is_urgent(&self, update: &Update) -> bool {
        let Caches { deployments, sets, machines, .. } = &self.caches;
        match update {
            _ if self.is_starting => true,
            Update::Deployment(Change::Put(Seen { object, .. })) => {
                deployments.get(&object.meta.name).is_none_or(|known| known.meta != object.meta)
            }
            Update::Set(Change::Put(it)) => sets.get(&it.object.meta.name).is_none(),
            Update::Machine(Change::Put(Seen { object, .. })) => {
                object.is_available() && !machines.get(&object.meta.name).is_some_and(Machine::is_available)
            }
            Update::Machine(Change::Removed(_)) => true,
            Update::Pod(Change::Put(it)) => it.object.is_ready() && !it.object.evicted,
            Update::Budget(Change::Put(it)) => it.object.allowed > 0,
            _ => false,
        }
    }

    /// The pool's UID and the lane of a write that has not been answered.
    pub fn lane_of(&self, ticket: Ticket) -> Option<(String, Lane)> {
        self.ledger.lane_of(ticket)
    }

    /// For a write that was never sent. It calls for a pass.
    pub fn withdraw(&mut self, ticket: Ticket) {
        self.ledger.withdraw(ticket);
        self.news.remove(&ticket);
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

    /// Gives memory back if there is nothing else to do.
    pub fn tidy_up(&mut self) {
        if self.ledger.is_empty() && !self.watched.contains(&Kind::Pod) {
            if std::mem::take(&mut self.is_scattered) {
                self.caches.repack();
            }
            memory::give_back();
        }
    }

    /// Returns the kinds that are watched only while a pool needs them.
    fn act(&mut self, pass: &mut Pass, now: Timestamp) -> BTreeSet<Kind> {
        let plans = plan::plan(&self.snapshot(), now);
        let mut needed = BTreeSet::new();
        for plan in plans.iter().filter(|plan| plan.needs_workloads) {
            needed.extend([Kind::Pod, Kind::Budget]);
            needed.extend((plan.pool.policy.rules.steering == Steering::Fence).then_some(Kind::DaemonSet));
        }
        let routes = plans.iter().map(|plan| self.traffic.route(plan)).collect();
        let follows_workloads = plans.iter().any(|plan| plan.follows_workloads);
        let interest = Interest::of(&plans);
        let is_starting =
            plans.iter().flat_map(|plan| &plan.waits).any(|it| matches!(it, Wait::Steering | Wait::Loading));
        let pools: HashSet<_> = plans.iter().map(|plan| plan.pool.uid().to_owned()).collect();

        let mut dispatch = Dispatch::new(&self.ledger, &plans, now);
        let (mut outgoing, mut evicted) = (Vec::new(), Vec::new());
        for plan in &plans {
            let pool = plan.pool.uid();
            for Step { action, notes } in dispatch.ready(plan) {
                if let Action::Evict(pod) = *action {
                    evicted.push((pool.to_owned(), pod.clone()));
                }
                let entry = Entry::new(pool, action, &self.caches);
                outgoing.push((entry, News::of(action, notes), encode(action, &self.caches, now)));
            }
        }

        pass.wake_at = plans.iter().filter_map(|plan| plan.wake_at).chain(dispatch.wake_at).min();

        self.recorder.keep_only(&pools);
        self.traffic.follow(routes, self.caches.pods.is_live(), now);
        evicted.into_iter().for_each(|(pool, pod)| self.traffic.note_asked(&pool, pod, now));
        (self.interest, self.is_starting) = (interest, is_starting);
        if follows_workloads {
            self.interest.follow(&self.traffic, now);
        }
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
        pass.forgotten.extend(pass.stop.iter().map(|kind| self.caches.forget(*kind)));
        if pass.stop.contains(&Kind::Pod) {
            self.traffic.forget_moves();
            self.is_scattered = true;
        }
        self.watched = wanted;
    }
}

impl News {
    fn of(action: &Action, notes: &[Note]) -> Self {
        let reference = |about: plan::Target| events::reference(&about.kind.resource().kind, about.meta);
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
