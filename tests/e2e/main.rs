//! The binary against a real control plane.

mod rig;
mod stage;

mod bad_input;
mod chart;
mod cli;
mod crds;
mod drain;
mod election;
mod faults;
mod fence;
mod forced;
mod gardener;
mod gate;
mod hosts;
mod in_place;
mod lifecycle;
mod monitoring;
mod moves;
mod policy;
mod process;
mod provider;
mod rollback;
mod rollout;
mod steering;
mod waits;
