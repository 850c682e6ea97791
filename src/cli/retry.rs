use anyhow::ensure;
use jiff::Timestamp;
use serde_json::json;

use super::clusters::PoolFlags;
use super::output::say;
use crate::api::keys;

pub async fn run(PoolFlags { pool: name, clusters }: PoolFlags) -> anyhow::Result<()> {
    let clusters = clusters.connect().await?;
    let spec = &clusters.pool(&name).await?["spec"];
    ensure!(
        spec["strategy"]["type"] == crate::api::Strategy::IN_PLACE,
        "{name} is not updated in place, and replaces failed machines by itself; `resume` overrules a halt"
    );
    let annotations = json!({keys::RETRY: format!("{:.3}", Timestamp::now())});
    clusters.patch_pool(&name, json!({"metadata": {"annotations": annotations}})).await?;
    let next = if spec["paused"] == true { " It is paused: resume it to start." } else { "" };
    say(&format!("Trying the failed nodes of {name} again.{next}"))
}
