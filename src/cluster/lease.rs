//! Leader election with get, create and update alone, which is all that Gardener's role allows.

use std::hash::{BuildHasher, RandomState};
use std::task::Poll;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1 as coordination;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, Client};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Error;

#[derive(Clone, Copy, Debug)]
pub struct LeaseTiming {
    /// How long others wait for a silent leader.
    pub duration: Duration,
    /// How long a leader goes on without a renewal. It is shorter, so the leader stops first.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// Where a process stands in the election.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It has not read the lease yet, or its last try failed.
    CutOff,
    Standby,
    Leader,
}

pub struct Lease {
    api: Api<coordination::Lease>,
    name: String,
    identity: String,
    timing: LeaseTiming,
    /// The lease as last seen, and since when it has looked so. Clocks of other hosts are never trusted.
    seen: Option<(coordination::Lease, Instant)>,
    /// When the last successful claim was sent.
    renewed: Instant,
    standing: watch::Sender<Standing>,
    /// Why the last try failed. A cause that lasts is logged once.
    failure: Option<String>,
}

impl Lease {
    pub fn new(client: Client, namespace: &str, name: &str, timing: LeaseTiming) -> Self {
        // Two pods on a host's network have one name, and each is process 1.
        let unique = RandomState::new().hash_one(());
        let identity = format!("{}_{unique:x}_{}", gethostname::gethostname().display(), std::process::id());
        let api = Api::namespaced(client, namespace);
        let standing = watch::Sender::new(Standing::CutOff);
        Self {
            api,
            name: name.into(),
            identity,
            timing,
            seen: None,
            renewed: Instant::now(),
            standing,
            failure: None,
        }
    }

    pub fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    /// Returns once this process leads.
    pub async fn acquire(&mut self) {
        tracing::info!(lease = self.name, identity = self.identity, "waiting to lead");
        loop {
            let standing = self.try_claim().await;
            self.standing.send_replace(standing);
            if standing == Standing::Leader {
                break;
            }
            sleep(self.timing.retry_period).await;
        }
        tracing::info!(lease = self.name, "leading");
    }

    /// Renews, and returns when this process may no longer act.
    pub async fn keep(&mut self) {
        while self.is_ours() {
            let (deadline, period) = (self.renewed + self.timing.renew_deadline, self.timing.retry_period);
            tokio::select! {
                biased;
                () = passing(deadline) => return,
                _ = async { sleep(period).await; self.try_claim().await } => {}
            }
        }
    }

    /// Lets a standby take over without waiting for the lease to run out.
    pub async fn release(&mut self) {
        self.standing.send_replace(Standing::Standby);
        let release = async {
            // A renewal may have been cut off after it was sent.
            self.read().await?;
            if self.is_ours()
                && let Some((mut lease, _)) = self.seen.take()
            {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.api.replace(&self.name, &PostParams::default(), &lease).await?;
            }
            Ok::<_, kube::Error>(())
        };
        if !matches!(timeout(Duration::from_secs(2), release).await, Ok(Ok(()))) {
            tracing::warn!("could not release the lease; it will run out");
        }
    }

    async fn try_claim(&mut self) -> Standing {
        let sent = Instant::now();
        let outcome = timeout(self.timing.renew_deadline / 2, self.claim()).await;
        let last_failure = self.failure.take();
        match outcome.map_or(Err(Error::TimedOut), |outcome| Ok(outcome?)) {
            Ok(true) => {
                self.renewed = sent;
                Standing::Leader
            }
            Ok(false) => Standing::Standby,
            Err(error) => {
                self.failure = Some(error.to_string());
                if self.failure != last_failure {
                    tracing::warn!(lease = self.name, %error, "cannot claim the lease");
                }
                Standing::CutOff
            }
        }
    }

    async fn claim(&mut self) -> kube::Result<bool> {
        if self.is_ours() && self.write().await? {
            return Ok(true);
        }
        self.read().await?;
        let is_free = self.seen.as_ref().is_none_or(|(lease, since)| {
            let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0);
            holder(lease).is_empty() || since.elapsed() > Duration::from_secs(seconds.unsigned_abs().into())
        });
        Ok((is_free || self.is_ours()) && self.write().await?)
    }

    async fn read(&mut self) -> kube::Result<()> {
        let lease = self.api.get_opt(&self.name).await?;
        if lease.as_ref() != self.seen.as_ref().map(|(seen, _)| seen) {
            self.seen = lease.map(|lease| (lease, Instant::now()));
        }
        Ok(())
    }

    /// Returns false if the lease is no longer as it was seen.
    async fn write(&mut self) -> kube::Result<bool> {
        let now = Some(MicroTime(Timestamp::now()));
        let mut lease = self.seen.as_ref().map(|(lease, _)| lease.clone()).unwrap_or_default();
        lease.metadata.name = Some(self.name.clone());
        let spec = lease.spec.get_or_insert_default();
        if !self.is_ours() {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.timing.duration.as_secs_f64().ceil() as i32);
        let written = match self.seen {
            Some(_) => self.api.replace(&self.name, &PostParams::default(), &lease).await,
            None => self.api.create(&PostParams::default(), &lease).await,
        };
        match written {
            Ok(lease) => self.seen = Some((lease, Instant::now())),
            Err(kube::Error::Api(status)) if status.code == 409 => return Ok(false),
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    fn is_ours(&self) -> bool {
        self.seen.as_ref().is_some_and(|(lease, _)| holder(lease) == self.identity)
    }
}

fn holder(lease: &coordination::Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

/// A timer fires only when the runtime next waits. A process that was frozen in mid-pass would write until then.
async fn passing(deadline: Instant) {
    let mut timer = std::pin::pin!(sleep_until(deadline));
    std::future::poll_fn(
        |cx| if Instant::now() < deadline { timer.as_mut().poll(cx) } else { Poll::Ready(()) },
    )
    .await;
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_deadline_that_passed_in_a_freeze_is_noticed_before_any_other_work() {
        let freeze = Duration::from_millis(20);
        let deadline = passing(Instant::now() + freeze);
        std::thread::sleep(freeze);
        assert_eq!(deadline.now_or_never(), Some(()));
    }
}
