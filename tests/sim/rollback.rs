use insta::assert_snapshot;
use landfall::api::keys;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{Sim, with_every_crash};

const WAYS: [fn(&mut Sim); 4] = [
    |sim| sim.roll_back_to("previous"),
    |sim| sim.roll_back_to(" 1\r\n"),
    |sim| sim.edit(json!({"spec": {"rollbackTo": {"revision": 0}}})),
    |sim| sim.set_class("a"),
];

/// One machine has been replaced, and the next is booting.
fn half_way() -> Sim {
    let mut sim = Sim::pool(3, 1, 0);
    sim.set_class("b");
    sim.run_until(|sim| sim.machines() == ["a2", "a3", "b4", "b5"]);
    sim.begin();
    sim
}

#[test]
fn every_way_back_reverses_the_taints_and_keeps_the_survivors() {
    let transcripts = WAYS.map(|roll_back| {
        with_every_crash(half_way, |sim| {
            roll_back(sim);
            sim.run_for(1);
            assert_eq!(sim.tainted(), ["b4"]);
            sim.settle();
            // A request that was consumed twice would have gone forward again.
            assert_eq!(sim.machines(), ["a2", "a3", "a6"]);
            assert!(sim.web()["metadata"]["annotations"][keys::ROLLBACK_TO].is_null());
            assert!(sim.web()["spec"]["rollbackTo"].is_null());
            assert_eq!(sim.set("a")["metadata"]["annotations"][keys::REVISION], "3");
        })
    });
    let deeds = |transcript: &str| {
        Vec::from_iter(
            transcript
                .lines()
                .filter(|line| !line.contains("user") && !line.contains("Rolled back"))
                .map(String::from),
        )
    };
    transcripts.iter().for_each(|transcript| assert_eq!(deeds(transcript), deeds(&transcripts[0])));
    assert_snapshot!(transcripts[0], @r#"
    0:00 user    roll back to "previous"
    0:00 event   DeploymentRollback: Rolled back to revision 1 (class a).
    0:00 untaint a2 a3
    0:00 event   RolloutAbandoned: Left revision 2 unfinished. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    0:00 event   RolloutStarted: Rolling to revision 3 (class a). Machines to replace: 2.
    0:00 taint   b4
    0:00 delete  b5
    0:10 create  a6
    1:10 delete  b4
    1:20 event   RolloutComplete: Rolled to revision 3 in 1m 20s. Evictions: 0. Replacements on current nodes: 0, on outdated nodes: 0. Pods moved more than once: 0.
    "#);
}

#[test]
fn a_paused_pool_reverses_its_taints_and_nothing_else() {
    for roll_back in WAYS {
        let mut sim = half_way();
        sim.pause(true);
        sim.run_for(70);
        roll_back(&mut sim);
        sim.run_for(1);
        assert_eq!(sim.tainted(), ["b4", "b5"]);
        sim.run_for(120);
        assert_eq!(sim.machines(), ["a2", "a3", "b4", "b5"]);
    }
}

#[test]
fn two_requests_at_once_are_one_rollback() {
    let mut sim = half_way();
    sim.roll_back_to("previous");
    sim.edit(json!({"spec": {"rollbackTo": {}}}));
    sim.settle();
    assert_eq!(sim.wanted_class(), "a");
}

#[test]
fn previous_is_what_runs_when_the_template_has_no_set_yet() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.set_class("b");
    sim.settle();
    sim.pause(true);
    sim.set_class("c");
    sim.roll_back_to("previous");
    sim.settle();
    assert_eq!(sim.wanted_class(), "b");
}

#[test]
fn a_bad_request_gets_an_event_with_the_revisions_and_changes_nothing_else() {
    let mut sim = half_way();
    sim.server.remove(Kind::Class, "a");
    let spec = sim.web()["spec"].clone();
    for request in ["7", "0", "-1", "", "latest\u{1b}[0m", "2", "previous"] {
        sim.roll_back_to(request);
        sim.run_for(1);
        assert_eq!(sim.web()["spec"], spec);
        assert!(sim.web()["metadata"]["annotations"][keys::ROLLBACK_TO].is_null());
    }
    assert_snapshot!(sim.transcript.all("event").join("\n"), @r#"
    RollbackRevisionNotFound: Cannot roll back to "7": there is no such revision. Revisions: 2 (class b, current), 1 (class a).
    RollbackRevisionNotFound: Cannot roll back to "0": there is no such revision. Revisions: 2 (class b, current), 1 (class a).
    RollbackRevisionNotFound: Cannot roll back to "-1": use "previous" or a revision number. Revisions: 2 (class b, current), 1 (class a).
    RollbackRevisionNotFound: Cannot roll back to "": use "previous" or a revision number. Revisions: 2 (class b, current), 1 (class a).
    RollbackRevisionNotFound: Cannot roll back to "latest\u{1b}[0m": use "previous" or a revision number. Revisions: 2 (class b, current), 1 (class a).
    RollbackTemplateUnchanged: Revision 2 is already the current one.
    RollbackClassNotFound: Cannot roll back to "previous": its MachineClass a is gone. Revisions: 2 (class b, current), 1 (class a).
    "#);
}

#[test]
fn a_rollback_restores_the_annotations_of_its_revision_but_never_landfalls() {
    let mut sim = Sim::pool(1, 1, 0);
    let annotate = |sim: &mut Sim, annotations| sim.edit(json!({"metadata": {"annotations": annotations}}));
    annotate(
        &mut sim,
        json!({"note": "first", "landfall.dev/x": "first", keys::SCALER_TIME: "2020-01-01T00:00:00Z"}),
    );
    sim.settle();
    assert!(sim.set("a")["metadata"]["annotations"]["landfall.dev/x"].is_null());
    let later = "2021-01-01T00:00:00Z";
    annotate(
        &mut sim,
        json!({"note": "second", "landfall.dev/x": "second", keys::SCALER_TIME: later, keys::CHANGE_CAUSE: "b"}),
    );
    sim.set_class("b");
    sim.settle();
    sim.roll_back_to("1");
    sim.settle();
    let expected =
        json!({"note": "first", "landfall.dev/x": "second", keys::SCALER_TIME: later, keys::REVISION: "3"});
    assert_eq!(sim.web()["metadata"]["annotations"], expected);
    assert!(sim.web()["spec"]["template"]["metadata"]["labels"][keys::TEMPLATE_HASH].is_null());
}

#[test]
fn a_rollback_mends_a_bad_template() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.edit(json!({"spec": {"template": {"metadata": {"labels": {"name": "typo"}}}}}));
    sim.run_for(2);
    assert_eq!(sim.condition("Progressing")["reason"], "InvalidSpec");
    sim.roll_back_to("previous");
    sim.settle();
    assert_eq!(sim.condition("Progressing")["reason"], "NewMachineSetAvailable");
    assert_eq!(sim.machines(), ["a1"]);
}
