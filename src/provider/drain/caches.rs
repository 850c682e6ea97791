//! What a drain needs to see besides nodes and pods: budgets and volumes.

use std::collections::{BTreeMap, BTreeSet};

use futures::stream::{self, Stream};
use k8s_openapi::api::{core::v1 as core, storage::v1 as storage};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Attempts, Eviction, View};
use crate::cluster::Cluster;
use crate::model::{Budget, Change, Meta, Node, Object, Pod, Seen, Stage, Store};
use crate::provider::by_node::{ByNode, OnNode};
use crate::provider::watch_all;

#[derive(Default)]
pub struct Caches {
    budgets: Store<Budget>,
    attachments: ByNode<Attachment>,
    claims: Store<Claim>,
    busy: BTreeMap<String, String>,
}

pub enum Update {
    Budget(Change<Seen<Budget>>),
    Attachment(Change<Seen<Attachment>>),
    Claim(Change<Seen<Claim>>),
}

pub enum News<'a> {
    Budget(&'a Budget),
    Attachment(&'a Attachment),
    Claim,
}

impl News<'_> {
    /// Whether the drain of `node`, which has these pods, needs a new plan.
    pub fn concerns<'a>(&self, node: &str, mut pods: impl Iterator<Item = &'a Pod>) -> bool {
        match self {
            Self::Budget(budget) => pods.any(|pod| budget.covers(pod)),
            Self::Attachment(attachment) => attachment.node == node,
            Self::Claim => pods.any(|pod| !pod.shape.claims.is_empty()),
        }
    }
}

impl Caches {
    pub fn watch(cluster: &Cluster) -> impl Stream<Item = Update> + use<> {
        stream::select_all([
            watch_all(cluster, Update::Budget),
            watch_all(cluster, Update::Attachment),
            watch_all(cluster, Update::Claim),
        ])
    }

    /// Reports each changed object as it was and as it is.
    pub fn apply(&mut self, update: Update, mut report: impl FnMut(News)) {
        match update {
            Update::Budget(change) => self.budgets.apply(change, |before, after| {
                before.into_iter().chain(after).map(News::Budget).for_each(&mut report);
            }),
            Update::Attachment(change) => self.attachments.apply(change, |before, after| {
                before.into_iter().chain(after).map(News::Attachment).for_each(&mut report);
            }),
            Update::Claim(change) => self.claims.apply(change, |_, _| report(News::Claim)),
        };
    }

    /// Keeps other drains off the budgets of these evictions until [`Self::release`].
    pub fn reserve(&mut self, machine: &str, evictions: &[Eviction]) {
        self.busy
            .extend(evictions.iter().filter_map(|eviction| Some((eviction.budget.clone()?, machine.into()))));
    }

    pub fn release(&mut self, machine: &str, report: impl FnMut(News)) {
        let freed = self.busy.extract_if(.., |_, holder| holder == machine);
        freed.filter_map(|(id, _)| self.budgets.get(&id)).map(News::Budget).for_each(report);
    }

    pub fn is_live(&self) -> bool {
        self.budgets.is_live() && self.attachments.all.is_live() && self.claims.is_live()
    }

    /// `pods` are those on `node`.
    pub fn view<'a>(&'a self, node: &'a Node, pods: Vec<&'a Pod>, attempts: &'a Attempts) -> View<'a> {
        let in_use: BTreeSet<_> = (pods.iter().filter(|pod| pod.stage != Stage::Finished))
            .flat_map(|pod| pod.shape.claims.iter().map(|claim| format!("{}/{claim}", pod.namespace())))
            .filter_map(|id| self.claims.get(&id)?.volume.as_deref())
            .collect();
        let attached = self.attachments.on(&node.name).filter_map(|attachment| attachment.volume.as_deref());
        let idle_volumes = attached.filter(|volume| !in_use.contains(volume)).collect();
        View { node, pods, budgets: &self.budgets, busy: &self.busy, idle_volumes, attempts }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    name: String,
    node: String,
    /// Absent for a volume that is defined inside a pod.
    volume: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    node_name: String,
    source: storage::VolumeAttachmentSource,
}

impl Object for Attachment {
    type Api = storage::VolumeAttachment;
    type Spec = AttachmentSpec;
    type Status = IgnoredAny;

    fn new(meta: Meta, spec: AttachmentSpec, _: IgnoredAny) -> Self {
        Self { name: meta.name, node: spec.node_name, volume: spec.source.persistent_volume_name }
    }

    fn key(&self) -> &str {
        &self.name
    }
}

impl OnNode for Attachment {
    fn node(&self) -> Option<&str> {
        Some(&self.node)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    id: String,
    volume: Option<String>,
}

impl Object for Claim {
    type Api = core::PersistentVolumeClaim;
    type Spec = core::PersistentVolumeClaimSpec;
    type Status = IgnoredAny;

    fn new(meta: Meta, spec: Self::Spec, _: IgnoredAny) -> Self {
        Self { id: meta.qualified_name(), volume: spec.volume_name }
    }

    fn key(&self) -> &str {
        &self.id
    }
}
