//! Which nodes may start an update in place now. The window slides: it is worked out anew on every pass, from
//! the nodes that are in progress.

use ahash::HashSet;
use jiff::SignedDuration;

use super::capacity::{kept, trim};
use super::rolling::Queue;
use super::{Context, Draft, Goal, Member, Pool, Wait, in_place};
use crate::api::Phase;
use crate::model::{Node, Readiness};

/// However large the pool, a bad upgrade reaches no more nodes than this before the first result is in.
pub const MOST_IN_PROGRESS: usize = 50;

/// Until then it is no news that a machine has no node.
const JOINING: SignedDuration = SignedDuration::from_mins(2);

pub fn queue<'p, 'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    goal: &Goal,
    mut victims: Vec<&'p Member<'a>>,
    draft: &mut Draft<'a>,
) -> Queue<'p, 'a> {
    if !cx.caches.nodes.is_live() {
        return Queue { due: Vec::new(), later: victims };
    }
    let control_plane_is_next = control_plane_is_next(pool);
    let Window { mut slots, mut spare_serving, is_busy, peers } =
        Window::of(cx, pool, goal, control_plane_is_next, draft);
    if control_plane_is_next {
        victims.sort_by_key(|victim| !victim.is_control_plane());
    }
    let (due, later): (Vec<_>, Vec<_>) = victims.into_iter().partition(|victim| {
        let keeps_quorum = peers.is_empty() || !victim.node.is_some_and(Node::is_ready);
        // The machine's watch may be behind, and a selection does not test the machine as a deletion does.
        let is_starting = matches!(victim.machine.phase, None | Some(Phase::Pending));
        let may_serve = victim.serves || (is_starting && victim.node.is_some_and(Node::is_ready));
        let is_due = slots > 0
            && !is_unreachable(victim)
            && (spare_serving > 0 || !may_serve)
            && (!control_plane_is_next || (victim.is_control_plane() && keeps_quorum));
        if is_due {
            slots -= 1;
            spare_serving -= usize::from(may_serve);
        }
        is_due
    });
    if due.is_empty() && !is_busy {
        explain(cx, pool, control_plane_is_next && slots > 0, peers, draft);
    }
    Queue { due, later }
}

struct Window<'a> {
    /// How many more nodes may start.
    slots: usize,
    /// How many of them may be ones that serve.
    spare_serving: usize,
    /// An update is under way.
    is_busy: bool,
    /// The control-plane nodes that keep a ready one from starting.
    peers: Vec<&'a Node>,
}

impl<'a> Window<'a> {
    fn of(cx: &Context<'a>, pool: &Pool, goal: &Goal, control_plane_is_next: bool, draft: &Draft) -> Self {
        let members = pool.members().filter(|member| draft.keeps(member));
        let selected =
            pool.members().filter(|it| it.is_selected() && (draft.keeps(it) || it.machine.is_host()));
        let is_busy =
            selected.clone().any(|member| !member.has_failed_update() || draft.has_selected(member));
        let unreachable = members.clone().filter(|member| is_unreachable(member)).count();
        let size = goal.budget().saturating_sub(unreachable).min(goal.wave());
        let serving = members.clone().filter(|member| member.serves).count();

        let (slots, serving, peers) = if control_plane_is_next {
            // Those of other pools, and of none, are part of the same quorum.
            let peers = cx.caches.nodes.iter().filter(|node| node.is_control_plane());
            let peers: Vec<_> = peers.filter(|node| !node.is_ready() || node.marks.selected).collect();
            // A machine's word that an update has failed may be of the attempt before. Its node's is not.
            let has_ended = |it: &Member| it.node.is_some_and(|node| node.update.outcome.is_some());
            let is_free = !is_busy
                && selected.clone().all(has_ended)
                && pool.members().all(|member| !member.is_control_plane() || draft.keeps(member))
                && peers.iter().all(|peer| !peer.marks.selected);
            // Workers that have failed wait for the control plane, so it cannot wait for them.
            (size.min(is_free.into()), serving + selected.count(), peers)
        } else {
            // A host that is still to be bound may be a control-plane node.
            let awaits_hosts = pool.members().any(|member| member.machine.is_host())
                && members.filter(|member| member.node.is_some()).count() < goal.replicas;
            (if awaits_hosts { 0 } else { size.saturating_sub(selected.count()) }, serving, Vec::new())
        };
        Self { slots, spare_serving: serving.saturating_sub(goal.floor()), is_busy, peers }
    }
}

pub fn control_plane_is_next(pool: &Pool) -> bool {
    pool.outdated().any(Member::is_control_plane)
}

/// A node in progress may well be rebooting.
pub fn is_unreachable(member: &Member) -> bool {
    member
        .node
        .map_or(!member.is_wanted, |node| node.readiness == Readiness::Unreachable && !node.marks.selected)
}

/// `lacks_room` says that only the floor holds a control-plane node. Workers that are down cannot go before it.
fn explain(cx: &Context, pool: &Pool, lacks_room: bool, peers: Vec<&Node>, draft: &mut Draft) {
    let is_down = |it: &Member| it.node.is_some_and(|node| !node.is_ready() && !node.marks.selected);
    let is_in_the_way =
        |it: &&Member| is_unreachable(it) || (lacks_room && is_down(it) && !it.is_control_plane());
    let down = pool.members().filter(|member| draft.keeps(member)).filter(is_in_the_way);
    let overdue = down.filter(|it| it.node.is_some() || cx.since(it.machine.meta.created) > JOINING);
    let mut nodes: Vec<_> =
        overdue.map(|it| it.machine.node_name().unwrap_or(it.name()).to_owned()).collect();
    nodes.sort();
    let is_named = |peer: &Node| {
        let mut failed = pool.members().filter(|member| member.has_failed_update());
        nodes.contains(&peer.name) || failed.any(|member| member.machine.node_name() == Some(&peer.name))
    };
    let peers: Vec<_> =
        peers.into_iter().filter(|peer| !is_named(peer)).map(|peer| peer.name.clone()).collect();
    draft.waits.extend((!nodes.is_empty()).then_some(Wait::Unreachable { nodes }));
    draft.waits.extend((!peers.is_empty()).then_some(Wait::ControlPlane { nodes: peers }));
}

/// Updates a machine that is due, or deletes it if the surge has made one in its place.
pub fn take<'a>(cx: &Context, pool: &Pool<'a>, goal: &Goal, victim: &Member<'a>, draft: &mut Draft<'a>) {
    if !pool.is_current(victim.set)
        && victim.is_disposable()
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
