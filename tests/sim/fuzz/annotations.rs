//! Each annotation is read where it is used, so these go through the whole engine.

use landfall::api::keys;
use landfall::model::Kind;

use super::documents::{POLICIES, RECORD};
use super::{Input, damage, for_each_case, pick};
use crate::model::{App, Sim, deployment, name, text};

const TIME: &str = "2030-01-01T00:01:00Z";

const ANNOTATIONS: &[(Kind, &str, &str)] = &[
    (Kind::Deployment, keys::POLICY, POLICIES[0]),
    (Kind::Deployment, keys::POLICY, POLICIES[1]),
    (Kind::Deployment, keys::POLICY, POLICIES[2]),
    (Kind::Deployment, keys::RETRY, TIME),
    (Kind::Deployment, keys::REVISION, "2"),
    (Kind::Deployment, keys::ROLLBACK_TO, "1"),
    (Kind::Deployment, keys::ROLLED_BACK, "12345@2"),
    (Kind::Deployment, keys::SCALER_TIME, TIME),
    (Kind::Deployment, keys::TRIGGER_DELETION, "a1~2030-01-01T00:01:00Z, a2"),
    (Kind::Set, keys::DESIRED_REPLICAS, "2"),
    (Kind::Set, keys::MAX_REPLICAS, "3"),
    (Kind::Set, keys::REVISION, "2"),
    (Kind::Set, keys::REVISION_HISTORY, "1,3"),
    (Kind::Set, keys::ROLLOUT, RECORD),
    (Kind::Set, keys::SCALER_TIME, TIME),
    (Kind::Machine, keys::DRAIN_RULES, r#"{"drainTimeout":"2h"}"#),
    (Kind::Machine, keys::MARKED_FOR_DELETION, TIME),
    (Kind::Machine, keys::PRESERVE, "when-failed"),
    (Kind::Machine, keys::PRIORITY, "1"),
    (Kind::Node, keys::PRESERVE, "now"),
];

#[test]
fn no_annotation_breaks_an_invariant_or_holds_up_another_pool() {
    for_each_case(100, |rng| {
        let mut sim = Sim::pool(2, 1, 0).with(App::new("shop", 2));
        sim.set_class("b");
        sim.run_for(rng.usize(1..70));
        let mut inputs = String::new();
        for _ in 0..8 {
            let (kind, key, good) = pick(rng, ANNOTATIONS);
            // A list of machines to delete can leave no node.
            let Some(object) = rng.choice(sim.server.list(kind)) else { continue };
            let text = damage(rng, good);
            inputs += &format!("{} {key}: {text}\n", name(&object));
            let _input = Input(&inputs);
            sim.annotate(kind, name(&object), key, &text);
            sim.run_for(3);
        }
        let _input = Input(&inputs);
        assert_another_pool_comes_up(&mut sim);
    });
}

#[test]
fn no_order_on_a_node_breaks_an_invariant_or_holds_up_another_pool() {
    for_each_case(50, |rng| {
        let mut sim = Sim::hosts(2);
        sim.set_class("b");
        sim.run_for(rng.usize(1..25));
        let order = text(&sim.server.get(Kind::Node, "a1").unwrap()["metadata"]["annotations"][keys::UPDATE]);
        let order = damage(rng, order);
        let _input = Input(&order);
        sim.annotate(Kind::Node, "a1", keys::UPDATE, &order);
        sim.run_for(40);
        assert_another_pool_comes_up(&mut sim);
    });
}

fn assert_another_pool_comes_up(sim: &mut Sim) {
    sim.server.create(Kind::Deployment, deployment("other", 1, 1, 0));
    sim.run_until(|sim| sim.server.get(Kind::Deployment, "other").unwrap()["status"]["readyReplicas"] == 1);
}
