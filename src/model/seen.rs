//! Decoding an object as the API server sends it.

use std::borrow::Cow;
use std::fmt::Debug;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::salvage;
use crate::api::{Labels, keys};

/// The trimmed form of one kind.
pub trait Object: Clone + Debug + PartialEq + Send + 'static {
    type Api: Resource<DynamicType = ()>;
    type Spec: DeserializeOwned + Default;
    type Status: DeserializeOwned + Default;

    fn new(meta: Meta, spec: Self::Spec, status: Self::Status) -> Self;

    /// Unique within a watch: the name, or `namespace/name` for kinds watched in all namespaces.
    fn key(&self) -> &str;

    /// Keeps what the version before showed, where this one no longer does.
    fn remember(&mut self, _before: &Self) {}
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub generation: i64,
    #[serde(rename = "creationTimestamp")]
    pub created: Timestamp,
    #[serde(rename = "deletionTimestamp")]
    pub deleted: Option<Timestamp>,
    pub deletion_grace_period_seconds: i64,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerReference>,
    /// Moved to [`Seen`] at once, so that a new version alone is not a change.
    resource_version: Option<String>,
    #[serde(skip)]
    was_orphaning: bool,
}

impl Meta {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true))
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|each| each == finalizer)
    }

    /// Its finalizers, with or without the one that the controller and the providers keep.
    pub fn finalizers_with(&self, ours: bool) -> Vec<&str> {
        let others = self.finalizers.iter().map(String::as_str).filter(|each| *each != keys::FINALIZER);
        others.chain(ours.then_some(keys::FINALIZER)).collect()
    }

    pub fn is_deleting(&self) -> bool {
        self.deleted.is_some()
    }

    /// Whether it was deleted with the wish to keep its children. The garbage collector drops the finalizer
    /// that says so once it has released the children that it knows of, which need not be all of them.
    pub fn is_orphaning(&self) -> bool {
        let says_so =
            self.has_finalizer(keys::ORPHAN_FINALIZER) || self.annotations.contains_key(keys::ORPHANING);
        self.was_orphaning || (self.is_deleting() && says_so)
    }

    pub(super) fn remember(&mut self, before: &Self) {
        self.was_orphaning = before.uid == self.uid && before.is_orphaning();
    }

    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }
}

/// One version of a trimmed object, in the form that `kube::Api` and its watcher need.
#[derive(Clone, Debug)]
pub struct Seen<T> {
    pub object: T,
    /// Holds the resource version and nothing else.
    meta: ObjectMeta,
}

impl<T> Seen<T> {
    pub fn into_parts(self) -> (T, String) {
        (self.object, self.meta.resource_version.unwrap_or_default())
    }
}

impl<T: Object> Seen<T> {
    pub(super) fn strictly(object: &serde_json::Value) -> Result<Self, String> {
        let text = object.to_string();
        let wire = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text));
        wire.map(Self::new).map_err(|error| {
            let error = error.to_string();
            error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause).into()
        })
    }

    fn new(Wire { mut metadata, spec, status }: Wire<T::Spec, T::Status>) -> Self {
        let meta = ObjectMeta { resource_version: metadata.resource_version.take(), ..ObjectMeta::default() };
        Self { object: T::new(metadata, spec, status), meta }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<Spec: Default, Status: Default> {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

impl<'de, T: Object> Deserialize<'de> for Seen<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let decoded = salvage::decode::<Wire<_, _>>(Deserialize::deserialize(deserializer)?);
        let (wire, fields) = decoded.map_err(serde::de::Error::custom)?;
        if !fields.is_empty() {
            let (kind, name) = (T::Api::kind(&()), wire.metadata.qualified_name());
            tracing::warn!(%kind, name, ?fields, "going on without fields that do not decode");
        }
        Ok(Self::new(wire))
    }
}

impl<T: Object> Resource for Seen<T> {
    type DynamicType = ();
    type Scope = <T::Api as Resource>::Scope;

    fn kind(none: &()) -> Cow<'_, str> {
        T::Api::kind(none)
    }

    fn group(none: &()) -> Cow<'_, str> {
        T::Api::group(none)
    }

    fn version(none: &()) -> Cow<'_, str> {
        T::Api::version(none)
    }

    fn plural(none: &()) -> Cow<'_, str> {
        T::Api::plural(none)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

/// A part of a custom resource that may not decode. It then holds the field and the cause, and the watch
/// goes on.
#[derive(Debug)]
pub struct Readable<T>(pub Result<T, String>);

impl<T: Default> Default for Readable<T> {
    fn default() -> Self {
        Self(Ok(T::default()))
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Readable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let decoded = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(raw.get()));
        Ok(Self(decoded.map_err(|error| error.to_string())))
    }
}

/// The part of a node's or a pod's condition that landfall reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireCondition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
}
