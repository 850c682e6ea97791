//! What landfall tells people: logs, events, metrics and health.

pub mod events;
pub mod http;
pub mod logs;
mod mcm;
pub mod metrics;
mod queue;
pub mod recorder;
mod vitals;

pub use vitals::Vitals;
