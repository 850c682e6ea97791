//! Nodes with no VM behind them, for the demo, tests and benchmarks.
//!
//! Watches fill a [`World`] and wake the keys that a change concerns. For each such key a pure function
//! picks at most one write, and the key then rests until the cache shows that write.

mod class;
mod kubelet;
mod lifecycle;
mod machine;
mod node;
mod template;
mod world;
mod write;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;

use self::world::World;
use self::write::{Kind, Outcome, Write, Writer};
use super::clock::{Clock, after, backoff};
use super::drain::Limits;
use super::queue::Queue;
use crate::cluster::{Cluster, Error};

/// How long a key rests at most for a write that changed nothing, and so never shows.
const ECHO_TIMEOUT: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(5);

pub struct Options {
    pub namespace: String,
    pub limits: Limits,
    /// Whether the cluster has real workloads and expects heartbeats. With none, a real kubelet says so.
    pub real_cluster: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Machine(String),
    Pod(String),
    Heartbeat(String),
}

impl Key {
    fn name(&self) -> &str {
        let (Self::Machine(name) | Self::Pod(name) | Self::Heartbeat(name)) = self;
        name
    }
}

/// A key's last write.
struct Sent {
    /// The cache that will show it, and the version that it replaces there.
    replaces: Option<(Kind, Option<String>)>,
    /// Absent while it is in flight.
    rest_until: Option<Timestamp>,
    /// Writes in a row that did not go through, and how many of those were more than a stale cache.
    failures: u32,
    errors: u32,
}

struct Provider<'a> {
    control: &'a Cluster,
    target: &'a Cluster,
    namespace: &'a str,
    world: World,
    queue: Queue<Key>,
    sent: BTreeMap<Key, Sent>,
}

/// Never returns. Dropping it stops every write.
pub async fn run(control: Cluster, target: Option<Cluster>, options: Options) -> anyhow::Result<()> {
    let mut updates = world::updates(&control, target.as_ref(), &options.namespace).ready_chunks(256);
    let mut provider = Provider {
        control: &control,
        // With no target cluster there are no nodes or pods, so nothing is sent there.
        target: target.as_ref().unwrap_or(&control),
        namespace: &options.namespace,
        world: World::new(&options, target.is_some()),
        queue: Queue::default(),
        sent: BTreeMap::new(),
    };
    let mut in_flight = FuturesUnordered::new();
    loop {
        let (now, live) = (Timestamp::now(), provider.world.is_live());
        while live && let Some(key) = provider.queue.pop_due(now) {
            if let Some(write) = provider.decide(&key, now) {
                in_flight.push(provider.send(&key, write, now).map(|outcome| (key, outcome)));
            }
        }
        let pause = provider.queue.next_time().filter(|_| live).map(|time| time.duration_since(now));
        tokio::select! {
            Some(updates) = updates.next() => {
                for update in updates {
                    provider.world.apply(update, &mut provider.queue, Timestamp::now());
                }
            }
            Some((key, outcome)) = in_flight.next() => provider.finish(key, outcome, Timestamp::now()),
            () = tokio::time::sleep(pause.map_or(Duration::MAX, |pause| pause.unsigned_abs())) => {}
        }
    }
}

impl<'a> Provider<'a> {
    fn decide(&mut self, key: &Key, now: Timestamp) -> Option<Write> {
        let mut clock = Clock::at(now);
        let rested = match self.sent.get(key) {
            Some(Sent { rest_until: None, .. }) => false,
            Some(Sent { replaces: Some((kind, old)), .. }) if self.version(*kind, key) != *old => true,
            Some(Sent { rest_until: Some(time), .. }) => clock.reached(*time),
            None => true,
        };
        let write = match key {
            _ if !rested => None,
            Key::Machine(name) => lifecycle::tend(&self.world, name, &mut clock),
            Key::Pod(id) => kubelet::tend_pod(&self.world, id, &mut clock),
            Key::Heartbeat(name) => kubelet::beat(&self.world, name, &mut clock),
        };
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
        write: Write,
        now: Timestamp,
    ) -> impl Future<Output = Result<Outcome, Error>> + use<'a> {
        let name = key.name().to_owned();
        match &write {
            // Counted now, or machines created together would all get the last VM of a quota.
            Write::Claim(_) => drop(self.world.vms.insert(name.clone())),
            Write::Evict(evictions, _) => self.world.drain_caches.reserve(&name, evictions),
            Write::Heartbeat(_) => drop(self.world.beats.insert(name.clone(), now)),
            _ => {}
        }
        let replaces = write.kind().map(|kind| (kind, self.version(kind, key)));
        let writer = Writer {
            control: self.control,
            target: self.target,
            namespace: self.namespace,
            version: replaces.clone().and_then(|(_, version)| version),
            machine: self
                .world
                .machines
                .get(&name)
                .map(|machine| (machine.reference(), machine.status.clone())),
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
            self.world.attempted(key.name(), attempts, &mut self.queue);
        }
        self.queue.wake(key);
    }

    fn version(&self, kind: Kind, key: &Key) -> Option<String> {
        let version = match kind {
            Kind::Machine => self.world.machines.version(key.name()),
            Kind::Node => self.world.nodes.version(key.name()),
            Kind::Pod => self.world.pods.all.version(key.name()),
        };
        version.map(String::from)
    }
}
