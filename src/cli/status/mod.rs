//! `status`: gathering, watching and the exit code. `summary` says what is shown, and `draw` how.

mod draw;
mod summary;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::{ArgAction, Args};
use futures::future::{join_all, try_join_all};
use jiff::{SignedDuration, Timestamp};
use tokio::time::{Instant, timeout};

pub use self::summary::Reason;
use self::summary::{Sight, State, Status, Summary};
use super::NOT_YET;
use super::clusters::{self, ClusterFlags, Clusters, LEASE};
use super::output::{self, Format, Report};
use super::page::Terminal;
use super::view::View;
use crate::api::duration;
use crate::model::Kind;
use crate::plan::{Action, PoolPlan, Step};

const FRAME: Duration = Duration::from_millis(250);
const LEASE_POLL: Duration = Duration::from_secs(5);
/// A watch sees the moments between a change and the controller's answer, which mean nothing.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(3);
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Args)]
pub struct Flags {
    /// The MachineDeployment [default: all in the namespace]
    #[arg(value_parser = clusters::name)]
    pool: Option<String>,
    /// The pools of every namespace, without reading policies, nodes or pods
    #[arg(long, short = 'A', conflicts_with = "pool")]
    all_namespaces: bool,
    /// Follow until every pool has rolled out, or one fails
    #[arg(long, short, value_name = "BOOL", default_value_t = false, hide_default_value = true)]
    #[arg(action = ArgAction::Set, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    watch: bool,
    /// Watch, and fail after this long; 0 sets no limit
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,
    /// Print for a script
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    clusters: ClusterFlags,
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let began = Instant::now();
    let (name, watches) = (flags.pool.as_deref(), flags.watch || flags.timeout.is_some());
    let mut namespaces = open(&flags).await?;
    let mut screen = Screen { format: flags.output, watches, ..Screen::default() };
    loop {
        let mut status = Status { names_namespaces: flags.all_namespaces, ..Status::default() };
        let grace = if watches { BENEFIT_OF_DOUBT } else { Duration::ZERO };
        join_all(namespaces.iter_mut().map(Namespace::poll_lease)).await;
        for namespace in &mut namespaces {
            namespace.report(name, grace, &mut status).await;
        }
        let is_current = namespaces.iter().all(|it| it.view.is_current());
        ensure!(!status.pools.is_empty(), "{} has been deleted", name.unwrap_or("the last pool"));
        let failed =
            status.pools.iter().find(|pool| pool.state == State::Failed).map(|pool| pool.name.clone());
        let is_done = status.pools.iter().all(|pool| matches!(pool.state, State::Complete | State::Outdated));
        screen.show(status, is_done || failed.is_some())?;

        match failed {
            Some(pool) if is_current => bail!("the rollout of {pool} has failed"),
            _ if is_done && is_current => return Ok(ExitCode::SUCCESS),
            _ if !watches => return Ok(NOT_YET.into()),
            _ => {}
        }
        if let Some(limit) = flags.timeout.filter(|limit| !limit.is_zero() && began.elapsed() >= *limit) {
            bail!("timed out after {limit:?}; the rollout is not cancelled");
        }
        _ = timeout(FRAME, join_all(namespaces.iter_mut().map(|it| it.view.follow()))).await;
    }
}

async fn open(flags: &Flags) -> anyhow::Result<Vec<Namespace>> {
    let clusters = flags.clusters.connect().await?;
    if flags.all_namespaces {
        let names = clusters.namespaces().await?;
        ensure!(!names.is_empty(), "no namespace has a pool; check --context");
        // Each namespace may have a target cluster of its own.
        let open = |namespace| Namespace::open(Clusters { namespace, target: None, ..clusters.clone() });
        return try_join_all(names.into_iter().map(open)).await;
    }
    match &flags.pool {
        Some(name) => drop(clusters.pool(name).await?),
        None => ensure!(
            !clusters.list(Kind::Deployment).await?.is_empty(),
            "namespace {} has no pool; choose another with -n, or see `status -A`",
            clusters.namespace
        ),
    }
    let mut namespace = Namespace::open(clusters).await?;
    namespace.view.load_policies().await?;
    Ok(vec![namespace])
}

struct Namespace {
    view: View,
    has_asked_for_pods: bool,
    /// Whether a controller holds the lease. `None` if there is none, or it cannot be read.
    is_led: Option<bool>,
    lease_read: Option<Instant>,
    unattended_since: Option<Instant>,
}

impl Namespace {
    async fn open(clusters: Clusters) -> anyhow::Result<Self> {
        let mut view = View::new(&clusters);
        view.load_all(&[Kind::Node]).await?;
        Ok(Self { view, has_asked_for_pods: false, is_led: None, lease_read: None, unattended_since: None })
    }

    async fn poll_lease(&mut self) {
        // A standby takes a lease that was given up sooner than the benefit of the doubt ends.
        let pause = if self.is_led == Some(false) { FRAME } else { LEASE_POLL };
        if self.lease_read.is_some_and(|at| at.elapsed() < pause) {
            return;
        }
        let clusters = &self.view.clusters;
        let lease = clusters.call(clusters.leases().get(LEASE)).await.ok().flatten();
        self.lease_read = Some(Instant::now());
        self.is_led = lease.and_then(|lease| lease.spec).map(|spec| {
            let term =
                SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into()) + CLOCK_SKEW;
            spec.holder_identity.is_some_and(|holder| !holder.is_empty())
                && spec.renew_time.is_some_and(|renewed| Timestamp::now().duration_since(renewed.0) < term)
        });
    }

    async fn report(&mut self, name: Option<&str>, grace: Duration, status: &mut Status) {
        // Pods are most of what there is to read, and a pool at rest needs none.
        if !self.has_asked_for_pods
            && self.view.caches.nodes.is_live()
            && self.view.plans(name).iter().any(|plan| plan.needs_workloads)
        {
            self.has_asked_for_pods = true;
            self.view.load_target(&[Kind::Pod, Kind::Budget]).await;
        }
        let plans = self.view.plans(name);
        // A controller may run without a lease, and then only undone work gives its absence away.
        let knows_policies = self.view.knows_policies();
        let is_attended =
            self.is_led.unwrap_or_else(|| !plans.iter().any(|plan| has_undone_work(plan, knows_policies)));
        self.unattended_since = (!is_attended).then(|| self.unattended_since.unwrap_or_else(Instant::now));
        let is_unattended = self.unattended_since.is_some_and(|since| since.elapsed() >= grace);

        let sight = Sight {
            is_attended: !is_unattended,
            knows_policies,
            sees_nodes: self.view.caches.nodes.is_live(),
        };
        status.pools.extend(plans.iter().filter_map(|plan| Summary::of(plan, sight, Timestamp::now())));
        status.notes.extend(self.view.policy_note().map(String::from));
        status.notes.extend(self.view.outage().or_else(|| self.view.note.clone()));
        if is_unattended {
            let namespace = &self.view.clusters.namespace;
            status.notes.push(format!("No controller seems to be acting on namespace {namespace}. Check that one runs, and see its log."));
        }
    }
}

/// Only what no flag of the controller's would excuse, and no policy that has not been read.
fn has_undone_work(plan: &PoolPlan, knows_policies: bool) -> bool {
    let is_owed = |step: &Step| matches!(step.action, Action::CreateMachine(_) | Action::CreateSet(..));
    plan.pool.deployment.is_some_and(summary::is_pending)
        || (knows_policies && plan.steps.iter().any(is_owed))
}

/// Shows one status after another: in place on a terminal, and elsewhere only what is new.
#[derive(Default)]
struct Screen {
    format: Option<Format>,
    watches: bool,
    text: String,
    /// Without its estimates, which change with the clock.
    last: Status,
}

impl Screen {
    fn show(&mut self, mut status: Status, is_last: bool) -> anyhow::Result<()> {
        if !self.watches {
            return status.print(self.format);
        }
        let terminal = Terminal::find().filter(|_| self.format.is_none());
        let text = match (self.format, terminal) {
            (Some(Format::Yaml), _) => format!("---\n{}", status.encode(Format::Yaml)?),
            (Some(format), _) => status.encode(format)?,
            (None, Some(terminal)) if !is_last => terminal.fit(&status.text(Some(terminal))),
            (None, _) => status.text(terminal),
        };
        status.pools.iter_mut().for_each(|pool| pool.seconds_left = None);
        let update = match terminal {
            Some(terminal) if text != self.text => terminal.redraw(&self.text, &text),
            _ if status == self.last => return Ok(()),
            _ if self.format.is_some() => text.clone(),
            _ => text.split_inclusive('\n').filter(|line| !self.text.contains(line)).collect(),
        };
        (self.text, self.last) = (text, status);
        output::write(&update)
    }
}
