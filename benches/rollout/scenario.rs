//! The pools that are rolled, and how fast that could be done at best.

use std::time::Duration;

use crate::rig::*;

pub const POOL_NAME: &str = "pool";
const POD_STOP: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub name: &'static str,
    pub machines: usize,
    surge: usize,
    unavailable: usize,
    pods_per_machine: usize,
    pods_per_app: usize,
    /// Of a machine's 4,000.
    pod_millicpu: usize,
    /// Each app allows one pod to be down.
    budgets: bool,
    /// The pods of an app prefer different nodes.
    spread: bool,
    boot: Duration,
    pod_start: Duration,
    /// How long the provider sleeps after a refused eviction, as Gardener's sidecar does.
    eviction_retry: Duration,
}

const SMALL: Scenario = Scenario {
    name: "small",
    machines: 20,
    surge: 2,
    unavailable: 0,
    pods_per_machine: 6,
    pods_per_app: 10,
    pod_millicpu: 400,
    budgets: false,
    spread: false,
    boot: Duration::from_secs(2),
    pod_start: Duration::from_millis(300),
    eviction_retry: Duration::from_secs(1),
};

pub const ALL: [Scenario; 7] = [
    SMALL,
    Scenario { name: "no-surge", surge: 0, unavailable: 4, ..SMALL },
    Scenario { name: "spread", unavailable: 2, pods_per_app: 20, spread: true, ..SMALL },
    Scenario {
        name: "slow-drain",
        pods_per_app: 30,
        budgets: true,
        pod_start: Duration::from_secs(2),
        ..SMALL
    },
    // A boot of 60 s and the sidecar's retry of 20 s, at a tenth of the scale.
    Scenario {
        name: "budgeted",
        pods_per_app: 30,
        budgets: true,
        boot: Duration::from_secs(6),
        pod_start: Duration::from_millis(500),
        eviction_retry: Duration::from_secs(2),
        ..SMALL
    },
    Scenario { name: "large", machines: 300, surge: 30, pods_per_machine: 4, pod_millicpu: 600, ..SMALL },
    Scenario { name: "bare-1000", machines: 1000, surge: 100, pods_per_machine: 0, ..SMALL },
];

impl Scenario {
    pub fn pods(&self) -> usize {
        self.machines * self.pods_per_machine
    }

    /// How many machines can be replaced at once.
    pub fn wave(&self) -> usize {
        self.surge + self.unavailable
    }

    pub fn most_machines(&self) -> usize {
        self.machines + self.surge
    }

    /// The boots that must happen in a row, or the moves that one budget allows only in a row once
    /// the first new machine is up.
    pub fn lower_bound(&self) -> Duration {
        let boots = self.boot * self.machines.div_ceil(self.wave()) as u32;
        let moves = self.boot + self.pod_start * self.pods_per_app as u32;
        if self.budgets { boots.max(moves) } else { boots }
    }

    pub fn class(&self, name: &str) -> Value {
        let times = [
            ("bootTime", self.boot),
            ("podStartTime", self.pod_start),
            ("podStopTime", POD_STOP),
            ("evictionRetryInterval", self.eviction_retry),
        ];
        times
            .iter()
            .fold(class(name), |class, (key, time)| class.setting(key, format!("{}ms", time.as_millis())))
    }

    pub fn pool(&self, class: &str) -> Value {
        pool(POOL_NAME, class, self.machines).limits(self.surge, self.unavailable)
    }

    /// The Deployments and their budgets.
    pub fn apps(&self) -> impl Iterator<Item = Value> {
        (0..self.pods() / self.pods_per_app).flat_map(|index| {
            let (app, millicpu) = (format!("app-{index}"), self.pod_millicpu);
            let apart = json!([{"weight": 100, "podAffinityTerm": {
                "labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname",
            }}]);
            let apart = field("podAntiAffinity.preferredDuringSchedulingIgnoredDuringExecution", apart);
            let workload = workload(&app, self.pods_per_app)
                .requests(json!({"cpu": format!("{millicpu}m"), "memory": format!("{}Mi", millicpu * 4)}))
                .with("spec.template.spec.affinity", self.spread.then_some(apart));
            [workload].into_iter().chain(self.budgets.then(|| budget(&app, "maxUnavailable", 1)))
        })
    }
}
