//! Clearing up after a controller that stopped in mid-rollout, with the nodes in a cluster of their own.

use landfall::api::keys;

use super::*;

#[test]
fn release_removes_its_own_marks_and_nothing_else() {
    let rig = Rig::split();
    let (admin, in_target) = (User::admin(&rig.control), User::admin(rig.target()));
    let target = format!("--target-kubeconfig={}", in_target.kubeconfig);
    let _provider = rig.provider(&[]);
    let controller = rig.run("controller", &[LANDFALL, "controller"]);
    rig.create(class("v1"));
    rig.create(class("v2").setting("neverJoins", true));
    rig.bring_up(pool("web", "v1", 3));
    let nodes = rig.now().names(NODE);
    let foreign = json!({"key": "example.com/mine", "effect": "NoSchedule"});
    let fence = json!({"key": keys::FENCE, "value": "True", "effect": "NoSchedule"});
    rig.patch(NODE, &nodes[0], field("spec.taints", json!([foreign])).with("spec.unschedulable", true));
    rig.annotate(NODE, &nodes[1], keys::SCALE_DOWN_DISABLED, "true");
    rig.create(manifest(NODE, "stranger").with("spec.taints", json!([fence])));
    let before = rig.now();
    rig.roll("web", "v2");
    rig.until("the old nodes are marked and a new machine boots", |now| {
        nodes.iter().all(|node| now.get(NODE, node).is_some_and(Object::has_soft_taint))
            && now.of_class(MACHINE, "v2").iter().any(|machine| machine.phase() == "Pending")
    });

    admin.run("status web").prints(3, &["3 old", "not in this cluster", "--target-kubeconfig"]);
    let status = admin.run(&format!("status web {target}")).prints(3, &["1 booting, 3 tainted"]);
    assert!(!status.out.contains("Note"), "{status:?}");
    admin.run(&format!("status web {target} --target-context=landfall")).prints(3, &["3 tainted"]);
    admin.run("status web --target-context=shoot").fails(&["the target cluster", "no context \"shoot\""]);
    for line in ["status", "status web", "status -A", "plan web", "undo web"] {
        in_target.run(line).fails(&["no MachineDeployment kind", "landfall crds"]);
    }

    admin.run(&format!("release {target} --timeout=1s")).fails(&["still holds the lease", "stop it"]);
    assert!(rig.get(NODE, &nodes[2]).has_soft_taint());
    controller.stop();
    admin.run(&format!("status {target}")).prints(3, &["No controller seems to be acting"]);
    let mut taints = rig.get(NODE, &nodes[2]).items("/spec/taints").to_vec();
    taints.push(fence);
    rig.patch(NODE, &nodes[2], field("spec.taints", taints));

    let hook = User::named(&rig.control, "hook");
    grant(&rig, "hook", "get", "leases.coordination.k8s.io");
    hook.run(&format!("release {target}")).fails(&["cannot update resource \"leases\""]);
    grant(&rig, "hook", "update", "leases.coordination.k8s.io");
    grant(&rig, "hook", "list,patch", "machinesets.machine.sapcloud.io,machines");
    let records = || {
        let now = rig.now();
        let has = |key| now.all(SET).filter(|set| set.annotation(key).is_some()).count();
        has(keys::PREFER_NO_SCHEDULE) + has(keys::ROLLOUT)
    };
    let powerless = User::named(rig.target(), "powerless");
    hook.run(&format!("release --target-kubeconfig={}", powerless.kubeconfig)).fails(&["cannot list nodes"]);
    assert_eq!(records(), 2, "the records outlast the marks");

    let machines = rig.now().names(MACHINE);
    hook.run(&format!("release {target}")).prints(0, &["Nodes unmarked: 3.", "default: 2."]);
    let after = rig.now();
    for node in before.all(NODE) {
        assert_eq!(after.get(NODE, node.name()).unwrap().marks(), node.marks());
    }
    assert_eq!((records(), after.names(MACHINE)), (0, machines));
    assert!(after.all(MACHINE).all(|machine| !machine.is_deleting()));
    assert_eq!(rig.get(LEASE, LEASE_NAME).text("/spec/holderIdentity"), "");
    hook.run(&format!("release {target}")).prints(0, &["Nodes unmarked: 0."]);

    a_released_pod_is_taken_back(&rig, &hook, &target, &nodes[2]);

    a_preserved_node_keeps_the_providers_annotation(&rig, &hook, &target, &nodes[2]);

    in_target.run("release").fails(&["--all-nodes"]);
    in_target.run("release --all-nodes -n gone").prints(0, &["Nodes unmarked: 2."]);
    assert!(!rig.get(NODE, "stranger").has_taint(keys::FENCE));
}

fn a_released_pod_is_taken_back(rig: &Rig, hook: &User, target: &str, our_node: &str) {
    let released = field("metadata.labels", json!({keys::RELEASED_HASH: "abc"}));
    rig.create(pod("ours", our_node).merge(released.clone()));
    rig.create(pod("theirs", "stranger").merge(released));
    assert!(!hook.run(&format!("release {target}")).prints(0, &[]).out.contains("Pods"));

    rig.annotate(SET, &rig.now().names(SET)[0], keys::ROLLOUT, r#"{"revision":2,"hasReleased":true}"#);
    hook.run(&format!("release {target}")).prints(0, &["ReplicaSets: 1.", "default: 1."]);
    let ours = rig.get(POD, "ours");
    assert_eq!((ours.label(keys::POD_TEMPLATE_HASH), ours.label(keys::RELEASED_HASH)), (Some("abc"), None));
    assert_eq!(rig.get(POD, "theirs").label(keys::RELEASED_HASH), Some("abc"));
}

fn a_preserved_node_keeps_the_providers_annotation(rig: &Rig, hook: &User, target: &str, node: &str) {
    let until = field("status.currentStatus.preserveExpiryTime", "2099-01-01T00:00:00Z");
    rig.patch(MACHINE, &format!("{node}/status"), until);
    for key in [keys::SCALE_DOWN_DISABLED, keys::SCALE_DOWN_DISABLED_BY_US] {
        rig.annotate(NODE, node, key, "true");
    }
    hook.run(&format!("release {target}")).prints(0, &["Nodes unmarked: 0."]);
}
