//! The model cluster, with the real engine running against it.

mod in_place_invariants;
mod invariants;
mod pool;
mod provider;
mod server;
mod transcript;
mod updater;
mod workloads;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use landfall::cluster::{Answer, Write};
use landfall::controller::Engine;
use landfall::model::Kind;
use landfall::plan::{Options, Steering};
use landfall::telemetry::events::Notice;

pub use invariants::{class_of, has_taint};
pub use pool::deployment;
pub use provider::{node, set_phase};
pub use server::{Server, is_deleting, is_ready, name, text};
use transcript::Transcript;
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
    pub options: Options,
    pub engine: Engine,
    /// When the engine wants its next pass.
    wake_at: Option<Timestamp>,
    began: Timestamp,
}

#[derive(Default)]
pub struct Faults {
    /// The controller is killed after its write with this number.
    pub crash_after: Option<usize>,
    /// Watches lag, writes are reordered, refused or lose their replies, and the controller crashes.
    pub chaos: Option<fastrand::Rng>,
    /// Writes that the server refuses.
    pub denied: Option<fn(&Write) -> bool>,
    unreachable: BTreeSet<Kind>,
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
            options: Options::default(),
            engine: Engine::new(Options::default()),
            wake_at: Some(now),
            began: now,
        }
    }

    pub fn restart(&mut self) {
        self.engine = Engine::new(self.options.clone());
        self.server.watches.clear();
        self.wake_at = Some(self.server.now);
    }

    pub fn set_unreachable(&mut self, kind: Kind, is_unreachable: bool) {
        _ = if is_unreachable {
            self.faults.unreachable.insert(kind)
        } else {
            self.faults.unreachable.remove(&kind)
        };
        if self.server.watches.contains_key(&kind) {
            self.watch(kind);
        }
    }

    pub fn run_for(&mut self, seconds: usize) {
        (0..seconds).for_each(|_| self.tick());
    }

    #[track_caller]
    pub fn run_until(&mut self, holds: impl Fn(&Self) -> bool) {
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
        self.tick();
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

    /// Lets the controller see all that has happened, as it would before a person could act on it.
    pub fn catch_up(&mut self) {
        for watch in self.server.watches.values_mut() {
            watch.drain(..).for_each(|update| _ = self.engine.observe(update, self.server.now));
        }
        self.wake_at = Some(self.server.now);
    }

    fn is_at_rest(&self) -> bool {
        let is_up =
            |machine: &serde_json::Value| provider::phase(machine) == "Running" && !is_deleting(machine);
        self.server.all(Kind::Machine).all(is_up)
            && self.server.watches.values().all(|watch| watch.is_empty())
    }

    /// One second, in which everyone acts until nobody has more to do.
    fn tick(&mut self) {
        for round in 0.. {
            assert!(round < 200, "the controller does not come to rest");
            let version = self.server.version;
            let has_passed = self.run_controller();
            provider::step(&mut self.server);
            updater::step(&mut self.server);
            self.workloads.step(&mut self.server);
            if !has_passed && version == self.server.version {
                break;
            }
        }
        self.server.now += SignedDuration::from_secs(1);
    }

    fn happens(&mut self, one_in: u32) -> bool {
        self.faults.chaos.as_mut().is_some_and(|rng| rng.u32(..one_in) == 0)
    }

    fn run_controller(&mut self) -> bool {
        let now = self.server.now;
        let mut wants_pass = self.wake_at.is_some_and(|time| time <= now);
        for (kind, watch) in &mut self.server.watches {
            // The invariants are judged by the newest spec, so that watch alone never lags.
            let lags = self.faults.chaos.as_mut().filter(|_| *kind != Kind::Deployment);
            let delivered =
                lags.map_or(watch.len(), |rng| if rng.bool() { 0 } else { rng.usize(..=watch.len() * 2) });
            watch
                .drain(..delivered.min(watch.len()))
                .for_each(|update| wants_pass |= self.engine.observe(update, now));
        }
        if !wants_pass {
            return false;
        }
        let mut pass = self.engine.pass(now);
        self.wake_at = if pass.writes.is_empty() { pass.wake_at } else { Some(now) };
        pass.stop.iter().for_each(|kind| _ = self.server.watches.remove(kind));
        pass.start.iter().for_each(|kind| self.watch(*kind));
        for notice in pass.notices {
            if notice.warning
                || ["Rollout", "DeploymentRollback"].iter().any(|it| notice.reason.starts_with(it))
            {
                self.transcript.add(self.second(), "event", format!("{}: {}", notice.reason, notice.message));
            }
            self.notices.push(notice);
        }
        if let Some(rng) = &mut self.faults.chaos {
            rng.shuffle(&mut pass.writes);
        }
        for (ticket, write) in pass.writes {
            let answer = self.send(&write);
            if self.faults.crash_after == Some(self.writes) || self.happens(40) {
                self.restart();
                break;
            }
            self.engine.answer(ticket, &answer, now);
        }
        true
    }

    fn watch(&mut self, kind: Kind) {
        self.server.watch(kind);
        if self.faults.unreachable.contains(&kind) {
            self.server.watches.insert(kind, [Server::broken(kind)].into());
        }
    }

    fn send(&mut self, write: &Write) -> Answer {
        self.writes += 1;
        if self.faults.denied.is_some_and(|is_denied| is_denied(write)) || self.happens(20) {
            return Answer::Refused("denied by a webhook".into());
        }
        if self.happens(30) {
            return Answer::Unknown("the request was lost".into());
        }
        let before = self.server.get(write.kind, &write.name).cloned();
        let answer = self.server.handle(write);
        if let Answer::Done { name, .. } = &answer {
            self.transcript.add_write(
                self.second(),
                write,
                name,
                before.as_ref(),
                self.server.get(write.kind, name),
            );
            invariants::after_write(
                &self.server,
                write,
                before.as_ref(),
                self.options.steering != Steering::Off,
            );
            if self.faults.chaos.is_none() {
                invariants::taints_are_recorded(&self.server);
            }
        }
        if self.happens(15) { Answer::Unknown("the reply was lost".into()) } else { answer }
    }
}

impl Drop for Sim {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("crash after write {:?}\n{}", self.faults.crash_after, self.transcript);
        }
    }
}
