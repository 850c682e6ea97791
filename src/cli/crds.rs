use std::io::Write;

use crate::api::crd;

pub fn run() -> anyhow::Result<()> {
    Ok(std::io::stdout().write_all(serde_saphyr::to_string_multiple(&crd::all())?.as_bytes())?)
}
