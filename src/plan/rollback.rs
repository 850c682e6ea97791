//! Turning a request for a rollback into an edit of the template. From there on it is a rollout like any
//! other, which is why all three ways to roll back end the same.

use super::{Context, Draft, Note, Pool, first_few};
use crate::api::{Template, keys};
use crate::model::{Deployment, Set};

/// Returns whether it rolls back. One write clears the request and changes the template, and fails if the
/// deployment has changed since it was read, so the request is consumed exactly once.
pub fn consume<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    draft: &mut Draft<'a>,
) -> bool {
    let Ok(spec) = &deployment.spec else { return false };
    let request = match (deployment.meta.annotation(keys::ROLLBACK_TO), &spec.rollback_to) {
        (Some(text), _) => text.trim().to_owned(),
        (None, Some(to)) => to.revision.filter(|it| *it != 0).map_or("previous".into(), |it| it.to_string()),
        (None, None) => return false,
    };
    draft.annotate(deployment, keys::ROLLBACK_TO, None);
    draft.edit(deployment).clear_rollback = spec.rollback_to.is_some();

    let note = match find(cx, pool, &request) {
        Ok(set) if pool.is_current(set) => {
            let message = format!("Revision {} is already the current one.", set.revision);
            Note::new(deployment, "RollbackTemplateUnchanged", message).warning()
        }
        Ok(set) => {
            restore(deployment, set, draft);
            let message = format!("Rolled back to revision {} (class {}).", set.revision, set.class_name());
            Note::new(deployment, "DeploymentRollback", message)
        }
        Err((reason, cause)) => {
            let request: String = request.chars().take(40).collect();
            let message = format!("Cannot roll back to {request:?}: {cause}. Revisions: {}.", list(pool));
            Note::new(deployment, reason, message).warning()
        }
    };
    draft.note(deployment, note);
    draft.unsettled
}

fn find<'a>(cx: &Context, pool: &Pool<'a>, request: &str) -> Result<&'a Set, (&'static str, String)> {
    let not_found = |cause: &str| ("RollbackRevisionNotFound", cause.to_owned());
    let mut revisions = revisions(pool).into_iter();
    let (set, template) = match (request, request.parse::<u64>()) {
        ("previous", _) => revisions
            .find(|(set, _)| !pool.is_current(set))
            .ok_or(not_found("there is no earlier revision"))?,
        (_, Ok(number)) => {
            revisions.find(|(set, _)| set.revision == number).ok_or(not_found("there is no such revision"))?
        }
        _ => return Err(not_found("use \"previous\" or a revision number")),
    };
    if !cx.caches.has_class(template.class_name()) {
        return Err(("RollbackClassNotFound", format!("its MachineClass {} is gone", template.class_name())));
    }
    Ok(set)
}

/// Newest first.
fn revisions<'a>(pool: &Pool<'a>) -> Vec<(&'a Set, &'a Template)> {
    let sets =
        pool.groups.iter().map(|group| group.set).filter(|set| set.revision > 0 && !set.meta.is_deleting());
    let mut revisions: Vec<_> = sets.filter_map(|set| Some((set, set.template()?))).collect();
    revisions.sort_by_key(|(set, _)| std::cmp::Reverse(set.revision));
    revisions
}

fn list(pool: &Pool) -> String {
    let describe = |(set, _): (&Set, _)| {
        let current = if pool.is_current(set) { ", current" } else { "" };
        format!("{} (class {}{current})", set.revision, set.class_name())
    };
    let described: Vec<_> = revisions(pool).into_iter().map(describe).collect();
    if described.is_empty() { "none".into() } else { first_few(&described, 20) }
}

/// Gives the deployment the template and the annotations of one of its sets.
pub fn restore<'a>(deployment: &'a Deployment, set: &'a Set, draft: &mut Draft<'a>) {
    let (Ok(spec), Some(template)) = (&deployment.spec, set.template()) else { return };
    draft.unsettled = true;
    draft.edit(deployment).template = Some((&spec.template, template.with_hash(None)));
    // An old scaler time would hold back the deletions that the autoscaler has asked for since.
    let restored =
        set.meta.annotations.iter().filter(|(key, _)| keys::is_copied(key) && *key != keys::SCALER_TIME);
    for (key, value) in restored {
        draft.annotate(deployment, key, Some(value));
    }
    draft.annotate(deployment, keys::CHANGE_CAUSE, set.meta.annotation(keys::CHANGE_CAUSE));
}
