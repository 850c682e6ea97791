//! A policy, as an object or in an annotation.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::{Meta, Object};
use crate::api::{self, Rules};

const MAX_ANNOTATION_BYTES: usize = 16 * 1024;

/// The fields that one policy sets, each in its one spelling. The error names the bad one.
pub type Fields = Result<Map<String, Value>, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub name: String,
    /// `None` for a namespace's default.
    pub selector: Option<Selector>,
    pub fields: Fields,
}

impl Object for Policy {
    type Api = api::RolloutPolicy;
    type Spec = Map<String, Value>;
    type Status = IgnoredAny;

    fn new(meta: Meta, mut spec: Self::Spec, _: IgnoredAny) -> Self {
        let read = |selector| {
            let selector: LabelSelector =
                serde_json::from_value(selector).map_err(|error| error.to_string())?;
            Selector::try_from(selector).map_err(|error| error.0)
        };
        match spec.remove("selector").map(read).transpose() {
            Ok(selector) => Self { name: meta.name, selector, fields: checked(spec) },
            // Nobody can tell which pools it was meant for, so it holds them all.
            Err(cause) => Self { name: meta.name, selector: None, fields: Err(format!("selector: {cause}")) },
        }
    }

    fn key(&self) -> &str {
        &self.name
    }
}

/// Takes YAML, and so JSON.
pub(super) fn from_annotation(text: &str) -> Fields {
    if text.len() > MAX_ANNOTATION_BYTES {
        return Err(format!("it is above the limit of {MAX_ANNOTATION_BYTES} bytes"));
    }
    let options = serde_saphyr::options! {
        // Otherwise `steering: Off` would be a boolean.
        strict_booleans: true,
        with_snippet: false,
        // Aliases can make a short text stand for a huge one.
        budget: serde_saphyr::budget! { max_nodes: MAX_ANNOTATION_BYTES, max_total_scalar_bytes: MAX_ANNOTATION_BYTES },
    };
    let fields: Option<_> = serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| error.render_with_formatter(&serde_saphyr::UserMessageFormatter))?;
    checked(fields.unwrap_or_default())
}

fn checked(fields: Map<String, Value>) -> Fields {
    let rules: Rules = serde_path_to_error::deserialize(&fields).map_err(|error| error.to_string())?;
    let mut respelled = json!(rules);
    Ok(fields.into_iter().map(|(field, _)| (field.clone(), respelled[&field].take())).collect())
}
