//! Existing nodes, upgraded by Jobs under the real controller and Job controller. The tests play the kubelets.

mod kubelet;
mod membership;
mod rules;

use std::collections::BTreeSet;

use landfall::api::keys;

use self::kubelet::*;
use crate::cli::{Outcome, User};
use crate::rig::*;

const JOB: Kind = Kind("batch/v1", "Job");

/// A rig on which every wait also starts and stops the pods of workloads.
struct Site {
    rig: Rig,
}

impl std::ops::Deref for Site {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Site {
    /// With the classes v1, v2 and v3.
    fn start() -> Self {
        let rig = Rig::start();
        for version in ["v1", "v2", "v3"] {
            rig.create(host_class(version));
        }
        Self { rig }
    }

    fn processes(&self) -> [Process; 2] {
        [self.controller(&[]), hosts_provider(self, &[])]
    }

    /// Hosts named `<pool>-01` and so on, at v1, and their pool.
    fn adopt(&self, pool: &str, hosts: usize, unavailable: impl Into<Value>) {
        for number in 1..=hosts {
            self.create(host(&format!("{pool}-{number:02}"), pool, "v1"));
        }
        self.create(host_pool(pool, "v1", unavailable));
        self.until("the hosts are adopted", |now| has_hosts(now, pool, "v1", hosts));
    }

    fn landfall(&self, line: &str) -> Outcome {
        User::admin(&self.control).run(line)
    }

    #[track_caller]
    fn until(&self, what: &str, mut holds: impl FnMut(&State) -> bool) -> State {
        self.rig.until(what, |now| {
            for pod in now.all(POD).filter(|pod| !pod.node().is_empty()) {
                let path = format!("{}/{}", POD.path(), pod.name());
                let running =
                    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
                // The pod may be gone by now.
                if pod.is_deleting() {
                    _ = self.api(POD).send("DELETE", &format!("{path}?gracePeriodSeconds=0"), &Value::Null);
                } else if !is_upgrade(pod) && !pod.is_ready() {
                    _ = self.api(POD).send("PATCH", &format!("{path}/status"), &field("status", running));
                }
            }
            holds(now)
        })
    }

    /// Waits until Jobs are at work on just this many nodes, and returns those.
    #[track_caller]
    fn until_upgrading(&self, count: usize) -> Vec<String> {
        let now = self.until(&format!("{count} nodes are upgrading"), |now| upgrades(now).count() == count);
        BTreeSet::from_iter(upgrades(&now).map(|pod| pod.node().to_owned())).into_iter().collect()
    }

    /// Waits for the node's Job, ends it, and returns its pod.
    #[track_caller]
    fn end_on(&self, node: &str, log: Option<&str>) -> Object {
        let find = |now: &State| upgrades(now).find(|pod| pod.node() == node).cloned();
        let pod = find(&self.until(&format!("{node} is upgrading"), |now| find(now).is_some())).unwrap();
        end(self, &pod, log);
        pod
    }

    /// Lets every Job succeed meanwhile.
    #[track_caller]
    fn upgrade_until(&self, what: &str, holds: impl Fn(&State) -> bool) -> State {
        let mut ended = BTreeSet::new();
        self.until(what, |now| {
            upgrades(now)
                .filter(|pod| ended.insert(pod.uid().to_owned()))
                .for_each(|pod| end(self, pod, None));
            holds(now)
        })
    }

    #[track_caller]
    fn until_waiting(&self, pool: &str, reason: &str) -> String {
        let waiting =
            |now: &State| now.get(POOL, pool)?.condition("Waiting").filter(|it| it["reason"] == reason);
        waiting(&self.until(reason, |now| waiting(now).is_some())).unwrap().text("/message").into()
    }

    /// Returns the message of the event that has the phrase.
    #[track_caller]
    fn until_failure(&self, node: &str, phrase: &str) -> String {
        let machine = machine_of(&self.now(), node).unwrap().name().to_owned();
        let find = || self.events(&machine, "UpgradeFailed").into_iter().find(|it| it.contains(phrase));
        self.until(&format!("{node} has failed with {phrase:?}"), |now| {
            now.get(MACHINE, &machine).unwrap().phase() == "InPlaceUpdateFailed" && find().is_some()
        });
        find().unwrap()
    }

    /// Unlike a merge patch, it keeps the node's other conditions.
    fn set_ready(&self, node: &str, status: &str) {
        let patch = field("status.conditions", json!([{"type": "Ready", "status": status}])).to_string();
        self.kubectl(&["patch", "node", node, "--subresource=status", "--patch", &patch]);
    }

    fn label(&self, node: &str, key: &str, value: impl Into<Value>) {
        self.patch(NODE, node, field("metadata.labels", json!({key: value.into()})));
    }
}

fn machine_of<'a>(now: &'a State, node: &str) -> Option<&'a Object> {
    now.all(MACHINE).find(|machine| machine.label(keys::NODE_NAME) == Some(node))
}

/// The nodes on which a Job with this version has started, in order.
fn upgraded(history: &History, version: &str) -> Vec<String> {
    let is_it = |pod: &Object| pod.text("/spec/containers/0/env/1/value") == version;
    history.all(|change| change.makes(POD, is_it)).iter().map(|pod| pod.node().into()).collect()
}

/// All of a node that landfall could change.
fn looks(node: &Object) -> Value {
    json!([
        node["metadata"]["labels"],
        node["metadata"]["annotations"],
        node["spec"],
        node["status"]["conditions"]
    ])
}
