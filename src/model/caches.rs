//! All that the controller has seen of both clusters.

use std::mem::take;
use std::sync::Arc;

use ahash::HashMap;
use kube::Resource;
use kube::core::ApiResource;

use super::coverage::Coverage;
use super::shared::Shared;
use super::{
    Budget, BudgetNumber, Census, Change, Class, DaemonSet, Deployment, Freshness, Machine, Node, Object,
    Placement, Pod, Policy, Seen, Set, Shape, Store,
};
use crate::memory;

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
            pub census: Census,
            shapes: Shared<Shape>,
            placements: Shared<Placement>,
            coverage: Coverage,
            last_budget: BudgetNumber,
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
            /// What a watch would make of this JSON. It panics if that is no object.
            pub fn decode(kind: Kind, change: Change<String>) -> Self {
                match kind {
                    $(Kind::$kind => Self::$kind(change.map(|text| serde_json::from_str(&text).expect("an object")))),*
                }
            }

            /// For an object from a file, whose author should hear of a bad field.
            pub fn strictly(kind: Kind, object: &serde_json::Value) -> Result<Self, String> {
                match kind { $(Kind::$kind => Seen::strictly(object).map(Change::Put).map(Self::$kind)),* }
            }

            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind),* }
            }

            /// The key of its object. `None` if it is about the watch.
            pub fn key(&self) -> Option<&str> {
                match self {
                    $(Self::$kind(Change::Put(seen) | Change::Removed(seen)) => Some(seen.object.key()),)*
                    _ => None,
                }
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

            /// Takes out a kind that is no longer watched. Freeing many pods takes long, so that is left to the caller.
            pub fn forget(&mut self, kind: Kind) -> Self {
                let mut gone = Self::default();
                match kind { $(Kind::$kind => gone.$store = take(&mut self.$store)),* }
                match kind {
                    Kind::Pod => {
                        gone.census = take(&mut self.census);
                        (gone.shapes, gone.placements) = (take(&mut self.shapes), take(&mut self.placements));
                    }
                    Kind::Budget => gone.coverage = take(&mut self.coverage),
                    _ => {}
                }
                gone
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

    pub fn is_control(self) -> bool {
        Self::CONTROL.contains(&self)
    }
}

impl Caches {
    /// Returns whether anything differs now. `pod_changed(before, after)` sees each pod that does.
    pub fn apply(&mut self, update: Update, pod_changed: impl FnMut(Option<&Pod>, Option<&Pod>)) -> bool {
        match update {
            Update::Pod(change) => self.store_pod(change, pod_changed),
            Update::Budget(change) => self.store_budget(change),
            other => self.store(other),
        }
    }

    /// Nothing can be counted before this holds.
    pub fn control_is_live(&self) -> bool {
        Kind::CONTROL.iter().all(|kind| *self.freshness(*kind) == Freshness::Live)
    }

    pub fn has_class(&self, name: &str) -> bool {
        self.classes.get(name).is_some_and(|class| !class.deleting)
    }

    /// Copies what a rollout has made or changed. That lies among its pods, and would keep their pages in use.
    pub fn repack(&mut self) {
        let Self { deployments, sets, machines, nodes, .. } = self;
        (*deployments, *sets, *machines, *nodes) =
            memory::on_fresh_pages(|| (deployments.copy(), sets.copy(), machines.copy(), nodes.copy()));
    }

    fn store_pod(
        &mut self,
        mut change: Change<Seen<Pod>>,
        mut changed: impl FnMut(Option<&Pod>, Option<&Pod>),
    ) -> bool {
        if let Change::Put(Seen { object: pod, .. }) = &mut change {
            if let Some(shape) = Arc::get_mut(&mut pod.shape) {
                self.placements.share(&mut shape.placement);
            }
            self.shapes.share(&mut pod.shape);
            pod.node.iter_mut().for_each(|node| self.census.share_name(node));
            pod.budgets = self.coverage.of(pod, &self.budgets);
        }
        self.pods.apply_shared(change, |before, after| {
            self.census.pod_changed(before, after);
            changed(before.map(Arc::as_ref), after.map(Arc::as_ref));
        })
    }

    fn store_budget(&mut self, mut change: Change<Seen<Budget>>) -> bool {
        if let Change::Put(Seen { object: budget, .. }) = &mut change {
            self.last_budget.0 += 1;
            budget.number = self.budgets.get(&budget.id).map_or(self.last_budget, |known| known.number);
        }
        let differs = self.budgets.apply(change, |before, after| self.coverage.budget_changed(before, after));
        // A list tells the pods once, at its end.
        while self.budgets.is_live()
            && let Some(namespace) = self.coverage.changed.pop_first()
        {
            let mut by_shape = HashMap::default();
            let covered = |pod: &Pod| {
                let budgets = by_shape.entry(Arc::as_ptr(&pod.shape));
                let budgets = budgets.or_insert_with(|| self.coverage.of(pod, &self.budgets));
                (*budgets != pod.budgets).then(|| Pod { budgets: budgets.clone(), ..pod.clone() })
            };
            self.pods.amend(&namespace, covered, |before, after| self.census.pod_changed(before, after));
        }
        differs
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{OwnerKind, Replicas, Resources};

    fn any_change<T: Object>(rng: &mut fastrand::Rng, mut object: Value) -> Change<Seen<T>> {
        object["metadata"]["name"] = rng.u8(..6).to_string().into();
        object["metadata"]["namespace"] = json!(rng.choice(["a", "a-b"]));
        let seen = Seen::strictly(&object).unwrap();
        match rng.u8(..20) {
            0 => Change::Listing,
            1..4 => Change::Listed,
            4..8 => Change::Removed(seen),
            _ => Change::Put(seen),
        }
    }

    fn any_update(rng: &mut fastrand::Rng) -> Update {
        let labels = json!({"app": rng.choice(["x", "y"]), "tier": rng.choice(["x", "y"])});
        if rng.bool() {
            let rule = json!({"key": "app", "operator": rng.choice(["In", "NotIn"]), "values": ["x"]});
            let selectors =
                [json!(null), json!({}), json!({"matchLabels": labels}), json!({"matchExpressions": [rule]})];
            let budget = json!({"spec": {"selector": rng.choice(selectors)}});
            return Update::Budget(any_change(rng, budget));
        }
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "uid": "owner", "controller": true});
        let conditions = [
            json!({"type": "Ready", "status": "True"}),
            json!({"type": "PodScheduled", "reason": "Unschedulable"}),
        ];
        let pod = json!({
            "metadata": {"labels": labels, "ownerReferences": [owner]},
            "spec": {"nodeName": rng.choice([Some("m"), Some("n"), None]).flatten()},
            "status": {"phase": rng.choice(["Pending", "Failed"]), "conditions": [rng.choice(conditions)]},
        });
        Update::Pod(any_change(rng, pod))
    }

    #[test]
    fn the_indexes_agree_with_a_look_at_every_pod() {
        let (mut rng, mut caches) = (fastrand::Rng::with_seed(1), Caches::default());
        for _ in 0..5000 {
            caches.apply(any_update(&mut rng), |_, _| {});
            if rng.u8(..) == 0 {
                caches.forget(rng.choice([Kind::Pod, Kind::Budget]).unwrap());
            }
            let Caches { pods, budgets, census, .. } = &caches;
            for pod in pods.iter().filter(|_| budgets.is_live()) {
                let known =
                    pod.budgets.iter().filter_map(|number| budgets.iter().find(|it| it.number == *number));
                assert!(known.eq(budgets.iter().filter(|budget| budget.selects(pod))), "{pod:?}");
            }
            let here = || pods.iter().filter(|pod| pod.node.as_deref() == Some("n"));
            assert!(here().eq(census.on("n").iter().map(Arc::as_ref)));
            let (load, residents) = (census.load("n"), || here().filter(|pod| pod.is_resident()));
            let covered = || residents().filter(|pod| pod.is_under_budgets()).map(|pod| pod.budgets.len());
            let mut used = Resources::default();
            residents().for_each(|pod| used.add(&pod.shape.requests));
            assert_eq!((&load.used, load.ready), (&used, here().filter(|pod| pod.is_ready()).count()));
            assert_eq!([load.residents, load.created.len()], [residents().count(); 2]);
            assert_eq!(load.budgets.len(), covered().sum::<usize>());
            assert_eq!(load.overlaps, covered().filter(|budgets| *budgets > 1).count());
            assert!(census.stranded().eq(pods.iter().filter(|pod| pod.is_stranded())));
            let count = |is: fn(&Pod) -> bool| {
                pods.iter().filter(|pod| pod.owner_of(OwnerKind::Replicated).is_some() && is(pod)).count()
            };
            let [live, ready, unschedulable] = [Pod::is_resident, Pod::is_ready, Pod::is_stranded].map(count);
            assert_eq!(census.replicas("owner"), Replicas { live, ready, unschedulable });
        }
    }
}
