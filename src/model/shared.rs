//! One copy of each value that many objects have in common.

use std::hash::Hash;
use std::sync::Arc;

use ahash::HashSet;

#[derive(Debug)]
pub(super) struct Shared<T> {
    values: HashSet<Arc<T>>,
    /// How many were in use at the last sweep.
    in_use: usize,
}

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self { values: HashSet::default(), in_use: 0 }
    }
}

impl<T: Eq + Hash> Shared<T> {
    pub fn share(&mut self, value: &mut Arc<T>) {
        if let Some(known) = self.values.get(value) {
            return *value = Arc::clone(known);
        }
        if self.values.len() > self.in_use + self.in_use / 4 + 64 {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.in_use = self.values.len();
        }
        self.values.insert(Arc::clone(value));
    }
}
