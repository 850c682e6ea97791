//! An endless watch that says when it can be trusted.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::Error;
use crate::model::Change;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// kube gives a list no deadline.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);

/// Any failure leads to a new list. kube would resume in silence, and then nothing would tell a reader
/// that its cache is current again.
pub fn watch<K>(api: Api<K>) -> BoxStream<'static, Change<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let watch = Watch { api, events: None, listed: None, retry: Duration::ZERO };
    stream::unfold(watch, async |mut watch| Some((watch.next().await, watch))).boxed()
}

struct Watch<K> {
    api: Api<K>,
    events: Option<BoxStream<'static, watcher::Result<Event<K>>>>,
    listed: Option<Instant>,
    retry: Duration,
}

impl<K> Watch<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    async fn next(&mut self) -> Change<K> {
        if self.events.is_none() {
            sleep(self.retry).await;
        }
        let events = self.events.get_or_insert_with(|| watcher(self.api.clone(), Default::default()).boxed());
        let event = match self.listed {
            Some(_) => events.next().await,
            None => timeout(PAGE_DEADLINE, events.next()).await.ok().flatten(),
        };
        match event {
            Some(Ok(Event::Init)) => Change::Listing,
            Some(Ok(Event::InitApply(object) | Event::Apply(object))) => Change::Put(object),
            Some(Ok(Event::Delete(object))) => Change::Removed(object),
            Some(Ok(Event::InitDone)) => {
                self.listed = Some(Instant::now());
                Change::Listed
            }
            // An expired version is routine, and says nothing of the server's health.
            Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => {
                self.restart();
                Change::Listing
            }
            Some(Err(error)) => self.fail(cause(error)),
            None => self.fail("no answer from the API server".into()),
        }
    }

    fn fail(&mut self, cause: String) -> Change<K> {
        self.restart();
        tracing::warn!(kind = %K::plural(&()), %cause, retry_in = ?self.retry, "cannot watch");
        Change::Broken(cause)
    }

    fn restart(&mut self) {
        let was_steady = self.listed.take().is_some_and(|since| since.elapsed() > LAST_RETRY);
        self.retry = if was_steady { FIRST_RETRY } else { (self.retry * 2).clamp(FIRST_RETRY, LAST_RETRY) };
        self.events = None;
    }
}

fn cause(error: watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => match Error::from(error) {
            error if error.code() == Some(404) => {
                "the kind is not installed; run `landfall crds | kubectl apply -f -`".into()
            }
            error => error.to_string(),
        },
        WatchError(status) => status.message,
        other => other.to_string(),
    }
}
