//! The writes that the caches do not show yet, and those that failed.
//!
//! A step is never planned twice from the same view. A write stays open until a watch shows it, and if none
//! does in time, its kind is listed afresh. That one rule covers slow watches, dead ones and lost replies.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::api::{Condition, MachineDeploymentStatus};
use crate::backoff::backoff;
use crate::cluster::Answer;
use crate::model::{Caches, Kind};
use crate::plan::{Action, Attempt, Lane, Refusal, Refusals};

const WATCH_LAG_LIMIT: SignedDuration = SignedDuration::from_secs(10);
const STATUS_INTERVAL: SignedDuration = SignedDuration::from_secs(1);
/// With many pools, statuses would otherwise take the whole rate limit.
const STATUS_SPACING: SignedDuration = SignedDuration::from_millis(25);
const SET_EDIT_INTERVAL: SignedDuration = SignedDuration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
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

/// The open writes, by lane and by object.
pub struct Busy<'l> {
    lanes: BTreeMap<&'l str, BTreeMap<Lane, Vec<&'l Attempt>>>,
    objects: BTreeSet<(Kind, Cow<'l, str>)>,
}

impl<'l> Busy<'l> {
    pub fn in_lane(&self, pool: &str, lane: Lane) -> &[&'l Attempt] {
        self.lanes.get(pool).and_then(|lanes| lanes.get(&lane)).map_or(&[], Vec::as_slice)
    }

    /// Returns false if the object is taken: a second write would conflict with the first.
    pub fn claim(&mut self, action: &Action, attempt: &Attempt) -> bool {
        matches!(action, Action::CreateMachine(_))
            || self.objects.insert((attempt.kind, attempt.key.clone().into()))
    }
}

impl Ledger {
    /// Whether a write that has been answered is still to show on this object. `None` stands for any.
    pub fn waits_for(&self, kind: Kind, key: Option<&str>) -> bool {
        let mut answered = self.open.values().filter(|it| it.answered.is_some() && it.kind() == kind);
        answered.any(|entry| key.is_none_or(|key| entry.attempt.key == key))
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn busy(&self) -> Busy<'_> {
        let mut busy = Busy { lanes: BTreeMap::new(), objects: BTreeSet::new() };
        for Entry { pool, lane, attempt, sign, .. } in self.open.values() {
            busy.lanes.entry(pool).or_default().entry(*lane).or_default().push(attempt);
            if !matches!(sign, Sign::NewMachine(_)) {
                busy.objects.insert((attempt.kind, attempt.key.as_str().into()));
            }
        }
        busy
    }

    /// The pool's UID and the lane of an open write.
    pub fn lane_of(&self, ticket: Ticket) -> Option<(String, Lane)> {
        self.open.get(&ticket).map(|entry| (entry.pool.clone(), entry.lane))
    }

    pub fn not_before(&self, action: &Action, attempt: &Attempt) -> Option<Timestamp> {
        let rests_until = self.resting.get(attempt).copied().filter(|_| !is_turning_point(action));
        self.refusals.get(attempt).map(|refusal| refusal.retry_at).max(rests_until)
    }

    pub fn open(&mut self, entry: Entry) -> Ticket {
        self.issued += 1;
        self.open.insert(Ticket(self.issued), entry);
        Ticket(self.issued)
    }

    pub fn withdraw(&mut self, ticket: Ticket) {
        self.open.remove(&ticket);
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
                let rest = entry.rest(self.resting.len());
                self.resting.extend(rest.map(|rest| (entry.attempt.clone(), now + rest)));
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
            refusal.count += 1;
            refusal.retry_at = now + backoff(refusal.count, FIRST_RETRY, LAST_RETRY);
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

/// A status that others wait for: the answer to a new spec, or a new verdict on the rollout.
fn is_turning_point(action: &Action) -> bool {
    fn outline(status: &MachineDeploymentStatus) -> (i64, Option<&str>) {
        let progressing = Condition::find(&status.conditions, Condition::PROGRESSING);
        (status.observed_generation, progressing.map(|it| it.reason.as_str()))
    }
    matches!(action, Action::ReportDeployment(pool, status) if outline(&pool.status) != outline(status))
}

impl Entry {
    pub fn new(pool: &str, action: &Action, caches: &Caches) -> Self {
        let attempt = action.attempt();
        let sign = match action {
            Action::CreateMachine(_) => Sign::NewMachine(None),
            Action::Evict(pod) => Sign::Leaves(pod.uid.to_string()),
            _ => Sign::Replaces(caches.version(attempt.kind, &attempt.key).map(String::from)),
        };
        Self { pool: pool.into(), lane: action.lane(), attempt, sign, answered: None }
    }

    fn kind(&self) -> Kind {
        if matches!(self.sign, Sign::NewMachine(_)) { Kind::Machine } else { self.attempt.kind }
    }

    /// These only record what has happened, so changes that come close together can share a write.
    fn rest(&self, others: usize) -> Option<SignedDuration> {
        match (self.lane, self.attempt.kind) {
            (Lane::Status, _) => Some(STATUS_INTERVAL.max(STATUS_SPACING * others as i32)),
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
            Sign::Leaves(uid) => caches.pods.get(key).is_none_or(|pod| *pod.uid != **uid || pod.is_leaving()),
        }
    }
}
