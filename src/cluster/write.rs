//! Sending one write, and sorting out what its answer means.

use kube::api::{GetParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::connection::Turn;
use super::{Cluster, Error};
use crate::model::Kind;

#[derive(Clone, Debug)]
pub struct Write {
    pub verb: Verb,
    pub kind: Kind,
    /// Absent for a node.
    pub namespace: Option<String>,
    /// Empty for a create.
    pub name: String,
    pub body: Value,
    /// For an adoption: the new owner's kind, name and UID. The garbage collector would delete the child of
    /// an owner that has gone, so the owner is read first.
    pub owner: Option<(Kind, String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Create,
    MergePatch,
    MergePatchStatus,
    JsonPatch,
    JsonPatchStatus,
    Delete,
    Evict,
}

#[derive(Clone, Debug)]
pub enum Answer {
    Done {
        name: String,
        version: String,
    },
    /// The object is no longer as the cache shows it.
    Conflict,
    /// Nothing was changed.
    Refused(String),
    /// It may have taken effect.
    Unknown(String),
}

/// A deletion can be answered with a Status, which has none of these.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReplyMeta {
    name: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<String>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    metadata: ReplyMeta,
}

impl Write {
    pub async fn send(&self, cluster: &Cluster) -> Answer {
        self.send_in(cluster.turn().await, cluster).await
    }

    /// `None` if its turn has not come by then. It is then not sent.
    pub async fn send_by(&self, cluster: &Cluster, deadline: Instant) -> Option<Answer> {
        let turn = timeout_at(deadline, cluster.turn()).await.ok().filter(|_| Instant::now() < deadline)?;
        Some(self.send_in(turn, cluster).await)
    }

    async fn send_in<'c>(&self, mut turn: Turn<'c>, cluster: &'c Cluster) -> Answer {
        if let Some((kind, name, uid)) = &self.owner {
            let request = Request::new(kind.path(self.namespace.as_deref())).get(name, &GetParams::default());
            match call(turn, cluster, request).await {
                Ok(owner) if owner.uid == *uid && owner.deletion_timestamp.is_none() => {
                    turn = cluster.turn().await
                }
                Ok(_) => return Answer::Refused(format!("its new owner {name} is being deleted")),
                Err(error) => return Answer::Refused(error.to_string()),
            }
        }
        match call(turn, cluster, self.request()).await {
            Ok(reply) => Answer::Done { name: reply.name, version: reply.resource_version },
            Err(error) => match error.code() {
                Some(409) if self.verb != Verb::Evict => Answer::Conflict,
                Some(404) if self.kind == Kind::Node => Answer::Conflict,
                Some(400..500) => Answer::Refused(error.to_string()),
                _ => Answer::Unknown(error.to_string()),
            },
        }
    }

    fn request(&self) -> Result<http::Request<Vec<u8>>, kube::core::request::Error> {
        let (collection, name) = (Request::new(self.kind.path(self.namespace.as_deref())), &self.name);
        let post = PostParams { field_manager: Some("landfall".into()), ..PostParams::default() };
        let patch = PatchParams { field_manager: post.field_manager.clone(), ..PatchParams::default() };
        let bytes = || self.body.to_string().into_bytes();
        let operations = || {
            let operations = Deserialize::deserialize(&self.body);
            operations.map(Patch::<()>::Json).map_err(kube::core::request::Error::SerializeBody)
        };
        match self.verb {
            Verb::Create => collection.create(&post, bytes()),
            Verb::Evict => collection.create_subresource("eviction", name, &PostParams::default(), bytes()),
            Verb::MergePatch => collection.patch(name, &patch, &Patch::Merge(&self.body)),
            Verb::MergePatchStatus => {
                collection.patch_subresource("status", name, &patch, &Patch::Merge(&self.body))
            }
            Verb::JsonPatch => collection.patch(name, &patch, &operations()?),
            Verb::JsonPatchStatus => collection.patch_subresource("status", name, &patch, &operations()?),
            Verb::Delete => {
                collection.delete(name, &Default::default()).map(|request| request.map(|_| bytes()))
            }
        }
    }
}

async fn call(
    turn: Turn<'_>,
    cluster: &Cluster,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> Result<ReplyMeta, Error> {
    let reply = turn
        .call(async { cluster.client.request::<Reply>(request.map_err(kube::Error::BuildRequest)?).await });
    Ok(reply.await?.metadata)
}

#[cfg(test)]
mod tests {
    use std::future::ready;
    use std::num::NonZeroU32;
    use std::time::Duration;

    use governor::Quota;
    use kube::Client;
    use kube::client::Body;
    use tower::Layer;

    use super::*;
    use crate::cluster::Requests;

    #[tokio::test(start_paused = true)]
    async fn a_write_whose_turn_has_not_come_by_its_deadline_is_not_sent() {
        let server = tower::service_fn(|_| ready(http::Response::builder().body(Body::from(b"{}".to_vec()))));
        let requests = Requests::default();
        let client = Client::new(requests.layer(server), "default");
        let two_turns = Quota::per_hour(NonZeroU32::MIN).allow_burst(2.try_into().unwrap());
        let cluster = Cluster::around(client, requests, two_turns);
        let (verb, kind, name) = (Verb::Delete, Kind::Node, "a".into());
        let write = Write { verb, kind, namespace: None, name, body: Value::Null, owner: None };
        let send_within = |seconds| write.send_by(&cluster, Instant::now() + Duration::from_secs(seconds));

        assert!(send_within(0).await.is_none(), "it has a turn, but too late");
        assert!(matches!(send_within(10).await, Some(Answer::Done { .. })));
        assert!(send_within(10).await.is_none(), "the next turn is an hour away");
        assert_eq!(cluster.requests.counts().into_values().sum::<u64>(), 1);
    }
}
