//! What MCM leaves in a cluster, and how it reads what it finds there.

use landfall::api::keys;

use super::actuator::zone;
use crate::rig::*;

/// Makes a set of the pool with a name and a hash that landfall would not choose, and brings up its machines.
pub fn add_set(rig: &Rig, pool: &Object, class: &str, revision: usize, replicas: usize) -> Object {
    let labels = json!({"name": pool.name(), keys::TEMPLATE_HASH: format!("123456{revision}")});
    let template =
        zone(pool.name(), class, 0)["spec"]["template"].take().with("metadata.labels", labels.clone());
    let desired = pool.count("/spec/replicas");
    let set = rig.create(manifest(SET, &format!("{}-5678{revision}", pool.name())).merge(json!({
        "metadata": {
            "labels": labels, "finalizers": [keys::FINALIZER], "ownerReferences": owned_by(pool),
            "annotations": {
                keys::REVISION: revision.to_string(),
                keys::DESIRED_REPLICAS: desired.to_string(),
                keys::MAX_REPLICAS: (desired + 1).to_string(),
            },
        },
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": labels}, "template": template,
            "machineClass": {}, "minReadySeconds": 500,
        },
    })));
    let names = Vec::from_iter((0..replicas).map(|index| format!("{}-{index}", set.name())));
    for name in &names {
        rig.create(
            manifest(MACHINE, name).merge(template.clone()).with("metadata.ownerReferences", owned_by(&set)),
        );
    }
    rig.until("its machines are up", |now| {
        names.iter().all(|name| {
            now.get(MACHINE, name).is_some_and(Object::is_available) && now.get(NODE, name).is_some()
        })
    });
    set
}

/// Why MCM, started now, would make a set, scale one, or make or delete a machine for a set's own sake.
pub fn objection(now: &State, pool: &str) -> Option<String> {
    let pool = now.get(POOL, pool)?;
    let replicas = pool["spec"]["replicas"].to_string();
    let mut sets: Vec<_> = now.all(SET).filter(|set| set.owner() == pool.name()).collect();
    sets.sort_by_key(|set| (set.text("/metadata/creationTimestamp"), set.name()));
    let unhashed = |set: &Object| {
        set["spec"]["template"].clone().with("metadata.labels", json!({keys::TEMPLATE_HASH: null}))
    };
    let Some(new) = sets.iter().find(|set| unhashed(set) == pool["spec"]["template"]) else {
        return Some("no set has the pool's template".into());
    };
    if new.count("/spec/replicas") == 0 && pool.count("/status/updatedReplicas") > 0 {
        return Some(format!("it takes {} for the new set", new.name()));
    }
    sets.iter().find_map(|set| {
        let size = set.count("/spec/replicas");
        let selector = set["spec"]["selector"]["matchLabels"].as_object().unwrap();
        let counts = |machine: &&Object| {
            machine.owner() == set.name()
                && machine.phase() != "Terminating"
                && selector.iter().all(|(key, value)| machine.label(key) == value.as_str())
        };
        let objections = [
            (!selector.contains_key(keys::TEMPLATE_HASH), "has no hash"),
            (size > 0 && set.annotation(keys::DESIRED_REPLICAS) != Some(&replicas), "looks scaled"),
            (now.all(MACHINE).filter(counts).count() != size, "has too many machines, or too few"),
        ];
        objections.iter().find(|(holds, _)| *holds).map(|(_, what)| format!("{} {what}", set.name()))
    })
}
