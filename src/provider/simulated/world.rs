//! All that the provider knows, and which decisions each piece of news reopens.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::StreamExt;
use futures::stream::{self, Stream};
use jiff::Timestamp;
use kube::Api;

use super::class::{Classes, MachineClass};
use super::kubelet::Pod;
use super::lifecycle::waits_for_others;
use super::machine::Machine;
use super::node::Node;
use super::{Key, Options};
use crate::cluster::{Cluster, watch};
use crate::model::{Change, Seen, Store};
use crate::provider::by_node::ByNode;
use crate::provider::drain::{self, Attempts, Limits, News};
use crate::provider::queue::Queue;
use crate::provider::watch_all;

pub struct World {
    pub machines: Store<Machine>,
    pub classes: Classes,
    pub nodes: Store<Node>,
    pub pods: ByNode<Pod>,
    pub drain_caches: drain::Caches,
    pub limits: Limits,
    pub has_target: bool,
    pub is_real_cluster: bool,
    detects_real_cluster: bool,
    /// The machines that count against a quota, including those whose VM is being asked for.
    pub vms: HashSet<String>,
    /// An entry for each machine that is being deleted.
    pub drains: HashMap<String, Attempts>,
    /// When each pod was first seen on its node, or first seen deleted.
    pub pod_seen: HashMap<String, Timestamp>,
    /// Each node's last heartbeat.
    pub beats: HashMap<String, Timestamp>,
    waiting_for_others: BTreeSet<String>,
}

pub enum Update {
    Machine(Box<Change<Seen<Machine>>>),
    Class(Box<Change<MachineClass>>),
    Node(Box<Change<Seen<Node>>>),
    Pod(Box<Change<Seen<Pod>>>),
    Drain(Box<drain::Update>),
}

pub fn updates(
    control: &Cluster,
    target: Option<&Cluster>,
    namespace: &str,
) -> impl Stream<Item = Update> + use<> {
    let client = || control.client.clone();
    let mut watches = vec![
        watch(Api::namespaced(client(), namespace)).map(|change| Update::Machine(change.into())).boxed(),
        watch(Api::namespaced(client(), namespace)).map(|change| Update::Class(change.into())).boxed(),
    ];
    if let Some(target) = target {
        watches.push(watch_all(target, |change| Update::Node(change.into())));
        watches.push(watch_all(target, |change| Update::Pod(change.into())));
        watches.push(drain::Caches::watch(target).map(|update| Update::Drain(update.into())).boxed());
    }
    stream::select_all(watches)
}

impl World {
    pub fn new(options: &Options, has_target: bool) -> Self {
        Self {
            machines: Store::default(),
            classes: Classes::default(),
            nodes: Store::default(),
            pods: ByNode::default(),
            drain_caches: drain::Caches::default(),
            limits: options.limits,
            has_target,
            is_real_cluster: options.real_cluster == Some(true),
            detects_real_cluster: options.real_cluster.is_none(),
            vms: HashSet::new(),
            drains: HashMap::new(),
            pod_seen: HashMap::new(),
            beats: HashMap::new(),
            waiting_for_others: BTreeSet::new(),
        }
    }

    /// Until then, nothing may be concluded from an object's absence.
    pub fn is_live(&self) -> bool {
        let target = self.nodes.is_live() && self.pods.all.is_live() && self.drain_caches.is_live();
        self.machines.is_live() && self.classes.is_live && (target || !self.has_target)
    }

    /// Once there is a VM, its ID decides, so a machine can outlive its class.
    pub fn serves(&self, machine: &Machine) -> bool {
        machine.has_vm() || (machine.provider_id.is_none() && self.classes.get(&machine.class).is_some())
    }

    /// The node of this name, if it is one of ours.
    pub fn machine_and_node(&self, name: &str) -> Option<(&Machine, &Node)> {
        self.machines.get(name).zip(self.nodes.get(name)).filter(|(machine, node)| node.belongs_to(machine))
    }

    pub fn apply(&mut self, update: Update, queue: &mut Queue<Key>, now: Timestamp) {
        // The machines whose kubelet has to look at all of its pods again.
        let kubelets = match update {
            Update::Machine(change) => self.apply_machine(*change, queue),
            Update::Node(change) => self.apply_node(*change, queue),
            Update::Class(change) => {
                let classes = self.classes.apply(*change);
                let members = self.machines.iter().filter(|machine| classes.contains(&machine.class));
                members.map(|machine| machine.meta.name.clone()).collect()
            }
            Update::Pod(change) => return self.apply_pod(*change, queue, now),
            Update::Drain(update) => {
                return self
                    .drain_caches
                    .apply(*update, |news| wake_drains(&news, &self.drains, &self.pods, queue));
            }
        };
        for name in kubelets {
            self.pods.on(&name).for_each(|pod| queue.wake(Key::Pod(pod.base.id.clone())));
            queue.wake(Key::Heartbeat(name.clone()));
            queue.wake(Key::Machine(name));
        }
    }

    fn apply_machine(&mut self, change: Change<Seen<Machine>>, queue: &mut Queue<Key>) -> Vec<String> {
        let mut kubelets = vec![];
        self.machines.apply(change, |before, after| {
            let Some(name) = after.or(before).map(|machine| &machine.meta.name) else { return };
            queue.wake(Key::Machine(name.clone()));
            if differ(before, after, |machine| (&machine.meta.uid, &machine.class, &machine.provider_id)) {
                kubelets.push(name.clone());
                self.vms.remove(name);
                self.vms.extend(after.filter(|machine| machine.has_vm()).map(|_| name.clone()));
            }
            if after.is_some_and(|machine| machine.meta.is_deleting()) {
                self.drains.entry(name.clone()).or_default();
            } else {
                self.drains.remove(name);
            }
            self.waiting_for_others.remove(name);
            self.waiting_for_others.extend(after.filter(|it| waits_for_others(it)).map(|_| name.clone()));
            if differ(before, after, |machine| (&machine.status.phase, machine.health_timeout)) {
                self.waiting_for_others.iter().for_each(|other| queue.wake(Key::Machine(other.clone())));
            }
        });
        kubelets
    }

    fn apply_node(&mut self, change: Change<Seen<Node>>, queue: &mut Queue<Key>) -> Vec<String> {
        let mut kubelets = vec![];
        self.nodes.apply(change, |before, after| {
            let Some(name) = after.or(before).map(|node| &node.base.name) else { return };
            queue.wake(Key::Machine(name.clone()));
            if differ(before, after, |node| (&node.base.uid, &node.conditions)) {
                kubelets.push(name.clone());
                self.beats.remove(name);
            }
            if self.detects_real_cluster
                && !self.is_real_cluster
                && after.is_some_and(|it| it.has_real_kubelet)
            {
                tracing::info!(
                    node = name,
                    "found a real kubelet; simulated nodes get a taint and send heartbeats"
                );
                self.is_real_cluster = true;
                kubelets.extend(self.vms.iter().cloned());
            }
        });
        kubelets
    }

    /// Takes in the answers to a drain's requests.
    pub fn attempted(&mut self, node: &str, attempts: Attempts, queue: &mut Queue<Key>) {
        if let Some(drain) = self.drains.get_mut(node) {
            *drain = attempts;
        }
        self.drain_caches.release(node, |news| wake_drains(&news, &self.drains, &self.pods, queue));
    }

    fn apply_pod(&mut self, change: Change<Seen<Pod>>, queue: &mut Queue<Key>, now: Timestamp) {
        self.pods.apply(change, |before, after| {
            for node in before.into_iter().chain(after).filter_map(|pod| pod.base.node.as_ref()) {
                if self.drains.contains_key(node) {
                    queue.wake(Key::Machine(node.clone()));
                }
            }
            let Some(id) = after.or(before).map(|pod| &pod.base.id) else { return };
            if after.is_none() {
                self.pod_seen.remove(id);
            } else if differ(before, after, |pod| (&pod.base.uid, &pod.base.node, pod.base.is_deleting())) {
                self.pod_seen.insert(id.clone(), now);
            }
            queue.wake(Key::Pod(id.clone()));
        });
    }
}

fn wake_drains(news: &News, drains: &HashMap<String, Attempts>, pods: &ByNode<Pod>, queue: &mut Queue<Key>) {
    for node in drains.keys().filter(|node| news.concerns(node, pods.on(node).map(|pod| &pod.base))) {
        queue.wake(Key::Machine(node.clone()));
    }
}

fn differ<'a, T, P: PartialEq>(
    before: Option<&'a T>,
    after: Option<&'a T>,
    part: impl Fn(&'a T) -> P,
) -> bool {
    before.map(&part) != after.map(&part)
}
