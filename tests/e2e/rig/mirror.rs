//! Watches that keep a live [`State`] and the changes that led to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Api, Change, History, Kind, Object, PATIENCE, State, poll};

#[derive(Clone, Default)]
pub struct Mirror(Arc<Mutex<Seen>>);

#[derive(Default)]
pub struct Seen {
    pub state: State,
    changes: Vec<Change>,
    versions: BTreeMap<Kind<'static>, u64>,
}

/// A point in the history: for each kind, the version of its cluster.
#[derive(Clone, Default)]
pub struct Moment(pub(super) BTreeMap<Kind<'static>, u64>);

impl Moment {
    fn includes(&self, change: &Change) -> bool {
        self.0.get(&change.kind).is_some_and(|&version| change.object.version() <= version)
    }
}

impl Mirror {
    pub fn lock(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts on a collection that is still empty.
    pub fn follow(&self, api: &Api, kind: Kind<'static>) {
        let (_, version) = api.list(kind).unwrap();
        let mirror = self.clone();
        api.follow(kind, version, move |object, removed| {
            let mut seen = mirror.lock();
            seen.versions.insert(kind, object.version());
            let mut change = Change { kind, object, removed, before: None };
            change.before = seen.state.apply(&change);
            seen.changes.push(change);
        });
    }

    /// Waits until the watch has shown what a list shows now.
    pub fn catch_up(&self, api: &Api, kind: Kind<'static>) {
        let (listed, version) = api.list(kind).unwrap();
        let newest = listed.iter().map(Object::version).max();
        let present: BTreeSet<_> = listed.iter().map(Object::uid).collect();
        let is_current = || {
            let seen = self.lock();
            seen.versions.get(&kind).copied() >= newest
                && seen
                    .state
                    .all(kind)
                    .all(|object| object.version() > version || present.contains(object.uid()))
        };
        poll(PATIENCE, || is_current().then_some(())).expect("a watch has fallen behind");
    }

    pub fn between(&self, start: &Moment, end: &Moment) -> History {
        let mut changes = self.lock().changes.clone();
        changes.retain(|change| end.includes(change));
        changes.sort_by_key(|change| change.object.version());
        let mut state = State::default();
        for change in changes.extract_if(.., |change| start.includes(change)) {
            state.apply(&change);
        }
        History { start: state, changes }
    }
}
