//! Which rules a pool has, and where each comes from.

use std::collections::BTreeMap;
use std::fmt;

use kube::core::SelectorExt;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Snapshot;
use crate::api::{Rules, keys};
use crate::model::{Deployment, Fields};

#[derive(Debug, Default)]
pub struct Effective<'a> {
    pub rules: Rules,
    /// For each field that is not at its default.
    pub sources: BTreeMap<&'a str, Source<'a>>,
    /// Why the rules cannot be known. They are then what is left of them, and must not be rolled by.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source<'a> {
    NamespaceDefault(&'a str),
    Selected(&'a str),
    Annotation,
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NamespaceDefault(name) | Self::Selected(name) => write!(f, "RolloutPolicy {name}"),
            Self::Annotation => write!(f, "annotation {}", keys::POLICY),
        }
    }
}

impl<'a> Effective<'a> {
    pub fn of(snapshot: &Snapshot<'a>, deployment: &'a Deployment) -> Self {
        let options = snapshot.options;
        let defaults =
            Rules { steering: options.steering, move_ahead: options.move_ahead, ..Rules::default() };
        merge(layers(snapshot, deployment), defaults)
    }
}

/// The weakest first.
fn layers<'a>(snapshot: &Snapshot<'a>, deployment: &'a Deployment) -> Vec<(Source<'a>, &'a Fields)> {
    let labels = std::cell::LazyCell::new(|| {
        let template = deployment.spec.as_ref().ok().and_then(|spec| spec.template.metadata().ok()?.labels);
        template.unwrap_or_default().into_iter().chain(deployment.meta.labels.clone()).collect()
    });
    let policies = snapshot.caches.policies.iter().filter_map(|policy| match &policy.selector {
        None => Some((Source::NamespaceDefault(&policy.name), &policy.fields)),
        Some(selector) => {
            selector.matches(&labels).then_some((Source::Selected(&policy.name), &policy.fields))
        }
    });
    let mut layers: Vec<_> =
        policies.chain(deployment.policy.iter().map(|it| (Source::Annotation, it))).collect();
    layers.sort_by_key(|(source, _)| *source);
    layers
}

fn merge<'a>(layers: Vec<(Source<'a>, &'a Fields)>, defaults: Rules) -> Effective<'a> {
    let (mut sources, mut error) = (BTreeMap::new(), None);
    if layers.is_empty() {
        return Effective { rules: defaults, sources, error };
    }
    let mut merged = Map::new();
    merged.insert("steering".into(), serde_json::json!(defaults.steering));
    merged.insert("moveAhead".into(), defaults.move_ahead.into());
    let mut conflicts = BTreeMap::new();
    for (source, fields) in layers {
        error = error.or(fields.as_ref().err().map(|cause| format!("{source} is invalid: {cause:.300}")));
        for (field, value) in fields.iter().flatten() {
            let before =
                (sources.insert(field.as_str(), source), merged.insert(field.clone(), value.clone()));
            match before {
                (Some(rival), Some(other))
                    if std::mem::discriminant(&rival) == std::mem::discriminant(&source) =>
                {
                    if other != *value {
                        conflicts.insert(field, format!("{rival} and {source} set {field} differently"));
                    }
                }
                // A stronger layer settles it.
                _ => _ = conflicts.remove(field),
            }
        }
    }
    let rules = Rules::deserialize(Value::Object(merged)).map_err(|error| error.to_string());
    let error = error.or(conflicts.into_values().next()).or(rules.as_ref().err().cloned());
    Effective { rules: rules.unwrap_or(defaults), sources, error }
}
