use std::time::Duration;

use anyhow::Context;

/// Reads a duration as Go writes it.
pub fn duration(text: &str) -> anyhow::Result<Duration> {
    let span =
        text.parse::<kube::core::Duration>().ok().filter(|span| !text.is_empty() && !span.is_negative());
    Ok(span.context("use a duration such as 90s or 1h30m")?.into())
}
