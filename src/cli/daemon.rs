//! What the controller and the providers share: their clusters, the lease, logs and signals.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{ArgAction, Args};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use super::kubeconfig;
use crate::api::duration;
use crate::cluster::{Cluster, Lease, LeaseTiming, Rate, Standing};
use crate::telemetry::logs;

#[derive(Debug, Args)]
pub struct DaemonFlags {
    /// Kubeconfig of the cluster that holds the machine objects, or `inClusterConfig` [default: the target's]
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    control_kubeconfig: String,
    /// Kubeconfig of the cluster that the nodes join, or `none` [default: as kubectl or a pod finds it]
    #[arg(long, value_name = "FILE", default_value = "", hide_default_value = true)]
    target_kubeconfig: String,
    /// The namespace of the machine objects
    #[arg(long, short, default_value = "default")]
    pub namespace: String,
    /// Requests a second, to each cluster
    #[arg(long, value_name = "RATE", default_value_t = 150.0)]
    kube_api_qps: f64,
    /// Requests at once after a quiet time, to each cluster
    #[arg(long, value_name = "COUNT", default_value = "200")]
    kube_api_burst: NonZeroU32,

    /// Act only while holding a lease, so that several copies can run
    #[arg(long, value_name = "BOOL", default_value_t = true, value_parser = switch)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: bool,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    leader_elect_lease_duration: Duration,
    /// How long a leader goes on when it cannot renew
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    leader_elect_renew_deadline: Duration,
    /// How often the lease is renewed or tried
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    leader_elect_retry_period: Duration,
    #[arg(long, hide = true, value_parser = ["leases"])]
    leader_elect_resource_lock: Option<String>,

    /// 4 or more also logs each write
    #[arg(short = 'v', long = "v", value_name = "LEVEL", default_value_t = 0)]
    verbosity: u32,
    /// The form of the log lines on standard error
    #[arg(long, value_name = "FORMAT", default_value = "json")]
    log_format: logs::Format,
}

/// Reads a switch's value as Go does.
pub fn switch(text: &str) -> anyhow::Result<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => bail!("use true or false"),
    }
}

pub struct Daemon {
    pub control: Cluster,
    /// Absent with `--target-kubeconfig=none`.
    pub target: Option<Cluster>,
    lease: Option<Lease>,
}

impl DaemonFlags {
    /// Starts the logs and makes the clients. It sends no request.
    pub async fn start(&self, lease: &str) -> anyhow::Result<Daemon> {
        logs::start(self.verbosity, self.log_format);
        let timing = LeaseTiming {
            duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        };
        ensure!(
            Duration::ZERO < timing.retry_period
                && timing.retry_period < timing.renew_deadline
                && timing.renew_deadline < timing.duration,
            "--leader-elect-retry-period, -renew-deadline and -lease-duration must each be longer than the one before"
        );
        let target = match self.target_kubeconfig.as_str() {
            "none" => None,
            source => Some(kubeconfig::load(source, None).await.context("--target-kubeconfig")?),
        };
        let control = match self.control_kubeconfig.as_str() {
            "" => target.clone().context("--target-kubeconfig=none needs a --control-kubeconfig")?,
            source => kubeconfig::load(source, None).await.context("--control-kubeconfig")?,
        };
        let rate = Rate { per_second: self.kube_api_qps, burst: self.kube_api_burst };
        let control = Cluster::new(control, rate)?;
        Ok(Daemon {
            lease: self
                .leader_elect
                .then(|| Lease::new(control.client.clone(), &self.namespace, lease, timing)),
            target: target.map(|config| Cluster::new(config, rate)).transpose()?,
            control,
        })
    }
}

impl Daemon {
    /// With no election, a process always leads.
    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.lease.as_ref().map_or_else(|| watch::channel(Standing::Leader).1, Lease::standing)
    }

    /// Runs `work` while this process leads, until SIGTERM or SIGINT. `work` is dropped before the lease
    /// is given up, so it must do its writes itself and not in spawned tasks.
    pub async fn lead(self, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let mut lease = self.lease;
        let led = async {
            let Some(lease) = &mut lease else { return work.await };
            lease.acquire().await;
            tokio::select! {
                // After a long pause, the lease must be looked at before any write goes out.
                biased;
                () = lease.keep() => bail!("lost the lease"),
                outcome = work => outcome,
            }
        };
        tokio::select! {
            outcome = led => outcome?,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("shutting down");
        if let Some(lease) = &mut lease {
            lease.release().await;
        }
        Ok(())
    }
}
