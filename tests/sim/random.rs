//! Random stories under random faults. The invariants are the assertions, and every pool must settle at the end.

mod events;

use fastrand::Rng;
use landfall::api::keys;
use landfall::model::Kind;
use landfall::plan::Steering;
use serde_json::{Value, json};

use crate::model::{
    App, Chaos, Pace, Sim, class_of, condition, deployment, is_ready, is_selected, label, name, phase, text,
};
use crate::seeds::{for_each_seed, pick};

/// Time passes quickly, so that a story is short and a lagging watch misses much.
const PACE: Pace = Pace { boot: 4, delete: 1, retry: 3, update: 3, give_up: Some(12) };
/// Longer than the controller backs off.
const SILENCE: i64 = 45;

#[test]
fn any_story_keeps_the_invariants_and_settles() {
    for_each_seed("LANDFALL_STORIES", 300, |rng| {
        let mut story = Story::begin(rng);
        for _ in 0..story.rng.usize(1..8) {
            story.happen();
            let longest = pick(story.rng, &[2, 6, 6, 20]);
            story.sim.run_for(story.rng.usize(..longest));
        }
        story.sim.end_the_faults();
        if story.rng.u8(..8) == 0 {
            story.assert_each_pool_ends_or_says_why();
        }
        story.mend();
        story.help_to_the_end();
        story.assert_all_is_well();
    });
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Style {
    Replaced,
    /// In place, by Gardener's sidecar.
    Updated,
    Hosts,
}

struct Story<'r> {
    sim: Sim,
    rng: &'r mut Rng,
    style: Style,
}

impl<'r> Story<'r> {
    fn begin(rng: &'r mut Rng) -> Self {
        let style = pick(rng, &[Style::Replaced, Style::Replaced, Style::Updated, Style::Hosts]);
        let mut sim = Sim::empty();
        sim.pace = PACE;
        sim.options.steering =
            pick(rng, &[Steering::Prefer, Steering::Prefer, Steering::Fence, Steering::Off]);
        sim.restart();
        sim.create_classes();
        let mut story = Self { sim, rng, style };

        let mut web = deployment("web", story.rng.usize(1..5), 0, 0);
        web["spec"]["strategy"] = story.any_strategy();
        if style == Style::Hosts {
            web["spec"]["template"]["metadata"]["annotations"] = json!({keys::RUNS_CLASS: "a"});
        }
        let Self { sim, rng, .. } = &mut story;
        let mut opening = format!(
            "{style:?}, {:?}, {} of {}",
            sim.options.steering, web["spec"]["replicas"], web["spec"]["strategy"]
        );
        sim.server.create(Kind::Deployment, web);
        if rng.u8(..5) == 0 {
            sim.server.create(Kind::Deployment, deployment("api", 1, 1, 0));
        }
        sim.run_for(PACE.boot as usize + 1);
        for (app, replicas) in [("free", rng.usize(..3)), ("budgeted", pick(rng, &[0, 1, 2, 3]))] {
            sim.workloads.apps.push(App { start_seconds: 2, ..App::new(app, replicas) });
        }
        let budget = json!({"selector": {"matchLabels": {"app": "budgeted"}}, "maxUnavailable": 1});
        sim.server.create(Kind::Budget, json!({"metadata": {"name": "budget"}, "spec": budget}));
        if style != Style::Replaced && rng.u8(..4) == 0 {
            let node = rng.choice(sim.server.select(Kind::Machine, |it| label(it, "name") == "web")).unwrap();
            sim.label(name(&node), keys::CONTROL_PLANE_ROLES[0], "");
            opening += &format!(", {} in the control plane", name(&node));
        }
        sim.run_for(3);
        sim.begin();
        sim.narrate(opening);
        sim.faults.chaos = Some(Chaos { rng: rng.fork(), calm: pick(rng, &[1, 3, 1000]) });
        if rng.bool() {
            story.change_the_policy();
        }
        story
    }

    fn assert_each_pool_ends_or_says_why(&mut self) {
        // Machines that never join keep a pool busy for ever.
        let limit = self.sim.second() + 3 * SILENCE;
        self.sim.run_until(|sim| sim.silent_seconds() >= SILENCE || sim.second() > limit);
        let stands_still =
            |pool: &&Value| self.sim.silent_seconds() >= SILENCE && !self.sim.has_rolled_out(pool);
        for pool in self.sim.server.all(Kind::Deployment).filter(stands_still) {
            let is_explained = condition(pool, "Waiting")["status"] == "True"
                || condition(pool, "Progressing")["status"] == "False"
                || pool["status"]["preservedFailedReplicas"].as_u64() > Some(0);
            assert!(is_explained, "{} stands still and does not say why: {}", name(pool), pool["status"]);
        }
    }

    /// Undoes all that could hold a rollout.
    fn mend(&mut self) {
        self.recover();
        let sim = &mut self.sim;
        sim.narrate("all is mended".into());
        sim.server.remove(Kind::Policy, "default");
        sim.pace = PACE;
        for pool in sim.server.list(Kind::Deployment) {
            let class = Some(class_of(&pool["spec"]["template"])).filter(|it| it.len() == 1).unwrap_or("b");
            let patch = json!({
                "metadata": {"annotations": {keys::ROLLBACK_TO: null}},
                "spec": {
                    "replicas": pool["spec"]["replicas"].as_u64().max(Some(1)), "paused": null, "rollbackTo": null, "autoPreserveFailedMachineMax": null,
                    "revisionHistoryLimit": pool["spec"]["revisionHistoryLimit"].as_u64(),
                    "template": {"spec": {"class": {"name": class}}},
                },
            });
            sim.server.merge(Kind::Deployment, name(&pool), &patch);
        }
        sim.run_for(2);
    }

    fn help_to_the_end(&mut self) {
        let sim = &mut self.sim;
        let is_done = |sim: &Sim, pool: &Value| {
            sim.has_rolled_out(pool) && condition(pool, "Progressing")["reason"] == "NewMachineSetAvailable"
        };
        let all_done = |sim: &Sim| sim.server.all(Kind::Deployment).all(|pool| is_done(sim, pool));
        for _ in 0..12 {
            lift_own_marks(sim);
            sim.run_for(2);
            sim.run_until(|sim| all_done(sim) || (sim.silent_seconds() > 5 && remedy(sim).is_some()));
            let Some((kind, name, patch)) = remedy(sim).filter(|_| !all_done(sim)) else {
                return lift_own_marks(sim);
            };
            sim.narrate(format!("{patch} on {name}"));
            sim.server.merge(kind, &name, &patch);
        }
        panic!("no remedy helps: {}", sim.waiting());
    }

    fn assert_all_is_well(&mut self) {
        self.sim.settle();
        assert!(self.sim.server.all(Kind::Deployment).all(|pool| self.sim.has_rolled_out(pool)));
        assert_eq!(self.sim.cordoned(), [""; 0]);
        self.sim.run_until(|sim| sim.server.all(Kind::Pod).all(is_ready));
        let is_released = |pod: &Value| !label(pod, keys::RELEASED_HASH).is_empty();
        assert!(!self.sim.server.all(Kind::Pod).any(is_released), "a pod is left without its ReplicaSet");
    }
}

/// The administrator ends cordons and preservations, but leaves a node alone while it is being updated.
fn lift_own_marks(sim: &mut Sim) {
    let uncordon = json!({"metadata": {"labels": {"cordoned-by": null}}, "spec": {"unschedulable": null}});
    for node in
        sim.server.select(Kind::Node, |node| !label(node, "cordoned-by").is_empty() && !is_selected(node))
    {
        sim.server.merge(Kind::Node, name(&node), &uncordon);
    }
    let let_go = json!({
        "metadata": {"annotations": {keys::PRESERVE: null}},
        "status": {"currentStatus": {"preserveExpiryTime": null}},
    });
    for machine in sim.server.list(Kind::Machine) {
        sim.server.merge(Kind::Machine, name(&machine), &let_go);
    }
}

/// What a pool's status asks of a person, as a patch to an object.
fn remedy(sim: &Sim) -> Option<(Kind, String, Value)> {
    let is_candidate =
        |node: &&Value| !label(node, keys::CANDIDATE_FOR_UPDATE).is_empty() && !is_selected(node);
    sim.server.all(Kind::Deployment).find_map(|pool| {
        let waiting = condition(pool, "Waiting");
        let request = |key: &str| {
            (Kind::Deployment, name(pool).into(), json!({"metadata": {"annotations": {key: sim.server.now}}}))
        };
        match text(&waiting["reason"]) {
            _ if text(&waiting["message"]).contains("has halted") => Some(request(keys::RESUME)),
            "UpdatesFailed" => Some(request(keys::RETRY)),
            _ if let Some(machine) = sim.server.all(Kind::Machine).find(|it| phase(it) == "Failed") => {
                Some((
                    Kind::Machine,
                    name(machine).into(),
                    json!({"metadata": {"deletionTimestamp": sim.server.now}}),
                ))
            }
            _ if text(&waiting["message"]).contains(keys::SELECTED_FOR_UPDATE)
                && let Some(node) = sim.server.all(Kind::Node).find(is_candidate) =>
            {
                Some((
                    Kind::Node,
                    name(node).into(),
                    json!({"metadata": {"labels": {keys::SELECTED_FOR_UPDATE: "true"}}}),
                ))
            }
            // The pool has too few nodes for the budget's pods to go anywhere.
            _ if text(&waiting["message"]).contains("default/budget") && sim.unready_pods() > 0 => {
                Some((Kind::Budget, "budget".into(), json!({"spec": {"maxUnavailable": 100}})))
            }
            _ => {
                pool["metadata"]["annotations"][keys::ROLLED_BACK].is_string().then(|| request(keys::RESUME))
            }
        }
    })
}
