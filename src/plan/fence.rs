//! When old nodes carry the NoSchedule taint. It can keep a pod from running, so every doubt lowers it.

use std::sync::Arc;

use jiff::SignedDuration;

use super::rolling::Queue;
use super::workloads::Workloads;
use super::{Context, Draft, Goal, Pool, Steering, Strategy, progress};
use crate::api::keys;
use crate::model::{Freshness, Kind, Marks, Node, Record, Resources, Taint};

/// Longer than a slow cloud takes to boot a machine.
const LONG_BLOCK: SignedDuration = SignedDuration::from_mins(10);

/// Only a rollout that is running asks, so a pause or a bad spec lowers the fence.
pub fn stands<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    goal: &Goal,
    queue: &Queue<'_, 'a>,
    draft: &mut Draft<'a>,
) -> bool {
    let Some(record) = &mut draft.record else { return false };
    let old_count = pool.outdated().count();
    if pool.policy.rules.steering != Steering::Fence
        || goal.strategy == Strategy::Recreate
        || !pool.drains()
        || record.is_rollback
        || !pool.renewed_and_serving().any(|member| member.node.is_some())
        || record.fence_down_until.is_some_and(|left| old_count > left)
        || is_long_blocked(cx, pool, record)
    {
        return false;
    }
    let is_up = pool.outdated().filter_map(|member| member.node).any(|node| node.marks.fence);
    let Some(workloads) = cx.workloads().filter(|_| cx.caches.daemon_sets.is_live()) else {
        // A restart or a new list leaves it as it is. Being blind does not.
        let is_broken = |kind: &Kind| matches!(cx.caches.freshness(*kind), Freshness::Broken(_));
        return is_up && ![Kind::Pod, Kind::Budget, Kind::DaemonSet].iter().any(is_broken);
    };
    let fenced: Vec<_> =
        queue.iter().filter_map(|member| member.node).filter(|node| node.takes_pods()).collect();
    if strands_a_pod(workloads, &fenced, record) || starves_a_daemon(cx, workloads, &fenced) {
        if is_up {
            record.fence_down_until = Some(old_count.saturating_sub(goal.wave()));
        }
        return false;
    }
    has_room(cx, workloads, pool, goal, queue)
}

fn is_long_blocked(cx: &Context, pool: &Pool, record: &Record) -> bool {
    let signs = [pool.deployment.and_then(progress::last_progress), cx.traffic.last_eviction(pool.uid())];
    cx.since(signs.into_iter().flatten().fold(record.started, Ord::max)) > LONG_BLOCK
}

fn is_fence(taint: &Taint) -> bool {
    taint.key == keys::FENCE
}

/// Whether a pod that found no node would fit on a fenced one.
fn strands_a_pod(workloads: &Workloads, fenced: &[&Node], record: &Record) -> bool {
    // One that was stuck before the rollout, for reasons that cannot be seen from here, is not the fence's doing.
    let mut pods =
        workloads.unschedulable.iter().filter(|pod| pod.shape.plain || pod.created >= record.started);
    let free =
        std::cell::LazyCell::new(|| Vec::from_iter(fenced.iter().map(|node| (*node, workloads.free(node)))));
    let mut tried = ahash::HashSet::default();
    pods.any(|pod| {
        let (requests, placement) = (&pod.shape.requests, &pod.shape.placement);
        tried.insert(Arc::as_ptr(&pod.shape))
            && !placement.tolerates(&Marks::fence())
            && free
                .iter()
                .any(|(node, free)| requests.fits_in(free) && placement.admits_ignoring(node, is_fence))
    })
}

/// A DaemonSet makes no pod for a fenced node, so no Pending pod would show this.
fn starves_a_daemon(cx: &Context, workloads: &Workloads, fenced: &[&Node]) -> bool {
    // Kubernetes adds tolerations for the condition taints to every DaemonSet pod.
    let is_ignored = |taint: &Taint| is_fence(taint) || taint.key.starts_with(keys::NODE_CONDITION_TAINTS);
    let daemons: Vec<_> =
        cx.caches.daemon_sets.iter().filter(|it| !it.placement.tolerates(&Marks::fence())).collect();
    fenced.iter().any(|node| {
        let pods = &workloads.load(Some(node)).daemons;
        let mut absent = daemons.iter().filter(|daemon| !pods.iter().any(|pod| daemon.is_served_by(pod)));
        absent.any(|daemon| daemon.placement.admits_ignoring(node, is_ignored))
    })
}

/// Whether unfenced nodes can take the pods that are being drained, and those of one more wave.
fn has_room<'a>(
    cx: &Context,
    workloads: &Workloads<'a>,
    pool: &Pool<'a>,
    goal: &Goal,
    queue: &Queue<'_, 'a>,
) -> bool {
    let mut needed = Resources::default();
    for member in pool.outdated().filter(|member| member.is_drained()).chain(queue.iter().take(goal.wave())) {
        workloads.residents(member).for_each(|pod| needed.add(&pod.shape.requests));
    }
    let new: Vec<_> = pool.renewed_and_serving().filter_map(|member| member.node).collect();
    // Without the machines that are booting or about to be created, it would fall after every wave.
    let failing = pool.renewed().filter(|it| !it.serves && it.machine.failure.is_some()).count();
    let coming = goal.replicas.saturating_sub(new.len()).min(goal.wave()).saturating_sub(failing);
    let coming = new.iter().cycle().take(coming).map(|node| node.allocatable.clone());

    let own: ahash::HashSet<_> = new.iter().map(|node| &node.name).collect();
    let elsewhere = cx.caches.nodes.iter().filter(|node| node.taints.is_empty() && !own.contains(&node.name));
    let open = new.iter().copied().chain(elsewhere).filter(|node| node.takes_pods());
    let mut room = Resources::default();
    coming.chain(open.map(|node| workloads.free(node))).any(|free| {
        room.add(&free);
        needed.fits_in(&room)
    })
}
