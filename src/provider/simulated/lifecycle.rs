//! The life of a simulated machine, one write at a time. `docs/simulated-provider.md` tells it in words.

use jiff::Timestamp;
use serde_json::json;

use super::class::Spec;
use super::node;
use super::request::{Request, Write};
use super::world::World;
use crate::api::{Phase, keys};
use crate::provider::clock::{Clock, after};
use crate::provider::drain::Target;
use crate::provider::fleet::Draining;
use crate::provider::machine::{Machine, Status};
use crate::provider::node::Node;

const OUT_OF_QUOTA: &str = "ResourceExhausted";

pub fn tend(world: &World, name: &str, clock: &mut Clock) -> Option<Write> {
    let machine = world.fleet.machines.get(name).filter(|machine| world.serves(machine))?;
    let node = world.machine_and_node(name).map(|(_, node)| node);
    let mut life = Life { world, machine, node, clock, status: machine.status.clone() };
    if let Some(node) = node {
        life.status.conditions.clone_from(&node.conditions);
        life.status.notes.joined = true;
    }
    let write = if machine.meta.is_deleting() { life.delete() } else { life.keep() };
    write.or_else(|| life.report())
}

pub struct Life<'a> {
    pub world: &'a World,
    pub machine: &'a Machine,
    /// Its own node, never another of the same name.
    node: Option<&'a Node>,
    pub clock: &'a mut Clock,
    /// The status that it should have.
    pub status: Status,
}

impl<'a> Life<'a> {
    pub fn report(&self) -> Option<Write> {
        (self.status != self.machine.status).then(|| Write::Status(self.status.clone().into()))
    }

    fn keep(&mut self) -> Option<Write> {
        if self.status.notes.joined && self.node.is_none_or(|node| node.deleting) {
            return Some(Write::Own(Request::DeleteMachine));
        }
        if self.machine.has_vm()
            && let Some(write) = self.claim()
        {
            return Some(write);
        }
        let write = match (&self.status.phase, self.node) {
            (Some(Phase::Failed | Phase::Available), _) => None,
            (None | Some(Phase::Pending | Phase::CrashLoopBackOff), _) | (_, None) => self.create(),
            (_, Some(node)) => {
                self.check_health(node);
                self.update_in_place(node)
            }
        };
        // The status goes first, so that a template which the API server rejects cannot hold it up.
        write.or_else(|| self.report()).or_else(|| {
            let patch = node::update(self.node?, self.machine, self.world.is_real_cluster)?;
            Some(Write::Node(self.machine.meta.name.clone(), patch))
        })
    }

    /// The VM and the finalizer come in one write, so there is never one without the other.
    fn claim(&self) -> Option<Write> {
        let Machine { meta, .. } = self.machine;
        // The controller marks whichever node this label names.
        let node = (self.world.fleet.has_target && !self.name_is_taken()).then_some(&meta.name);
        if self.machine.has_vm()
            && meta.has_finalizer(keys::FINALIZER)
            && meta.labels.get(keys::NODE_NAME) == node
        {
            return None;
        }
        let finalizers = self.machine.meta.finalizers_with(true);
        let priority = meta.annotation(keys::PRIORITY).unwrap_or("3");
        Some(Write::Machine(json!({
            "metadata": {
                "finalizers": finalizers, "labels": {keys::NODE_NAME: node}, "annotations": {keys::PRIORITY: priority},
            },
            "spec": {"providerID": self.machine.vm_id()},
        })))
    }

    fn create(&mut self) -> Option<Write> {
        let starting = self.node.is_some_and(|node| node.base.awaits_critical_pods());
        if !starting && self.node.is_some_and(|node| node.ailment(self.machine).is_none()) {
            self.status.set(Phase::Running, "Create", "Successful", "The node has joined.");
            return None;
        }
        let timeout = self.machine.creation_timeout;
        if self.clock.elapsed(timeout, self.machine.meta.created) {
            let last = self.status.operation.clone();
            let cause =
                last.description.as_ref().filter(|_| last.has_failed()).map(|cause| format!(" {cause}"));
            let description =
                format!("No healthy node joined within {timeout:?}.{}", cause.unwrap_or_default());
            self.status.set(Phase::Failed, "Create", "Failed", description);
            self.status.operation.error_code = last.error_code;
            return None;
        }
        match self.admit() {
            Ok(class) if self.machine.has_vm() => self.boot(class),
            Ok(_) => self.claim(),
            Err((code, description)) => {
                self.status.set(Phase::CrashLoopBackOff, "Create", "Failed", description);
                self.status.operation.error_code = Some(code.into());
                None
            }
        }
    }

    /// The class to build it from, or an error code of Gardener's and why it cannot be built.
    fn admit(&self) -> Result<&'a Spec, (&'static str, String)> {
        let Machine { meta, class: name, flaw, .. } = self.machine;
        let class = match (self.world.fleet.classes.get(name), flaw) {
            (_, Some(flaw)) => Err(("InvalidArgument", format!("{flaw}."))),
            (None, _) => Err(("NotFound", format!("MachineClass {name} is gone."))),
            (Some(Err(flaw)), _) => Err(("InvalidArgument", format!("MachineClass {name}: {flaw}."))),
            (Some(Ok(class)), _) => Ok(class),
        }?;
        if self.name_is_taken() {
            return Err(("AlreadyExists", format!("Node {} exists and is not this machine's.", meta.name)));
        }
        match class.quota {
            Some(quota) if self.world.vms.len() >= quota && !self.world.vms.contains(&meta.name) => {
                Err((OUT_OF_QUOTA, format!("The quota of {quota} VMs in MachineClass {name} is used up.")))
            }
            _ => Ok(class),
        }
    }

    fn boot(&mut self, class: &Spec) -> Option<Write> {
        self.status.set(Phase::Pending, "Create", "Processing", "Waiting for the node to join.");
        let powered_on = *self.status.notes.powered_on.get_or_insert(self.clock.now);
        if self.node.is_some() || class.never_joins || !self.clock.elapsed(class.boot_time, powered_on) {
            return None;
        }
        if !self.world.fleet.has_target {
            self.status.set(Phase::Available, "Create", "Successful", "The VM is up.");
            return None;
        }
        let manifest = || node::manifest(self.machine, class, self.world.is_real_cluster, self.clock.now);
        self.report().or_else(|| Some(Write::Own(Request::CreateNode(manifest()))))
    }

    fn check_health(&mut self, node: &Node) {
        let ailment = match self.status.phase {
            Some(Phase::InPlaceUpdating) => None,
            Some(Phase::InPlaceUpdateFailed) => Some("its update has failed".into()),
            _ => {
                let ailment = node.ailment(self.machine);
                self.status.set_health(ailment.as_deref());
                ailment
            }
        };
        let Some(ailment) = ailment else { return self.status.notes.unhealthy_since = None };
        let since = *self.status.notes.unhealthy_since.get_or_insert(self.clock.now);
        if let Some(timeout) = self.machine.health_timeout
            && self.clock.elapsed(timeout, since)
            && self.is_next_to_fail()
        {
            let description = format!("The node has been unhealthy for over {timeout:?}: {ailment}.");
            self.status.set(Phase::Failed, "HealthCheck", "Failed", description);
        }
    }

    /// A pool loses one machine at a time, so that an outage cannot have all of it replaced. The order
    /// keeps two from failing together before either has seen the other do so.
    fn is_next_to_fail(&self) -> bool {
        let turn = |machine: &'a Machine| {
            Some((after(machine.health_timeout?, machine.status.notes.unhealthy_since?), &machine.meta.name))
        };
        let Some(ours) = turn(self.machine) else { return false };
        let Some(pool) = self.machine.meta.labels.get("name") else { return true };
        self.world.fleet.machines.iter().filter(|other| other.meta.labels.get("name") == Some(pool)).all(
            |other| {
                !other.meta.is_deleting()
                    && !matches!(
                        other.status.phase,
                        None | Some(Phase::Pending | Phase::CrashLoopBackOff | Phase::Failed)
                    )
                    && turn(other).is_none_or(|theirs| ours <= theirs)
            },
        )
    }

    fn delete(&mut self) -> Option<Write> {
        if !self.machine.meta.has_finalizer(keys::FINALIZER) {
            self.status = self.machine.status.clone();
            return None;
        }
        if let Some(node) = self.node.filter(|_| self.status.notes.powered_off.is_none()) {
            let draining = self.drain(node);
            self.status.set(Phase::Terminating, "Delete", "Processing", &draining.description);
            return draining.write(|| {
                self.power_off();
                Write::Status(self.status.clone().into())
            });
        }
        let powered_off = self.power_off();
        if !self.clock.elapsed(self.world.class_of(self.machine).delete_time, powered_off) {
            return None;
        }
        self.report().or_else(|| match self.node {
            Some(node) => (!node.deleting).then_some(Write::Own(Request::DeleteNode)),
            None => {
                let pods = self.world.fleet.pods.on(&self.machine.meta.name);
                let ours = pods.filter(|_| self.status.notes.joined && !self.name_is_taken());
                let patch = json!({"metadata": {"finalizers": self.machine.meta.finalizers_with(false)}});
                let pods = ours.map(|pod| Target::of(&pod.base)).collect();
                Some(Write::Own(Request::Release { pods, patch }))
            }
        })
    }

    pub fn drain(&mut self, node: &Node) -> Draining {
        let retry = self.world.class_of(self.machine).eviction_retry_interval.map(Into::into);
        self.world.fleet.drain(self.machine, node, retry, &mut self.status.notes, self.clock)
    }

    fn power_off(&mut self) -> Timestamp {
        self.status.set(Phase::Terminating, "Delete", "Processing", "Deleting the VM and its node.");
        *self.status.notes.powered_off.get_or_insert(self.clock.now)
    }

    fn name_is_taken(&self) -> bool {
        self.node.is_none() && self.world.fleet.nodes.get(&self.machine.meta.name).is_some()
    }
}

/// Whether a change to another machine could let this one go on.
pub fn waits_for_others(machine: &Machine) -> bool {
    machine.status.notes.unhealthy_since.is_some()
        || machine.status.operation.error_code.as_deref() == Some(OUT_OF_QUOTA)
}
