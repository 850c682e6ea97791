//! The order in which machines go.

use ahash::{HashMap, HashSet};
use jiff::Timestamp;

use super::Member;
use super::preserve::Preservation;
use super::workloads::Workloads;
use crate::api::Phase;

/// What others have asked for comes first, and what they preserve last. Between them the least useful. Lower goes first.
fn urgency(member: &Member, named: &HashSet<&str>) -> (bool, Option<Preservation>, i32, Timestamp, u8) {
    let machine = member.machine;
    let usefulness = match machine.phase {
        // With a node that is ready it may be serving, whatever its phase: restored machines have none.
        _ if !member.serves && member.node.is_some_and(|node| node.is_ready()) => 5,
        _ if !member.serves && member.awaits_its_node() => 5,
        None if machine.provider_id.is_some() => 5,
        None | Some(Phase::Other(_) | Phase::Terminating | Phase::InPlaceUpdateFailed) => 0,
        Some(Phase::Failed) => 1,
        Some(Phase::CrashLoopBackOff) => 2,
        Some(Phase::Unknown) => 3,
        _ if !member.serves => 4,
        Some(Phase::Available) => 6,
        _ => 7,
    };
    let marked = machine.marked_for_deletion.unwrap_or(Timestamp::MAX);
    (!named.contains(member.name()), member.preservation, machine.priority, marked, usefulness)
}

/// Among equals, each set gives up machines in proportion to its size, its oldest first.
pub fn for_scale_down<'p, 'a>(
    mut members: Vec<&'p Member<'a>>,
    named: &HashSet<&str>,
) -> Vec<&'p Member<'a>> {
    members.sort_by_cached_key(|member| (urgency(member, named), member.machine.meta.created));
    let mut sets: HashMap<&str, (usize, usize)> = HashMap::default();
    members.iter().for_each(|member| sets.entry(&member.set.meta.name).or_default().0 += 1);
    let mut ranked: Vec<_> = members
        .into_iter()
        .map(|member| {
            let (size, taken) = sets.entry(&member.set.meta.name).or_default();
            *taken += 1;
            let share = (2 * *taken - 1) * 1_000_000 / *size;
            ((urgency(member, named), share, std::cmp::Reverse(*size), member.set.meta.created), member)
        })
        .collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, member)| member).collect()
}

/// Named, broken, empty, the rest, and last those that a budget blocks. The rest go lightest first, so a
/// machine that moves have begun to empty stays at the front with no state to remember it.
pub fn for_rollout<'p, 'a>(
    mut members: Vec<&'p Member<'a>>,
    named: &HashSet<&str>,
    workloads: Option<&Workloads<'a>>,
) -> Vec<&'p Member<'a>> {
    members.sort_by_cached_key(|member| {
        // Ready pods weigh most: a node on which none works is the cheapest to lose.
        let load = workloads.map(|it| it.load(member.node)).map(|load| (load.ready, load.residents));
        let is_blocked = workloads.is_some_and(|workloads| workloads.stuck(member).next().is_some());
        (urgency(member, named), is_blocked, load, member.set.meta.created, member.machine.meta.created)
    });
    members
}
