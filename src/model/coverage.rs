//! Which disruption budgets select a pod, found without trying every budget of its namespace.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash};

use ahash::HashMap;

use super::{Budget, BudgetNumber, Pod, Store};

#[derive(Debug, Default)]
pub(super) struct Coverage {
    /// Each budget's id is on one shelf: that of a label which it requires, or else that of its namespace.
    shelves: HashMap<u64, Vec<String>>,
    /// The namespaces whose pods have not been told of a new selector yet.
    pub changed: BTreeSet<String>,
}

impl Coverage {
    pub fn budget_changed(&mut self, before: Option<&Budget>, after: Option<&Budget>) {
        if before.zip(after).is_some_and(|(before, after)| before.selector == after.selector) {
            return;
        }
        self.changed.extend(before.or(after).map(|budget| budget.namespace.clone()));
        if let Some(budget) = before {
            for shelf in self.shelves_for(budget) {
                let ids = self.shelves.entry(shelf).or_default();
                ids.retain(|id| *id != budget.id);
                if ids.is_empty() {
                    self.shelves.remove(&shelf);
                }
            }
        }
        if let Some(budget) = after {
            let size = |shelf: &u64| self.shelves.get(shelf).map_or(0, Vec::len);
            if let Some(emptiest) = self.shelves_for(budget).into_iter().min_by_key(size) {
                self.shelves.entry(emptiest).or_default().push(budget.id.clone());
            }
        }
    }

    /// In the order of their ids.
    pub fn of(&self, pod: &Pod, budgets: &Store<Budget>) -> Box<[BudgetNumber]> {
        if self.shelves.is_empty() {
            return Box::default();
        }
        let namespace = pod.namespace();
        let shelves = pod.shape.labels.iter().map(|label| self.shelf((namespace, label)));
        let ids = shelves.chain([self.shelf(namespace)]).filter_map(|shelf| self.shelves.get(&shelf));
        let candidates = BTreeSet::from_iter(ids.flatten()).into_iter().filter_map(|id| budgets.get(id));
        candidates.filter(|budget| budget.selects(pod)).map(|budget| budget.number).collect()
    }

    fn shelves_for(&self, budget: &Budget) -> Vec<u64> {
        let namespace = budget.namespace.as_str();
        match Vec::from_iter(budget.required_labels().map(|label| self.shelf((namespace, label)))) {
            shelves if shelves.is_empty() => vec![self.shelf(namespace)],
            shelves => shelves,
        }
    }

    /// Two that collide only share a shelf.
    fn shelf(&self, name: impl Hash) -> u64 {
        BuildHasher::hash_one(self.shelves.hasher(), name)
    }
}
