//! What the loop shares with `/metrics` and `/readyz`.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use prometheus::{Histogram, HistogramOpts, IntCounterVec, Opts, exponential_buckets};
use tokio::sync::watch;

use super::queue::Queue;
use crate::cluster::{Cluster, Requests, Standing};
use crate::controller::Engine;
use crate::model::{Freshness, Kind};

pub struct Vitals {
    engine: Mutex<Engine>,
    standing: watch::Receiver<Standing>,
    /// With the name of each cluster.
    pub(super) requests: Vec<(&'static str, Requests)>,
    /// The seconds that each pass took.
    pub(super) passes: Histogram,
    pub queue: Queue,
    pub(super) failed_scrapes: IntCounterVec,
}

impl Vitals {
    pub fn new(
        engine: Engine,
        standing: watch::Receiver<Standing>,
        control: &Cluster,
        target: Option<&Cluster>,
    ) -> prometheus::Result<Self> {
        let mut requests = vec![("control", control.requests.clone())];
        requests.extend(target.map(|target| ("target", target.requests.clone())));
        let passes =
            HistogramOpts::new("landfall_reconcile_duration_seconds", "The time to plan all pools once.");
        let passes = Histogram::with_opts(passes.buckets(exponential_buckets(0.000_25, 4.0, 8)?))?;
        let help = "Scrapes of the leader while it could not watch the machine kinds.";
        let failed = Opts::new("mcm_misc_scrape_failure_total", help)
            .const_label("binary", "machine-controller-manager");
        let failed_scrapes = IntCounterVec::new(failed, &["kind"])?;
        Ok(Self {
            engine: Mutex::new(engine),
            standing,
            requests,
            passes,
            queue: Queue::new()?,
            failed_scrapes,
        })
    }

    pub fn note_pass(&self, took: Duration) {
        self.passes.observe(took.as_secs_f64());
        self.queue.note_pass(took);
    }

    pub fn engine(&self) -> MutexGuard<'_, Engine> {
        self.engine.lock().expect("a panic ends the process")
    }

    pub fn leads(&self) -> bool {
        *self.standing.borrow() == Standing::Leader
    }

    /// The process's role, or why it cannot play it.
    pub fn readiness(&self) -> Result<&'static str, String> {
        let standing = *self.standing.borrow();
        match standing {
            Standing::CutOff => Err("cannot read or claim the lease".into()),
            Standing::Standby => Ok("standby"),
            Standing::Leader => self.check_caches().map(|()| "leader"),
        }
    }

    fn check_caches(&self) -> Result<(), String> {
        let engine = self.engine();
        let snapshot = engine.snapshot();
        let always = Kind::CONTROL.into_iter().chain(snapshot.options.has_target.then_some(Kind::Node));
        // These are watched only during a rollout, and loading them is a part of it.
        let at_times = [Kind::Pod, Kind::Budget, Kind::DaemonSet];
        always.chain(at_times).try_for_each(|kind| match snapshot.caches.freshness(kind) {
            Freshness::Broken(_) => Err(format!("cannot watch {}", kind.resource().plural)),
            Freshness::Loading if !at_times.contains(&kind) => {
                Err(format!("loading {}", kind.resource().plural))
            }
            Freshness::Loading | Freshness::Live => Ok(()),
        })
    }
}
