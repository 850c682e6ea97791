//! The loop as the work queue that Gardener's dashboard plots. Its one item is a pass over all pools.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntGauge, Opts, Registry, Result, exponential_buckets,
};

pub struct Queue {
    /// When a change first called for the pass that is still to come.
    waiting_since: Mutex<Option<Instant>>,
    adds: IntCounter,
    depth: IntGauge,
    waits: Histogram,
    work: Histogram,
    pub retries: IntCounter,
}

impl Queue {
    pub(super) fn new() -> Result<Self> {
        let options = |name, help| {
            Opts::new(name, help).namespace("mcm_workqueue").const_label("name", "machinedeployment")
        };
        // The buckets are those of the providers, which report their queues under the same names.
        let histogram = |name, help| {
            Histogram::with_opts(
                HistogramOpts::from(options(name, help)).buckets(exponential_buckets(10e-9, 10.0, 10)?),
            )
        };
        Ok(Self {
            waiting_since: Mutex::default(),
            adds: IntCounter::with_opts(options("adds_total", "Passes that a change called for."))?,
            depth: IntGauge::with_opts(options("depth", "1 while a change waits for a pass."))?,
            waits: histogram("queue_duration_seconds", "The time from a change to its pass.")?,
            work: histogram("work_duration_seconds", "The time to plan all pools once.")?,
            retries: IntCounter::with_opts(options("retries_total", "Writes that did not succeed."))?,
        })
    }

    pub fn note_change(&self) {
        self.waiting_since.lock().expect("a panic ends the process").get_or_insert_with(|| {
            self.adds.inc();
            self.depth.set(1);
            Instant::now()
        });
    }

    pub(super) fn note_pass(&self, took: Duration) {
        if let Some(since) = self.waiting_since.lock().expect("a panic ends the process").take() {
            self.waits.observe(since.elapsed().saturating_sub(took).as_secs_f64());
        }
        self.depth.set(0);
        self.work.observe(took.as_secs_f64());
    }

    pub(super) fn register(&self, registry: &Registry) -> Result<()> {
        let metrics: [Box<dyn Collector>; 5] = [
            Box::new(self.adds.clone()),
            Box::new(self.depth.clone()),
            Box::new(self.waits.clone()),
            Box::new(self.work.clone()),
            Box::new(self.retries.clone()),
        ];
        metrics.into_iter().try_for_each(|metric| registry.register(metric))
    }
}
