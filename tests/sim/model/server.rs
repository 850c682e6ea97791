//! An API server in memory: versions, patches, finalizers, evictions and watches.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use landfall::cluster::{Answer, Verb, Write};
use landfall::model::{Change, Kind, Update};
use serde_json::{Value, json};

pub struct Server {
    pub now: Timestamp,
    /// What each running watch has yet to deliver.
    pub watches: BTreeMap<Kind, VecDeque<Update>>,
    pub version: u64,
    objects: BTreeMap<Kind, BTreeMap<String, Value>>,
    machines_made: usize,
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_ready(object: &Value) -> bool {
    let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
    !is_deleting(object) && items(&object["status"]["conditions"]).iter().any(is_ready)
}

pub fn selects(budget: &Value, pod: &Value) -> bool {
    budget["spec"]["selector"]["matchLabels"]["app"] == pod["metadata"]["labels"]["app"]
}

impl Server {
    pub fn new(now: Timestamp) -> Self {
        Self { now, watches: BTreeMap::new(), version: 0, objects: BTreeMap::new(), machines_made: 0 }
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> + Clone {
        self.objects.get(&kind).into_iter().flat_map(BTreeMap::values)
    }

    pub fn list(&self, kind: Kind) -> Vec<Value> {
        self.all(kind).cloned().collect()
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&kind)?.get(name)
    }

    /// Machines are named for their class and numbered, which keeps transcripts short.
    pub fn create(&mut self, kind: Kind, mut object: Value) -> String {
        if !object["metadata"]["generateName"].is_null() {
            self.machines_made += 1;
            object["metadata"]["name"] =
                format!("{}{}", text(&object["spec"]["class"]["name"]), self.machines_made).into();
        }
        let uid = format!("uid-{}", self.version);
        let metadata =
            json!({"namespace": "default", "uid": uid, "generation": 1, "creationTimestamp": self.now});
        json_patch::merge(&mut object["metadata"], &metadata);
        let name = name(&object).to_owned();
        self.store(kind, object);
        name
    }

    pub fn merge(&mut self, kind: Kind, name: &str, patch: &Value) {
        let mut object = self.get(kind, name).unwrap_or_else(|| panic!("no {kind:?} {name}")).clone();
        json_patch::merge(&mut object, patch);
        self.update(kind, object);
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        if self.get(kind, name).is_some_and(|object| !is_deleting(object)) {
            self.merge(kind, name, &json!({"metadata": {"deletionTimestamp": self.now}}));
        }
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        if let Some(object) = self.objects.entry(kind).or_default().remove(name) {
            self.version += 1;
            self.tell(kind, Change::Removed(object));
        }
    }

    pub fn watch(&mut self, kind: Kind) {
        self.watches.insert(kind, VecDeque::new());
        let objects = self.list(kind).into_iter().map(Change::Put);
        for change in [Change::Listing].into_iter().chain(objects).chain([Change::Listed]) {
            self.tell(kind, change);
        }
    }

    /// The watch reports the failure, and then nothing until it is started again.
    pub fn broken(kind: Kind) -> Update {
        update(kind, Change::Broken("connection refused".into()))
    }

    pub fn evict(&mut self, name: &str) -> Result<(), String> {
        let pod = self.get(Kind::Pod, name).ok_or("no such pod")?.clone();
        let budgets: Vec<_> =
            self.all(Kind::Budget).filter(|budget| selects(budget, &pod)).cloned().collect();
        match &budgets[..] {
            _ if is_deleting(&pod) => return Ok(()),
            [_, _, ..] => return Err("more than one budget".into()),
            [budget] if is_ready(&pod) => {
                let left = budget["status"]["disruptionsAllowed"].as_u64().and_then(|it| it.checked_sub(1));
                let left = left.ok_or("it would violate the budget")?;
                self.merge(
                    Kind::Budget,
                    self::name(budget),
                    &json!({"status": {"disruptionsAllowed": left}}),
                );
            }
            _ => {}
        }
        let target = json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"});
        let conditions = [items(&pod["status"]["conditions"]), &[target]].concat();
        self.merge(Kind::Pod, name, &json!({"status": {"conditions": conditions}}));
        self.delete(Kind::Pod, name);
        Ok(())
    }

    pub fn handle(&mut self, write: &Write) -> Answer {
        let Write { verb, kind, name, body, owner, .. } = write;
        let done = |server: &Self, name: &str| {
            let version =
                server.get(*kind, name).map_or("", |object| text(&object["metadata"]["resourceVersion"]));
            Answer::Done { name: name.into(), version: version.into() }
        };
        if let Some((kind, name, uid)) = owner
            && self
                .get(*kind, name)
                .is_none_or(|owner| owner["metadata"]["uid"] != **uid || is_deleting(owner))
        {
            return Answer::Refused("the owner is gone".into());
        }
        if *verb == Verb::Create {
            if self.get(*kind, self::name(body)).is_some() {
                return Answer::Conflict;
            }
            let name = self.create(*kind, body.clone());
            return done(self, &name);
        }
        let Some(before) = self.get(*kind, name).cloned() else { return Answer::Refused("not found".into()) };
        let mut after = before.clone();
        match verb {
            Verb::MergePatch | Verb::MergePatchStatus => json_patch::merge(&mut after, body),
            Verb::Delete => json_patch::merge(&mut after["metadata"], &body["preconditions"]),
            Verb::Evict => json_patch::merge(&mut after["metadata"], &body["deleteOptions"]["preconditions"]),
            _ if !apply(&mut after, body) => return Answer::Refused("the patch does not apply".into()),
            _ => {}
        }
        if ["uid", "resourceVersion"]
            .iter()
            .any(|field| after["metadata"][field] != before["metadata"][field])
        {
            return if *verb == Verb::Evict {
                Answer::Refused("another pod".into())
            } else {
                Answer::Conflict
            };
        }
        match verb {
            Verb::Delete => self.delete(*kind, name),
            Verb::Evict if let Err(cause) = self.evict(name) => return Answer::Refused(cause),
            Verb::Evict => {}
            _ => self.update(*kind, after),
        }
        done(self, name)
    }

    fn update(&mut self, kind: Kind, mut object: Value) {
        // Kubernetes leaves out what is empty.
        for (part, field, empty) in [("metadata", "annotations", json!({})), ("spec", "taints", json!([]))] {
            if object[part][field] == empty {
                json_patch::merge(&mut object, &json!({part: {field: null}}));
            }
        }
        let before = self.get(kind, name(&object)).expect("it exists");
        if before["spec"] != object["spec"] {
            object["metadata"]["generation"] =
                (before["metadata"]["generation"].as_u64().unwrap() + 1).into();
        }
        // A pod goes when its kubelet says so.
        if kind != Kind::Pod && is_deleting(&object) && items(&object["metadata"]["finalizers"]).is_empty() {
            self.remove(kind, name(&object));
        } else if *before != object {
            self.store(kind, object);
        }
    }

    fn store(&mut self, kind: Kind, mut object: Value) {
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.tell(kind, Change::Put(object.clone()));
        self.objects.entry(kind).or_default().insert(name(&object).into(), object);
    }

    fn tell(&mut self, kind: Kind, change: Change<Value>) {
        if let Some(watch) = self.watches.get_mut(&kind) {
            watch.push_back(update(kind, change));
        }
    }
}

/// Kubernetes lets a test for null pass on a field that is absent.
fn apply(object: &mut Value, patch: &Value) -> bool {
    items(patch).iter().all(|operation| match text(&operation["op"]) {
        "test" => *object.pointer(text(&operation["path"])).unwrap_or(&Value::Null) == operation["value"],
        _ => json_patch::patch(object, &[serde_json::from_value(operation.clone()).unwrap()]).is_ok(),
    })
}

fn update(kind: Kind, change: Change<Value>) -> Update {
    fn decode<T: serde::de::DeserializeOwned>(change: Change<Value>) -> Change<T> {
        let decode = |object: Value| serde_json::from_str(&object.to_string()).expect("every object decodes");
        match change {
            Change::Put(object) => Change::Put(decode(object)),
            Change::Removed(object) => Change::Removed(decode(object)),
            Change::Listing => Change::Listing,
            Change::Listed => Change::Listed,
            Change::Broken(cause) => Change::Broken(cause),
        }
    }
    match kind {
        Kind::Deployment => Update::Deployment(decode(change)),
        Kind::Set => Update::Set(decode(change)),
        Kind::Machine => Update::Machine(decode(change)),
        Kind::Class => Update::Class(decode(change)),
        Kind::Policy => Update::Policy(decode(change)),
        Kind::Node => Update::Node(decode(change)),
        Kind::Pod => Update::Pod(decode(change)),
        Kind::Budget => Update::Budget(decode(change)),
        Kind::DaemonSet => Update::DaemonSet(decode(change)),
    }
}
