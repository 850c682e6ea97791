//! The last guard against making machines without end, as when those that fail cannot be deleted. A set that only
//! has many machines to drain is not frozen: it wants no more.

use super::{Context, Draft, Group, Note, Pool, Target, Wait};
use crate::api::keys;
use crate::model::Meta;

/// Whether a set that lacks machines must go without.
pub fn holds<'a>(cx: &Context, pool: &Pool<'a>, group: &Group<'a>, draft: &mut Draft<'a>) -> bool {
    let (set, options) = (group.set, cx.options);
    let limit = pool.goal().map_or(2 * set.replicas(), |goal| goal.ceiling()) + options.safety_up.max(1);
    let thaws_at = limit.saturating_sub(if is_frozen(&set.meta) { options.safety_down.max(1) } else { 1 });
    let is_overruled =
        [Some(&set.meta), pool.deployment.map(|it| &it.meta)].into_iter().flatten().any(asks_to_thaw);
    let holds = group.members.len() > thaws_at && !is_overruled;
    draft.waits.extend(holds.then(|| Wait::Frozen { set: set.meta.name.clone(), limit }));
    holds
}

/// Why a set is frozen, or with no name given, why any is.
pub fn cause<'w>(waits: &'w [Wait], name: Option<&str>) -> Option<&'w Wait> {
    waits.iter().find(|wait| matches!(wait, Wait::Frozen { set, .. } if name.is_none_or(|name| name == set)))
}

pub fn label<'a>(pool: &Pool<'a>, draft: &mut Draft<'a>) {
    if draft.unsettled {
        return;
    }
    for Group { set, .. } in pool.groups.iter().filter(|group| !group.set.meta.is_deleting()) {
        let cause = cause(&draft.waits, Some(&set.meta.name)).map(Wait::to_string);
        record((*set).into(), cause.is_some(), draft);
        match (cause, is_frozen(&set.meta)) {
            (Some(cause), false) => draft.note(*set, Note::new(*set, "FrozeMachineSet", cause).warning()),
            (None, true) => {
                draft.note(*set, Note::new(*set, "UnfrozeMachineSet", "It may make machines again.".into()))
            }
            _ => {}
        }
    }
    if let Some(deployment) = pool.deployment.filter(|deployment| !deployment.meta.is_deleting()) {
        record(deployment.into(), cause(&draft.waits, None).is_some(), draft);
    }
}

fn record<'a>(target: Target<'a>, is_frozen: bool, draft: &mut Draft<'a>) {
    draft.label(target, keys::FREEZE, is_frozen.then_some("True"));
    // The request stays until the machines that it allows are there, so a crash loses nothing.
    if asks_to_thaw(target.meta) && !draft.creates_machines() {
        draft.annotate(target, keys::UNFREEZE, None);
    }
}

fn is_frozen(meta: &Meta) -> bool {
    meta.labels.contains_key(keys::FREEZE)
}

fn asks_to_thaw(meta: &Meta) -> bool {
    meta.annotations.contains_key(keys::UNFREEZE)
}
