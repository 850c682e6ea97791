//! What the engine spends: passes and writes, counted.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Engine, Pass};
use crate::api::keys;
use crate::cluster::{Answer, Verb};
use crate::model::{Change, Kind, Marks, Update};
use crate::plan::{BATCH, Options};

const NOW: Timestamp = Timestamp::constant(1_900_000_000, 0);

/// Caches that are filled by hand. No write is ever answered.
struct Bench {
    engine: Engine,
    version: u32,
}

fn owned_by(kind: &str, uid: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": uid, "uid": uid, "controller": true}])
}

fn count(pass: &Pass, verb: Verb, kind: Kind) -> usize {
    pass.writes.iter().filter(|(_, write)| (write.verb, write.kind) == (verb, kind)).count()
}

impl Bench {
    fn new() -> Self {
        let mut bench = Self { engine: Engine::new(Options::default()), version: 0 };
        for kind in Kind::CONTROL.into_iter().chain([Kind::Node, Kind::Pod, Kind::Budget]) {
            bench.engine.observe(Update::decode(kind, Change::Listed), NOW);
        }
        bench.put(Kind::Class, "new", json!({}));
        bench
    }

    /// Returns whether it calls for a pass.
    fn put(&mut self, kind: Kind, name: &str, mut object: Value) -> bool {
        self.version += 1;
        let metadata = json!({"name": name, "namespace": "default", "uid": name, "resourceVersion": self.version.to_string()});
        json_patch::merge(&mut object, &json!({"metadata": metadata}));
        self.engine.observe(Update::strictly(kind, &object).unwrap(), NOW)
    }

    /// A pool at the start of a rollout, with no taint yet. Its machines are `{pool}-old-0` and so on.
    fn pool(&mut self, pool: &str, replicas: usize, surge: usize) {
        let spec = |class: &str, labels: Value| {
            let spec = json!({"class": {"kind": "MachineClass", "name": class}});
            let template = json!({"metadata": {"labels": labels}, "spec": spec});
            json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template})
        };
        let mut deployment = json!({"spec": spec("new", json!({"name": pool}))});
        deployment["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 0}});
        self.put(Kind::Deployment, pool, deployment);
        for (class, revision) in [("old", "1"), ("new", "2")] {
            let annotations = json!({keys::REVISION: revision, keys::PREFER_NO_SCHEDULE: "True"});
            let labels = json!({"name": pool, keys::TEMPLATE_HASH: class});
            let metadata = json!({"labels": labels, "annotations": annotations, "ownerReferences": owned_by("MachineDeployment", pool)});
            self.put(
                Kind::Set,
                &format!("{pool}-{class}"),
                json!({"metadata": metadata, "spec": spec(class, labels)}),
            );
        }
        (0..replicas).for_each(|index| self.machine(pool, "old", index));
    }

    fn machine(&mut self, pool: &str, class: &str, index: usize) {
        let (set, name) = (format!("{pool}-{class}"), format!("{pool}-{class}-{index}"));
        let labels = json!({"name": pool, keys::TEMPLATE_HASH: class, keys::NODE_NAME: name});
        let machine = json!({
            "metadata": {"labels": labels, "ownerReferences": owned_by("MachineSet", &set)},
            "spec": {"class": {"kind": "MachineClass"}},
            "status": {"currentStatus": {"phase": "Running"}},
        });
        self.put(Kind::Machine, &name, machine);
        self.heartbeat(&name);
    }

    fn heartbeat(&mut self, node: &str) -> bool {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": self.version});
        self.put(Kind::Node, node, json!({"status": {"conditions": [ready]}}))
    }

    fn taint(&mut self, node: &str) {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        self.put(Kind::Node, node, json!({"spec": {"taints": [Marks::soft_taint()]}, "status": status}));
    }

    fn pod(&mut self, app: &str, node: &str, phase: &str) -> bool {
        let metadata = json!({"labels": {"app": app}, "ownerReferences": owned_by("ReplicaSet", app)});
        let status = json!({"phase": phase, "podIP": self.version});
        self.put(Kind::Pod, app, json!({"metadata": metadata, "spec": {"nodeName": node}, "status": status}))
    }
}

#[test]
fn heartbeats_and_unrelated_pods_cause_no_pass() {
    let mut bench = Bench::new();
    bench.pool("web", 2, 1);
    ["web-old-0", "web-old-1"].into_iter().for_each(|node| bench.taint(node));
    bench.heartbeat("other");
    bench.engine.pass(NOW);

    assert!(!bench.heartbeat("other"));
    assert!(!bench.pod("batch", "other", "Pending"));
    assert!(!bench.pod("batch", "other", "Running"));
    for allowed in [0, 1] {
        assert!(!bench.put(Kind::Budget, "batch", json!({"status": {"disruptionsAllowed": allowed}})));
    }
    assert!(bench.pod("shop", "web-old-0", "Running"), "this pool's own pods do");
    assert!(!bench.pod("shop", "web-old-0", "Running"), "but not for a field that is of no use");
}

#[test]
fn every_pool_has_a_share_of_a_bounded_queue() {
    let mut bench = Bench::new();
    bench.pool("a-huge", 1000, 1000);
    (0..20).for_each(|index| bench.pool(&format!("small{index}"), 30, 2));
    let pass = bench.engine.pass(NOW);

    assert!(pass.writes.len() <= 500, "{}", pass.writes.len());
    let creates = |pool: &str| {
        let all = pass.writes.iter().filter(|(_, it)| (it.verb, it.kind) == (Verb::Create, Kind::Machine));
        all.filter(|(_, write)| write.body["metadata"]["labels"]["name"] == pool).count()
    };
    assert!((3..BATCH).contains(&creates("a-huge")));
    (0..20).for_each(|index| assert_eq!(creates(&format!("small{index}")), 2));
    assert_eq!(bench.engine.pass(NOW).writes.len(), 0, "nothing is added while those are open");
}

#[test]
fn open_creates_are_counted_and_not_waited_for() {
    let mut bench = Bench::new();
    for (surge, more) in [(3, 3), (3, 0), (5, 2), (1, 0)] {
        bench.pool("web", 10, surge);
        assert_eq!(count(&bench.engine.pass(NOW), Verb::Create, Kind::Machine), more, "surge {surge}");
    }
}

#[test]
fn open_deletes_are_waited_for_only_if_the_plan_has_other_victims() {
    let mut bench = Bench::new();
    bench.pool("web", 10, 5);
    (0..10).for_each(|index| bench.taint(&format!("web-old-{index}")));
    let mut deleted_after = |new, occupied: Option<&str>| {
        bench.machine("web", "new", new);
        occupied.map(|node| bench.pod("shop", node, "Running"));
        let deletes = bench.engine.pass(NOW).writes.into_iter().filter(|(_, it)| it.verb == Verb::Delete);
        Vec::from_iter(deletes.map(|(_, write)| write.name))
    };
    assert_eq!(deleted_after(0, None), ["web-old-0"]);
    assert_eq!(deleted_after(1, None), ["web-old-1"]);
    assert_eq!(deleted_after(2, Some("web-old-0")), [""; 0]);
}

#[test]
fn pools_whose_writes_are_refused_take_no_share() {
    let mut bench = Bench::new();
    (0..200).for_each(|index| bench.pool(&format!("stuck{index}"), 1, 1));
    // Each object takes one write at a time.
    for _ in 0..3 {
        for (ticket, _) in bench.engine.pass(NOW).writes {
            bench.engine.answer(ticket, &Answer::Refused("a webhook says no".into()), NOW);
        }
    }
    bench.pool("web", 200, 10);
    assert_eq!(count(&bench.engine.pass(NOW), Verb::JsonPatch, Kind::Node), BATCH);
}

#[test]
fn a_write_that_was_never_sent_is_planned_again_at_once() {
    let mut bench = Bench::new();
    bench.pool("web", 10, 3);
    bench.engine.pass(NOW).writes.into_iter().for_each(|(ticket, _)| bench.engine.withdraw(ticket));
    assert_eq!(count(&bench.engine.pass(NOW), Verb::Create, Kind::Machine), 3);
}
