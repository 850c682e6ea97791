//! Counting a client's requests.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use futures::future::{BoxFuture, FutureExt, TryFutureExt};
use http::{Method, Request, Response, StatusCode};
use tower::{Layer, Service};

/// By method and by status, which is absent if no answer came.
type Counts = HashMap<(Method, Option<StatusCode>), u64>;

#[derive(Clone, Default)]
pub struct Requests(Arc<Mutex<Counts>>);

impl Requests {
    pub fn counts(&self) -> Counts {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl<S> Layer<S> for Requests {
    type Service = Counted<S>;

    fn layer(&self, inner: S) -> Counted<S> {
        Counted { inner, requests: self.clone() }
    }
}

pub struct Counted<S> {
    inner: S,
    requests: Requests,
}

impl<S, In, Out> Service<Request<In>> for Counted<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let tally = Tally { requests: self.requests.clone(), method: request.method().clone(), status: None };
        self.inner.call(request).inspect_ok(|response| tally.answered(response.status())).boxed()
    }
}

/// It counts when dropped, so a request that its caller gave up on counts too.
struct Tally {
    requests: Requests,
    method: Method,
    status: Option<StatusCode>,
}

impl Tally {
    fn answered(mut self, status: StatusCode) {
        self.status = Some(status);
    }
}

impl Drop for Tally {
    fn drop(&mut self) {
        *self.requests.lock().entry((self.method.clone(), self.status)).or_default() += 1;
    }
}
