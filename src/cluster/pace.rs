//! How fast a client may ask: its own rate limit, and the pauses that the server asks for.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use kube::Client;
use kube::client::Body;
use tokio::time::{Instant, sleep_until, timeout};

/// The API server's own fair queueing asks for no more.
const LONGEST_PAUSE: u64 = 32;
/// A watch that is not answered would otherwise be tried again without end, and without an error.
const WATCH_START_DEADLINE: Duration = Duration::from_secs(15);

pub struct Pace {
    /// The lock serves its waiters in order. The limiter alone would not.
    limiter: tokio::sync::Mutex<DefaultDirectRateLimiter>,
    /// Only the first in this line waits for the limiter, so the page of a list can come next.
    line: tokio::sync::Mutex<()>,
    paused_until: Mutex<Instant>,
}

impl Pace {
    pub fn new(quota: Quota) -> Arc<Self> {
        let (limiter, paused_until) = (RateLimiter::direct(quota).into(), Instant::now().into());
        Arc::new(Self { limiter, line: Default::default(), paused_until })
    }

    /// A client that keeps this pace.
    pub fn around(self: &Arc<Self>, inner: Client) -> Client {
        let (pace, namespace) = (Arc::clone(self), inner.default_namespace().to_owned());
        let send = move |request| {
            let (pace, inner) = (Arc::clone(&pace), inner.clone());
            async move { pace.send(&inner, request).await }
        };
        Client::new(tower::service_fn(send), namespace)
    }

    /// Turns are given in the order in which they were asked for.
    pub async fn turn(&self) {
        let _first = self.line.lock().await;
        self.next_turn().await;
    }

    async fn next_turn(&self) {
        let limiter = self.limiter.lock().await;
        self.sit_out_pause().await;
        limiter.until_ready().await;
    }

    async fn send(&self, client: &Client, request: Request<Body>) -> kube::Result<Response<Body>> {
        // A leader that waited here would lose its lease.
        if request.uri().path().starts_with("/apis/coordination.k8s.io/") {
            client.send(request).await
        } else if request.method() != Method::GET {
            let is_eviction = request.uri().path().ends_with("/eviction");
            client.send(request).await.inspect(|response| _ = self.heed(response, is_eviction))
        } else if has_parameter(&request, "watch=") {
            let answer = timeout(WATCH_START_DEADLINE, self.read(client, request)).await;
            answer.map_err(|_| kube::Error::Service(super::NO_ANSWER.into()))?
        } else {
            self.read(client, request).await
        }
    }

    /// It asks again after a pause, since a failure would cost a whole new list. The caller has the deadline.
    /// A watch does not wait for a pause that others were told of: its cache would grow stale.
    async fn read(&self, client: &Client, request: Request<Body>) -> kube::Result<Response<Body>> {
        let (is_page, (head, _)) = (has_parameter(&request, "limit="), request.into_parts());
        loop {
            if is_page {
                self.next_turn().await;
            }
            let response = client.send(Request::from_parts(head.clone(), Body::empty())).await?;
            if !self.heed(&response, false) {
                return Ok(response);
            }
            self.sit_out_pause().await;
        }
    }

    /// Returns whether the server asks for a pause.
    fn heed(&self, response: &Response<Body>, is_eviction: bool) -> bool {
        let header = |name| response.headers().get(name)?.to_str().ok();
        // A disruption budget refuses with the same code, as a Status. A server under load answers in plain text.
        let is_of_budget = is_eviction && header(CONTENT_TYPE).is_some_and(|kind| kind.contains("json"));
        let is_busy =
            [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&response.status());
        let asked = header(RETRY_AFTER).filter(|_| is_busy && !is_of_budget);
        let Some(seconds) = asked.and_then(|text| text.parse::<u64>().ok()) else { return false };
        let mut until = self.paused_until();
        *until = (Instant::now() + Duration::from_secs(seconds.clamp(1, LONGEST_PAUSE))).max(*until);
        true
    }

    async fn sit_out_pause(&self) {
        while let Some(end) = { Some(*self.paused_until()).filter(|end| *end > Instant::now()) } {
            sleep_until(end).await;
        }
    }

    fn paused_until(&self) -> MutexGuard<'_, Instant> {
        self.paused_until.lock().expect("a panic ends the process")
    }
}

fn has_parameter(request: &Request<Body>, start: &str) -> bool {
    request.uri().query().is_some_and(|query| query.split('&').any(|each| each.starts_with(start)))
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;
    use std::sync::atomic::{AtomicBool, Ordering};

    use futures::FutureExt;

    use super::*;

    const PAGE: &str = "/api/v1/pods?&limit=500";
    const NEVER_HELD: [&str; 2] = ["/api/v1/pods?&watch=true", "/apis/coordination.k8s.io/v1/leases/a"];

    /// Its server gives this answer to the first request, and grants the rest. It has `turns` for an hour.
    fn client(turns: u32, code: u16, kind: &'static str, seconds: u32) -> (Arc<Pace>, Client) {
        let is_first = AtomicBool::new(true);
        let server = tower::service_fn(move |_| {
            let answer =
                Response::builder().status(if is_first.swap(false, Ordering::Relaxed) { code } else { 200 });
            std::future::ready(
                answer.header(RETRY_AFTER, seconds).header(CONTENT_TYPE, kind).body(Body::empty()),
            )
        });
        let pace = Pace::new(Quota::per_hour(NonZeroU32::MIN).allow_burst(turns.try_into().unwrap()));
        (Arc::clone(&pace), pace.around(Client::new(server, "default")))
    }

    async fn send(client: &Client, method: &str, path: &str) -> StatusCode {
        let request = Request::builder().method(method).uri(path).body(Body::empty());
        client.send(request.unwrap()).await.unwrap().status()
    }

    #[tokio::test]
    async fn a_busy_server_holds_every_request_but_watches_and_the_lease() {
        let busy =
            [("/a", 429, "application/json"), ("/a", 503, "text/plain"), ("/a/eviction", 429, "text/plain")];
        for (path, code, kind) in busy {
            let (pace, client) = client(9, code, kind, 30);
            assert_eq!(send(&client, "POST", path).await, code);
            for path in NEVER_HELD {
                assert_eq!(send(&client, "GET", path).await, 200);
            }
            assert!(pace.turn().now_or_never().is_none(), "{path} {code}");
        }
    }

    #[tokio::test]
    async fn a_disruption_budget_holds_no_other_request() {
        let (pace, client) = client(9, 429, "application/json", 30);
        assert_eq!(send(&client, "POST", "/a/eviction").await, 429);
        assert!(pace.turn().now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_page_is_asked_for_again_and_counts_against_the_rate() {
        let (pace, client) = client(2, 429, "text/plain", 1);
        assert_eq!(send(&client, "GET", PAGE).await, 200);
        assert!(pace.turn().now_or_never().is_none());
        for path in NEVER_HELD {
            assert_eq!(send(&client, "GET", path).await, 200);
        }
    }
}
