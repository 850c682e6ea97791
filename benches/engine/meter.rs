//! The engine, with a clock on all that it does.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use landfall::controller::{Engine, Pass};
use landfall::model::{Change, Kind, Update};
use serde::de::DeserializeOwned;

pub struct Meter {
    pub engine: Engine,
    pub now: Timestamp,
    pub watched: BTreeSet<Kind>,
    pub is_due: bool,
    pub passes: Vec<Duration>,
    /// Decoding and storing.
    pub reading: Duration,
    pub objects: u32,
}

impl Meter {
    pub fn tell(&mut self, kind: Kind, change: impl FnOnce() -> Change<String>) {
        if !self.watched.contains(&kind) {
            return;
        }
        let (change, began) = (change(), Instant::now());
        let update = match kind {
            Kind::Deployment => Update::Deployment(decode(change)),
            Kind::Set => Update::Set(decode(change)),
            Kind::Machine => Update::Machine(decode(change)),
            Kind::Class => Update::Class(decode(change)),
            Kind::Policy => Update::Policy(decode(change)),
            Kind::Node => Update::Node(decode(change)),
            Kind::Pod => Update::Pod(decode(change)),
            Kind::Budget => Update::Budget(decode(change)),
            Kind::DaemonSet => Update::DaemonSet(decode(change)),
        };
        self.is_due |= self.engine.observe(update, self.now);
        self.reading += began.elapsed();
        self.objects += 1;
    }

    pub fn pass(&mut self) -> Pass {
        let began = Instant::now();
        let pass = self.engine.pass(self.now);
        self.passes.push(began.elapsed());
        self.watched = &(&self.watched - &pass.stop) | &pass.start;
        self.is_due = !pass.writes.is_empty();
        pass
    }
}

fn decode<T: DeserializeOwned>(change: Change<String>) -> Change<T> {
    match change {
        Change::Put(text) => Change::Put(serde_json::from_str(&text).unwrap()),
        Change::Removed(text) => Change::Removed(serde_json::from_str(&text).unwrap()),
        Change::Listing => Change::Listing,
        Change::Listed => Change::Listed,
        Change::Broken(cause) => Change::Broken(cause),
    }
}
