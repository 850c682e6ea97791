//! What goes to standard output.

use std::io::{self, Write};

/// Text from a cluster or a file, with all that a terminal would obey spelled out.
pub fn harmless(text: &str) -> String {
    let spell = |c: char| if is_obeyed(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}

/// Control characters, and those that reorder text.
fn is_obeyed(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Unlike `print!`, it does not panic on a closed pipe.
pub fn write(text: &str) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
}

pub fn say(line: &str) -> anyhow::Result<()> {
    write(&(harmless(line) + "\n"))
}
