//! Text for a person. It is the only source of escape sequences, and lets none through from its input.

use std::{env, io};

use clap::builder::styling::{AnsiColor, Style};

use super::output::harmless;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const MAGENTA: Style = AnsiColor::Magenta.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

/// The columns that a label takes.
const MARGIN: usize = 11;

pub type Span = (Style, String);

#[derive(Clone, Copy)]
pub struct Terminal {
    pub width: usize,
    pub height: usize,
    pub has_colour: bool,
}

impl Terminal {
    /// The one on standard output, if it can move its cursor.
    pub fn find() -> Option<Self> {
        let (width, height) = terminal_size::terminal_size_of(io::stdout())?;
        let has_colour = env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let is_dumb = env::var_os("TERM").is_some_and(|name| name == "dumb");
        (!is_dumb).then_some(Self { width: width.0.into(), height: height.0.into(), has_colour })
    }

    /// What replaces the `previous` frame with the next. Both must fit the screen.
    pub fn redraw(self, previous: &str, next: &str) -> String {
        let erase = match previous.lines().count() {
            0 => String::new(),
            rows => format!("\x1b[{rows}F\x1b[J"),
        };
        // Lines are cut at the edge meanwhile: a wrapped one would spoil the count of rows.
        format!("{erase}\x1b[?7l{next}\x1b[?7h")
    }

    pub fn fit(self, frame: &str) -> String {
        frame.split_inclusive('\n').take(self.height.saturating_sub(1).max(1)).collect()
    }
}

pub struct Page {
    terminal: Option<Terminal>,
    text: String,
}

impl Page {
    pub fn new(terminal: Option<Terminal>) -> Self {
        Self { terminal, text: String::new() }
    }

    /// The columns to the right of the labels. Off a terminal there is no limit.
    pub fn room(&self) -> Option<usize> {
        self.terminal.map(|terminal| terminal.width.clamp(40, 120) - MARGIN - 1)
    }

    pub fn line(&mut self, spans: impl IntoIterator<Item = Span>) {
        let has_colour = self.terminal.is_some_and(|terminal| terminal.has_colour);
        for (style, text) in spans {
            let style = if has_colour && !text.is_empty() { style } else { PLAIN };
            self.text += &format!("{style}{}{style:#}", harmless(&text));
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    pub fn labelled(&mut self, label: &str, spans: impl IntoIterator<Item = Span>) {
        self.line([(DIM, format!("{:MARGIN$}", format!("  {label}")))].into_iter().chain(spans));
    }

    pub fn paragraph(&mut self, mut label: &str, style: Style, text: &str) {
        // Names stay whole, so that they can be copied.
        let options = textwrap::Options::new(self.room().unwrap_or(usize::MAX))
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        for line in textwrap::wrap(&harmless(text), options) {
            self.labelled(std::mem::take(&mut label), [(style, line.into())]);
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

/// "1 machine", "2 machines"
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// In its largest unit that gives two figures or so: "45s", "12m", "3h".
pub fn roughly(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
