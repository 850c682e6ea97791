//! Passes pools between Gardener's own machine-controller-manager (MCM) and landfall, both ways.
//!
//!     LANDFALL_GARDENER_CRDS=FOLDER cargo test --test mcm -- PATH_OF_MCM

#![allow(dead_code, unused_imports)]

#[path = "e2e/gardener/actuator.rs"]
mod actuator;
#[path = "e2e/rig/mod.rs"]
mod rig;
#[path = "e2e/gardener/shoot.rs"]
mod shoot;
#[path = "e2e/stage.rs"]
mod stage;

use actuator::zone;
use landfall::api::keys;
use rig::*;
use shoot::Shoot;
use stage::{HOLD, reports_completion};

/// A fifth pool is updated in place.
const POOLS: [&str; 4] = ["rest", "rolling", "paused", "frozen"];
/// The class that each pool ends on.
const CLASSES: [&str; 4] = ["a", "b", "b", "a"];

fn main() {
    let path = std::env::args().nth(1).expect("usage: cargo test --test mcm -- PATH_OF_MCM");
    let mcm = std::fs::canonicalize(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
    let mcm = mcm.to_str().unwrap();
    pass_pools(mcm, LANDFALL);
    println!("takeover: ok");
    pass_pools(LANDFALL, mcm);
    println!("hand-back: ok\n2 passed, 0 failed");
}

/// `first` brings a pool into each state. `second` must leave them so, and then finish what was begun.
fn pass_pools(first: &str, second: &str) {
    let mut shoot = Shoot::with(first);
    POOLS.iter().for_each(|name| shoot.bring_up(zone(name, "a", if *name == "frozen" { 1 } else { 3 })));
    shoot.bring_up(workload("shop", 10));
    freeze(&shoot);
    stand_in_mid_rollout(&shoot);
    stand_in_mid_update(&shoot);
    shoot.stop();
    let (start, found) = (shoot.moment(), shoot.now());
    // MCM can overshoot the surge by itself.
    if second == LANDFALL {
        POOLS.iter().filter(|pool| **pool != "frozen").for_each(|pool| drop(shoot.guard(pool)));
    }

    shoot.start_with(second, None);
    for _ in 0..3 {
        POOLS.iter().for_each(|pool| drop(shoot.until_next_pass(pool)));
    }

    let history = shoot.since(&start);
    // MCM fills the surge of any paused rollout, its own too.
    let fills_surge =
        |it: &Object| second != LANDFALL && it.label("name") == Some("paused") && it.class() == "b";
    let changed = history
        .all(|it| it.creates(SET) || it.retires() || (it.creates(MACHINE) && !fills_surge(&it.object)));
    assert_eq!(Vec::from_iter(changed.iter().map(|it| it.name())), [""; 0], "changed by {second}");
    assert_eq!(shoot.get(POOL, "frozen").label("freeze"), Some("True"));

    shoot.release();
    shoot.patch(POOL, "paused", field("spec.paused", false));
    for (pool, class) in POOLS.into_iter().zip(CLASSES) {
        shoot.until_settled(pool, class);
        shoot.until("it is complete and healthy", |now| {
            now.get(POOL, pool).is_some_and(|it| reports_completion(it) && actuator::is_healthy(it))
        });
    }
    finish_update(&shoot);
    shoot.until("no mark is left", |now| {
        now.all(NODE)
            .flat_map(Object::marks)
            .all(|mark| !mark.contains("scale-down") && !mark.contains("no-schedule"))
    });
    let history = shoot.since(&start);
    for (pool, class) in POOLS.into_iter().zip(CLASSES) {
        let count = |happens: fn(&Change) -> bool| {
            history.count(|it| happens(it) && it.object.label("name") == Some(pool))
        };
        let live = found.machines_of(pool).into_iter().filter(|machine| !machine.is_deleting());
        let (new, old): (Vec<_>, Vec<_>) = live.partition(|machine| machine.class() == class);
        let lacking = found.get(POOL, pool).unwrap().count("/spec/replicas") - new.len();
        assert_eq!((count(|it| it.creates(MACHINE)), count(Change::retires)), (lacking, old.len()), "{pool}");
    }
    assert_eq!(history.count(|change| change.creates(SET)), 0);
    let is_in_place = |change: &Change| change.object.label("name") == Some("in-place");
    assert_eq!(history.count(|it| is_in_place(it) && (it.creates(MACHINE) || it.retires())), 0);
}

/// Loses machines that then do not go, until the controller makes no more.
fn freeze(shoot: &Shoot) {
    (0..4).for_each(|_| shoot.lose_machine("frozen"));
    shoot.until("it is frozen", |now| now.get(POOL, "frozen").unwrap().label("freeze").is_some());
    // MCM can be one machine late, and a pool that lacks none is not frozen for landfall.
    if shoot.until_next_pass("frozen").machines_of("frozen").len() > 4 {
        shoot.lose_machine("frozen");
    }
}

/// One machine of each is replaced, and the old one uses up the surge.
fn stand_in_mid_rollout(shoot: &Shoot) {
    for pool in ["rolling", "paused"] {
        shoot.now().machines_of(pool).iter().for_each(|it| shoot.add_finalizer(MACHINE, it.name(), HOLD));
        shoot.roll(pool, "b");
        shoot.until("one is replaced", |now| {
            now.machines_of(pool).iter().any(|it| it.phase() == "Terminating")
        });
    }
    shoot.patch(POOL, "paused", field("spec.paused", true));
    POOLS.iter().for_each(|pool| drop(shoot.until_next_pass(pool)));
}

/// The first of three nodes is being updated in place.
fn stand_in_mid_update(shoot: &Shoot) {
    ["old", "new"].iter().for_each(|name| drop(shoot.create(class(name).setting("updateTime", "1h"))));
    let limits = json!({"maxSurge": 0, "maxUnavailable": 1, "orchestrationType": "Auto"});
    let strategy = json!({"type": "InPlaceUpdate", "rollingUpdate": null, "inPlaceUpdate": limits});
    shoot.bring_up(zone("in-place", "old", 3).with("spec.strategy", strategy));
    shoot.roll("in-place", "new");
    shoot.until("a node is being updated", |now| {
        now.all(NODE)
            .any(|node| node.condition("InPlaceUpdate").is_some_and(|it| it["reason"] == "ReadyForUpdate"))
    });
}

fn finish_update(shoot: &Shoot) {
    for name in ["old", "new"] {
        shoot.patch(CLASS, name, field("providerSpec.updateTime", "1s"));
    }
    shoot.until("every node is updated", |now| {
        // Gardener lifts this taint.
        for node in now.all(NODE).filter(|node| node.has_taint(keys::CRITICAL_COMPONENTS_NOT_READY)) {
            let mut taints = node.items("/spec/taints").to_vec();
            taints.retain(|taint| taint["key"] != keys::CRITICAL_COMPONENTS_NOT_READY);
            let patch =
                field("spec.taints", taints).with("metadata.resourceVersion", node.version().to_string());
            _ = shoot.api(NODE).send("PATCH", &format!("{}/{}", NODE.path(), node.name()), &patch);
        }
        let is_updated = |machine: &&Object| {
            machine.is_available() && now.get(SET, machine.owner()).is_some_and(|set| set.class() == "new")
        };
        now.machines_of("in-place").iter().all(is_updated)
            && now.all(NODE).all(|node| !node.is_cordoned())
            && now.get(POOL, "in-place").is_some_and(reports_completion)
    });
}
