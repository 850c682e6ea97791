use k8s_openapi::api::apps::v1 as apps;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pod::PodSpec;
use super::{Meta, Object, OwnerKind, Placement, Pod};
use crate::api::keys;

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSet {
    /// `namespace/name`
    pub id: String,
    uid: String,
    pub placement: Placement,
    /// The generation that its pods should have, if it updates them by itself.
    generation: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DaemonSetSpec {
    template: PodTemplate,
    update_strategy: UpdateStrategy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodTemplate {
    spec: PodSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UpdateStrategy {
    r#type: String,
}

impl Object for DaemonSet {
    type Api = apps::DaemonSet;
    type Spec = DaemonSetSpec;
    type Status = IgnoredAny;

    fn new(mut meta: Meta, spec: DaemonSetSpec, _: IgnoredAny) -> Self {
        let updates_itself = spec.update_strategy.r#type != "OnDelete";
        Self {
            id: meta.qualified_name(),
            generation: meta.annotations.remove(keys::DAEMON_SET_GENERATION).filter(|_| updates_itself),
            uid: meta.uid,
            placement: spec.template.spec.into_placement(),
        }
    }

    fn key(&self) -> &str {
        &self.id
    }
}

impl DaemonSet {
    /// Whether `pod` is one of its own that it has no cause to replace.
    pub fn is_served_by(&self, pod: &Pod) -> bool {
        let generation = || pod.shape.labels.get(keys::DAEMON_POD_GENERATION);
        pod.owner_of(OwnerKind::DaemonSet) == Some(&self.uid)
            && !pod.is_deleting()
            && self.generation.as_deref().is_none_or(|wanted| generation() == Some(wanted))
    }
}
