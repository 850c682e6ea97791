use anyhow::ensure;
use jiff::Timestamp;
use serde_json::json;

use super::clusters::PoolFlags;
use super::output::say;
use crate::api::keys;

pub async fn run(PoolFlags { pool, clusters }: PoolFlags) -> anyhow::Result<()> {
    let clusters = clusters.connect().await?;
    ensure!(clusters.pool(&pool).await?["spec"]["paused"] != true, "{pool} is paused; resume it first");
    let annotations = json!({keys::RESTARTED_AT: format!("{:.3}", Timestamp::now())});
    clusters
        .patch_pool(&pool, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}))
        .await?;
    say(&format!("Restarting {pool}: every machine will be replaced."))
}
