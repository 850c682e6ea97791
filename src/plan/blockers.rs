//! What holds a drain, or will. It is read from pods and budgets, so it does not matter who is draining.

use ahash::HashSet;
use jiff::{SignedDuration, Timestamp};

use super::rolling::Queue;
use super::workloads::Workloads;
use super::{Action, Context, Draft, Hindrance, Member, Pool, Progress, Wait};
use crate::api::Phase;
use crate::model::{Deletion, Pod, Readiness};

/// Until then a drain needs no explanation.
pub const SLOW_DRAIN: SignedDuration = SignedDuration::from_secs(5);

/// Names what will block the drains to come. Returns the due machines whose blocker the status does not
/// show yet: they wait for it, so that the warning is out before the cordon.
pub fn announce<'a>(
    cx: &Context<'a>,
    pool: &Pool<'a>,
    queue: &Queue<'_, 'a>,
    draft: &mut Draft<'a>,
) -> HashSet<&'a str> {
    let mut unannounced = HashSet::default();
    let Some(workloads) = cx.workloads().filter(|_| cx.caches.budgets.iter().len() > 0 && pool.drains())
    else {
        return unannounced;
    };
    for (place, victim) in queue.iter().enumerate() {
        let mut hindered = workloads.stuck(victim).filter(|(_, hindrance)| hindrance.is_permanent());
        let Some((pod, hindrance)) = hindered.next() else { continue };
        let is_due = place < queue.due.len();
        let wait = Wait::WillBlock { machine: victim.title().into(), pod: pod.id.clone(), hindrance, is_due };
        if is_due && !pool.deployment.is_some_and(|it| it.shows_wait(&wait.to_string())) {
            unannounced.insert(victim.name());
        }
        draft.waits.push(wait);
    }
    unannounced
}

pub fn explain_drains<'a>(cx: &Context<'a>, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    let mut routine = Vec::new();
    for member in pool.members() {
        let Some(since) = member.machine.meta.deleted else { continue };
        // Providers write this phase themselves, and keep their progress beside it. This is for one that is down.
        if cx.since(since) >= SLOW_DRAIN && !member.machine.is(&Phase::Terminating) {
            draft.push(Action::MarkTerminating(member.machine));
        }
        match explain(cx, member, since).filter(|_| member.is_drained()) {
            Some(wait) => draft.waits.push(wait),
            None => routine.push((member.name().to_owned(), since)),
        }
    }
    if let Some(since) = routine.iter().map(|(_, since)| *since).min() {
        draft
            .waits
            .push(Wait::Draining { machines: routine.into_iter().map(|(name, _)| name).collect(), since });
    }
}

/// Failed updates have a wait of their own.
pub fn explain_updates<'a>(cx: &Context<'a>, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    let mut nodes = Vec::new();
    for member in pool.members().filter(|member| !member.is_leaving()) {
        let since = member.order().map(|order| order.since).filter(|_| pool.drains());
        match member.progress() {
            Some(Progress::Draining)
                if let Some(wait) = since.and_then(|since| explain(cx, member, since)) =>
            {
                draft.waits.push(wait);
            }
            Some(Progress::Failed) | None => {}
            Some(_) => nodes.extend(member.node.map(|node| node.name.clone())),
        }
    }
    draft.waits.extend((!nodes.is_empty()).then_some(Wait::Updating { nodes }));
}

fn explain<'a>(cx: &Context<'a>, member: &Member<'a>, since: Timestamp) -> Option<Wait> {
    let blocked = |(pod, hindrance): (&Pod, Hindrance)| Wait::Blocked {
        machine: member.title().into(),
        since,
        pod: pod.id.clone(),
        hindrance,
    };
    let is_slow = cx.since(since) >= SLOW_DRAIN;
    if let Some((workloads, node)) = cx.workloads().zip(member.node) {
        if let Some(worst) =
            hindered(workloads, member).min_by_key(|(_, it)| (!it.is_permanent(), !it.is_stuck()))
        {
            return Some(blocked(worst));
        }
        let lingering = workloads.on(node).iter().filter(|_| is_slow).filter_map(|pod| {
            let Deletion { due, ref finalizers, .. } = *pod.deletion.as_deref()?;
            let hindrance = if node.readiness == Readiness::Unreachable {
                Hindrance::Unreachable
            } else if cx.now >= due && !finalizers.is_empty() {
                Hindrance::Finalizers { names: finalizers.clone() }
            } else {
                Hindrance::Stopping { due }
            };
            (pod.holds_drain() || !finalizers.is_empty()).then_some((&**pod, hindrance))
        });
        let unevicted =
            workloads.residents(member).filter(|_| is_slow).map(|pod| (pod, Hindrance::NotEvicted));
        if let Some(worst) = lingering.chain(unevicted).min_by_key(|(_, hindrance)| !hindrance.is_stuck()) {
            return Some(blocked(worst));
        }
    }
    member
        .machine
        .failure
        .as_ref()
        .filter(|_| is_slow)
        .map(|failure| Wait::provider_failed(member.name(), failure))
}

fn hindered<'w, 'a>(
    workloads: &'w Workloads<'a>,
    member: &Member,
) -> impl Iterator<Item = (&'a Pod, Hindrance)> + use<'w, 'a> {
    workloads.residents(member).filter_map(|pod| Some((pod, workloads.hindrance(pod)?)))
}
