//! The controller's caches, filled for one command, and the controller's planner run on them.

use std::cell::RefCell;

use futures::future::join_all;
use futures::stream::{BoxStream, SelectAll, StreamExt};
use tokio::time::timeout;

use super::clusters::{Clusters, advise};
use crate::controller;
use crate::model::{Caches, Freshness, Kind, Update};

pub struct View {
    pub clusters: Clusters,
    pub caches: Caches,
    /// Each has delivered its list, and sends no further request until it is polled.
    watches: SelectAll<BoxStream<'static, Update>>,
}

impl View {
    pub fn new(clusters: &Clusters) -> Self {
        Self { clusters: clusters.clone(), caches: Caches::default(), watches: SelectAll::new() }
    }

    /// Lists the kinds side by side. Returns those that could not be listed, each with the cause.
    pub async fn try_load(&mut self, kinds: &[Kind]) -> Vec<(Kind, String)> {
        let Clusters { control, target, namespace, patience, .. } = &self.clusters;
        let caches = RefCell::new(&mut self.caches);
        let list = async |&kind: &Kind| {
            let home = if Kind::CONTROL.contains(&kind) { Some(control) } else { target.as_ref() };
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
}

fn unlisted((kind, cause): &(Kind, String)) -> anyhow::Error {
    advise(cause).context(format!("cannot list {}", kind.resource().plural))
}
