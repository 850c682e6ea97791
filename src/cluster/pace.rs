//! How fast a client may ask: its own rate limit, and the pauses that the server asks for.

use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{Request, Response, StatusCode};
use tokio::time::{Instant, sleep_until, timeout};
use tower::{BoxError, Layer, Service};

/// The API server's own fair queueing asks for no more.
const LONGEST_PAUSE: Duration = Duration::from_secs(32);
/// A watch that is not answered would otherwise be tried again without end, and without an error.
const WATCH_START_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct Pace(Arc<State>);

struct State {
    limiter: DefaultDirectRateLimiter,
    /// The limiter alone would serve its waiters in any order.
    line: tokio::sync::Mutex<()>,
    paused_until: Mutex<Instant>,
}

impl Pace {
    pub fn new(quota: Quota) -> Self {
        let (limiter, paused_until) = (RateLimiter::direct(quota), Instant::now().into());
        Self(Arc::new(State { limiter, line: Default::default(), paused_until }))
    }

    /// Turns are given in the order in which they were asked for.
    pub async fn turn(&self) {
        let _first = self.0.line.lock().await;
        self.sit_out_pause().await;
        self.0.limiter.until_ready().await;
    }

    async fn sit_out_pause(&self) {
        while let Some(end) = { Some(*self.paused_until()).filter(|end| *end > Instant::now()) } {
            sleep_until(end).await;
        }
    }

    fn paused_until(&self) -> MutexGuard<'_, Instant> {
        self.0.paused_until.lock().expect("a panic ends the process")
    }
}

impl<S> Layer<S> for Pace {
    type Service = Paced<S>;

    fn layer(&self, inner: S) -> Paced<S> {
        Paced { inner, pace: self.clone() }
    }
}

pub struct Paced<S> {
    inner: S,
    pace: Pace,
}

impl<S, In, Out> Service<Request<In>> for Paced<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error = BoxError, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<S::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        // A leader that waited here would lose its lease.
        if path.starts_with("/apis/coordination.k8s.io/") {
            return self.inner.call(request).boxed();
        }
        let has = |parameter| query.split('&').any(|each| each.starts_with(parameter));
        let (is_watch, is_page, is_eviction) = (has("watch="), has("limit="), path.ends_with("/eviction"));
        let (pace, response) = (self.pace.clone(), self.inner.call(request));
        async move {
            pace.sit_out_pause().await;
            // The pages of a list count against the rate, but not from the back of the line.
            if is_page {
                pace.0.limiter.until_ready().await;
            }
            let response = match is_watch {
                true => timeout(WATCH_START_DEADLINE, response).await.map_err(|_| super::NO_ANSWER)??,
                false => response.await?,
            };
            if let Some(pause) = pause_asked_for(&response, is_eviction) {
                let mut paused_until = pace.paused_until();
                *paused_until = (Instant::now() + pause).max(*paused_until);
            }
            Ok(response)
        }
        .boxed()
    }
}

fn pause_asked_for<Body>(response: &Response<Body>, is_eviction: bool) -> Option<Duration> {
    let header = |name| response.headers().get(name)?.to_str().ok();
    // A disruption budget refuses with the same code, as a Status. A server under load answers in plain text.
    let is_of_budget = is_eviction && header(CONTENT_TYPE).is_some_and(|kind| kind.contains("json"));
    let is_busy =
        [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&response.status());
    let seconds = header(RETRY_AFTER).filter(|_| is_busy && !is_of_budget)?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;

    use super::*;

    /// Whether each request goes out at once, after `first` has had this answer.
    async fn go_out(first: &'static str, code: u16, kind: &'static str, next: [&str; 3]) -> [bool; 3] {
        let server = tower::service_fn(move |request: Request<()>| async move {
            let code = if request.uri() == first { code } else { 200 };
            Ok(Response::builder()
                .status(code)
                .header(RETRY_AFTER, "30")
                .header(CONTENT_TYPE, kind)
                .body(())?)
        });
        let mut client = Pace::new(Quota::per_hour(NonZeroU32::MIN)).layer(server);
        let mut send = |path: &str| client.call(Request::get(path).body(()).unwrap());
        send(first).await.unwrap();
        next.map(|path| send(path).now_or_never().is_some())
    }

    const OTHERS: [&str; 3] =
        ["/api/v1/nodes/a", "/api/v1/pods?&watch=true", "/apis/coordination.k8s.io/v1/leases/a"];

    #[tokio::test]
    async fn a_busy_server_holds_every_request_but_the_lease() {
        for (path, code, kind) in
            [("/a", 429, "application/json"), ("/a", 503, "text/plain"), ("/a/eviction", 429, "text/plain")]
        {
            assert_eq!(go_out(path, code, kind, OTHERS).await, [false, false, true], "{path} {code}");
        }
    }

    #[tokio::test]
    async fn a_disruption_budget_holds_no_other_request() {
        assert_eq!(go_out("/a/eviction", 429, "application/json", OTHERS).await, [true; 3]);
    }

    #[tokio::test]
    async fn the_pages_of_a_list_count_against_the_rate() {
        let page = "/api/v1/pods?&limit=500";
        assert_eq!(go_out(page, 200, "", [page, OTHERS[1], OTHERS[2]]).await, [false, true, true]);
    }
}
