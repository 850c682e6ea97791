//! The model cluster, with the real engine running against it.

mod in_place_invariants;
mod invariants;
mod pool;
mod provider;
mod server;
mod transcript;
mod updater;
mod wire;
mod workloads;

use jiff::{SignedDuration, Timestamp};
use landfall::controller::Engine;
use landfall::model::Kind;
use landfall::plan::Options;
use landfall::telemetry::events::Notice;

pub use invariants::{class_of, has_taint};
pub use pool::{condition, deployment};
pub use provider::{Pace, node, phase, set_phase};
pub use server::{Server, is_deleting, is_ready, items, name, text};
use transcript::Transcript;
pub use updater::{is_selected, label};
pub use wire::Chaos;
use wire::{Faults, Flight};
pub use workloads::App;
use workloads::Workloads;

const LONGEST_STORY_SECONDS: usize = 3600;

pub struct Sim {
    pub server: Server,
    pub workloads: Workloads,
    pub transcript: Transcript,
    pub notices: Vec<Notice>,
    /// How many writes the controller has sent.
    pub writes: usize,
    pub faults: Faults,
    pub pace: Pace,
    pub options: Options,
    pub engine: Engine,
    /// When the engine wants its next pass.
    wake_at: Option<Timestamp>,
    flights: Vec<Flight>,
    /// The last change that the provider and the workloads have acted on.
    world_has_seen: u64,
    last_change: Timestamp,
    began: Timestamp,
}

/// Tells a story once for its transcript, and then once more for each write, with a crash right after it.
pub fn with_every_crash(mut prepare: impl FnMut() -> Sim, story: impl Fn(&mut Sim)) -> String {
    let mut plain = prepare();
    let first = plain.writes + 1;
    story(&mut plain);
    for write in first..=plain.writes {
        let mut sim = prepare();
        sim.faults.crash_after = Some(write);
        story(&mut sim);
    }
    plain.transcript.to_string()
}

impl Sim {
    pub fn empty() -> Self {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        Self {
            server: Server::new(now),
            workloads: Workloads::default(),
            transcript: Transcript::default(),
            notices: Vec::new(),
            writes: 0,
            faults: Faults::default(),
            pace: Pace::CLOUD,
            options: Options::default(),
            engine: Engine::new(Options::default()),
            wake_at: Some(now),
            flights: Vec::new(),
            world_has_seen: 0,
            last_change: now,
            began: now,
        }
    }

    pub fn restart(&mut self) {
        self.engine = Engine::new(self.options.clone());
        self.server.watches.clear();
        self.flights.clear();
        self.wake_at = Some(self.server.now);
    }

    pub fn run_for(&mut self, seconds: usize) {
        self.wake_the_world();
        (0..seconds).for_each(|_| self.tick());
    }

    #[track_caller]
    pub fn run_until(&mut self, mut holds: impl FnMut(&Self) -> bool) {
        self.wake_the_world();
        for _ in 0..LONGEST_STORY_SECONDS {
            if holds(self) {
                return;
            }
            self.tick();
        }
        panic!("it never came to pass; the pool waits for: {}", self.waiting());
    }

    /// Runs until nothing is under way, and checks that no mark is left and nothing more is written.
    #[track_caller]
    pub fn settle(&mut self) {
        self.run_for(1);
        self.run_until(|sim| sim.wake_at.is_none() && sim.is_at_rest());
        invariants::no_mark_is_left(&self.server);
        assert!(!self.server.watches.contains_key(&Kind::Pod), "pods are watched only while there is work");
        let writes = self.writes;
        self.restart();
        self.run_for(3);
        assert_eq!(self.writes, writes, "a pool at rest causes no write");
    }

    /// Forgets the story so far.
    pub fn begin(&mut self) {
        (self.transcript, self.notices, self.began) = (Transcript::default(), Vec::new(), self.server.now);
    }

    pub fn second(&self) -> i64 {
        self.server.now.duration_since(self.began).as_secs()
    }

    /// How long nothing has changed for.
    pub fn silent_seconds(&self) -> i64 {
        self.server.now.duration_since(self.last_change).as_secs()
    }

    /// Puts a line in the transcript.
    pub fn narrate(&mut self, line: String) {
        self.transcript.add(self.second(), "user", line);
        self.last_change = self.server.now;
    }

    fn is_at_rest(&self) -> bool {
        self.server.all(Kind::Machine).all(invariants::is_available) && self.is_caught_up()
    }

    /// A story may have changed the workloads, which the server does not hold.
    fn wake_the_world(&mut self) {
        self.world_has_seen = u64::MAX;
    }

    /// One second, in which everyone acts until nobody has more to do.
    fn tick(&mut self) {
        if self.server.was_asked_the_time.take() {
            self.wake_the_world();
        }
        for round in 0.. {
            assert!(round < 200, "the controller does not come to rest");
            let version = self.server.version;
            let has_passed = self.run_controller();
            if self.world_has_seen != self.server.shared_version {
                self.world_has_seen = self.server.shared_version;
                provider::step(&mut self.server, self.pace);
                updater::step(&mut self.server, self.pace);
                self.workloads.step(&mut self.server);
            }
            if version != self.server.version {
                self.last_change = self.server.now;
            } else if !has_passed {
                break;
            }
        }
        self.server.now += SignedDuration::from_secs(1);
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let crash = self.faults.crash_after.map(|write| format!("with a crash after write {write}\n"));
            eprintln!("{}{}", crash.unwrap_or_default(), self.transcript);
        }
    }
}
