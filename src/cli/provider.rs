use std::time::Duration;

use anyhow::Context;
use clap::{Args, Subcommand};

use super::clusters;
use super::daemon::DaemonFlags;
use crate::api::duration;
use crate::provider::drain::Limits;
use crate::provider::{hosts, simulated};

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
    /// Serve classes with `provider: hosts`: nodes that already exist, each upgraded by a Job on it
    Hosts {
        #[command(flatten)]
        daemon: DaemonFlags,
        #[command(flatten)]
        drain: DrainFlags,
        /// Where the Jobs run, in the target cluster
        #[arg(long, value_name = "NAMESPACE", default_value = "kube-system", value_parser = clusters::name)]
        job_namespace: String,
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

impl DrainFlags {
    fn limits(&self) -> Limits {
        Limits { unreachable: self.unreachable_timeout, detach: self.volume_detach_timeout }
    }
}

impl Provider {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Simulated { daemon: flags, drain, real_cluster } => {
                let daemon = flags.start("landfall-simulated").await?;
                let options =
                    simulated::Options { namespace: flags.namespace, limits: drain.limits(), real_cluster };
                let work = simulated::run(daemon.control.clone(), daemon.target.clone(), options);
                daemon.lead(work).await
            }
            Self::Hosts { daemon: flags, drain, job_namespace } => {
                let daemon = flags.start("landfall-hosts").await?;
                let target =
                    daemon.target.clone().context("--target-kubeconfig: hosts need a target cluster")?;
                let options =
                    hosts::Options { namespace: flags.namespace, job_namespace, limits: drain.limits() };
                let work = hosts::run(daemon.control.clone(), target, options);
                daemon.lead(work).await
            }
        }
    }
}
