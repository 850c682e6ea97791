//! Reading the file of `plan -f`, and working out what `kubectl apply` would make of it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Value, json};

use crate::api::{API_VERSION, crd, keys};
use crate::cluster::patch::difference;
use crate::plan::first_few;

const MAX_MEBIBYTES: u64 = 8;

/// The objects in a file, with every List unpacked.
pub struct Manifest(Vec<Value>);

impl Manifest {
    /// `-` is standard input.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let source: Box<dyn Read> = match path.to_str() {
            Some("-") => Box::new(io::stdin()),
            _ => Box::new(File::open(path)?),
        };
        let mut bytes = Vec::new();
        source.take((MAX_MEBIBYTES << 20) + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_MEBIBYTES << 20,
            "it is larger than {MAX_MEBIBYTES} MiB; pass only the pool and its classes"
        );
        Self::parse(&bytes)
    }

    pub fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        // It follows a byte order mark, which is how PowerShell's UTF-16 gets read.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        // The file may hold Secrets, so no lines of it are quoted.
        let documents: Vec<Value> = serde_saphyr::from_multiple(&text)
            .map_err(|error| anyhow!("it is not valid YAML or JSON: {}", error.without_snippet()))?;
        let unpack = |mut document: Value| match document.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => items,
            _ => vec![document],
        };
        Ok(Self(documents.into_iter().flat_map(unpack).collect()))
    }

    /// An object that names no namespace is in any.
    pub fn all<'a>(&'a self, kind: &str, namespace: Option<&str>) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |object| {
            object["kind"] == kind
                && namespace.zip(namespace_of(object)).is_none_or(|(ours, its)| ours == its)
        })
    }

    /// Such a file is about the pool as it is in the cluster.
    pub fn has_policies_and_no_pool(&self) -> bool {
        self.all("RolloutPolicy", None).next().is_some()
            && self.all("MachineDeployment", None).next().is_none()
    }

    pub fn pool(&self, name: &str, namespace: Option<&str>) -> anyhow::Result<&Value> {
        let mut pools = self.all("MachineDeployment", namespace).filter(|it| it["metadata"]["name"] == name);
        let Some(pool) = pools.next() else {
            let describe = |pool: &Value| {
                let name = pool["metadata"]["name"].as_str().unwrap_or("one with no name");
                namespace_of(pool).map_or(name.into(), |namespace| format!("{name} in namespace {namespace}"))
            };
            let others: Vec<_> = self.all("MachineDeployment", None).map(describe).collect();
            ensure!(!others.is_empty(), "it has no MachineDeployment");
            let place = namespace.map(|it| format!(" in namespace {it}")).unwrap_or_default();
            bail!("it has no MachineDeployment {name}{place}, only {}", first_few(&others, 10));
        };
        ensure!(
            pools.all(|other| other == pool),
            "it has several pools named {name}; keep one, or choose with -n"
        );
        ensure!(pool["apiVersion"] == API_VERSION, "the apiVersion of {name} must be {API_VERSION}");
        pool["spec"].as_object().with_context(|| format!("{name} has no spec"))?;
        Ok(pool)
    }
}

pub fn namespace_of(object: &Value) -> Option<&str> {
    object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
}

/// As in `kubectl apply`, a field that the file leaves out goes only if the last apply set it.
pub fn apply(live: &mut Value, given: &Value) {
    let settable = |object: &Value| {
        let part =
            |name| object["metadata"].get(name).filter(|it| !it.is_null()).cloned().unwrap_or(json!({}));
        json!({"metadata": {"labels": part("labels"), "annotations": part("annotations")}, "spec": object["spec"]})
    };
    let last = live["metadata"]["annotations"][keys::LAST_APPLIED].as_str();
    if let Some(last) = last.and_then(|text| serde_json::from_str(text).ok()) {
        json_patch::merge(live, &difference(&settable(&last), &settable(given)));
    }
    json_patch::merge(live, &settable(given));
}

/// The paths in a pool's spec that its schema does not have. They are usually typos.
pub fn unknown_fields(pool: &Value) -> Vec<String> {
    fn walk(path: &str, value: &Value, schema: &Value) -> Vec<String> {
        let Some((fields, known)) = value.as_object().zip(schema.get("properties")) else {
            return Vec::new();
        };
        let check = |(name, value): (&String, _)| match known.get(name) {
            Some(schema) => walk(&format!("{path}.{name}"), value, schema),
            None => vec![format!("{path}.{name}")],
        };
        fields.iter().flat_map(check).collect()
    }
    let crd =
        crd::all().into_iter().find(|crd| crd["spec"]["names"]["kind"] == pool["kind"]).unwrap_or_default();
    walk(
        "spec",
        &pool["spec"],
        &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const POOL: &str = "apiVersion: machine.sapcloud.io/v1alpha1\nkind: MachineDeployment\n\
                        metadata:\n  name: web # the shop\nspec:\n  replicas: 3\n";

    fn web(bytes: &[u8], namespace: Option<&str>) -> Result<Value, String> {
        Manifest::parse(bytes)
            .and_then(|file| file.pool("web", namespace).cloned())
            .map_err(|it| it.to_string())
    }

    #[test]
    fn a_pool_reads_the_same_however_it_was_saved() {
        let pool = web(POOL.as_bytes(), None).unwrap();
        assert_eq!(pool["spec"], json!({"replicas": 3}));
        let list = json!({"kind": "List", "items": [{"kind": "Secret"}, pool]});
        for saved in [
            format!("\u{feff}{}", POOL.replace('\n', "\r\n")).into_bytes(),
            format!("\u{feff}{POOL}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            format!("---\n# Source: chart\n---\nkind: Secret\n---\n{POOL}---\n").into_bytes(),
            format!("{list:#}").replace("  ", "\t").into_bytes(),
        ] {
            assert_eq!(web(&saved, None).as_ref(), Ok(&pool), "{}", String::from_utf8_lossy(&saved));
        }
    }

    #[test]
    fn an_ambiguous_or_broken_file_says_why_and_quotes_no_line() {
        let within =
            |namespace: &str| POOL.replace("metadata:", &format!("metadata:\n  namespace: {namespace}"));
        let both = format!("{}---\n{}", within("a"), within("b"));
        assert!(web(both.as_bytes(), None).unwrap_err().contains("several pools named web"));
        assert_eq!(namespace_of(&web(both.as_bytes(), Some("b")).unwrap()), Some("b"));
        assert!(web(both.as_bytes(), Some("c")).unwrap_err().contains("only web in namespace a, web in"));
        assert_eq!(web(b"", None).unwrap_err(), "it has no MachineDeployment");
        let broken = web(b"password: hunter2\n  kind: [", None).unwrap_err();
        assert!(broken.contains("line 2") && !broken.contains("hunter2"), "{broken}");
    }

    #[test]
    fn apply_removes_only_what_the_last_apply_set() {
        let last = json!({"spec": {"paused": true, "replicas": 1}}).to_string();
        let mut live = json!({
            "metadata": {"uid": "live", "annotations": {keys::LAST_APPLIED: last}},
            "spec": {"paused": true, "replicas": 7, "minReadySeconds": 5},
        });
        apply(&mut live, &json!({"metadata": {"uid": "saved"}, "spec": {"replicas": 1}}));
        assert_eq!(live["spec"], json!({"replicas": 1, "minReadySeconds": 5}));
        assert_eq!(live["metadata"]["uid"], "live");
    }

    #[test]
    fn a_misspelt_field_is_found() {
        let spec =
            json!({"strategy": {"rollingUpdate": {"maxSurg": 1}}, "selector": {"matchLabels": {"a": "b"}}});
        let pool = json!({"kind": "MachineDeployment", "spec": spec});
        assert_eq!(unknown_fields(&pool), ["spec.strategy.rollingUpdate.maxSurg"]);
    }
}
