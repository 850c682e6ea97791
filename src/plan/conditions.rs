//! The node conditions that a new machine must meet to count as available.

use super::{Pool, record};
use crate::api::{NODE_CONDITIONS, Truth};
use crate::model::{Cause, Node};

/// Old machines are not judged, nor those that a rollback returns to: a condition
/// that only the new image reports would condemn them all.
pub fn apply(pool: &mut Pool) {
    if !pool.is_rolling()
        || record::is_rollback(pool)
        || pool.stored_record().is_some_and(|record| record.waived.contains(&Cause::NodeConditions))
    {
        return;
    }
    let Some(goal) = pool.goal() else { return };
    let own = goal.template.spec()["nodeConditions"].as_str().unwrap_or(NODE_CONDITIONS);
    let required: Vec<(String, Truth)> = match &pool.policy.rules.node_conditions {
        Some(required) => required.iter().map(|it| (it.kind.clone(), it.status)).collect(),
        None => own.split(',').map(|kind| (kind.trim().into(), Truth::False)).collect(),
    };
    // Someone who cordons a new node does not want pods sent to it. One updated in place may have been so before.
    let heeds_cordon = !goal.is_in_place();
    let ailment = |node: &Node| {
        let unmet = required.iter().find(|(kind, status)| node.condition(kind) != Some(*status));
        let unmet = unmet.map(|(kind, status)| format!("{} ({kind} is not {status:?})", node.name));
        unmet.or_else(|| (node.cordoned && heeds_cordon).then(|| format!("{} (it is cordoned)", node.name)))
    };
    let mut ailing = Vec::new();
    for member in pool.current_mut().into_iter().flat_map(|current| &mut current.members) {
        if let Some(ailment) = member
            .node
            .filter(|it| it.is_ready() && member.is_new() && !member.is_leaving())
            .and_then(ailment)
        {
            member.serves = false;
            ailing.push(ailment);
        }
    }
    pool.ailing = ailing;
}
