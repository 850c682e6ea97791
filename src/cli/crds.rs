use super::output;
use crate::api::crd;

pub fn run() -> anyhow::Result<()> {
    output::write(&serde_saphyr::to_string_multiple(&crd::all())?)
}
