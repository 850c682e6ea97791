//! Talking to an API server: watches in, writes out, and the lease.

mod connection;
mod lease;
mod pace;
pub mod patch;
mod requests;
mod token;
mod watch;
mod write;

pub use connection::{Cluster, Error, Rate};
pub use lease::{Lease, LeaseTiming, Standing};
pub use requests::Requests;
pub use watch::{watch, watch_if_served};
pub use write::{Answer, Verb, Write};

const NO_ANSWER: &str = "no answer from the API server";

/// Whether an API server's message is of missing rights. Admission refuses with the same code.
pub fn is_forbidden(message: &str) -> bool {
    message.contains("is forbidden: User")
}
