//! Passing a set's settings on to the machines that it already has.

use super::{Action, Draft, Pool};
use crate::api::{CLASS_KIND, Phase, SETTINGS};

pub fn pass_on<'a>(pool: &Pool<'a>, draft: &mut Draft<'a>) {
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
