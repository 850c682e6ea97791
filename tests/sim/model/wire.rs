//! What passes between the controller and the server, and what can go wrong on the way.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fastrand::Rng;
use jiff::Timestamp;
use landfall::cluster::{Answer, Verb, Write};
use landfall::controller::Ticket;
use landfall::model::Kind;

use super::invariants::{self, Intent};
use super::{Server, Sim, label};

#[derive(Default)]
pub struct Faults {
    /// The controller is killed after its write with this number.
    pub crash_after: Option<usize>,
    pub chaos: Option<Chaos>,
    /// Writes that the server refuses.
    pub denied: Option<fn(&Write) -> bool>,
    /// Watches that hang in silence, and until when.
    pub stalled: BTreeMap<Kind, Timestamp>,
    unreachable: BTreeSet<Kind>,
    /// What was written from stale caches may not have been put right yet.
    had_chaos: bool,
}

/// Watches lag. Writes and replies are late, reordered or lost, writes are refused, and the controller crashes.
pub struct Chaos {
    pub rng: Rng,
    /// Makes losses, refusals and crashes this many times rarer.
    pub calm: u32,
}

/// A write that the controller has had no answer to.
pub struct Flight {
    ticket: Ticket,
    write: Write,
    intent: Rc<Intent>,
    answer: Option<Answer>,
}

impl Faults {
    fn happens(&mut self, one_in: u32) -> bool {
        self.chaos.as_mut().is_some_and(|chaos| chaos.rng.u32(..one_in * chaos.calm) == 0)
    }

    fn delays(&mut self) -> bool {
        self.chaos.as_mut().is_some_and(|chaos| chaos.rng.u8(..5) == 0)
    }

    /// How many of the changes that a watch holds get through now.
    fn let_through(&mut self, kind: Kind, held: usize, now: Timestamp) -> usize {
        if held == 0 || self.stalled.get(&kind).is_some_and(|until| *until > now) {
            return 0;
        }
        let Some(Chaos { rng, .. }) = &mut self.chaos else { return held };
        if rng.u8(..3) == 0 { 0 } else { rng.usize(1..=held * 3).min(held) }
    }
}

impl Sim {
    pub fn set_unreachable(&mut self, kind: Kind, is_unreachable: bool) {
        let unreachable = &mut self.faults.unreachable;
        let is_news = if is_unreachable { unreachable.insert(kind) } else { unreachable.remove(&kind) };
        if is_news {
            self.expire(kind);
        }
    }

    pub fn end_the_faults(&mut self) {
        self.narrate("the faults end".into());
        let Faults { unreachable, .. } =
            std::mem::replace(&mut self.faults, Faults { had_chaos: true, ..Faults::default() });
        unreachable.into_iter().for_each(|kind| self.expire(kind));
        self.run_for(1);
    }

    /// The watch loses what it has not delivered, and lists again.
    pub fn expire(&mut self, kind: Kind) {
        if self.server.watches.contains_key(&kind) {
            self.watch(kind);
        }
    }

    /// Does harm that the controller learns of before its next write. Nobody could answer for one that was
    /// already under way.
    pub fn harm(&mut self, harm: impl FnOnce(&mut Self)) {
        let chaos = self.faults.chaos.take();
        self.fly();
        self.faults.chaos = chaos;
        harm(self);
        for kind in [Kind::Machine, Kind::Node] {
            let updates = self.server.watches.get_mut(&kind).into_iter().flat_map(|watch| watch.drain(..));
            updates.for_each(|update| _ = self.engine.observe(update, self.server.now));
        }
        self.wake_at = Some(self.server.now);
    }

    /// Returns whether it made a pass.
    pub(super) fn run_controller(&mut self) -> bool {
        let now = self.server.now;
        self.fly();
        let mut wants_pass = self.wake_at.is_some_and(|time| time <= now);
        for (kind, watch) in &mut self.server.watches {
            let delivered = self.faults.let_through(*kind, watch.len(), now);
            watch.drain(..delivered).for_each(|update| wants_pass |= self.engine.observe(update, now));
        }
        if !wants_pass {
            return false;
        }
        let pass = self.engine.pass(now);
        self.wake_at = pass.wake_at;
        if !pass.writes.is_empty() {
            let intent = Rc::new(Intent::known_to(&self.engine, &self.server));
            if self.is_caught_up() {
                pass.writes
                    .iter()
                    .for_each(|(_, write)| invariants::before_write(&self.server, write, &intent));
            }
            // A plan that adds to a lane's open writes has asked for those again.
            let lanes = Vec::from_iter(pass.writes.iter().filter_map(|(_, write)| lane(&self.server, write)));
            for flight in &mut self.flights {
                if lane(&self.server, &flight.write).is_some_and(|lane| lanes.contains(&lane)) {
                    flight.intent = Rc::clone(&intent);
                }
            }
            let flight = |(ticket, write)| Flight { ticket, write, intent: Rc::clone(&intent), answer: None };
            self.flights.extend(pass.writes.into_iter().map(flight));
        }
        pass.stop.iter().for_each(|kind| _ = self.server.watches.remove(kind));
        pass.start.iter().for_each(|kind| self.watch(*kind));
        for notice in pass.notices {
            self.transcript.add_notice(self.second(), &notice);
            self.notices.push(notice);
        }
        self.fly();
        true
    }

    pub(super) fn is_caught_up(&self) -> bool {
        self.flights.is_empty() && self.server.watches.values().all(|watch| watch.is_empty())
    }

    fn watch(&mut self, kind: Kind) {
        if self.faults.unreachable.contains(&kind) {
            self.server.watches.insert(kind, [Server::broken(kind)].into());
        } else {
            self.server.watch(kind);
        }
    }

    /// Takes each write to the server and its answer back, but for those that are held up.
    fn fly(&mut self) {
        let mut flights = std::mem::take(&mut self.flights);
        if let Some(chaos) = &mut self.faults.chaos {
            chaos.rng.shuffle(&mut flights);
        }
        for mut flight in flights {
            if flight.answer.is_none() && !self.faults.delays() {
                flight.answer = Some(self.send(&flight.write, &flight.intent));
                if self.faults.crash_after == Some(self.writes) || self.faults.happens(40) {
                    return self.restart();
                }
            }
            match &flight.answer {
                Some(answer) if !self.faults.delays() => {
                    self.engine.answer(flight.ticket, answer, self.server.now);
                    self.wake_at = Some(self.server.now);
                }
                _ => self.flights.push(flight),
            }
        }
    }

    fn send(&mut self, write: &Write, intent: &Intent) -> Answer {
        self.writes += 1;
        if self.faults.denied.is_some_and(|is_denied| is_denied(write)) || self.faults.happens(20) {
            return Answer::Refused("denied by a webhook".into());
        }
        if self.faults.happens(30) {
            return Answer::Unknown("the request was lost".into());
        }
        let before = self.server.read(write.kind, &write.name);
        let answer = self.server.handle(write);
        if let Answer::Done { name, .. } = &answer {
            let after = self.server.get(write.kind, name);
            self.transcript.add_write(self.second(), write, name, before.as_deref(), after);
            invariants::after_write(&self.server, write, before.as_deref(), intent);
            if self.faults.chaos.is_none() && !self.faults.had_chaos {
                invariants::taints_are_recorded(&self.server);
            }
        }
        if self.faults.happens(15) { Answer::Unknown("the reply was lost".into()) } else { answer }
    }
}

/// For a write that adds a machine or takes one out of service: its pool, and whether it adds.
fn lane<'a>(server: &'a Server, write: &'a Write) -> Option<(&'a str, bool)> {
    match (write.verb, write.kind) {
        (Verb::Create, Kind::Machine) => Some((label(&write.body, "name"), true)),
        (Verb::Delete, Kind::Machine) | (Verb::MergePatch, Kind::Node) => {
            Some((label(server.get(Kind::Machine, &write.name)?, "name"), false))
        }
        _ => None,
    }
}
