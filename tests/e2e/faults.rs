//! Rollouts under faults. Each round rolls every pool, with one kind of fault at random points.

mod proxy;
pub mod server;

use std::cell::RefCell;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use landfall::api::keys;
use proxy::Proxy;
use server::{Server, kubeconfig};

use crate::rig::*;
use crate::stage::*;

const POOLS: [(&str, usize, usize); 5] =
    [("amber", 1, 0), ("birch", 2, 0), ("cedar", 0, 1), ("delta", 1, 1), ("ember", 1, 0)];
const MACHINES: usize = 3;
const PODS: usize = 20;
const PROTECTED: usize = 15;
const FOREIGN_TAINT: &str = "example.com/audit";

type Fault = fn(&mut Trial);

const FAULTS: [(&str, Fault); 5] = [
    ("kill -9", Trial::kill_leaders),
    ("a frozen leader", Trial::freeze_the_leader),
    ("a crash of the API server", Trial::crash_the_api_server),
    ("expired watches", Trial::expire_the_watches),
    ("a target that hangs", Trial::hang_the_target),
];

#[test]
fn rollouts_keep_the_invariants_under_any_fault() {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().expect("a number"));
    let mut trial = Trial::new(number("LANDFALL_SEED", 0));
    let rounds = (number("LANDFALL_ROLLOUTS", 25) as usize).div_ceil(POOLS.len());
    for (round, (name, fault)) in FAULTS.iter().cycle().take(rounds).enumerate() {
        eprintln!("round {round}: {} rollouts under {name}", POOLS.len());
        trial.round(*fault);
    }
    assert_eq!(trial.stage.control.requests("controller").get("delete pods"), None);
}

struct Trial {
    rng: Rng,
    /// The class that the pools are going to.
    class: String,
    classes_made: usize,
    server: Server,
    proxy: Proxy,
    /// The controller reaches the machines through the second server, and the nodes through a proxy to it.
    flags: [String; 2],
    /// While there are any, they stand in for the stage's controller.
    replicas: RefCell<Vec<Process>>,
    stage: Stage,
}

/// The faults. Each starts the rollout when it is ready to strike.
impl Trial {
    fn kill_leaders(&mut self) {
        self.elect();
        self.roll();
        for _ in 0..3 {
            self.go_on_a_little();
            self.take_leader().kill();
            self.replicas.borrow_mut().push(self.replica());
        }
        self.end_the_election();
    }

    fn freeze_the_leader(&mut self) {
        self.elect();
        self.roll();
        self.go_on_a_little();
        let mut frozen = self.take_leader();
        frozen.signal("STOP");
        let successor = self.take_leader();
        self.replicas.get_mut().push(successor);
        self.go_on_a_little();
        frozen.signal("CONT");
        assert_lost_its_lease(&mut frozen);
        self.end_the_election();
    }

    fn crash_the_api_server(&mut self) {
        self.roll();
        self.go_on_a_little();
        self.server.restart(&self.stage, "KILL");
    }

    /// A server that has just started cannot serve a watch from where one ended before.
    fn expire_the_watches(&mut self) {
        self.roll();
        self.go_on_a_little();
        // A watch that picks a dead connection fails instead, and then lists without having been resumed.
        let has_expired = (0..5).any(|_| {
            self.stage.controller.signal("STOP");
            self.server.restart(&self.stage, "TERM");
            let earlier = self.stage.control.audit("controller").len();
            self.stage.controller.signal("CONT");
            let verbs = || {
                let audit = self.stage.control.audit("controller").into_iter().skip(earlier);
                let of_classes = audit.filter(|entry| entry["objectRef"]["resource"] == "machineclasses");
                Vec::from_iter(of_classes.map(|entry| entry.text("/verb").to_owned()))
            };
            self.stage.until("the classes are listed and watched again", |_| {
                verbs().windows(2).any(|pair| pair == ["list", "watch"])
            });
            verbs()[0] == "watch"
        });
        assert!(has_expired);
    }

    /// Machines come up whose nodes the controller cannot see, and then become outdated themselves.
    fn hang_the_target(&mut self) {
        self.roll();
        self.go_on_a_little();
        let hang = self.proxy.hang();
        self.stage.until("every machine is up", |now| {
            now.all(MACHINE).all(|machine| machine.is_available() || machine.is_deleting())
        });
        POOLS.iter().for_each(|(pool, ..)| self.stage.roll(pool, "a"));
        POOLS.iter().for_each(|(pool, ..)| drop(self.stage.until_next_pass(pool)));
        // This takes most of a minute, so it is left to the rounds of a long run.
        if self.classes_made > FAULTS.len() {
            self.stage.until("the controller knows", |_| self.stage.controller.get("/readyz").0 == 503);
        }
        drop(hang);
        self.class = "a".into();
    }
}

impl Trial {
    fn new(seed: u64) -> Self {
        let rig = Rig::start();
        let server = Server::start(&rig);
        let proxy = Proxy::to(server.port);
        let flags = [("control", server.port), ("target", proxy.port)].map(|(cluster, port)| {
            format!("--{cluster}-kubeconfig={}", kubeconfig(&rig, "controller", port))
        });
        let stage = Stage::on(rig, &[&flags[0], &flags[1]]);
        for (name, surge, unavailable) in POOLS {
            stage.bring_up(pool(name, "a", MACHINES).limits(surge, unavailable));
            stage.guard(name);
        }
        stage.bring_up(workload("shop", PODS));
        stage.bring_up(budget("shop", "minAvailable", PROTECTED));
        let (rng, replicas) = (Rng::with_seed(seed), RefCell::default());
        Self { rng, class: "a".into(), classes_made: 0, server, proxy, flags, replicas, stage }
    }

    fn round(&mut self, fault: Fault) {
        let nodes = self.stage.until("shop runs", |now| now.runs("shop", PODS)).names(NODE);
        let marked = self.rng.choice(nodes).unwrap();
        let taints = json!([{"key": FOREIGN_TAINT, "effect": "PreferNoSchedule"}]);
        self.stage.patch(NODE, &marked, field("spec.taints", taints));
        let start = self.stage.moment();

        fault(self);

        POOLS.iter().for_each(|(pool, ..)| drop(self.stage.until_complete(pool, &self.class)));
        self.stage.until("no set has a record", |now| {
            let records = [keys::ROLLOUT, keys::PREFER_NO_SCHEDULE];
            now.all(SET).all(|set| records.iter().all(|key| set.annotation(key).is_none()))
        });
        let history = self.stage.since(&start);
        history.assert_always("the budget is kept", |state| state.ready_pods() >= PROTECTED);
        history.assert_always("the administrator's taint stays", |state| {
            state.get(NODE, &marked).is_none_or(|node| node.has_taint(FOREIGN_TAINT))
        });
    }

    fn roll(&mut self) {
        self.classes_made += 1;
        self.class = format!("v{}", self.classes_made);
        self.stage.create(class(&self.class));
        POOLS.iter().for_each(|(pool, ..)| self.stage.roll(pool, &self.class));
    }

    fn has_settled(&self, now: &State) -> bool {
        POOLS.iter().all(|(pool, ..)| now.is_settled(pool, &self.class))
    }

    /// Returns at a random point, a few machines further into the rollouts.
    fn go_on_a_little(&mut self) {
        let wanted = self.stage.now().of_class(MACHINE, &self.class).len() + self.rng.usize(1..5);
        self.until("the rollouts go on", |now| {
            now.of_class(MACHINE, &self.class).len() >= wanted || self.has_settled(now)
        });
        thread::sleep(Duration::from_millis(self.rng.u64(..400)));
    }

    fn elect(&mut self) {
        self.stage.controller.end_by("TERM");
        self.replicas = vec![self.replica(), self.replica()].into();
    }

    fn end_the_election(&mut self) {
        self.until("the replicas have finished the rollouts", |now| self.has_settled(now));
        self.replicas.take();
        self.stage.controller = self.stage.rig.controller(&[&self.flags[0], &self.flags[1]]);
    }

    fn replica(&self) -> Process {
        let timing = [
            "--leader-elect-lease-duration=3s",
            "--leader-elect-renew-deadline=2s",
            "--leader-elect-retry-period=200ms",
        ];
        let words = [LANDFALL, "controller", "-v=4", &self.flags[0], &self.flags[1]];
        self.stage.run("controller", &[&words[..], &timing].concat())
    }

    /// On a busy machine, so short a lease gets lost. The replica then starts again, as its pod would.
    #[track_caller]
    fn until(&self, what: &str, mut holds: impl FnMut(&State) -> bool) {
        self.stage.until(what, |now| {
            for replica in self.replicas.borrow_mut().iter_mut() {
                if !replica.is_running() {
                    assert_lost_its_lease(replica);
                    *replica = self.replica();
                }
            }
            holds(now)
        });
    }

    /// Waits until a replica leads, and takes it out of the trial's care.
    fn take_leader(&self) -> Process {
        let mut leader = None;
        self.until("a replica leads", |_| {
            let leases = self.stage.api(LEASE).list(LEASE).unwrap().0;
            let leads = |replica: &Process| {
                leases
                    .iter()
                    .any(|it| it.text("/spec/holderIdentity").ends_with(&format!("_{}", replica.id())))
            };
            leader = self.replicas.borrow().iter().position(leads);
            leader.is_some()
        });
        self.replicas.borrow_mut().remove(leader.unwrap())
    }
}

#[track_caller]
fn assert_lost_its_lease(replica: &mut Process) {
    assert!(!replica.until_exit().success() && replica.log().contains("lost the lease"), "{}", replica.log());
}
