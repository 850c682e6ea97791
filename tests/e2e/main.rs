//! The binary against a real control plane.

#[allow(dead_code, unused_imports)]
mod rig;

mod crds;
mod drain;
mod provider;
