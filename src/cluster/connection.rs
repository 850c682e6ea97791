//! A client with a rate limit and deadlines, neither of which kube has.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::Quota;
use kube::client::{AuthError, ClientBuilder};
use kube::core::Status;
use kube::{Client, Config};
use tokio::sync::{Semaphore, SemaphorePermit};
use tower::util::MapRequestLayer;

use super::Requests;
use super::pace::Pace;
use super::token::TokenFile;

const DEADLINE: Duration = Duration::from_secs(30);
/// Each request in flight takes a connection of its own.
const MAX_IN_FLIGHT: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub per_second: f64,
    pub burst: NonZeroU32,
}

#[derive(Clone)]
pub struct Cluster {
    /// Requests that do not go through [`Cluster::call`], such as watches and the lease, never queue behind those
    /// that do.
    pub client: Client,
    pub requests: Requests,
    pace: Arc<Pace>,
    in_flight: Arc<Semaphore>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("no answer from the API server within {DEADLINE:?}")]
    TimedOut,
    #[error("{0:#}")]
    Failed(anyhow::Error),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Refused(status),
            other => Self::Failed(anyhow::Error::msg(cause(&other.into()))),
        }
    }
}

fn cause(error: &anyhow::Error) -> String {
    // kube quotes what a credential plugin has printed, which can hold a token.
    match error.chain().find_map(|layer| layer.downcast_ref()) {
        Some(AuthError::AuthExecRun { out, .. }) => {
            format!("the kubeconfig's credential plugin failed ({}); run it yourself to see why", out.status)
        }
        Some(AuthError::AuthExecParse(_) | AuthError::AuthExec(_) | AuthError::ParseTokenKey(_)) => {
            "the kubeconfig's credential plugin gave no usable credential; see if kubectl can use it".into()
        }
        // The layers above the root cause only say, several times, that a request failed.
        _ => error.root_cause().to_string(),
    }
}

impl Error {
    /// The HTTP status, if the server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::TimedOut | Self::Failed(_) => None,
        }
    }
}

impl Cluster {
    pub fn new(mut config: Config, rate: Rate) -> anyhow::Result<Self> {
        // kube would repeat a refused eviction for minutes, and a create whose reply was lost.
        config.default_retry = false;
        let period = Duration::try_from_secs_f64(1.0 / rate.per_second).ok();
        let quota = period.and_then(Quota::with_period);
        let quota = quota.ok_or_else(|| anyhow::anyhow!("--kube-api-qps must be above 0"))?;
        let mut token = TokenFile::take_from(&mut config.auth_info)?;
        let sign = MapRequestLayer::new(move |request| match &mut token {
            Some(token) => token.sign(request),
            None => request,
        });
        let requests = Requests::default();
        let client =
            ClientBuilder::try_from(config).map_err(Error::from)?.with_layer(&sign).with_layer(&requests);
        Ok(Self::around(client.build(), requests, quota.allow_burst(rate.burst)))
    }

    pub(super) fn around(client: Client, requests: Requests, quota: Quota) -> Self {
        let (pace, in_flight) = (Pace::new(quota), Arc::new(Semaphore::new(MAX_IN_FLIGHT)));
        Self { client: pace.around(client), requests, pace, in_flight }
    }

    /// Runs one request in its turn.
    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        self.turn().await.call(request).await
    }

    /// Turns are given in the order in which they were asked for.
    pub(super) async fn turn(&self) -> Turn<'_> {
        let _slot = self.in_flight.acquire().await.expect("it is never closed");
        self.pace.turn().await;
        Turn { _slot }
    }
}

pub(super) struct Turn<'c> {
    _slot: SemaphorePermit<'c>,
}

impl Turn<'_> {
    pub async fn call<T>(self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
        Ok(tokio::time::timeout(DEADLINE, request).await.map_err(|_| Error::TimedOut)??)
    }
}
