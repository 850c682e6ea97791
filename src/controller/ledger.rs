//! The writes that the caches do not show yet, and those that failed.
//!
//! A step is never planned twice from the same view. A write stays open until a watch shows it, and if none
//! does in time, its kind is listed afresh. That one rule covers slow watches, dead ones and lost replies.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::cluster::Answer;
use crate::model::{Caches, Kind};
use crate::plan::{Action, Attempt, Lane, Refusal, Refusals};

const WATCH_LAG_LIMIT: SignedDuration = SignedDuration::from_secs(10);
const STATUS_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
const SET_EDIT_INTERVAL: SignedDuration = SignedDuration::from_millis(500);
const FIRST_RETRY: SignedDuration = SignedDuration::from_millis(250);
const LAST_RETRY: SignedDuration = SignedDuration::from_secs(30);
const REFUSALS_KEPT: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Debug, Default)]
pub struct Ledger {
    pub refusals: Refusals,
    open: BTreeMap<Ticket, Entry>,
    /// What was written a moment ago, and when it may be written again.
    resting: BTreeMap<Attempt, Timestamp>,
    issued: u64,
}

#[derive(Debug)]
pub struct Entry {
    pool: String,
    lane: Lane,
    attempt: Attempt,
    sign: Sign,
    answered: Option<Timestamp>,
}

/// How a write shows in the caches.
#[derive(Debug)]
enum Sign {
    /// The object has another version than this.
    Replaces(Option<String>),
    /// The machine is there. The answer gives its name.
    NewMachine(Option<String>),
    /// The pod with this UID is leaving.
    Leaves(String),
}

/// What may not be written now.
pub struct Busy {
    lanes: BTreeSet<(String, Lane)>,
    objects: BTreeSet<(Kind, String)>,
}

impl Busy {
    pub fn has_lane(&self, pool: &str, lane: Lane) -> bool {
        self.lanes.contains(&(pool.to_owned(), lane))
    }

    /// Returns false if the object is taken: a second write would conflict with the first.
    pub fn claim(&mut self, action: &Action, attempt: &Attempt) -> bool {
        matches!(action, Action::CreateMachine(_)) || self.objects.insert((attempt.kind, attempt.key.clone()))
    }
}

impl Ledger {
    pub fn waits_for(&self, kind: Kind) -> bool {
        self.open.values().any(|entry| entry.answered.is_some() && entry.kind() == kind)
    }

    pub fn busy(&self) -> Busy {
        let on_objects = self.open.values().filter(|entry| !matches!(entry.sign, Sign::NewMachine(_)));
        Busy {
            lanes: self.open.values().map(|entry| (entry.pool.clone(), entry.lane)).collect(),
            objects: on_objects.map(|entry| (entry.attempt.kind, entry.attempt.key.clone())).collect(),
        }
    }

    pub fn not_before(&self, attempt: &Attempt) -> Option<Timestamp> {
        self.refusals.get(attempt).map(|refusal| refusal.retry_at).max(self.resting.get(attempt).copied())
    }

    pub fn open(&mut self, entry: Entry) -> Ticket {
        self.issued += 1;
        self.open.insert(Ticket(self.issued), entry);
        Ticket(self.issued)
    }

    /// Returns the cause if the write failed.
    pub fn answer(&mut self, ticket: Ticket, answer: &Answer, now: Timestamp) -> Option<String> {
        let mut entry = self.open.remove(&ticket)?;
        let (failure, may_show) = match (answer, &mut entry.sign) {
            // Something undoes the write, such as a webhook. Without a pause it would be sent without end.
            (Answer::Done { version, .. }, Sign::Replaces(Some(before))) if version == before => {
                (Some("the API server accepts the change and does not store it".into()), false)
            }
            (Answer::Done { name, .. }, sign) => {
                if let Sign::NewMachine(machine) = sign {
                    *machine = Some(name.clone());
                }
                self.refusals.remove(&entry.attempt);
                self.resting.extend(entry.rest().map(|rest| (entry.attempt.clone(), now + rest)));
                (None, true)
            }
            (Answer::Conflict, _) => (None, true),
            (Answer::Refused(cause), _) => (Some(cause.clone()), false),
            // Only machines are counted. Any other write does no harm if it is repeated.
            (Answer::Unknown(cause), _) => {
                (Some(cause.clone()), matches!(entry.lane, Lane::Creates | Lane::Deletes))
            }
        };
        if let Some(cause) = &failure {
            self.refuse(&entry.attempt, cause, now);
        }
        if may_show {
            self.open.insert(ticket, Entry { answered: Some(now), ..entry });
        }
        failure
    }

    fn refuse(&mut self, attempt: &Attempt, cause: &str, now: Timestamp) {
        let first = Refusal { count: 0, cause: String::new(), retry_at: now };
        let refusal = self.refusals.entry(attempt.clone()).or_insert(first);
        // A batch that fails together is one failure.
        if refusal.retry_at <= now {
            refusal.retry_at = now + (FIRST_RETRY * (1 << refusal.count.min(10))).min(LAST_RETRY);
            refusal.count += 1;
            refusal.cause = cause.into();
            tracing::warn!(%cause, tries = refusal.count, "cannot {attempt}");
        }
    }

    /// Closes the writes that show. Returns the kinds whose watches are overdue with one.
    pub fn settle(&mut self, caches: &Caches, now: Timestamp) -> BTreeSet<Kind> {
        self.resting.retain(|_, until| *until > now);
        self.refusals.retain(|_, refusal| refusal.retry_at + REFUSALS_KEPT > now);
        self.open.retain(|_, entry| entry.answered.is_none() || !entry.shows_in(caches));
        let overdue =
            self.open.extract_if(.., |_, entry| entry.deadline().is_some_and(|deadline| deadline <= now));
        let kinds: BTreeSet<_> = overdue.map(|(_, entry)| entry.kind()).collect();
        // The new list begins after these were answered, so it will show them too.
        self.open.retain(|_, entry| entry.answered.is_none() || !kinds.contains(&entry.kind()));
        kinds
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.open.values().filter_map(Entry::deadline).min()
    }
}

impl Entry {
    pub fn new(pool: &str, action: &Action, caches: &Caches) -> Self {
        let attempt = action.attempt();
        let sign = match action {
            Action::CreateMachine(_) => Sign::NewMachine(None),
            Action::Evict(pod) => Sign::Leaves(pod.uid.clone()),
            _ => Sign::Replaces(caches.version(attempt.kind, &attempt.key).map(String::from)),
        };
        Self { pool: pool.into(), lane: action.lane(), attempt, sign, answered: None }
    }

    fn kind(&self) -> Kind {
        if matches!(self.sign, Sign::NewMachine(_)) { Kind::Machine } else { self.attempt.kind }
    }

    /// These only record what has happened, so changes that come close together can share a write.
    fn rest(&self) -> Option<SignedDuration> {
        match (self.lane, self.attempt.kind) {
            (Lane::Status, _) => Some(STATUS_INTERVAL),
            (Lane::Edits, Kind::Set) => Some(SET_EDIT_INTERVAL),
            _ => None,
        }
    }

    fn deadline(&self) -> Option<Timestamp> {
        Some(self.answered? + WATCH_LAG_LIMIT)
    }

    fn shows_in(&self, caches: &Caches) -> bool {
        let Attempt { kind, key, .. } = &self.attempt;
        match &self.sign {
            Sign::Replaces(before) => caches.version(*kind, key) != before.as_deref(),
            Sign::NewMachine(name) => name.as_ref().is_some_and(|name| caches.machines.get(name).is_some()),
            Sign::Leaves(uid) => caches.pods.get(key).is_none_or(|pod| pod.uid != *uid || pod.is_leaving()),
        }
    }
}
