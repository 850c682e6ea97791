//! What goes to standard output.

use std::io::{self, Write};

use clap::ValueEnum;
use serde::Serialize;

use super::clusters::PoolFlags;
use super::page::{Page, Terminal};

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

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

/// For a command that reports on one pool.
#[derive(Debug, clap::Args)]
pub struct ReportFlags {
    /// Print for a script
    #[arg(long, short, value_name = "FORMAT")]
    pub output: Option<Format>,
    #[command(flatten)]
    pub pool: PoolFlags,
}

/// An answer that can be shown to a person or handed to a script.
pub trait Report: Serialize {
    fn draw(&self, page: &mut Page);

    fn encode(&self, format: Format) -> anyhow::Result<String> {
        let text = match format {
            Format::Json => serde_json::to_string_pretty(self)? + "\n",
            Format::Yaml => serde_saphyr::to_string(&self)?,
        };
        // The encoders escape only what their formats forbid.
        let spell = |c: char| match c != '\n' && is_obeyed(c) {
            true => format!("\\u{:04x}", u32::from(c)),
            false => c.into(),
        };
        Ok(text.chars().map(spell).collect())
    }

    fn print(&self, format: Option<Format>) -> anyhow::Result<()> {
        match format {
            Some(format) => write(&self.encode(format)?),
            None => write(&self.text(Terminal::find())),
        }
    }

    fn text(&self, terminal: Option<Terminal>) -> String {
        let mut page = Page::new(terminal);
        self.draw(&mut page);
        page.into_text()
    }
}

#[cfg(test)]
mod tests {
    use super::super::page::PLAIN;
    use super::*;

    impl Report for String {
        fn draw(&self, page: &mut Page) {
            page.line([(PLAIN, self.clone())]);
            page.paragraph("label", PLAIN, self);
        }
    }

    #[test]
    fn no_format_lets_an_escape_sequence_through() {
        for obeyed in ["\x1b[2J", "\u{9b}2J", "\x07", "\r", "\x7f", "\u{202e}"] {
            let text = format!("a{obeyed}b");
            let terminal = Terminal { width: 80, height: 24, has_colour: false };
            let (json, yaml) = (text.encode(Format::Json).unwrap(), text.encode(Format::Yaml).unwrap());
            for shown in [&text.text(None), &text.text(Some(terminal)), &json, &yaml] {
                assert!(!shown.chars().any(|c| c != '\n' && is_obeyed(c)), "{shown:?}");
            }
            assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
            assert!(serde_saphyr::from_str::<String>(&yaml).unwrap().ends_with('b'));
        }
    }
}
