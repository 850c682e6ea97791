//! Merging routine events, so that a large rollout does not send one for each machine.

use std::collections::{BTreeMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::events::Notice;

const WINDOW: SignedDuration = SignedDuration::from_secs(10);
const MERGED_MESSAGES: usize = 3;

/// An object's UID and a reason.
type Topic = (String, &'static str);

#[derive(Debug, Default)]
pub struct Recorder {
    ready: Vec<Notice>,
    /// The first routine notice on a topic goes at once and opens a window. The rest go when it closes.
    windows: BTreeMap<Topic, Window>,
    counts: BTreeMap<Topic, u64>,
}

#[derive(Debug)]
struct Window {
    closes: Timestamp,
    /// The newest few.
    held: Vec<Notice>,
    dropped: usize,
}

impl Window {
    fn open(now: Timestamp) -> Self {
        Self { closes: now + WINDOW, held: Vec::new(), dropped: 0 }
    }

    fn merged(&self) -> Option<Notice> {
        let mut messages: Vec<_> = self.held.iter().map(|notice| notice.message.clone()).collect();
        messages.extend((self.dropped > 0).then(|| format!("({} earlier ones are left out.)", self.dropped)));
        Some(Notice { message: messages.join(" "), ..self.held.last()?.clone() })
    }
}

impl Recorder {
    pub fn add(&mut self, notice: Notice, routine: bool, now: Timestamp) {
        let topic = (notice.about.uid.clone().unwrap_or_default(), notice.reason);
        if !routine {
            *self.counts.entry(topic).or_default() += 1;
            return self.ready.push(notice);
        }
        let Some(window) = self.windows.get_mut(&topic) else {
            self.windows.insert(topic, Window::open(now));
            return self.ready.push(notice);
        };
        window.held.retain(|held| held.message != notice.message);
        window.held.push(notice);
        if window.held.len() > MERGED_MESSAGES {
            window.held.remove(0);
            window.dropped += 1;
        }
    }

    pub fn due(&mut self, now: Timestamp) -> Vec<Notice> {
        let closed: Vec<_> = self.windows.extract_if(.., |_, window| window.closes <= now).collect();
        for (topic, window) in closed {
            if let Some(notice) = window.merged() {
                self.ready.push(notice);
                self.windows.insert(topic, Window::open(now));
            }
        }
        std::mem::take(&mut self.ready)
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.windows.values().map(|window| window.closes).min()
    }

    /// How many notices that are not routine an object has had for a reason.
    pub fn count(&self, uid: &str, reason: &'static str) -> u64 {
        self.counts.get(&(uid.to_owned(), reason)).copied().unwrap_or(0)
    }

    /// Forgets the counts of all other objects.
    pub fn keep_only(&mut self, uids: &HashSet<String>) {
        self.counts.retain(|(uid, _), _| uids.contains(uid));
    }
}
