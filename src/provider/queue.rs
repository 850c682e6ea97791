use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

/// The keys that need a decision, now or at a set time. Wakes of one key coalesce.
pub struct Queue<K> {
    by_time: BTreeSet<(Timestamp, K)>,
    by_key: BTreeMap<K, Timestamp>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self { by_time: BTreeSet::new(), by_key: BTreeMap::new() }
    }
}

impl<K: Clone + Ord> Queue<K> {
    pub fn wake(&mut self, key: K) {
        self.wake_at(key, Timestamp::UNIX_EPOCH);
    }

    /// A key keeps only its earliest time: the decision made then asks again for what it still needs.
    pub fn wake_at(&mut self, key: K, mut time: Timestamp) {
        if let Some(other) = self.by_key.get(&key) {
            time = time.min(*other);
            self.by_time.remove(&(*other, key.clone()));
        }
        self.by_key.insert(key.clone(), time);
        self.by_time.insert((time, key));
    }

    pub fn next_time(&self) -> Option<Timestamp> {
        self.by_time.first().map(|(time, _)| *time)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<K> {
        self.next_time().filter(|time| *time <= now)?;
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_comes_once_at_its_earliest_time() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut queue = Queue::default();
        for (key, second) in [("a", 30), ("b", 20), ("a", 10), ("a", 40)] {
            queue.wake_at(key, at(second));
        }
        assert_eq!(queue.pop_due(at(9)), None);
        assert_eq!(queue.pop_due(at(10)), Some("a"));
        assert_eq!(queue.pop_due(at(99)), Some("b"));
        assert_eq!(queue.next_time(), None);
    }
}
