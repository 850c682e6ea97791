//! An endless watch that says when it can be trusted.

use std::fmt::Debug;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};

use super::{Error, NO_ANSWER};
use crate::backoff::backoff;
use crate::model::Change;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(30);
const INSTALL_PROBE: Duration = Duration::from_secs(10);
/// An API server that has just started refuses all until it has read its roles.
const DOUBTED_REFUSALS: u32 = 3;
/// The server ends each watch after this long. A hung connection shows by not doing so.
const WATCH_SECONDS: u32 = 30;
/// kube gives a list no deadline.
const PAGE_DEADLINE: Duration = Duration::from_secs(60);

/// Any failure leads to a new list. kube would resume in silence, and then nothing would tell a reader
/// that its cache is current again.
pub fn watch<K>(api: Api<K>) -> BoxStream<'static, Change<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    Watch::new(api, Presence::Required).into_stream()
}

/// For a kind that need not be installed, or readable. It then lists as empty.
pub fn watch_if_served<K>(api: Api<K>) -> BoxStream<'static, Change<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    Watch::new(api, Presence::Untried).into_stream()
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Required,
    Untried,
    /// Losing the permission now is a failure: what was read before still exists.
    Served,
    NotInstalled,
    Forbidden,
}

struct Watch<K> {
    api: Api<K>,
    events: Option<BoxStream<'static, watcher::Result<Event<K>>>>,
    listed: Option<Instant>,
    /// In a row.
    failures: u32,
    /// The refusals that have come after a failure.
    doubts: u32,
    presence: Presence,
    /// The cause that was last logged. One that lasts, such as a missing permission, costs one line.
    told: Option<String>,
}

impl<K> Watch<K>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
{
    fn new(api: Api<K>, presence: Presence) -> Self {
        Self { api, events: None, listed: None, failures: 0, doubts: 0, presence, told: None }
    }

    fn into_stream(self) -> BoxStream<'static, Change<K>> {
        stream::unfold(self, async |mut watch| Some((watch.next().await, watch))).boxed()
    }

    async fn next(&mut self) -> Change<K> {
        if self.presence == Presence::Forbidden {
            return std::future::pending().await;
        }
        while self.presence == Presence::NotInstalled {
            sleep(INSTALL_PROBE).await;
            // By a watch, so that an idle controller still sends nothing else.
            if let Ok(Ok(_)) = timeout(PAGE_DEADLINE, self.api.watch(&Default::default(), "0")).await {
                self.presence = Presence::Untried;
            }
        }
        if self.events.is_none() && self.failures > 0 {
            sleep(backoff(self.failures, FIRST_RETRY, LAST_RETRY)).await;
        }
        let config = || watcher::Config::default().timeout(WATCH_SECONDS);
        let events = self.events.get_or_insert_with(|| watcher(self.api.clone(), config()).boxed());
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
                if self.presence == Presence::Untried {
                    self.presence = Presence::Served;
                }
                Change::Listed
            }
            // An expired version is routine, and says nothing of the server's health.
            Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => {
                self.restart();
                Change::Listing
            }
            Some(Err(watcher::Error::InitialListFailed(kube::Error::Api(status))))
                if let Some(absence) = self.absence(status.code) =>
            {
                tracing::info!(kind = %K::plural(&()), cause = status.message, "going on without this kind");
                (self.presence, self.events) = (absence, None);
                Change::Listed
            }
            Some(Err(error)) => self.fail(cause(error)),
            None => self.fail(NO_ANSWER.into()),
        }
    }

    fn absence(&mut self, code: u16) -> Option<Presence> {
        match (self.presence, code) {
            (Presence::Untried | Presence::Served, 404) => Some(Presence::NotInstalled),
            (Presence::Untried, 403) if self.failures > 0 && self.doubts < DOUBTED_REFUSALS => {
                self.doubts += 1;
                self.failures = self.doubts + 1;
                None
            }
            (Presence::Untried, 403) => Some(Presence::Forbidden),
            _ => None,
        }
    }

    fn fail(&mut self, cause: String) -> Change<K> {
        self.restart();
        if self.told.replace(cause.clone()).as_ref() != Some(&cause) {
            tracing::warn!(kind = %K::plural(&()), %cause, "cannot watch");
        }
        Change::Broken(cause)
    }

    fn restart(&mut self) {
        let was_steady = self.listed.take().is_some_and(|since| since.elapsed() > LAST_RETRY);
        self.failures = if was_steady { 1 } else { self.failures + 1 };
        self.told.take_if(|_| was_steady);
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

#[cfg(test)]
mod tests {
    use std::future::pending;

    use k8s_openapi::api::core::v1::Node;
    use kube::Client;
    use kube::client::Body;
    use serde_json::json;

    use super::*;

    /// Its server answers requests with these codes in turn, and then hangs. It lists one node.
    fn api(codes: &'static [u16]) -> Api<Node> {
        let mut codes = codes.iter().copied();
        let server = tower::service_fn(move |_| {
            let code = codes.next();
            async move {
                let body = match code {
                    Some(200) => json!({"metadata": {"resourceVersion": "1"}, "items": [{}]}),
                    Some(code) => json!({"status": "Failure", "code": code, "message": "no"}),
                    None => pending().await,
                };
                http::Response::builder()
                    .status(code.unwrap())
                    .body(Body::from(body.to_string().into_bytes()))
            }
        });
        Api::all(Client::new(server, "default"))
    }

    /// What a watch reports in its first ten minutes, but for the start of each list.
    async fn reports(watch: BoxStream<'static, Change<Node>>) -> Vec<&'static str> {
        let name = async |change| match change {
            Change::Listing => None,
            Change::Put(_) => Some("put"),
            Change::Removed(_) => Some("removed"),
            Change::Listed => Some("listed"),
            Change::Broken(_) => Some("broken"),
        };
        watch.take_until(sleep(Duration::from_mins(10))).filter_map(name).collect().await
    }

    #[tokio::test(start_paused = true)]
    async fn a_kind_that_is_forbidden_from_the_start_lists_as_empty_and_is_not_asked_for_again() {
        assert_eq!(reports(watch_if_served(api(&[403, 200]))).await, ["listed"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_after_a_failure_is_doubted_three_times() {
        let relents = reports(watch_if_served(api(&[500, 403, 403, 403, 200]))).await;
        assert_eq!(relents[..6], ["broken", "broken", "broken", "broken", "put", "listed"]);
        let insists = reports(watch_if_served(api(&[500, 403, 403, 403, 403, 200]))).await;
        assert_eq!(insists, ["broken", "broken", "broken", "broken", "listed"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_that_hangs_is_reported_at_its_deadline() {
        let (start, mut watch) = (Instant::now(), watch(api(&[])));
        assert!(matches!(watch.next().await, Some(Change::Listing)));
        let report = timeout(2 * PAGE_DEADLINE, watch.next()).await;
        assert!(matches!(report, Ok(Some(Change::Broken(cause))) if cause == NO_ANSWER));
        assert_eq!(start.elapsed(), PAGE_DEADLINE);
    }
}
