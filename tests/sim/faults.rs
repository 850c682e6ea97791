//! Random stories under random faults. The invariants are the assertions.

use fastrand::Rng;
use landfall::model::Kind;
use landfall::plan::Steering;
use serde_json::json;

use crate::model::{App, Sim, is_ready, name, set_phase};

#[test]
fn any_story_keeps_the_invariants_and_settles() {
    let stories = std::env::var("LANDFALL_STORIES").map_or(100, |count| count.parse().expect("a number"));
    for seed in 0..stories {
        eprintln!("seed {seed}");
        tell(Rng::with_seed(seed));
    }
}

fn tell(mut rng: Rng) {
    let steering = rng.choice([Steering::Prefer, Steering::Prefer, Steering::Fence, Steering::Off]).unwrap();
    let mut sim = Sim::pool(rng.usize(2..6), rng.usize(..3), rng.usize(..3))
        .with_options(|options| options.steering = steering)
        .with(App::new("free", rng.usize(..4)))
        .with(App::new("budgeted", rng.usize(2..5)))
        .with_budget("budget", "budgeted", 1);
    let policy = json!({
        "gateTimeout": "30s", "forceAfter": "30s", "failureBudget": rng.u8(1..4), "canarySize": rng.u8(..3),
        "soakTime": "20s", "onFailure": rng.choice(["Halt", "Rollback"]), "replaceFirst": rng.bool(),
    });
    if rng.bool() {
        sim = sim.with_policy("default", policy);
    }
    sim.faults.chaos = Some(rng.fork());
    for _ in 0..rng.usize(1..8) {
        let machine = rng.choice(sim.machines()).map(String::from);
        let node = rng.choice(sim.server.list(Kind::Node));
        match (rng.u8(..10), machine, node) {
            (0..3, ..) => sim.set_class(rng.choice(["a", "b", "c", "broken", "sick"]).unwrap()),
            (3, ..) => sim.roll_back_to("previous"),
            (4 | 5, ..) => sim.scale(rng.usize(1..7)),
            (6, ..) => sim.pause(rng.bool()),
            (7, Some(machine), _) => {
                set_phase(&mut sim.server, &machine, "Failed");
                sim.catch_up();
            }
            (8, _, Some(node)) => {
                let own =
                    json!({"metadata": {"annotations": {landfall::api::keys::SCALE_DOWN_DISABLED: "true"}}});
                sim.server.merge(Kind::Node, name(&node), &own);
            }
            _ => sim.server.merge(
                Kind::Deployment,
                "web",
                &json!({"spec": {"revisionHistoryLimit": rng.u8(..2)}}),
            ),
        }
        sim.run_for(rng.usize(..100));
    }
    sim.run_for(20);
    sim.faults.chaos = None;
    sim.run_until(|sim| sim.web()["metadata"]["annotations"][landfall::api::keys::ROLLBACK_TO].is_null());
    sim.pause(false);
    sim.server.remove(Kind::Policy, "default");
    sim.set_class("b");
    sim.run_for(5);
    sim.resume();
    // A pool that was scaled down too far can leave the budget's pods with nowhere to go.
    let is_done = |sim: &Sim| sim.condition("Progressing")["reason"] == "NewMachineSetAvailable";
    sim.run_until(|sim| is_done(sim) || (sim.second() > 1500 && sim.waiting().contains("default/budget")));
    sim.server.remove(Kind::Budget, "budget");
    sim.settle();
    sim.run_until(|sim| sim.server.all(Kind::Pod).all(is_ready));
    assert!(
        sim.server
            .all(Kind::Pod)
            .all(|pod| pod["metadata"]["labels"][landfall::api::keys::RELEASED_HASH].is_null())
    );
    assert_eq!(json!(sim.machines().len()), sim.web()["spec"]["replicas"]);
    assert!(
        sim.machines().iter().all(|machine| machine[1..].parse::<u32>().is_ok() && machine.starts_with('b'))
    );
}

#[test]
fn a_watch_that_dies_in_silence_is_replaced_before_any_machine_is_made_twice() {
    let mut sim = Sim::pool(1, 1, 0);
    sim.server.watches.remove(&Kind::Machine);
    sim.scale(3);
    sim.settle();
    assert_eq!(sim.machines(), ["a1", "a2", "a3"]);
    assert_eq!(sim.web()["status"]["readyReplicas"], 3);
}

#[test]
fn machines_that_cannot_be_listed_are_not_taken_for_gone() {
    let mut sim = Sim::pool(2, 1, 0);
    sim.set_unreachable(Kind::Machine, true);
    sim.restart();
    let writes = sim.writes;
    sim.run_for(60);
    assert_eq!(sim.writes, writes);
}

#[test]
fn a_heartbeat_causes_no_pass() {
    let mut sim = Sim::pool(1, 1, 0);
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2031-01-01T00:00:00Z"});
    sim.server.merge(Kind::Node, "a1", &json!({"status": {"conditions": [ready]}}));
    let heartbeat = sim.server.watches.get_mut(&Kind::Node).unwrap().pop_front().unwrap();
    assert!(!sim.engine.observe(heartbeat, sim.server.now));
}
