//! Steering in a cluster so large that the scheduler scores only a sample of its nodes.

use landfall::api::keys;

use crate::rig::*;
use crate::stage::*;

const MACHINES: usize = 120;
const WAVE: usize = 10;

fn fenced(state: &State) -> usize {
    state.all(NODE).filter(|node| node.has_taint(keys::FENCE)).count()
}

fn large_pool(flags: &[&str]) -> Stage {
    let stage = Stage::new(flags);
    stage.bring_up(pool("web", "a", MACHINES).limits(WAVE, 0));
    stage.bring_up(workload("shop", MACHINES));
    stage
}

/// Holds the rollout after its first wave, with the fence up.
fn raise_the_fence(stage: &Stage) {
    stage.hold("a");
    stage.roll("web", "b");
    stage.until("one wave is replaced and the other old nodes are fenced", |now| {
        now.all(NODE).count() == MACHINES
            && now.of_class(NODE, "b").len() == WAVE
            && fenced(now) == MACHINES - WAVE
            && now.runs("shop", MACHINES)
    });
}

#[test]
fn behind_the_fence_each_pod_moves_once() {
    let stage = large_pool(&["--steering=fence"]);
    let start = stage.guard("web");

    stage.roll("web", "b");
    stage.until_complete("web", "b");

    let history = stage.since(&start);
    let fence_rises = history.before_first(|change| change.makes(NODE, |node| node.has_taint(keys::FENCE)));
    assert!(fence_rises.of_class(NODE, "b").iter().any(|node| node.is_ready()));
    assert_eq!(fenced(&history.before_first(Change::evicts)), MACHINES);
    assert_eq!(history.count(Change::evicts), MACHINES);
}

#[test]
fn pods_that_the_fence_leaves_without_room_lower_it() {
    let stage = large_pool(&["--steering=fence"]);
    raise_the_fence(&stage);

    // The new nodes hold ten pods each.
    stage.scale(WORKLOAD, "shop", MACHINES + WAVE * 10 + 20);

    stage.until("the fence is down and every pod runs", |now| {
        fenced(now) == 0 && now.runs("shop", MACHINES + WAVE * 10 + 20)
    });
}

#[test]
fn a_daemon_set_update_reaches_the_fenced_nodes() {
    let stage = large_pool(&["--steering=fence"]);
    stage.bring_up(daemon_set("agent").with("spec.updateStrategy.rollingUpdate.maxUnavailable", "25%"));
    raise_the_fence(&stage);

    stage.patch(DAEMON_SET, "agent", field("spec.template.metadata.labels.version", "2"));

    stage.until("every node runs the new agent", |now| {
        now.runs("agent", MACHINES)
            && now.pods_of("agent").iter().all(|pod| pod.label("version") == Some("2"))
    });
}

#[test]
fn a_pause_lowers_the_fence_and_keeps_the_soft_taint() {
    let stage = large_pool(&["--steering=fence"]);
    raise_the_fence(&stage);

    stage.patch(POOL, "web", field("spec.paused", true));

    stage.until("only the soft taint is left", |now| fenced(now) == 0 && only_tainted(now, "a"));
}

#[test]
fn without_the_fence_one_event_explains_why_pods_land_on_old_nodes() {
    let stage = large_pool(&[]);
    let start = stage.guard("web");

    stage.roll("web", "b");
    stage.until_complete("web", "b");

    assert_says(
        &stage.until_event("web", "PodsLandingOnOldNodes"),
        &["percentageOfNodesToScore", "--steering=fence"],
    );
    assert_eq!(stage.events("web", "PodsLandingOnOldNodes").len(), 1);
    assert_eq!(stage.since(&start).count(|change| change.makes(NODE, |node| node.has_taint(keys::FENCE))), 0);
}
