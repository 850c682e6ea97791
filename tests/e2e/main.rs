//! The binary against a real control plane.

mod rig;
mod stage;

mod bad_input;
mod crds;
mod drain;
mod fence;
mod lifecycle;
mod moves;
mod process;
mod provider;
mod rollback;
mod rollout;
mod steering;
mod waits;
