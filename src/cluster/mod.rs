//! Talking to an API server: watches in, writes out, and the lease.

mod connection;
mod lease;
mod watch;

pub use connection::{Cluster, Error, Rate};
pub use lease::{Lease, LeaseTiming};
pub use watch::watch;
