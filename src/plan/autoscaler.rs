//! The machines that the cluster autoscaler has asked to remove.

use ahash::{HashMap, HashSet};
use jiff::Timestamp;

use super::{Context, Draft, Member, Pool};
use crate::api::{Phase, keys};
use crate::model::{Deployment, Meta};

/// Deletes the listed machines whose scale-down has been stored, and prunes the list. Returns the other
/// listed machines, which are the first to go when any must.
pub fn obey<'a>(
    cx: &Context,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    draft: &mut Draft<'a>,
) -> HashSet<&'a str> {
    let mut named = HashSet::default();
    let Some(list) = deployment.meta.annotation(keys::TRIGGER_DELETION) else { return named };
    let present = pool.members().filter(|member| !member.is_leaving() && !member.machine.is(&Phase::Failed));
    let mut present: HashMap<_, _> = present.map(|member| (member.name(), member)).collect();
    let scaled = scaler_time(&deployment.meta).unwrap_or(cx.now);

    let mut kept = Vec::new();
    for entry in list.split(',').map(str::trim) {
        let (name, asked) =
            entry.split_once('~').map_or((entry, Ok(scaled)), |(name, time)| (name, time.parse()));
        let Ok(asked) = asked else { continue };
        let Some(member) = present.remove(name) else { continue };
        // The entry stays until the deletion shows, so a crash between the two loses nothing.
        kept.push(entry);
        if asked <= scaled {
            draft.delete(member);
        } else {
            named.insert(member.name());
        }
    }
    draft.annotate(
        deployment,
        keys::TRIGGER_DELETION,
        Some(kept.join(",").as_str()).filter(|it| !it.is_empty()),
    );
    named
}

/// Whether the machine itself carries such a request, as Gardener's controller leaves it.
pub fn has_marked(member: &Member) -> bool {
    let asked = member.machine.marked_for_deletion.filter(|_| member.machine.priority == 1);
    asked.is_some_and(|asked| scaler_time(&member.set.meta).is_some_and(|scaled| asked <= scaled))
}

fn scaler_time(meta: &Meta) -> Option<Timestamp> {
    meta.annotation(keys::SCALER_TIME)?.parse().ok()
}
