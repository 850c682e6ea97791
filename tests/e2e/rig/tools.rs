//! The programs that `hack/tools` provides.

use std::process::{Command, Stdio};

const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/hack/tools");

/// The words that run the program.
pub fn tool_words(name: &str) -> [&str; 5] {
    ["sh", "-c", r#"PATH=$("$0" "$1") && exec "$@""#, TOOLS, name]
}

pub fn tool(name: &str) -> Command {
    let [shell, arguments @ ..] = tool_words(name);
    let mut command = Command::new(shell);
    command.args(arguments);
    command
}

/// What the command printed. It must succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{command:?} failed\n{text}");
    text
}
