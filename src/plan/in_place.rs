//! An update in place, from a node's selection to its machine's place in the new set. The provider does the
//! work between.

use std::cell::LazyCell;

use super::{Action, Context, Draft, Goal, Group, Member, Pool, Wait, halt, record, window};
use crate::api::{Phase, keys};
use crate::model::{Deployment, Handshake, Node, Order, Outcome};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Its pods are leaving. The node itself is untouched.
    Draining,
    Updating,
    Succeeded,
    Failed,
}

impl Member<'_> {
    /// `None` unless its node is selected.
    pub fn progress(&self) -> Option<Progress> {
        let update = &self.node.filter(|node| node.marks.selected)?.update;
        let machine = self.machine;
        // The machine's watch may be behind the node's.
        let runs_class = machine.runs_class().zip(update.order.as_ref());
        let is_confirmed = update.handshake == Some(Handshake::UpdateSuccessful)
            && !machine.is(&Phase::InPlaceUpdating)
            && runs_class.is_none_or(|(class, order)| class == order.class);
        // Gardener's sidecar gives up on a silent agent with no word on the node.
        let has_timed_out = !machine.is_host() && machine.is(&Phase::InPlaceUpdateFailed);
        Some(match update.outcome {
            Some(Outcome::Successful) if is_confirmed => Progress::Succeeded,
            Some(Outcome::Failed) => Progress::Failed,
            None if !update.has_begun() => Progress::Draining,
            None if has_timed_out => Progress::Failed,
            _ => Progress::Updating,
        })
    }

    pub fn is_selected(&self) -> bool {
        self.node.is_some_and(|node| node.marks.selected)
    }

    pub fn has_failed_update(&self) -> bool {
        self.progress() == Some(Progress::Failed)
    }

    pub fn is_control_plane(&self) -> bool {
        self.node.is_some_and(Node::is_control_plane)
    }

    pub fn order(&self) -> Option<&Order> {
        self.node?.update.order.as_deref()
    }
}

/// Whether a node's selection has served its purpose, or has lost it and can be taken back.
pub fn is_over(pool: &Pool, member: &Member) -> bool {
    let (Some(node), Some(progress)) = (member.node, member.progress()) else { return true };
    let is_withdrawn = member.is_wanted || !node.update.is_selected || !pool.is_in_place();
    let can_stop = !node.update.is_in_doubt() && (member.machine.is_host() || !node.update.is_draining());
    match progress {
        Progress::Succeeded => new_home(pool, member).is_none(),
        Progress::Draining => is_withdrawn && can_stop,
        Progress::Updating | Progress::Failed => false,
    }
}

/// The set that it has been updated to, unless it is in it. That is an old one if the template has changed again.
fn new_home<'p, 'a>(pool: &'p Pool<'a>, member: &Member) -> Option<&'p Group<'a>> {
    let home = match member.order() {
        Some(order) => pool.groups.iter().find(|group| group.set.meta.name == order.set),
        None => pool.current(),
    };
    home.filter(|Group { set, goal, .. }| {
        !std::ptr::eq(*set, member.set) && !set.meta.is_deleting() && goal.is_ok()
    })
}

/// Carries on what has begun, whatever holds the pool.
pub fn finish<'a>(pool: &Pool<'a>, draft: &mut Draft<'a>) {
    for group in &pool.groups {
        let is_counted = LazyCell::new(|| group.set.replicas() >= group.staying());
        for member in group.members.iter().filter(|member| !member.is_leaving()) {
            match member.progress() {
                Some(Progress::Succeeded) if let Some(home) = new_home(pool, member) => {
                    rehome(member, home, draft)
                }
                Some(Progress::Draining) if !member.machine.is_host() => {
                    let stuck = member.node.filter(|it| it.update.handshake == Some(Handshake::UpdateFailed));
                    draft.steps.extend(stuck.map(|node| Action::RestartHandshake(node).into()));
                }
                None if member.machine.has_changed_sets() && *is_counted => {
                    draft.label(member.machine, keys::UPDATE_RESULT, None);
                }
                _ => {}
            }
        }
        // A set's size is written after its machine has left, and nothing must fill the gap.
        if pool.goal().is_some() {
            let is_left = pool.is_in_place() && pool.current().is_some() && !pool.is_current(group.set);
            draft.label(
                group.set,
                keys::SCALE_UP_DISABLED,
                (is_left && !group.members.is_empty()).then_some("true"),
            );
        }
    }
}

fn rehome<'a>(member: &Member<'a>, home: &Group<'a>, draft: &mut Draft<'a>) {
    let Ok(goal) = &home.goal else { return };
    let machine = member.machine;
    let old = member.set.template().and_then(|template| template.metadata().ok()?.labels).unwrap_or_default();
    let edit = draft.edit(machine);
    edit.owner = Some(Some(home.set.into()));
    edit.labels.extend(old.into_keys().map(|key| (key, None)));
    edit.labels.extend(goal.labels.iter().map(|(key, value)| (key.clone(), Some(value.clone()))));
    // Gardener's controller, were it to take over now, would see a surplus without this.
    draft.label(machine, keys::UPDATE_RESULT, Some("successful"));
}

pub fn select<'a>(cx: &Context, pool: &Pool<'a>, member: &Member<'a>, draft: &mut Draft<'a>) {
    if let Some(order) = order(cx, pool, member, draft) {
        draft.select(member, order);
    }
}

fn retry<'a>(pool: &Pool<'a>) -> Option<&'a str> {
    pool.deployment?.meta.annotation(keys::RETRY)
}

fn attempt(pool: &Pool, draft: &Draft) -> Option<String> {
    let revision = draft.record.as_ref()?.revision;
    Some(retry(pool).map_or_else(|| revision.to_string(), |retry| format!("{revision}/{retry:.64}")))
}

fn order(cx: &Context, pool: &Pool, member: &Member, draft: &Draft) -> Option<Order> {
    let (set, node) = (pool.current()?.set, member.node?);
    let update = &node.update;
    let is_providers_cordon = node.marks.selected && (update.is_draining() || update.has_begun());
    Some(Order {
        set: set.meta.name.clone(),
        class: set.class_name().into(),
        attempt: attempt(pool, draft)?,
        since: cx.moment(),
        cordoned: update.was_cordoned().unwrap_or(node.cordoned && !is_providers_cordon),
        retried: update.was_left.is_some() || (node.marks.selected && update.is_in_doubt()),
    })
}

/// Gives the current aim to each selected node that can still take it: one that an operator has selected, one
/// that has not begun, and one that has failed. That is all there is to a retry, or to a rollback of failures.
pub fn aim<'a>(cx: &Context, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    let has_class = pool.current().is_some_and(|current| cx.caches.has_class(current.set.class_name()));
    if pool.hold.is_some() || pool.brake.is_some() || !has_class {
        return;
    }
    let holds_workers = window::control_plane_is_next(pool) && !record::is_rollback(pool);
    for member in pool.members().filter(|member| !member.is_leaving() && !is_over(pool, member)) {
        if holds_workers && !member.is_control_plane() && member.order().is_some() {
            continue;
        }
        // An agent that has timed out may yet finish what it was told first.
        if member.node.is_some_and(|node| node.update.has_begun() && node.update.outcome.is_none()) {
            continue;
        }
        let Some(order) = order(cx, pool, member, draft) else { continue };
        let is_due = match (member.progress(), member.order()) {
            (Some(Progress::Draining | Progress::Failed), Some(old)) => old.attempt != order.attempt,
            (Some(Progress::Draining), None) => true,
            // It failed under another controller. Only a request or a rollback tries it again.
            (Some(Progress::Failed), None) => member.is_wanted || retry(pool).is_some(),
            _ => false,
        };
        if is_due {
            draft.select(member, order);
        }
    }
}

/// Names the failed nodes, and rolls back if they have stopped the rollout and the policy says so.
pub fn review<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    deployment: &'a Deployment,
    goal: &Goal,
    draft: &mut Draft<'a>,
) {
    let failed =
        pool.members().filter(|it| !it.is_leaving() && it.has_failed_update() && !draft.has_selected(it));
    let nodes: Vec<_> = failed.clone().filter_map(|member| Some(member.node?.name.clone())).collect();
    // One that awaits a new attempt says nothing against it.
    let attempt = attempt(pool, draft);
    let failed: Vec<_> =
        failed.filter(|it| it.order().is_none_or(|order| Some(&order.attempt) == attempt.as_ref())).collect();
    let is_blocked = failed.len() >= goal.wave() || failed.iter().any(|member| member.is_control_plane());
    let is_stuck = |member: &Member| member.has_failed_update() || window::is_unreachable(member);
    let stopped = !failed.is_empty()
        && (is_blocked
            || pool.outdated().all(is_stuck)
            || pool.members().filter(|member| is_stuck(member)).count() >= goal.budget());
    draft.waits.extend((!nodes.is_empty()).then_some(Wait::UpdatesFailed { nodes, stopped }));
    // A node that joined on an old version says nothing against the pool's template.
    let blames_template = failed.iter().any(|member| !pool.is_current(member.set));
    if let Some(record) =
        draft.record.clone().filter(|_| is_blocked && blames_template && pool.hold.is_none())
    {
        halt::roll_back(cx, pool, deployment, goal, &record, draft);
    }
}
