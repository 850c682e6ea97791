//! Proves that an object which is valid under the CRDs in a folder is valid under ours, and loses no field.
//!
//!     cargo test --test schemas -- FOLDER

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::Value;

#[allow(dead_code)]
#[path = "e2e/rig/crds.rs"]
mod crds;

/// Adds each way in which `ours` refuses, prunes or rewrites what `theirs` keeps.
fn compare(path: &str, theirs: &Value, ours: &Value, gaps: &mut Vec<String>) {
    let Some(keywords) = ours.as_object() else { return gaps.push(format!("{path} is missing")) };
    // A keyword that is not known to be harmless must be theirs too, so a new one cannot slip through.
    for (keyword, value) in keywords {
        let is_harmless = match keyword.as_str() {
            "description" | "properties" | "items" | "additionalProperties" | "nullable" => true,
            "required" => items(value).all(|name| items(&theirs["required"]).any(|other| other == name)),
            _ => *value == theirs[keyword],
        };
        if !is_harmless {
            gaps.push(format!("{path} has {keyword}: {value}, against {}", theirs[keyword]));
        }
    }
    for keyword in ["nullable", "default", "x-kubernetes-preserve-unknown-fields"] {
        if theirs.get(keyword).is_some_and(|value| *value != ours[keyword]) {
            gaps.push(format!("{path} lacks {keyword}"));
        }
    }
    for (name, field) in fields(theirs) {
        compare(&format!("{path}.{name}"), field, &ours["properties"][name], gaps);
    }
    if theirs["x-kubernetes-preserve-unknown-fields"] == true {
        let narrowed = fields(ours).filter(|(name, _)| theirs["properties"].get(name).is_none());
        gaps.extend(narrowed.map(|(name, _)| format!("{path}.{name} has a type, where anything may go")));
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(inner) = theirs.get(keyword) {
            compare(&format!("{path}[]"), inner, &ours[keyword], gaps);
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn main() -> ExitCode {
    let folder = PathBuf::from(std::env::args_os().nth(1).expect("name the folder of the CRDs"));
    let theirs = crds::crds_in(&folder);
    let mut gaps = Vec::new();
    for ours in landfall::api::crd::all().iter().filter(|crd| crd["spec"]["group"] == "machine.sapcloud.io") {
        let (name, ours) = (ours["metadata"]["name"].as_str().unwrap(), &ours["spec"]);
        let Some(theirs) = theirs.iter().find(|crd| crd["metadata"]["name"] == name).map(|crd| &crd["spec"])
        else {
            gaps.push(format!("{name} is not in the folder"));
            continue;
        };
        for part in ["/scope", "/names", "/versions/0/name", "/versions/0/subresources", "/versions/1"] {
            let [theirs, ours] = [theirs, ours].map(|spec| {
                spec.pointer(part).filter(|part| part.as_object().is_none_or(|part| !part.is_empty()))
            });
            if theirs != ours {
                gaps.push(format!("{name} differs in {part}"));
            }
        }
        let [theirs, ours] = [theirs, ours].map(|spec| &spec["versions"][0]["schema"]["openAPIV3Schema"]);
        compare(&format!("{name}: "), theirs, ours, &mut gaps);
    }
    if gaps.is_empty() {
        println!("Our CRDs accept and keep all that those in {} do.", folder.display());
        return ExitCode::SUCCESS;
    }
    eprintln!("Our CRDs fall short of those in {}:\n{}", folder.display(), gaps.join("\n"));
    ExitCode::FAILURE
}
