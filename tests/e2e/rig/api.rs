//! A blocking client that takes and gives plain JSON, so that a test can send what no type would hold.

use std::path::Path;
use std::thread;

use futures::{StreamExt, TryStreamExt};
use kube::api::{ApiResource, GroupVersionKind, TypeMeta, WatchEvent, WatchParams};
use kube::config::Kubeconfig;
use kube::core::Request;
use kube::{Client, Config};
use landfall::api::API_VERSION;
use serde_json::Value;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::Object;

/// An API version and a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind<'a>(pub &'a str, pub &'a str);

pub const POOL: Kind = Kind(API_VERSION, "MachineDeployment");
pub const SET: Kind = Kind(API_VERSION, "MachineSet");
pub const MACHINE: Kind = Kind(API_VERSION, "Machine");
pub const CLASS: Kind = Kind(API_VERSION, "MachineClass");
pub const POLICY: Kind = Kind("landfall.dev/v1alpha1", "RolloutPolicy");
pub const NODE: Kind = Kind("v1", "Node");
pub const POD: Kind = Kind("v1", "Pod");
pub const EVENT: Kind = Kind("v1", "Event");
pub const WORKLOAD: Kind = Kind("apps/v1", "Deployment");
pub const DAEMON_SET: Kind = Kind("apps/v1", "DaemonSet");
pub const BUDGET: Kind = Kind("policy/v1", "PodDisruptionBudget");
pub const LEASE: Kind = Kind("coordination.k8s.io/v1", "Lease");

/// The controller's.
pub const LEASE_NAME: &str = "machine-controller-manager";

const CLUSTER_SCOPED: [&str; 4] =
    ["CustomResourceDefinition", "Node", "PersistentVolume", "VolumeAttachment"];

impl<'a> Kind<'a> {
    pub fn of(manifest: &'a Value) -> Self {
        Self(manifest["apiVersion"].as_str().unwrap(), manifest["kind"].as_str().unwrap())
    }

    pub fn is_in_control_cluster(self) -> bool {
        self.0 == API_VERSION || self == POLICY || self == LEASE
    }

    /// The path of the collection. Tests keep to the namespace `default`.
    pub fn path(self) -> String {
        let Self(version, kind) = self;
        let types = TypeMeta { api_version: version.into(), kind: kind.into() };
        let plural = ApiResource::from_gvk(&GroupVersionKind::try_from(types).unwrap()).plural;
        let root = if version == "v1" { "api" } else { "apis" };
        let scope = if CLUSTER_SCOPED.contains(&kind) { "" } else { "/namespaces/default" };
        format!("/{root}/{version}{scope}/{plural}")
    }
}

pub struct Api {
    client: Client,
    runtime: Handle,
    /// Dropping it ends the runtime, and with it every watch.
    _running: oneshot::Sender<()>,
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let client = runtime.block_on(async {
            let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
            let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
            (config.proxy_url, config.default_retry) = (None, false);
            Client::try_from(config).unwrap()
        });
        let (running, stopped) = oneshot::channel();
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(stopped));
        Self { client, runtime: handle, _running: running }
    }

    /// A `PATCH` is a merge patch.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder().method(method).uri(path).header("Content-Type", format);
        self.runtime.block_on(self.client.request(request.body(body).unwrap()))
    }

    /// The objects, and the version at which they were read.
    pub fn list(&self, kind: Kind) -> kube::Result<(Vec<Object>, u64)> {
        let list = Object::from(self.send("GET", &kind.path(), &Value::Null)?);
        Ok((list.items("/items").iter().cloned().map(Object::from).collect(), list.version()))
    }

    /// Reports each change after `version`, and whether it removed the object. It never lists again, since
    /// that would hide changes.
    pub fn follow(&self, kind: Kind, version: u64, report: impl Fn(Object, bool) + Send + 'static) {
        let (client, collection) = (self.client.clone(), Request::new(kind.path()));
        let mut version = version.to_string();
        self.runtime.spawn(async move {
            loop {
                let request = collection.watch(&WatchParams::default(), &version).unwrap();
                if let Ok(events) = client.request_events::<Value>(request).await {
                    let mut events = events.boxed();
                    while let Ok(Some(event)) = events.try_next().await {
                        let removed = matches!(event, WatchEvent::Deleted(_));
                        match event {
                            WatchEvent::Added(json)
                            | WatchEvent::Modified(json)
                            | WatchEvent::Deleted(json) => {
                                let object = Object::from(json);
                                version = object.version().to_string();
                                report(object, removed);
                            }
                            WatchEvent::Bookmark(mark) => version = mark.metadata.resource_version,
                            WatchEvent::Error(status) => {
                                assert_ne!(status.code, 410, "a watch lost its place")
                            }
                        }
                    }
                }
                tokio::time::sleep(super::POLL).await;
            }
        });
    }
}
