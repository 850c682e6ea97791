//! The cache of one kind.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{Object, Seen};

/// What a watch reports.
#[derive(Clone, Debug)]
pub enum Change<K> {
    /// A list begins. Whatever is not `Put` before `Listed` is gone.
    Listing,
    Put(K),
    Listed,
    Removed(K),
    /// The watch failed, for this reason. A new list follows.
    Broken(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Freshness {
    #[default]
    Loading,
    Live,
    Broken(String),
}

#[derive(Debug)]
pub struct Store<T> {
    items: BTreeMap<String, Item<T>>,
    freshness: Freshness,
    /// Counts lists, so that a new one can replace the objects in place.
    list: u32,
}

#[derive(Debug)]
struct Item<T> {
    object: T,
    version: String,
    list: u32,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), freshness: Freshness::Loading, list: 0 }
    }
}

impl<T: Object> Store<T> {
    /// Calls `changed(before, after)` for each object that differs now. Returns whether anything does.
    pub fn apply(
        &mut self,
        change: Change<Seen<T>>,
        mut changed: impl FnMut(Option<&T>, Option<&T>),
    ) -> bool {
        match change {
            Change::Listing => {
                self.list += 1;
                // A retry after a failure is no news until it succeeds.
                self.is_live() && self.set_freshness(Freshness::Loading)
            }
            Change::Put(seen) => {
                let (object, version) = seen.into_parts();
                let mut item = Item { object, version, list: self.list };
                match self.items.entry(item.object.key().to_owned()) {
                    Entry::Vacant(slot) => changed(None, Some(&slot.insert(item).object)),
                    Entry::Occupied(mut slot) => {
                        item.object.remember(&slot.get().object);
                        let before = slot.insert(item).object;
                        if before == slot.get().object {
                            return false;
                        }
                        changed(Some(&before), Some(&slot.get().object));
                    }
                }
                true
            }
            Change::Listed => {
                for (_, gone) in self.items.extract_if(.., |_, item| item.list != self.list) {
                    changed(Some(&gone.object), None);
                }
                self.set_freshness(Freshness::Live)
            }
            Change::Removed(seen) => {
                let gone = self.items.remove(seen.object.key());
                gone.inspect(|gone| changed(Some(&gone.object), None)).is_some()
            }
            Change::Broken(cause) => self.set_freshness(Freshness::Broken(cause)),
        }
    }

    fn set_freshness(&mut self, freshness: Freshness) -> bool {
        std::mem::replace(&mut self.freshness, freshness) != self.freshness
    }

    pub fn freshness(&self) -> &Freshness {
        &self.freshness
    }

    /// Only then does an object's absence mean that it is gone.
    pub fn is_live(&self) -> bool {
        self.freshness == Freshness::Live
    }

    pub fn get(&self, key: &str) -> Option<&T> {
        self.items.get(key).map(|item| &item.object)
    }

    pub fn version(&self, key: &str) -> Option<&str> {
        self.items.get(key).map(|item| item.version.as_str())
    }

    /// For a kind that is watched in all namespaces.
    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &T> {
        // '0' is the character after '/'.
        self.items.range(format!("{namespace}/")..format!("{namespace}0")).map(|(_, item)| &item.object)
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.items.values().map(|item| &item.object)
    }
}
