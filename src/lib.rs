//! landfall rolls pools of Kubernetes machines so that each pod moves once. `docs/architecture.md` is the map.

pub mod api;
pub mod backoff;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod memory;
pub mod model;
pub mod plan;
pub mod provider;
pub mod telemetry;
