use landfall::api::keys;
use landfall::cluster::Verb;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{App, Sim, is_deleting, is_ready, with_every_crash};

/// One machine with the only replica of a workload, whose budget needs one.
fn pool() -> Sim {
    let mut sim = Sim::pool(1, 1, 0).with(App::new("solo", 1));
    let spec = json!({"selector": {"matchLabels": {"app": "solo"}}, "minAvailable": 1});
    sim.server.create(Kind::Budget, json!({"metadata": {"name": "solo"}, "spec": spec}));
    sim.with_policy("default", json!({"replaceFirst": true, "gateTimeout": "1m"}))
}

fn released(sim: &Sim) -> usize {
    sim.server.all(Kind::Pod).filter(|pod| !pod["metadata"]["labels"][keys::RELEASED_HASH].is_null()).count()
}

fn run_without_downtime(sim: &mut Sim, seconds: usize) {
    for _ in 0..seconds {
        sim.run_for(1);
        assert!(sim.server.all(Kind::Pod).any(is_ready), "the workload is down");
    }
}

fn assert_one_pod_is_left_on(sim: &Sim, node: &str) {
    let pods = Vec::from_iter(sim.server.all(Kind::Pod).filter(|pod| !is_deleting(pod)));
    assert_eq!((pods.len(), released(sim), &pods[0]["spec"]["nodeName"]), (1, 0, &json!(node)));
    assert_eq!(pods[0]["metadata"]["ownerReferences"][0]["controller"], true);
}

#[test]
fn a_second_replica_is_ready_before_the_only_one_goes() {
    with_every_crash(pool, |sim| {
        sim.set_class("b");
        run_without_downtime(sim, 90);
        sim.settle();
        assert_one_pod_is_left_on(sim, "b2");
    });
}

#[test]
fn a_stand_in_that_never_starts_halts_the_rollout_and_costs_no_downtime() {
    with_every_crash(pool, |sim| {
        sim.set_class("sick");
        run_without_downtime(sim, 200);
        assert_eq!((sim.waits_for(), sim.machines()), ("Halted", vec!["a1", "sick2"]));
        assert_one_pod_is_left_on(sim, "a1");
    });
}

#[test]
fn a_pause_or_a_rollback_takes_the_pod_back() {
    let stops: [fn(&mut Sim); 2] = [|sim| sim.pause(true), |sim| sim.roll_back_to("previous")];
    for stop in stops {
        with_every_crash(pool, |sim| {
            sim.set_class("sick");
            sim.run_until(|sim| released(sim) == 1);
            stop(sim);
            run_without_downtime(sim, 20);
            assert_one_pod_is_left_on(sim, "a1");
        });
    }
}

#[test]
fn without_the_permission_the_machine_goes_in_its_turn() {
    let mut sim = pool();
    sim.faults.denied = Some(|write| (write.kind, write.verb) == (Kind::Pod, Verb::JsonPatch));
    sim.set_class("b");
    sim.run_for(70);
    assert_eq!(sim.transcript.all("delete"), ["a1"]);
}

#[test]
fn a_pod_that_could_not_run_twice_is_not_released() {
    let claim = json!({"spec": {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]}});
    let mut sim = Sim::pool(1, 1, 0)
        .with(App::new("solo", 1).with(claim))
        .with_policy("default", json!({"replaceFirst": true}));
    sim.set_class("b");
    sim.run_for(61);
    assert_eq!((sim.transcript.all("delete"), released(&sim)), (vec!["a1"], 0));
}
