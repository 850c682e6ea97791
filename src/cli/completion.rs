use std::ffi::OsString;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, output};

pub fn script(shell: Shell) -> anyhow::Result<()> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "landfall", &mut script);
    output::write(&String::from_utf8(script)?)
}

/// kubectl passes the words so far. It expects the candidates for the last, then a directive.
pub fn for_kubectl(words: &[OsString]) -> anyhow::Result<()> {
    let root = Command::command();
    let Some((last, before)) = words.split_last() else { return Ok(()) };
    let command = before.iter().fold(&root, |command, word| command.find_subcommand(word).unwrap_or(command));
    let last = last.to_string_lossy();
    let candidates: Vec<_> = if last.starts_with('-') {
        let flags = command.get_arguments().filter(|flag| !flag.is_hide_set());
        flags.filter_map(|flag| Some(format!("--{}\n", flag.get_long()?))).collect()
    } else {
        command.get_subcommands().map(|command| format!("{}\n", command.get_name())).collect()
    };
    let matching: String = candidates.into_iter().filter(|candidate| candidate.starts_with(&*last)).collect();
    // With no candidate, the shell offers files.
    output::write(&format!("{matching}:0\n"))
}
