//! The loop: watches feed the [`Engine`], and its writes go out.

mod encode;
mod engine;
mod ledger;
mod node_patch;
pub mod operations;
mod run;

pub use encode::{difference, encode};
pub use engine::{Engine, Pass};
pub use ledger::Ticket;
pub use node_patch::mark;
pub use run::{run, watch};
