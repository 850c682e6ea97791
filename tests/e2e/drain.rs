//! The built-in providers' drain, against the real Eviction API and disruption controller.

use jiff::{SignedDuration, Timestamp};
use landfall::api::keys;

use crate::provider::{description, let_the_provider_work, set_ready, until_gone};
use crate::rig::*;

const ATTACHMENT: Kind = Kind("storage.k8s.io/v1", "VolumeAttachment");
const CLAIM: Kind = Kind("v1", "PersistentVolumeClaim");

/// A provider and its machine `a`.
fn start(flags: &[&str]) -> (Rig, Process) {
    let rig = Rig::start();
    let provider = rig.provider(flags);
    rig.create(class("small"));
    rig.bring_up(machine("a", "small"));
    (rig, provider)
}

/// Waits until the description of `a` has all these words.
#[track_caller]
fn until_it_says(rig: &Rig, words: &[&str]) -> Object {
    let says = |machine: &Object| words.iter().all(|word| description(machine).contains(word));
    rig.until(&format!("the machine says {words:?}"), |now| now.get(MACHINE, "a").is_some_and(says));
    rig.get(MACHINE, "a")
}

/// A ready pod on `a`, under a budget that allows nothing.
fn protected_pod(rig: &Rig, name: &str) {
    rig.bring_up(pod(name, "a"));
    rig.create(budget(name, "minAvailable", 1));
    rig.until("the budget counts its pod", |_| rig.get(BUDGET, name).count("/status/currentHealthy") == 1);
}

/// Attaches a volume to `a`, and returns the `volumes` of a pod that uses it.
fn attach(rig: &Rig, name: &str) -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name});
    rig.create(manifest(CLAIM, name).with("spec", claim));
    let attachment =
        json!({"attacher": "disks.example.com", "nodeName": "a", "source": {"persistentVolumeName": name}});
    rig.create(manifest(ATTACHMENT, name).with("spec", attachment));
    json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}])
}

/// The provider's eviction requests for pods whose name starts so: when each came, and its answer.
fn evictions(rig: &Rig, name: &str) -> Vec<(Timestamp, usize)> {
    let requests = rig.target().audit("provider").into_iter();
    requests
        .filter(|it| {
            it["objectRef"]["subresource"] == "eviction" && it.text("/objectRef/name").starts_with(name)
        })
        .map(|it| (it.text("/requestReceivedTimestamp").parse().unwrap(), it.count("/responseStatus/code")))
        .collect()
}

#[test]
fn a_budget_paces_the_drain_and_is_never_passed() {
    let (rig, _provider) = start(&[]);
    rig.bring_up(workload("web", 4));
    rig.create(budget("web", "minAvailable", 3));
    rig.until("the budget counts its pods", |_| {
        rig.get(BUDGET, "web").count("/status/disruptionsAllowed") == 1
    });
    let before = rig.moment();
    rig.delete(MACHINE, "a");
    rig.until("one pod has left", |now| now.pods_on("a").len() == 3);
    let waiting = until_it_says(&rig, &["Budget default/web holds pod default/web-"]);
    assert_eq!(waiting.text("/status/lastOperation/state"), "Processing");

    rig.bring_up(machine("b", "small"));
    until_gone(&rig, "a");
    let history = rig.since(&before);
    history.assert_always("3 pods are ready", |now| now.ready_pods() >= 3);
    assert!(history.before_first(Change::evicts).get(NODE, "a").unwrap().is_cordoned());
    assert_eq!(evictions(&rig, "web").iter().filter(|(_, code)| *code == 201).count(), 4);
}

#[test]
fn a_drain_resumes_after_a_crash_and_only_the_label_forces_it() {
    let (rig, provider) = start(&[]);
    protected_pod(&rig, "db");
    rig.delete(MACHINE, "a");
    let waiting = until_it_says(&rig, &["Budget default/db holds pod default/db"]);
    provider.kill();

    let _provider = rig.provider(&[]);
    let_the_provider_work(&rig);
    assert_eq!(rig.get(MACHINE, "a"), waiting, "the drain keeps its start, and writes nothing new");
    assert!(rig.get(POD, "db").is_ready());

    rig.patch(MACHINE, "a", field("metadata.labels", json!({keys::FORCE_DELETION: "True"})));
    until_gone(&rig, "a");
    assert!(rig.now().pods_on("a").is_empty());
    assert!(rig.until_event("a", "DrainForced").contains("default/db"));
}

#[test]
fn a_class_can_ask_for_evictions_at_a_fixed_interval() {
    let (rig, _provider) = start(&[]);
    rig.patch(CLASS, "small", field("providerSpec.evictionRetryInterval", "200ms"));
    protected_pod(&rig, "db");
    rig.delete(MACHINE, "a");
    rig.until("it has asked three times", |_| evictions(&rig, "db").len() >= 3);
    for pair in evictions(&rig, "db").windows(2) {
        assert_eq!(pair[0].1, 429);
        assert!(pair[1].0.duration_since(pair[0].0) >= SignedDuration::from_millis(200));
    }
    rig.delete(BUDGET, "db");
    until_gone(&rig, "a");
}

#[test]
fn a_pod_that_keeps_coming_back_does_not_hold_the_machine() {
    let (rig, _provider) = start(&[]);
    let sticky =
        workload("sticky", 1).with("spec.template.spec.tolerations", json!([{"operator": "Exists"}]));
    rig.bring_up(sticky);
    rig.bring_up(workload("pinned", 1).with("spec.template.spec.nodeName", "a"));
    // This keeps the drain open for as long as the pods take to come back.
    protected_pod(&rig, "db");
    let original = rig.now().pods_of("sticky")[0].name().to_owned();
    rig.delete(MACHINE, "a");
    rig.until("both are back", |now| {
        now.get(POD, &original).is_none() && now.runs("sticky", 1) && now.runs("pinned", 1)
    });
    let_the_provider_work(&rig);
    let returned = rig.now().pods_of("sticky")[0].name().to_owned();
    rig.delete(BUDGET, "db");
    until_gone(&rig, "a");

    rig.until("an event names the pod", |_| {
        rig.events("a", "PodKeepsReturning").concat().contains(&returned)
    });
    for app in ["sticky", "pinned"] {
        assert!((1..=2).contains(&evictions(&rig, app).len()), "{app}");
    }
}

#[test]
fn two_budgets_on_one_pod_are_named_and_hold_only_that_pod() {
    let (rig, _provider) = start(&[]);
    rig.bring_up(machine("b", "small"));
    rig.bring_up(pod("shared", "a"));
    rig.bring_up(pod("free", "a"));
    rig.bring_up(pod("elsewhere", "b"));
    for name in ["one", "two"] {
        rig.create(budget("shared", "minAvailable", 0).with("metadata.name", name));
    }
    rig.delete(MACHINE, "a");
    rig.delete(MACHINE, "b");
    until_it_says(&rig, &["default/one, default/two", "default/shared"]);
    rig.until("the other pods and machine go", |now| {
        now.names(POD) == ["shared"] && now.names(MACHINE) == ["a"]
    });

    rig.until("it has asked four times", |_| evictions(&rig, "shared").len() >= 4);
    let asked = evictions(&rig, "shared");
    assert!(asked.iter().all(|(_, code)| *code == 500), "{asked:?}");
    assert!(asked[3].0.duration_since(asked[2].0) >= SignedDuration::from_secs(1), "{asked:?}");
    rig.delete(BUDGET, "two");
    until_gone(&rig, "a");
}

#[test]
fn an_unreachable_node_goes_without_waiting_for_grace_or_volumes_but_keeps_to_budgets() {
    let (rig, provider) = start(&["--unreachable-timeout=1s", "--volume-detach-timeout=1h"]);
    let slow = pod("slow", "a").with("spec.terminationGracePeriodSeconds", 3600);
    rig.bring_up(slow.with("spec.volumes", attach(&rig, "disk")));
    attach(&rig, "unused");
    protected_pod(&rig, "db");
    set_ready(&rig, "a", "Unknown");
    rig.delete(MACHINE, "a");
    until_it_says(&rig, &["Budget default/db"]);
    rig.until("the other pod is evicted", |now| now.get(POD, "slow").unwrap().is_deleting());
    assert_eq!(rig.get(POD, "slow")["metadata"]["deletionGracePeriodSeconds"], 3600);
    assert!(!rig.get(POD, "db").is_deleting());

    rig.delete(BUDGET, "db");
    until_gone(&rig, "a");
    for pod in ["slow", "db"] {
        assert_eq!(provider.log().matches(&format!("Skipped pod default/{pod}")).count(), 1);
    }
}

#[test]
fn a_pod_that_never_goes_is_named_and_waited_for_until_the_drain_timeout() {
    let (rig, provider) = start(&["--unreachable-timeout=0s"]);
    rig.bring_up(pod("held", "a").with("metadata.finalizers", json!(["example.com/keep"])));
    rig.delete(MACHINE, "a");
    until_it_says(&rig, &["Pod default/held", "finalizer example.com/keep"]);
    let_the_provider_work(&rig);
    provider.kill();

    // The drain began an hour ago, as far as the cluster can tell the next process.
    let started = Timestamp::now() - SignedDuration::from_hours(1);
    let notes = json!({"joined": true, "drain": {"started": started}}).to_string();
    rig.patch(MACHINE, "a/status", field("status.lastKnownState", notes));
    rig.patch(MACHINE, "a", field("spec.drainTimeout", "1h0m1s"));
    let _provider = rig.provider(&[]);
    until_gone(&rig, "a");
    assert!(rig.until_event("a", "DrainForced").contains("drainTimeout"));
    assert_eq!(rig.get(POD, "held")["metadata"]["finalizers"], json!(["example.com/keep"]));
}

#[test]
fn pods_that_belong_to_the_node_are_not_evicted_and_hold_nothing_up() {
    let (rig, _provider) = start(&[]);
    rig.bring_up(daemon_set("agent"));
    rig.bring_up(daemon_set("crashing"));
    rig.bring_up(pod("mirror", "a").with("metadata.annotations", json!({keys::MIRROR_POD: "x"})));
    rig.bring_up(pod("done", "a").with("metadata.finalizers", json!(["example.com/keep"])));
    rig.patch(POD, "done/status", field("status.phase", "Succeeded"));
    rig.bring_up(pod("plain", "a"));

    rig.delete(MACHINE, "a");
    rig.until("the machine goes while a DaemonSet's pod keeps failing", |now| {
        for pod in now.pods_of("crashing") {
            let path = format!("{}/{}/status", POD.path(), pod.name());
            // The pod may be gone already.
            rig.api(POD).send("PATCH", &path, &field("status.phase", "Failed")).ok();
        }
        now.get(MACHINE, "a").is_none()
    });
    assert_eq!((evictions(&rig, "").len(), evictions(&rig, "plain").len()), (1, 1));
}

#[test]
fn the_machine_waits_for_the_volumes_of_drained_pods_alone() {
    let (rig, _provider) = start(&["--volume-detach-timeout=1h"]);
    rig.bring_up(pod("db", "a").with("spec.volumes", attach(&rig, "data")));
    // With no volume controller the scheduler would not bind its pod.
    let placed = json!({"nodeName": "a", "volumes": attach(&rig, "logs")});
    rig.bring_up(daemon_set("agent").with("spec.template.spec", placed));

    rig.delete(MACHINE, "a");
    until_it_says(&rig, &["Waiting for volume data to detach"]);
    let_the_provider_work(&rig);
    assert!(rig.now().get(NODE, "a").is_some() && rig.now().runs("db", 0));
    rig.delete(ATTACHMENT, "data");
    until_gone(&rig, "a");
    assert!(rig.events("a", "VolumeNotDetached").is_empty());
}

#[test]
fn a_detach_that_never_comes_ends_at_its_own_timeout() {
    let (rig, _provider) = start(&["--volume-detach-timeout=500ms"]);
    rig.bring_up(pod("db", "a").with("spec.volumes", attach(&rig, "data")));
    rig.delete(MACHINE, "a");
    until_gone(&rig, "a");
    assert!(rig.until_event("a", "VolumeNotDetached").contains("volume data"));
}

#[test]
fn a_policy_overrides_the_flags_and_gives_way_to_the_machines_own_timeout() {
    let (rig, provider) = start(&["--unreachable-timeout=1h", "--volume-detach-timeout=1h"]);
    let drain_under = |rules: Value| {
        rig.annotate(MACHINE, "a", keys::DRAIN_RULES, rules.to_string());
        rig.delete(MACHINE, "a");
        until_gone(&rig, "a");
    };
    rig.bring_up(pod("files", "a").with("spec.volumes", attach(&rig, "data")));
    rig.patch(MACHINE, "a", field("spec.drainTimeout", "1h"));
    drain_under(json!({"drainTimeout": "0s", "volumeDetachTimeout": "500ms"}));
    assert!(rig.until_event("a", "VolumeNotDetached").contains("volume data"));
    assert_eq!(evictions(&rig, "files").len(), 1, "a forced drain would have deleted it");

    rig.bring_up(machine("a", "small"));
    protected_pod(&rig, "db");
    drain_under(json!({"drainTimeout": "500ms"}));
    assert!(rig.until_event("a", "DrainForced").contains("default/db"));

    rig.bring_up(machine("a", "small"));
    rig.bring_up(pod("slow", "a").with("spec.terminationGracePeriodSeconds", 3600));
    set_ready(&rig, "a", "Unknown");
    drain_under(json!({"unreachableTimeout": "1s"}));
    assert!(provider.log().contains("Skipped pod default/slow"));
}

#[test]
fn a_pod_that_is_slow_to_stop_gets_its_grace_period_and_no_more() {
    let (rig, _provider) = start(&[]);
    rig.patch(CLASS, "small", field("providerSpec.podStopTime", "1h"));
    rig.bring_up(pod("brief", "a").with("spec.terminationGracePeriodSeconds", 1));
    rig.bring_up(pod("long", "a").with("spec.terminationGracePeriodSeconds", 3600));
    rig.delete(MACHINE, "a");
    rig.until("the short grace period is over", |now| now.names(POD) == ["long"]);
    until_it_says(&rig, &["Pod default/long is still stopping"]);
    rig.patch(CLASS, "small", field("providerSpec.podStopTime", "0s"));
    until_gone(&rig, "a");
}
