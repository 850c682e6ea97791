//! Deployments that the controller cannot act on.

use std::fs;

use crate::rig::*;
use crate::stage::*;

#[test]
fn a_bad_pool_names_its_field_can_be_deleted_and_holds_up_no_other() {
    let stage = Stage::new(&[]);
    let faults = [
        ("spec.selector", Value::Null),
        ("spec.selector", json!({"matchLabels": {"name": "another"}})),
        ("spec.selector", json!({"matchExpressions": [{"key": "name", "operator": "Near"}]})),
        ("spec.strategy.type", json!("BlueGreen")),
        ("spec.strategy.rollingUpdate.maxSurge", json!("many")),
        ("spec.strategy.rollingUpdate.maxSurge", json!(-1)),
        ("spec.strategy.rollingUpdate.maxUnavailable", json!("1.5%")),
        ("spec.replicas", json!(1_000_000)),
        ("spec.template.spec.class.name", json!("")),
        ("spec.template.metadata", json!({"labels": {"size": 3}})),
    ];

    for (index, (path, value)) in faults.into_iter().enumerate() {
        let name = format!("bad-{index}");
        stage.create(pool(&name, "a", 1).with(path, value));

        stage.until_condition(&name, "Progressing", "InvalidSpec", &[path]);
        assert_says(&stage.until_event(&name, "InvalidSpec"), &[path]);
    }

    stage.create(pool("greedy", "a", 1).with("spec.selector.matchLabels", Value::Null));
    stage.until_condition("greedy", "Progressing", "SelectingAll", &["spec.selector"]);

    stage.bring_up(pool("web", "a", 1));
    assert_eq!(stage.now().all(MACHINE).count(), 1);
    stage.kubectl(&["delete", "mcd", "--all", "--timeout=90s"]);
}

#[test]
fn a_pool_that_turns_bad_keeps_its_machines_until_it_is_mended_or_deleted() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 2));
    let start = stage.moment();

    stage.patch(POOL, "web", pool("web", "b", 2).limits("lots", 0));
    stage.until_condition("web", "Progressing", "InvalidSpec", &["maxSurge", "lots"]);
    assert_eq!(stage.since(&start).count(|change| change.retires() || change.creates(MACHINE)), 0);

    stage.patch(POOL, "web", pool("web", "b", 2));
    stage.until_settled("web", "b");

    stage.patch(POOL, "web", field("spec.selector", Value::Null));
    stage.until_condition("web", "Progressing", "InvalidSpec", &["spec.selector"]);
    stage.delete(POOL, "web");
    stage.until("all is gone", |now| now.all(POOL).chain(now.all(MACHINE)).count() == 0);
}

#[test]
fn objects_that_do_not_decode_stop_no_watch() {
    // The rig could not read them either, so they are in a namespace that it does not watch.
    const ELSEWHERE: &str = "--namespace=kube-public";
    let rig = Rig::start();
    let _running = (rig.controller(&[ELSEWHERE]), rig.provider(&[ELSEWHERE]));
    let apply = |items: &[Value]| {
        let file = rig.control.folder.join("objects.json");
        fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
        rig.kubectl(&["apply", ELSEWHERE, "--server-side", "--filename", file.to_str().unwrap()]);
    };
    let deep = (0..200).fold(json!(1), |inner, _| json!({"deeper": inner}));
    let never =
        json!({"key": "example.com/never", "effect": "NoSchedule", "timeAdded": "9999-12-31T23:59:59Z"});

    apply(&[
        class("deep").with("provider", "other").with("providerSpec", deep.clone()),
        machine("deep", "deep").with("spec.nodeTemplate.metadata", deep.clone()),
        machine_set("deep", "deep", 1).with("spec.template.metadata", deep.clone()),
        pool("deep", "deep", 1).with("spec.template.metadata", deep),
        manifest(NODE, "odd").with("spec.taints", json!([never])),
    ]);

    for name in ["a", "b"] {
        apply(&[class(name), pool("web", name, 2)]);
        rig.until(&format!("web is on class {name}"), |now| {
            now.of_class(NODE, name).len() == 2 && now.all(NODE).count() == 3
        });
    }
}

#[test]
fn what_is_past_a_limit_is_refused_in_a_condition_and_in_bounded_memory() {
    let stage = Stage::new(&[]);
    stage.bring_up(pool("web", "a", 1));
    let peak_kibibytes = || {
        let status = fs::read_to_string(format!("/proc/{}/status", stage.controller.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let before = peak_kibibytes();
    // Each line holds the one before it nine times.
    let aliases =
        (1..12).map(|line| format!("l{line}: &l{line} [{}]\n", format!("*l{},", line - 1).repeat(9)));
    let bomb = format!("l0: &l0 {}\n{}", "x".repeat(8000), String::from_iter(aliases));

    for (policy, cause) in
        [(format!("# {}", "x".repeat(250_000)), "limit of 16384 bytes"), (bomb, "too large")]
    {
        stage.set_policy("web", &policy);
        stage.until_condition("web", "Waiting", "InvalidPolicy", &[cause]);
    }
    stage.scale(POOL, "web", i32::MAX as usize);
    stage.until_condition("web", "Progressing", "InvalidSpec", &["spec.replicas", "limit of 10000"]);

    assert_eq!(stage.now().all(MACHINE).count(), 1);
    let grown = peak_kibibytes() - before;
    assert!(grown < 16 * 1024, "it took {grown} KiB more");
}
