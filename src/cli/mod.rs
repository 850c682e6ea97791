//! The command line, with one file for each command.

mod crds;
mod daemon;

use clap::Parser;

/// Rolls pools of Kubernetes machines so that each pod moves once.
#[derive(Debug, Parser)]
#[command(name = "landfall", version)]
pub enum Command {
    /// Print the CustomResourceDefinitions as YAML
    Crds,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Crds => crds::run(),
        }
    }
}
