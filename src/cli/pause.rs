//! `pause` and `resume`.

use serde_json::json;

use super::clusters::PoolFlags;
use super::output::say;

pub async fn run(PoolFlags { pool, clusters }: PoolFlags, paused: bool) -> anyhow::Result<()> {
    let clusters = clusters.connect().await?;
    if (clusters.pool(&pool).await?["spec"]["paused"] == true) == paused {
        return say(&format!("{pool} is {} paused.", if paused { "already" } else { "not" }));
    }
    clusters.patch_pool(&pool, json!({"spec": {"paused": paused.then_some(true)}})).await?;
    match paused {
        true => say(&format!("Paused {pool}. Drains that have begun go on, and it still scales and heals.")),
        false => say(&format!("Resumed {pool}.")),
    }
}
