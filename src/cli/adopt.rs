//! The manifests that put existing nodes into a pool, and change none of them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::clusters::{self, ClusterFlags, Clusters};
use super::manifest::Manifest;
use super::output::{self, harmless};
use super::page::counted;
use crate::api::{API_VERSION, keys};
use crate::plan::first_few;
use crate::provider::hosts::{ProviderSpec, Spec, parse_selector};

const LONGEST_LABEL: usize = 63;

#[derive(Debug, Args)]
pub struct Flags {
    /// The name of the new pool
    #[arg(value_parser = clusters::name)]
    pool: String,
    /// The labels of its nodes, as for `kubectl get nodes --selector`
    #[arg(long, short = 'l', value_parser = |text: &str| parse_selector(text).map(|_| text.to_owned()))]
    selector: String,
    /// Copy the Job of the class in this file, so that the pool can be rolled back to where it is now
    #[arg(long, value_name = "FILE")]
    job_from: Option<PathBuf>,
    #[command(flatten)]
    clusters: ClusterFlags,
}

pub async fn run(Flags { pool, selector, job_from, clusters }: Flags) -> anyhow::Result<()> {
    ensure!(
        pool.len() <= LONGEST_LABEL && pool.ends_with(char::is_alphanumeric),
        "the name is used as a label, so it has at most {LONGEST_LABEL} characters and ends in a letter or digit"
    );
    let job = job_from.map(|path| read_job(&path).with_context(|| path.display().to_string())).transpose()?;
    let clusters = clusters.connect().await?;
    let namespace = &clusters.namespace;
    ensure!(clusters.find_pool(&pool).await?.is_none(), "namespace {namespace} already has a pool {pool}");

    let nodes = list(&clusters, &selector).await?;
    let (taken, free): (Vec<_>, Vec<_>) =
        nodes.iter().partition(|it| it.annotations().contains_key(keys::HOST_OF));
    let taken: Vec<_> = taken.into_iter().map(ResourceExt::name_any).collect();
    ensure!(!nodes.is_empty(), "no node matches {selector:?}; see `kubectl get nodes --show-labels`");
    ensure!(!free.is_empty(), "other pools have every node that matches: {}", first_few(&taken, 5));
    let versions: BTreeSet<_> = free.iter().map(|node| version(node)).collect();

    // A class with one of several versions would upgrade all the other nodes at once.
    let common = versions.first().filter(|it| versions.len() == 1 && !it.is_empty()).cloned();
    let spec = Spec { job: job.filter(|_| common.is_some()), version: common };
    let versions =
        Vec::from_iter(versions.into_iter().map(|it| if it.is_empty() { "no version".into() } else { it }));
    let mut notes = vec![format!("{}, on {}.", counted(free.len(), "node"), first_few(&versions, 5))];
    notes.extend((!taken.is_empty()).then(|| format!("Other pools keep {}.", first_few(&taken, 5))));
    let broken = free.iter().filter(|node| node.annotations().contains_key(keys::HALF_UPDATED));
    let broken: Vec<_> = broken.map(|node| node.name_any()).collect();
    notes.extend((!broken.is_empty()).then(|| {
        format!("An upgrade has failed on {}, which will get the class's Job.", first_few(&broken, 5))
    }));
    notes.extend(match spec {
        Spec { version: None, .. } => Some(
            "The class names no version, so it takes each node as it is, and cannot be rolled back to."
                .into(),
        ),
        Spec { job: None, .. } => {
            Some("The class has no Job, and cannot be rolled back to; see --job-from.".into())
        }
        _ => None,
    });

    let mut text: String = notes.iter().map(|note| format!("# {}\n", harmless(note))).collect();
    for manifest in manifests(&pool, namespace, &selector, &spec) {
        text += &format!("---\n{}", serde_saphyr::to_string(&manifest)?);
    }
    output::write(&text)
}

fn read_job(path: &Path) -> anyhow::Result<Value> {
    let manifest = Manifest::read(path)?;
    let class = manifest.all("MachineClass", None).find(|class| class["provider"] == Spec::PROVIDER);
    let class = class.context("it has no MachineClass with `provider: hosts`")?;
    Spec::read(&class["providerSpec"])
        .map_err(|flaw| anyhow!(flaw))?
        .job
        .context("its class has no providerSpec.job")
}

async fn list(clusters: &Clusters, selector: &str) -> anyhow::Result<Vec<Node>> {
    let target = clusters.target.clone().context("there is no target cluster to find nodes in")?;
    let nodes = Api::<Node>::all(target.client.clone());
    let target = Clusters { control: target, address: "the nodes' cluster".into(), ..clusters.clone() };
    Ok(target
        .call(nodes.list(&ListParams::default().labels(selector)))
        .await?
        .map_or(vec![], |list| list.items))
}

fn version(node: &Node) -> String {
    let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
    info.map(|info| info.kubelet_version.clone()).unwrap_or_default()
}

/// The pool has no `replicas`: the provider sets that, and applying the file again must not undo it.
fn manifests(pool: &str, namespace: &str, selector: &str, spec: &Spec) -> [Value; 2] {
    let words = spec.version.as_deref().unwrap_or("as-found").split(|it: char| !it.is_ascii_alphanumeric());
    let class =
        format!("{pool}-{}", Vec::from_iter(words.filter(|it| !it.is_empty())).join("-")).to_lowercase();
    [
        json!({
            "apiVersion": API_VERSION, "kind": "MachineClass", "metadata": {"name": class, "namespace": namespace},
            "provider": Spec::PROVIDER, "providerSpec": spec,
        }),
        json!({
            "apiVersion": API_VERSION, "kind": "MachineDeployment",
            "metadata": {"name": pool, "namespace": namespace, "annotations": {keys::HOSTS: selector}},
            "spec": {
                "selector": {"matchLabels": {"name": pool}},
                "strategy": {
                    "type": crate::api::Strategy::IN_PLACE,
                    "inPlaceUpdate": {"orchestrationType": "Auto", "maxSurge": 0, "maxUnavailable": "10%"},
                },
                "template": {
                    "metadata": {"labels": {"name": pool}},
                    "spec": {"class": {"kind": "MachineClass", "name": class}},
                },
            },
        }),
    ]
}
