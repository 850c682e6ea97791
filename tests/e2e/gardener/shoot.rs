//! A seed and a shoot, with the controller started and confined as Gardener does it.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::rig::*;
use crate::stage::{HOLD, Stage};

const TARGET: &str = "secrets/gardener.cloud/shoot/generic-kubeconfig";
const ACCOUNT: &str = "secrets/kubernetes.io/serviceaccount";

/// Enters a mount namespace, whose /var/run is the folder `run` of the pod's working directory.
const AS_A_POD: [&str; 7] =
    ["unshare", "--map-root-user", "--mount", "sh", "-c", r#"mount --bind run /var/run && exec "$@""#, "sh"];

pub struct Shoot {
    pub stage: Stage,
    /// How often landfall has been started.
    starts: usize,
}

impl Deref for Shoot {
    type Target = Stage;

    fn deref(&self) -> &Stage {
        &self.stage
    }
}

impl Shoot {
    pub fn new() -> Self {
        Self::with(LANDFALL)
    }

    pub fn with(binary: &str) -> Self {
        let rig = Rig::split();
        grant_gardeners_roles(&rig);
        mount_credentials(&rig);
        let controller = run_pod(&rig, binary, None);
        Self { stage: Stage::around(rig, controller), starts: (binary == LANDFALL).into() }
    }

    pub fn stop(&mut self) {
        self.stage.controller.end_by("TERM");
    }

    pub fn start(&mut self) {
        self.start_with(LANDFALL, None);
    }

    pub fn start_with(&mut self, binary: &str, target: Option<&str>) {
        assert!(!self.stage.controller.is_running());
        self.stage.controller = run_pod(self, binary, target);
        self.starts += usize::from(binary == LANDFALL);
    }

    /// Deletes the pool's machine as soon as it has one that is up. It does not go until it is released.
    pub fn lose_machine(&self, pool: &str) {
        let find = |now: &State| {
            Some(now.machines_of(pool).into_iter().find(|it| it.is_available())?.name().to_owned())
        };
        let name = find(&self.until("a machine is up", |now| find(now).is_some())).unwrap();
        self.add_finalizer(MACHINE, &name, HOLD);
        self.delete(MACHINE, &name);
    }

    /// Each start may ask once for policies, which Gardener's role does not cover.
    #[track_caller]
    pub fn assert_only_policies_were_denied(&self) {
        let audit = [&self.control, self.target()].into_iter().flat_map(|plane| plane.audit("controller"));
        let denied = audit.filter(|entry| entry["responseStatus"]["code"] == 403);
        let denied: Vec<_> =
            denied.map(|it| [it.text("/verb"), it.text("/objectRef/resource")].join(" ")).collect();
        assert_eq!(denied, vec!["list rolloutpolicies"; self.starts]);
    }
}

/// The command of Gardener's container. Only the port differs, and that it is on loopback.
fn run_pod(rig: &Rig, binary: &str, target: Option<&str>) -> Process {
    let home = rig.control.folder.join("pod");
    let link = home.join("machine-controller-manager");
    _ = fs::remove_file(&link);
    symlink(binary, link).unwrap();

    let mut probe = Command::new(AS_A_POD[0]);
    probe.args(&AS_A_POD[1..]).args(["test", "-r", &format!("/var/run/{ACCOUNT}/token")]).current_dir(&home);
    let is_pod = probe.output().is_ok_and(|output| output.status.success());
    let (control, shoot) = match is_pod {
        true => ("inClusterConfig".into(), format!("/var/run/{TARGET}/kubeconfig")),
        false => (rig.control.kubeconfig("controller"), format!("run/{TARGET}/kubeconfig")),
    };
    if !is_pod {
        eprintln!("No mount namespace is allowed here, so both kubeconfigs are named by other paths.");
    }

    let port = free_port();
    let command = [
        "./machine-controller-manager",
        &format!("--control-kubeconfig={control}"),
        "--machine-safety-overshooting-period=1m",
        "--namespace=default",
        &format!("--port={port}"),
        "--safety-up=2",
        "--safety-down=1",
        &format!("--target-kubeconfig={}", target.unwrap_or(&shoot)),
        "--concurrent-syncs=30",
        "--kube-api-qps=150",
        "--kube-api-burst=200",
        "--v=3",
        "--address=127.0.0.1",
    ];
    let seed = read_kubeconfig(&rig.control);
    let seed_port = seed.text("/clusters/0/cluster/server").rsplit(':').next().unwrap();
    let seed_port = format!("KUBERNETES_SERVICE_PORT={seed_port}");
    let words: [&[&str]; 4] = [
        &["sh", "-c", r#"cd "$0" && exec "$@""#, home.to_str().unwrap()],
        if is_pod { &AS_A_POD[..] } else { &[] },
        &["env", "-i", "KUBERNETES_SERVICE_HOST=127.0.0.1", &seed_port],
        &command,
    ];
    rig.spawn("controller", &words.concat(), "", Some(port))
}

fn read_kubeconfig(plane: &ControlPlane) -> Object {
    serde_saphyr::from_str::<Value>(&fs::read_to_string(plane.kubeconfig("controller")).unwrap())
        .unwrap()
        .into()
}

/// The seed's service account, and a kubeconfig for the shoot whose token is in a file beside it.
fn mount_credentials(rig: &Rig) {
    let [account, target] = [ACCOUNT, TARGET].map(|path| rig.control.folder.join("pod/run").join(path));
    for (folder, plane) in [(&account, &rig.control), (&target, rig.target())] {
        fs::create_dir_all(folder).unwrap();
        fs::copy(plane.folder.join("controller.token"), folder.join("token")).unwrap();
    }
    fs::copy(rig.control.folder.join("apiserver.crt"), account.join("ca.crt")).unwrap();
    fs::write(account.join("namespace"), "default").unwrap();
    let mut kubeconfig = Value::clone(&read_kubeconfig(rig.target()));
    kubeconfig["users"][0]["user"] = json!({"tokenFile": target.join("token")});
    fs::write(target.join("kubeconfig"), kubeconfig.to_string()).unwrap();
}

/// Those of Gardener v1.150. The simulated provider keeps its own rights, since it also plays the kubelets.
fn grant_gardeners_roles(rig: &Rig) {
    let words = |text: &'static str| Vec::from_iter(text.split(' '));
    let rule = |groups, resources, verbs| json!({"apiGroups": words(groups), "resources": words(resources), "verbs": words(verbs)});
    let all = "create delete deletecollection get list patch update watch";
    let machine_kinds = "machineclasses machineclasses/status machinedeployments machinedeployments/status \
        machines machines/status machinesets machinesets/status";
    let seed = json!([
        rule("machine.sapcloud.io", machine_kinds, all),
        rule("", "secrets", all),
        rule("", "events", "create get list patch update"),
        rule("events.k8s.io", "events", "create get list patch update"),
        rule("coordination.k8s.io", "leases", "create"),
        rule("coordination.k8s.io", "leases", "get update watch")
            .with("resourceNames", ["machine-controller", LEASE_NAME]),
    ]);
    let core =
        "nodes nodes/status endpoints replicationcontrollers pods persistentvolumes persistentvolumeclaims";
    let shoot = json!([
        rule("", core, all),
        rule("", "pods/eviction", "create"),
        rule("apps", "replicasets statefulsets daemonsets deployments", all),
        rule("batch", "jobs cronjobs", all),
        rule("policy", "poddisruptionbudgets", "list watch"),
        rule("storage.k8s.io", "volumeattachments", "delete get list watch"),
    ]);
    bind(&rig.control, Some("default"), seed);
    bind(rig.target(), None, shoot);
    bind(rig.target(), Some("kube-system"), json!([rule("", "secrets", "create delete get list")]));

    for (plane, group, resource) in
        [(&rig.control, "machine.sapcloud.io", "machines"), (rig.target(), "", "pods")]
    {
        let provider = json!({"subjects": [{"kind": "User", "name": "provider"}]});
        plane.api.send("PATCH", &format!("{RBAC}/clusterrolebindings/landfall"), &provider).unwrap();
        let may_list = |group, resource| {
            let request =
                json!({"verb": "list", "namespace": "default", "group": group, "resource": resource});
            plane.allows(json!({"user": "controller", "groups": ["landfall"], "resourceAttributes": request}))
        };
        rig.until("the roles are in force", |_| may_list(group, resource) && !may_list("", "configmaps"));
    }
}

pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

fn bind(plane: &ControlPlane, namespace: Option<&str>, rules: Value) {
    let (kind, path) = match namespace {
        Some(namespace) => ("Role", format!("{RBAC}/namespaces/{namespace}/role")),
        None => ("ClusterRole", format!("{RBAC}/clusterrole")),
    };
    let named = field("metadata.name", "gardener");
    plane.api.send("POST", &format!("{path}s"), &named.clone().with("rules", rules)).unwrap();
    let binding = json!({"roleRef": {"kind": kind, "name": "gardener"}, "subjects": [{"kind": "User", "name": "controller"}]});
    plane.api.send("POST", &format!("{path}bindings"), &named.merge(binding)).unwrap();
}
