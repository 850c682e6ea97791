//! Opening a rollout, keeping its counts in the cluster, and closing it.

use jiff::{SignedDuration, Timestamp};

use super::snapshot::SMALLEST_SAMPLE;
use super::{Context, Draft, Group, Note, Pool, Steering, first_few, revisions, stand_ins};
use crate::api::keys;
use crate::model::{Counts, Deployment, Record, Set};

/// How long the closing event waits to see where the last pods land.
const LAST_LANDINGS: SignedDuration = SignedDuration::from_secs(15);

/// The rollout that is under way, or begins with this pass.
pub fn open(cx: &Context, pool: &Pool) -> Option<Record> {
    let is_managed = !pool.deployment?.meta.is_deleting() && pool.policy.rules.rolling;
    let current = pool.current().filter(|_| is_managed)?.set;
    let revision = revisions::current_revision(pool, current);
    let begun = || Record {
        revision,
        // Whole seconds would leave ties among pools that take turns.
        started: Timestamp::from_millisecond(cx.now.as_millisecond()).unwrap_or(cx.now),
        is_rollback: is_rollback(pool),
        ..Record::default()
    };
    let stored = current.record.clone().filter(|record| record.revision == revision);
    let record = stored.or_else(|| pool.is_rolling().then(begun))?;
    let counts = cx.traffic.counts(pool.uid(), revision).unwrap_or(record.counts);
    Some(Record { counts, is_control_plane: pool.is_control_plane, ..record })
}

/// Whether the pool returns to an earlier template. Applying a newer one again is no rollback.
pub fn is_rollback(pool: &Pool) -> bool {
    let Some(current) = pool.current().map(|group| group.set.first_revision()) else { return false };
    let is_later =
        |group: &Group| (1..group.set.first_revision()).contains(&current) && is_in_use(pool, group);
    pool.stored_record().map_or_else(|| pool.others().any(is_later), |record| record.is_rollback)
}

/// A node on which an update has failed is still in the set that it was to leave.
pub fn is_in_use(pool: &Pool, group: &Group) -> bool {
    let mut orders = pool.members().filter_map(|member| member.order());
    !group.members.is_empty() || orders.any(|order| order.set == group.set.meta.name)
}

pub fn store<'a>(cx: &Context<'a>, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    let Some(deployment) = pool.deployment else {
        return pool.groups.iter().for_each(|group| draft.annotate(group.set, keys::ROLLOUT, None));
    };
    let Some(current) = pool.current().map(|group| group.set) else { return };
    if draft.unsettled || deployment.meta.is_deleting() {
        return;
    }
    let is_owed = |record: &Record| record.has_released && stand_ins::are_pending(cx, pool);
    for set in pool.others().map(|group| group.set) {
        if let Some(record) = set.record.as_ref().filter(|it| !is_owed(it)) {
            let counts = cx.traffic.counts(pool.uid(), record.revision).unwrap_or(record.counts);
            let message =
                format!("Left revision {} unfinished. {}", record.revision, summary(counts, record));
            close(set, Note::new(deployment, "RolloutAbandoned", message), draft);
        }
    }
    let Some(mut record) = draft.record.clone() else {
        if !current.record.as_ref().is_some_and(is_owed) {
            draft.annotate(current, keys::ROLLOUT, None);
        }
        return;
    };
    let mut landing = cx.traffic.moves(pool.uid()).filter(|travelling| !travelling.has_landed);
    if pool.is_complete() && !landing.any(|travelling| cx.since(travelling.since) < LAST_LANDINGS) {
        let took = SignedDuration::from_secs(cx.since(record.started).as_secs());
        let message = format!(
            "Rolled to revision {} in {took:#}. {}",
            record.revision,
            summary(record.counts, &record)
        );
        return close(current, Note::new(deployment, "RolloutComplete", message), draft);
    }
    let stored = current.record.as_ref().filter(|stored| stored.revision == record.revision);
    if stored.is_none() {
        let (revision, class, count) = (record.revision, current.class_name(), pool.outdated().count());
        let verb = if pool.is_in_place() { "update" } else { "replace" };
        let message = format!("Rolling to revision {revision} (class {class}). Machines to {verb}: {count}.");
        draft.note(current, Note::new(deployment, "RolloutStarted", message));
    }
    warn_of_sampling(cx, pool, deployment, current, &mut record, draft);
    // Counts change with every pod, so they are written only along with something else.
    let is_written_anyway = draft.replicas(current) != current.replicas();
    if is_written_anyway
        || stored.is_none_or(|stored| *stored != Record { counts: stored.counts, ..record.clone() })
    {
        draft.annotate(current, keys::ROLLOUT, Some(&record.to_string()));
    }
}

fn close<'a>(set: &'a Set, note: Note<'a>, draft: &mut Draft<'a>) {
    draft.annotate(set, keys::ROLLOUT, None);
    draft.note(set, note);
}

fn summary(counts: Counts, record: &Record) -> String {
    let failed = match Vec::from_iter(record.failed.iter().cloned()) {
        names if names.is_empty() => String::new(),
        names => format!(" Failed machines: {}.", first_few(&names, 20)),
    };
    let Counts { evictions, landed_on_current, landed_on_outdated, moved_again } = counts;
    format!(
        "Evictions: {evictions}. Replacements on current nodes: {landed_on_current}, on outdated nodes: \
         {landed_on_outdated}. Pods moved more than once: {moved_again}.{failed}"
    )
}

fn warn_of_sampling<'a>(
    cx: &Context,
    pool: &Pool,
    deployment: &'a Deployment,
    current: &'a Set,
    record: &mut Record,
    draft: &mut Draft<'a>,
) {
    if pool.policy.rules.steering == Steering::Prefer
        && !cx.soft_taint_steers()
        && cx.traffic.has_missed_new_nodes(pool.uid())
        && !std::mem::replace(&mut record.warned_of_sampling, true)
    {
        let message = format!(
            "Pods are landing on old nodes and will move again. Above {SMALLEST_SAMPLE} nodes the scheduler \
             scores only a sample of them, which may hold no new node. Set the scheduler's \
             percentageOfNodesToScore to 100, or run landfall with --steering=fence."
        );
        draft.note(current, Note::new(deployment, "PodsLandingOnOldNodes", message).warning());
    }
}
