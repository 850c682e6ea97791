//! What landfall keeps of each object. All else is skipped while decoding, so it costs no memory, and a
//! change to it (a heartbeat, say) compares as no change.

mod budget;
mod caches;
mod census;
mod coverage;
mod daemon_set;
mod labels;
mod machines;
mod node;
mod placement;
mod pod;
mod policy;
mod record;
mod resources;
mod salvage;
mod seen;
mod shared;
mod store;
mod update;

pub use budget::{Budget, BudgetNumber};
pub use caches::{Caches, Kind, Update};
pub use census::{Census, Load, Replicas};
pub use daemon_set::DaemonSet;
pub use labels::PackedLabels;
pub use machines::{Class, Deployment, Machine, Set};
pub use node::{Marks, Node, Readiness, Taint};
pub use placement::Placement;
pub use pod::{Deletion, Owner, OwnerKind, Pod, Shape, Stage};
pub use policy::{Fields, Policy};
pub use record::{Cause, Counts, Halt, Record};
pub use resources::Resources;
pub use seen::{Meta, Object, Readable, Seen};
pub use store::{Change, Freshness, Store};
pub use update::{Handshake, InPlace, Order, Outcome};
