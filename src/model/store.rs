//! The cache of one kind.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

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

impl<K> Change<K> {
    pub fn map<T>(self, convert: impl FnOnce(K) -> T) -> Change<T> {
        match self {
            Self::Listing => Change::Listing,
            Self::Put(object) => Change::Put(convert(object)),
            Self::Listed => Change::Listed,
            Self::Removed(object) => Change::Removed(convert(object)),
            Self::Broken(cause) => Change::Broken(cause),
        }
    }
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
    items: BTreeMap<Box<str>, Item<T>>,
    freshness: Freshness,
    /// Counts lists, so that a new one can replace the objects in place.
    list: u32,
}

#[derive(Debug)]
struct Item<T> {
    object: Arc<T>,
    version: Box<str>,
    list: u32,
}

impl<T: PartialEq> Item<T> {
    fn replace(&mut self, object: T, changed: impl FnOnce(Option<&Arc<T>>, Option<&Arc<T>>)) -> bool {
        let differs = object != *self.object;
        if differs {
            let before = std::mem::replace(&mut self.object, Arc::new(object));
            changed(Some(&before), Some(&self.object));
        }
        differs
    }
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
        self.apply_shared(change, |before, after| changed(before.map(Arc::as_ref), after.map(Arc::as_ref)))
    }

    /// As [`Store::apply`], for an index that holds on to the objects.
    pub fn apply_shared(
        &mut self,
        change: Change<Seen<T>>,
        mut changed: impl FnMut(Option<&Arc<T>>, Option<&Arc<T>>),
    ) -> bool {
        match change {
            Change::Listing => {
                self.list += 1;
                // A retry after a failure is no news until it succeeds.
                self.is_live() && self.set_freshness(Freshness::Loading)
            }
            Change::Put(seen) => {
                let (mut object, version) = seen.into_parts();
                let (version, list) = (version.into(), self.list);
                let Some(item) = self.items.get_mut(object.key()) else {
                    let object = Arc::new(object);
                    changed(None, Some(&object));
                    self.items.insert(object.key().into(), Item { object, version, list });
                    return true;
                };
                (item.version, item.list) = (version, list);
                object.remember(&item.object);
                item.replace(object, changed)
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

    /// Replaces the objects of a namespace for which `amend` gives another, with no word from their watch.
    pub(super) fn amend(
        &mut self,
        namespace: &str,
        mut amend: impl FnMut(&T) -> Option<T>,
        mut changed: impl FnMut(Option<&Arc<T>>, Option<&Arc<T>>),
    ) {
        for (_, item) in self.items.range_mut(keys_in(namespace)) {
            if let Some(object) = amend(&item.object) {
                item.replace(object, &mut changed);
            }
        }
    }

    /// One that shares no object with this.
    pub(super) fn copy(&self) -> Self {
        let copy = |Item { object, version, list }: &Item<T>| Item {
            object: Arc::new(T::clone(object)),
            version: version.clone(),
            list: *list,
        };
        let items = self.items.iter().map(|(key, item)| (key.clone(), copy(item))).collect();
        Self { items, freshness: self.freshness.clone(), list: self.list }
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
        self.items.get(key).map(|item| &*item.object)
    }

    pub fn version(&self, key: &str) -> Option<&str> {
        self.items.get(key).map(|item| &*item.version)
    }

    /// For a kind that is watched in all namespaces.
    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = &T> {
        self.items.range(keys_in(namespace)).map(|(_, item)| &*item.object)
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &T> {
        self.items.values().map(|item| &*item.object)
    }
}

fn keys_in(namespace: &str) -> Range<Box<str>> {
    // '0' is the character after '/'.
    format!("{namespace}/").into()..format!("{namespace}0").into()
}
