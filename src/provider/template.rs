//! Keeping a Node in step with its Machine's `nodeTemplate`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{Labels, keys};
use crate::model::Taint;

/// Labels, annotations and taints, as a `nodeTemplate` and a Node both hold them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeTemplate {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub labels: Labels,
    pub annotations: Labels,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub taints: Vec<Taint>,
}

impl NodeTemplate {
    pub fn read(json: &Value) -> Result<Self, String> {
        let template = serde_path_to_error::deserialize::<_, Option<Self>>(json);
        template.map(Option::unwrap_or_default).map_err(|error| format!("spec.nodeTemplate.{error}"))
    }

    /// `node` with what this template has gained and lost since it was last applied. A taint that someone
    /// took off stays off, because start-up taints are meant to be.
    pub fn applied_to(&self, node: &Self) -> Self {
        let mut node = node.clone();
        let last = node.metadata.annotations.remove(keys::APPLIED_TEMPLATE);
        let last: Self = last.and_then(|last| serde_json::from_str(&last).ok()).unwrap_or_default();
        for (have, had, wanted) in [
            (&mut node.metadata.labels, &last.metadata.labels, &self.metadata.labels),
            (&mut node.metadata.annotations, &last.metadata.annotations, &self.metadata.annotations),
        ] {
            have.retain(|key, _| !had.contains_key(key));
            have.extend(wanted.clone());
        }
        let (had, wanted) = (&last.spec.taints, &self.spec.taints);
        let lost = had.iter().filter(|taint| !wanted.contains(taint));
        let gained = wanted.iter().filter(|taint| !had.contains(taint));
        for changed in lost.chain(gained.clone()) {
            node.spec.taints.retain(|taint| (&taint.key, &taint.effect) != (&changed.key, &changed.effect));
        }
        node.spec.taints.extend(gained.cloned());
        if *self != Self::default() {
            node.metadata.annotations.insert(keys::APPLIED_TEMPLATE.into(), json!(self).to_string());
        }
        node
    }
}
