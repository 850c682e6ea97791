//! The controller's engine against a model cluster, with the invariants checked after every write.

mod bad_input;
mod canary;
mod defects;
mod failures;
mod faults;
mod fence;
mod forced;
mod freeze;
mod fuzz;
mod gardener;
mod gate;
mod in_place;
mod model;
mod moves;
mod ownership;
mod policy;
mod preserve;
mod random;
mod rollback;
mod rollout;
mod scaling;
mod seeds;
mod stand_ins;
mod steering;
mod turns;
mod waits;
