//! A pool that is being restored from a backup. Its objects come with no owners, one by one and in any order, so
//! one that is missing may be on its way.

use jiff::{SignedDuration, Timestamp};

use super::{Context, Group, Pool};

const PATIENCE: SignedDuration = SignedDuration::from_mins(1);

/// Until when the pool does nothing, unless what it lacks arrives.
pub fn waits_until(cx: &Context, pool: &Pool) -> Option<Timestamp> {
    // Only a deployment's set has a revision.
    let lacks_machines = |Group { set, members, .. }: &&Group| {
        set.meta.controller().is_none()
            && set.revision > 0
            && !set.meta.is_deleting()
            && members.len() < set.replicas()
    };
    let sets = pool.groups.iter().filter(lacks_machines).map(|group| group.set.meta.created);
    let until = sets.chain(pool.newest_stray).max()?.checked_add(PATIENCE).ok()?;
    (until > cx.now).then_some(until)
}
