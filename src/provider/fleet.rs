//! What every provider knows: machines and their classes, nodes and their pods, and the drains under way.

use std::collections::HashMap;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, Stream};
use kube::Api;

use super::by_node::{ByNode, OnNode};
use super::class::{Classes, MachineClass, ProviderSpec};
use super::clock::Clock;
use super::drain::{self, Attempts, Eviction, Limits, News, Record, Settings, Step};
use super::machine::{Machine, Notes};
use super::node::Node;
use super::queue::Queue;
use super::runner::Key;
use super::write::{Kind, Write};
use super::{differ, watch_all};
use crate::api::keys;
use crate::cluster::{Cluster, watch};
use crate::model::{Change, Pod, Seen, Store};

/// A pod, with whatever else a provider keeps of it.
pub trait AnyPod: OnNode {
    fn base(&self) -> &Pod;
}

pub struct Fleet<P, S> {
    pub machines: Store<Machine>,
    pub classes: Classes<S>,
    pub nodes: Store<Node>,
    pub pods: ByNode<P>,
    pub has_target: bool,
    limits: Limits,
    drain_caches: drain::Caches,
    /// An entry for each machine that has the record of a drain.
    drains: HashMap<String, Drain>,
}

struct Drain {
    node: String,
    attempts: Attempts,
}

pub enum Update<P> {
    Machine(Box<Change<Seen<Machine>>>),
    Class(Box<Change<MachineClass>>),
    Node(Box<Change<Seen<Node>>>),
    Pod(Box<Change<Seen<P>>>),
    Drain(Box<drain::Update>),
}

/// An object as it was and as it is.
pub enum Changed<'a, P> {
    Machine(Option<&'a Machine>, Option<&'a Machine>),
    Class(String),
    Node(Option<&'a Node>, Option<&'a Node>),
    Pod(Option<&'a P>, Option<&'a P>),
}

pub fn updates<P: AnyPod>(
    control: &Cluster,
    target: Option<&Cluster>,
    namespace: &str,
) -> impl Stream<Item = Update<P>> + use<P> {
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

impl<P: AnyPod, S: ProviderSpec> Fleet<P, S> {
    pub fn new(limits: Limits, has_target: bool) -> Self {
        let (machines, classes, nodes, pods, drain_caches, drains) = Default::default();
        Self { machines, classes, nodes, pods, has_target, limits, drain_caches, drains }
    }

    pub fn is_live(&self) -> bool {
        let target = self.nodes.is_live() && self.pods.all.is_live() && self.drain_caches.is_live();
        self.machines.is_live() && self.classes.is_live && (target || !self.has_target)
    }

    pub fn version(&self, kind: Kind, name: &str) -> Option<&str> {
        match kind {
            Kind::Machine => self.machines.version(name),
            Kind::Node => self.nodes.version(name),
            Kind::Pod => self.pods.all.version(name),
            Kind::Deployment | Kind::Job => None,
        }
    }

    /// Wakes each machine that has changed, or whose drain has news. All else is up to `report`.
    pub fn apply(
        &mut self,
        update: Update<P>,
        queue: &mut Queue<Key>,
        mut report: impl FnMut(Changed<P>, &mut Queue<Key>),
    ) {
        match update {
            Update::Machine(change) => drop(self.machines.apply(*change, |before, after| {
                let Some(machine @ Machine { meta, .. }) = after.or(before) else { return };
                queue.wake(Key::Machine(meta.name.clone()));
                if differ(before, after, |it| it.status.notes.drain.as_ref().map(|drain| drain.started)) {
                    self.drains.remove(&meta.name);
                    if after.is_some() && machine.status.notes.drain.is_some() {
                        let node = machine.node_name().unwrap_or(&meta.name).into();
                        self.drains.insert(meta.name.clone(), Drain { node, attempts: Attempts::default() });
                    }
                }
                report(Changed::Machine(before, after), queue);
            })),
            Update::Class(change) => {
                self.classes.apply(*change).into_iter().for_each(|name| report(Changed::Class(name), queue));
            }
            Update::Node(change) => {
                self.nodes.apply(*change, |before, after| report(Changed::Node(before, after), queue));
            }
            Update::Pod(change) => drop(self.pods.apply(*change, |before, after| {
                let is_on = |node| before.into_iter().chain(after).any(|pod| pod.node() == Some(node));
                for (machine, _) in self.drains.iter().filter(|(_, drain)| is_on(&drain.node)) {
                    queue.wake(Key::Machine(machine.clone()));
                }
                report(Changed::Pod(before, after), queue);
            })),
            Update::Drain(update) => {
                self.drain_caches.apply(*update, |news| wake_drains(&news, &self.drains, &self.pods, queue));
            }
        }
    }

    /// Keeps other drains off the budgets of these evictions until [`Self::attempted`].
    pub fn reserve(&mut self, machine: &str, evictions: &[Eviction]) {
        self.drain_caches.reserve(machine, evictions);
    }

    /// Takes in the answers to a drain's requests.
    pub fn attempted(&mut self, machine: &str, attempts: Attempts, queue: &mut Queue<Key>) {
        if let Some(drain) = self.drains.get_mut(machine) {
            drain.attempts = attempts;
        }
        self.drain_caches.release(machine, |news| wake_drains(&news, &self.drains, &self.pods, queue));
    }

    /// Plans the drain of a machine's node. `notes` gets its record, and no step is taken until that is stored.
    pub fn drain(
        &self,
        machine: &Machine,
        node: &Node,
        retry_interval: Option<Duration>,
        notes: &mut Notes,
        clock: &mut Clock,
    ) -> Draining {
        let Machine { meta, drain_timeout, drain_rules, flaw, status: stored, .. } = machine;
        let force = meta.labels.get(keys::FORCE_DELETION).is_some_and(|value| value == "True");
        let settings = Settings { limits: self.limits, timeout: *drain_timeout, force, retry_interval }
            .under(drain_rules);
        let attempts = self.drains.get(&meta.name).map(|drain| drain.attempts.clone()).unwrap_or_default();
        let name = &node.base.name;
        let view = self.drain_caches.view(&node.base, self.pods.on(name).map(P::base).collect(), &attempts);
        let record = notes.drain.take().unwrap_or(Record { started: clock.now, ..Record::default() });
        let plan = drain::plan(&view, &settings, &record, clock);

        let mut description = drain::describe(name, plan.record.started, &plan.waits);
        description.extend(flaw.iter().map(|flaw| format!(" Ignoring {flaw}.")));
        notes.drain = Some(plan.record);
        let step = plan.step.filter(|_| *notes == stored.notes);
        Draining { description, node: name.clone(), attempts, step }
    }
}

pub struct Draining {
    pub description: String,
    node: String,
    attempts: Attempts,
    step: Option<Step>,
}

impl Draining {
    /// `then` gives the write that follows the end of the drain.
    pub fn write<R>(self, then: impl FnOnce() -> Write<R>) -> Option<Write<R>> {
        Some(match self.step? {
            Step::Cordon => Write::Cordon(self.node, self.attempts),
            Step::Evict(evictions) => Write::Evict(evictions, self.attempts),
            Step::End(ending) => Write::EndDrain(self.node, ending, then().into()),
        })
    }
}

fn wake_drains<P: AnyPod>(
    news: &News,
    drains: &HashMap<String, Drain>,
    pods: &ByNode<P>,
    queue: &mut Queue<Key>,
) {
    for (machine, Drain { node, .. }) in drains {
        if news.concerns(node, pods.on(node).map(P::base)) {
            queue.wake(Key::Machine(machine.clone()));
        }
    }
}
