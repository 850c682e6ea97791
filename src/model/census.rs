//! The pods by node and by owner. It follows each change, so that no pass has to look at every pod.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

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
    load: Load,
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
    /// The residents that are under more than one.
    pub overlaps: usize,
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
        static NONE: LazyLock<Load> = LazyLock::new(Load::default);
        self.nodes.get(node).map_or(&NONE, |tenants| &tenants.load)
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
            load.count(pod, Way::In);
        }
        let entry = || (pod.id.clone(), Arc::clone(pod));
        self.stranded.extend(pod.is_stranded().then(entry));
        self.released.extend(pod.released().map(|_| entry()));
        self.count(pod, Way::In);
    }

    fn remove(&mut self, pod: &Arc<Pod>) {
        if let Some(node) = &pod.node
            && let Some(Tenants { pods, load }) = self.nodes.get_mut(node)
        {
            pods.retain(|other| !Arc::ptr_eq(other, pod));
            load.count(pod, Way::Out);
            if pods.is_empty() {
                self.nodes.remove(node);
            }
        }
        self.stranded.remove(&pod.id);
        self.released.remove(&pod.id);
        self.count(pod, Way::Out);
    }

    fn count(&mut self, pod: &Pod, way: Way) {
        let Some(owner) = pod.owner_of(OwnerKind::Replicated) else { return };
        let replicas = self.owners.entry(owner.into()).or_default();
        way.tally(&mut replicas.live, pod.is_resident());
        way.tally(&mut replicas.ready, pod.is_ready() && !pod.evicted);
        way.tally(&mut replicas.unschedulable, pod.is_stranded());
        if *replicas == Replicas::default() {
            self.owners.remove(owner);
        }
    }
}

impl Load {
    fn count(&mut self, pod: &Arc<Pod>, way: Way) {
        match way {
            _ if pod.stage == Stage::Finished => {}
            Way::In => self.used.add(&pod.shape.requests),
            Way::Out => self.used.subtract(&pod.shape.requests),
        }
        let budgets = if pod.is_resident() && pod.is_under_budgets() { &pod.budgets[..] } else { &[] };
        way.tally(&mut self.residents, pod.is_resident());
        way.tally(&mut self.ready, pod.is_resident() && pod.is_ready());
        way.tally(&mut self.overlaps, budgets.len() > 1);
        way.list(&mut self.budgets, budgets.iter().copied());
        way.list(&mut self.created, pod.holds_drain().then_some(pod.created));
        way.list(&mut self.daemons, pod.owner_of(OwnerKind::DaemonSet).map(|_| Arc::clone(pod)));
        way.list(&mut self.loners, pod.shape.prefers_apart.then(|| Arc::clone(pod)));
        self.created.sort_unstable();
    }
}

/// Whether a pod is counted in or out.
#[derive(Clone, Copy)]
enum Way {
    In,
    Out,
}

impl Way {
    fn tally(self, count: &mut usize, counts: bool) {
        *count = match self {
            Self::In => count.strict_add(counts.into()),
            Self::Out => count.strict_sub(counts.into()),
        };
    }

    fn list<T: PartialEq>(self, list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
        for item in items {
            match self {
                Self::In => list.push(item),
                Self::Out => _ = list.iter().position(|each| *each == item).map(|index| list.remove(index)),
            }
        }
    }
}
