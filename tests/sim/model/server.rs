//! An API server in memory: versions, patches, finalizers, evictions and watches.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use jiff::Timestamp;
use landfall::cluster::{Answer, Verb, Write};
use landfall::model::{Change, Kind, Update};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Server {
    pub now: Timestamp,
    /// What each running watch has yet to deliver.
    pub watches: BTreeMap<Kind, VecDeque<Update>>,
    pub version: u64,
    /// The version of the last change to anything but a deployment or a set, which only the controller reads.
    pub shared_version: u64,
    /// Someone has asked for an object's age, and so may act although nothing has changed.
    pub was_asked_the_time: Cell<bool>,
    objects: BTreeMap<Kind, BTreeMap<String, Rc<Value>>>,
    /// Every version of every deployment and policy.
    past: BTreeMap<String, Rc<Value>>,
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
        Self { now, ..Self::default() }
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> + Clone {
        self.objects.get(&kind).into_iter().flat_map(BTreeMap::values).map(Rc::as_ref)
    }

    pub fn list(&self, kind: Kind) -> Vec<Rc<Value>> {
        self.select(kind, |_| true)
    }

    pub fn select(&self, kind: Kind, matches: impl Fn(&Value) -> bool) -> Vec<Rc<Value>> {
        let all = self.objects.get(&kind).into_iter().flat_map(BTreeMap::values);
        all.filter(|object| matches(object)).cloned().collect()
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&kind)?.get(name).map(Rc::as_ref)
    }

    /// The object as it is now, whatever becomes of it.
    pub fn read(&self, kind: Kind, name: &str) -> Option<Rc<Value>> {
        self.objects.get(&kind)?.get(name).cloned()
    }

    pub fn as_of(&self, version: &str) -> Rc<Value> {
        Rc::clone(&self.past[version])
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
        let object = self.get(kind, name).unwrap_or_else(|| panic!("no {kind:?} {name}"));
        if !includes(object, patch) {
            let mut object = object.clone();
            json_patch::merge(&mut object, patch);
            self.update(kind, object);
        }
    }

    pub fn delete(&mut self, kind: Kind, name: &str) {
        if self.get(kind, name).is_some_and(|object| !is_deleting(object)) {
            self.merge(kind, name, &json!({"metadata": {"deletionTimestamp": self.now}}));
        }
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        if let Some(object) = self.objects.entry(kind).or_default().remove(name) {
            self.count_change(kind);
            self.tell(kind, Change::Removed(&object));
        }
    }

    pub fn watch(&mut self, kind: Kind) {
        self.watches.insert(kind, VecDeque::new());
        let objects = self.list(kind);
        let puts = objects.iter().map(|object| Change::Put(&**object));
        for change in [Change::Listing].into_iter().chain(puts).chain([Change::Listed]) {
            self.tell(kind, change);
        }
    }

    /// The watch reports the failure, and then nothing until it is started again.
    pub fn broken(kind: Kind) -> Update {
        Update::decode(kind, Change::Broken("connection refused".into()))
    }

    pub fn evict(&mut self, name: &str) -> Result<(), String> {
        let pod = self.read(Kind::Pod, name).ok_or("no such pod")?;
        let budgets = self.select(Kind::Budget, |budget| selects(budget, &pod));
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
        let Some(before) = self.read(*kind, name) else { return Answer::Refused("not found".into()) };
        let mut after = Value::clone(&before);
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
        for (part, field) in [("metadata", "annotations"), ("spec", "taints")] {
            if [json!({}), json!([])].contains(&object[part][field]) {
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
        self.count_change(kind);
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.tell(kind, Change::Put(&object));
        let object = Rc::new(object);
        if [Kind::Deployment, Kind::Policy].contains(&kind) {
            self.past.insert(self.version.to_string(), Rc::clone(&object));
        }
        self.objects.entry(kind).or_default().insert(name(&object).into(), object);
    }

    fn count_change(&mut self, kind: Kind) {
        self.version += 1;
        if ![Kind::Deployment, Kind::Set].contains(&kind) {
            self.shared_version = self.version;
        }
    }

    fn tell(&mut self, kind: Kind, change: Change<&Value>) {
        if let Some(watch) = self.watches.get_mut(&kind) {
            let text = change.map(|object| serde_json::to_string(object).unwrap());
            watch.push_back(Update::decode(kind, text));
        }
    }
}

/// Whether a merge patch would change nothing.
fn includes(object: &Value, patch: &Value) -> bool {
    match (object, patch) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, it)| includes(&object[key], it))
        }
        _ => object == patch,
    }
}

/// Kubernetes lets a test for null pass on a field that is absent.
fn apply(object: &mut Value, patch: &Value) -> bool {
    items(patch).iter().all(|operation| match text(&operation["op"]) {
        "test" => *object.pointer(text(&operation["path"])).unwrap_or(&Value::Null) == operation["value"],
        _ => json_patch::patch(object, &[serde_json::from_value(operation.clone()).unwrap()]).is_ok(),
    })
}
