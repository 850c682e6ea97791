//! Machines that are kept for a post-mortem. The provider drains them and sets the time until which they stay.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::{Context, Draft, Group, Member, Pool};
use crate::api::{Phase, keys};

const AUTOMATIC: &str = "auto-preserved";

/// Lower goes first, when preserved machines must go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Preservation {
    was_asked_for: bool,
    until: Timestamp,
}

impl Member<'_> {
    /// It is neither deleted nor replaced.
    pub fn is_preserved_failure(&self) -> bool {
        self.preservation.is_some() && self.machine.is(&Phase::Failed)
    }

    pub fn is_auto_preserved(&self) -> bool {
        self.machine.preserve.as_deref() == Some(AUTOMATIC)
    }

    fn follows_its_node(&self) -> bool {
        self.machine.meta.annotation(keys::PRESERVE_FROM_NODE).is_some_and(|value| !value.is_empty())
    }

    /// The node's value wins, and so does its removal.
    fn wish(&self) -> &str {
        match self.node.map(|node| node.preserve.as_deref().unwrap_or_default()) {
            Some(value) if !value.is_empty() || self.follows_its_node() => value,
            _ => self.machine.preserve.as_deref().unwrap_or_default(),
        }
    }

    fn is_unclaimed_failure(&self) -> bool {
        let is_claimed = self.machine.preserved_until.is_some() || self.follows_its_node();
        self.machine.is(&Phase::Failed) && !is_claimed && self.wish().is_empty()
    }
}

/// Decides which machines are preserved.
pub fn apply(cx: &Context, pool: &mut Pool) {
    for group in &mut pool.groups {
        let room = allowance(group).saturating_sub(automatic(group).count());
        let mut unclaimed = Vec::new();
        for member in group.members.iter_mut().filter(|member| !member.is_leaving()) {
            let until = match member.machine.preserved_until {
                Some(until) => Some(until).filter(|until| *until > cx.now),
                None if !member.machine.is(&Phase::Failed) => continue,
                None if cx.is_blind() && member.follows_its_node() => Some(Timestamp::MAX),
                None => ["now", "when-failed", AUTOMATIC].contains(&member.wish()).then_some(Timestamp::MAX),
            };
            member.preservation =
                until.map(|until| Preservation { was_asked_for: member.wish() != AUTOMATIC, until });
            if member.preservation.is_none() && member.is_unclaimed_failure() {
                unclaimed.push(member);
            }
        }
        unclaimed.sort_by_key(|member| Reverse(member.machine.meta.created));
        for member in unclaimed.into_iter().take(room) {
            member.preservation = Some(Preservation { was_asked_for: false, until: Timestamp::MAX });
        }
    }
}

/// Tells the provider which machines it is to preserve unasked.
pub fn annotate<'a>(cx: &Context, pool: &Pool<'a>, draft: &mut Draft<'a>) {
    for group in pool.groups.iter().filter(|group| group.goal.is_ok()) {
        for (member, preservation) in group.members.iter().filter_map(|it| Some((it, it.preservation?))) {
            if member.is_unclaimed_failure() && draft.keeps(member) {
                draft.annotate(member.machine, keys::PRESERVE, Some(AUTOMATIC));
            }
            if (cx.now..Timestamp::MAX).contains(&preservation.until) {
                draft.wake_by(preservation.until);
            }
        }
        let mut automatic: Vec<_> = automatic(group).collect();
        automatic.sort_by_key(|member| Reverse(member.machine.meta.created));
        for member in automatic.into_iter().skip(allowance(group)) {
            draft.annotate(member.machine, keys::PRESERVE, None);
        }
    }
}

fn automatic<'g, 'a>(group: &'g Group<'a>) -> impl Iterator<Item = &'g Member<'a>> {
    group.members.iter().filter(|member| !member.is_leaving() && member.is_auto_preserved())
}

fn allowance(group: &Group) -> usize {
    let most = group.set.spec.as_ref().ok().and_then(|spec| spec.auto_preserve_failed_machine_max);
    most.and_then(|most| most.try_into().ok()).unwrap_or(0)
}
