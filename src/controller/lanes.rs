//! How many writes are on their way at once.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Semaphore;

/// A pool whose writes hang, or are many, leaves the other connections and turns to the others.
const WIDTH: usize = 8;

pub struct Lanes<K>(BTreeMap<K, Arc<Semaphore>>);

impl<K: Ord> Lanes<K> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Runs `write` once its lane has a place.
    pub fn queue<F: Future>(&mut self, lane: K, write: F) -> impl Future<Output = F::Output> + use<K, F> {
        let lane = Arc::clone(self.0.entry(lane).or_insert_with(|| Arc::new(Semaphore::new(WIDTH))));
        async move {
            let _place = lane.acquire().await;
            write.await
        }
    }

    pub fn forget_empty(&mut self) {
        self.0.retain(|_, lane| Arc::strong_count(lane) > 1);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures::future::{FutureExt, join_all, pending};

    use super::*;

    #[test]
    fn a_lane_whose_writes_hang_holds_up_no_other() {
        let (mut lanes, sent) = (Lanes::new(), RefCell::new(Vec::new()));
        let hang = async |lane| {
            sent.borrow_mut().push(lane);
            pending::<()>().await
        };
        let writes = ["stuck"; 20].into_iter().chain(["other"]).map(|lane| lanes.queue(lane, hang(lane)));
        assert!(join_all(writes).now_or_never().is_none());
        assert_eq!(sent.into_inner(), [&["stuck"; WIDTH][..], &["other"]].concat());
    }
}
