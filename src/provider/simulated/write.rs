//! The provider's requests. A patch carries the version that was read, so none acts on a stale cache.

use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{self as core, ObjectReference};
use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde_json::{Value, json};

use super::machine::{Machine, Status};
use super::node::part;
use crate::cluster::{Cluster, Error};
use crate::model::{Node, Pod, Seen};
use crate::provider::drain::{self, Attempts, Ending, Eviction, Target};
use crate::telemetry::events::{self, Notice};

pub enum Write {
    Claim(Value),
    Status(Status),
    DeleteMachine,
    /// Removes the pods of a node that is gone, and then the finalizer.
    Release {
        pods: Vec<Target>,
        patch: Value,
    },
    CreateNode(Value),
    Node(Value),
    NodeStatus(Value),
    DeleteNode,
    Cordon(Box<Node>, Attempts),
    Evict(Vec<Eviction>, Attempts),
    /// The status is stored only if the ending is confirmed.
    EndDrain(Ending, Status),
    PodStatus(Value),
    RemovePod(Target),
    Heartbeat(Value),
}

#[derive(Clone, Copy)]
pub enum Kind {
    Machine,
    Node,
    Pod,
}

impl Write {
    /// The cache in which it will show.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Claim(_)
            | Self::Status(_)
            | Self::DeleteMachine
            | Self::Release { .. }
            | Self::EndDrain(..) => Some(Kind::Machine),
            Self::CreateNode(_)
            | Self::Node(_)
            | Self::NodeStatus(_)
            | Self::DeleteNode
            | Self::Cordon(..) => Some(Kind::Node),
            Self::PodStatus(_) | Self::RemovePod(_) => Some(Kind::Pod),
            Self::Evict(..) | Self::Heartbeat(_) => None,
        }
    }
}

/// Where a write goes, and what it was decided on.
pub struct Writer<'a> {
    pub control: &'a Cluster,
    pub target: &'a Cluster,
    pub namespace: &'a str,
    /// Of the machine and its node, or `namespace/name` of the pod.
    pub name: String,
    pub version: Option<String>,
    pub machine: Option<(ObjectReference, Status)>,
}

pub enum Outcome {
    Written,
    /// The drain's requests so far.
    Attempted(Attempts),
    /// The cache was behind, so the decision has to be made again.
    Stale,
}

impl Writer<'_> {
    pub async fn send(&self, write: Write) -> Result<Outcome, Error> {
        match self.request(write).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(Outcome::Stale),
            outcome => outcome,
        }
    }

    async fn request(&self, write: Write) -> Result<Outcome, Error> {
        let Self { control, target, name, .. } = self;
        let nodes = Api::<core::Node>::all(target.client.clone());
        let plain = &PatchParams::default();
        let unchanged = Preconditions { resource_version: self.version.clone(), uid: None };
        let unchanged = &DeleteParams::default().preconditions(unchanged);
        match write {
            Write::Claim(patch) => self.patch_machine(patch).await?,
            Write::Status(status) => self.report(&status).await?,
            Write::DeleteMachine => {
                control.call(self.machines().delete(name, unchanged)).await?;
                self.warn("NodeDeleted", "The node was deleted, so the machine is deleted too.".into()).await;
            }
            Write::Release { pods, patch } => {
                for removed in join_all(pods.iter().map(|pod| drain::remove(target, pod))).await {
                    removed
                        .unwrap_or_else(|error| tracing::warn!(node = name, %error, "cannot remove a pod"));
                }
                self.patch_machine(patch).await?;
                tracing::info!(machine = name, "deleted");
            }
            Write::CreateNode(node) => {
                drop(target.call(nodes.create(&PostParams::default(), &part(&node))).await?)
            }
            Write::Node(patch) => {
                drop(target.call(nodes.patch(name, plain, &Patch::Merge(self.pinned(patch)))).await?)
            }
            Write::NodeStatus(patch) => {
                target.call(nodes.patch_status(name, plain, &Patch::Merge(self.pinned(patch)))).await?;
            }
            Write::DeleteNode => drop(target.call(nodes.delete(name, unchanged)).await?),
            Write::Cordon(node, mut attempts) => {
                drain::cordon(target, &node, &mut attempts).await?;
                return Ok(Outcome::Attempted(attempts));
            }
            Write::Evict(evictions, mut attempts) => {
                drain::evict(target, evictions, &mut attempts).await;
                return Ok(Outcome::Attempted(attempts));
            }
            Write::EndDrain(ending, status) => return self.end_drain(ending, &status).await,
            Write::PodStatus(patch) => {
                let (namespace, name) = name.split_once('/').unwrap_or_default();
                let pods = Api::<Seen<Pod>>::namespaced(target.client.clone(), namespace);
                // A strategic patch keeps the conditions of others.
                target.call(pods.patch_status(name, plain, &Patch::Strategic(self.pinned(patch)))).await?;
            }
            Write::RemovePod(pod) => drain::remove(target, &pod).await?,
            Write::Heartbeat(lease) => {
                let leases = Api::<Lease>::namespaced(target.client.clone(), "kube-node-lease");
                target
                    .call(leases.patch(name, &PatchParams::apply("landfall").force(), &Patch::Apply(lease)))
                    .await?;
            }
        }
        Ok(Outcome::Written)
    }

    async fn end_drain(&self, ending: Ending, status: &Status) -> Result<Outcome, Error> {
        if !ending.confirm(self.target, &self.name).await? {
            return Ok(Outcome::Stale);
        }
        self.report(status).await?;
        for leftover in ending.left {
            match leftover.event() {
                Some(reason) => self.warn(reason, leftover.to_string()).await,
                None => tracing::warn!(machine = self.name, "{leftover}"),
            }
        }
        Ok(Outcome::Written)
    }

    async fn report(&self, status: &Status) -> Result<(), Error> {
        let Some((_, before)) = &self.machine else { return Ok(()) };
        let patch = Patch::Merge(self.pinned(status.patch_from(before, Timestamp::now())));
        self.control.call(self.machines().patch_status(&self.name, &PatchParams::default(), &patch)).await?;
        if status.operation != before.operation {
            let (phase, description) = (json!(status.phase), status.operation.description.as_deref());
            tracing::info!(
                machine = self.name,
                phase = phase.as_str(),
                "{}",
                description.unwrap_or_default()
            );
        }
        Ok(())
    }

    async fn patch_machine(&self, patch: Value) -> Result<(), Error> {
        let patch = Patch::Merge(self.pinned(patch));
        self.control.call(self.machines().patch(&self.name, &PatchParams::default(), &patch)).await.map(drop)
    }

    /// Sends an event about the machine.
    pub async fn warn(&self, reason: &'static str, message: String) {
        if let Some((about, _)) = &self.machine {
            events::send(self.control, Notice { about: about.clone(), warning: true, reason, message }).await;
        }
    }

    fn machines(&self) -> Api<Seen<Machine>> {
        Api::namespaced(self.control.client.clone(), self.namespace)
    }

    fn pinned(&self, mut patch: Value) -> Value {
        patch["metadata"]["resourceVersion"] = json!(self.version);
        patch
    }
}
