use insta::assert_snapshot;
use landfall::api::keys;
use landfall::cluster::Verb;
use landfall::model::Kind;
use serde_json::json;

use crate::model::{App, Sim, is_ready, name, with_every_crash};

fn four_machines_with(app: App) -> Sim {
    Sim::pool(4, 1, 0).with(app)
}

/// Returns the nodes that the controller evicted from.
fn roll(sim: &mut Sim) -> Vec<&str> {
    sim.set_class("b");
    sim.settle();
    assert!(sim.machines().iter().all(|machine| machine.starts_with('b')));
    sim.transcript.all("evict")
}

#[test]
fn the_next_victim_is_emptied_while_its_replacement_boots() {
    let story = |sim: &mut Sim| _ = roll(sim);
    assert_snapshot!(with_every_crash(|| four_machines_with(App::new("app", 12)), story), @"
    0:00 user    class b
    0:00 create  b5
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 4.
    0:00 taint   a1 a2 a3 a4
    1:00 evict   1 from a1
    1:05 delete  a1
    1:05 evict   1 from a2
    1:10 evict   2 from a2
    1:15 create  b6
    2:15 delete  a2
    2:15 evict   3 from a3
    2:25 create  b7
    3:25 delete  a3
    3:35 create  b8
    4:35 delete  a4
    4:45 event   RolloutComplete: Rolled to revision 2 in 4m 45s. Evictions: 12. Replacements on current nodes: 12, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn each_pod_moves_the_moment_that_its_budget_allows() {
    let prepare = || Sim::pool(3, 1, 0).with(App::new("app", 9)).with_budget("budget", "app", 1);
    assert_snapshot!(with_every_crash(prepare, |sim| _ = roll(sim)), @"
    0:00 user    class b
    0:00 create  b4
    0:00 event   RolloutStarted: Rolling to revision 2 (class b). Machines to replace: 3.
    0:00 taint   a1 a2 a3
    1:00 evict   1 from a1
    1:05 evict   1 from a1
    1:10 evict   1 from a1
    1:10 delete  a1
    1:15 evict   1 from a2
    1:20 evict   1 from a2
    1:20 create  b5
    1:25 evict   1 from a2
    2:20 delete  a2
    2:30 create  b6
    3:30 evict   1 from a3
    3:35 evict   1 from a3
    3:40 evict   1 from a3
    3:40 delete  a3
    3:50 event   RolloutComplete: Rolled to revision 2 in 3m 50s. Evictions: 9. Replacements on current nodes: 9, on outdated nodes: 0. Pods moved more than once: 0.
    ");
}

#[test]
fn an_emptied_victim_is_not_cordoned_and_survives_a_rollback() {
    let mut sim = four_machines_with(App::new("app", 12));
    sim.set_class("b");
    sim.run_until(|sim| sim.pods_on("a2") == 0);
    assert!(sim.server.get(Kind::Node, "a2").unwrap()["spec"]["unschedulable"].is_null());
    sim.roll_back_to("previous");
    sim.settle();
    assert_eq!(sim.machines()[..3], ["a2", "a3", "a4"]);
}

#[test]
fn it_can_be_turned_off() {
    let mut sim = four_machines_with(App::new("app", 12)).with_options(|options| options.move_ahead = false);
    assert!(roll(&mut sim).is_empty());
}

#[test]
fn with_a_hundred_soft_taints_it_needs_the_fence() {
    let cluster = |others, effect| four_machines_with(App::new("app", 12)).with_other_nodes(others, effect);
    assert!(!roll(&mut cluster(95, "PreferNoSchedule")).is_empty());
    assert!(!roll(&mut cluster(200, "NoExecute")).is_empty());
    assert!(roll(&mut cluster(99, "PreferNoSchedule")).is_empty());
    let fence = |options: &mut landfall::plan::Options| options.steering = landfall::plan::Steering::Fence;
    let mut fenced = cluster(99, "PreferNoSchedule").with_options(fence);
    assert!(!roll(&mut fenced).is_empty());
}

#[test]
fn only_pods_that_will_be_replaced_and_plainly_fit_are_moved() {
    let app = || App::new("app", 12);
    let spec = |spec| app().with(json!({"spec": spec}));
    let required = |rule| json!({"requiredDuringSchedulingIgnoredDuringExecution": rule});
    let class = |operator, class| {
        let term = json!({"matchExpressions": [{"key": "class", "operator": operator, "values": [class]}]});
        spec(json!({"affinity": {"nodeAffinity": required(json!({"nodeSelectorTerms": [term]}))}}))
    };
    let left = [
        app().owned_by("batch/v1", "Job"),
        app().with(json!({"metadata": {"ownerReferences": null}})),
        app().with(json!({"metadata": {"annotations": {keys::SAFE_TO_EVICT: "false"}}})),
        spec(json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]})),
        spec(json!({"affinity": {"podAffinity": required(json!([{}]))}})),
        spec(json!({"affinity": {"podAntiAffinity": required(json!([{}]))}})),
        spec(json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]})),
        spec(json!({"volumes": [{"name": "v", "ephemeral": {}}]})),
        spec(json!({"initContainers": [{"ports": [{"hostPort": 80}]}]})),
        spec(json!({"initContainers": [{"resources": {"requests": {"cpu": "4500m"}}}]})),
        spec(json!({"overhead": {"example.com/gpu": "1"}})),
        spec(json!({"resourceClaims": [{"name": "gpu"}]})),
        spec(json!({"schedulerName": "other"})),
        spec(json!({"nodeSelector": {"disk": "ssd"}})),
        spec(json!({"tolerations": [{"operator": "Exists"}]})),
        class("NotIn", "b"),
    ];
    for (index, app) in left.into_iter().enumerate() {
        assert!(roll(&mut four_machines_with(app)).is_empty(), "case {index} was moved");
    }
    for app in [app().owned_by("apps/v1", "StatefulSet"), class("In", "b")] {
        assert!(!roll(&mut four_machines_with(app)).is_empty());
    }
}

#[test]
fn a_pod_is_not_sent_to_a_node_whose_taint_it_does_not_tolerate() {
    let mut sim = four_machines_with(App::new("app", 12));
    sim.set_class("b");
    sim.run_for(59);
    sim.server.create(Kind::Node, crate::model::node("b5", "b"));
    sim.server.merge(
        Kind::Node,
        "b5",
        &json!({"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}),
    );
    sim.run_for(60);
    assert!(sim.transcript.all("evict").is_empty());
}

#[test]
fn a_workloads_only_ready_replica_is_left_to_the_provider() {
    let names = ["one", "two", "three", "four"];
    let mut sim = names.into_iter().fold(Sim::pool(4, 1, 0), |sim, name| sim.with(App::new(name, 1)));
    assert!(roll(&mut sim).is_empty());
}

#[test]
fn a_new_node_is_filled_to_eighty_percent_until_the_victim_may_go() {
    let mut sim = four_machines_with(App::new("app", 24));
    sim.set_class("b");
    sim.run_for(120);
    assert_eq!([sim.pods_on("b5"), sim.pods_on("a2")], [8, 4]);
}

#[test]
fn a_pod_that_prefers_to_be_apart_moves_ahead_only_to_a_node_without_a_sibling() {
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{}]});
    for wish in [
        json!({"affinity": {"podAntiAffinity": preferred}}),
        json!({"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}),
    ] {
        let moved = |app: App| roll(&mut four_machines_with(app)).len();
        // The first finds an empty node. After that every new node has one when it could move.
        assert_eq!(moved(App::new("app", 12).with(json!({"spec": wish}))), 1);
        assert_eq!(moved(App::new("app", 12)), 7);
    }
}

#[test]
fn at_most_one_waves_pods_are_in_motion() {
    let mut sim = Sim::pool(6, 1, 0).with(App { start_seconds: 100, ..App::new("app", 12) });
    sim.set_class("b");
    sim.run_until(|sim| {
        assert!(sim.unready_pods() <= 2, "{} pods are down", sim.unready_pods());
        !sim.has_node("a6")
    });
}

#[test]
fn the_last_wave_waits_for_its_own_machines() {
    let mut sim = four_machines_with(App::new("app", 12));
    assert!(!roll(&mut sim).contains(&"a4"));
    assert_ne!(sim.pods_on("b8"), 0);
}

#[test]
fn a_replacement_that_lands_on_an_old_node_ends_it_for_that_workload() {
    let bouncing = App { ignores_soft_taint: true, ..App::new("app", 6) };
    let mut sim = Sim::pool(6, 1, 0).with(bouncing);
    roll(&mut sim);
    assert_eq!(sim.transcript.lines("evict").count(), 1);
    assert!(!sim.events("RolloutComplete")[0].ends_with("more than once: 0."));
}

#[test]
fn a_replacement_that_stays_unschedulable_ends_it_and_holds_no_deletion() {
    let mut sim = Sim::pool(4, 1, 0).with(App::new("app", 12)).with_budget("budget", "app", 1);
    let fitting = sim.workloads.apps[0].clone();
    sim.set_class("b");
    sim.run_for(63);
    sim.workloads.apps[0] = fitting.clone().with(json!({"spec": {"nodeSelector": {"class": "none"}}}));
    sim.run_for(5);
    assert_eq!((sim.transcript.all("evict"), sim.transcript.all("delete")), (vec!["a1", "a1"], vec!["a1"]));

    sim.run_for(30);
    sim.workloads.apps[0] = fitting;
    let stranded = sim.server.all(Kind::Pod).find(|pod| !is_ready(pod)).map(name).unwrap().to_owned();
    sim.server.remove(Kind::Pod, &stranded);
    sim.settle();
    assert_eq!(sim.transcript.all("evict").len(), 2);
}

#[test]
fn a_deletion_waits_for_its_moves_only_while_they_make_progress() {
    let mut sim = Sim::pool(2, 1, 0).with(App::new("app", 6)).with_budget("budget", "app", 1);
    sim.set_class("b");
    sim.run_for(66);
    sim.workloads.apps[0].start_seconds = 1000;
    sim.run_for(110);
    assert_eq!(sim.waiting(), "Moving pods off a1 as fast as their budgets allow.");
    sim.run_for(20);
    assert_eq!(sim.transcript.all("delete"), ["a1"]);
}

#[test]
fn a_pod_whose_eviction_is_refused_again_and_again_is_left_to_the_provider() {
    let mut sim = Sim::pool(2, 1, 0).with(App::new("app", 2)).with_budget("budget", "app", 1);
    sim.faults.denied = Some(|write| write.verb == Verb::Evict);
    sim.set_class("b");
    sim.run_for(65);
    assert_eq!(sim.transcript.all("delete"), ["a1"]);
}

#[test]
fn victims_go_named_broken_empty_the_rest_and_blocked_last() {
    let on = |name, node: &str| App::new(name, 1).with(json!({"spec": {"nodeName": node}}));
    let sim = Sim::pool(5, 0, 2).with(on("held", "a1")).with(on("two", "a2")).with(on("five", "a5"));
    let mut sim = sim.with_budget("budget", "held", 0);
    sim.workloads.apps.clear();
    crate::model::set_phase(&mut sim.server, "a4", "Unknown");
    let annotations = json!({keys::TRIGGER_DELETION: "a5~2040-01-01T00:00:00Z"});
    sim.edit(json!({"metadata": {"annotations": annotations}}));
    sim.set_class("b");
    sim.run_until(|sim| sim.transcript.all("delete").len() == 5);
    assert_eq!(sim.transcript.all("delete"), ["a5", "a4", "a3", "a2", "a1"]);
}

#[test]
fn the_counts_survive_a_restart() {
    let mut sim = four_machines_with(App::new("app", 12)).with_options(|options| options.move_ahead = false);
    sim.set_class("b");
    sim.run_until(|sim| sim.machines().contains(&"b7"));
    sim.restart();
    sim.settle();
    assert!(sim.events("RolloutComplete")[0].contains("Evictions: 12. Replacements on current nodes: 12,"));
}

#[test]
fn pods_that_miss_the_new_nodes_of_a_large_cluster_get_one_event() {
    for (nodes, events) in [(50, 0), (101, 1)] {
        let mut sim = four_machines_with(App { ignores_soft_taint: true, ..App::new("app", 4) })
            .with_other_nodes(nodes, "PreferNoSchedule");
        sim.set_class("b");
        sim.run_for(100);
        sim.restart();
        sim.settle();
        assert_eq!(sim.events("PodsLandingOnOldNodes").len(), events);
    }
}

#[test]
fn a_malformed_rollback_leaves_the_counts_alone() {
    let mut sim = Sim::pool(4, 1, 0).with(App::new("app", 12));
    sim.set_class("b");
    sim.run_for(68);
    sim.roll_back_to("nonsense");
    sim.settle();
    let closing = sim.events("RolloutComplete").join("");
    assert!(closing.contains("Evictions: 12."), "{closing}");
}

#[test]
fn moving_ahead_and_a_deletion_do_not_take_both_replicas() {
    let slow = App { start_seconds: 100, ..App::new("slow", 2) };
    let mut sim = Sim::pool(4, 1, 0).with(App::new("first", 1)).with(slow).with(App::new("rest", 9));
    sim.set_class("b");
    for _ in 0..400 {
        sim.run_for(1);
        let is_up = |pod: &&serde_json::Value| name(pod).starts_with("slow") && is_ready(pod);
        let ready = sim.server.all(Kind::Pod).filter(is_up).count();
        assert!(ready > 0, "no replica is ready at {}", sim.second());
    }
}

#[test]
fn a_stateful_set_moves_one_pod_at_a_time() {
    let labels = json!({"metadata": {"labels": {keys::STATEFUL_POD_NAME: "db"}}});
    let mut sim = four_machines_with(App::new("db", 12).owned_by("apps/v1", "StatefulSet").with(labels));
    assert!(roll(&mut sim).len() > 1);
    assert!(sim.transcript.lines("evict").all(|line| line.objects.len() == 1), "{}", sim.transcript);
}
