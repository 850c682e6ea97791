//! Showing the planner a pool that the cluster does not have.

use std::collections::BTreeMap;

use anyhow::Context;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::view::View;
use crate::api::{OnFailure, Rules, keys};
use crate::cluster::{Verb, Write};
use crate::controller::encode;
use crate::model::{Caches, Kind, Update};
use crate::plan::Wait;

/// Enough to take a rollback request, adopt sets, find a free name, and create the set.
const PASSES: usize = 5;

/// Adds an object to the caches, as a watch would.
pub fn put(caches: &mut Caches, kind: Kind, object: &Value) -> anyhow::Result<()> {
    let update = Update::strictly(kind, object).map_err(anyhow::Error::msg);
    let update =
        update.with_context(|| format!("{} {}", kind.resource().kind, object["metadata"]["name"]))?;
    caches.apply(update, |_, _| {});
    Ok(())
}

/// What the API server gives to a new object.
pub fn admit(object: &mut Value, name: &str, namespace: &str) {
    let metadata =
        json!({"name": name, "namespace": namespace, "uid": name, "creationTimestamp": Timestamp::now()});
    json_patch::merge(object, &json!({"metadata": metadata}));
}

/// Returns what would hold `pool` back now, and frees it from its windows and its turn. A pool that is held
/// plans nothing, and the question is what happens once it goes on.
pub fn lift_holds(view: &mut View, name: &str, pool: &mut Value) -> anyhow::Result<Vec<Wait>> {
    let is_paused = pool["spec"]["paused"] == true;
    if is_paused {
        pool["spec"]["paused"] = false.into();
    }
    put(&mut view.caches, Kind::Deployment, pool)?;
    let held = view.plan_of(name)?.pool;
    let paused =
        (is_paused && held.is_outdated() && held.policy.rules.rolling).then_some(Wait::Paused { tainted: 0 });
    if held.policy.error.is_none() {
        let rules = Rules {
            windows: Vec::new(),
            order: i32::MIN,
            max_pools_draining: None,
            on_failure: OnFailure::Halt,
            ..held.policy.rules
        };
        json_patch::merge(
            pool,
            &json!({"metadata": {"annotations": {keys::POLICY: json!(rules).to_string()}}}),
        );
    }
    Ok(paused.into_iter().chain(held.hold.or(held.brake)).collect())
}

/// Plays the controller's first passes over `pool` in the caches alone. Only its writes to the deployment
/// and the `sets` are played, so the rollout ends up open, with no machine touched.
pub fn open_rollout(view: &mut View, name: &str, pool: Value, sets: Vec<Value>) -> anyhow::Result<()> {
    let key =
        |kind, object: &Value| (kind, object["metadata"]["name"].as_str().unwrap_or_default().to_owned());
    put(&mut view.caches, Kind::Deployment, &pool)?;
    let mut objects: BTreeMap<_, _> = sets.into_iter().map(|set| (key(Kind::Set, &set), set)).collect();
    objects.insert((Kind::Deployment, name.into()), pool);

    for _ in 0..PASSES {
        let steps = view.plan_of(name)?.steps;
        let writes = steps.iter().map(|step| encode(&step.action, &view.caches, Timestamp::now()));
        let writes: Vec<_> =
            writes.filter(|write| matches!(write.kind, Kind::Deployment | Kind::Set)).collect();
        drop(steps);
        if writes.is_empty() {
            break;
        }
        for Write { verb, kind, name, mut body, .. } in writes {
            if verb == Verb::Create {
                let key = key(kind, &body);
                admit(&mut body, &key.1, &view.clusters.namespace);
                put(&mut view.caches, kind, objects.entry(key).or_insert(body))?;
            } else if let Some(object) = objects.get_mut(&(kind, name)).filter(|_| verb != Verb::Delete) {
                json_patch::merge(object, &body);
                put(&mut view.caches, kind, object)?;
            }
        }
    }
    Ok(())
}
