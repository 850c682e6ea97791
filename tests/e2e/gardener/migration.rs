//! A control plane moves to another seed: the nodes stay, and the machine objects are made again with no
//! owners, finalizers or status.

use landfall::api::keys;

use super::actuator::{self, zone};
use super::mcm;
use super::shoot::Shoot;
use crate::rig::*;

/// Each pool is named for the order in which its deployment, sets and machines come back.
const ORDERS: [&str; 6] = ["smd", "msd", "sdm", "mds", "dsm", "dms"];

#[test]
fn no_restored_machine_is_lost_in_any_order() {
    let mut shoot = Shoot::new();
    shoot.until_metric("landfall_ready", &[], Some(1.0));
    shoot.stop();
    for name in ORDERS.into_iter().chain(["rest"]) {
        mcm::add_set(&shoot, &shoot.create(zone(name, "a", 2)), "a", 3, 2);
    }
    let rolling = shoot.create(zone("rolling", "b", 2));
    mcm::add_set(&shoot, &rolling, "a", 1, 1);
    mcm::add_set(&shoot, &rolling, "b", 2, 1);
    let saved = shoot.now();
    shallow_delete(&mut shoot);
    let start = shoot.moment();

    // Gardener restores everything before it starts the controller.
    for (pool, part) in
        ["rest", "rolling"].into_iter().flat_map(|pool| "smd".chars().map(move |part| (pool, part)))
    {
        restore(&shoot, &saved, pool, part);
    }
    shoot.start();
    for step in 0..3 {
        shoot.until_next_pass("rest");
        ORDERS.iter().for_each(|pool| restore(&shoot, &saved, pool, pool.chars().nth(step).unwrap()));
    }

    let zones = ORDERS.into_iter().chain(["rest"]).map(|name| zone(name, "a", 2));
    actuator::reconcile(&shoot, &Vec::from_iter(zones.chain([zone("rolling", "b", 2)]))).finish();
    for pool in ORDERS.into_iter().chain(["rest"]) {
        shoot.until(&format!("{pool} has its machines back, and MCM would agree"), |now| {
            let names =
                |state: &State| Vec::from_iter(state.machines_of(pool).iter().map(|it| it.name().to_owned()));
            names(now) == names(&saved) && now.is_settled(pool, "a") && mcm::objection(now, pool).is_none()
        });
        assert_eq!(shoot.get(POOL, pool).annotation(keys::REVISION), Some("3"), "{pool}");
    }
    let history = shoot.since(&start);
    let is_restored = |machine: &Object| saved.get(MACHINE, machine.name()).is_some();
    let lost = history.all(|change| change.retires() && is_restored(&change.object));
    assert_eq!(Vec::from_iter(lost.iter().map(|it| it.name())), ["rolling-56781-0"]);
    // A deployment that comes back first cannot be told from a new one.
    let made = history.all(|change| change.creates(MACHINE) && !is_restored(&change.object));
    let made = made.iter().flat_map(|it| it.label("name")).filter(|pool| !pool.starts_with('d'));
    assert_eq!(Vec::from_iter(made), ["rolling"]);
    shoot.assert_only_policies_were_denied();
}

/// The sidecar is down meanwhile, so it removes no node.
fn shallow_delete(shoot: &mut Shoot) {
    shoot.stage.provider.end_by("TERM");
    let now = shoot.now();
    for kind in [MACHINE, SET, POOL] {
        for name in now.names(kind) {
            shoot.patch(kind, &name, json!({"metadata": {"finalizers": null}}));
            shoot.delete(kind, &name);
        }
    }
    shoot.stage.provider = shoot.provider(&[]);
}

fn restore(rig: &Rig, saved: &State, pool: &str, part: char) {
    let kind = match part {
        'd' => POOL,
        's' => SET,
        _ => MACHINE,
    };
    for object in saved.all(kind).filter(|it| it.label("name").unwrap_or(it.name()) == pool) {
        let [labels, annotations] = ["labels", "annotations"].map(|key| &object["metadata"][key]);
        let kept =
            json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": object["spec"]});
        rig.create(manifest(kind, object.name()).merge(kept));
    }
}
