//! One run of `hack/control-plane`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::{Api, Object, output_of, tool};

pub struct ControlPlane {
    pub api: Api,
    pub folder: PathBuf,
    script: Child,
}

impl ControlPlane {
    /// With `LANDFALL_KEEP_LOGS` set, the logs outlive it.
    pub fn start(options: &[&str]) -> Self {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/hack/control-plane"))
            .args(options)
            .args(std::env::var_os("LANDFALL_KEEP_LOGS").map(|_| "--keep-logs"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // A signal to our whole group must not cut its clean-up short.
            .process_group(0)
            .spawn()
            .unwrap();
        let line = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let folder = PathBuf::from(line.expect("hack/control-plane failed").unwrap());
        Self { api: Api::connect(&folder.join("admin.kubeconfig")), folder, script }
    }

    /// `user` is `admin`, `controller` or `provider`.
    pub fn kubeconfig(&self, user: &str) -> String {
        format!("{}/{user}.kubeconfig", self.folder.display())
    }

    /// Adds a kubeconfig like the others, under a new name and with other credentials.
    pub fn write_kubeconfig(&self, name: &str, credentials: Value) {
        let admin = fs::read_to_string(self.kubeconfig("admin")).unwrap();
        let mut config: Value = serde_saphyr::from_str(&admin).unwrap();
        config["users"][0]["user"] = credentials;
        fs::write(self.kubeconfig(name), config.to_string()).unwrap();
    }

    pub fn as_admin<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("KUBECONFIG", self.kubeconfig("admin")).env("KUBECACHEDIR", self.folder.join("kubectl"))
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        output_of(self.as_admin(tool("kubectl").args(arguments)))
    }

    /// Whether RBAC lets the subject of a SubjectAccessReview do what it describes.
    pub fn allows(&self, review: Value) -> bool {
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.api.send("POST", path, &json!({"spec": review})).unwrap()["status"]["allowed"] == true
    }

    /// The audit log's entries for the requests of `user`, oldest first. A watch appears when it starts.
    pub fn audit(&self, user: &str) -> Vec<Object> {
        let log = fs::read_to_string(self.folder.join("audit.log")).unwrap_or_default();
        // The last line may be half written.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let entries = lines.map(|line| Object::from(serde_json::from_str::<Value>(line).unwrap()));
        entries
            .filter(|entry| entry["user"]["username"] == user)
            .filter(|entry| entry["verb"] != "watch" || entry["stage"] == "ResponseStarted")
            .collect()
    }

    /// How often `user` has sent each request, under names such as `create pods/eviction`.
    pub fn requests(&self, user: &str) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for entry in self.audit(user) {
            let [verb, resource, part] =
                ["/verb", "/objectRef/resource", "/objectRef/subresource"].map(|field| entry.text(field));
            *counts.entry(format!("{verb} {resource}/{part}").trim_end_matches('/').into()).or_default() += 1;
        }
        counts
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        // This closes its standard input first, which tells it to clean up.
        self.script.wait().unwrap();
    }
}
