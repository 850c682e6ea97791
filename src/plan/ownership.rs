//! Finalizers, adoption, release and cascading deletion.

use super::{Action, Context, Draft, Group, Pool, Target};
use crate::api::keys;

pub fn tend<'a>(cx: &Context, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    for &(child, owner) in &pool.transfers {
        draft.edit(child).owner = Some(owner);
        // Until the adoption is stored, another owner could win the child. One that fails must not end repairs.
        draft.unsettled |= owner.is_some() && !cx.keeps_refusing(&Action::Edit(child, Box::default()));
    }
    if let Some(deployment) = pool.deployment
        && finalize(pool, deployment.into(), pool.groups.is_empty(), draft)
    {
        let sets = pool.groups.iter().map(|group| group.set).filter(|set| !set.meta.is_deleting());
        sets.for_each(|set| draft.push(Action::DeleteSet(set)));
    }
    for group in &pool.groups {
        if finalize(pool, group.set.into(), group.members.is_empty(), draft) {
            group.members.iter().for_each(|member| draft.delete(member));
        } else if pool.goal().is_some() && !group.set.meta.is_deleting() {
            backfill_hash(group, draft);
        }
    }
}

/// Keeps the finalizer on `owner` until it is deleted and childless. Returns whether its children must go.
fn finalize<'a>(pool: &Pool, owner: Target<'a>, keeps_none: bool, draft: &mut Draft<'a>) -> bool {
    let meta = owner.meta;
    // Until its release is stored, a child would be collected with its owner.
    let owns = |child: &Target| child.meta.controller().is_some_and(|it| it.uid == meta.uid);
    let is_childless = keeps_none && !pool.transfers.iter().any(|(child, _)| owns(child));
    match (meta.is_deleting(), meta.has_finalizer(keys::FINALIZER)) {
        (false, false) => draft.edit(owner).finalizer = Some(true),
        (true, true) if is_childless => draft.edit(owner).finalizer = Some(false),
        (true, true) if meta.is_orphaning() => draft.annotate(owner, keys::ORPHANING, Some("true")),
        _ => {}
    }
    meta.is_deleting()
}

/// A set whose selector lacks the hash would also select the machines of its siblings.
fn backfill_hash<'a>(group: &Group<'a>, draft: &mut Draft<'a>) {
    let (Ok(spec), Ok(goal)) = (&group.set.spec, &group.goal) else { return };
    let selected = spec.selector.as_ref().and_then(|selector| selector.match_labels.as_ref());
    if selected.is_some_and(|labels| labels.contains_key(keys::TEMPLATE_HASH)) {
        return;
    }
    draft.unsettled = true;
    let hash = goal.labels.get(keys::TEMPLATE_HASH).cloned().unwrap_or_else(|| goal.template.hash(0));
    let machines = group.members.iter().map(|member| member.machine);
    let unlabelled: Vec<_> =
        machines.filter(|it| it.meta.labels.get(keys::TEMPLATE_HASH) != Some(&hash)).collect();
    // The machines go first, or the narrower selector would release them.
    for machine in &unlabelled {
        draft.edit(*machine).hash = Some(hash.clone());
    }
    if unlabelled.is_empty() {
        let edit = draft.edit(group.set);
        edit.template = Some((goal.template, goal.template.with_hash(Some(&hash))));
        edit.hash = Some(hash);
    }
}
