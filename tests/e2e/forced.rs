//! A wholly broken set does not wait for its fix, and an outage is not taken for one.

use crate::provider::set_ready;
use crate::rig::*;
use crate::stage::*;

fn in_phase(state: &State, pool: &str, phase: &str) -> usize {
    state.machines_of(pool).iter().filter(|machine| machine.phase() == phase).count()
}

#[test]
fn a_set_that_never_served_goes_at_once_unless_one_of_its_machines_is_healthy() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("limping", "a", 1));
    let healthy = stage.now().names(MACHINE).remove(0);
    stage.let_join("a", false);
    stage.let_join("b", false);
    stage.scale(POOL, "limping", 4);
    stage.create(pool("dead", "a", 4));
    stage.until("the rest are pending", |now| {
        [in_phase(now, "limping", "Pending"), in_phase(now, "dead", "Pending")] == [3, 4]
    });
    stage.guard("limping");
    stage.guard("dead");

    stage.roll("limping", "b");
    stage.roll("dead", "b");

    stage.until("the broken set has gone, though no new machine is up", |now| {
        Vec::from_iter(now.machines_of("dead").into_iter().map(Object::class)) == ["b"; 4]
    });
    assert_says(&stage.until_event("dead", "ForcedUpgrade"), &["Every machine of set dead-"]);
    assert!(stage.until_next_pass("limping").get(MACHINE, &healthy).unwrap().is_available());
    stage.let_join("b", true);
    stage.until_complete("dead", "b");
    stage.until_complete("limping", "b");
    assert_eq!(stage.events("limping", "ForcedUpgrade"), [""; 0]);
    stage.until_metric("landfall_forced_upgrades_total", &[], Some(1.0));
}

/// Four machines that the provider and the controller are quick to give up on. No further one can join.
fn before_an_outage() -> (Stage, Vec<String>) {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 4).with("spec.template.spec.healthTimeout", "1s"));
    stage.set_policy("web", "forceAfter: 1s");
    stage.let_join("a", false);
    stage.let_join("b", false);
    let nodes = stage.now().names(NODE);
    (stage, nodes)
}

/// By now one machine has failed. The others return before any new one joins.
fn end_the_outage(stage: &Stage, class: &str) {
    stage.now().names(NODE).iter().for_each(|node| set_ready(stage, node, "True"));
    stage.until("three machines are back", |now| in_phase(now, "web", "Running") == 3);
    stage.until_next_pass("web");
    stage.let_join(class, true);
    stage.until_settled("web", class);
    assert_eq!(stage.events("web", "ForcedUpgrade"), [""; 0]);
}

#[test]
fn an_outage_replaces_one_machine_at_a_time() {
    let (stage, nodes) = before_an_outage();
    let start = stage.moment();

    nodes.iter().for_each(|node| set_ready(&stage, node, "Unknown"));

    stage.until("one machine is being replaced", |now| {
        now.all(MACHINE).count() == 4
            && [in_phase(now, "web", "Pending"), in_phase(now, "web", "Unknown")] == [1, 3]
    });
    stage.until_next_pass("web");
    end_the_outage(&stage, "a");
    assert_eq!(stage.since(&start).count(Change::retires), 1);
}

#[test]
fn a_rollout_in_an_outage_removes_no_machine_until_a_new_one_is_ready() {
    let (mut stage, nodes) = before_an_outage();
    let start = stage.moment();

    // The controller sees it all at once, so that no machine is healed before the template has changed.
    stage.controller.signal("STOP");
    nodes.iter().for_each(|node| set_ready(&stage, node, "Unknown"));
    stage.until("the health timeout has passed", |now| in_phase(now, "web", "Failed") == 1);
    stage.patch(POOL, "web", pool("web", "b", 4).with("spec.progressDeadlineSeconds", 3));
    stage.crash_and_restart_controller();

    // The deadline is longer than forceAfter.
    stage.until_condition("web", "Progressing", "ProgressDeadlineExceeded", &[]);
    assert_eq!(stage.since(&start).count(Change::retires), 0);
    end_the_outage(&stage, "b");
}
