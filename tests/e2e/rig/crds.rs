//! The CustomResourceDefinitions that a rig installs.

use std::fs;
use std::path::Path;

use serde_json::Value;

/// landfall's own, or those in the folder that `LANDFALL_GARDENER_CRDS` names.
pub fn crds() -> Vec<Value> {
    match std::env::var_os("LANDFALL_GARDENER_CRDS") {
        Some(folder) => crds_in(folder.as_ref()),
        None => landfall::api::crd::all().into(),
    }
}

pub fn crds_in(folder: &Path) -> Vec<Value> {
    let files = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "yaml"))
        .map(|path| serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap())
        .collect()
}
