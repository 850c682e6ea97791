use std::collections::{BTreeSet, HashMap};

use crate::model::{Change, Object, Seen, Store};

pub trait OnNode: Object {
    fn node(&self) -> Option<&str>;
}

/// A cache that finds the objects of one node without looking at the others.
pub struct ByNode<T> {
    pub all: Store<T>,
    keys: HashMap<String, BTreeSet<String>>,
}

impl<T> Default for ByNode<T> {
    fn default() -> Self {
        Self { all: Store::default(), keys: HashMap::new() }
    }
}

impl<T: OnNode> ByNode<T> {
    /// As [`Store::apply`].
    pub fn apply(
        &mut self,
        change: Change<Seen<T>>,
        mut changed: impl FnMut(Option<&T>, Option<&T>),
    ) -> bool {
        self.all.apply(change, |before, after| {
            if let Some(before) = before
                && let Some(node) = before.node()
                && let Some(keys) = self.keys.get_mut(node)
                && keys.remove(before.key())
                && keys.is_empty()
            {
                self.keys.remove(node);
            }
            if let Some(after) = after
                && let Some(node) = after.node()
            {
                self.keys.entry(node.into()).or_default().insert(after.key().into());
            }
            changed(before, after);
        })
    }

    /// In the order of their keys.
    pub fn on(&self, node: &str) -> impl Iterator<Item = &T> + use<'_, T> {
        self.keys.get(node).into_iter().flatten().filter_map(|key| self.all.get(key))
    }
}
