//! landfall in the place of Gardener's machine-controller-manager (MCM). Gardener's side is played by stand-ins.

mod actuator;
mod autoscaler;
mod mcm;
mod shoot;

mod migration;
mod process;
mod safety;
mod scaling;
mod takeover;
mod worker;
