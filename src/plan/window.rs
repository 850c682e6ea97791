//! Which nodes may start an update in place now. The window slides: it is worked out anew on every pass, from
//! the nodes that are in progress.

use ahash::HashSet;
use jiff::SignedDuration;

use super::capacity::{kept, trim};
use super::rolling::Queue;
use super::{Context, Draft, Goal, Member, Pool, Wait, in_place};
use crate::model::{Node, Readiness};

/// However large the pool, a bad upgrade reaches no more nodes than this before the first result is in.
pub const MOST_IN_PROGRESS: usize = 50;

/// Until then it is no news that a machine has no node.
const JOINING: SignedDuration = SignedDuration::from_mins(2);

pub fn queue<'p, 'a>(
    cx: &Context,
    pool: &Pool<'a>,
    goal: &Goal,
    mut victims: Vec<&'p Member<'a>>,
    draft: &mut Draft<'a>,
) -> Queue<'p, 'a> {
    if !cx.caches.nodes.is_live() {
        return Queue { due: Vec::new(), later: victims };
    }
    let members = || pool.members().filter(|member| draft.keeps(member));
    let in_progress = members().filter(|member| member.is_selected()).count();
    let is_unreachable = |member: &Member| {
        member.node.map_or(!member.is_wanted, |node| node.readiness == Readiness::Unreachable)
    };
    let unreachable: Vec<_> = members().filter(|it| !it.is_selected() && is_unreachable(it)).collect();
    let mut slots =
        goal.budget().saturating_sub(unreachable.len()).min(goal.wave()).saturating_sub(in_progress);
    let mut spare_serving = members().filter(|member| member.serves).count().saturating_sub(goal.floor());

    let is_control_plane = |member: &Member| member.node.is_some_and(Node::is_control_plane);
    let control_plane_is_next = pool.outdated().any(|it| draft.keeps(it) && is_control_plane(it));
    let mut in_the_way = Vec::new();
    if control_plane_is_next {
        victims.sort_by_key(|victim| !is_control_plane(victim));
        // Those of other pools, and of none, are part of the same quorum.
        let peers = || cx.caches.nodes.iter().filter(|node| node.is_control_plane());
        slots = slots.min(usize::from(!peers().any(|node| node.marks.selected)));
        in_the_way.extend(peers().filter(|node| !node.is_ready()).map(|node| node.name.clone()));
    }
    let (due, later): (Vec<_>, Vec<_>) = victims.into_iter().partition(|victim| {
        let keeps_quorum = in_the_way.is_empty() || !victim.node.is_some_and(Node::is_ready);
        let is_due = slots > 0
            && !is_unreachable(victim)
            && (spare_serving > 0 || !victim.serves)
            && (!control_plane_is_next || (is_control_plane(victim) && keeps_quorum));
        if is_due {
            slots -= 1;
            spare_serving -= usize::from(victim.serves);
        }
        is_due
    });

    if due.is_empty() && in_progress == 0 {
        let is_overdue = |it: &&&Member| it.node.is_some() || cx.since(it.machine.meta.created) > JOINING;
        let name = |member: &&Member| member.machine.node_name().unwrap_or(member.name()).to_owned();
        let nodes: Vec<_> = unreachable.iter().filter(is_overdue).map(name).collect();
        in_the_way.retain(|node| !nodes.contains(node));
        draft.waits.extend((!nodes.is_empty()).then_some(Wait::Unreachable { nodes }));
        draft.waits.extend((!in_the_way.is_empty()).then_some(Wait::ControlPlane { nodes: in_the_way }));
    }
    Queue { due, later }
}

/// Updates a machine that is due, or deletes it if the surge has made one in its place.
pub fn take<'a>(cx: &Context, pool: &Pool<'a>, goal: &Goal, victim: &Member<'a>, draft: &mut Draft<'a>) {
    if !pool.is_current(victim.set)
        && !victim.machine.is_host()
        && bound_for_current(pool, draft) >= goal.replicas
    {
        draft.delete(victim);
    } else {
        in_place::select(cx, pool, victim, draft);
    }
}

/// How many machines are in the current set, or are being updated to it.
pub fn bound_for_current(pool: &Pool, draft: &Draft) -> usize {
    let is_bound = |it: &&Member| pool.is_current(it.set) || it.is_selected() || draft.has_selected(it);
    kept(pool.members().filter(is_bound), draft)
}

/// After a scale-down: first those that serve nothing, and then old ones, which saves their updates.
pub fn shrink<'a>(pool: &Pool<'a>, goal: &Goal, named: &HashSet<&str>, draft: &mut Draft<'a>) {
    let kinds: [&dyn Fn(&Member) -> bool; 2] =
        [&|it| !it.serves || named.contains(it.name()), &|it| !it.is_wanted];
    for is_next in kinds {
        let others = kept(pool.members().filter(|member| !is_next(member)), draft);
        trim(
            pool.members().filter(|member| is_next(member)),
            goal.ceiling().saturating_sub(others),
            named,
            draft,
        );
    }
}
