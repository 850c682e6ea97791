//! The pods and disruption budgets, indexed once for all pools. What one pool's plan spends of a budget
//! or of a workload's ready replicas, the next pool's cannot.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use ahash::{HashMap, HashMapExt, HashSet};
use jiff::Timestamp;

use super::{Hindrance, Member, Traffic};
use crate::model::{Budget, Caches, Node, OwnerKind, Pod, Resources, Shape, Stage};

pub struct Workloads<'a> {
    pub unschedulable: Vec<&'a Pod>,
    /// The ReplicaSets that a pod is released from.
    pub released: HashSet<&'a str>,
    by_node: HashMap<&'a str, Vec<&'a Pod>>,
    budgets: HashMap<&'a str, Vec<&'a Budget>>,
    /// The budgets that select the pods of one shape.
    selecting: RefCell<HashMap<*const Shape, Rc<[&'a Budget]>>>,
    recovering: RefCell<HashMap<&'a str, bool>>,
    evicting: RefCell<HashSet<&'a str>>,
    /// By budget.
    spent: RefCell<HashMap<&'a str, usize>>,
    /// By owner.
    replicas: OnceCell<RefCell<HashMap<&'a str, Replicas>>>,
    caches: &'a Caches,
    traffic: &'a Traffic,
    now: Timestamp,
}

#[derive(Clone, Copy, Default)]
pub struct Replicas {
    pub live: usize,
    pub ready: usize,
    pub unschedulable: usize,
}

impl<'a> Workloads<'a> {
    pub fn new(caches: &'a Caches, traffic: &'a Traffic, now: Timestamp) -> Self {
        let mut by_node: HashMap<_, Vec<_>> = HashMap::with_capacity(caches.nodes.iter().len());
        let (mut unschedulable, mut released) = (Vec::new(), HashSet::default());
        for pod in caches.pods.iter() {
            released.extend(pod.released());
            match &pod.node {
                Some(node) => by_node.entry(node.as_str()).or_default().push(pod),
                None => unschedulable.extend(pod.is_stranded().then_some(pod)),
            }
        }
        let mut budgets: HashMap<_, Vec<_>> = HashMap::default();
        caches
            .budgets
            .iter()
            .for_each(|budget| budgets.entry(budget.namespace.as_str()).or_default().push(budget));
        Self {
            unschedulable,
            released,
            by_node,
            budgets,
            selecting: RefCell::default(),
            recovering: RefCell::default(),
            evicting: RefCell::default(),
            spent: RefCell::default(),
            replicas: OnceCell::new(),
            caches,
            traffic,
            now,
        }
    }

    pub fn on(&self, node: &Node) -> &[&'a Pod] {
        self.by_node.get(node.name.as_str()).map_or(&[], Vec::as_slice)
    }

    /// The pods that have yet to be evicted from a machine.
    pub fn residents(&self, member: &Member) -> impl Iterator<Item = &'a Pod> + Clone + use<'_, 'a> {
        let pods = member.node.map_or(&[][..], |node| self.on(node));
        pods.iter().copied().filter(|pod| pod.holds_drain() && !pod.is_leaving())
    }

    pub fn used(&self, node: &Node) -> Resources {
        let mut used = Resources::default();
        let running = self.on(node).iter().filter(|pod| pod.stage != Stage::Finished);
        running.for_each(|pod| used.add(&pod.shape.requests));
        used
    }

    pub fn free(&self, node: &Node) -> Resources {
        let mut free = node.allocatable.clone();
        free.subtract(&self.used(node));
        free
    }

    pub fn replicas(&self, owner: &str) -> Replicas {
        self.by_owner().borrow().get(owner).copied().unwrap_or_default()
    }

    /// The budget that evicting `pod` would draw on.
    pub fn budget(&self, pod: &Pod) -> Option<&'a Budget> {
        self.covering(pod)?.first().copied().filter(|budget| budget.charges_for(pod))
    }

    /// Why the Eviction API would refuse `pod` now.
    pub fn hindrance(&self, pod: &Pod) -> Option<Hindrance> {
        match *self.covering(pod)? {
            [budget] if budget.allowed > 0 || !budget.charges_for(pod) => None,
            [budget] if budget.never_allows() => {
                Some(Hindrance::NeverAllows { budget: budget.id.clone(), needed: budget.needed })
            }
            [budget] => Some(Hindrance::Spent {
                budget: budget.id.clone(),
                healthy: budget.healthy,
                needed: budget.needed,
                recovering: self.is_recovering(budget),
            }),
            ref several => {
                Some(Hindrance::Overlap { budgets: several.iter().map(|it| it.id.clone()).collect() })
            }
        }
    }

    /// Whether the budget has let a pod go lately, or is letting one go in this pass.
    pub fn is_recovering(&self, budget: &'a Budget) -> bool {
        *self.recovering.borrow_mut().entry(&budget.id).or_insert_with(|| {
            let mut own = self.traffic.lately_evicted(self.now).filter(|pod| budget.selects(pod)).peekable();
            let is_stranded = |pod: &Pod| {
                pod.owner_of(OwnerKind::Replicated)
                    .is_some_and(|owner| self.replicas(owner).unschedulable > 0)
            };
            own.peek().is_some() && !own.any(is_stranded)
        })
    }

    /// Succeeds once for each budget and pass: evictions that meet on one budget conflict in the API server,
    /// which then sleeps.
    pub fn take_turn(&self, budget: &'a Budget) -> bool {
        self.recovering.borrow_mut().insert(&budget.id, true);
        self.evicting.borrow_mut().insert(&budget.id)
    }

    /// Takes one disruption for this pass, if there is one left.
    pub fn draw_on(&self, budget: &'a Budget) -> bool {
        let mut spent = self.spent.borrow_mut();
        // The budget's own watch may not show the last evictions yet.
        let spent = spent.entry(&budget.id).or_insert_with(|| {
            let away = self
                .traffic
                .just_left(self.now)
                .filter(|pod| pod.stage == Stage::Ready && budget.selects(pod))
                .count();
            (budget.allowed + away).saturating_sub(budget.expected.saturating_sub(budget.needed)).min(away)
        });
        let has_one = *spent < budget.allowed;
        *spent += usize::from(has_one);
        has_one
    }

    pub fn note_eviction(&self, pod: &'a Pod) {
        if let Some(owner) = pod.owner_of(OwnerKind::Replicated).filter(|_| pod.is_ready()) {
            self.by_owner().borrow_mut().entry(owner).and_modify(|replicas| replicas.ready -= 1);
        }
    }

    fn by_owner(&self) -> &RefCell<HashMap<&'a str, Replicas>> {
        self.replicas.get_or_init(|| {
            let mut by_owner: HashMap<_, Replicas> = HashMap::default();
            for pod in self.caches.pods.iter() {
                if let Some(owner) = pod.owner_of(OwnerKind::Replicated) {
                    let replicas = by_owner.entry(owner).or_default();
                    replicas.live += usize::from(pod.holds_drain() && !pod.is_leaving());
                    replicas.ready += usize::from(pod.is_ready() && !pod.evicted);
                    replicas.unschedulable += usize::from(pod.is_stranded());
                }
            }
            by_owner.into()
        })
    }

    /// Never empty.
    fn covering(&self, pod: &Pod) -> Option<Rc<[&'a Budget]>> {
        if self.budgets.is_empty() {
            return None;
        }
        let candidates = self.budgets.get(pod.namespace()).filter(|_| pod.is_under_budgets())?;
        let select = || candidates.iter().copied().filter(|budget| budget.selects(pod)).collect();
        let budgets =
            Rc::clone(self.selecting.borrow_mut().entry(Arc::as_ptr(&pod.shape)).or_insert_with(select));
        (!budgets.is_empty()).then_some(budgets)
    }
}
