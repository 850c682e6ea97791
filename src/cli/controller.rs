use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use clap::{ArgAction, Args};
use tokio::net::TcpListener;

use super::clusters::LEASE;
use super::daemon::DaemonFlags;
use crate::controller::{self, Engine};
use crate::plan::{Options, Steering};
use crate::telemetry::{Vitals, http};

#[derive(Debug, Args)]
pub struct Flags {
    /// How pods are kept off old nodes
    #[arg(long, value_name = "MODE", default_value = "prefer")]
    steering: Steering,
    /// Evict pods from the next machines while their replacements boot
    #[arg(long, value_name = "BOOL", default_value_t = true)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    move_ahead: bool,
    /// Keep the cluster autoscaler from removing a pool's nodes while it rolls
    #[arg(long, value_name = "BOOL", default_value_t = true)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    autoscaler_scaledown_annotation_during_rollout: bool,
    /// The address that serves metrics and health checks
    #[arg(long, default_value = "0.0.0.0")]
    address: IpAddr,
    /// The port that serves metrics and health checks
    #[arg(long, default_value_t = 10258)]
    port: u16,
    #[command(flatten)]
    daemon: DaemonFlags,
    #[command(flatten)]
    inert: Inert,
}

/// The flags of Gardener's controller that have nothing to tune here.
#[derive(Debug)]
struct Inert;

impl Args for Inert {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |name| clap::Arg::new(name).long(name).hide(true);
        let with_values = [
            "cloud-provider",
            "concurrent-syncs",
            "controller-start-interval",
            "kube-api-content-type",
            "log-flush-frequency",
            "machine-safety-overshooting-period",
            "min-resync-period",
            "safety-down",
            "safety-up",
            "vmodule",
        ];
        let switches =
            ["contention-profiling", "profiling"].map(|name| flag(name).num_args(0..=1).require_equals(true));
        command.args(with_values.map(flag)).args(switches)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Inert {
    fn from_arg_matches(_: &clap::ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self)
    }

    fn update_from_arg_matches(&mut self, _: &clap::ArgMatches) -> Result<(), clap::Error> {
        Ok(())
    }
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let Flags { steering, move_ahead, address, port, inert: Inert, .. } = flags;
    let daemon = flags.daemon.start(LEASE).await?;
    let (control, target) = (daemon.control.clone(), daemon.target.clone());
    let hold_autoscaler = flags.autoscaler_scaledown_annotation_during_rollout;
    let options = Options { steering, move_ahead, hold_autoscaler, has_target: target.is_some() };
    let vitals = Arc::new(Vitals::new(Engine::new(options), daemon.standing(), &control, target.as_ref())?);

    let listener = TcpListener::bind((address, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on --address={address} --port={port}"))?;
    tokio::spawn(http::serve(listener, Arc::clone(&vitals)));
    let namespace = &flags.daemon.namespace;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace, ?steering, move_ahead, "starting");
    let work = async {
        controller::run(&vitals, &control, target.as_ref(), namespace).await;
        Ok(())
    };
    daemon.lead(work).await
}
