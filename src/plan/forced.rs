//! Replacing an old set of which every machine is broken. Budgets, turns, windows and gates would protect
//! nothing there. The surge and disruption budgets still hold.

use super::{Context, Draft, Group, Member, Note, Pool};
use crate::api::Phase;

/// The old sets that have machines, and no healthy one. Those of a pool that updates in place are worth keeping.
pub fn broken_sets<'p, 'a>(cx: &Context, pool: &'p Pool<'a>) -> impl Iterator<Item = &'p Group<'a>> {
    // A machine with no status may have just been restored.
    let is_broken = |member: &Member| {
        !member.serves
            && !member.awaits_its_node()
            && (member.machine.phase.is_some() || serves_nothing(cx, member))
    };
    pool.others().filter(move |group| {
        let mut live = group.members.iter().filter(|member| !member.is_leaving()).peekable();
        pool.deployment.is_some() && !pool.is_in_place() && live.peek().is_some() && live.all(is_broken)
    })
}

/// Its phase alone proves nothing: Gardener restores healthy machines as Pending.
pub fn serves_nothing(cx: &Context, member: &Member) -> bool {
    let has_no_node =
        cx.caches.nodes.is_live() && member.machine.node_name().is_some() && member.node.is_none();
    !member.awaits_its_node()
        && ((member.machine.provider_id.is_none() && member.node.is_none()) || has_no_node)
}

/// Keeps the time since which each set has been broken beside a healthy new machine. When an outage ends,
/// a new machine may well be the first to return.
pub fn time(cx: &Context, pool: &Pool, draft: &mut Draft) {
    let Some(record) = &mut draft.record else { return };
    let has_successor = pool.renewed_and_serving().next().is_some();
    let timed = broken_sets(cx, pool)
        .filter(|group| has_successor && !group.members.iter().all(|it| serves_nothing(cx, it)));
    let since = |name: &String| (name.clone(), record.broken_since.get(name).copied().unwrap_or(cx.moment()));
    record.broken_since = timed.map(|group| since(&group.set.meta.name)).collect();
}

/// Deletes what the ordinary rules have left. `is_blind` says that the target cluster cannot be read.
pub fn retire<'a>(cx: &Context, pool: &Pool<'a>, current: &Group<'a>, is_blind: bool, draft: &mut Draft<'a>) {
    let (Some(deployment), Some(mut record)) = (pool.deployment, draft.record.clone()) else { return };
    for Group { set, members, .. } in broken_sets(cx, pool) {
        let since = record.broken_since.get(&set.meta.name).filter(|_| !is_blind);
        let is_overdue = since.is_some_and(|since| cx.since(*since) >= pool.policy.rules.force_after.0);
        let goes = |member: &&Member| {
            let is_beyond_doubt = is_overdue || member.machine.is(&Phase::Failed);
            draft.keeps(member) && (serves_nothing(cx, member) || (since.is_some() && is_beyond_doubt))
        };
        let doomed: Vec<_> = members.iter().filter(goes).collect();
        if !doomed.is_empty() && record.forced.insert(set.meta.name.clone()) {
            let message = format!(
                "Every machine of set {} is broken, so it is replaced without regard to maxUnavailable, order, \
                 windows or gates.",
                set.meta.name
            );
            draft.note(current.set, Note::new(deployment, "ForcedUpgrade", message).warning());
        }
        // The event goes with the record, so the record goes first.
        if pool.stored_record().is_some_and(|stored| stored.forced.contains(&set.meta.name)) {
            doomed.into_iter().for_each(|member| draft.delete(member));
        }
    }
    draft.record = Some(record);
}
