//! The command line, with one file for each command.

mod adopt;
mod clusters;
mod completion;
mod controller;
mod crds;
mod daemon;
mod halt;
mod history;
mod kubeconfig;
pub mod manifest;
mod output;
mod page;
mod pause;
mod plan;
mod policy;
mod provider;
mod rehearsal;
mod release;
mod restart;
mod retry;
mod status;
mod undo;
mod view;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

/// Nothing failed, but a rollout is under way, a plan has blockers or a rollback is pending.
const NOT_YET: u8 = 3;
/// What a shell reports for a process that SIGPIPE ended.
const PIPE_CLOSED: u8 = 141;

/// Rolls pools of Kubernetes machines so that each pod moves once.
#[derive(Debug, Parser)]
#[command(name = "landfall", version)]
enum Command {
    /// Show how far pools have rolled, and what they wait for
    Status(status::Flags),
    /// Show what a change would do to a pool, and write nothing
    Plan(plan::Flags),
    /// Show a pool's rules, and where each comes from
    Policy(output::ReportFlags),
    /// List a pool's revisions, with what changed in each
    History(output::ReportFlags),
    /// Roll a pool back to an earlier revision
    Undo(undo::Flags),
    /// Stop a pool's rollout where it is
    Pause(clusters::PoolFlags),
    /// Let a paused pool go on, or overrule a halt
    Resume(clusters::PoolFlags),
    /// Replace every machine of a pool with one of the same class
    Restart(clusters::PoolFlags),
    /// Try again the nodes of a pool whose update in place has failed
    Retry(clusters::PoolFlags),
    /// Print the manifests of a pool for nodes that already exist
    Adopt(adopt::Flags),
    /// Take every mark of landfall's off the nodes, once the controller has stopped
    Release(release::Flags),
    /// Manage MachineDeployments and MachineSets
    Controller(controller::Flags),
    /// Run a built-in provider, which turns Machines into nodes
    #[command(subcommand)]
    Provider(Box<provider::Provider>),
    /// Print the CustomResourceDefinitions as YAML
    Crds,
    /// Print a shell's completion script
    Completion { shell: clap_complete::Shell },
}

impl Command {
    async fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Status(flags) => return status::run(flags).await,
            Self::Plan(flags) => return plan::run(flags).await,
            Self::Undo(flags) => return undo::run(flags).await,
            Self::Policy(flags) => policy::run(flags).await,
            Self::History(flags) => history::run(flags).await,
            Self::Pause(flags) => pause::pause(flags).await,
            Self::Resume(flags) => pause::resume(flags).await,
            Self::Restart(flags) => restart::run(flags).await,
            Self::Retry(flags) => retry::run(flags).await,
            Self::Adopt(flags) => adopt::run(flags).await,
            Self::Release(flags) => release::run(flags).await,
            Self::Controller(flags) => controller::run(flags).await,
            Self::Provider(provider) => provider.run().await,
            Self::Crds => crds::run(),
            Self::Completion { shell } => completion::script(shell),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

pub async fn main() -> ExitCode {
    run(std::env::args_os().collect()).await.unwrap_or_else(|error| {
        if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe) {
            return PIPE_CLOSED.into();
        }
        _ = writeln!(io::stderr(), "landfall: {}", output::harmless(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

async fn run(mut words: Vec<OsString>) -> anyhow::Result<ExitCode> {
    let parser = match words.first().and_then(|path| Path::new(path).file_stem()?.to_str()) {
        Some("kubectl_complete-landfall") => {
            return completion::for_kubectl(&words[1..]).map(|()| ExitCode::SUCCESS);
        }
        Some("kubectl-landfall") => Command::command().bin_name("kubectl landfall"),
        Some("machine-controller-manager") => {
            words = controller::from_gardener(words);
            Command::command()
        }
        _ => Command::command(),
    };
    put_command_first(&mut words);
    Command::from_arg_matches(&parser.get_matches_from(words))?.run().await
}

/// kubectl also takes its flags ahead of the command, and aliases put them there.
fn put_command_first(words: &mut [OsString]) {
    let mut place = 1;
    while let Some(flag) = words.get(place).and_then(|word| word.to_str()?.strip_prefix('-')) {
        let has_value_next = flag == "n" || (flag.starts_with('-') && !flag.contains('='));
        place += 1 + usize::from(has_value_next);
    }
    if place < words.len() {
        words[1..=place].rotate_right(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_may_come_before_the_command() {
        for (given, meant) in [
            ("x -n status --context=c -A plan web", "x plan -n status --context=c -A web"),
            ("x status -n a", "x status -n a"),
            ("x --help", "x --help"),
        ] {
            let mut words: Vec<_> = given.split(' ').map(OsString::from).collect();
            put_command_first(&mut words);
            assert_eq!(words, meant.split(' ').collect::<Vec<_>>());
        }
    }
}
