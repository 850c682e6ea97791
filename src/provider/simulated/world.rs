//! All that the provider knows, and which decisions each piece of news reopens.

use std::collections::{BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use super::Options;
use super::class::Spec;
use super::kubelet::{self, Pod};
use super::lifecycle::{self, waits_for_others};
use super::request::{Request, Write};
use crate::api::keys;
use crate::provider::clock::Clock;
use crate::provider::differ;
use crate::provider::fleet::{Changed, Fleet, Update};
use crate::provider::machine::Machine;
use crate::provider::node::Node;
use crate::provider::queue::Queue;
use crate::provider::runner::{Key, Provider};
use crate::provider::write::Kind;

pub struct World {
    pub fleet: Fleet<Pod, Spec>,
    pub is_real_cluster: bool,
    detects_real_cluster: bool,
    /// The machines that count against a quota, including those whose VM is being asked for.
    pub vms: HashSet<String>,
    /// When each pod was first seen on its node, or first seen deleted.
    pub pod_seen: HashMap<String, Timestamp>,
    /// Each node's last heartbeat.
    pub beats: HashMap<String, Timestamp>,
    waiting_for_others: BTreeSet<String>,
    defaults: Spec,
}

impl World {
    pub fn new(options: &Options, has_target: bool) -> Self {
        Self {
            fleet: Fleet::new(options.limits, has_target),
            is_real_cluster: options.real_cluster == Some(true),
            detects_real_cluster: options.real_cluster.is_none(),
            vms: HashSet::new(),
            pod_seen: HashMap::new(),
            beats: HashMap::new(),
            waiting_for_others: BTreeSet::new(),
            defaults: Spec::default(),
        }
    }

    /// Once there is a VM, its ID decides, so a machine can outlive its class.
    pub fn serves(&self, machine: &Machine) -> bool {
        machine.has_vm()
            || (machine.provider_id.is_none() && self.fleet.classes.get(&machine.class).is_some())
    }

    /// The node of this name, if it is one of ours.
    pub fn machine_and_node(&self, name: &str) -> Option<(&Machine, &Node)> {
        let Fleet { machines, nodes, .. } = &self.fleet;
        machines.get(name).zip(nodes.get(name)).filter(|(machine, node)| machine.registered(node))
    }

    /// A machine that is up goes on working when its class is deleted or spoiled.
    pub fn class(&self, name: &str) -> &Spec {
        self.fleet.classes.get(name).and_then(|spec| spec.as_ref().ok()).unwrap_or(&self.defaults)
    }

    pub fn class_of(&self, machine: &Machine) -> &Spec {
        self.class(self.class_name(machine))
    }

    /// An update in place changes the node's class, and leaves the Machine's.
    fn class_name<'a>(&'a self, machine: &'a Machine) -> &'a str {
        let node = self.machine_and_node(&machine.meta.name).map(|(_, node)| node);
        node.and_then(|node| node.base.labels.get(keys::SIMULATED_CLASS)).unwrap_or(&machine.class)
    }
}

impl Provider for World {
    type Pod = Pod;
    type Spec = Spec;
    type Update = Update<Pod>;
    type Request = Request;

    fn fleet(&mut self) -> &mut Fleet<Pod, Spec> {
        &mut self.fleet
    }

    fn is_live(&self) -> bool {
        self.fleet.is_live()
    }

    fn version(&self, kind: Kind, name: &str) -> Option<&str> {
        self.fleet.version(kind, name)
    }

    fn decide(&mut self, key: &Key, clock: &mut Clock) -> Option<Write> {
        let write = match key {
            Key::Machine(name) => lifecycle::tend(self, name, clock),
            Key::Pod(id) => kubelet::tend_pod(self, id, clock).map(Write::Own),
            Key::Heartbeat(name) => kubelet::beat(self, name, clock),
            Key::Pool(_) => None,
        }?;
        match write {
            // Counted now, or machines created together would all get the last VM of a quota.
            Write::Machine(_) => drop(self.vms.insert(key.name().into())),
            Write::Own(Request::Heartbeat(_)) => drop(self.beats.insert(key.name().into(), clock.now)),
            _ => {}
        }
        Some(write)
    }

    fn apply(&mut self, update: Update<Pod>, queue: &mut Queue<Key>, now: Timestamp) {
        // The machines whose kubelet has to look at all of its pods again.
        let (mut kubelets, mut classes) = (vec![], vec![]);
        self.fleet.apply(update, queue, |changed, queue| match changed {
            Changed::Machine(before, after) => {
                let Some(name) = after.or(before).map(|machine| &machine.meta.name) else { return };
                if differ(before, after, |it| (&it.meta.uid, &it.class, &it.provider_id)) {
                    kubelets.push(name.clone());
                    self.vms.remove(name);
                    self.vms.extend(after.filter(|machine| machine.has_vm()).map(|_| name.clone()));
                }
                self.waiting_for_others.remove(name);
                self.waiting_for_others.extend(after.filter(|it| waits_for_others(it)).map(|_| name.clone()));
                if differ(before, after, |machine| (&machine.status.phase, machine.health_timeout)) {
                    self.waiting_for_others.iter().for_each(|other| queue.wake(Key::Machine(other.clone())));
                }
            }
            Changed::Class(name) => classes.push(name),
            Changed::Node(before, after) => {
                let Some(name) = after.or(before).map(|node| &node.base.name) else { return };
                queue.wake(Key::Machine(name.clone()));
                if differ(before, after, |node| (&node.base.uid, &node.conditions)) {
                    kubelets.push(name.clone());
                    self.beats.remove(name);
                }
                let is_real = after.is_some_and(|node| !node.kubelet_version.is_empty());
                if is_real && self.detects_real_cluster && !self.is_real_cluster {
                    tracing::info!(
                        node = name,
                        "found a real kubelet; simulated nodes get a taint and send heartbeats"
                    );
                    self.is_real_cluster = true;
                    kubelets.extend(self.vms.iter().cloned());
                }
            }
            Changed::Pod(before, after) => {
                let Some(id) = after.or(before).map(|pod| &pod.base.id) else { return };
                if after.is_none() {
                    self.pod_seen.remove(id);
                } else if differ(before, after, |pod| (&pod.base.uid, &pod.base.node, pod.base.is_deleting()))
                {
                    self.pod_seen.insert(id.clone(), now);
                }
                queue.wake(Key::Pod(id.clone()));
            }
        });
        for class in classes {
            let is_affected =
                |it: &&Machine| it.status.notes.update_began.is_some() || self.class_name(it) == class;
            kubelets.extend(self.fleet.machines.iter().filter(is_affected).map(|it| it.meta.name.clone()));
        }
        for name in kubelets {
            self.fleet.pods.on(&name).for_each(|pod| queue.wake(Key::Pod(pod.base.id.clone())));
            queue.wake(Key::Heartbeat(name.clone()));
            queue.wake(Key::Machine(name));
        }
    }
}
