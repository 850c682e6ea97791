use anyhow::ensure;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::clusters::PoolFlags;
use super::output::say;
use crate::api::keys;

pub async fn run(PoolFlags { pool, clusters }: PoolFlags) -> anyhow::Result<()> {
    let clusters = clusters.connect().await?;
    ensure!(clusters.pool(&pool).await?["spec"]["paused"] != true, "{pool} is paused; resume it first");
    clusters.patch_pool(&pool, patch()).await?;
    say(&format!("Restarting {pool}: every machine will be replaced."))
}

/// Makes a new revision of the same class.
pub fn patch() -> Value {
    let annotations = json!({keys::RESTARTED_AT: format!("{:.3}", Timestamp::now())});
    json!({"spec": {"template": {"metadata": {"annotations": annotations}}}})
}
