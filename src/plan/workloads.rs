//! The pods and disruption budgets as one pass sees them. What one pool's plan spends of a budget or of a
//! workload's ready replicas, the next pool's cannot.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

use ahash::{HashMap, HashSet};
use jiff::Timestamp;

use super::{Hindrance, Member, Traffic};
use crate::model::{
    Budget, BudgetNumber, Caches, Census, Load, Node, OwnerKind, Pod, Replicas, Resources, Stage,
};

pub struct Workloads<'a> {
    pub unschedulable: Vec<&'a Pod>,
    /// The ReplicaSets that a pod is released from.
    pub released: HashSet<&'a str>,
    census: &'a Census,
    accounts: HashMap<BudgetNumber, Account<'a>>,
    /// The budgets that allow nothing, and show no sign of allowing more.
    stuck: OnceCell<HashSet<BudgetNumber>>,
    /// The ready pods that this pass evicts, by owner.
    evicted: RefCell<HashMap<&'a str, usize>>,
}

/// One budget in this pass.
struct Account<'a> {
    budget: &'a Budget,
    /// Its ready pods that were evicted a moment ago.
    away: usize,
    /// `None` if it has let no pod go lately. Otherwise, whether every replacement has found a node.
    recovers: Option<bool>,
    drawn: Cell<usize>,
    is_evicting: Cell<bool>,
}

impl<'a> Workloads<'a> {
    pub fn new(caches: &'a Caches, traffic: &'a Traffic, now: Timestamp) -> Self {
        let census = &caches.census;
        let unschedulable: Vec<_> = census.stranded().collect();
        let open = |budget: &'a Budget| {
            let (drawn, is_evicting) = Default::default();
            (budget.number, Account { budget, away: 0, recovers: None, drawn, is_evicting })
        };
        let mut accounts: HashMap<_, _> = caches.budgets.iter().map(open).collect();
        for pod in traffic.just_left(now).filter(|pod| pod.stage == Stage::Ready) {
            for number in &pod.budgets {
                accounts.entry(*number).and_modify(|account| account.away += 1);
            }
        }
        for pod in traffic.lately_evicted(now) {
            let owner = pod.owner_of(OwnerKind::Replicated).filter(|_| !unschedulable.is_empty());
            let has_landed = owner.is_none_or(|owner| census.replicas(owner).unschedulable == 0);
            for number in &pod.budgets {
                accounts.entry(*number).and_modify(|it| *it.recovers.get_or_insert(true) &= has_landed);
            }
        }
        let released = census.released().filter_map(Pod::released).collect();
        Self {
            unschedulable,
            released,
            census,
            accounts,
            stuck: OnceCell::new(),
            evicted: RefCell::default(),
        }
    }

    pub fn on(&self, node: &Node) -> &'a [Arc<Pod>] {
        self.census.on(&node.name)
    }

    /// It is empty for a machine with no node.
    pub fn load(&self, node: Option<&Node>) -> &'a Load {
        self.census.load(node.map_or("", |node| &node.name))
    }

    /// The pods that have yet to be evicted from a machine.
    pub fn residents(&self, member: &Member) -> impl Iterator<Item = &'a Pod> + Clone + use<'a> {
        let pods = member.node.map_or(&[][..], |node| self.on(node));
        pods.iter().map(Arc::as_ref).filter(|pod| pod.is_resident())
    }

    pub fn free(&self, node: &Node) -> Resources {
        let mut free = node.allocatable.clone();
        free.subtract(&self.load(Some(node)).used);
        free
    }

    pub fn replicas(&self, owner: &str) -> Replicas {
        let replicas = self.census.replicas(owner);
        let evicted = self.evicted.borrow().get(owner).copied().unwrap_or(0);
        Replicas { ready: replicas.ready.saturating_sub(evicted), ..replicas }
    }

    /// The budget that evicting `pod` would draw on.
    pub fn budget(&self, pod: &Pod) -> Option<&'a Budget> {
        self.covering(pod).next().filter(|budget| budget.charges_for(pod))
    }

    /// Why the Eviction API would refuse `pod` now.
    pub fn hindrance(&self, pod: &Pod) -> Option<Hindrance> {
        let mut budgets = self.covering(pod);
        match (budgets.next()?, budgets.next()) {
            (_, Some(_)) => {
                Some(Hindrance::Overlap { budgets: self.covering(pod).map(|it| it.id.clone()).collect() })
            }
            (budget, _) if budget.allowed > 0 || !budget.charges_for(pod) => None,
            (budget, _) if budget.never_allows() => {
                Some(Hindrance::NeverAllows { budget: budget.id.clone(), needed: budget.needed })
            }
            (budget, _) => Some(Hindrance::Spent {
                budget: budget.id.clone(),
                healthy: budget.healthy,
                needed: budget.needed,
                recovering: self.is_recovering(budget),
            }),
        }
    }

    /// The residents whose hindrance shows no sign of ending. Most machines have none, and their pods are not
    /// looked at.
    pub fn stuck(&self, member: &Member) -> impl Iterator<Item = (&'a Pod, Hindrance)> + use<'_, 'a> {
        let stuck = self.stuck.get_or_init(|| {
            let spent = self.accounts.values().map(|it| it.budget).filter(|budget| budget.allowed == 0);
            spent.filter(|it| it.never_allows() || !self.is_recovering(it)).map(|it| it.number).collect()
        });
        let holds =
            |budgets: &[BudgetNumber]| !stuck.is_empty() && budgets.iter().any(|it| stuck.contains(it));
        let load = self.load(member.node);
        let pods = (load.overlaps > 0 || holds(&load.budgets)).then(|| self.residents(member));
        let suspects =
            pods.into_iter().flatten().filter(move |it| it.budgets.len() > 1 || holds(&it.budgets));
        suspects.filter_map(|pod| Some((pod, self.hindrance(pod)?)))
    }

    /// Whether the budget has let a pod go lately, or is letting one go in this pass.
    pub fn is_recovering(&self, budget: &Budget) -> bool {
        let account = &self.accounts[&budget.number];
        account.is_evicting.get() || account.recovers == Some(true)
    }

    /// Succeeds once for each budget and pass: evictions that meet on one budget conflict in the API server,
    /// which then sleeps.
    pub fn take_turn(&self, budget: &Budget) -> bool {
        !self.accounts[&budget.number].is_evicting.replace(true)
    }

    /// Takes one disruption for this pass, if there is one left.
    pub fn draw_on(&self, budget: &Budget) -> bool {
        let Account { away, drawn, .. } = &self.accounts[&budget.number];
        // The budget's own watch may not show the last evictions yet.
        let unseen = (budget.allowed + away).saturating_sub(budget.expected.saturating_sub(budget.needed));
        let has_one = unseen.min(*away) + drawn.get() < budget.allowed;
        drawn.set(drawn.get() + usize::from(has_one));
        has_one
    }

    pub fn note_eviction(&self, pod: &'a Pod) {
        if let Some(owner) = pod.owner_of(OwnerKind::Replicated).filter(|_| pod.is_ready()) {
            *self.evicted.borrow_mut().entry(owner).or_default() += 1;
        }
    }

    fn covering(&self, pod: &Pod) -> impl Iterator<Item = &'a Budget> {
        let numbers = if pod.is_under_budgets() { &pod.budgets[..] } else { &[] };
        numbers.iter().filter_map(|number| Some(self.accounts.get(number)?.budget))
    }
}
