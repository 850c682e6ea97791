//! The pods by node and by owner. It follows each change, so that no pass has to look at every pod.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use ahash::HashMap;
use jiff::Timestamp;

use super::{BudgetNumber, OwnerKind, Pod, Resources, Stage};

#[derive(Debug, Default)]
pub struct Census {
    nodes: HashMap<Arc<str>, Tenants>,
    /// By the owner's UID.
    owners: HashMap<String, Replicas>,
    /// The pods that have found no node, by their ids.
    stranded: BTreeMap<String, Arc<Pod>>,
    /// Those that are released from their ReplicaSets, likewise.
    released: BTreeMap<String, Arc<Pod>>,
}

/// The pods of a ReplicaSet or a StatefulSet.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Replicas {
    pub live: usize,
    pub ready: usize,
    pub unschedulable: usize,
}

#[derive(Debug, Default)]
struct Tenants {
    /// In the order of their ids.
    pods: Vec<Arc<Pod>>,
    /// Added up when it is first asked for after a change.
    load: OnceLock<Load>,
}

/// The sum of one node's pods.
#[derive(Debug, Default, PartialEq)]
pub struct Load {
    pub used: Resources,
    /// The pods that a drain has yet to evict, and how many of them are ready.
    pub residents: usize,
    pub ready: usize,
    /// The budgets that the residents are under.
    pub budgets: Vec<BudgetNumber>,
    /// A resident is under more than one.
    pub has_overlap: bool,
    /// When each pod that holds a drain was created, earliest first.
    pub created: Vec<Timestamp>,
    pub daemons: Vec<Arc<Pod>>,
    /// The pods that prefer to be apart from their siblings.
    pub loners: Vec<Arc<Pod>>,
}

impl Census {
    pub(super) fn pod_changed(&mut self, before: Option<&Arc<Pod>>, after: Option<&Arc<Pod>>) {
        before.into_iter().for_each(|pod| self.remove(pod));
        after.into_iter().for_each(|pod| self.add(pod));
    }

    /// Has a pod use the copy of its node's name that the others do.
    pub(super) fn share_name(&self, node: &mut Arc<str>) {
        if let Some((name, _)) = self.nodes.get_key_value(node) {
            *node = Arc::clone(name);
        }
    }

    /// In the order of their ids.
    pub fn on(&self, node: &str) -> &[Arc<Pod>] {
        self.nodes.get(node).map_or(&[], |tenants| &tenants.pods)
    }

    pub fn load(&self, node: &str) -> &Load {
        static NONE: OnceLock<Load> = OnceLock::new();
        match self.nodes.get(node) {
            Some(Tenants { pods, load }) => load.get_or_init(|| Load::of(pods)),
            None => NONE.get_or_init(Load::default),
        }
    }

    pub fn replicas(&self, owner: &str) -> Replicas {
        self.owners.get(owner).copied().unwrap_or_default()
    }

    pub fn stranded(&self) -> impl Iterator<Item = &Pod> {
        self.stranded.values().map(Arc::as_ref)
    }

    pub fn released(&self) -> impl Iterator<Item = &Pod> {
        self.released.values().map(Arc::as_ref)
    }

    fn add(&mut self, pod: &Arc<Pod>) {
        if let Some(node) = &pod.node {
            let Tenants { pods, load } = self.nodes.entry(node.clone()).or_default();
            pods.insert(pods.partition_point(|other| other.id < pod.id), Arc::clone(pod));
            load.take();
        }
        let entry = || (pod.id.clone(), Arc::clone(pod));
        self.stranded.extend(pod.is_stranded().then(entry));
        self.released.extend(pod.released().map(|_| entry()));
        self.count(pod, usize::strict_add);
    }

    fn remove(&mut self, pod: &Arc<Pod>) {
        if let Some(node) = &pod.node
            && let Some(Tenants { pods, load }) = self.nodes.get_mut(node)
        {
            pods.retain(|other| !Arc::ptr_eq(other, pod));
            load.take();
            if pods.is_empty() {
                self.nodes.remove(node);
            }
        }
        self.stranded.remove(&pod.id);
        self.released.remove(&pod.id);
        self.count(pod, usize::strict_sub);
    }

    fn count(&mut self, pod: &Pod, with: fn(usize, usize) -> usize) {
        let Some(owner) = pod.owner_of(OwnerKind::Replicated) else { return };
        let replicas = self.owners.entry(owner.into()).or_default();
        replicas.live = with(replicas.live, pod.is_resident().into());
        replicas.ready = with(replicas.ready, (pod.is_ready() && !pod.evicted).into());
        replicas.unschedulable = with(replicas.unschedulable, pod.is_stranded().into());
        if *replicas == Replicas::default() {
            self.owners.remove(owner);
        }
    }
}

impl Load {
    fn of(pods: &[Arc<Pod>]) -> Self {
        let mut load = Self::default();
        for pod in pods {
            if pod.stage != Stage::Finished {
                load.used.add(&pod.shape.requests);
            }
            if pod.is_resident() {
                load.residents += 1;
                load.ready += usize::from(pod.is_ready());
                if pod.is_under_budgets() {
                    load.budgets.extend(&pod.budgets);
                    load.has_overlap |= pod.budgets.len() > 1;
                }
            }
            load.created.extend(pod.holds_drain().then_some(pod.created));
            load.daemons.extend(pod.owner_of(OwnerKind::DaemonSet).map(|_| Arc::clone(pod)));
            load.loners.extend(pod.shape.prefers_apart.then(|| Arc::clone(pod)));
        }
        load.created.sort_unstable();
        load
    }
}
