//! The clusters that are rolled.

use landfall::plan::Steering;

pub const DAEMONS: usize = 4;
pub const REPLICAS: usize = 10;

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub machines: usize,
    pub pools: usize,
    /// How many of the pools roll.
    pub rolling: usize,
    /// Those of the DaemonSets among them.
    pub pods_per_node: usize,
    pub namespaces: usize,
    /// One workload in this many has a disruption budget.
    pub budget_every: usize,
    /// Likewise for being a StatefulSet, whose pods all differ in their labels.
    pub stateful_every: usize,
    /// The pods of Jobs that start, and that end, each second.
    pub churn: usize,
    pub steering: Steering,
}

const HUGE: Shape = Shape {
    name: "one-pool",
    machines: 5000,
    pools: 1,
    rolling: 1,
    pods_per_node: 30,
    namespaces: 500,
    budget_every: 5,
    stateful_every: 10,
    churn: 0,
    steering: Steering::Prefer,
};

pub const ALL: [Shape; 10] = [
    Shape { name: "100", machines: 100, ..HUGE },
    Shape { name: "500", machines: 500, ..HUGE },
    Shape { name: "1000", machines: 1000, ..HUGE },
    HUGE,
    Shape { name: "fence", steering: Steering::Fence, ..HUGE },
    Shape { name: "200-pools", pools: 200, rolling: 200, ..HUGE },
    Shape { name: "1-of-200", pools: 200, ..HUGE },
    Shape { name: "dense", machines: 1400, pods_per_node: 107, ..HUGE },
    Shape { name: "budgets", namespaces: 1, budget_every: 1, stateful_every: 1, ..HUGE },
    Shape { name: "churn", churn: 1000, ..HUGE },
];
