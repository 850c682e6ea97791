//! The benchmark behind `hack/bench`.

mod hosts;
mod measure;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/e2e/rig/mod.rs"]
mod rig;
mod scenario;
mod usage;

use std::path::PathBuf;

use clap::Parser;
use measure::Figures;
use scenario::Scenario;

/// Rolls a pool of simulated machines on a real control plane, and prints what that cost.
#[derive(Parser)]
#[command(bin_name = "hack/bench")]
struct Options {
    /// The scenarios to run [default: all]
    #[arg(value_parser = [&scenario::ALL.map(|scenario| scenario.name)[..], &[hosts::NAME]].concat())]
    scenarios: Vec<String>,
    /// Starts the controller. It is split at spaces, and gets the flags of Gardener's
    /// machine-controller-manager. The word `landfall` stands for the release build
    #[arg(long, value_name = "COMMAND", default_value = "landfall controller")]
    controller: String,
    /// Where relative paths start. Cargo has left the caller's directory.
    #[arg(long, hide = true, default_value = ".")]
    directory: PathBuf,
    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

const COLUMNS: [&str; 9] = [
    "Scenario  ",
    "Seconds (lower bound)",
    "Evictions per pod",
    "Landed on old",
    "Peak machines (allowed)",
    "Pods down (allowed)",
    "Requests per machine",
    "CPU, s",
    "Peak, MiB",
];

fn cells(scenario: &Scenario, figures: &Figures) -> [String; 9] {
    let ratio = |count: usize, total: usize| (total > 0).then(|| count as f64 / total as f64);
    let show =
        |figure: Option<f64>, digits: usize| figure.map_or("-".into(), |figure| format!("{figure:.digits$}"));
    [
        scenario.name.into(),
        format!("{:.1} ({})", figures.time.as_secs_f64(), scenario.lower_bound().as_secs_f64()),
        show(ratio(figures.evictions, scenario.pods()), 2),
        figures.landed_on_old.to_string(),
        format!("{} ({})", figures.peak_machines, scenario.most_machines()),
        format!("{} ({})", figures.most_pods_down, figures.allowed_pods_down),
        show(ratio(figures.requests, scenario.machines), 1),
        show(figures.cpu_seconds, 2),
        show(figures.peak_mebibytes, 1),
    ]
}

/// A row of a Markdown table that also lines up in a terminal.
fn print_row(cells: [String; 9]) {
    let cells = cells.iter().zip(COLUMNS).map(|(cell, column)| format!("| {cell:0$} ", column.len()));
    println!("{}|", cells.collect::<String>());
}

fn main() {
    let options = Options::parse();
    std::env::set_current_dir(&options.directory).unwrap();
    let words = options.controller.split_whitespace();
    let command: Vec<_> = words.map(|word| if word == "landfall" { rig::LANDFALL } else { word }).collect();

    let is_asked = |name: &str| options.scenarios.is_empty() || options.scenarios.iter().any(|it| it == name);
    for (index, scenario) in scenario::ALL.iter().filter(|scenario| is_asked(scenario.name)).enumerate() {
        if index == 0 {
            print_row(COLUMNS.map(String::from));
            print_row(COLUMNS.map(|column| "-".repeat(column.len())));
        }
        print_row(cells(scenario, &measure::roll(scenario, &command)));
    }
    if is_asked(hosts::NAME) {
        hosts::run(&command);
    }
}
