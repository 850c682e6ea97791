//! When the next pass may begin. Changes that come close together share one.

use std::time::Duration;

use tokio::time::Instant;

const LONGEST_GAP: Duration = Duration::from_secs(1);

pub struct Rhythm {
    cost: Duration,
    last_ended: Instant,
}

impl Rhythm {
    pub fn new() -> Self {
        Self { cost: Duration::from_millis(1), last_ended: Instant::now() }
    }

    pub fn note_pass(&mut self, took: Duration) {
        // A pass that was only descheduled must not slow the next ones.
        self.cost = took.min(self.cost * 5 / 4);
        self.last_ended = Instant::now();
    }

    /// The gap grows with the cost of a pass. That holds planning to 10% of a core, and in a small cluster to
    /// 2% for changes that no machine waits for.
    pub fn next(&self, is_urgent: bool) -> Instant {
        let leisure = (self.cost * 40).clamp(Duration::from_millis(5), Duration::from_millis(40));
        let gap = self.cost * 10 + if is_urgent { Duration::ZERO } else { leisure };
        self.last_ended + gap.min(LONGEST_GAP)
    }
}
