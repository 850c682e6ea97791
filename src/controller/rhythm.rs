//! When the next pass may begin. Changes that come close together share one.

use std::time::Duration;

use tokio::time::Instant;

const LONGEST_GAP: Duration = Duration::from_secs(1);
/// How long a change that nothing waits for is kept, for others to join it.
const LEISURE: Duration = Duration::from_millis(100);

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

    /// The gap grows with the cost of a pass. That holds planning to 3% of a core in a small cluster, and to 10%
    /// in a large one, where a longer gap would slow the rollout.
    pub fn earliest(&self) -> Instant {
        let gap = (self.cost * 30).min(self.cost * 10 + Duration::from_millis(30));
        self.last_ended + gap.min(LONGEST_GAP)
    }

    pub fn at_leisure(&self) -> Instant {
        self.earliest().max(Instant::now() + LEISURE)
    }
}
