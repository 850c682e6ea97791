//! The controller's caches, filled for one command, and the controller's planner run on them.

use std::cell::RefCell;

use anyhow::Context;
use futures::future::join_all;
use futures::stream::{BoxStream, SelectAll, StreamExt};
use jiff::Timestamp;
use tokio::time::timeout;

use super::clusters::{Clusters, advise};
use crate::cluster::is_forbidden;
use crate::controller;
use crate::model::{Caches, Freshness, Kind, Update};
use crate::plan::{self, Options, PoolPlan, Refusals, Snapshot, Traffic};

pub const MACHINE_KINDS: [Kind; 4] = [Kind::Deployment, Kind::Set, Kind::Machine, Kind::Class];

#[derive(Clone, Copy, Default, PartialEq)]
enum Policies {
    #[default]
    NotAsked,
    Read,
    NotInstalled,
    Forbidden,
}

pub struct View {
    pub clusters: Clusters,
    pub caches: Caches,
    /// Why the target cluster is known only in part.
    pub note: Option<String>,
    policies: Policies,
    options: Options,
    /// Both stay empty: only the controller knows what it has just tried.
    traffic: Traffic,
    refusals: Refusals,
    /// Each has delivered its list, and sends no further request until it is polled.
    watches: SelectAll<BoxStream<'static, Update>>,
}

impl View {
    pub fn new(clusters: &Clusters) -> Self {
        let (caches, note, policies, traffic, refusals, watches) = Default::default();
        let options = Options { has_target: false, may_miss_target: true, ..Options::default() };
        Self { clusters: clusters.clone(), caches, note, policies, options, traffic, refusals, watches }
    }

    /// Lists the kinds side by side. Returns those that could not be listed, each with the cause.
    async fn try_load(&mut self, kinds: &[Kind]) -> Vec<(Kind, String)> {
        let Clusters { control, target, namespace, patience, .. } = &self.clusters;
        let caches = RefCell::new(&mut self.caches);
        let list = async |&kind: &Kind| {
            let home = if kind.is_control() { Some(control) } else { target.as_ref() };
            let home = home.ok_or_else(|| (kind, "there is no target cluster".into()))?;
            let mut watch = controller::watch(kind, home, namespace);
            while let Ok(Some(update)) = timeout(*patience, watch.next()).await {
                let mut caches = caches.borrow_mut();
                caches.apply(update, |_, _| {});
                match caches.freshness(kind) {
                    Freshness::Loading => {}
                    Freshness::Live => return Ok(watch),
                    Freshness::Broken(cause) => return Err((kind, cause.clone())),
                }
            }
            Err((kind, format!("no answer within {patience:?}")))
        };
        let mut failures = Vec::new();
        for outcome in join_all(kinds.iter().map(list)).await {
            match outcome {
                Ok(watch) => self.watches.push(watch),
                Err(failure) => failures.push(failure),
            }
        }
        failures
    }

    pub async fn load(&mut self, kinds: &[Kind]) -> anyhow::Result<()> {
        self.try_load(kinds).await.first().map_or(Ok(()), |failure| Err(unlisted(failure)))
    }

    /// The machine kinds, and as much of `target` as can be had.
    pub async fn load_all(&mut self, target: &[Kind]) -> anyhow::Result<()> {
        let target = if self.clusters.target.is_some() { target } else { &[] };
        let failures = self.try_load(&[&MACHINE_KINDS, target].concat()).await;
        if let Some(failure) = failures.iter().find(|(kind, _)| kind.is_control()) {
            return Err(unlisted(failure));
        }
        self.do_without(&failures);
        self.options.has_target = self.caches.nodes.is_live();
        self.check_target();
        Ok(())
    }

    /// Their watch lists as empty where they cannot be read, so the reason takes a request of its own.
    pub async fn load_policies(&mut self) -> anyhow::Result<()> {
        self.policies = match self.clusters.serves(Kind::Policy).await {
            Ok(true) => self.load(&[Kind::Policy]).await.map(|()| Policies::Read)?,
            Ok(false) => Policies::NotInstalled,
            Err(error) if is_forbidden(&error.to_string()) => Policies::Forbidden,
            Err(error) => return Err(error),
        };
        Ok(())
    }

    /// If not, the controller may follow rules that the planner here has not seen.
    pub fn knows_policies(&self) -> bool {
        matches!(self.policies, Policies::Read | Policies::NotInstalled)
    }

    pub fn policy_note(&self) -> Option<&'static str> {
        match self.policies {
            Policies::NotAsked | Policies::Read => None,
            Policies::NotInstalled => Some(
                "The cluster has no RolloutPolicy kind, so only the annotation landfall.dev/policy counts.",
            ),
            Policies::Forbidden => Some(
                "You may not list rolloutpolicies, so the controller may follow rules that are not shown.",
            ),
        }
    }

    pub async fn load_target(&mut self, kinds: &[Kind]) {
        let failures = self.try_load(kinds).await;
        self.do_without(&failures);
    }

    fn do_without(&mut self, failures: &[(Kind, String)]) {
        let Some((_, cause)) = failures.first() else { return };
        let kinds: Vec<_> = failures.iter().map(|(kind, _)| kind.resource().plural).collect();
        self.note =
            Some(format!("Blockers may be missing, since {} cannot be listed: {cause}.", kinds.join(", ")));
    }

    /// In the wrong cluster every machine would seem to have lost its node, and no pod to be in the way.
    fn check_target(&mut self) {
        let Caches { machines, nodes, .. } = &self.caches;
        let running = machines.iter().filter(|machine| machine.is_available());
        let found: Vec<_> =
            running.filter_map(|machine| Some(nodes.get(machine.node_name()?).is_some())).collect();
        if nodes.is_live() && !found.is_empty() && !found.contains(&true) {
            self.note = Some(
                "The machines' nodes are not in this cluster. Name theirs with --target-kubeconfig or \
                 --target-context."
                    .into(),
            );
            self.options.has_target = false;
            [Kind::Node, Kind::Pod, Kind::Budget].into_iter().for_each(|kind| _ = self.caches.forget(kind));
        }
    }

    /// Keeps the caches current for as long as it is polled.
    pub async fn follow(&mut self) {
        while let Some(update) = self.watches.next().await {
            // Nodes of the wrong cluster stay forgotten.
            if self.options.has_target || !matches!(update, Update::Node(_)) {
                self.caches.apply(update, |_, _| {});
            }
        }
    }

    pub fn is_current(&self) -> bool {
        let policies = (self.policies == Policies::Read).then_some(Kind::Policy);
        MACHINE_KINDS.into_iter().chain(policies).all(|kind| *self.caches.freshness(kind) == Freshness::Live)
    }

    /// Why the machine objects may no longer be as the caches show them.
    pub fn outage(&self) -> Option<String> {
        Kind::CONTROL.into_iter().find_map(|kind| match self.caches.freshness(kind) {
            Freshness::Broken(cause) => {
                Some(format!("Lost the watch on {}, and retrying: {cause}.", kind.resource().plural))
            }
            Freshness::Loading | Freshness::Live => None,
        })
    }

    /// Of the deployment with this name, or of all.
    pub fn plans(&self, name: Option<&str>) -> Vec<PoolPlan<'_>> {
        let Self { caches, options, traffic, refusals, .. } = self;
        let mut plans = plan::plan(&Snapshot { caches, options, traffic, refusals }, Timestamp::now());
        plans.retain(|plan| {
            plan.pool.deployment.is_some_and(|it| name.is_none_or(|name| it.meta.name == name))
        });
        plans
    }

    pub fn plan_of(&self, name: &str) -> anyhow::Result<PoolPlan<'_>> {
        self.plans(Some(name)).pop().with_context(|| format!("pool {name} has just been deleted"))
    }
}

fn unlisted((kind, cause): &(Kind, String)) -> anyhow::Error {
    advise(cause).context(format!("cannot list {}", kind.resource().plural))
}
