//! Kubernetes events, through `core/v1`: Gardener's role does not cover `events.k8s.io`.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use crate::api::API_VERSION;
use crate::cluster::Cluster;
use crate::model::Meta;

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub about: ObjectReference,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

/// For an event about one of the machine kinds.
pub fn reference(kind: &str, meta: &Meta) -> ObjectReference {
    ObjectReference {
        api_version: Some(API_VERSION.into()),
        kind: Some(kind.into()),
        namespace: Some(meta.namespace.clone()),
        name: Some(meta.name.clone()),
        uid: Some(meta.uid.clone()),
        ..ObjectReference::default()
    }
}

/// Logs the notice and sends it. An event that cannot be sent is no reason to stop.
pub async fn send(cluster: &Cluster, notice: Notice) {
    let Notice { about, warning, reason, message } = notice;
    let (kind, name) = (about.kind.as_deref(), about.name.as_deref().unwrap_or_default());
    if warning {
        tracing::warn!(kind, name, reason, "{message}");
    } else {
        tracing::info!(kind, name, reason, "{message}");
    }
    let api = Api::namespaced(cluster.client.clone(), about.namespace.as_deref().unwrap_or("default"));
    let now = Timestamp::now();
    // kubectl lists events by name, so this puts those of one second in order. Names hold 253 characters.
    let name = format!("{}.{:x}", format!("{name:.200}").trim_end_matches(['.', '-']), now.as_nanosecond());
    let event = Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: about,
        type_: Some(if warning { "Warning" } else { "Normal" }.into()),
        reason: Some(reason.into()),
        message: Some(message),
        count: Some(1),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        source: Some(EventSource { component: Some("landfall".into()), host: None }),
        ..Event::default()
    };
    if let Err(error) = cluster.call(api.create(&PostParams::default(), &event)).await {
        tracing::warn!(reason, %error, "cannot send an event");
    }
}
