//! All that the provider knows, and which decisions each piece of news reopens.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, Stream};
use jiff::Timestamp;
use kube::Api;

use super::job::Job;
use super::pool::{Pools, Review, class_of};
use super::request::{Request, Write};
use super::{Options, Spec, lifecycle};
use crate::cluster::watch;
use crate::model::{Change, Deployment, Order, Pod, Seen, Set, Store};
use crate::provider::by_node::{ByNode, OnNode};
use crate::provider::clock::{Clock, after};
use crate::provider::differ;
use crate::provider::fleet::{self, AnyPod, Changed, Fleet};
use crate::provider::machine::Machine;
use crate::provider::node::Node;
use crate::provider::queue::Queue;
use crate::provider::runner::{Key, Provider};
use crate::provider::write::{Clusters, Kind};
use crate::telemetry::events::{Notice, reference};

/// A review reads every node, so changes that come close together share one.
const REVIEW_DELAY: Duration = Duration::from_millis(100);

pub struct World {
    pub fleet: Fleet<Pod, Spec>,
    pub deployments: Store<Deployment>,
    sets: Store<Set>,
    pub jobs: ByNode<Job>,
    namespace: String,
    pub job_namespace: String,
    /// The claims of this namespace, as machine and node.
    claims: BTreeSet<(String, String)>,
    /// By node, the machine whose claim is on its way. Without it, machines made together would all try one node.
    pub courted: HashMap<String, String>,
    /// The machines that no provider has taken.
    blanks: BTreeSet<String>,
    /// By pool, the complaints that have had their event.
    told: HashMap<String, Vec<(&'static str, String)>>,
    /// Whether something has changed that bears on which node belongs where.
    is_unsettled: bool,
    /// Whether a blank machine may now find a node that it did not before.
    has_opening: bool,
}

pub enum Update {
    Fleet(fleet::Update<Pod>),
    Deployment(Box<Change<Seen<Deployment>>>),
    Set(Box<Change<Seen<Set>>>),
    Job(Box<Change<Seen<Job>>>),
}

pub fn updates(clusters: Clusters, job_namespace: &str) -> impl Stream<Item = Update> + use<> {
    let Clusters { control, target, namespace } = clusters;
    let client = || control.client.clone();
    stream::select_all([
        fleet::updates(control, Some(target), namespace).map(Update::Fleet).boxed(),
        watch(Api::namespaced(client(), namespace)).map(|change| Update::Deployment(change.into())).boxed(),
        watch(Api::namespaced(client(), namespace)).map(|change| Update::Set(change.into())).boxed(),
        watch(Api::namespaced(target.client.clone(), job_namespace)).map(|it| Update::Job(it.into())).boxed(),
    ])
}

impl OnNode for Pod {
    fn node(&self) -> Option<&str> {
        self.node.as_deref()
    }
}

impl AnyPod for Pod {
    fn base(&self) -> &Pod {
        self
    }
}

fn claimant<'a>(namespace: &str, claim: &'a str) -> Option<&'a str> {
    claim.strip_prefix(namespace)?.strip_prefix('/')
}

impl World {
    pub fn new(options: &Options) -> Self {
        let (deployments, sets, jobs, claims, courted, blanks, told) = Default::default();
        let (namespace, job_namespace) = (options.namespace.clone(), options.job_namespace.clone());
        let fleet = Fleet::new(options.limits, true);
        Self {
            fleet,
            deployments,
            sets,
            jobs,
            namespace,
            job_namespace,
            claims,
            courted,
            blanks,
            told,
            is_unsettled: false,
            has_opening: false,
        }
    }

    pub fn claim(&self, machine: &str) -> String {
        format!("{}/{machine}", self.namespace)
    }

    /// The machine that a claim names, unless that is in another namespace.
    pub fn claimant<'a>(&self, claim: &'a str) -> Option<&'a str> {
        claimant(&self.namespace, claim)
    }

    /// More than one only after a claim whose answer was lost.
    pub fn claimed_by(&self, machine: &str) -> impl Iterator<Item = &Node> {
        let claims =
            self.claims.range((machine.into(), String::new())..).take_while(move |it| it.0 == machine);
        claims.filter_map(|(_, node)| self.fleet.nodes.get(node))
    }

    /// The node that it is bound to, for as long as that bears its claim.
    pub fn node_of(&self, machine: &Machine) -> Option<&Node> {
        let node = self.fleet.nodes.get(machine.node_name().filter(|_| machine.is_host())?)?;
        (self.claimant(node.base.host_of.as_ref()?)? == machine.meta.name).then_some(node)
    }

    pub fn pool_of(&self, machine: &Machine) -> Option<&Deployment> {
        let set = self.sets.get(&machine.meta.controller()?.name)?;
        self.deployments.get(&set.meta.controller()?.name)
    }

    /// Whether the machine's pool has the order's set, with the order's class.
    pub fn has_revision(&self, machine: &Machine, order: &Order) -> bool {
        let set = self.sets.get(&order.set).filter(|set| set.class_name() == order.class);
        let owners = set.and_then(|set| set.meta.controller()).zip(self.pool_of(machine));
        owners.is_some_and(|(owner, pool)| owner.uid == pool.meta.uid)
    }

    /// Whether it is known to have no pool, and not just to be ahead of the caches.
    pub fn is_stray(&self, machine: &Machine) -> bool {
        let is_lone = |set: &Set| set.meta.controller().is_none();
        machine.meta.controller().is_none_or(|owner| self.sets.get(&owner.name).is_some_and(is_lone))
    }

    pub fn hosts_of(&self, pool: &Deployment) -> impl Iterator<Item = &Machine> {
        let is_member =
            move |it: &Machine| self.pool_of(it).is_some_and(|its| its.meta.name == pool.meta.name);
        self.fleet.machines.iter().filter(move |machine| machine.is_host() && is_member(machine))
    }

    /// A pool that has hosts stays ours while its class is misspelt.
    pub fn serves(&self, pool: &Deployment) -> bool {
        self.fleet.classes.get(class_of(pool)).is_some() || self.hosts_of(pool).next().is_some()
    }

    pub fn class(&self, name: &str) -> Result<&Spec, String> {
        let class = self.fleet.classes.get(name).map(Result::as_ref);
        let class =
            class.ok_or_else(|| format!("There is no MachineClass {name} with `provider: hosts`."))?;
        class.map_err(|flaw| format!("MachineClass {name}: {flaw}."))
    }

    fn tend_pool(&mut self, name: &str) -> Option<Request> {
        let mut told = self.told.remove(name).unwrap_or_default();
        let deployment = self.deployments.get(name)?;
        let Review { patch, complaints } = Pools::of(self).review(deployment);
        told.retain(|complaint| complaints.contains(complaint));
        let request = patch.map(Request::Resize).or_else(|| {
            let (reason, message) = complaints.into_iter().find(|complaint| !told.contains(complaint))?;
            told.push((reason, message.clone()));
            let about = reference("MachineDeployment", &deployment.meta);
            Some(Request::Tell(Notice { about, warning: true, reason, message }.into()))
        });
        self.told.insert(name.into(), told);
        request
    }

    fn apply_to_fleet(&mut self, update: fleet::Update<Pod>, queue: &mut Queue<Key>) {
        self.fleet.apply(update, queue, |changed, queue| match changed {
            Changed::Machine(before, after) => {
                let Some(name) = after.or(before).map(|machine| &machine.meta.name) else { return };
                // A blank machine that goes may have kept others off a node.
                self.has_opening |= self.blanks.remove(name) && after.is_none();
                self.blanks.extend(after.filter(|it| it.provider_id.is_none()).map(|_| name.clone()));
                self.is_unsettled |=
                    differ(before, after, |it| (it.is_host(), it.meta.deleted, it.meta.controller()));
            }
            Changed::Node(before, after) => {
                for (node, holds) in [(before, false), (after, true)] {
                    let Some(Node { base: node, .. }) = node else { continue };
                    let machine = node.host_of.as_ref().and_then(|claim| claimant(&self.namespace, claim));
                    let Some(machine) = machine else { continue };
                    let claim = (machine.into(), node.name.clone());
                    _ = if holds { self.claims.insert(claim) } else { self.claims.remove(&claim) };
                    queue.wake(Key::Machine(machine.into()));
                }
                if differ(before, after, |it| (&it.base.labels, &it.base.host_of, it.deleting)) {
                    self.is_unsettled = true;
                    self.has_opening |= after.is_some_and(|node| node.base.host_of.is_none());
                }
            }
            Changed::Class(_) => self.has_opening = true,
            Changed::Pod(..) => {}
        });
    }
}

impl Provider for World {
    type Pod = Pod;
    type Spec = Spec;
    type Update = Update;
    type Request = Request;

    fn fleet(&mut self) -> &mut Fleet<Pod, Spec> {
        &mut self.fleet
    }

    fn is_live(&self) -> bool {
        self.fleet.is_live() && self.deployments.is_live() && self.sets.is_live() && self.jobs.all.is_live()
    }

    fn version(&self, kind: Kind, name: &str) -> Option<&str> {
        match kind {
            Kind::Deployment => self.deployments.version(name),
            Kind::Job => self.jobs.all.version(name),
            _ => self.fleet.version(kind, name),
        }
    }

    fn decide(&mut self, key: &Key, clock: &mut Clock) -> Option<Write> {
        let Key::Machine(name) = key else { return self.tend_pool(key.name()).map(Write::Own) };
        self.courted.retain(|_, machine| machine != name);
        let write = lifecycle::tend(self, name, clock)?;
        // Only a claim is written to a node for a blank machine.
        if let Write::Node(node, _) = &write
            && self.blanks.contains(name)
        {
            self.courted.insert(node.clone(), name.clone());
        }
        Some(write)
    }

    fn apply(&mut self, update: Update, queue: &mut Queue<Key>, now: Timestamp) {
        match update {
            Update::Fleet(update) => self.apply_to_fleet(update, queue),
            Update::Deployment(change) => drop(self.deployments.apply(*change, |before, after| {
                self.has_opening |= differ(before, after, |it| &it.meta);
                if differ(before, after, |it| it.spec.as_ref().map(|spec| spec.template.settings())) {
                    self.claims.iter().for_each(|(machine, _)| queue.wake(Key::Machine(machine.clone())));
                }
            })),
            Update::Set(change) => drop(self.sets.apply(*change, |before, after| {
                self.has_opening |= differ(before, after, |it| it.meta.controller());
            })),
            Update::Job(change) => drop(self.jobs.apply(*change, |before, after| {
                let machine = after.or(before).and_then(|job| claimant(&self.namespace, job.node()?));
                machine.into_iter().for_each(|machine| queue.wake(Key::Machine(machine.into())));
            })),
        }
        if !self.is_live() {
            return;
        }
        if std::mem::take(&mut self.is_unsettled) || self.has_opening {
            for pool in self.deployments.iter() {
                queue.wake_at(Key::Pool(pool.meta.name.clone()), after(REVIEW_DELAY, now));
            }
        }
        if std::mem::take(&mut self.has_opening) {
            self.blanks.iter().for_each(|machine| queue.wake(Key::Machine(machine.clone())));
        }
    }
}
