use std::time::Duration;

/// `first` after one failure, and twice as long after each further one, up to `last`.
pub fn backoff(failures: u32, first: Duration, last: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(last)
}
