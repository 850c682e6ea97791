//! The `providerSpec` of a class of hosts, and the Job that is made from it.

use k8s_openapi::api::batch::v1::JobSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::keys;
use crate::provider::class::ProviderSpec;
use crate::provider::merged;

/// A reboot ends the first pod, and the next one finds its work done.
const RETRIES: u32 = 2;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    /// With none, it takes every node that joins as it is.
    pub version: Option<String>,
    /// A Job's `spec`, as it was written, so that the API server can name what is misspelt.
    pub job: Option<Value>,
}

impl ProviderSpec for Spec {
    const PROVIDER: &str = "hosts";

    fn check(&self) -> Result<(), String> {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._+~:-".contains(letter);
        if let Some(version) = &self.version
            && !(version.starts_with(char::is_alphanumeric) && version.chars().all(is_allowed))
        {
            return Err(format!("version: {version:?} is invalid; use a version such as v1.34.3"));
        }
        let Some(job) = &self.job else { return Ok(()) };
        if job["template"]["spec"]["containers"].get(0).is_none() {
            return Err("job.template.spec.containers: is missing; `job` holds the spec of a Job".into());
        }
        serde_path_to_error::deserialize::<_, JobSpec>(job).map(drop).map_err(|error| format!("job.{error}"))
    }
}

impl Spec {
    pub(super) fn describes(&self, kubelet_version: &str) -> bool {
        let version = self.version.as_ref().map(|version| version.trim_start_matches('v'));
        version.is_none_or(|version| version == kubelet_version.trim_start_matches('v'))
    }

    /// The Job that upgrades `node`, for the machine that has this claim on it.
    pub fn manifest(&self, name: &str, node: &str, claim: &str) -> Option<Value> {
        let defaults = json!({"backoffLimit": RETRIES, "template": {"spec": {"restartPolicy": "Never"}}});
        let fixed = json!({
            // One pod at a time, and the outcome stays until it has been read.
            "completions": 1, "parallelism": 1, "podReplacementPolicy": "Failed", "ttlSecondsAfterFinished": null,
            // The node is cordoned, and may be tainted as unreachable while it reboots.
            "template": {"spec": {"nodeName": node, "tolerations": [{"operator": "Exists"}]}},
        });
        let mut spec = merged(merged(defaults, self.job.clone()?), fixed);
        let version = self.version.as_deref().unwrap_or_default();
        let ours =
            [json!({"name": "NODE_NAME", "value": node}), json!({"name": "VERSION", "value": version})];
        for list in ["initContainers", "containers"] {
            let containers = spec["template"]["spec"].get_mut(list).and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten() {
                let theirs = container["env"].as_array().into_iter().flatten();
                let theirs = theirs.filter(|variable| ours.iter().all(|it| it["name"] != variable["name"]));
                let env = ours.iter().chain(theirs).collect::<Vec<_>>();
                // The kubelet then keeps the end of a failed container's log, however the node fares later.
                let patch = json!({"env": env, "terminationMessagePolicy": "FallbackToLogsOnError"});
                json_patch::merge(container, &patch);
            }
        }
        let metadata = json!({"name": name, "annotations": {keys::HOST_OF: claim}});
        Some(json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job(container: Value) -> Value {
        json!({"template": {"spec": {"containers": [container]}}})
    }

    #[test]
    fn an_error_names_the_field() {
        for (field, spec) in [
            ("verison", json!({"verison": "v1"})),
            ("version", json!({"version": 1.34})),
            ("version", json!({"version": ""})),
            ("version", json!({"version": "v1; reboot"})),
            ("version", json!({"version": "v1$(HOME)"})),
            ("job.template.spec.containers", json!({"job": "upgrade"})),
            ("job.template.spec.containers", json!({"job": {"spec": job(json!({}))}})),
            ("job.template.spec.containers[0].env", json!({"job": job(json!({"env": "A=b"}))})),
        ] {
            let error = Spec::read(&spec).unwrap_err();
            assert!(error.starts_with(&format!("providerSpec.{field}: ")), "{error}");
        }
    }

    #[test]
    fn the_template_cannot_choose_the_node_or_the_version() {
        let env = json!([{"name": "VERSION", "value": "other"}, {"name": "MIRROR", "value": "m"}]);
        let theirs = json!({"parallelism": 5, "backoffLimit": 0, "ttlSecondsAfterFinished": 0, "template": {"spec": {
            "nodeName": "other", "initContainers": [{"name": "first"}],
        }}});
        let job = merged(job(json!({"name": "main", "command": ["up", "$VERSION"], "env": env})), theirs);
        let spec = Spec::read(&json!({"version": "v2", "job": job})).unwrap();
        let made = &spec.manifest("job", "n1", "default/m").unwrap()["spec"];
        let pod = &made["template"]["spec"];
        assert_eq!(
            [&made["parallelism"], &made["backoffLimit"], &pod["nodeName"]],
            [&json!(1), &json!(0), &json!("n1")]
        );
        assert_eq!(made.get("ttlSecondsAfterFinished"), None);
        let ours = [json!({"name": "NODE_NAME", "value": "n1"}), json!({"name": "VERSION", "value": "v2"})];
        assert_eq!(pod["initContainers"][0]["env"], json!(ours));
        assert_eq!(pod["containers"][0]["env"], json!([ours[0], ours[1], env[1]]));
        assert_eq!(pod["containers"][0]["command"], json!(["up", "$VERSION"]));
    }
}
