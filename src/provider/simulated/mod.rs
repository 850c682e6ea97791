//! Nodes with no VM behind them, for the demo, tests and benchmarks.

mod class;
mod in_place;
mod kubelet;
mod lifecycle;
mod node;
mod request;
mod vm;
mod world;

pub use class::Spec;

use self::world::World;
use super::drain::Limits;
use super::write::Clusters;
use super::{fleet, runner};
use crate::cluster::Cluster;

pub struct Options {
    pub namespace: String,
    pub limits: Limits,
    /// Whether the cluster has real workloads and expects heartbeats. With none, a real kubelet says so.
    pub real_cluster: Option<bool>,
}

/// Never returns. Dropping it stops every write.
pub async fn run(control: Cluster, target: Option<Cluster>, options: Options) -> anyhow::Result<()> {
    let (control, target, namespace) = (&control, target.as_ref(), &options.namespace);
    // With no target cluster there are no nodes or pods, so nothing is sent there.
    let clusters = Clusters { control, target: target.unwrap_or(control), namespace };
    runner::run(World::new(&options, target.is_some()), fleet::updates(control, target, namespace), clusters)
        .await
}
