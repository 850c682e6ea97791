//! From a preview, through a rollout that blocks, to its undoing.

use std::process::Stdio;

use landfall::api::keys;

use super::*;

const MACHINE_KINDS: &str = "machinedeployments.machine.sapcloud.io,machinesets,machines,machineclasses";

#[test]
fn a_pool_is_previewed_followed_and_rolled_back() {
    let rig = Rig::start();
    let admin = User::admin(&rig.control);
    admin.run("status").fails(&["namespace default has no pool", "-n"]);
    let (_provider, controller) = (rig.provider(&[]), rig.controller(&[]));
    rig.create(class("v1"));
    rig.create(class("v2"));
    rig.bring_up(pool("web", "v1", 3));
    rig.bring_up(workload("shop", 4));
    rig.bring_up(workload("db", 1));
    rig.create(budget("db", "minAvailable", 1));
    rig.until("the budget is counted", |_| rig.get(BUDGET, "db").count("/status/currentHealthy") == 1);
    admin.run("status web --timeout=90s").prints(0, &["web: Complete, 3 of 3 machines updated"]);

    let blocker = previews_write_nothing(&rig);
    files_are_previewed(&admin);
    mistakes_get_one_line(&rig, &admin);
    the_rollout_blocks_as_foretold(&rig, &admin, &blocker);
    it_is_paused_undone_and_restarted(&rig, &admin);
    policy::policies_are_explained_and_previewed(&rig, &admin);
    policy::holds_and_failures_are_told_apart(&rig, &admin);
    controller.stop();
    nothing_is_done_without_a_controller(&rig, &admin);
    policy::the_kind_may_be_missing(&rig, &admin);
}

/// Returns the blocker.
fn previews_write_nothing(rig: &Rig) -> String {
    let viewer = User::named(&rig.control, "viewer");
    viewer.run("status web").fails(&["is forbidden", "ask for that permission"]);
    grant(rig, "viewer", "get,list", MACHINE_KINDS);
    let blind =
        viewer.run("plan web --class v2").prints(0, &["3 machines in 3 waves", "not known", "nodes, pods"]);
    assert_eq!(blind.out.matches("note").count(), 2, "one for the target cluster, and one for policies");
    for command in ["status web", "plan web", "policy web"] {
        assert_eq!(viewer.run(command).prints(0, &[]).out.matches("may not list rolloutpolicies").count(), 1);
    }
    let requests = || {
        let entries = rig.control.audit("controller").into_iter();
        entries.filter(|entry| entry["impersonatedUser"]["username"] == "viewer")
    };
    let asked_for_policies =
        || requests().filter(|it| it["objectRef"]["resource"] == "rolloutpolicies").count();
    let before = asked_for_policies();
    viewer.run("history web").prints(0, &["Revision 1"]);
    viewer.run("status -A").prints(0, &["default/web: Complete"]);
    assert_eq!(asked_for_policies(), before);
    viewer.run("status").prints(0, &["web: Complete", "Note: ", "nodes is forbidden"]);
    viewer.run("pause web").fails(&["cannot patch", "ask for that permission"]);

    grant(rig, "viewer", "list", "nodes,pods,poddisruptionbudgets");
    viewer.run("plan web").prints(0, &["web would not roll."]);
    viewer.run("plan web --class v3").prints(3, &["MachineClass v3 does not exist", "will block"]);
    viewer.run("plan web --class v2").prints(3, &["spec.class.name: v1 -> v2", "at most 4", "5 would move"]);
    let preview = viewer.run("plan web --class v2 -o json").json();
    let mut verbs = Vec::from_iter(requests().map(|entry| entry.text("/verb").to_owned()));
    verbs.retain(|verb| verb != "get" && verb != "list");
    assert_eq!(verbs, ["patch"], "the refused pause is the only write");

    assert_eq!(preview.items("/blockers").len(), 1);
    let blocker = preview.text("/blockers/0/message");
    let now = rig.now();
    let db = now.pods_of("db")[0];
    assert!(
        [db.name(), db.node(), "budget default/db,"].iter().all(|name| blocker.contains(name)),
        "{blocker}"
    );
    blocker.into()
}

fn files_are_previewed(admin: &User) {
    let plan = |name: &str, objects: &[Value]| {
        let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
        admin.pipe(&documents.join("\r\n---\r\n"), &format!("plan {name} -f -"))
    };
    let wider = plan("web", &[class("v3"), pool("web", "v3", 3).limits("50%", 0)]);
    assert!(!wider.prints(3, &["3 machines in 2 waves", "at most 5"]).out.contains("does not exist"));
    let tuned = pool("web", "v1", 5).with("spec.template.spec.drainTimeout", "1h").with("spec.pause", true);
    plan("web", &[tuned])
        .prints(0, &["would not roll", "drainTimeout", "from 3 to 5", "fields: spec.pause."]);
    plan("web", &[pool("web", "v2", 3).limits("10", 0)]).prints(3, &["cannot roll", "maxSurge is invalid"]);
    plan("web", &[pool("web", "v2", 3).with("spec.paused", true)]).prints(3, &["is paused", "will block"]);
    plan("api", &[pool("api", "v1", 2)]).prints(0, &["api would be created with 2 machines."]);
    plan("api", &[pool("web", "v1", 2)]).fails(&["no MachineDeployment api, only web"]);
}

fn mistakes_get_one_line(rig: &Rig, admin: &User) {
    for command in ["status", "plan", "policy", "history", "undo", "pause", "resume", "restart"] {
        admin.run(&format!("{command} wbe")).fails(&["namespace default has no pool wbe; it has web"]);
    }
    admin.run("-n other status web").fails(&["namespace other has no pool web", "-A"]);
    admin.run("undo web").fails(&["no earlier revision", "Revisions: 1 (class v1, current)."]);

    let config = fs::read_to_string(&admin.kubeconfig).unwrap();
    let changed = |from, to| {
        fs::write(rig.control.kubeconfig("changed"), config.replace(from, to)).unwrap();
        User { kubeconfig: rig.control.kubeconfig("changed") }
    };
    changed("token: \"", "token: \"expired").run("status").fails(&["log in again"]);
    let elsewhere = changed("namespace: default", "namespace: other");
    elsewhere.run("status").fails(&["namespace other"]);
    elsewhere.run("status -A").prints(0, &["default/web: Complete"]);
}

fn the_rollout_blocks_as_foretold(rig: &Rig, admin: &User, blocker: &str) {
    let cause = field("metadata.annotations", json!({keys::CHANGE_CAUSE: "new \x1b[2Jkernel"}));
    rig.patch(POOL, "web", cause.with("spec.template.spec.class.name", "v2"));
    let watch = admin
        .command("status web --timeout=3m")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    assert_eq!(rig.until_event("web", "DrainWillBlock"), blocker);
    rig.until("the last drain is blocked", |now| {
        let waiting = now.get(POOL, "web").and_then(|pool| pool.condition("Waiting"));
        now.of_class(MACHINE, "v1").len() == 1 && waiting.is_some_and(|it| it["reason"] == "DrainBlocked")
    });
    admin.run("status web").prints(3, &["web: Rolling", "1 draining", "blocker: Draining", "default/db"]);
    admin.run("status web --timeout=300ms").fails(&["timed out after 300ms"]);
    assert_eq!(admin.run("status -o json").json()["pools"][0]["waiting"][0]["reason"], "DrainBlocked");

    rig.patch(POOL, "web", field("spec.progressDeadlineSeconds", 1));
    admin.run("status web --timeout=90s").fails(&["web has failed"]).prints(1, &["progressDeadlineSeconds"]);
    let watched =
        Outcome::from(watch.wait_with_output().unwrap()).prints(1, &["web: Rolling", "web: Failed"]);
    assert!(!watched.out.contains("Complete") && !watched.out.contains('\x1b'), "{watched:?}");
    rig.patch(POOL, "web", field("spec.progressDeadlineSeconds", Value::Null));
    rig.delete(BUDGET, "db");
    rig.until_settled("web", "v2");
    admin.run("status web -o yaml --timeout=90s").prints(0, &["---\npools:", "state: Complete"]);
    admin
        .run("history web")
        .prints(0, &["Revision 2  current, 3 machines", "v1 -> v2", r"new \u{1b}[2Jkernel"]);
}

fn it_is_paused_undone_and_restarted(rig: &Rig, admin: &User) {
    admin.run("undo web --to-revision 7").fails(&["no such revision", "2 (class v2, current), 1 (class v1)"]);
    admin.run("undo web --to-revision 2").prints(0, &["already at revision 2"]);
    admin.run("pause web").prints(0, &["Paused web."]);
    admin.run("pause web").prints(0, &["already paused"]);
    admin.run("restart web").fails(&["resume it first"]);
    admin.run("undo web --timeout=90s").prints(0, &["back to revision 1 (class v1). It is paused"]);
    assert_eq!(rig.get(POOL, "web").class(), "v1");
    rig.until("status shows the pause", |_| {
        admin.run("status web").prints(3, &[]).out.contains("web: Paused")
    });
    admin.run("resume web").prints(0, &["Resumed web."]);
    admin.run("status web --timeout=90s").prints(0, &["revision 3 (class v1): 3 of 3"]);
    let before = rig.now();
    assert!(before.is_settled("web", "v1"));

    admin.run("restart web").prints(0, &["Restarting web"]);
    admin.run("status web --timeout=90s").prints(0, &["revision 4 (class v1): 3 of 3"]);
    assert!(rig.now().all(MACHINE).all(|machine| before.get(MACHINE, machine.name()).is_none()));
    let history = admin.run("history web -o json").json();
    assert_eq!(history["revisions"][0]["renumbered"], 3);
    assert_eq!(
        history["revisions"][2]["changes"],
        json!([{"field": "spec.class.name", "from": "v2", "to": "v1"}])
    );
    assert!(history.text("/revisions/3/changes/0/field").ends_with(keys::RESTARTED_AT));
}

fn nothing_is_done_without_a_controller(rig: &Rig, admin: &User) {
    admin.run("undo web --to-revision 2 --timeout=300ms").prints(3, &["No controller has taken the request"]);
    admin.run("status web").prints(3, &["web: Pending", "No controller seems to be acting"]);
    rig.annotate(POOL, "web", keys::ROLLBACK_TO, Value::Null);
    admin.run("status web").prints(0, &["web: Complete"]);
    rig.patch(POOL, "web", field("spec.minReadySeconds", 1));
    admin.run("status web").prints(3, &["web: Pending", "No controller seems to be acting"]);
    rig.delete(CLASS, "v2");
    admin.run("undo web --to-revision 2").fails(&["its MachineClass v2 is gone"]);
}
