//! A control plane for one test, with the means to act on it and to see what happened.
//!
//! A test waits for what it expects with [`Rig::until`], and asserts on order with [`Rig::since`]. It never
//! asserts on how long something took, because the machine may be busy.

mod api;
mod control_plane;
mod crds;
mod fixtures;
mod history;
mod invariants;
mod mirror;
mod object;
mod process;
mod state;
mod tools;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

pub use api::*;
pub use control_plane::ControlPlane;
pub use crds::*;
pub use fixtures::*;
pub use history::{Change, History};
use mirror::Mirror;
pub use mirror::Moment;
pub use object::Object;
pub use process::{Process, free_port};
pub use serde_json::{Value, json};
pub use state::State;
pub use tools::*;

pub const LANDFALL: &str = env!("CARGO_BIN_EXE_landfall");
const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(25);

pub struct Rig {
    /// Holds the machine objects and, unless the rig is split, all else.
    pub control: ControlPlane,
    target: Option<ControlPlane>,
    /// How long [`Rig::until`] waits.
    pub patience: Duration,
    mirror: Mirror,
    /// The kinds that the test has written to since it last waited.
    written: RefCell<BTreeSet<Kind<'static>>>,
    guarded: RefCell<Vec<(String, Moment)>>,
    logs: RefCell<Vec<PathBuf>>,
    _turn: Turn,
}

/// Starting things.
impl Rig {
    pub fn start() -> Self {
        Self::with_crds(&crds())
    }

    pub fn with_crds(crds: &[Value]) -> Self {
        Self::new(Turn::take(), ControlPlane::start(&[]), None, crds)
    }

    /// Machines in one cluster, nodes and pods in another.
    pub fn split() -> Self {
        Self::new(Turn::take(), ControlPlane::start(&["--api-only"]), Some(ControlPlane::start(&[])), &crds())
    }

    fn new(turn: Turn, control: ControlPlane, target: Option<ControlPlane>, crds: &[Value]) -> Self {
        let (mirror, written, guarded, logs) = Default::default();
        let rig = Self { control, target, patience: PATIENCE, mirror, written, guarded, logs, _turn: turn };
        rig.install(crds);
        for kind in State::KINDS {
            rig.mirror.follow(rig.api(kind), kind);
        }
        rig
    }

    pub fn install(&self, crds: &[Value]) {
        for crd in crds {
            self.control.api.send("POST", &Kind::of(crd).path(), crd).unwrap();
        }
        for kind in [CLASS, POOL, SET, MACHINE, POLICY] {
            if crds.iter().any(|crd| crd["spec"]["names"]["kind"] == kind.1) {
                self.until("the CRDs are served", |_| self.api(kind).list(kind).is_ok());
            }
        }
    }

    pub fn target(&self) -> &ControlPlane {
        self.target.as_ref().unwrap_or(&self.control)
    }

    pub fn controller(&self, flags: &[&str]) -> Process {
        self.run("controller", &[&[LANDFALL, "controller", "--leader-elect=false", "-v=4"], flags].concat())
    }

    pub fn provider(&self, flags: &[&str]) -> Process {
        self.run("provider", &[&[LANDFALL, "provider", "simulated", "--leader-elect=false"], flags].concat())
    }

    /// Runs a command as `controller` or `provider`. It finds the target cluster in `KUBECONFIG`.
    pub fn run(&self, user: &str, words: &[&str]) -> Process {
        let port = (user == "controller").then(free_port);
        let mut flags = Vec::new();
        flags.extend(
            self.target.as_ref().map(|_| format!("--control-kubeconfig={}", self.control.kubeconfig(user))),
        );
        flags.extend(port.iter().flat_map(|port| ["--address=127.0.0.1".into(), format!("--port={port}")]));
        let words = Vec::from_iter(words.iter().copied().chain(flags.iter().map(String::as_str)));
        self.spawn(user, &words, &self.target().kubeconfig(user), port)
    }

    /// Runs any command as it is. Its log is shown if the test fails.
    pub fn spawn(&self, name: &str, words: &[&str], kubeconfig: &str, port: Option<u16>) -> Process {
        let log = self.control.folder.join(format!("{name}-{}.log", self.logs.borrow().len()));
        self.logs.borrow_mut().push(log.clone());
        Process::start(words, kubeconfig, log, port)
    }
}

/// Acting as the administrator. A refused request fails the test; [`Rig::api`] lets it be handled.
impl Rig {
    pub fn api(&self, kind: Kind) -> &Api {
        if kind.is_in_control_cluster() { &self.control.api } else { &self.target().api }
    }

    #[track_caller]
    fn send(&self, method: &str, kind: Kind, name: &str, body: &Value) -> Object {
        let is_written = |watched: &Kind| *watched == kind && method != "GET";
        self.written.borrow_mut().extend(State::KINDS.into_iter().filter(is_written));
        let path = format!("{}/{name}", kind.path());
        match self.api(kind).send(method, path.trim_end_matches('/'), body) {
            Ok(answer) => answer.into(),
            Err(error) => panic!("{method} {path}: {error}"),
        }
    }

    #[track_caller]
    pub fn create(&self, manifest: Value) -> Object {
        self.send("POST", Kind::of(&manifest), "", &manifest)
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Object {
        self.send("GET", kind, name, &Value::Null)
    }

    /// A merge patch. `name` may end in a subresource, as in `web-1/status`.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: Value) -> Object {
        self.send("PATCH", kind, name, &patch)
    }

    /// `name` may end in a query, as in `web?propagationPolicy=Orphan`.
    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        self.send("DELETE", kind, name, &Value::Null);
    }

    #[track_caller]
    pub fn annotate(&self, kind: Kind, name: &str, key: &str, value: impl Into<Value>) {
        self.patch(kind, name, field("metadata.annotations", json!({key: value.into()})));
    }

    pub fn add_finalizer(&self, kind: Kind, name: &str, finalizer: &str) {
        self.edit_finalizers(kind, name, |finalizers| finalizers.push(finalizer.into()));
    }

    pub fn remove_finalizer(&self, kind: Kind, name: &str, finalizer: &str) {
        self.edit_finalizers(kind, name, |finalizers| finalizers.retain(|each| each != finalizer));
    }

    /// The list is written as a whole, so a write by anyone else in between means starting again.
    fn edit_finalizers(&self, kind: Kind, name: &str, edit: impl Fn(&mut Vec<Value>)) {
        self.until(&format!("the finalizers of {name} are written"), |_| {
            let object = self.get(kind, name);
            let mut finalizers = object.items("/metadata/finalizers").to_vec();
            edit(&mut finalizers);
            let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": object.version().to_string()}});
            self.api(kind).send("PATCH", &format!("{}/{name}", kind.path()), &patch).is_ok()
        });
    }

    #[track_caller]
    pub fn roll(&self, pool: &str, class: &str) {
        self.patch(POOL, pool, field("spec.template.spec.class.name", class));
    }

    #[track_caller]
    pub fn scale(&self, kind: Kind, name: &str, replicas: usize) {
        self.patch(kind, &format!("{name}/scale"), field("spec.replicas", replicas));
    }

    /// Runs kubectl against the control cluster, and returns what it printed.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.control.kubectl(arguments)
    }

    /// Creates a pool, a machine, a workload or a budget, and waits until it is up.
    #[track_caller]
    pub fn bring_up(&self, manifest: Value) {
        let made = self.create(manifest);
        let name = made.name();
        self.until(&format!("{name} is up"), |now| match Kind::of(&made) {
            POOL => now.is_settled(name, made.class()),
            MACHINE => {
                now.get(MACHINE, name).is_some_and(Object::is_available) && now.get(NODE, name).is_some()
            }
            DAEMON_SET => now.runs(name, now.all(NODE).count()),
            BUDGET => self.get(BUDGET, name).count("/status/expectedPods") > 0,
            POD => now.runs(name, 1),
            _ => now.runs(name, made.count("/spec/replicas")),
        });
    }
}

/// Looking.
impl Rig {
    /// Waits until the watches show a state of which `holds` is true, and returns that state. It is no older
    /// than the writes made with [`Rig::create`], [`Rig::patch`] and [`Rig::delete`].
    #[track_caller]
    pub fn until(&self, what: &str, mut holds: impl FnMut(&State) -> bool) -> State {
        for kind in self.written.take() {
            self.mirror.catch_up(self.api(kind), kind);
        }
        let look = || {
            let state = self.mirror.lock().state.clone();
            holds(&state).then_some(state)
        };
        match poll(self.patience, look) {
            Some(state) => state,
            None => panic!("gave up waiting until {what}"),
        }
    }

    #[track_caller]
    pub fn until_settled(&self, pool: &str, class: &str) -> State {
        self.until(&format!("{pool} has settled on {class}"), |now| now.is_settled(pool, class))
    }

    /// Waits for an event about the named object, and returns its message.
    #[track_caller]
    pub fn until_event(&self, about: &str, reason: &str) -> String {
        self.until(&format!("{about} has the event {reason}"), |_| !self.events(about, reason).is_empty());
        self.events(about, reason).remove(0)
    }

    /// The messages of the events about the named object, oldest first.
    pub fn events(&self, about: &str, reason: &str) -> Vec<String> {
        let planes = [&self.control].into_iter().chain(&self.target);
        planes
            .flat_map(|plane| plane.api.list(EVENT).unwrap().0)
            .filter(|event| event["involvedObject"]["name"] == about && event["reason"] == reason)
            .map(|event| event.text("/message").into())
            .collect()
    }

    /// The present, as a point in the history. The watches have caught up with it when this returns.
    pub fn moment(&self) -> Moment {
        let version = |plane: &ControlPlane| plane.api.list(LEASE).unwrap().1;
        let control = version(&self.control);
        let target = self.target.as_ref().map_or(control, version);
        Moment(BTreeMap::from(State::KINDS.map(|kind| {
            self.mirror.catch_up(self.api(kind), kind);
            (kind, if kind.is_in_control_cluster() { control } else { target })
        })))
    }

    /// The state after every write that has been answered so far.
    pub fn now(&self) -> State {
        self.moment();
        self.mirror.lock().state.clone()
    }

    pub fn since(&self, start: &Moment) -> History {
        self.mirror.between(start, &self.moment())
    }

    /// Holds a pool that is at rest to the invariants, from now until the rig is dropped. Marks that its
    /// nodes have now count as someone else's.
    pub fn guard(&self, pool: &str) -> Moment {
        let start = self.moment();
        self.guarded.borrow_mut().push((pool.into(), start.clone()));
        start
    }

    /// Waits until a guarded pool has settled on a class and every mark is as it was.
    #[track_caller]
    pub fn until_at_rest(&self, pool: &str, class: &str) -> State {
        // Each kind has its own watch, and one that lags could still show the rest from before.
        self.moment();
        let guarded = self.guarded.borrow();
        let (_, start) = guarded.iter().find(|(name, _)| name == pool).expect("the pool is not guarded");
        let start = self.mirror.between(start, start).start;
        self.until_settled(pool, class);
        self.until(&format!("the marks on the nodes of {pool} are as they were"), |now| {
            now.is_settled(pool, class) && invariants::marks_are_restored(&start, now, pool)
        })
    }

    fn report(&self) {
        for path in self.logs.borrow().iter() {
            let log = fs::read_to_string(path).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {}\n{}", path.display(), lines[lines.len().saturating_sub(60)..].join("\n"));
        }
        eprintln!("--- the cluster\n{}", self.mirror.lock().state);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if thread::panicking() {
            return self.report();
        }
        for (pool, start) in self.guarded.take() {
            invariants::assert_within_limits(&self.since(&start), &pool);
        }
    }
}

fn poll<T>(patience: Duration, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match look() {
            None if start.elapsed() < patience => thread::sleep(POLL),
            found => return found,
        }
    }
}

/// The right to run a control plane. More than two at once starve each other on a small machine.
struct Turn;

static TURNS: (Mutex<usize>, Condvar) = (Mutex::new(2), Condvar::new());

impl Turn {
    fn take() -> Self {
        *TURNS.1.wait_while(TURNS.0.lock().unwrap(), |free| *free == 0).unwrap() -= 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *TURNS.0.lock().unwrap() += 1;
        TURNS.1.notify_one();
    }
}
