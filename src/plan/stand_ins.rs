//! Having a second pod ready before the only replica of a Deployment is evicted.
//!
//! The pod is released from its ReplicaSet, which then makes another while this one goes on serving. The
//! workload's spec is never touched. All that is needed to finish or undo this is in the pod's labels.

use super::room::{Room, Source};
use super::traffic::PATIENCE;
use super::workloads::Workloads;
use super::{Action, Context, Draft, Member, Pool, Wait};
use crate::api::keys;
use crate::model::{OwnerKind, Pod};

/// Releases a due machine's only replicas. Returns whether its deletion must wait for any.
pub fn hold<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    victim: &Member<'a>,
    room: &mut Room<'a>,
    draft: &mut Draft<'a>,
) -> bool {
    let (Some(workloads), Some(record)) = (cx.workloads(), &mut draft.record) else { return false };
    let mut held = Vec::new();
    for pod in workloads.residents(victim).filter(|_| victim.serves) {
        if pod.released().is_none() {
            // One that has come since may be a stand-in that landed here, and one that was taken back has had its try.
            let is_first_try = pod.created < record.started
                && pod.released_at().is_none_or(|it| it.as_second() < record.started.as_second());
            if !is_first_try
                || !is_only_replica(workloads, pod)
                || cx.keeps_refusing(&Action::Release(pod))
                || !room.book(pod, Source::Closed)
            {
                continue;
            }
            // The record comes first: it keeps pods watched until none is left released.
            record.has_released = true;
            if pool.stored_record().is_some_and(|stored| stored.has_released) {
                draft.steps.push(Action::Release(pod).into());
            }
        }
        held.push(pod.id.clone());
    }
    let holds = !held.is_empty();
    draft.waits.extend(holds.then(|| Wait::StandIns { machine: victim.name().into(), pods: held }));
    holds
}

/// A pod with a volume or a port of its own could not run twice.
fn is_only_replica(workloads: &Workloads, pod: &Pod) -> bool {
    pod.is_ready()
        && pod.shape.plain
        && pod.shape.labels.contains_key(keys::POD_TEMPLATE_HASH)
        && pod.owner_of(OwnerKind::Replicated).is_some_and(|owner| workloads.replicas(owner).live == 1)
}

/// Evicts each released pod whose stand-in is ready, and gives back those that have waited in vain.
pub fn finish<'a>(cx: &Context<'a>, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    let Some(workloads) = cx.workloads().filter(|it| !it.released.is_empty()) else { return };
    for member in pool.members() {
        for pod in workloads.residents(member) {
            let Some((owner, since)) = pod.released().zip(pod.released_at()) else { continue };
            let is_wanted = pool.hold.is_none() && pool.goal().is_some() && !member.is_wanted;
            // The gate has its say first, since it may be the new node that is at fault.
            if cx.since(since) >= pool.policy.rules.gate_timeout.0 + PATIENCE || !is_wanted {
                draft.push(Action::TakeBack(pod));
            } else if workloads.replicas(owner).ready > 0 && workloads.hindrance(pod).is_none() {
                draft.push(Action::Evict(pod));
            }
        }
    }
}

/// Whether a pod of this pool may still be released.
pub fn are_pending(cx: &Context, pool: &Pool) -> bool {
    let is_released = |workloads: &Workloads| {
        pool.members().flat_map(|it| workloads.residents(it)).any(|pod| pod.released().is_some())
    };
    cx.workloads().filter(|_| cx.caches.nodes.is_live()).is_none_or(is_released)
}
