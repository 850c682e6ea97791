//! A provider's MachineClasses.

use std::collections::{HashMap, HashSet};

use kube::api::ObjectMeta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::api;
use crate::model::Change;

pub trait ProviderSpec: DeserializeOwned + Default {
    const PROVIDER: &str;

    /// What the types alone do not rule out. The error starts with the field at fault.
    fn check(&self) -> Result<(), String>;

    fn read(json: &Value) -> Result<Self, String> {
        let spec =
            serde_path_to_error::deserialize::<_, Option<Self>>(json).map_err(|error| error.to_string());
        let checked = spec.map(Option::unwrap_or_default).and_then(|spec| spec.check().map(|()| spec));
        checked.map_err(|error| format!("providerSpec.{error}"))
    }
}

/// Only these fields are decoded, so that nothing in another provider's class can break the watch.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineClass {
    #[serde(deserialize_with = "name_and_version")]
    metadata: ObjectMeta,
    provider: String,
    provider_spec: Option<Box<RawValue>>,
}

api::resource!(MachineClass, "machineclasses");

/// The rest holds managedFields, which is nested as deeply as the class.
fn name_and_version<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Wire {
        name: Option<String>,
        resource_version: Option<String>,
    }
    let Wire { name, resource_version } = Wire::deserialize(deserializer)?;
    Ok(ObjectMeta { name, resource_version, ..ObjectMeta::default() })
}

/// The classes that name one provider. A class has no `spec` field, so a `Store` cannot hold it.
pub struct Classes<S> {
    /// The error names the field at fault.
    specs: HashMap<String, Result<S, String>>,
    /// While a list is under way, the classes that it has not named yet.
    unlisted: HashSet<String>,
    pub is_live: bool,
}

impl<S> Default for Classes<S> {
    fn default() -> Self {
        Self { specs: HashMap::new(), unlisted: HashSet::new(), is_live: false }
    }
}

impl<S: ProviderSpec> Classes<S> {
    /// Returns the names of the classes that differ now.
    pub fn apply(&mut self, change: Change<MachineClass>) -> Vec<String> {
        let (class, exists) = match change {
            Change::Listing | Change::Broken(_) => {
                (self.is_live, self.unlisted) = (false, self.specs.keys().cloned().collect());
                return vec![];
            }
            Change::Listed => {
                self.is_live = true;
                self.specs.retain(|name, _| !self.unlisted.contains(name));
                return self.unlisted.drain().collect();
            }
            Change::Put(class) => (class, true),
            Change::Removed(class) => (class, false),
        };
        let name = class.metadata.name.unwrap_or_default();
        self.unlisted.remove(&name);
        if exists && class.provider == S::PROVIDER {
            let spec = serde_json::from_str(class.provider_spec.as_deref().map_or("null", RawValue::get));
            self.specs.insert(
                name.clone(),
                spec.map_err(|error| format!("providerSpec: {error}")).and_then(|spec| S::read(&spec)),
            );
        } else {
            self.specs.remove(&name);
        }
        vec![name]
    }

    pub fn get(&self, name: &str) -> Option<&Result<S, String>> {
        self.specs.get(name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_class_decodes_however_deep_it_is() {
        let deep = (0..200).fold(json!(1), |inner, _| json!({"deeper": inner}));
        let metadata = json!({"name": "a", "resourceVersion": "7", "managedFields": [{"fieldsV1": deep}]});
        let text = json!({"metadata": metadata, "providerSpec": deep}).to_string();
        let metadata = serde_json::from_str::<MachineClass>(&text).unwrap().metadata;
        assert_eq!((metadata.name, metadata.resource_version), (Some("a".into()), Some("7".into())));
    }
}
