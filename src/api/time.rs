//! Times and durations as Kubernetes writes them.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;

/// Go counts nanoseconds in 64 bits.
const LONGEST: Duration = Duration::from_nanos(i64::MAX as u64);

/// Reads a duration as Go writes it.
pub fn duration(text: &str) -> anyhow::Result<Duration> {
    // kube also takes "-", "1h0" and 1,000 years, all of which Go refuses.
    let is_well_formed = text == "0" || (text.ends_with(['s', 'm', 'h']) && !text.contains(['-', '+']));
    let span = text.parse::<kube::core::Duration>().ok().map(Duration::from);
    span.filter(|span| is_well_formed && *span <= LONGEST).context("use a duration such as 90s or 1h30m")
}

/// A time as Kubernetes stores it.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_only_what_go_takes() {
        for (text, seconds) in [("0", 0), ("90s", 90), ("1.5h", 5400), ("2h0m0s", 7200)] {
            assert_eq!(duration(text).unwrap().as_secs(), seconds, "{text}");
        }
        for text in
            ["", "10", "-", "-5s", "--5s", "1h0", "h", "5 m", "1d", "9999999h", "99999999999999999999h"]
        {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
