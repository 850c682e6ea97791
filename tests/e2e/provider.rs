//! The simulated provider on its own: machines are made directly, with no controller.

use landfall::api::keys;

use crate::rig::*;

pub fn description(machine: &Object) -> &str {
    machine.text("/status/lastOperation/description")
}

#[track_caller]
pub fn until_gone(rig: &Rig, name: &str) -> State {
    rig.until(&format!("{name} is gone"), |now| now.get(MACHINE, name).is_none())
}

#[track_caller]
fn until_phase(rig: &Rig, name: &str, phase: &str) -> Object {
    let holds = |now: &State| now.get(MACHINE, name).is_some_and(|machine| machine.phase() == phase);
    rig.until(&format!("{name} is {phase}"), holds).get(MACHINE, name).unwrap().clone()
}

pub fn set_ready(rig: &Rig, node: &str, status: &str) {
    let ready = json!([{"type": "Ready", "status": status}]);
    rig.patch(NODE, &format!("{node}/status"), field("status.conditions", ready));
}

/// Takes a fresh machine through its whole life, so the provider has had its turn at all that came before.
pub fn let_the_provider_work(rig: &Rig) {
    let name = format!("passing-{}", fastrand::u32(..));
    rig.create(class(&name));
    rig.bring_up(machine(&name, &name).with("spec.nodeTemplate.spec.taints", json!([taint("passing")])));
    rig.delete(MACHINE, &name);
    until_gone(rig, &name);
}

fn taint(key: &str) -> Value {
    json!({"key": key, "effect": "NoSchedule"})
}

fn phases(history: &History, name: &str) -> Vec<String> {
    let versions = history.all(|change| change.kind == MACHINE && change.object.name() == name);
    let mut phases: Vec<_> = versions.iter().map(|machine| machine.phase().to_owned()).collect();
    phases.dedup();
    phases
}

#[test]
fn a_machine_becomes_a_node_runs_pods_and_goes_in_another_cluster() {
    let rig = Rig::split();
    let provider = rig.run("provider", &[LANDFALL, "provider", "simulated"]);
    let start = rig.moment();
    rig.create(class("small").setting("cpu", 2).setting("pods", 20).setting("zone", "west"));
    rig.bring_up(machine("a", "small"));

    let (made, node) = (rig.get(MACHINE, "a"), rig.get(NODE, "a"));
    assert_eq!(made["metadata"]["finalizers"], json!([keys::FINALIZER]));
    assert_eq!((made.label("node"), made.annotation(keys::PRIORITY)), (Some("a"), Some("3")));
    assert_eq!(made["spec"]["providerID"], "simulated://default/a");
    assert!(made.is_ready(), "the node's conditions are copied");
    assert_eq!(node["spec"], json!({"providerID": "simulated://default/a"}));
    assert_eq!(node["status"]["allocatable"], json!({"cpu": "2", "memory": "16Gi", "pods": "20"}));
    assert_eq!(
        node["metadata"]["labels"],
        json!({"kubernetes.io/hostname": "a", "topology.kubernetes.io/zone": "west", keys::SIMULATED_CLASS: "small"})
    );

    rig.bring_up(workload("web", 2));
    assert_eq!(rig.now().pods_of("web")[0]["status"]["containerStatuses"][0]["ready"], true);
    rig.scale(WORKLOAD, "web", 1);
    rig.until("a deleted pod is finished", |now| now.runs("web", 1));

    rig.delete(CLASS, "small");
    rig.delete(MACHINE, "a");
    until_gone(&rig, "a");
    assert!(rig.now().get(NODE, "a").is_none());
    let history = rig.since(&start);
    assert_eq!(phases(&history, "a"), ["", "Pending", "Running", "Terminating"]);
    let before = history.before_first(|change| change.deletes(NODE));
    assert!(before.get(NODE, "a").unwrap().is_cordoned() && before.pods_on("a").is_empty());
    assert_ne!(rig.get(LEASE, "landfall-simulated").text("/spec/holderIdentity"), "");
    provider.stop();
}

#[test]
fn with_no_target_cluster_a_machine_is_available_and_has_no_node() {
    let rig = Rig::start();
    let control = format!("--control-kubeconfig={}", rig.control.kubeconfig("provider"));
    let _provider = rig.provider(&["--target-kubeconfig=none", &control]);
    rig.create(class("small"));
    rig.create(machine("a", "small"));
    assert_eq!(until_phase(&rig, "a", "Available").label("node"), None);
    rig.delete(MACHINE, "a");
    until_gone(&rig, "a");
    assert!(rig.control.requests("provider").keys().all(|request| request.contains(" machine")));
}

#[test]
fn a_node_follows_its_template_and_keeps_what_others_put_on_it() {
    let rig = Rig::start();
    let _provider = rig.provider(&[]);
    rig.create(class("small"));
    let template = json!({
        "metadata": {"labels": {"tier": "1", "old": "x"}, "annotations": {"note": "x"}},
        "spec": {"taints": [taint("old"), taint("start-up")]},
    });
    rig.bring_up(machine("a", "small").with("spec.nodeTemplate", template));
    assert_eq!(rig.get(NODE, "a")["spec"]["taints"], json!([taint("old"), taint("start-up")]));

    let theirs =
        json!({"metadata": {"labels": {"theirs": "x"}}, "spec": {"taints": [taint("old"), taint("theirs")]}});
    rig.patch(NODE, "a", theirs);
    let edit = json!({
        "metadata": {"labels": {"tier": "2", "old": null}, "annotations": null},
        "spec": {"taints": [taint("start-up"), taint("new")]},
    });
    rig.patch(MACHINE, "a", field("spec.nodeTemplate", edit));
    rig.until("the node has the new template", |now| now.get(NODE, "a").unwrap().has_taint("new"));
    let node = rig.get(NODE, "a");
    assert_eq!(node["spec"]["taints"], json!([taint("theirs"), taint("new")]));
    assert_eq!(["tier", "old", "theirs"].map(|key| node.label(key)), [Some("2"), None, Some("x")]);
    assert_eq!(node.annotation("note"), None);

    rig.patch(MACHINE, "a", field("spec.nodeTemplate.metadata.labels.tier", "not a label"));
    assert!(rig.until_event("a", "WriteFailed").contains("not a label"));
}

#[test]
fn a_bad_class_or_machine_names_its_field_until_it_is_mended() {
    let rig = Rig::start();
    let _provider = rig.provider(&[]);
    rig.create(class("small").setting("bootTime", "soon"));
    rig.create(machine("a", "small"));
    let stuck = until_phase(&rig, "a", "CrashLoopBackOff");
    assert!(description(&stuck).contains(r#"providerSpec.bootTime: "soon""#), "{stuck:?}");

    rig.patch(CLASS, "small", field("providerSpec.bootTime", "0s"));
    assert_eq!(until_phase(&rig, "a", "Running").text("/status/lastOperation/errorCode"), "");

    rig.create(machine("b", "small").with("spec.drainTimeout", "2 hours"));
    assert!(description(&until_phase(&rig, "b", "CrashLoopBackOff")).contains("spec.drainTimeout"));
}

#[test]
fn faults_keep_a_machine_from_joining_and_pods_from_becoming_ready() {
    let rig = Rig::start();
    let _provider = rig.provider(&[]);
    let start = rig.moment();
    rig.create(class("lost").setting("neverJoins", true).setting("bootTime", "0s"));
    rig.create(machine("a", "lost"));
    until_phase(&rig, "a", "Pending");
    rig.patch(MACHINE, "a", field("spec.creationTimeout", "1s"));
    until_phase(&rig, "a", "Failed");
    rig.delete(MACHINE, "a");
    until_gone(&rig, "a");
    assert_eq!(rig.since(&start).count(|change| change.creates(NODE)), 0);

    rig.create(class("sick").setting("podsNeverReady", true));
    rig.bring_up(machine("b", "sick"));
    rig.create(pod("app", "b"));
    rig.create(pod("broken", "b").with("metadata.labels", json!({keys::SIMULATED_UNREADY: ""})));
    let runs = |pod: &Object| pod["status"]["phase"] == "Running";
    rig.until("the pods run", |now| now.all(POD).filter(|pod| runs(pod)).count() == 2);
    assert_eq!(rig.since(&start).count(|change| change.makes(POD, Object::is_ready)), 0);
    rig.patch(CLASS, "sick", field("providerSpec.podsNeverReady", false));
    rig.until("the pod recovers", |now| now.runs("app", 1));
    let_the_provider_work(&rig);
    assert!(!rig.get(POD, "broken").is_ready());
}

#[test]
fn a_quota_counts_dying_machines_and_frees_up() {
    let rig = Rig::start();
    let start = rig.moment();
    rig.create(class("small").setting("quota", 2).setting("deleteTime", "500ms"));
    for name in ["a", "b", "c", "d"] {
        rig.create(machine(name, "small"));
    }
    let _provider = rig.provider(&[]);
    let refused = until_phase(&rig, "d", "CrashLoopBackOff");
    assert_eq!(refused.text("/status/lastOperation/state"), "Failed");
    assert_eq!(refused.text("/status/lastOperation/errorCode"), "ResourceExhausted");

    until_phase(&rig, "a", "Running");
    rig.delete(MACHINE, "a");
    until_phase(&rig, "c", "Running");
    let vms = |state: &State| state.all(MACHINE).filter(|it| !it["spec"]["providerID"].is_null()).count();
    assert_eq!(rig.since(&start).peak(vms), 2);
    assert_eq!(rig.get(MACHINE, "d"), refused, "waiting writes nothing");

    rig.patch(CLASS, "small", field("providerSpec.quota", 3));
    until_phase(&rig, "d", "Running");
}

#[test]
fn a_silent_node_runs_nothing_and_a_pool_fails_one_machine_at_a_time() {
    let rig = Rig::start();
    let _provider = rig.provider(&[]);
    rig.create(class("small"));
    for name in ["a", "b"] {
        rig.bring_up(machine(name, "small").with("metadata.labels.name", "pool"));
    }
    rig.bring_up(pod("old", "a"));
    set_ready(&rig, "a", "Unknown");
    until_phase(&rig, "a", "Unknown");
    rig.create(pod("new", "a"));
    rig.delete(POD, "old");
    let_the_provider_work(&rig);
    assert!(rig.get(POD, "old").is_deleting() && !rig.get(POD, "new").is_ready());

    set_ready(&rig, "a", "True");
    until_phase(&rig, "a", "Running");
    rig.until("the kubelet catches up", |now| now.runs("new", 1) && now.runs("old", 0));

    for name in ["a", "b"] {
        set_ready(&rig, name, "False");
        until_phase(&rig, name, "Unknown");
        rig.patch(MACHINE, name, field("spec.healthTimeout", "1ms"));
    }
    until_phase(&rig, "a", "Failed");
    let_the_provider_work(&rig);
    assert_eq!(rig.get(MACHINE, "b").phase(), "Unknown");
    rig.delete(NODE, "a");
    until_gone(&rig, "a");
    until_phase(&rig, "b", "Failed");
}

#[test]
fn it_touches_nothing_of_anyone_elses_and_at_rest_changes_nothing() {
    let rig = Rig::start();
    rig.create(class("small"));
    let size = json!({"capacity": {"memory": 1u64 << 34}, "instanceType": "m5", "region": "r", "zone": "z"});
    rig.create(class("cloud").with("provider", "aws").with("nodeTemplate", size));
    let theirs = [
        machine("cloud", "cloud").with("metadata.finalizers", json!([keys::FINALIZER])),
        machine("classless", "missing"),
        machine("moved", "small").with("spec.providerID", "aws:///i-1"),
        manifest(NODE, "taken"),
        pod("starting", "taken"),
        pod("stopping", "taken"),
    ];
    theirs.iter().for_each(|manifest| drop(rig.create(manifest.clone())));
    rig.delete(MACHINE, "cloud");
    rig.delete(POD, "stopping");
    let read = || theirs.each_ref().map(|it| rig.get(Kind::of(it), it["metadata"]["name"].as_str().unwrap()));
    let before = read();

    let _provider = rig.provider(&[]);
    rig.create(machine("taken", "small"));
    let refused = until_phase(&rig, "taken", "CrashLoopBackOff");
    assert_eq!(
        (refused.text("/status/lastOperation/errorCode"), refused.label("node")),
        ("AlreadyExists", None)
    );
    rig.delete(MACHINE, "taken");
    until_gone(&rig, "taken");
    rig.bring_up(machine("a", "small"));
    rig.bring_up(pod("ours", "a"));
    let rest = rig.moment();
    let_the_provider_work(&rig);
    assert_eq!(read(), before);
    assert_eq!(rig.since(&rest).count(|change| !change.object.name().starts_with("passing")), 0);
}

#[test]
fn beside_a_real_kubelet_its_nodes_repel_workloads_and_send_heartbeats() {
    let rig = Rig::start();
    let _provider = rig.provider(&[]);
    rig.create(class("small"));
    rig.bring_up(machine("early", "small"));
    rig.create(manifest(NODE, "real").with("status.nodeInfo.kubeletVersion", "v1.34.0"));
    rig.until("the node is tainted", |now| now.get(NODE, "early").unwrap().has_taint(keys::SIMULATED));
    let start = rig.moment();
    rig.bring_up(machine("late", "small"));
    assert!(rig.since(&start).all(|change| change.creates(NODE))[0].has_taint(keys::SIMULATED));
    let lease = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/late";
    rig.until("a heartbeat comes", |_| rig.control.api.send("GET", lease, &Value::Null).is_ok());

    let missed = json!([{"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}]);
    rig.patch(NODE, "late/status", field("status.conditions", missed));
    rig.until("the node is back after missed heartbeats", |_| rig.get(NODE, "late").is_ready());
}

#[test]
fn it_plays_the_sidecar_and_the_agent_in_an_update_in_place() {
    let rig = Rig::start();
    let _provider = rig.provider(&[]);
    rig.create(class("old"));
    rig.create(class("new").setting("updateTime", "100ms").setting("updateFails", true));
    rig.bring_up(machine("a", "old"));
    rig.bring_up(pod("tenant", "a"));
    let label = |key: &str| rig.patch(NODE, "a", field("metadata.labels", json!({key: "true"})));
    let step =
        |node: &Object| node.condition(keys::IN_PLACE_CONDITION).map(|it| it.text("/reason").to_owned());
    let until_step =
        |reason| rig.until(reason, |now| step(now.get(MACHINE, "a").unwrap()).as_deref() == Some(reason));
    let start = rig.moment();

    label(keys::CANDIDATE_FOR_UPDATE);
    assert!(!until_step("CandidateForUpdate").get(NODE, "a").unwrap().is_cordoned());
    rig.annotate(NODE, "a", keys::UPDATE, r#"{"class": "new"}"#);
    label(keys::SELECTED_FOR_UPDATE);
    until_step("UpdateFailed");
    assert!(description(&until_phase(&rig, "a", "InPlaceUpdateFailed")).contains("updateFails"));

    rig.patch(CLASS, "new", field("providerSpec.updateFails", false));
    rig.patch(NODE, "a", field("metadata.labels", json!({keys::UPDATE_RESULT: null})));
    let_the_provider_work(&rig);
    assert_eq!(step(&rig.get(NODE, "a")).unwrap(), "UpdateFailed");
    set_ready(&rig, "a", "True");
    until_step("UpdateSuccessful");
    until_phase(&rig, "a", "Running");

    let (history, node) = (rig.since(&start), rig.get(NODE, "a"));
    assert_eq!(
        (node.class(), node.label(keys::UPDATE_RESULT), node.is_cordoned()),
        ("new", Some("successful"), true)
    );
    let mut steps = Vec::from_iter(
        history.all(|it| it.kind == NODE && it.object.name() == "a").into_iter().flat_map(step),
    );
    steps.dedup();
    let attempt = ["CandidateForUpdate", "SelectedForUpdate", "DrainSuccessful", "ReadyForUpdate"];
    assert_eq!(steps, [&attempt[..], &["UpdateFailed"], &attempt, &["UpdateSuccessful"]].concat());
    assert_eq!(
        phases(&history, "a"),
        [
            "Running",
            "InPlaceUpdating",
            "InPlaceUpdateFailed",
            "InPlaceUpdating",
            "InPlaceUpdateSuccessful",
            "Running"
        ]
    );
    let drained =
        history.before_first(|it| it.makes(NODE, |node| step(node).as_deref() == Some("DrainSuccessful")));
    assert!(drained.pods_on("a").is_empty());
}
