//! Taking landfall's marks off the nodes, for when no controller will.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use anyhow::{anyhow, bail};
use clap::Args;
use futures::future::join_all;
use jiff::Timestamp;
use kube::api::PostParams;
use tokio::time::{sleep, timeout};

use super::clusters::{ClusterFlags, Clusters, LEASE, advise};
use super::output::say;
use super::view::View;
use crate::api::{duration, keys};
use crate::cluster::{Answer, Lease, LeaseTiming};
use crate::controller::encode;
use crate::model::{Caches, Kind, Machine, Marks, Node, Set};
use crate::plan::{Action, Edit, first_few};

const TIMING: LeaseTiming = LeaseTiming {
    duration: Duration::from_secs(15),
    renew_deadline: Duration::from_secs(10),
    retry_period: Duration::from_secs(1),
};
/// A write that loses a race is planned again from a new list, this many times at most.
const ROUNDS: u32 = 6;

#[derive(Debug, Args)]
pub struct Flags {
    /// Unmark every node, not only those of this namespace's machines; it works without the CRDs
    #[arg(long)]
    all_nodes: bool,
    /// How long to wait for a controller to give up its lease
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    clusters: ClusterFlags,
}

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let clusters = flags.clusters.connect().await?;
    let work = release(&clusters, flags.all_nodes);
    let Some(mut lease) = take_lease(&clusters, flags.timeout).await? else { return work.await };
    let outcome = tokio::select! {
        biased;
        () = lease.keep() => Err(anyhow!("lost the lease {LEASE} half-way; run this again")),
        outcome = work => outcome,
    };
    lease.release().await;
    outcome
}

/// A controller that leads would put the marks back. Where there is no lease none has led, and the
/// namespace itself may be gone.
async fn take_lease(clusters: &Clusters, patience: Duration) -> anyhow::Result<Option<Lease>> {
    let (api, namespace) = (clusters.leases(), &clusters.namespace);
    let Some(seen) = clusters.call(api.get(LEASE)).await? else { return Ok(None) };
    // An election retries for ever, so a missing permission would pass for a stubborn controller.
    let trial = async {
        match api.replace(LEASE, &PostParams { dry_run: true, field_manager: None }, &seen).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            other => other.map(drop),
        }
    };
    clusters.call(trial).await?;

    let holder = seen.spec.and_then(|spec| spec.holder_identity).unwrap_or_default();
    if !holder.is_empty() {
        say(&format!("Waiting up to {patience:?} for {holder} to give up the lease {namespace}/{LEASE}."))?;
    }
    let mut lease = Lease::new(clusters.control.client.clone(), namespace, LEASE, TIMING);
    if timeout(patience.max(TIMING.retry_period), lease.acquire()).await.is_err() {
        bail!(
            "a controller still holds the lease {namespace}/{LEASE} after {patience:?}, and would put the marks \
             back; stop it, then run this again"
        );
    }
    Ok(Some(lease))
}

async fn release(clusters: &Clusters, all_nodes: bool) -> anyhow::Result<()> {
    let has_crds = clusters.serves(Kind::Set).await?;
    if !has_crds && !all_nodes {
        bail!(
            "the cluster has no MachineSet kind to tell which nodes are meant; check --context, or add --all-nodes"
        );
    }
    let (mut nodes, mut sets) = (0, 0);
    if clusters.target.is_some() {
        let kinds: &[Kind] = if all_nodes { &[Kind::Node] } else { &[Kind::Node, Kind::Machine] };
        nodes = settle(clusters, kinds, |caches| unmark(caches, all_nodes)).await?;
        name_unfinished(clusters, kinds, all_nodes).await?;
    }
    if has_crds && clusters.target.is_some() && has_released(clusters).await? {
        let pods =
            settle(clusters, &[Kind::Pod, Kind::Machine], |caches| take_back(caches, all_nodes)).await?;
        say(&format!("Pods given back to their ReplicaSets: {pods}."))?;
    }
    // The records go last: they are how a later controller knows of a taint or a pod that was left.
    if has_crds {
        sets = settle(clusters, &[Kind::Set], clear_records).await?;
    }
    say(&format!(
        "Nodes unmarked: {nodes}. Machine sets cleared in namespace {}: {sets}.",
        clusters.namespace
    ))
}

/// Most installs never release a pod, and need no permission on pods.
async fn has_released(clusters: &Clusters) -> anyhow::Result<bool> {
    let mut view = View::new(clusters);
    view.load(&[Kind::Set]).await?;
    Ok(view.caches.sets.iter().any(|set| set.record.as_ref().is_some_and(|record| record.has_released)))
}

/// The nodes that are meant.
struct Scope<'a> {
    all_nodes: bool,
    /// By the names of their nodes.
    machines: HashMap<&'a str, &'a Machine>,
}

impl<'a> Scope<'a> {
    fn new(caches: &'a Caches, all_nodes: bool) -> Self {
        let machines = caches.machines.iter().filter_map(|it| Some((it.node_name()?, it))).collect();
        Self { all_nodes, machines }
    }

    fn has(&self, node: &str) -> bool {
        self.all_nodes || self.machines.contains_key(node)
    }

    fn kept_marks(&self, node: &Node) -> Marks {
        node.indelible_marks(self.machines.get(&*node.name).copied())
    }
}

fn take_back(caches: &Caches, all_nodes: bool) -> Vec<Action<'_>> {
    let scope = Scope::new(caches, all_nodes);
    let released = caches.pods.iter().filter(|pod| pod.shape.labels.contains_key(keys::RELEASED_HASH));
    released
        .filter(|pod| pod.node.as_deref().is_some_and(|node| scope.has(node)))
        .map(Action::TakeBack)
        .collect()
}

fn unmark(caches: &Caches, all_nodes: bool) -> Vec<Action<'_>> {
    let scope = Scope::new(caches, all_nodes);
    let nodes = caches.nodes.iter().filter(|node| scope.has(&node.name));
    let wanted = nodes.map(|node| (node, scope.kept_marks(node)));
    wanted.filter(|(node, kept)| node.marks != *kept).map(|(node, kept)| Action::Mark(node, kept)).collect()
}

async fn name_unfinished(clusters: &Clusters, kinds: &[Kind], all_nodes: bool) -> anyhow::Result<()> {
    let mut view = View::new(clusters);
    view.load(kinds).await?;
    let scope = Scope::new(&view.caches, all_nodes);
    let nodes =
        view.caches.nodes.iter().filter(|node| scope.has(&node.name) && scope.kept_marks(node).selected);
    match &Vec::from_iter(nodes.map(|node| node.name.clone()))[..] {
        [] => Ok(()),
        names => say(&format!(
            "Left cordoned and selected, since their update is under way or has failed: {}.",
            first_few(names, 50)
        )),
    }
}

fn clear_records(caches: &Caches) -> Vec<Action<'_>> {
    const RECORDS: [&str; 2] = [keys::PREFER_NO_SCHEDULE, keys::ROLLOUT];
    let edit = || Edit {
        annotations: RECORDS.map(|key| (key, None)).into(),
        labels: [(keys::SCALE_UP_DISABLED.into(), None)].into(),
        ..Edit::default()
    };
    let has_record = |Set { meta, .. }: &&Set| {
        RECORDS.iter().any(|key| meta.annotation(key).is_some())
            || meta.labels.contains_key(keys::SCALE_UP_DISABLED)
    };
    let sets = caches.sets.iter().filter(has_record);
    sets.map(|set| Action::Edit(set.into(), Box::new(edit()))).collect()
}

/// Lists and writes until nothing is left to do. Returns how many objects it changed.
async fn settle(
    clusters: &Clusters,
    kinds: &[Kind],
    plan: impl Fn(&Caches) -> Vec<Action<'_>>,
) -> anyhow::Result<usize> {
    let (mut changed, mut failure) = (BTreeSet::new(), None);
    for round in 0..ROUNDS {
        let mut view = View::new(clusters);
        view.load(kinds).await?;
        let actions = plan(&view.caches);
        if actions.is_empty() {
            return Ok(changed.len());
        }
        let send = async |action| {
            let write = encode(action, &view.caches, Timestamp::now());
            let target = clusters.target.as_ref().filter(|_| !write.kind.is_control());
            (action.attempt(), write.send(target.unwrap_or(&clusters.control)).await)
        };
        failure = None;
        for (attempt, answer) in join_all(actions.iter().map(send)).await {
            match answer {
                Answer::Done { .. } => drop(changed.insert(attempt)),
                Answer::Conflict => {}
                Answer::Refused(cause) | Answer::Unknown(cause) => {
                    failure = Some(advise(&cause).context(format!("cannot {attempt}")));
                }
            }
        }
        sleep(Duration::from_millis(100) * round).await;
    }
    Err(failure.unwrap_or_else(|| {
        anyhow!("the marks keep coming back; stop the controller that runs without a lease")
    }))
}
