//! The commands that a person types. A control plane is slow to start, so each test tells a long story.

mod drive;
mod offline;
mod policy;
mod release;

use std::fs;
use std::io::{Seek, Write};
use std::process::{Command, Output};

use crate::rig::*;

/// Someone at a shell, with a kubeconfig in `$KUBECONFIG`.
pub struct User {
    kubeconfig: String,
}

#[derive(Debug)]
pub struct Outcome {
    code: i32,
    pub out: String,
    err: String,
}

impl User {
    pub fn admin(plane: &ControlPlane) -> Self {
        Self { kubeconfig: plane.kubeconfig("admin") }
    }

    /// Someone with no permission yet. The audit log has their requests under `controller`.
    fn named(plane: &ControlPlane, name: &str) -> Self {
        let config = fs::read_to_string(plane.kubeconfig("controller")).unwrap();
        fs::write(plane.kubeconfig(name), config.replace("{token:", &format!("{{as: {name}, token:")))
            .unwrap();
        Self { kubeconfig: plane.kubeconfig(name) }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(LANDFALL);
        command.args(line.split(' ')).env("KUBECONFIG", &self.kubeconfig);
        for inherited in ["HTTPS_PROXY", "https_proxy", "KUBERNETES_SERVICE_HOST"] {
            command.env_remove(inherited);
        }
        command
    }

    pub fn run(&self, line: &str) -> Outcome {
        self.command(line).output().unwrap().into()
    }

    fn pipe(&self, input: &str, line: &str) -> Outcome {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(input.as_bytes()).and_then(|()| file.rewind()).unwrap();
        self.command(line).stdin(file).output().unwrap().into()
    }
}

impl From<Output> for Outcome {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [out, err] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: status.code().unwrap(), out, err }
    }
}

impl Outcome {
    #[track_caller]
    pub fn prints(self, code: i32, phrases: &[&str]) -> Self {
        assert!(self.code == code && phrases.iter().all(|phrase| self.out.contains(phrase)), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(self, phrases: &[&str]) -> Self {
        assert_eq!((self.code, self.err.lines().count()), (1, 1), "{self:#?}");
        assert!(phrases.iter().all(|phrase| self.err.contains(phrase)), "{self:#?}");
        self
    }

    pub fn json(&self) -> Object {
        serde_json::from_str::<Value>(&self.out).unwrap().into()
    }
}

/// Lets `user` do this in the control cluster.
fn grant(rig: &Rig, user: &str, verbs: &str, resources: &str) {
    let role = format!("{user}-{verbs}-{resources}").replace(',', "-");
    rig.kubectl(&["create", "clusterrole", &role, "--verb", verbs, "--resource", resources]);
    rig.kubectl(&["create", "clusterrolebinding", &role, "--clusterrole", &role, "--user", user]);
    let review = json!({"user": user, "resourceAttributes": {
        "verb": verbs.split(',').next(),
        "group": resources.split(',').next().unwrap().split_once('.').map(|(_, group)| group),
        "resource": resources.split([',', '.']).next(),
    }});
    rig.until("the role is in force", |_| rig.control.allows(review.clone()));
}
