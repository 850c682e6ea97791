use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

/// Only landfall's own lines are written: kube logs whole response bodies, which can hold secrets.
pub fn start(verbosity: u32, format: Format) {
    let level = if verbosity > 3 { Level::DEBUG } else { Level::INFO };
    let ours = Targets::new().with_default(LevelFilter::OFF).with_target("landfall", level);
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        Format::Json => lines.json().flatten_event(true).boxed(),
        Format::Text => lines.boxed(),
    };
    tracing_subscriber::registry().with(lines).with(ours).init();
}
