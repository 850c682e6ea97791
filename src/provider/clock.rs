use std::time::Duration;

use jiff::Timestamp;

/// The time of one decision. It notes the first deadline that the decision asked about and that still
/// lies ahead, which is when to decide again. So no rule can wait and forget to set a timer.
#[derive(Debug)]
pub struct Clock {
    pub now: Timestamp,
    pub wake_at: Option<Timestamp>,
}

impl Clock {
    pub fn at(now: Timestamp) -> Self {
        Self { now, wake_at: None }
    }

    pub fn reached(&mut self, deadline: Timestamp) -> bool {
        if self.now < deadline {
            self.wake_at = Some(self.wake_at.map_or(deadline, |other| other.min(deadline)));
        }
        self.now >= deadline
    }

    pub fn elapsed(&mut self, span: impl Into<Duration>, since: Timestamp) -> bool {
        self.reached(after(span.into(), since))
    }
}

pub fn after(span: Duration, since: Timestamp) -> Timestamp {
    since.checked_add(span).unwrap_or(Timestamp::MAX)
}
