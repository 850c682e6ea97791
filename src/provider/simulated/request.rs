//! The requests that only the simulated provider makes.

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::Value;

use crate::cluster::Error;
use crate::model::{Pod, Seen};
use crate::provider::drain::{self, Target};
use crate::provider::part;
use crate::provider::write::{self, Clusters, Kind, Writer};

pub type Write = write::Write<Request>;

pub enum Request {
    DeleteMachine,
    /// Removes the pods of a node that is gone, and then the finalizer.
    Release {
        pods: Vec<Target>,
        patch: Value,
    },
    CreateNode(Value),
    DeleteNode,
    PodStatus(Value),
    RemovePod(Target),
    Heartbeat(Value),
}

impl write::Request for Request {
    fn shows_in<'a>(&'a self, key: &'a str) -> Option<(Kind, &'a str)> {
        match self {
            Self::DeleteMachine | Self::Release { .. } => Some((Kind::Machine, key)),
            Self::CreateNode(_) | Self::DeleteNode => Some((Kind::Node, key)),
            Self::PodStatus(_) | Self::RemovePod(_) => Some((Kind::Pod, key)),
            Self::Heartbeat(_) => None,
        }
    }

    async fn send(self, writer: &Writer<'_>) -> Result<(), Error> {
        let Writer { clusters: Clusters { control, target, .. }, name, .. } = writer;
        let nodes = Api::<core::Node>::all(target.client.clone());
        let unchanged = Preconditions { resource_version: writer.version.clone(), uid: None };
        let unchanged = &DeleteParams::default().preconditions(unchanged);
        match self {
            Self::DeleteMachine => {
                control.call(writer.machines().delete(name, unchanged)).await?;
                writer
                    .warn("NodeDeleted", "The node was deleted, so the machine is deleted too.".into())
                    .await;
            }
            Self::Release { pods, patch } => {
                for removed in join_all(pods.iter().map(|pod| drain::remove(target, pod))).await {
                    removed
                        .unwrap_or_else(|error| tracing::warn!(node = name, %error, "cannot remove a pod"));
                }
                writer.patch_machine(patch).await?;
                tracing::info!(machine = name, "deleted");
            }
            Self::CreateNode(node) => {
                drop(target.call(nodes.create(&PostParams::default(), &part(&node))).await?)
            }
            Self::DeleteNode => drop(target.call(nodes.delete(name, unchanged)).await?),
            Self::PodStatus(patch) => {
                let (namespace, name) = name.split_once('/').unwrap_or_default();
                let pods = Api::<Seen<Pod>>::namespaced(target.client.clone(), namespace);
                // A strategic patch keeps the conditions of others.
                let patch = Patch::Strategic(writer.pinned(patch));
                target.call(pods.patch_status(name, &PatchParams::default(), &patch)).await?;
            }
            Self::RemovePod(pod) => drain::remove(target, &pod).await?,
            Self::Heartbeat(lease) => {
                let leases = Api::<Lease>::namespaced(target.client.clone(), "kube-node-lease");
                target
                    .call(leases.patch(name, &PatchParams::apply("landfall").force(), &Patch::Apply(lease)))
                    .await?;
            }
        }
        Ok(())
    }
}
