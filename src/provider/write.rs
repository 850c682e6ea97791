//! The requests that all providers make. A patch carries the version that was read, so none acts on a stale
//! cache.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::drain::{self, Attempts, Ending, Eviction};
use super::machine::{Machine, Status};
use crate::cluster::{Cluster, Error};
use crate::model::{Node, Seen};
use crate::telemetry::events::{self, Notice};

/// The first field of a write to a node is the node's name.
pub enum Write<R> {
    Machine(Value),
    Status(Box<Status>),
    Node(String, Value),
    /// A strategic patch, which keeps the conditions of others. It can also set labels and annotations.
    NodeStatus(String, Value),
    Cordon(String, Attempts),
    Evict(Vec<Eviction>, Attempts),
    /// The write follows only if the ending is confirmed.
    EndDrain(String, Ending, Box<Self>),
    Own(R),
}

#[derive(Clone, Copy)]
pub enum Kind {
    Machine,
    Node,
    Pod,
    Deployment,
    Job,
}

pub trait Request {
    /// The object in which a write for the key of this name will show.
    fn shows_in<'a>(&'a self, key: &'a str) -> Option<(Kind, &'a str)>;

    async fn send(self, writer: &Writer<'_>) -> Result<(), Error>;
}

impl<R: Request> Write<R> {
    pub fn shows_in<'a>(&'a self, key: &'a str) -> Option<(Kind, &'a str)> {
        match self {
            Self::Machine(_) | Self::Status(_) => Some((Kind::Machine, key)),
            Self::Node(node, _) | Self::NodeStatus(node, _) | Self::Cordon(node, _) => {
                Some((Kind::Node, node))
            }
            Self::Evict(..) => None,
            Self::EndDrain(.., then) => then.shows_in(key),
            Self::Own(request) => request.shows_in(key),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Clusters<'a> {
    pub control: &'a Cluster,
    pub target: &'a Cluster,
    /// Of the machine objects.
    pub namespace: &'a str,
}

/// Where a write goes, and what it was decided on.
pub struct Writer<'a> {
    pub clusters: Clusters<'a>,
    /// The key's.
    pub name: String,
    /// Of the object in which the write will show.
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
    pub async fn send<R: Request>(&self, write: Write<R>) -> Result<Outcome, Error> {
        match self.request(write).await {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(Outcome::Stale),
            outcome => outcome,
        }
    }

    async fn request<R: Request>(&self, write: Write<R>) -> Result<Outcome, Error> {
        let target = self.clusters.target;
        match write {
            Write::Machine(patch) => self.patch_machine(patch).await?,
            Write::Status(status) => self.report(&status).await?,
            Write::Node(node, patch) => self.patch_node(&node, patch).await?,
            Write::NodeStatus(node, patch) => self.patch_node_status(&node, patch).await?,
            Write::Cordon(node, mut attempts) => {
                self.patch_node(&node, json!({"spec": {"unschedulable": true}})).await?;
                attempts.cordoned = Some(Timestamp::now());
                return Ok(Outcome::Attempted(attempts));
            }
            Write::Evict(evictions, mut attempts) => {
                drain::evict(target, evictions, &mut attempts).await;
                return Ok(Outcome::Attempted(attempts));
            }
            Write::EndDrain(node, ending, then) => {
                if !ending.confirm(target, &node).await? {
                    return Ok(Outcome::Stale);
                }
                Box::pin(self.request(*then)).await?;
                for leftover in ending.left {
                    match leftover.event() {
                        Some(reason) => self.warn(reason, leftover.to_string()).await,
                        None => tracing::warn!(machine = self.name, "{leftover}"),
                    }
                }
            }
            Write::Own(request) => request.send(self).await?,
        }
        Ok(Outcome::Written)
    }

    pub async fn report(&self, status: &Status) -> Result<(), Error> {
        let Some((_, before)) = &self.machine else { return Ok(()) };
        let patch = Patch::Merge(self.pinned(status.patch_from(before, Timestamp::now())));
        let (machines, plain) = (self.machines(), PatchParams::default());
        self.clusters.control.call(machines.patch_status(&self.name, &plain, &patch)).await?;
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

    pub async fn patch_machine(&self, patch: Value) -> Result<(), Error> {
        let (plain, patch) = (PatchParams::default(), Patch::Merge(self.pinned(patch)));
        self.clusters.control.call(self.machines().patch(&self.name, &plain, &patch)).await.map(drop)
    }

    async fn patch_node(&self, name: &str, patch: Value) -> Result<(), Error> {
        let (plain, patch) = (PatchParams::default(), Patch::Merge(self.pinned(patch)));
        self.clusters.target.call(self.nodes().patch(name, &plain, &patch)).await.map(drop)
    }

    pub async fn patch_node_status(&self, name: &str, patch: Value) -> Result<(), Error> {
        let (plain, patch) = (PatchParams::default(), Patch::Strategic(self.pinned(patch)));
        self.clusters.target.call(self.nodes().patch_status(name, &plain, &patch)).await.map(drop)
    }

    /// Sends an event about the machine.
    pub async fn warn(&self, reason: &'static str, message: String) {
        if let Some((about, _)) = &self.machine {
            let notice = Notice { about: about.clone(), warning: true, reason, message };
            events::send(self.clusters.control, notice).await;
        }
    }

    pub fn machines(&self) -> Api<Seen<Machine>> {
        Api::namespaced(self.clusters.control.client.clone(), self.clusters.namespace)
    }

    pub fn nodes(&self) -> Api<Seen<Node>> {
        Api::all(self.clusters.target.client.clone())
    }

    pub fn pinned(&self, mut patch: Value) -> Value {
        patch["metadata"]["resourceVersion"] = json!(self.version);
        patch
    }
}
