//! What a process has used. Only Linux tells, through /proc.

use std::fs;

/// Linux reports CPU time in hundredths of a second on every architecture that Kubernetes runs on.
const TICKS: f64 = 100.0;

pub fn cpu_seconds(process: u32) -> Option<f64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    // The fields after the name, which may hold spaces. utime and stime are the 12th and 13th of them.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    times.map(|ticks| Some(ticks.parse::<f64>().ok()? / TICKS)).sum()
}

/// `field` is `VmRSS` for the resident memory, or `VmHWM` for its peak.
pub fn mebibytes(process: u32, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?
        .split_whitespace()
        .next()?;
    Some(kibibytes.parse::<f64>().ok()? / 1024.0)
}
