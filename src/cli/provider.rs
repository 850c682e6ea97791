use std::time::Duration;

use clap::{Args, Subcommand};

use super::daemon::{DaemonFlags, duration};
use crate::provider::drain::Limits;
use crate::provider::simulated::{self, Options};

#[derive(Debug, Subcommand)]
pub enum Provider {
    /// Serve classes with `provider: simulated`: nodes with no VM behind them, for demos and tests
    // It stands in for every kubelet, and each of those would have a rate limit of its own.
    #[command(mut_arg("kube_api_qps", |flag| flag.default_value("5000")))]
    Simulated {
        #[command(flatten)]
        daemon: DaemonFlags,
        #[command(flatten)]
        drain: DrainFlags,
        /// Taint the nodes against real workloads and send heartbeats [default: once a real kubelet is seen]
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
        #[arg(default_missing_value = "true")]
        real_cluster: Option<bool>,
    },
}

#[derive(Debug, Args)]
pub struct DrainFlags {
    /// How long a drain waits for a deleted pod on a node whose Ready condition is Unknown
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    unreachable_timeout: Duration,
    /// How long a drain waits for volumes to detach once their pods are gone
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration)]
    volume_detach_timeout: Duration,
}

impl Provider {
    pub async fn run(self) -> anyhow::Result<()> {
        let Self::Simulated { daemon: flags, drain, real_cluster } = self;
        let daemon = flags.start("landfall-simulated").await?;
        let limits = Limits { unreachable: drain.unreachable_timeout, detach: drain.volume_detach_timeout };
        let options = Options { namespace: flags.namespace, limits, real_cluster };
        let work = simulated::run(daemon.control.clone(), daemon.target.clone(), options);
        daemon.lead(work).await
    }
}
