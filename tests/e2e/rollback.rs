//! Three ways to go back, with one result.

use landfall::api::keys;

use crate::rig::*;
use crate::stage::*;

fn by_annotation(rig: &Rig) {
    rig.annotate(POOL, "web", keys::ROLLBACK_TO, "previous");
}

fn by_spec(rig: &Rig) {
    rig.patch(POOL, "web", field("spec.rollbackTo.revision", 0));
}

fn by_editing_the_template(rig: &Rig) {
    rig.roll("web", "a");
}

fn has_no_request(pool: &Object) -> bool {
    pool.annotation(keys::ROLLBACK_TO).is_none() && pool["spec"]["rollbackTo"].is_null()
}

fn assert_rolls_back(go_back: fn(&Rig)) {
    let stage = Stage::with_web_and_shop(&[]);
    stage.guard("web");
    let half_way = stage.replace_one_machine();
    let abandoned = half_way.of_class(NODE, "b")[0].name();
    stage
        .until("shop runs on the new node", |now| now.runs("shop", 12) && !now.pods_on(abandoned).is_empty());
    let start = stage.moment();

    go_back(&stage);
    stage.until("the taints have turned", |now| only_tainted(now, "b"));
    stage.release();

    let end = stage.until_complete("web", "a");
    let history = stage.since(&start);
    assert!(only_tainted(
        &history.before_first(|change| change.evicts() && change.object.node() == abandoned),
        "b"
    ));
    assert!(half_way.of_class(NODE, "a").iter().all(|survivor| end.get(NODE, survivor.name()).is_some()));
    assert_eq!(history.count(|change| change.creates(SET)), 0);
    let web = end.get(POOL, "web").unwrap();
    assert!(has_no_request(web));
    assert_eq!(web.annotation(keys::REVISION), Some("3"));
}

#[test]
fn the_annotation_turns_the_taints_and_keeps_the_survivors() {
    assert_rolls_back(by_annotation);
}

#[test]
fn the_spec_field_turns_the_taints_and_keeps_the_survivors() {
    assert_rolls_back(by_spec);
}

#[test]
fn editing_the_template_back_turns_the_taints_and_keeps_the_survivors() {
    assert_rolls_back(by_editing_the_template);
}

#[test]
fn each_way_turns_the_taints_of_a_paused_pool_and_touches_no_machine() {
    let stage = Stage::with_web_and_shop(&[]);
    stage.guard("web");
    stage.replace_one_machine();
    stage.patch(POOL, "web", field("spec.paused", true));
    stage.until_next_pass("web");
    let paused = stage.moment();

    for go_back in [by_annotation, by_spec, by_editing_the_template] {
        go_back(&stage);
        stage.until("the new node is tainted", |now| only_tainted(now, "b"));
        stage.roll("web", "b");
        stage.until("the old nodes are tainted", |now| only_tainted(now, "a"));
    }

    assert_eq!(stage.since(&paused).count(|change| change.retires() || change.creates(MACHINE)), 0);
}

#[test]
fn a_numbered_revision_is_restored_once_across_a_crash() {
    let mut stage = Stage::new(&[]);
    stage.create(class("c"));
    stage.bring_up(pool("web", "a", 1));
    for class in ["b", "c"] {
        stage.roll("web", class);
        stage.until_settled("web", class);
    }
    let start = stage.moment();

    stage.annotate(POOL, "web", keys::ROLLBACK_TO, "1");
    stage.until("the template is back", |now| now.get(POOL, "web").unwrap().class() == "a");
    stage.crash_and_restart_controller();

    stage.until_settled("web", "a");
    stage.until_next_pass("web");
    stage.since(&start).assert_always("the request goes in the write that grants it", |state| {
        let web = state.get(POOL, "web").unwrap();
        web.class() == "c" || (web.class() == "a" && has_no_request(web))
    });
}

#[test]
fn a_revision_that_cannot_be_restored_is_refused_with_those_that_exist() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 1));
    stage.roll("web", "b");
    stage.until_settled("web", "b");
    stage.delete(CLASS, "a");
    let before = stage.until_next_pass("web");
    let start = stage.moment();

    for (request, cause) in [("77", "77"), ("yesterday", "yesterday"), ("1", "MachineClass")] {
        stage.annotate(POOL, "web", keys::ROLLBACK_TO, request);

        stage.until_warning("web", &[cause, "2 (class b, current), 1 (class a)"]);
        stage.until("the request is gone", |_| has_no_request(&stage.get(POOL, "web")));
    }

    assert_eq!(stage.get(POOL, "web")["spec"], before.get(POOL, "web").unwrap()["spec"]);
    assert_eq!(stage.since(&start).count(|change| change.retires() || change.creates(MACHINE)), 0);
}
