//! `pause` and `resume`.

use serde_json::json;

use super::clusters::PoolFlags;
use super::halt;
use super::output::say;

pub async fn pause(PoolFlags { pool: name, clusters }: PoolFlags) -> anyhow::Result<()> {
    let clusters = clusters.connect().await?;
    if clusters.pool(&name).await?["spec"]["paused"] == true {
        return say(&format!("{name} is already paused."));
    }
    clusters.patch_pool(&name, json!({"spec": {"paused": true}})).await?;
    say(&format!("Paused {name}. Drains that have begun go on, and it still scales and heals."))
}

/// One thing at a time: whoever ends a pause may not know of a halt behind it.
pub async fn resume(PoolFlags { pool: name, clusters }: PoolFlags) -> anyhow::Result<()> {
    let clusters = clusters.connect().await?;
    let pool = clusters.pool(&name).await?;
    if pool["spec"]["paused"] != true {
        return halt::overrule(&clusters, &name, &pool).await;
    }
    clusters.patch_pool(&name, json!({"spec": {"paused": null}})).await?;
    let rest = match halt::find(&clusters, &name, &pool).await {
        Ok(Some(halt)) => format!(" It is still halted: {}. A second `resume` overrules that.", halt.detail),
        _ if halt::has_rollback_on_record(&pool) => {
            " A second `resume` clears its automatic rollback.".into()
        }
        Ok(None) => String::new(),
        Err(error) => format!(" Whether it is also halted is not known: {error:#}."),
    };
    say(&format!("Resumed {name}.{rest}"))
}
