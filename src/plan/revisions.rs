//! One set for each revision: making it, keeping it in step with the deployment, and pruning old ones.

use std::cmp::Reverse;

use jiff::SignedDuration;

use super::{Action, Context, Draft, Goal, Group, NewSet, Pool, capacity, progress, record};
use crate::api::{Labels, MachineSetSpec, keys};
use crate::model::{Deployment, Set};

const HISTORY_ENTRIES: usize = 20;
/// For five minutes after it has changed a class, Gardener takes a pool with one set for one that has not begun.
const IN_SIGHT: SignedDuration = SignedDuration::from_mins(6);

/// The set starts empty. The next pass fills it, by the same rule as every later one.
pub fn create_current<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    goal: &Goal,
    draft: &mut Draft<'a>,
) {
    let Ok(spec) = &deployment.spec else { return };
    let known = deployment.status.collision_count.unwrap_or(0);
    let mut candidates =
        (0..).map(|more| known.wrapping_add(more)).map(|count| (count, goal.template.hash(count)));
    let is_free = |hash: &str| cx.caches.sets.get(&set_name(deployment, hash)).is_none();
    let Some((collisions, hash)) = candidates.find(|(_, hash)| is_free(hash)) else { return };
    draft.unsettled = true;
    if collisions != known {
        draft.collision_count = Some(collisions);
        return;
    }
    let hash_label = (keys::TEMPLATE_HASH.to_owned(), hash.clone());
    let mut selector = spec.selector.clone().unwrap_or_default();
    selector.match_labels.get_or_insert_default().extend([hash_label.clone()]);
    let revision = (keys::REVISION, next_revision(pool).to_string());
    let annotations = copied(deployment).map(|(key, value)| (key, value.to_owned()));
    let annotations = annotations.chain([revision]).chain(capacity::size_annotations(goal));
    let set = NewSet {
        name: set_name(deployment, &hash),
        labels: goal.labels.clone().into_iter().chain([hash_label]).collect(),
        annotations: annotations.map(|(key, value)| (key.to_owned(), value)).collect::<Labels>(),
        spec: MachineSetSpec {
            replicas: Some(0),
            selector: Some(selector),
            template: Some(goal.template.with_hash(Some(&hash))),
            min_ready_seconds: spec.min_ready_seconds,
            auto_preserve_failed_machine_max: spec.auto_preserve_failed_machine_max,
            machine_class: None,
        },
    };
    let action = Action::CreateSet(deployment, Box::new(set));
    // Until it can be made, the pool carries on with the sets that it has.
    draft.unsettled = !cx.keeps_refusing(&action);
    draft.push(action);
}

/// Five digits of the hash, in letters that spell no word.
fn set_name(deployment: &Deployment, hash: &str) -> String {
    let letters = hash.bytes().take(5).map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')]));
    format!("{}-{}", deployment.meta.name, String::from_iter(letters))
}

pub fn update_current<'a>(
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    goal: &Goal,
    current: &Group<'a>,
    draft: &mut Draft<'a>,
) {
    let set = current.set;
    let revision = current_revision(pool, set).to_string();
    draft.annotate(deployment, keys::REVISION, Some(&revision));
    draft.annotate(set, keys::REVISION, Some(&revision));
    if (1..next_revision(pool)).contains(&set.revision) {
        draft.annotate(set, keys::REVISION_HISTORY, Some(&history_with_own_revision(set)));
    }
    for (key, value) in copied(deployment) {
        draft.annotate(set, key, Some(value));
    }

    let (Ok(wanted), Ok(spec), Some(template)) = (&deployment.spec, &set.spec, set.template()) else {
        return;
    };
    if template.settings() != goal.template.settings() {
        let hash = template.metadata().ok().and_then(|it| it.labels?.remove(keys::TEMPLATE_HASH));
        draft.edit(set).template.get_or_insert((template, goal.template.with_hash(hash.as_deref())));
    }
    let inherited = (wanted.min_ready_seconds, wanted.auto_preserve_failed_machine_max);
    if (spec.min_ready_seconds, spec.auto_preserve_failed_machine_max) != inherited {
        draft.edit(set).inherited = Some(inherited);
    }
}

/// A revived set becomes the newest revision.
pub fn current_revision(pool: &Pool, current: &Set) -> u64 {
    current.revision.max(next_revision(pool))
}

fn next_revision(pool: &Pool) -> u64 {
    pool.others().map(|group| group.set.revision).max().unwrap_or(0).saturating_add(1)
}

fn history_with_own_revision(set: &Set) -> String {
    let own = set.revision.to_string();
    let earlier = set.meta.annotation(keys::REVISION_HISTORY).into_iter().flat_map(|it| it.rsplit(','));
    let mut entries: Vec<_> = [own.as_str()].into_iter().chain(earlier).take(HISTORY_ENTRIES).collect();
    entries.reverse();
    entries.join(",")
}

fn copied(deployment: &Deployment) -> impl Iterator<Item = (&str, &str)> {
    let annotations = deployment.meta.annotations.iter().map(|(key, value)| (key.as_str(), value.as_str()));
    annotations.filter(|(key, _)| keys::is_copied(key))
}

pub fn prune<'a>(cx: &Context, pool: &Pool<'a>, deployment: &Deployment, goal: &Goal, draft: &mut Draft<'a>) {
    let grower = capacity::grower(pool).map(|group| &group.set.meta.uid);
    let mut old: Vec<_> = pool.others().filter(|group| !group.set.meta.is_deleting()).collect();
    old.sort_by_key(|group| Reverse(group.set.revision));
    let limit = goal.history_limit.filter(|_| goal.paused || pool.is_complete()).unwrap_or(usize::MAX);
    for (place, group @ Group { set, .. }) in old.into_iter().enumerate() {
        // Gardener's controller would take an older twin for the current set, and roll to it.
        let is_surplus = place >= limit || (pool.fits(set) && pool.is_complete());
        // A set that still has its record owes an event.
        let is_needed = set.replicas() > 0 || set.record.is_some() || Some(&set.meta.uid) == grower;
        if !is_surplus || is_needed || record::is_in_use(pool, group) {
            continue;
        }
        let in_sight_until = progress::at_rest_since(pool, deployment).unwrap_or(cx.now) + IN_SIGHT;
        if place == 0 && !pool.fits(set) && cx.now < in_sight_until {
            draft.wake_by(in_sight_until);
        } else {
            draft.push(Action::DeleteSet(set));
        }
    }
}
