//! The built-in providers, which take the role of Gardener's sidecar, and the drain that they share.

mod by_node;
mod clock;
pub mod drain;
mod queue;
pub mod simulated;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::Api;

use crate::cluster::{self, Cluster};
use crate::model::{Change, Object, Seen};

/// Watches a kind in the whole cluster, as one case of an enum of updates.
fn watch_all<T: Object, U: 'static>(
    cluster: &Cluster,
    case: fn(Change<Seen<T>>) -> U,
) -> BoxStream<'static, U> {
    cluster::watch(Api::all(cluster.client.clone())).map(case).boxed()
}
