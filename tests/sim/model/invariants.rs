//! What must hold whatever happens. It is read from the server alone, with none of the planner's logic.

use std::collections::BTreeMap;
use std::rc::Rc;

use landfall::api::keys;
use landfall::cluster::{Verb, Write};
use landfall::controller::Engine;
use landfall::model::Kind;
use landfall::plan::Steering;
use serde_json::Value;

use super::in_place_invariants;
use super::provider::phase;
use super::server::{Server, is_deleting, is_ready, items, name, text};
use super::updater::{is_selected, label};

const UPDATE_LABELS: [&str; 3] = [keys::CANDIDATE_FOR_UPDATE, keys::SELECTED_FOR_UPDATE, keys::UPDATE_RESULT];

pub fn has_taint(node: &Value, key: &str) -> bool {
    items(&node["spec"]["taints"]).iter().any(|taint| taint["key"] == key)
}

pub fn class_of(machine: &Value) -> &str {
    text(&machine["spec"]["class"]["name"])
}

pub fn is_available(machine: &Value) -> bool {
    phase(machine) == "Running" && !is_deleting(machine)
}

pub fn owner(machine: &Value) -> &str {
    text(&machine["metadata"]["ownerReferences"][0]["name"])
}

fn is_preserved(machine: &Value) -> bool {
    let is_asked_for = machine["metadata"]["annotations"][keys::PRESERVE].is_string();
    let has_its_time = machine["status"]["currentStatus"]["preserveExpiryTime"].is_string();
    !is_deleting(machine) && (is_asked_for || has_its_time)
}

/// What the user had asked for when a write was planned. The controller's watches may have been behind.
pub struct Intent {
    pools: Vec<Rc<Value>>,
    policy: Rc<Value>,
    /// The `spec.replicas` of each set.
    sizes: BTreeMap<String, usize>,
    steering: Steering,
}

impl Intent {
    pub fn known_to(engine: &Engine, server: &Server) -> Self {
        let snapshot = engine.snapshot();
        let known = |kind, name| snapshot.caches.version(kind, name).map(|version| server.as_of(version));
        Self {
            pools: server
                .all(Kind::Deployment)
                .filter_map(|pool| known(Kind::Deployment, name(pool)))
                .collect(),
            policy: known(Kind::Policy, "default").unwrap_or_default(),
            sizes: snapshot
                .caches
                .sets
                .iter()
                .map(|set| (set.meta.name.to_string(), set.replicas()))
                .collect(),
            steering: snapshot.options.steering,
        }
    }

    /// The pool of the machine, node or pod that a write is about.
    fn pool_of<'a>(
        &'a self,
        server: &'a Server,
        write: &'a Write,
        before: Option<&'a Value>,
    ) -> Option<Pool<'a>> {
        let machine = match write.kind {
            Kind::Machine => before.unwrap_or(&write.body),
            Kind::Node => server.get(Kind::Machine, &write.name)?,
            Kind::Pod => server.get(Kind::Machine, text(&before?["spec"]["nodeName"]))?,
            _ => return None,
        };
        let object =
            self.pools.iter().find(|pool| name(pool) == label(machine, "name") && !is_deleting(pool))?;
        Some(Pool::new(server, object, &self.policy["spec"]))
    }
}

struct Pool<'a> {
    server: &'a Server,
    object: &'a Value,
    replicas: usize,
    surge: usize,
    unavailable: usize,
}

impl<'a> Pool<'a> {
    fn new(server: &'a Server, object: &'a Value, policy: &Value) -> Self {
        let (replicas, strategy) =
            (object["spec"]["replicas"].as_u64().unwrap_or(0) as usize, &object["spec"]["strategy"]);
        let hundredths = |field| match strategy["rollingUpdate"].get(field).unwrap_or(&policy[field]) {
            Value::String(percentage) => percentage.trim_end_matches('%').parse().unwrap_or(0) * replicas,
            count => count.as_u64().unwrap_or(0) as usize * 100,
        };
        let (surge, unavailable) = match (hundredths("maxSurge"), hundredths("maxUnavailable")) {
            _ if strategy["type"] == "InPlaceUpdate" => in_place_invariants::limits(object),
            _ if strategy["type"] == "Recreate" => (0, replicas),
            (0, 0) => (1, 0),
            (0, 1..100) => (0, 1),
            (surge, unavailable) => (surge.div_ceil(100), unavailable / 100),
        };
        Self { server, object, replicas, surge, unavailable }
    }

    fn recreates(&self) -> bool {
        self.object["spec"]["strategy"]["type"] == "Recreate"
    }

    fn machines(&self) -> impl Iterator<Item = &'a Value> + Clone {
        self.server.all(Kind::Machine).filter(|machine| label(machine, "name") == name(self.object))
    }

    /// The class of its set. A machine that is updated in place keeps the first one in its spec.
    fn revision_of(&self, machine: &'a Value) -> &'a str {
        let set = self.server.get(Kind::Set, owner(machine));
        set.map_or(class_of(machine), |set| class_of(&set["spec"]["template"]))
    }

    fn is_old(&self, machine: &'a Value) -> bool {
        let wanted = class_of(&self.object["spec"]["template"]);
        let runs = machine["metadata"]["annotations"][keys::RUNS_CLASS].as_str();
        self.revision_of(machine) != wanted || runs.is_some_and(|runs| runs != wanted)
    }

    /// By the autoscaler.
    fn is_unwanted(&self, machine: &Value) -> bool {
        let entries = text(&self.object["metadata"]["annotations"][keys::TRIGGER_DELETION]).split(',');
        entries.filter_map(|entry| entry.trim().split('~').next()).any(|entry| entry == name(machine))
    }

    /// Whether a write takes away a healthy machine that nobody has asked to be rid of.
    fn retires(&self, write: &Write, machine: &Value) -> bool {
        write.verb == Verb::Delete
            && is_available(machine)
            && self.server.get(Kind::Node, &write.name).is_none_or(is_ready)
            && !self.is_unwanted(machine)
            && !self.server.all(Kind::Set).any(is_deleting)
    }

    /// The machine counts whether or not it has been deleted.
    fn is_too_large_with(&self, machine: &'a Value) -> bool {
        let others = self.machines().filter(|it| !is_deleting(it) && name(it) != name(machine));
        let live = Vec::from_iter(others.chain([machine]).map(|it| self.revision_of(it)));
        let is_mixed = live.iter().any(|revision| *revision != live[0]);
        live.len() > self.replicas + if is_mixed { self.surge } else { 0 } || self.replicas == 0
    }
}

/// Judges a write that is planned from caches which show all there is: no pod is displaced before just the old
/// nodes have the soft taint.
pub fn before_write(server: &Server, write: &Write, intent: &Intent) {
    let Some(before) = server.get(write.kind, &write.name) else { return };
    let Some(pool) = intent.pool_of(server, write, Some(before)) else { return };
    let displaces = match write.kind {
        Kind::Pod => write.verb == Verb::Evict && label(before, keys::RELEASED_HASH).is_empty(),
        Kind::Node => write.verb == Verb::MergePatch && !is_selected(before),
        _ => pool.retires(write, before) && pool.is_old(before) && !pool.is_too_large_with(before),
    };
    let is_halted = |set: &Value| text(&set["metadata"]["annotations"][keys::ROLLOUT]).contains("halt");
    if !displaces
        || intent.steering == Steering::Off
        || text(&pool.object["metadata"]["annotations"][keys::POLICY]).contains("Off")
        || pool.recreates()
        || server.all(Kind::Set).any(is_halted)
    {
        return;
    }
    for machine in pool.machines() {
        if let Some(node) = server.get(Kind::Node, name(machine)).filter(|node| !is_selected(node)) {
            let is_tainted = has_taint(node, keys::PREFER_NO_SCHEDULE);
            assert_eq!(
                is_tainted,
                pool.is_old(machine),
                "{} is steered wrongly when {} goes",
                name(node),
                write.name
            );
        }
    }
}

/// Judges a write that took effect. `before` is its object as it was.
pub fn after_write(server: &Server, write: &Write, before: Option<&Value>, intent: &Intent) {
    assert!(write.kind != Kind::Pod || write.verb != Verb::Delete, "pods go only through the Eviction API");
    if let (Kind::Node, Some(before)) = (write.kind, before) {
        let after = server.get(Kind::Node, &write.name).unwrap();
        let ends_update = is_selected(before) && !is_selected(after);
        assert_eq!(foreign(before, ends_update), foreign(after, ends_update), "marks of others stay");
    }
    let Some(pool) = intent.pool_of(server, write, before) else { return };
    let Some(before) = before else {
        let is_going =
            |machine| is_deleting(machine) || phase(machine) == "Failed" || pool.is_unwanted(machine);
        // One that is being updated may have changed sets since the plan was made.
        let is_settled = |machine: &&Value| !server.get(Kind::Node, name(machine)).is_some_and(is_selected);
        // No part of a bad spec applies. Each set is kept at the size that it last had.
        if pool.object["spec"]["revisionHistoryLimit"] == -1 {
            let set = owner(&write.body);
            let kept =
                pool.machines().filter(is_settled).filter(|it| owner(it) == set && !is_going(it)).count();
            return assert!(kept <= intent.sizes[set], "{kept} machines are above the size of {set}");
        }
        let is_mixed =
            pool.machines().filter(is_settled).any(|it| pool.revision_of(it) != class_of(&write.body));
        let may_surge = is_mixed || !pool.machines().all(|machine| is_settled(&machine));
        let counted = pool.machines().filter(|machine| is_mixed || !is_going(machine)).count();
        let ceiling = pool.replicas + if may_surge { pool.surge } else { 0 };
        assert!(counted <= ceiling, "{counted} machines are above the surge");
        return assert!(!(pool.recreates() && is_mixed), "Recreate waits for the old machines to go");
    };
    in_place_invariants::after_write(server, write, before, pool.object);
    if pool.retires(write, before) {
        // A scale-down spares preserved machines at any cost. A rollout takes only old machines.
        let is_scale_down = !pool.is_old(before) || pool.is_too_large_with(before);
        let counts = |machine: &&Value| is_available(machine) || (is_scale_down && is_preserved(machine));
        let available = pool.machines().filter(counts).count();
        let floor = pool.replicas.saturating_sub(pool.unavailable);
        assert!(available >= floor, "only {available} machines are left available");
    }
}

/// A soft taint never stands without its record.
pub fn taints_are_recorded(server: &Server) {
    for node in
        server.all(Kind::Node).filter(|node| has_taint(node, keys::PREFER_NO_SCHEDULE) && !is_selected(node))
    {
        let machine = server.get(Kind::Machine, name(node));
        if let Some(set) = machine.and_then(|machine| server.get(Kind::Set, owner(machine))) {
            assert_eq!(set["metadata"]["annotations"][keys::PREFER_NO_SCHEDULE], "True", "{}", name(node));
        }
    }
}

pub fn no_mark_is_left(server: &Server) {
    for node in server.all(Kind::Node) {
        let annotations = &node["metadata"]["annotations"];
        assert!(!has_taint(node, keys::PREFER_NO_SCHEDULE) && !has_taint(node, keys::FENCE), "{node}");
        assert!(
            annotations[keys::SCALE_DOWN_DISABLED_BY_US].is_null() && annotations[keys::UPDATE].is_null(),
            "{node}"
        );
        assert!(UPDATE_LABELS.iter().all(|key| label(node, key).is_empty()), "{node}");
    }
    for object in server.all(Kind::Set).chain(server.all(Kind::Machine)) {
        assert!(
            [keys::SCALE_UP_DISABLED, keys::UPDATE_RESULT, keys::FREEZE]
                .iter()
                .all(|key| label(object, key).is_empty()),
            "{object}"
        );
    }
    for set in server.all(Kind::Set) {
        let annotations = &set["metadata"]["annotations"];
        assert!(
            annotations[keys::PREFER_NO_SCHEDULE].is_null() && annotations[keys::ROLLOUT].is_null(),
            "{set}"
        );
    }
}

/// All of a node that is not landfall's to change.
fn foreign(node: &Value, ends_update: bool) -> Value {
    let is_ours = |taint: &&Value| match text(&taint["key"]) {
        keys::CRITICAL_COMPONENTS_NOT_READY => ends_update && !label(node, keys::GARDENER_POOL).is_empty(),
        key => [keys::PREFER_NO_SCHEDULE, keys::FENCE].contains(&key),
    };
    let taints: Vec<_> = items(&node["spec"]["taints"]).iter().filter(|taint| !is_ours(taint)).collect();
    let [mut labels, mut annotations] =
        ["labels", "annotations"].map(|map| node["metadata"][map].as_object().cloned().unwrap_or_default());
    labels.retain(|key, _| !UPDATE_LABELS.contains(&key.as_str()));
    annotations.retain(|key, _| ![keys::UPDATE, keys::HALF_UPDATED].contains(&key.as_str()));
    if annotations.remove(keys::SCALE_DOWN_DISABLED_BY_US).is_some() {
        annotations.remove(keys::SCALE_DOWN_DISABLED);
    }
    serde_json::json!([taints, annotations, labels, ends_update || node["spec"]["unschedulable"] == true])
}
