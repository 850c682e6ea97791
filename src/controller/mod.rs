//! The loop: watches feed the [`Engine`], and its writes go out.

mod dispatch;
mod encode;
mod engine;
mod interest;
mod lanes;
mod ledger;
mod node_patch;
mod rhythm;
mod run;

pub use encode::encode;
pub use engine::{Engine, Pass};
pub use ledger::Ticket;
pub use node_patch::mark;
pub use run::{run, watch};

#[cfg(test)]
mod tests;
