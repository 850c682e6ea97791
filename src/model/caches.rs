//! All that the controller has seen of both clusters.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use kube::Resource;
use kube::core::ApiResource;

use super::{
    Budget, Change, Class, DaemonSet, Deployment, Freshness, Machine, Node, Pod, Policy, Seen, Set, Shape,
    Store,
};

/// Declares each cached kind once: its name, its trimmed type and its field in [`Caches`].
macro_rules! kinds {
    ($($kind:ident => $store:ident),* $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind),* }

        #[derive(Clone, Debug)]
        #[allow(clippy::large_enum_variant, reason = "it goes straight into a cache")]
        pub enum Update { $($kind(Change<Seen<$kind>>)),* }

        $(impl From<Change<Seen<$kind>>> for Update {
            fn from(change: Change<Seen<$kind>>) -> Self {
                Self::$kind(change)
            }
        })*

        #[derive(Debug, Default)]
        pub struct Caches {
            $(pub $store: Store<$kind>,)*
            /// By owner, so that the replicas of a workload share one.
            shapes: HashMap<String, Weak<Shape>>,
        }

        impl Kind {
            pub fn resource(self) -> ApiResource {
                match self { $(Self::$kind => ApiResource::erase::<Seen<$kind>>(&())),* }
            }

            /// `None` stands for all namespaces, or for a kind that has none.
            pub fn path(self, namespace: Option<&str>) -> String {
                match self { $(Self::$kind => Seen::<$kind>::url_path(&(), namespace)),* }
            }
        }

        impl Update {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind),* }
            }

            /// Whether it is about one object, and not about the watch.
            pub fn is_of_object(&self) -> bool {
                match self { $(Self::$kind(change) => matches!(change, Change::Put(_) | Change::Removed(_))),* }
            }
        }

        impl Caches {
            pub fn version(&self, kind: Kind, key: &str) -> Option<&str> {
                match kind { $(Kind::$kind => self.$store.version(key)),* }
            }

            pub fn freshness(&self, kind: Kind) -> &Freshness {
                match kind { $(Kind::$kind => self.$store.freshness()),* }
            }

            /// Stops trusting a kind until it has been listed again.
            pub fn distrust(&mut self, kind: Kind) {
                match kind { $(Kind::$kind => _ = self.$store.apply(Change::Listing, |_, _| {})),* }
            }

            /// Frees a kind that is no longer watched.
            pub fn forget(&mut self, kind: Kind) {
                match kind { $(Kind::$kind => self.$store = Store::default()),* }
                if kind == Kind::Pod {
                    self.shapes = HashMap::new();
                }
            }

            fn store(&mut self, update: Update) -> bool {
                match update { $(Update::$kind(change) => self.$store.apply(change, |_, _| {})),* }
            }
        }
    };
}

kinds! {
    Deployment => deployments,
    Set => sets,
    Machine => machines,
    Class => classes,
    Policy => policies,
    Node => nodes,
    Pod => pods,
    Budget => budgets,
    DaemonSet => daemon_sets,
}

impl Kind {
    /// The kinds that live in the control cluster.
    pub const CONTROL: [Self; 5] = [Self::Deployment, Self::Set, Self::Machine, Self::Class, Self::Policy];
}

impl Caches {
    /// Returns whether anything differs now. `pod_changed(before, after)` sees each pod that does.
    pub fn apply(&mut self, update: Update, pod_changed: impl FnMut(Option<&Pod>, Option<&Pod>)) -> bool {
        let Update::Pod(mut change) = update else { return self.store(update) };
        if let Change::Put(seen) = &mut change {
            self.share(&mut seen.object.shape);
        }
        self.pods.apply(change, pod_changed)
    }

    /// Nothing can be counted before this holds.
    pub fn control_is_live(&self) -> bool {
        Kind::CONTROL.iter().all(|kind| *self.freshness(*kind) == Freshness::Live)
    }

    pub fn has_class(&self, name: &str) -> bool {
        self.classes.get(name).is_some_and(|class| !class.deleting)
    }

    fn share(&mut self, shape: &mut Arc<Shape>) {
        let Some(owner) = &shape.owner else { return };
        match self.shapes.get(&owner.uid).and_then(Weak::upgrade) {
            Some(known) if known == *shape => *shape = known,
            _ => _ = self.shapes.insert(owner.uid.clone(), Arc::downgrade(shape)),
        }
        if self.shapes.len() > 2 * self.pods.iter().len() + 64 {
            self.shapes.retain(|_, shape| shape.strong_count() > 0);
        }
    }
}
