//! Living with the cluster autoscaler.

use landfall::api::keys;

use super::actuator::{self, zone};
use super::autoscaler::{self, DISABLED, DISABLED_BY_MCM, Form, LIST};
use super::shoot::Shoot;
use crate::rig::*;

#[test]
fn the_autoscaler_gets_what_it_asks_for_and_keeps_out_of_rollouts() {
    let shoot = Shoot::new();
    actuator::reconcile(&shoot, &[zone("web", "a", 6)]).finish();
    shoot.guard("web");

    the_named_machine_goes_and_one_with_a_stale_priority_stays(&shoot, Form::Bare);
    the_named_machine_goes_and_one_with_a_stale_priority_stays(&shoot, Form::Timed);

    shoot.create(class("b"));
    let start = replace_one_machine(&shoot, "a", "b");
    shoot.scale(POOL, "web", 6);
    shoot.until("two machines are added", |now| now.all(MACHINE).count() == 7);
    let history = shoot.since(&start);
    assert_eq!(Vec::from_iter(history.all(|it| it.creates(MACHINE)).iter().map(|it| it.class())), ["b"; 2]);
    finish(&shoot, "b");

    shoot.scale(POOL, "web", 4);
    shoot.until_complete("web", "b");
    let start = replace_one_machine(&shoot, "b", "a");
    shoot.scale(POOL, "web", 3);
    shoot.until_next_pass("web");
    let history = shoot.since(&start);
    assert_eq!(Vec::from_iter(history.all(Change::retires).iter().map(|it| it.class())), ["b"]);
    finish(&shoot, "a");

    shoot.assert_only_policies_were_denied();
}

fn the_named_machine_goes_and_one_with_a_stale_priority_stays(shoot: &Shoot, form: Form) {
    let names = shoot.until_complete("web", "a").names(MACHINE);
    let (stale, named) = (&names[0], &names[2]);
    shoot.annotate(MACHINE, stale, keys::PRIORITY, "1");
    let start = shoot.moment();

    assert_eq!(autoscaler::remove(shoot, named, form), Ok(()));

    shoot.until("it is gone, and off the list", |now| {
        now.get(MACHINE, named).is_none() && now.get(POOL, "web").unwrap().annotation(LIST).is_none()
    });
    shoot.until_next_pass("web");
    let history = shoot.since(&start);
    assert_eq!(Vec::from_iter(history.all(Change::retires).iter().map(|it| it.name())), [named], "{form:?}");
    assert_eq!(history.count(|change| change.creates(MACHINE)), 0, "{form:?}");
    history
        .assert_always("it may go on", |state| autoscaler::may_scale_down(state.get(POOL, "web").unwrap()));
}

/// The rollout then stands still, and the autoscaler may remove neither an old node nor the new one.
fn replace_one_machine(shoot: &Shoot, old: &str, new: &str) -> Moment {
    shoot.hold(old);
    shoot.roll("web", new);
    let now = shoot.until("one machine is replaced, and every node is marked", |now| {
        (now.of_class(NODE, old).len(), now.of_class(NODE, new).len()) == (3, 1)
            && now
                .all(NODE)
                .all(|node| [DISABLED, DISABLED_BY_MCM].map(|it| node.annotation(it)) == [Some("true"); 2])
    });
    shoot.until("the pool says that it rolls", |now| {
        !autoscaler::may_scale_down(now.get(POOL, "web").unwrap())
    });
    for name in now.names(NODE) {
        assert!(autoscaler::remove(shoot, &name, Form::Timed).is_err());
    }
    shoot.moment()
}

fn finish(shoot: &Shoot, class: &str) {
    shoot.release();
    let end = shoot.until_complete("web", class);
    assert!(end.all(NODE).all(|node| node.annotation(DISABLED).is_none()));
    assert!(autoscaler::may_scale_down(end.get(POOL, "web").unwrap()));
}
