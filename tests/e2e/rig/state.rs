//! What the watches show at one moment.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::{Change, Kind, MACHINE, NODE, Object, POD, POOL, SET};

/// Every poll takes a clone, so a kind is copied only if it changes while a clone is held.
#[derive(Clone, Default)]
pub struct State(BTreeMap<Kind<'static>, Arc<BTreeMap<String, Object>>>);

impl State {
    pub const KINDS: [Kind<'static>; 5] = [POOL, SET, MACHINE, NODE, POD];

    /// Returns the object as it was.
    pub(super) fn apply(&mut self, change: &Change) -> Option<Object> {
        let (objects, name) = (Arc::make_mut(self.0.entry(change.kind).or_default()), change.object.name());
        if change.removed { objects.remove(name) } else { objects.insert(name.into(), change.object.clone()) }
    }

    /// In order of name.
    pub fn all(&self, kind: Kind<'static>) -> impl Iterator<Item = &Object> {
        assert!(Self::KINDS.contains(&kind), "{kind:?} is not watched");
        self.0.get(&kind).into_iter().flat_map(|objects| objects.values())
    }

    pub fn get(&self, kind: Kind<'static>, name: &str) -> Option<&Object> {
        assert!(Self::KINDS.contains(&kind), "{kind:?} is not watched");
        self.0.get(&kind)?.get(name)
    }

    pub fn names(&self, kind: Kind<'static>) -> Vec<String> {
        self.all(kind).map(|object| object.name().into()).collect()
    }

    /// The sets, machines or nodes of a class.
    pub fn of_class(&self, kind: Kind<'static>, class: &str) -> Vec<&Object> {
        self.all(kind).filter(|object| object.class() == class).collect()
    }

    pub fn machines_of(&self, pool: &str) -> Vec<&Object> {
        self.all(MACHINE).filter(|machine| machine.label("name") == Some(pool)).collect()
    }

    pub fn pods_of(&self, app: &str) -> Vec<&Object> {
        self.all(POD).filter(|pod| pod.label("app") == Some(app)).collect()
    }

    pub fn pods_on(&self, node: &str) -> Vec<&Object> {
        self.all(POD).filter(|pod| pod.node() == node).collect()
    }

    pub fn ready_pods(&self) -> usize {
        self.all(POD).filter(|pod| pod.is_ready()).count()
    }

    /// How many nodes are selected for an update in place.
    pub fn selected(&self) -> usize {
        self.all(NODE).filter(|node| node.is_selected()).count()
    }

    /// Whether the app has this many pods, all of them ready.
    pub fn runs(&self, app: &str, replicas: usize) -> bool {
        let pods = self.pods_of(app);
        pods.len() == replicas && pods.iter().all(|pod| pod.is_ready())
    }

    /// Whether the pool has just the machines that it asks for, all of them up and of this class.
    pub fn is_settled(&self, pool: &str, class: &str) -> bool {
        let machines = self.machines_of(pool);
        let serves = |machine: &&Object| {
            machine.class() == class && machine.is_available() && self.get(NODE, machine.name()).is_some()
        };
        self.get(POOL, pool)
            .is_some_and(|pool| pool.class() == class && pool.count("/spec/replicas") == machines.len())
            && machines.iter().all(serves)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for kind in Self::KINDS {
            for object in self.all(kind).take(40) {
                let deleting = if object.is_deleting() { " (deleting)" } else { "" };
                write!(f, "{} {}{deleting} {} ", kind.1, object.name(), object.class())?;
                match kind {
                    POOL | SET => {
                        let annotations = &object["metadata"]["annotations"];
                        writeln!(
                            f,
                            "replicas={} {annotations} {}",
                            object["spec"]["replicas"], object["status"]
                        )
                    }
                    MACHINE => writeln!(f, "{} {}", object.phase(), object["status"]["lastOperation"]),
                    NODE => writeln!(f, "ready={} {:?}", object.is_ready(), object.marks()),
                    _ => writeln!(f, "ready={} on {:?}", object.is_ready(), object.node()),
                }?;
            }
        }
        Ok(())
    }
}
