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
    /// Why the rules cannot be known. They are then the defaults, and must not be rolled by.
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
        match merge(layers(snapshot, deployment), &defaults) {
            Ok((rules, sources)) => Self { rules, sources, error: None },
            Err(error) => Self { rules: defaults, sources: BTreeMap::new(), error: Some(error) },
        }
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

fn merge<'a>(
    layers: Vec<(Source<'a>, &'a Fields)>,
    defaults: &Rules,
) -> Result<(Rules, BTreeMap<&'a str, Source<'a>>), String> {
    let mut sources = BTreeMap::new();
    if layers.is_empty() {
        return Ok((defaults.clone(), sources));
    }
    let mut merged = Map::new();
    merged.insert("steering".into(), serde_json::json!(defaults.steering));
    merged.insert("moveAhead".into(), defaults.move_ahead.into());
    let mut conflicts = BTreeMap::new();
    for (source, fields) in layers {
        for (field, value) in fields.as_ref().map_err(|cause| format!("{source} is invalid: {cause:.300}"))? {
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
    if let Some((_, conflict)) = conflicts.pop_first() {
        return Err(conflict);
    }
    Ok((Rules::deserialize(Value::Object(merged)).map_err(|error| error.to_string())?, sources))
}
