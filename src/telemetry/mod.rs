//! What landfall tells people: logs, events, metrics and health.

pub mod events;
pub mod logs;
