//! The requests that only the hosts provider makes.

use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams};
use serde_json::Value;

use super::job::{self, Job};
use crate::cluster::{Cluster, Error, is_forbidden};
use crate::model::{Deployment, Seen};
use crate::provider::machine::Status;
use crate::provider::part;
use crate::provider::write::{self, Clusters, Kind, Writer};
use crate::telemetry::events::{self, Notice};

pub type Write = write::Write<Request>;

/// The first field of a request about a Job is its namespace.
pub enum Request {
    Resize(Value),
    Tell(Box<Notice>),
    /// A JSON patch of the named node.
    Unclaim(String, Value),
    /// Asks whether the API server would take this Job, and stores the status with its answer.
    Rehearse(String, Value, Box<Status>),
    CreateJob(String, Value),
    DeleteJob(String, Job),
    Fail(Failure),
}

pub struct Failure {
    pub node: String,
    pub patch: Value,
    pub why: String,
    /// The namespace and name of the Job whose log tells more.
    pub job: Option<(String, String)>,
}

impl write::Request for Request {
    fn shows_in<'a>(&'a self, key: &'a str) -> Option<(Kind, &'a str)> {
        match self {
            Self::Resize(_) => Some((Kind::Deployment, key)),
            Self::Tell(_) => None,
            Self::Unclaim(node, _) | Self::Fail(Failure { node, .. }) => Some((Kind::Node, node)),
            Self::Rehearse(..) => Some((Kind::Machine, key)),
            Self::CreateJob(_, manifest) => Some((Kind::Job, manifest["metadata"]["name"].as_str()?)),
            Self::DeleteJob(_, job) => Some((Kind::Job, &job.name)),
        }
    }

    async fn send(self, writer: &Writer<'_>) -> Result<(), Error> {
        let (Clusters { control, target, namespace }, plain) = (writer.clusters, &PatchParams::default());
        match self {
            Self::Resize(patch) => {
                let pools = Api::<Seen<Deployment>>::namespaced(control.client.clone(), namespace);
                control.call(pools.patch(&writer.name, plain, &Patch::Merge(writer.pinned(patch)))).await?;
            }
            Self::Tell(notice) => events::send(control, *notice).await,
            Self::Unclaim(node, patch) => {
                target.call(writer.nodes().patch(&node, plain, &Patch::<()>::Json(part(&patch)))).await?;
                tracing::info!(machine = writer.name, node, "released");
            }
            Self::Rehearse(namespace, manifest, mut status) => {
                match create(target, &namespace, &manifest, "&dryRun=All").await {
                    Err(error) if is_refusal(&error) => {
                        status.notes.job_refused = Some(format!("The API server refuses the Job: {error}."));
                    }
                    answer => answer?,
                }
                writer.report(&status).await?;
            }
            Self::CreateJob(namespace, manifest) => create(target, &namespace, &manifest, "").await?,
            Self::DeleteJob(namespace, Job { name, end, .. }) => {
                let jobs = Api::<Seen<Job>>::namespaced(target.client.clone(), &namespace);
                // One that is at work stays until its pod has stopped, so that the next does not run beside it.
                let options =
                    if end.is_some() { DeleteParams::background() } else { DeleteParams::foreground() };
                target.call(jobs.delete(&name, &options)).await?;
            }
            Self::Fail(Failure { node, patch, why, job }) => {
                // Read first: once the failure shows, a rollback may take the Job away.
                let log = match job {
                    Some((namespace, name)) => job::last_words(target, &namespace, &name).await,
                    None => String::new(),
                };
                writer.patch_node_status(&node, patch).await?;
                writer.warn("UpgradeFailed", format!("Node {node}: {why} {log}").trim_end().into()).await;
            }
        }
        Ok(())
    }
}

/// kube has no way to ask a create for strict validation, without which a misspelt field is dropped.
async fn create(cluster: &Cluster, namespace: &str, manifest: &Value, options: &str) -> Result<(), Error> {
    let path = format!("/apis/batch/v1/namespaces/{namespace}/jobs?fieldValidation=Strict{options}");
    let request = http::Request::post(path).header("Content-Type", "application/json");
    let request = request.body(manifest.to_string().into_bytes()).map_err(kube::Error::HttpError)?;
    cluster.call(cluster.client.request_text(request)).await.map(drop)
}

/// Missing rights are not the Job's fault, and an API server that has just started denies everything.
fn is_refusal(error: &Error) -> bool {
    matches!(error.code(), Some(400 | 403 | 404 | 422)) && !is_forbidden(&error.to_string())
}
