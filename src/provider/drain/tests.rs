use std::time::Duration;

use jiff::Timestamp;
use kube::core::Status;
use serde_json::{Value, json};

use super::*;
use crate::cluster::Error;
use crate::model::{Change, Object, Seen};
use crate::provider::clock::Clock;

/// Seconds since the drain began.
fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + second).unwrap()
}

fn seen<T: Object>(mut json: Value, patch: Value) -> Seen<T> {
    json_patch::merge(&mut json, &patch);
    serde_json::from_str(&json.to_string()).unwrap()
}

fn deleted(second: i64, grace: i64) -> Value {
    json!({"metadata": {"deletionTimestamp": at(second + grace), "deletionGracePeriodSeconds": grace}})
}

fn owned_by(kind: &str) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": kind, "name": "web", "uid": "web", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

fn tolerant() -> Value {
    let mut pod = owned_by("ReplicaSet");
    pod["spec"] = json!({"tolerations": [{"operator": "Exists"}]});
    pod
}

/// A cordoned node, whose pods are ready and, unless patched, covered by every budget.
struct Drain {
    node: Node,
    pods: Vec<Pod>,
    budgets: Store<Budget>,
    busy: BTreeMap<String, String>,
    volumes: Vec<&'static str>,
    attempts: Attempts,
    settings: Settings,
    record: Record,
    wake_at: Option<Timestamp>,
}

impl Drain {
    fn new() -> Self {
        let node = json!({"spec": {"unschedulable": true}});
        let limits = Limits { unreachable: Duration::from_secs(300), detach: Duration::from_secs(120) };
        Self {
            node: seen(node, json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})).object,
            pods: vec![],
            budgets: Store::default(),
            busy: BTreeMap::new(),
            volumes: vec![],
            attempts: Attempts::default(),
            settings: Settings { limits, timeout: None, force: false, retry_interval: None },
            record: Record { started: at(0), ..Record::default() },
            wake_at: None,
        }
    }

    fn pod(&mut self, name: &str, patch: Value) -> &mut Self {
        let pod = json!({
            "metadata": {"namespace": "ns", "name": name, "uid": name, "labels": {"app": "web"}},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        self.pods.push(seen(pod, patch).object);
        self
    }

    fn budget(&mut self, name: &str, allowed: usize, version: &str) -> &mut Self {
        let budget = json!({
            "metadata": {"namespace": "ns", "name": name, "resourceVersion": version},
            "spec": {"selector": {"matchLabels": {"app": "web"}}},
        });
        let status = json!({"status": {"disruptionsAllowed": allowed}});
        self.budgets.apply(Change::Put(seen(budget, status)), |_, _| {});
        self
    }

    fn plan(&mut self, second: i64) -> Plan {
        let view = View {
            node: &self.node,
            pods: self.pods.iter().collect(),
            budgets: &self.budgets,
            busy: &self.busy,
            idle_volumes: self.volumes.clone(),
            attempts: &self.attempts,
        };
        let mut clock = Clock::at(at(second));
        let plan = plan(&view, &self.settings, &self.record, &mut clock);
        // Through JSON, as after a restart.
        (self.record, self.wake_at) = (serde_json::from_value(json!(plan.record)).unwrap(), clock.wake_at);
        plan
    }

    /// The pods that it asks to evict. The API server answers each with `code`.
    fn evicts(&mut self, second: i64, code: u16) -> Vec<String> {
        let Some(Step::Evict(evictions)) = self.plan(second).step else { return vec![] };
        let answer = |Eviction { pod, terms, .. }| {
            let refusal = Status { code, message: "no".into(), ..Status::default() };
            self.attempts.note(
                pod.uid,
                terms,
                (code != 201).then(|| Error::Refused(refusal.into())),
                at(second),
            );
            pod.name
        };
        evictions.into_iter().map(answer).collect()
    }

    fn ending(&mut self, second: i64) -> Option<Ending> {
        match self.plan(second).step {
            Some(Step::End(ending)) => Some(ending),
            _ => None,
        }
    }

    fn asks_at(&mut self, seconds: std::ops::Range<i64>, code: u16) -> Vec<i64> {
        seconds.filter(|second| !self.evicts(*second, code).is_empty()).collect()
    }
}

#[test]
fn the_cordon_comes_first_even_when_forced() {
    let mut drain = Drain::new();
    (drain.node.cordoned, drain.settings.force) = (false, true);
    assert_eq!(drain.pod("a", json!({})).plan(0).step, Some(Step::Cordon));
}

#[test]
fn a_pod_bound_just_after_the_cordon_is_evicted_too() {
    let mut drain = Drain::new();
    drain.attempts.cordoned = Some(at(0));
    assert_eq!(drain.plan(0).step, None);
    assert!(drain.wake_at.is_some_and(|time| time < at(1)));
    assert_eq!(drain.pod("late", json!({"metadata": {"creationTimestamp": at(0)}})).evicts(1, 201), ["late"]);
}

#[test]
fn pods_that_belong_to_the_node_hold_nothing_up() {
    let mut drain = Drain::new();
    drain.pod("daemon", owned_by("DaemonSet"));
    drain.pod("mirror", json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": ""}}}));
    drain.pod("done", json!({"status": {"phase": "Failed"}}));
    let ending = drain.budget("web", 0, "1").ending(0).unwrap();
    assert!(ending.delete.is_empty() && ending.left.is_empty());
}

#[test]
fn an_accepted_eviction_is_not_repeated_and_is_waited_for() {
    let mut drain = Drain::new();
    assert_eq!(drain.pod("a", json!({})).pod("b", json!({})).evicts(0, 201), ["a", "b"]);
    assert_eq!(drain.plan(1).step, None);
}

#[test]
fn pods_under_one_budget_go_in_turn() {
    let mut drain = Drain::new();
    drain.pod("a", json!({})).pod("b", json!({})).budget("web", 2, "1");
    drain.pod("other", json!({"metadata": {"namespace": "ns2"}}));
    assert_eq!(drain.evicts(0, 201), ["a", "other"]);
    drain.busy.insert("ns/web".into(), "another node".into());
    let plan = drain.plan(1);
    assert_eq!(plan.step, None);
    assert_eq!(plan.waits, [Wait::Budget { budget: "ns/web".into(), pod: "ns/b".into() }]);
    drain.busy.clear();
    assert_eq!(drain.evicts(1, 201), ["b"]);
}

#[test]
fn a_spent_budget_is_waited_for_with_no_request_and_no_end() {
    let mut drain = Drain::new();
    let plan = drain.pod("a", json!({})).budget("web", 0, "1").plan(1_000_000);
    assert_eq!((plan.step, drain.wake_at), (None, None));
    assert_eq!(plan.waits, [Wait::Budget { budget: "ns/web".into(), pod: "ns/a".into() }]);
    assert_eq!(drain.budget("web", 1, "2").evicts(1_000_000, 201), ["a"]);
}

#[test]
fn a_refusal_is_retried_as_soon_as_the_budget_changes() {
    let mut drain = Drain::new();
    assert_eq!(drain.pod("a", json!({})).budget("web", 1, "1").evicts(0, 429), ["a"]);
    assert_eq!(drain.plan(0).step, None);
    assert_eq!(drain.budget("web", 1, "3").evicts(0, 201), ["a"]);
}

#[test]
fn a_refusal_that_no_budget_explains_backs_off_and_is_quoted() {
    let mut drain = Drain::new();
    assert_eq!(drain.pod("a", json!({})).asks_at(0..100, 403), [0, 1, 2, 4, 8, 16, 32, 62, 92]);
    assert_eq!(drain.plan(100).waits, [Wait::Refused { pod: "ns/a".into(), message: "no".into() }]);
}

#[test]
fn overlapping_budgets_back_off_until_one_goes() {
    let mut drain = Drain::new();
    drain.pod("a", json!({})).budget("one", 1, "1").budget("two", 1, "1");
    assert_eq!(drain.asks_at(0..20, 500), [0, 1, 2, 4, 8, 16]);
    assert_eq!(drain.budget("one", 2, "2").plan(20).step, None);
    drain.budgets = Store::default();
    assert_eq!(drain.budget("one", 2, "2").evicts(20, 201), ["a"]);
}

#[test]
fn a_fixed_interval_ignores_what_the_budget_says() {
    let mut drain = Drain::new();
    drain.settings.retry_interval = Some(Duration::from_secs(20));
    assert_eq!(drain.pod("a", json!({})).budget("web", 0, "1").asks_at(0..50, 429), [0, 20, 40]);
    assert_eq!(drain.budget("web", 1, "2").asks_at(50..90, 201), [60]);
}

#[test]
fn the_timeout_runs_by_the_clock_however_few_requests_were_made() {
    let mut drain = Drain::new();
    drain.settings.timeout = Some(Duration::from_secs(30));
    drain.pod("protected", json!({})).pod("stopping", deleted(-10, 3600)).budget("web", 0, "1");
    assert_eq!((drain.ending(29), drain.wake_at), (None, Some(at(30))));
    assert_eq!(drain.ending(30).unwrap().delete, [Target::of(&drain.pods[0])]);
}

#[test]
fn only_an_unreachable_node_stops_waiting_and_the_grace_period_does_not_add() {
    use crate::model::Readiness::{NotReady, Ready, Unreachable};
    let mut drain = Drain::new();
    drain.pod("a", deleted(10, 3600)).volumes.push("disk");
    for readiness in [Ready, NotReady] {
        drain.node.readiness = readiness;
        assert_eq!(drain.plan(1_000_000).waits, [Wait::Stopping { pod: "ns/a".into(), unreachable: false }]);
        assert_eq!(drain.ending(1_000_000), None);
    }
    drain.node.readiness = Unreachable;
    assert_eq!((drain.ending(309), drain.wake_at), (None, Some(at(310))));
    assert_eq!(
        drain.ending(310).unwrap().left,
        [Leftover::Skipped { pod: "ns/a".into(), requested: at(10) }]
    );
}

#[test]
fn the_detach_timeout_starts_when_the_pods_are_gone() {
    let mut drain = Drain::new();
    drain.pod("a", deleted(0, 600)).volumes.push("disk");
    assert_eq!(drain.ending(500), None);
    drain.pods.clear();
    assert_eq!(drain.plan(600).waits, [Wait::Volumes { volumes: vec!["disk".into()] }]);
    assert_eq!(drain.ending(719), None);
    assert_eq!(drain.ending(720).unwrap().left, [Leftover::Attached { volumes: vec!["disk".into()] }]);
}

#[test]
fn every_first_pod_is_evicted_and_none_that_comes_back_even_after_a_restart() {
    let mut drain = Drain::new();
    assert_eq!(drain.pod("a", tolerant()).pod("b", tolerant()).evicts(0, 201), ["a", "b"]);
    (drain.pods, drain.attempts) = Default::default();
    let ending = drain.pod("c", tolerant()).ending(1).unwrap();
    assert_eq!(ending.left, [Leftover::Returned { pod: "ns/c".into() }]);
}

#[test]
fn pods_that_came_back_still_have_their_budget() {
    let mut drain = Drain::new();
    drain.pod("a", tolerant()).evicts(0, 201);
    drain.pods.clear();
    let plan = drain.pod("b", tolerant()).pod("c", tolerant()).budget("web", 1, "1").plan(1);
    assert_eq!(plan.step, None);
    assert_eq!(plan.waits, [Wait::Returned { budget: "ns/web".into(), pod: "ns/c".into() }]);
    assert!(drain.budget("web", 2, "2").ending(2).is_some());
}

#[test]
fn the_description_puts_first_what_needs_a_person_and_stays_short() {
    let mut drain = Drain::new();
    let mut held = deleted(0, 30);
    held["metadata"]["finalizers"] = json!(["example.com/keep"]);
    for name in ["a", "b", "c"] {
        drain.pod(name, json!({}));
    }
    drain.pod("held", held).budget("web", 0, "1");
    insta::assert_snapshot!(
        describe("web-a", at(0), &drain.plan(30).waits),
        @"Draining web-a since 1970-01-12T13:46:40Z. Pod ns/held is deleted and held by finalizer example.com/keep. Budget ns/web holds pod ns/a; add a ready replica or relax the budget. Budget ns/web holds pod ns/b; add a ready replica or relax the budget. More pods wait."
    );
}
