//! The Helm chart. No kubelet runs here, so a test starts a pod's process itself, with the pod's arguments
//! and its service account's token. `hack/test-install` runs the pods for real.

use std::fs;
use std::process::Command;

use landfall::api::{crd, keys};

use crate::rig::*;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/landfall");
const SIMULATED: &str = "providers.simulated.enabled=true";
pub const HOSTS: &str = "providers.hosts.enabled=true";
const SIDECAR: &str = "providers.sidecar.enabled=true,providers.sidecar.image=example.com/provider:1";

/// For the release `landfall` in the namespace `default`.
fn helm(verb: &str, settings: &[&str]) -> Command {
    let mut helm = tool("helm");
    helm.args([
        verb,
        "landfall",
        CHART,
        "--namespace=default",
        "--set=image.repository=example.com/landfall",
    ]);
    helm.args(settings.iter().map(|setting| format!("--set={setting}")));
    helm
}

fn parse(yaml: &str) -> Vec<Object> {
    serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter().map(Object::from).collect()
}

pub fn render(kind: &str, settings: &[&str]) -> Vec<Object> {
    let all = parse(&output_of(&mut helm("template", settings)));
    all.into_iter().filter(|object| object["kind"] == kind).collect()
}

/// The rig's CRDs stand for those of a cluster that already has them.
pub fn install(rig: &Rig, settings: &[&str]) {
    output_of(rig.control.as_admin(&mut helm("install", &[&["crds.enabled=false"], settings].concat())));
}

pub fn apply(plane: &ControlPlane, yaml: &str) {
    let file = plane.folder.join("apply.yaml");
    fs::write(&file, yaml).unwrap();
    plane.kubectl(&["apply", "--filename", file.to_str().unwrap()]);
}

fn user(account: &str) -> String {
    format!("system:serviceaccount:default:{account}")
}

/// Runs the container of a Deployment or a Job, with the tokens of its service account in both clusters.
fn run(rig: &Rig, owner: &Object) -> Process {
    let pod = Object::from(owner["spec"]["template"]["spec"].clone());
    let account = pod.text("/serviceAccountName");
    let [control, target] = [&rig.control, rig.target()].map(|plane| {
        plane
            .write_kubeconfig(account, json!({"token": plane.kubectl(&["create", "token", account]).trim()}));
        plane.kubeconfig(account)
    });
    let arguments = Vec::from_iter(pod.items("/containers/0/args").iter().map(|word| {
        let word = word.as_str().unwrap();
        word.replace("inClusterConfig", &control).replace("/var/run/target/kubeconfig", &target)
    }));
    let mut words = vec![LANDFALL];
    words.extend(arguments.iter().map(String::as_str));
    if !pod.items("/containers/0/ports").is_empty() {
        words.extend(["--address=127.0.0.1", "--port=0"]);
    }
    rig.spawn(account, &words, &control, None)
}

pub fn run_installed(rig: &Rig, deployment: &str) -> Process {
    run(rig, &parse(&rig.kubectl(&["get", "deployment", deployment, "--output=yaml"]))[0])
}

#[track_caller]
pub fn assert_never_denied(rig: &Rig, account: &str) {
    for plane in [&rig.control, rig.target()] {
        let audit = plane.audit(&user(account));
        let denied = Vec::from_iter(audit.iter().filter(|entry| entry["responseStatus"]["code"] == 403));
        assert!(!audit.is_empty() && denied.is_empty(), "{account} was denied {denied:?}");
    }
}

/// Rolls a pool with the installed controller and provider.
fn roll_under_the_charts_roles(rig: &Rig) -> [Process; 2] {
    let processes = ["landfall", "landfall-simulated"].map(|name| run_installed(rig, name));
    rig.create(class("a"));
    rig.create(class("b").setting("bootTime", "1s"));
    rig.bring_up(pool("web", "a", 3));
    let tolerations = json!([{"key": keys::SIMULATED, "operator": "Exists"}]);
    for (app, replicas) in [("shop", 6), ("solo", 1)] {
        rig.bring_up(workload(app, replicas).with("spec.template.spec.tolerations", tolerations.clone()));
    }
    rig.create(budget("shop", "maxUnavailable", 2));
    rig.guard("web");
    rig.patch(POOL, "web", field("spec.revisionHistoryLimit", 0));
    rig.roll("web", "b");
    rig.until_at_rest("web", "b");
    rig.create(machine_set("ancient", "a", 0).with("metadata.labels.name", "web"));
    rig.until("the oldest set is pruned", |now| now.get(SET, "ancient").is_none());
    rig.until_event("web", "RolloutComplete");
    processes
}

#[test]
fn the_chart_is_in_step_with_the_crate() {
    let file = fs::read_to_string(format!("{CHART}/files/crds.yaml")).unwrap();
    let advice = "run: cargo run -- crds >charts/landfall/files/crds.yaml";
    assert!(file == output_of(Command::new(LANDFALL).arg("crds")), "{advice}");
    let chart = &parse(&fs::read_to_string(format!("{CHART}/Chart.yaml")).unwrap())[0];
    assert_eq!([chart.text("/version"), chart.text("/appVersion")], [env!("CARGO_PKG_VERSION"); 2]);

    for deployment in render("Deployment", &[SIMULATED, HOSTS, SIDECAR]) {
        let tolerated = deployment.items("/spec/template/spec/tolerations").iter().map(|it| &it["key"]);
        assert_eq!(Vec::from_iter(tolerated), [keys::PREFER_NO_SCHEDULE, keys::FENCE]);
    }
}

#[test]
fn gardeners_crds_can_be_left_out() {
    let specs = |settings| {
        Vec::from_iter(render("CustomResourceDefinition", settings).iter().map(|it| it["spec"].clone()))
    };
    let mut all = Vec::from_iter(crd::all().iter().map(|it| it["spec"].clone()));
    assert_eq!(specs(&[]), all);
    all.retain(|spec| spec["group"] != "machine.sapcloud.io");
    assert_eq!(specs(&["crds.gardener=false"]), all);
    assert!(specs(&["crds.enabled=false"]).is_empty());
}

#[test]
fn no_role_may_create_a_job_unless_hosts_are_asked_for() {
    let allow_jobs = |kind, settings| {
        let roles =
            render(kind, settings).into_iter().filter(|role| role["rules"].to_string().contains("jobs"));
        Vec::from_iter(roles.map(|role| role.text("/metadata/namespace").to_owned()))
    };
    assert!(allow_jobs("Role", &[SIMULATED]).is_empty() && allow_jobs("ClusterRole", &[HOSTS]).is_empty());
    assert_eq!(allow_jobs("Role", &[HOSTS]), ["kube-system"]);
}

#[test]
fn a_bad_value_is_refused_by_name() {
    for (setting, named) in [
        ("image.repository=", "repository"),
        ("controller.steering=hard", "steering"),
        ("controller.replicaCount=3", "replicaCount"),
        ("providers.sidecar.enabled=true", "image"),
        ("providers.hosts.jobNamespace=", "jobNamespace"),
        ("monitoring.prometheusRule.alerts.LandfallNoLeader.for=soon", "LandfallNoLeader"),
        ("controller.targetKubeconfigSecret=target", "providers.simulated.targetKubeconfigSecret"),
    ] {
        let output = helm("template", &[SIMULATED, setting]).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains(named), "{setting}: {error}");
    }
}

#[test]
fn its_pods_are_restricted_and_an_uninstall_keeps_every_machine() {
    let rig = Rig::start();
    rig.kubectl(&["label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"]);
    let settings = [SIMULATED, SIDECAR, "monitoring.dashboard.enabled=true"];
    output_of(
        rig.control.as_admin(helm("install", &settings).args(["--take-ownership", "--force-conflicts"])),
    );
    rig.create(Value::clone(&render("Job", &settings)[0]));
    rig.until("every pod is admitted", |now| now.all(POD).count() == 2 + 1 + 2 + 1);
    let unrestricted = rig.control.api.send("POST", &POD.path(), &pod("root", ""));
    assert!(unrestricted.unwrap_err().to_string().contains("PodSecurity"));

    let has_secrets = |account: &str, verb: &str, namespace: &str| {
        rig.control.allows(json!({
            "user": user(account),
            "resourceAttributes": {"verb": verb, "resource": "secrets", "namespace": namespace},
        }))
    };
    for namespace in ["default", "kube-system"] {
        assert!(has_secrets("landfall-sidecar", "get", namespace));
        assert!(!["get", "list", "watch"].iter().any(|verb| has_secrets("landfall", verb, namespace)));
    }
    assert!(!has_secrets("landfall-sidecar", "get", "kube-public"));
    let patch_pods = json!({"verb": "patch", "resource": "pods", "namespace": "default"});
    assert!(!rig.control.allows(json!({"user": user("landfall"), "resourceAttributes": patch_pods})));

    rig.create(machine("solo", "a"));
    output_of(rig.control.as_admin(tool("helm").args(["uninstall", "landfall", "--no-hooks"])));
    assert!(!rig.get(MACHINE, "solo").is_deleting());
    for crd in crd::all() {
        assert!(!rig.get(Kind::of(&crd), crd["metadata"]["name"].as_str().unwrap()).is_deleting());
    }
}

#[test]
fn its_roles_are_enough_for_a_rollout_and_for_the_release_after_it() {
    let rig = Rig::start();
    install(&rig, &[SIMULATED, "controller.allowReplaceFirst=true"]);
    rig.create(manifest(POLICY, "default").with("spec", json!({"steering": "Fence", "replaceFirst": true})));
    let [controller, _provider] = roll_under_the_charts_roles(&rig);
    let requests = rig.control.requests(&user("landfall"));
    assert!(["watch daemonsets", "patch pods"].iter().all(|it| requests.contains_key(*it)), "{requests:?}");

    rig.patch(CLASS, "a", field("providerSpec.neverJoins", true));
    rig.roll("web", "a");
    rig.until("the nodes are tainted", |now| now.all(NODE).all(Object::has_soft_taint));
    controller.stop();
    apply(&rig.control, &output_of(rig.control.as_admin(tool("helm").args(["get", "hooks", "landfall"]))));
    assert!(run(&rig, &render("Job", &[])[0]).until_exit().success());

    assert!(rig.now().all(NODE).all(|node| !node.has_soft_taint()));
    for account in ["landfall", "landfall-simulated", "landfall-release"] {
        assert_never_denied(&rig, account);
    }
}

#[test]
fn the_target_can_be_another_cluster() {
    let rig = Rig::split();
    let secrets = "controller.targetKubeconfigSecret=one,providers.simulated.targetKubeconfigSecret=other";
    install(&rig, &[SIMULATED, secrets]);
    assert!(render("ClusterRole", &[SIMULATED, secrets]).is_empty());
    let access = ["--show-only=templates/service-accounts.yaml", "--show-only=templates/rbac-target.yaml"];
    apply(rig.target(), &output_of(helm("template", &[SIMULATED]).args(access)));

    let _processes = roll_under_the_charts_roles(&rig);

    assert_never_denied(&rig, "landfall");
    assert_never_denied(&rig, "landfall-simulated");
}
