//! The controller's engine against a model cluster, with the invariants checked after every write.

mod bad_input;
mod faults;
mod fence;
mod model;
mod moves;
mod ownership;
mod rollback;
mod rollout;
mod scaling;
mod steering;
mod waits;
