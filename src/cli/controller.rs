use std::ffi::OsString;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use clap::{ArgAction, Args};
use serde_json::json;
use tokio::net::TcpListener;

use super::clusters::LEASE;
use super::daemon::{DaemonFlags, switch};
use crate::controller::{self, Engine};
use crate::plan::{Options, Steering};
use crate::telemetry::{Vitals, http};

#[derive(Debug, Args)]
#[command(args_override_self = true)]
pub struct Flags {
    /// How pods are kept off old nodes
    #[arg(long, value_name = "MODE", default_value = "prefer")]
    steering: Steering,
    /// Evict pods from the next machines while their replacements boot
    #[arg(long, value_name = "BOOL", default_value_t = true, value_parser = switch)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    move_ahead: bool,
    /// Keep the cluster autoscaler from removing a pool's nodes while it rolls
    #[arg(long, value_name = "BOOL", default_value_t = true, value_parser = switch)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    autoscaler_scaledown_annotation_during_rollout: bool,
    /// Freeze a set that lacks machines once it has this many above replicas and surge
    #[arg(long, value_name = "COUNT", default_value_t = 2)]
    safety_up: u16,
    /// Thaw it at this many below that limit
    #[arg(long, value_name = "COUNT", default_value_t = 1)]
    safety_down: u16,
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

/// The words that machine-controller-manager was started with, as those of this command. Go's flags also
/// take `_` for `-`.
pub fn from_gardener(words: Vec<OsString>) -> Vec<OsString> {
    let respell = |word: OsString| match word.to_str().filter(|text| text.starts_with("--")) {
        Some(flag) => {
            let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
            (name.replace('_', "-") + value).into()
        }
        None => word,
    };
    ["landfall".into(), "controller".into()]
        .into_iter()
        .chain(words.into_iter().skip(1).map(respell))
        .collect()
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let Flags { steering, move_ahead, address, port, inert: Inert, .. } = flags;
    let daemon = flags.daemon.start(LEASE).await?;
    let (control, target) = (daemon.control.clone(), daemon.target.clone());
    let hold_autoscaler = flags.autoscaler_scaledown_annotation_during_rollout;
    let (safety_up, safety_down) = (flags.safety_up.into(), flags.safety_down.into());
    let options = Options {
        steering,
        move_ahead,
        hold_autoscaler,
        has_target: target.is_some(),
        safety_up,
        safety_down,
        ..Options::default()
    };
    let vitals = Arc::new(Vitals::new(Engine::new(options), daemon.standing(), &control, target.as_ref())?);

    let listener = TcpListener::bind((address, port)).await;
    let listener = listener.with_context(|| format!("cannot listen on --address={address} --port={port}"))?;
    let (version, namespace) = (env!("CARGO_PKG_VERSION"), &flags.daemon.namespace);
    let config = json!({"landfall": {
        "version": version,
        "namespace": namespace,
        "hasTarget": target.is_some(),
        "steering": steering,
        "moveAhead": move_ahead,
        "safetyUp": safety_up,
        "safetyDown": safety_down,
        "autoscalerScaleDownAnnotationDuringRollout": hold_autoscaler,
    }});
    tokio::spawn(http::serve(listener, Arc::clone(&vitals), config));
    tracing::info!(version, namespace, ?steering, move_ahead, "starting");
    let work = async {
        controller::run(&vitals, &control, target.as_ref(), namespace).await;
        Ok(())
    };
    daemon.lead(work).await
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::super::Command;
    use super::*;

    fn parse(line: &str) -> Result<Flags, clap::Error> {
        let words = ["./machine-controller-manager"].into_iter().chain(line.split_whitespace());
        match Command::try_parse_from(from_gardener(words.map(OsString::from).collect()))? {
            Command::Controller(flags) => Ok(flags),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn every_flag_of_gardeners_controller_is_taken_in_every_spelling() {
        let with_values = "address=::1 cloud-provider=aws concurrent-syncs=30 control-kubeconfig=inClusterConfig \
            controller-start-interval=0s kube-api-burst=200 kube-api-content-type=application/json \
            kube-api-qps=20.5 leader-elect-lease-duration=1m30s leader-elect-renew-deadline=10s \
            leader-elect-resource-lock=leases leader-elect-retry-period=2s log-flush-frequency=5s \
            machine-safety-overshooting-period=1m min-resync-period=12h namespace=shoot--a--b port=10258 \
            safety-down=1 safety-up=2 target-kubeconfig=none v=3 vmodule=drain=4,machine*=5";
        let mut lines = vec!["-v 3 -v=3 -v3 --target-kubeconfig= --cloud-provider=".to_owned()];
        for (name, value) in with_values.split_whitespace().flat_map(|flag| flag.split_once('=')) {
            lines.push(format!("--{name}={value} --{name} {value} --{}={value}", name.replace('-', "_")));
        }
        for name in [
            "autoscaler-scaledown-annotation-during-rollout",
            "contention-profiling",
            "leader-elect",
            "profiling",
        ] {
            lines.push(format!("--{name} --{name}=false --{name}=1 --{}=T", name.replace('-', "_")));
        }
        for line in lines {
            parse(&line).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
    }

    #[test]
    fn the_last_value_wins_and_keeps_its_underscores() {
        let line = "--namespace=a --namespace=b_c --autoscaler_scaledown_annotation_during_rollout=0";
        let flags = parse(line).unwrap();
        assert_eq!(flags.daemon.namespace, "b_c");
        assert!(!flags.autoscaler_scaledown_annotation_during_rollout);
    }

    #[test]
    fn what_gardeners_controller_refuses_is_refused() {
        for line in ["--leader-elect=yes", "--port=x", "--safety-up=-1", "--machine-drain-timeout=1h"] {
            let name = line.split('=').next().unwrap();
            assert!(parse(line).unwrap_err().to_string().contains(name), "{line}");
        }
    }
}
