//! The built-in providers, which take the role of Gardener's sidecar, and all that they share.

mod by_node;
mod class;
mod clock;
pub mod drain;
mod fleet;
pub mod hosts;
mod machine;
mod node;
mod queue;
mod runner;
pub mod simulated;
mod template;
mod write;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::Api;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::{self, Cluster};
use crate::model::{Change, Object, Seen};

/// Watches a kind in the whole cluster, as one case of an enum of updates.
fn watch_all<T: Object, U: 'static>(
    cluster: &Cluster,
    case: fn(Change<Seen<T>>) -> U,
) -> BoxStream<'static, U> {
    cluster::watch(Api::all(cluster.client.clone())).map(case).boxed()
}

/// A part of an object that the API server has validated.
fn part<'a, T: Deserialize<'a> + Default>(json: &'a Value) -> T {
    T::deserialize(json).unwrap_or_default()
}

fn merged(mut json: Value, more: Value) -> Value {
    json_patch::merge(&mut json, &more);
    json
}

/// Whether a change to an object has changed this part of it, or made or removed the object.
fn differ<'a, T, P: PartialEq>(
    before: Option<&'a T>,
    after: Option<&'a T>,
    part: impl Fn(&'a T) -> P,
) -> bool {
    before.map(&part) != after.map(&part)
}
