//! Passing a set's settings, and a policy's drain rules, on to the machines that it already has.

use super::{Action, Draft, Pool};
use crate::api::{CLASS_KIND, DrainRules, Phase, SETTINGS, keys};

pub fn pass_on<'a>(pool: &Pool<'a>, draft: &mut Draft<'a>) {
    if pool.deployment.is_some() && pool.policy.error.is_none() {
        let rules = Some(DrainRules::from(&pool.policy.rules)).filter(|it| *it != DrainRules::default());
        let text = rules.map(|rules| serde_json::json!(rules).to_string());
        for member in pool.members().filter(|member| member.machine.drain_rules != text) {
            draft.annotate(member.machine, keys::DRAIN_RULES, text.as_deref());
        }
    }
    for group in &pool.groups {
        let Ok(goal) = &group.goal else { continue };
        let template = goal.template;
        for member in group.members.iter().filter(|member| member.machine.settings != template.settings()) {
            let machine = member.machine;
            // A drain that has begun keeps the timeouts that it began with.
            if draft.keeps(member) && !machine.is(&Phase::Failed) {
                draft.push(Action::Retune(machine, template, &SETTINGS));
            } else if machine.class_kind != template.class_kind() {
                draft.push(Action::Retune(machine, template, &[CLASS_KIND]));
            }
        }
    }
}
