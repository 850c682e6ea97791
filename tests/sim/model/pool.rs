//! The pool "web" that most stories are about: setting it up, changing it and looking at it.

use landfall::api::keys;
use landfall::model::Kind;
use landfall::plan::Options;
use serde_json::{Value, json};

use super::invariants::is_available;
use super::server::items;
use super::updater::{is_selected, label, set_condition};
use super::{App, Sim, class_of, has_taint, is_deleting, is_ready, name, text};

pub fn deployment(name: &str, replicas: usize, surge: usize, unavailable: usize) -> Value {
    json!({"metadata": {"name": name}, "spec": {
        "replicas": replicas,
        "selector": {"matchLabels": {"name": name}},
        "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}},
        "template": {"metadata": {"labels": {"name": name}}, "spec": {"class": {"kind": "MachineClass", "name": "a"}}},
    }})
}

pub fn condition<'v>(object: &'v Value, kind: &str) -> &'v Value {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

impl Sim {
    /// A settled pool of class a, whose machines are a1, a2 and so on. Classes b, c, broken and sick exist too.
    pub fn pool(replicas: usize, surge: usize, unavailable: usize) -> Self {
        Self::of(deployment("web", replicas, surge, unavailable))
    }

    /// Likewise for hosts. Each one that joins, now or later, runs class a.
    pub fn hosts(replicas: usize) -> Self {
        let mut pool = deployment("web", replicas, 0, 0);
        pool["spec"]["strategy"] = json!({"type": "InPlaceUpdate"});
        pool["spec"]["template"]["metadata"]["annotations"] = json!({keys::RUNS_CLASS: "a"});
        Self::of(pool)
    }

    fn of(pool: Value) -> Self {
        let mut sim = Self::empty();
        sim.create_classes();
        sim.with_pool(pool)
    }

    pub fn create_classes(&mut self) {
        for class in ["a", "b", "c", "broken", "sick"] {
            self.server.create(Kind::Class, json!({"metadata": {"name": class}}));
        }
    }

    pub fn with(mut self, app: App) -> Self {
        self.workloads.apps.push(app);
        self.run_for(1);
        self.run_until(|sim| sim.server.all(Kind::Pod).all(is_ready));
        self.settled()
    }

    pub fn with_budget(mut self, name: &str, app: &str, max_unavailable: usize) -> Self {
        let spec = json!({"selector": {"matchLabels": {"app": app}}, "maxUnavailable": max_unavailable});
        self.server.create(Kind::Budget, json!({"metadata": {"name": name}, "spec": spec}));
        self.settled()
    }

    pub fn with_options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self.restart();
        self.settled()
    }

    pub fn with_spec(mut self, spec: Value) -> Self {
        self.edit(json!({"spec": spec}));
        self.settled()
    }

    /// Adds a policy. One with no selector is the namespace's default.
    pub fn with_policy(mut self, name: &str, spec: Value) -> Self {
        self.server.create(Kind::Policy, json!({"metadata": {"name": name}, "spec": spec}));
        self.settled()
    }

    pub fn with_pool(mut self, pool: Value) -> Self {
        self.server.create(Kind::Deployment, pool);
        self.settled()
    }

    pub fn resume(&mut self) {
        self.act("landfall resume".into(), &json!({"metadata": {"annotations": {keys::RESUME: "now"}}}));
    }

    pub fn retry(&mut self) {
        self.act(
            "landfall retry".into(),
            &json!({"metadata": {"annotations": {keys::RETRY: self.server.now}}}),
        );
    }

    pub fn label(&mut self, node: &str, key: &str, value: &str) {
        self.server.merge(Kind::Node, node, &json!({"metadata": {"labels": {key: value}}}));
    }

    pub fn annotate(&mut self, kind: Kind, name: &str, key: &str, value: &str) {
        self.server.merge(kind, name, &json!({"metadata": {"annotations": {key: value}}}));
    }

    pub fn set_ready(&mut self, node: &str, status: &str) {
        set_condition(&mut self.server, node, json!({"type": "Ready", "status": status}));
    }

    /// What each node really runs.
    pub fn versions(&self) -> Vec<&str> {
        self.server.all(Kind::Node).map(|node| label(node, "class")).collect()
    }

    pub fn cordoned(&self) -> Vec<&str> {
        self.server.all(Kind::Node).filter(|node| node["spec"]["unschedulable"] == true).map(name).collect()
    }

    pub fn waits_for(&self) -> &str {
        text(&self.condition("Waiting")["reason"])
    }

    pub fn unready_pods(&self) -> usize {
        self.server.all(Kind::Pod).filter(|pod| !is_ready(pod) && !is_deleting(pod)).count()
    }

    /// Adds nodes of no pool that take no pods. Each has a NoSchedule taint, and one with this effect.
    pub fn with_other_nodes(mut self, count: usize, effect: &str) -> Self {
        for index in 0..count {
            let mut node = super::node(&format!("other{index}"), "other");
            node["spec"]["taints"] =
                json!([{"key": "a", "effect": "NoSchedule"}, {"key": "b", "effect": effect}]);
            self.server.create(Kind::Node, node);
        }
        self.settled()
    }

    fn settled(mut self) -> Self {
        self.settle();
        self.begin();
        self
    }

    pub fn edit(&mut self, patch: Value) {
        self.act(patch.to_string(), &patch);
    }

    pub fn set_class(&mut self, class: &str) {
        self.narrate(format!("class {class}"));
        self.set_class_of("web", class);
    }

    /// For any pool, and with no line in the transcript.
    pub fn set_class_of(&mut self, pool: &str, class: &str) {
        let patch = json!({"spec": {"template": {"spec": {"class": {"name": class}}}}});
        self.server.merge(Kind::Deployment, pool, &patch);
    }

    /// Sets the pool's own rules, as YAML.
    pub fn set_policy(&mut self, rules: &str) {
        self.edit(json!({"metadata": {"annotations": {keys::POLICY: rules}}}));
    }

    pub fn scale(&mut self, replicas: usize) {
        self.act(format!("replicas {replicas}"), &json!({"spec": {"replicas": replicas}}));
    }

    pub fn pause(&mut self, paused: bool) {
        self.act(if paused { "pause" } else { "resume" }.into(), &json!({"spec": {"paused": paused}}));
    }

    pub fn roll_back_to(&mut self, revision: &str) {
        self.act(
            format!("roll back to {revision:?}"),
            &json!({"metadata": {"annotations": {keys::ROLLBACK_TO: revision}}}),
        );
    }

    fn act(&mut self, description: String, patch: &Value) {
        self.narrate(description);
        self.server.merge(Kind::Deployment, "web", patch);
    }

    pub fn web(&self) -> &Value {
        self.server.get(Kind::Deployment, "web").expect("the pool exists")
    }

    pub fn wanted_class(&self) -> &str {
        class_of(&self.web()["spec"]["template"])
    }

    /// The set of a class.
    pub fn set(&self, class: &str) -> &Value {
        self.server
            .all(Kind::Set)
            .find(|set| class_of(&set["spec"]["template"]) == class)
            .expect("the set exists")
    }

    /// The machines that are not being deleted.
    pub fn machines(&self) -> Vec<&str> {
        self.server.all(Kind::Machine).filter(|machine| !is_deleting(machine)).map(name).collect()
    }

    pub fn has_node(&self, name: &str) -> bool {
        self.server.get(Kind::Node, name).is_some()
    }

    pub fn tainted(&self) -> Vec<&str> {
        self.nodes_with(keys::PREFER_NO_SCHEDULE)
    }

    pub fn fenced(&self) -> Vec<&str> {
        self.nodes_with(keys::FENCE)
    }

    fn nodes_with(&self, taint: &str) -> Vec<&str> {
        self.server.all(Kind::Node).filter(|node| has_taint(node, taint)).map(name).collect()
    }

    pub fn pods_on(&self, node: &str) -> usize {
        self.server.all(Kind::Pod).filter(|pod| pod["spec"]["nodeName"] == node && !is_deleting(pod)).count()
    }

    pub fn condition(&self, kind: &str) -> &Value {
        condition(self.server.get(Kind::Deployment, "web").unwrap_or(&Value::Null), kind)
    }

    /// Whether a pool has just the machines that it asks for, each up and really running its class.
    pub fn has_rolled_out(&self, pool: &Value) -> bool {
        let machines = self.server.all(Kind::Machine).filter(|machine| label(machine, "name") == name(pool));
        let is_done = |machine: &Value| {
            let node = self.server.get(Kind::Node, name(machine)).unwrap_or(&Value::Null);
            is_available(machine)
                && label(node, "class") == class_of(&pool["spec"]["template"])
                && !is_selected(node)
        };
        pool["spec"]["replicas"] == machines.clone().count() && machines.into_iter().all(is_done)
    }

    pub fn waiting(&self) -> &str {
        text(&self.condition("Waiting")["message"])
    }

    /// The messages of the events with this reason.
    pub fn events(&self, reason: &str) -> Vec<&str> {
        self.notices
            .iter()
            .filter(|notice| notice.reason == reason)
            .map(|notice| notice.message.as_str())
            .collect()
    }
}
