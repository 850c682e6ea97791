//! The requests that carry out a drain's steps.

use std::collections::BTreeSet;

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{DeleteParams, EvictParams, ListParams, Preconditions};

use super::{Answer, Attempts, Eviction, Leftover, Refusal};
use crate::cluster::{Cluster, Error};
use crate::model::{Pod, Seen};

/// One pod, and never a later one of the same name.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
}

impl Target {
    pub fn of(pod: &Pod) -> Self {
        Self { namespace: pod.namespace().into(), name: pod.name().into(), uid: pod.uid.to_string() }
    }

    fn api(&self, cluster: &Cluster) -> Api<core::Pod> {
        Api::namespaced(cluster.client.clone(), &self.namespace)
    }

    fn options(&self) -> DeleteParams {
        DeleteParams::default()
            .preconditions(Preconditions { uid: Some(self.uid.clone()), resource_version: None })
    }
}

/// A refusal is no error: it goes into `attempts`, and the next plan decides when to ask again.
pub async fn evict(cluster: &Cluster, evictions: Vec<Eviction>, attempts: &mut Attempts) {
    let answers = join_all(evictions.iter().map(async |Eviction { pod, .. }| {
        let options = EvictParams { delete_options: Some(pod.options()), ..EvictParams::default() };
        cluster.call(pod.api(cluster).evict(&pod.name, &options)).await
    }));
    for (answer, Eviction { pod, terms, .. }) in answers.await.into_iter().zip(evictions) {
        tracing::debug!(pod.namespace, pod.name, accepted = answer.is_ok(), "eviction");
        attempts.note(pod.uid, terms, answer.err(), Timestamp::now());
    }
}

impl Attempts {
    pub(super) fn note(&mut self, uid: String, terms: String, error: Option<Error>, at: Timestamp) {
        let answer = error.filter(|error| error.code() != Some(404)).map_or(Answer::Accepted, |error| {
            let earlier = match self.evictions.get(&uid) {
                Some(Answer::Refused(earlier)) if earlier.terms == terms => earlier.count,
                _ => 0,
            };
            Answer::Refused(Refusal { at, count: earlier + 1, message: error.to_string(), terms })
        });
        self.evictions.insert(uid, answer);
    }
}

/// Deletes a pod with no grace period, as its kubelet does once it has stopped.
pub async fn remove(cluster: &Cluster, pod: &Target) -> Result<(), Error> {
    delete(cluster, pod, pod.options().grace_period(0)).await
}

async fn delete(cluster: &Cluster, pod: &Target, options: DeleteParams) -> Result<(), Error> {
    match cluster.call(pod.api(cluster).delete(&pod.name, &options)).await {
        Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error),
        _ => Ok(()),
    }
}

#[derive(Debug, PartialEq)]
pub struct Ending {
    /// The UIDs of the pods that the decision took into account. A forced drain needs none.
    pub(super) known: Option<BTreeSet<String>>,
    pub(super) delete: Vec<Target>,
    pub left: Vec<Leftover>,
}

impl Ending {
    /// Whether the drain is over. The watch on pods can lag behind the one on nodes, so the API server
    /// is asked for pods that were bound before the cordon and are not yet in the cache.
    pub async fn confirm(&self, cluster: &Cluster, node: &str) -> Result<bool, Error> {
        for deleted in join_all(self.delete.iter().map(|pod| delete(cluster, pod, pod.options()))).await {
            // The user asked for an end, so not even a pod that cannot be deleted puts it off.
            deleted.unwrap_or_else(|error| tracing::warn!(node, %error, "cannot delete a pod"));
        }
        let Some(known) = &self.known else { return Ok(true) };
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let pods = cluster.call(Api::<Seen<Pod>>::all(cluster.client.clone()).list(&on_node)).await?;
        Ok(pods.iter().all(|pod| known.contains(&*pod.object.uid) || !pod.object.holds_drain()))
    }
}
