//! A controller that loses its way to the API server, and what it says of itself meanwhile.

use std::fs;

use crate::rig::*;

/// A kubeconfig for the user `controller`, whose token is in a file that ends in a newline.
struct Credentials<'a>(&'a Rig);

impl<'a> Credentials<'a> {
    fn new(rig: &'a Rig) -> Self {
        let credentials = Self(rig);
        credentials.use_token_of("controller");
        rig.control.write_kubeconfig("rotated", json!({"tokenFile": "token"}));
        credentials
    }

    fn use_token_of(&self, user: &str) {
        self.write(&fs::read_to_string(self.0.control.folder.join(format!("{user}.token"))).unwrap());
    }

    fn write(&self, token: &str) {
        let folder = &self.0.control.folder;
        fs::write(folder.join("token.new"), format!("{token}\n")).unwrap();
        fs::rename(folder.join("token.new"), folder.join("token")).unwrap();
    }

    fn flag(&self, name: &str) -> String {
        format!("--{name}={}", self.0.control.kubeconfig("rotated"))
    }
}

#[track_caller]
fn until_says(rig: &Rig, process: &Process, status: u16, text: &str) {
    rig.until(&format!("/readyz says {text}"), |_| process.get("/readyz") == (status, format!("{text}\n")));
}

#[test]
fn a_leader_that_cannot_renew_stops_before_another_starts() {
    let rig = Rig::start();
    let timing = ["--leader-elect-lease-duration=10s", "--leader-elect-renew-deadline=5s"];
    let start_as = |user| {
        let control = format!("--control-kubeconfig={}", rig.control.kubeconfig(user));
        let words = [LANDFALL, "controller", "--leader-elect-retry-period=200ms", &control];
        rig.run("controller", &[&words[..], &timing].concat())
    };
    let mut leader = start_as("controller");
    until_says(&rig, &leader, 200, "leader");
    // It has the provider's token, so that the audit log tells the two apart.
    let standby = start_as("provider");
    until_says(&rig, &standby, 200, "standby");
    rig.create(pool("web", "a", 1));
    rig.until("the leader acts", |now| now.all(MACHINE).count() == 1);
    assert_eq!(leader.metric("landfall_leader", &[]), Some(1.0));
    assert_eq!(standby.metric("landfall_leader", &[]), Some(0.0));
    assert_eq!(standby.metric("landfall_machines", &[]), None);

    // It may still write all else, and is given something to write until the standby leads.
    rig.kubectl(&[
        "create",
        "clusterrolebinding",
        "standby",
        "--clusterrole=cluster-admin",
        "--user=provider",
    ]);
    rig.kubectl(&["create", "clusterrole", "machines", "--verb=*", "--resource=*.machine.sapcloud.io"]);
    rig.kubectl(&["create", "clusterrolebinding", "leader", "--clusterrole=machines", "--user=controller"]);
    rig.kubectl(&["delete", "clusterrolebinding", "landfall"]);
    let mut edits = 1..;
    rig.until("the standby leads", |_| {
        rig.patch(POOL, "web", field("spec.minReadySeconds", edits.next()));
        standby.metric("landfall_leader", &[]) == Some(1.0)
    });

    assert!(!leader.until_exit().success());
    let times = |user, is_lease: bool, code: u16| {
        let matches = |entry: &&Object| {
            ["update", "patch"].contains(&entry.text("/verb"))
                && (entry["objectRef"]["resource"] == "leases") == is_lease
                && entry["responseStatus"]["code"] == code
        };
        let audit = rig.control.audit(user);
        Vec::from_iter(audit.iter().filter(matches).map(|it| it.text("/requestReceivedTimestamp").to_owned()))
    };
    let last_write = times("controller", false, 200).pop().unwrap();
    assert!(times("controller", true, 403)[0] < last_write, "the leader was idle while it could not renew");
    assert!(last_write < times("provider", true, 200)[0], "both wrote at once");
}

#[test]
fn a_rotated_token_is_used_at_once_and_never_shown() {
    let rig = Rig::start();
    let credentials = Credentials::new(&rig);
    credentials.write("an-expired-token");
    let flag = credentials.flag("control-kubeconfig");
    let controller = rig.run("controller", &[LANDFALL, "controller", "-v=4", &flag]);
    rig.until("it is turned away", |_| {
        let labels = [r#"cluster="control""#, r#"verb="GET""#, r#"code="401""#];
        controller.metric("landfall_api_requests_total", &labels).is_some()
    });
    until_says(&rig, &controller, 503, "cannot read or claim the lease");

    credentials.use_token_of("controller");
    until_says(&rig, &controller, 200, "leader");
    credentials.use_token_of("provider");
    rig.create(pool("web", "a", 1));
    rig.until("the new token is in use", |_| {
        rig.control.requests("provider").contains_key("create machines")
    });

    // While the file is being replaced, the last token serves.
    credentials.write("");
    rig.scale(POOL, "web", 2);
    rig.until("it goes on", |now| now.all(MACHINE).count() == 2);
    assert!(!controller.log().contains("an-expired-token"));
}

#[test]
fn a_leader_is_ready_only_while_its_caches_are_live() {
    let rig = Rig::start();
    let credentials = Credentials::new(&rig);
    credentials.write("an-expired-token");
    let control = format!("--control-kubeconfig={}", rig.control.kubeconfig("controller"));
    let controller = rig.controller(&[&control, &credentials.flag("target-kubeconfig")]);

    until_says(&rig, &controller, 503, "cannot watch nodes");
    assert_eq!(controller.get("/healthz").0, 200);
    assert_eq!(controller.metric("landfall_ready", &[]), Some(0.0));

    credentials.use_token_of("controller");
    until_says(&rig, &controller, 200, "leader");
    assert_eq!(controller.metric("landfall_ready", &[]), Some(1.0));

    rig.kubectl(&["delete", "crd", "machineclasses.machine.sapcloud.io"]);
    until_says(&rig, &controller, 503, "cannot watch machineclasses");
}
