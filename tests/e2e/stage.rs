//! The opening that the controller's tests share.

use std::ops::Deref;

use crate::rig::*;

pub const HOLD: &str = "example.com/hold";

/// A rig with the provider, the controller and the classes `a` and `b`.
pub struct Stage {
    pub controller: Process,
    pub provider: Process,
    pub rig: Rig,
}

impl Deref for Stage {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Stage {
    pub fn new(flags: &[&str]) -> Self {
        Self::on(Rig::start(), flags)
    }

    pub fn on(rig: Rig, flags: &[&str]) -> Self {
        let controller = rig.controller(flags);
        Self::around(rig, controller)
    }

    pub fn around(rig: Rig, controller: Process) -> Self {
        rig.create(class("a"));
        rig.create(class("b"));
        let provider = rig.provider(&["--kube-api-qps=1000", "--kube-api-burst=1000"]);
        Self { controller, provider, rig }
    }

    /// With the pool `web` of four machines of class `a`, and twelve pods of `shop` on them.
    pub fn with_web_and_shop(flags: &[&str]) -> Self {
        let stage = Self::new(flags);
        stage.bring_up(pool("web", "a", 4));
        stage.bring_up(workload("shop", 12));
        stage
    }

    pub fn crash_and_restart_controller(&mut self) {
        self.controller.end_by("KILL");
        self.controller = self.rig.controller(&[]);
    }

    /// Whether machines of the class join. Those that were kept waiting do so at once.
    pub fn let_join(&self, class: &str, joins: bool) {
        self.patch(CLASS, class, field("providerSpec.neverJoins", !joins));
    }

    /// Sets the pool's own rules, as YAML.
    pub fn set_policy(&self, pool: &str, rules: &str) {
        self.annotate(POOL, pool, landfall::api::keys::POLICY, rules);
    }

    #[track_caller]
    pub fn until_metric(&self, name: &str, labels: &[&str], value: Option<f64>) {
        self.until(&format!("{name}{labels:?} is {value:?}"), |_| {
            self.controller.metric(name, labels) == value
        });
    }

    /// Keeps the machines of a class from disappearing. Once retired they use up the surge, so a rollout
    /// stands still after its first wave.
    pub fn hold(&self, class: &str) {
        for machine in self.now().of_class(MACHINE, class) {
            self.add_finalizer(MACHINE, machine.name(), HOLD);
        }
    }

    pub fn release(&self) {
        let now = self.now();
        for machine in
            now.all(MACHINE).filter(|machine| machine.items("/metadata/finalizers").contains(&json!(HOLD)))
        {
            self.remove_finalizer(MACHINE, machine.name(), HOLD);
        }
    }

    /// Rolls `web` to `b`, and holds it when one machine is replaced.
    pub fn replace_one_machine(&self) -> State {
        let replicas = self.get(POOL, "web").count("/spec/replicas");
        self.hold("a");
        self.roll("web", "b");
        self.until("one machine is replaced", |now| {
            now.of_class(NODE, "a").len() == replicas - 1 && now.of_class(NODE, "b").len() == 1
        })
    }

    /// Waits until the controller has looked at the pool again, so that a test can say what it did not do.
    pub fn until_next_pass(&self, pool: &str) -> State {
        for _ in 0..2 {
            // The field has no effect, but changing it raises the generation.
            let seconds = self.get(POOL, pool).count("/spec/minReadySeconds") + 1;
            let generation =
                self.patch(POOL, pool, field("spec.minReadySeconds", seconds)).count("/metadata/generation");
            self.until("the controller has seen the pool", |now| {
                now.get(POOL, pool).is_some_and(|pool| pool.count("/status/observedGeneration") >= generation)
            });
        }
        self.now()
    }

    /// Waits for a condition of the pool whose message holds all these words.
    #[track_caller]
    pub fn until_condition(&self, pool: &str, kind: &str, reason: &str, words: &[&str]) -> Object {
        let find = |now: &State| {
            now.get(POOL, pool)?
                .condition(kind)
                .filter(|condition| condition["reason"] == reason && says(condition.text("/message"), words))
        };
        find(&self.until(&format!("{pool} is {kind} for {reason} with {words:?}"), |now| find(now).is_some()))
            .unwrap()
    }

    /// Waits for a warning about the pool whose message holds all these words.
    #[track_caller]
    pub fn until_warning(&self, pool: &str, words: &[&str]) -> Object {
        let find = || {
            self.control.api.list(EVENT).unwrap().0.into_iter().find(|event| {
                event["involvedObject"]["name"] == pool
                    && event["type"] == "Warning"
                    && says(event.text("/message"), words)
            })
        };
        self.until(&format!("{pool} has a warning with {words:?}"), |_| find().is_some());
        find().unwrap()
    }

    /// Waits until a guarded pool is at rest on a class, and says so.
    #[track_caller]
    pub fn until_complete(&self, pool: &str, class: &str) -> State {
        self.until_at_rest(pool, class);
        self.until("the pool reports completion", |now| now.get(POOL, pool).is_some_and(reports_completion))
    }
}

/// What Gardener and its autoscaler take for the end of a rollout.
pub fn reports_completion(pool: &Object) -> bool {
    pool.count("/status/observedGeneration") == pool.count("/metadata/generation")
        && pool
            .condition("Progressing")
            .is_some_and(|condition| condition["reason"] == "NewMachineSetAvailable")
}

/// Whether the nodes of this class have the soft taint, and no others do.
pub fn only_tainted(state: &State, class: &str) -> bool {
    state.all(NODE).all(|node| node.has_soft_taint() == (node.class() == class))
}

pub fn cordoned(state: &State) -> Vec<&str> {
    state.all(NODE).filter(|node| node.is_cordoned()).map(Object::name).collect()
}

pub fn serving(state: &State) -> usize {
    state.all(NODE).filter(|node| node.is_ready() && !node.is_cordoned()).count()
}

/// Whether a change costs the pods anything.
pub fn disrupts(change: &Change) -> bool {
    change.evicts() || change.makes(NODE, Object::is_cordoned)
}

fn says(message: &str, words: &[&str]) -> bool {
    words.iter().all(|word| message.contains(word))
}

#[track_caller]
pub fn assert_says(message: &str, words: &[&str]) {
    assert!(says(message, words), "{message:?} lacks one of {words:?}");
}
