//! Overruling a halt, or an automatic rollback.

use serde_json::{Value, json};

use super::clusters::Clusters;
use super::output::say;
use super::rehearsal::put;
use super::view::View;
use crate::api::keys;
use crate::model::{Cause, Halt, Kind};

pub async fn find(clusters: &Clusters, name: &str, pool: &Value) -> anyhow::Result<Option<Halt>> {
    let mut view = View::new(clusters);
    view.load(&[Kind::Set]).await?;
    put(&mut view.caches, Kind::Deployment, pool)?;
    Ok(view.plan_of(name)?.pool.halt().cloned())
}

pub fn has_rollback_on_record(pool: &Value) -> bool {
    pool["metadata"]["annotations"].get(keys::ROLLED_BACK).is_some()
}

pub async fn overrule(clusters: &Clusters, name: &str, pool: &Value) -> anyhow::Result<()> {
    let halt = find(clusters, name, pool).await?;
    if halt.is_none() && !has_rollback_on_record(pool) {
        return say(&format!("{name} is not paused or halted."));
    }
    clusters.patch_pool(name, json!({"metadata": {"annotations": {keys::RESUME: "true"}}})).await?;
    if let Some(Halt { cause, detail, .. }) = halt {
        let effect = match cause {
            Cause::Workloads => "The workload gate is off for the rest of this rollout",
            Cause::NodeConditions => "Node conditions are not checked for the rest of this rollout",
            Cause::Machines => "The failure budget starts anew",
        };
        say(&format!("Overruled the halt of {name}: {detail}. {effect}."))?;
    }
    if has_rollback_on_record(pool) {
        say(&format!("Cleared the automatic rollback of {name}. It no longer holds up later pools."))?;
    }
    Ok(())
}
