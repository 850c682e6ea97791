//! An upgrade's Job: its name, how it has ended, and what it said last.

use std::hash::Hasher;

use fnv::FnvHasher;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1 as core;
use kube::api::{ListParams, LogParams};
use kube::{Api, ResourceExt};
use serde::de::IgnoredAny;

use crate::api::keys;
use crate::cluster::{Cluster, Error};
use crate::model::{Meta, Object, Order};
use crate::provider::by_node::OnNode;

/// With the reason before it, this fits the 1,024 bytes that tools expect of an event.
const LOG_BYTES: usize = 700;
const LOG_LINES: i64 = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub name: String,
    pub created: Timestamp,
    pub deleting: bool,
    /// Absent while it runs. A failure has Kubernetes's reason.
    pub end: Option<Result<(), String>>,
    claim: Option<String>,
}

impl Object for Job {
    type Api = batch::Job;
    type Spec = IgnoredAny;
    type Status = batch::JobStatus;

    fn new(mut meta: Meta, _: IgnoredAny, status: batch::JobStatus) -> Self {
        let mut holding = status.conditions.into_iter().flatten().filter(|it| it.status == "True");
        Self {
            end: holding.find_map(|condition| match condition.type_.as_str() {
                "Complete" => Some(Ok(())),
                "Failed" => Some(Err(condition.reason.unwrap_or_default())),
                _ => None,
            }),
            deleting: meta.is_deleting(),
            claim: meta.annotations.remove(keys::HOST_OF),
            created: meta.created,
            name: meta.name,
        }
    }

    fn key(&self) -> &str {
        &self.name
    }
}

/// The claim stands for the node, and tells our Jobs from all others.
impl OnNode for Job {
    fn node(&self) -> Option<&str> {
        self.claim.as_deref()
    }
}

/// The same after a restart, so no attempt runs twice. It fits a label, as it must.
pub fn name(machine: &Meta, node: &str, order: &Order) -> String {
    let mut hasher = FnvHasher::default();
    hasher.write([&*machine.uid, &order.class, &order.attempt].join("\n").as_bytes());
    let host = node.split('.').next().unwrap_or_default();
    format!("upgrade-{host:.38}-{:012x}", hasher.finish() % (1 << 48))
}

/// A sentence with the end of its last pod's log, or with why there is none.
pub async fn last_words(cluster: &Cluster, namespace: &str, job: &str) -> String {
    match log(cluster, Api::namespaced(cluster.client.clone(), namespace), job).await {
        Ok(Some(log)) if log.trim().is_empty() => "Its log is empty.".into(),
        Ok(Some(log)) => format!("Its log ends:\n{}", tail(&log)),
        Ok(None) => format!("It has no pod; see `kubectl describe job -n {namespace} {job}`."),
        Err(error) => format!("Its log cannot be read: {error}."),
    }
}

async fn log(cluster: &Cluster, pods: Api<core::Pod>, job: &str) -> Result<Option<String>, Error> {
    let listed = cluster.call(pods.list(&ListParams::default().labels(&format!("job-name={job}")))).await?;
    let Some(pod) = listed.into_iter().max_by_key(ResourceExt::creation_timestamp) else { return Ok(None) };
    let (name, status) = (pod.name_any(), pod.status.unwrap_or_default());
    let containers =
        [status.init_container_statuses, status.container_statuses].into_iter().flatten().flatten();
    let containers: Vec<_> =
        containers.map(|it| (it.name, it.state.and_then(|state| state.terminated))).collect();
    let failed = containers.iter().find(|(_, end)| end.as_ref().is_some_and(|end| end.exit_code != 0));
    if let Some(message) = failed.and_then(|(_, end)| end.as_ref()?.message.clone()) {
        return Ok(Some(message));
    }
    let culprit = failed.or(containers.iter().find(|(_, end)| end.is_none())).or(containers.last());
    let container = culprit.map(|(name, _)| name.clone());
    let last_lines = LogParams { container, tail_lines: Some(LOG_LINES), ..LogParams::default() };
    // As bytes, since a log need not be UTF-8.
    let read = async {
        let (mut bytes, stream) = (Vec::new(), pods.log_stream(&name, &last_lines).await?);
        futures::AsyncReadExt::read_to_end(&mut std::pin::pin!(stream), &mut bytes)
            .await
            .map_err(kube::Error::ReadEvents)?;
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    };
    cluster.call(read).await
}

/// With nothing in it that a terminal would obey.
fn tail(log: &str) -> String {
    let log = log.trim_end().replace(|letter: char| letter.is_control() && letter != '\n', " ");
    log[log.ceil_char_boundary(log.len().saturating_sub(LOG_BYTES))..].into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_is_short_and_plain() {
        let end = tail(&format!("{}\n\x1b[31mno space left\r\n", "é".repeat(5000)));
        assert!(end.len() <= LOG_BYTES && end.ends_with("éé\n [31mno space left"), "{end}");
    }

    #[test]
    fn a_name_fits_a_label_and_changes_with_the_attempt() {
        let named = |attempt: &str| {
            name(&Meta::default(), &"n".repeat(253), &Order { attempt: attempt.into(), ..Order::default() })
        };
        assert!(named("1").len() <= 63 && named("1") != named("2"));
    }
}
