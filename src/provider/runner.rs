//! The loop of a provider.
//!
//! Watches fill its caches and wake the keys that a change concerns. For each such key it picks at most one
//! write, and the key then rests until a cache shows that write.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, Stream, StreamExt};
use jiff::Timestamp;

use super::class::ProviderSpec;
use super::clock::{Clock, after};
use super::fleet::{AnyPod, Fleet};
use super::queue::Queue;
use super::write::{Clusters, Kind, Outcome, Request, Write, Writer};
use crate::backoff::backoff;
use crate::cluster::Error;
use crate::telemetry::events::reference;

/// How long a key rests at most for a write that changed nothing, and so never shows.
const ECHO_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Machine(String),
    Pod(String),
    Heartbeat(String),
    Pool(String),
}

impl Key {
    pub fn name(&self) -> &str {
        let (Self::Machine(name) | Self::Pod(name) | Self::Heartbeat(name) | Self::Pool(name)) = self;
        name
    }
}

pub trait Provider {
    type Pod: AnyPod;
    type Spec: ProviderSpec;
    type Update;
    /// The requests that only this provider makes.
    type Request: Request;

    fn fleet(&mut self) -> &mut Fleet<Self::Pod, Self::Spec>;

    /// Until then, nothing may be concluded from an object's absence.
    fn is_live(&self) -> bool;

    fn apply(&mut self, update: Self::Update, queue: &mut Queue<Key>, now: Timestamp);

    /// The write that it returns is sent.
    fn decide(&mut self, key: &Key, clock: &mut Clock) -> Option<Write<Self::Request>>;

    fn version(&self, kind: Kind, name: &str) -> Option<&str>;
}

/// A key's last write.
struct Sent {
    /// The object in which it will show, and the version that it replaces.
    replaces: Option<(Kind, String, Option<String>)>,
    /// Absent while it is in flight.
    rest_until: Option<Timestamp>,
    /// Writes in a row that did not go through, and how many of those were more than a stale cache.
    failures: u32,
    errors: u32,
}

struct Runner<'a, P> {
    clusters: Clusters<'a>,
    provider: P,
    queue: Queue<Key>,
    sent: BTreeMap<Key, Sent>,
}

/// Never returns. Dropping it stops every write.
pub async fn run<P: Provider>(
    provider: P,
    updates: impl Stream<Item = P::Update> + Unpin,
    clusters: Clusters<'_>,
) -> anyhow::Result<()> {
    let mut updates = updates.ready_chunks(256);
    let mut runner = Runner { clusters, provider, queue: Queue::default(), sent: BTreeMap::new() };
    let mut in_flight = FuturesUnordered::new();
    loop {
        let (now, live) = (Timestamp::now(), runner.provider.is_live());
        while live && let Some(key) = runner.queue.pop_due(now) {
            if let Some(write) = runner.decide(&key, now) {
                in_flight.push(runner.send(&key, write).map(|outcome| (key, outcome)));
            }
        }
        let pause = runner.queue.next_time().filter(|_| live).map(|time| time.duration_since(now));
        tokio::select! {
            Some(updates) = updates.next() => {
                for update in updates {
                    runner.provider.apply(update, &mut runner.queue, Timestamp::now());
                }
            }
            Some((key, outcome)) = in_flight.next() => runner.finish(key, outcome, Timestamp::now()),
            () = tokio::time::sleep(pause.map_or(Duration::MAX, |pause| pause.unsigned_abs())) => {}
        }
    }
}

impl<'a, P: Provider> Runner<'a, P> {
    fn decide(&mut self, key: &Key, now: Timestamp) -> Option<Write<P::Request>> {
        let mut clock = Clock::at(now);
        let rested = match self.sent.get(key) {
            Some(Sent { rest_until: None, .. }) => false,
            Some(Sent { replaces: Some((kind, name, old)), .. })
                if self.provider.version(*kind, name) != old.as_deref() =>
            {
                true
            }
            Some(Sent { rest_until: Some(time), .. }) => clock.reached(*time),
            None => true,
        };
        let write = rested.then(|| self.provider.decide(key, &mut clock)).flatten();
        if rested && write.is_none() {
            self.sent.remove(key);
        }
        if let Some(time) = clock.wake_at {
            self.queue.wake_at(key.clone(), time);
        }
        write
    }

    fn send(
        &mut self,
        key: &Key,
        write: Write<P::Request>,
    ) -> impl Future<Output = Result<Outcome, Error>> + use<'a, P> {
        let name = key.name().to_owned();
        let replaces = write
            .shows_in(&name)
            .map(|(kind, name)| (kind, name.to_owned(), self.provider.version(kind, name).map(String::from)));
        let fleet = self.provider.fleet();
        if let Write::Evict(evictions, _) = &write {
            fleet.reserve(&name, evictions);
        }
        let machine = fleet.machines.get(&name).filter(|_| matches!(key, Key::Machine(_)));
        let writer = Writer {
            clusters: self.clusters,
            version: replaces.clone().and_then(|(.., version)| version),
            machine: machine.map(|machine| (reference("Machine", &machine.meta), machine.status.clone())),
            name,
        };
        let (failures, errors) = self.sent.get(key).map_or((0, 0), |sent| (sent.failures, sent.errors));
        self.sent.insert(key.clone(), Sent { replaces, rest_until: None, failures, errors });
        async move {
            tracing::debug!(object = writer.name, "writing");
            let outcome = writer.send(write).await;
            if let Err(error) = &outcome {
                tracing::warn!(object = writer.name, %error, "a write failed");
                // One event for a run of errors, and none for a passing one.
                if errors == 2 {
                    writer.warn("WriteFailed", error.to_string()).await;
                }
            }
            outcome
        }
    }

    fn finish(&mut self, key: Key, outcome: Result<Outcome, Error>, now: Timestamp) {
        let Some(sent) = self.sent.get_mut(&key) else { return };
        let failed = matches!(outcome, Err(_) | Ok(Outcome::Stale));
        (sent.failures, sent.errors) =
            if failed { (sent.failures + 1, sent.errors + u32::from(outcome.is_err())) } else { (0, 0) };
        let rest = match sent.replaces {
            _ if failed => backoff(sent.failures, FIRST_RETRY, LAST_RETRY),
            Some(_) => ECHO_TIMEOUT,
            None => Duration::ZERO,
        };
        sent.rest_until = Some(after(rest, now));
        if let Ok(Outcome::Attempted(attempts)) = outcome {
            self.provider.fleet().attempted(key.name(), attempts, &mut self.queue);
        }
        self.queue.wake(key);
    }
}
