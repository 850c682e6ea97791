//! The clusters that a command talks to, and what to tell a user when a request fails.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::{Api, Config};
use serde_json::{Value, json};

use super::kubeconfig;
use crate::api::duration;
use crate::cluster::{Cluster, Error, Rate, is_forbidden};
use crate::model::Kind;
use crate::plan::first_few;

/// The lease that the leading controller holds. Gardener's role allows no other name.
pub const LEASE: &str = "machine-controller-manager";
const RATE: Rate = Rate { per_second: 150.0, burst: NonZeroU32::new(200).unwrap() };

#[derive(Debug, Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// The namespace of the machine objects [default: the context's]
    #[arg(long, short, value_parser = name)]
    namespace: Option<String>,
    /// Kubeconfig of the cluster that holds the machine objects [default: as kubectl or a pod finds it]
    #[arg(long, alias = "control-kubeconfig", value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Kubeconfig of the cluster that the nodes join, if that is another, or `none`
    #[arg(long, value_name = "FILE")]
    target_kubeconfig: Option<String>,
    /// The context of the cluster that the nodes join, if that is another
    #[arg(long, value_name = "NAME")]
    target_context: Option<String>,
    /// How long to wait for each answer from a cluster
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    request_timeout: Duration,
}

#[derive(Debug, Args)]
pub struct PoolFlags {
    /// The MachineDeployment
    #[arg(value_parser = name)]
    pub pool: String,
    #[command(flatten)]
    pub clusters: ClusterFlags,
}

/// A name goes into the path of a request, where `/` or `?` would change its meaning.
pub fn name(text: &str) -> anyhow::Result<String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
    ensure!(
        text.starts_with(char::is_alphanumeric) && text.chars().all(is_allowed),
        "a name has only lower-case letters, digits, '-' and '.'"
    );
    Ok(text.into())
}

#[derive(Clone)]
pub struct Clusters {
    pub control: Cluster,
    /// Absent with `--target-kubeconfig=none`.
    pub target: Option<Cluster>,
    pub namespace: String,
    pub patience: Duration,
    /// The control cluster's.
    pub address: String,
}

impl ClusterFlags {
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// It sends no request.
    pub async fn connect(&self) -> anyhow::Result<Clusters> {
        let source = self.kubeconfig.as_deref().unwrap_or_default();
        let control = kubeconfig::load(source, self.context.as_deref()).await.context("--kubeconfig")?;
        let target = match (self.target_kubeconfig.as_deref(), self.target_context.as_deref()) {
            (Some("none"), _) => None,
            (None, None) => Some(control.clone()),
            (file, context) => {
                Some(kubeconfig::load(file.unwrap_or(source), context).await.context("the target cluster")?)
            }
        };
        let client = |config: Config| Cluster::new(config, RATE);
        Ok(Clusters {
            namespace: self.namespace.clone().unwrap_or_else(|| control.default_namespace.clone()),
            // As in kubectl, 0 sets no limit.
            patience: Some(self.request_timeout).filter(|it| !it.is_zero()).unwrap_or(Duration::MAX),
            address: control.cluster_url.to_string(),
            control: client(control)?,
            target: target.map(client).transpose()?,
        })
    }
}

impl Clusters {
    /// Runs a request to the control cluster. `None` means that the server answered "not found".
    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<Option<T>> {
        let Self { address, patience, .. } = self;
        let unreachable = |cause: &str| {
            anyhow!("cannot reach {address}: {cause}; check the network, --kubeconfig and --context")
        };
        let answer = tokio::time::timeout(*patience, self.control.call(request)).await;
        match answer.map_err(|_| unreachable(&format!("no answer within {patience:?}")))? {
            Ok(answer) => Ok(Some(answer)),
            Err(error @ Error::Refused(_)) => match error.code() {
                Some(404) => Ok(None),
                Some(401) => Err(anyhow!("{address} does not accept your credentials; log in again")),
                _ => Err(advise(&error.to_string())),
            },
            Err(error) => Err(unreachable(&error.to_string())),
        }
    }

    fn api(&self, kind: Kind) -> Api<DynamicObject> {
        Api::namespaced_with(self.control.client.clone(), &self.namespace, &kind.resource())
    }

    pub fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.control.client.clone(), &self.namespace)
    }

    /// Whether the CRD is installed.
    pub async fn serves(&self, kind: Kind) -> anyhow::Result<bool> {
        Ok(self.call(self.api(kind).list_metadata(&ListParams::default().limit(1))).await?.is_some())
    }

    /// Whole objects, where the caches hold trimmed ones.
    pub async fn list(&self, kind: Kind) -> anyhow::Result<Vec<Value>> {
        let list = self.call(self.api(kind).list(&ListParams::default())).await?;
        Ok(list.ok_or_else(|| not_installed(&kind.resource()))?.iter().map(|it| json!(it)).collect())
    }

    /// Those that have a pool.
    pub async fn namespaces(&self) -> anyhow::Result<BTreeSet<String>> {
        let resource = Kind::Deployment.resource();
        let api = Api::<DynamicObject>::all_with(self.control.client.clone(), &resource);
        let pools = self.call(api.list_metadata(&ListParams::default())).await?;
        Ok(pools
            .ok_or_else(|| not_installed(&resource))?
            .into_iter()
            .flat_map(|it| it.metadata.namespace)
            .collect())
    }

    pub async fn find_pool(&self, name: &str) -> anyhow::Result<Option<Value>> {
        Ok(self.call(self.api(Kind::Deployment).get(name)).await?.map(|pool| json!(pool)))
    }

    pub async fn pool(&self, name: &str) -> anyhow::Result<Value> {
        if let Some(pool) = self.find_pool(name).await? {
            return Ok(pool);
        }
        let pools = self.list(Kind::Deployment).await?;
        let names: Vec<_> =
            pools.iter().flat_map(|it| it["metadata"]["name"].as_str()).map(String::from).collect();
        let advice = match names.is_empty() {
            true => "choose another with -n, or see `status -A`".into(),
            false => format!("it has {}", first_few(&names, 10)),
        };
        Err(anyhow!("namespace {} has no pool {name}; {advice}", self.namespace))
    }

    pub async fn patch_pool(&self, name: &str, patch: Value) -> anyhow::Result<()> {
        let params = PatchParams { field_manager: Some("landfall-cli".into()), ..PatchParams::default() };
        let patched =
            self.call(self.api(Kind::Deployment).patch(name, &params, &Patch::Merge(patch))).await?;
        patched.map(drop).with_context(|| format!("pool {name} has just been deleted"))
    }
}

fn not_installed(resource: &ApiResource) -> anyhow::Error {
    anyhow!(
        "the cluster has no {} kind; check --context, or run `landfall crds | kubectl apply -f -`",
        resource.kind
    )
}

/// Adds what to do to an API server's message. Watches and writes pass on only its text.
pub fn advise(message: &str) -> anyhow::Error {
    match is_forbidden(message) {
        true => anyhow!("{message}; ask for that permission, or use another --context"),
        false => anyhow!("{message}"),
    }
}
