//! One attempt at upgrading one node.
//!
//! Until the node's condition says `ReadyForUpdate`, the controller may withdraw its order. From then on the
//! attempt runs to a result. Both sides write the node with the version that they read, so only one can win.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::job::{self, Job};
use super::lifecycle::clear_jobs;
use super::request::{Failure, Request, Write};
use super::world::World;
use crate::api::keys;
use crate::model::{Handshake, Order};
use crate::provider::clock::Clock;
use crate::provider::machine::{Machine, Notes, Status};
use crate::provider::merged;
use crate::provider::node::{self, Node};

/// The controller may have seen a class or a set that the watches here have yet to show.
const CLASS_DELAY: Duration = Duration::from_secs(2);

pub struct Upgrade<'a> {
    world: &'a World,
    machine: &'a Machine,
    node: &'a Node,
    order: &'a Order,
    job: String,
}

impl<'a> Upgrade<'a> {
    /// The one that has been ordered and has no result yet.
    pub fn of(world: &'a World, machine: &'a Machine, node: &'a Node) -> Option<Self> {
        let update = &node.base.update;
        // Taking the label off withdraws only an upgrade that has left the node as it was.
        let is_open = (update.is_selected || update.is_in_doubt()) && update.outcome.is_none();
        let order = update.order.as_deref().filter(|_| is_open)?;
        Some(Self { world, machine, node, order, job: job::name(&machine.meta, &node.base.name, order) })
    }

    pub fn has_begun(&self) -> bool {
        self.began().is_some()
    }

    /// The condition names the Job, which tells this attempt from an earlier one.
    fn began(&self) -> Option<Timestamp> {
        let condition = self.node.conditions.iter().find(|it| it.type_ == keys::IN_PLACE_CONDITION)?;
        let is_ours = self.node.base.update.handshake == Some(Handshake::ReadyForUpdate)
            && condition.message.as_ref()?.contains(&self.job);
        condition.last_transition_time.as_ref().filter(|_| is_ours).map(|time| time.0)
    }

    pub fn advance(&self, status: &mut Status, clock: &mut Clock) -> Option<Write> {
        if status.notes.job.as_ref() != Some(&self.job) {
            status.notes = Notes::default();
        }
        match self.began() {
            None => self.prepare(status, clock),
            Some(began) => self.run(began, status, clock),
        }
    }

    /// Nothing is done to the node before the Job is known to be valid.
    fn prepare(&self, status: &mut Status, clock: &mut Clock) -> Option<Write> {
        let Self { world, machine, node, .. } = *self;
        let name = &node.base.name;
        status.notes.job_seen = false;
        if let Some(earlier) = world.jobs.on(&world.claim(&machine.meta.name)).next() {
            status.updating(&format!("Waiting for Job {}/{} to go.", world.job_namespace, earlier.name));
            // After a failure, one that is still at work has had its time.
            let patience = if self.order.retried { Duration::ZERO } else { machine.update_timeout };
            return clear_jobs(world, &machine.meta.name, patience, clock).unwrap_or_default();
        }
        // A rollback after a failure that ran no Job needs none either.
        let is_there = self.order.retried && self.runs(&self.order.class);
        if is_there && world.class(&self.order.class).is_ok_and(|class| class.job.is_none()) {
            return Some(self.succeed("The node was never changed.", clock));
        }
        let manifest = match status.notes.job_refused.clone().map_or_else(|| self.manifest(), Err) {
            Ok(manifest) => manifest,
            Err(why) if status.notes.job_refused.is_some() => return Some(self.fail(why, None, clock)),
            Err(why) => {
                return clock.elapsed(CLASS_DELAY, self.order.since).then(|| self.fail(why, None, clock));
            }
        };
        let commit =
            node::handshake(Handshake::ReadyForUpdate, &self.describe("upgrades the node"), clock.now);
        let commit = Write::NodeStatus(name.clone(), commit);
        let write = if machine.drain_rules.drain == Some(false) {
            status.notes.drain = None;
            status.updating(&format!("Cordoning {name}."));
            Some(if node.base.cordoned { commit } else { Write::Cordon(name.clone(), Default::default()) })
        } else {
            let draining = world.fleet.drain(machine, node, None, &mut status.notes, clock);
            status.updating(&draining.description);
            draining.write(|| commit)
        };
        match status.notes.job.replace(self.job.clone()) {
            Some(_) => write,
            None => Some(Write::Own(Request::Rehearse(
                world.job_namespace.clone(),
                manifest,
                status.clone().into(),
            ))),
        }
    }

    fn run(&self, began: Timestamp, status: &mut Status, clock: &mut Clock) -> Option<Write> {
        let timeout = self.machine.update_timeout;
        let job = self.world.jobs.all.get(&self.job);
        if job.is_some() {
            status.notes = Notes { job: Some(self.job.clone()), job_seen: true, ..Notes::default() };
        }
        let state = match job.map(|job| &job.end) {
            // The patch fails if the node has changed, so it is Ready now, after the Job, whatever the cache's lag.
            Some(Some(Ok(()))) if self.node.base.is_ready() => {
                return self
                    .set_class(&self.order.class)
                    .or(Some(self.succeed(&self.describe("has succeeded"), clock)));
            }
            Some(Some(Ok(()))) => "has succeeded, and the node is not Ready",
            Some(Some(Err(reason))) => {
                return Some(self.fail(self.describe(&format!("has failed ({reason})")), job, clock));
            }
            Some(None) => "is running",
            None if status.notes.job_seen => {
                return Some(self.fail(self.describe("was deleted"), None, clock));
            }
            None => "has not been created",
        };
        if job.is_some() {
            status.updating(&self.describe(state));
        }
        if clock.elapsed(timeout, began) {
            let why = format!("After the inPlaceUpdateTimeout of {timeout:?}, {}", self.describe(state));
            return Some(self.fail(why, job, clock));
        }
        self.set_class("").or_else(|| {
            job.is_none().then(|| match self.manifest() {
                Ok(manifest) => Write::Own(Request::CreateJob(self.world.job_namespace.clone(), manifest)),
                Err(why) => self.fail(why, None, clock),
            })
        })
    }

    fn manifest(&self) -> Result<Value, String> {
        let (class, claim) = (&self.order.class, self.world.claim(&self.machine.meta.name));
        // A kubelet can write an order on its own Node.
        if !self.world.has_revision(self.machine, self.order) {
            return Err(format!("The annotation {} names no revision of the node's pool.", keys::UPDATE));
        }
        let manifest = self.world.class(class)?.manifest(&self.job, &self.node.base.name, &claim);
        manifest.ok_or_else(|| format!("MachineClass {class} has no providerSpec.job; add one, then retry."))
    }

    fn set_class(&self, class: &str) -> Option<Write> {
        let patch = json!({"metadata": {"annotations": {keys::RUNS_CLASS: class}}});
        (!self.runs(class)).then_some(Write::Machine(patch))
    }

    fn runs(&self, class: &str) -> bool {
        self.machine.meta.annotation(keys::RUNS_CLASS) == Some(class)
    }

    fn describe(&self, state: &str) -> String {
        format!("Job {}/{} {state}.", self.world.job_namespace, self.job)
    }

    fn succeed(&self, message: &str, clock: &Clock) -> Write {
        let patch = merged(node::success(), node::handshake(Handshake::UpdateSuccessful, message, clock.now));
        Write::NodeStatus(self.node.base.name.clone(), patch)
    }

    fn fail(&self, why: String, job: Option<&Job>, clock: &Clock) -> Write {
        Write::Own(Request::Fail(Failure {
            node: self.node.base.name.clone(),
            patch: merged(node::failure(&why), node::handshake(Handshake::UpdateFailed, &why, clock.now)),
            job: job.map(|job| (self.world.job_namespace.clone(), job.name.clone())),
            why,
        }))
    }
}
