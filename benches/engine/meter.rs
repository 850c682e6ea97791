//! The engine, with a clock on all that it does.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use landfall::controller::{Engine, Pass};
use landfall::model::{Change, Kind, Update};

pub struct Meter {
    pub engine: Engine,
    pub now: Timestamp,
    pub watched: BTreeSet<Kind>,
    pub is_due: bool,
    pub passes: Vec<Duration>,
    /// Decoding and storing.
    pub reading: Duration,
    pub objects: u32,
    /// Freeing, which the controller does on another thread, and repacking, which it does at rest.
    pub tidying: Duration,
}

impl Meter {
    pub fn new(engine: Engine, now: Timestamp) -> Self {
        let (watched, passes, reading, objects, tidying) = Default::default();
        Self { engine, now, watched, is_due: true, passes, reading, objects, tidying }
    }

    pub fn tell(&mut self, kind: Kind, change: impl FnOnce() -> Change<String>) {
        if !self.watched.contains(&kind) {
            return;
        }
        let (change, began) = (change(), Instant::now());
        self.is_due |= self.engine.observe(Update::decode(kind, change), self.now);
        self.reading += began.elapsed();
        self.objects += 1;
    }

    pub fn pass(&mut self) -> Pass {
        let began = Instant::now();
        let mut pass = self.engine.pass(self.now);
        self.passes.push(began.elapsed());
        let began = Instant::now();
        if !pass.forgotten.is_empty() {
            std::thread::scope(|scope| _ = scope.spawn(|| pass.forgotten.clear()));
        }
        self.engine.tidy_up();
        self.tidying += began.elapsed();
        self.watched = &(&self.watched - &pass.stop) | &pass.start;
        self.is_due = !pass.writes.is_empty();
        pass
    }
}
