//! Machines that stand for nodes which already exist, and are upgraded by a Job. `docs/hosts.md` tells how.

mod class;
mod job;
mod lifecycle;
mod pool;
mod request;
mod selector;
mod upgrade;
mod world;

pub use self::class::Spec;
pub use self::pool::selector_of;
pub use self::selector::parse_selector;
use self::world::World;
pub use super::class::ProviderSpec;
use super::drain::Limits;
use super::runner;
use super::write::Clusters;
use crate::cluster::Cluster;

pub struct Options {
    pub namespace: String,
    /// In the target cluster.
    pub job_namespace: String,
    pub limits: Limits,
}

/// Never returns. Dropping it stops every write.
pub async fn run(control: Cluster, target: Cluster, options: Options) -> anyhow::Result<()> {
    let clusters = Clusters { control: &control, target: &target, namespace: &options.namespace };
    runner::run(World::new(&options), world::updates(clusters, &options.job_namespace), clusters).await
}
