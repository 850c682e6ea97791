//! The command line, with one file for each command.

mod clusters;
mod controller;
mod crds;
mod daemon;
mod kubeconfig;
mod output;
mod provider;
mod release;
mod view;

use clap::Parser;

/// Rolls pools of Kubernetes machines so that each pod moves once.
#[derive(Debug, Parser)]
#[command(name = "landfall", version)]
pub enum Command {
    /// Manage MachineDeployments and MachineSets
    Controller(controller::Flags),
    /// Print the CustomResourceDefinitions as YAML
    Crds,
    /// Run a built-in provider, which turns Machines into nodes
    #[command(subcommand)]
    Provider(Box<provider::Provider>),
    /// Take every mark of landfall's off the nodes, once the controller has stopped
    Release(release::Flags),
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Controller(flags) => controller::run(flags).await,
            Self::Crds => crds::run(),
            Self::Provider(provider) => provider.run().await,
            Self::Release(flags) => release::run(flags).await,
        }
    }
}
