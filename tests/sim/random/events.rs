//! What can happen in a random story.

use std::rc::Rc;

use jiff::SignedDuration;
use landfall::api::keys;
use landfall::model::Kind;
use serde_json::{Value, json};

use super::{Story, Style};
use crate::model::{is_deleting, is_selected, items, label, name, phase, set_phase};
use crate::seeds::pick;

const KINDS: [Kind; 7] =
    [Kind::Deployment, Kind::Set, Kind::Machine, Kind::Policy, Kind::Node, Kind::Pod, Kind::Budget];

type Event<S> = fn(&mut S);

impl Story<'_> {
    pub fn happen(&mut self) {
        let events: [(usize, Event<Self>); 19] = [
            (12, Self::change_the_template),
            (3, Self::roll_back),
            (4, Self::scale),
            (2, Self::pause),
            (2, Self::change_the_strategy),
            (2, Self::change_the_policy),
            (2, Self::change_a_setting),
            (1, Self::overrule),
            (2, Self::lose_a_machine),
            (2, Self::sicken_a_node),
            (1, Self::preserve),
            (1, Self::clog_the_cloud),
            (1, Self::recover),
            (3, Self::mark_a_node),
            (1, Self::autoscale),
            (1, Self::scale_a_workload),
            (4, Self::stall_a_watch),
            (2, Self::break_a_watch),
            (1, Self::spoil_the_spec),
        ];
        let lots =
            Vec::from_iter(events.iter().flat_map(|&(weight, event)| std::iter::repeat_n(event, weight)));
        pick(self.rng, &lots)(self);
    }

    fn any(&mut self, kind: Kind, matches: impl Fn(&Value) -> bool) -> Option<Rc<Value>> {
        self.rng.choice(self.sim.server.select(kind, |object| !is_deleting(object) && matches(object)))
    }

    /// No machine of the class "broken" joins, no pod starts on one of "sick", and "misspelt" does not exist.
    fn change_the_template(&mut self) {
        let class = pick(self.rng, &["a", "a", "b", "b", "b", "c", "broken", "sick", "misspelt"]);
        if self.sim.server.get(Kind::Deployment, "api").is_some() && self.rng.bool() {
            self.sim.narrate(format!("class {class} for api"));
            self.sim.set_class_of("api", class);
        }
        self.sim.set_class(class);
    }

    fn roll_back(&mut self) {
        match self.rng.u8(..3) {
            0 => self.sim.edit(json!({"spec": {"rollbackTo": {"revision": self.rng.u8(..3)}}})),
            _ => self.sim.roll_back_to(pick(self.rng, &["previous", "previous", "1", "2"])),
        }
    }

    fn scale(&mut self) {
        self.sim.scale(pick(self.rng, &[0, 1, 1, 2, 2, 3, 3, 4, 5]));
    }

    fn pause(&mut self) {
        self.sim.pause(self.sim.web()["spec"]["paused"] != true);
    }

    pub fn any_strategy(&mut self) -> Value {
        let mut amount = || match self.rng.u8(..6) {
            0 if self.style == Style::Replaced => json!(pick(self.rng, &["10%", "50%"])),
            _ => json!(pick(self.rng, &[0, 0, 1, 1, 2])),
        };
        let mut limits = json!({"maxSurge": amount(), "maxUnavailable": amount()});
        let is_unusual = self.rng.u8(..8) == 0;
        match self.style {
            Style::Replaced if is_unusual => json!({"type": "Recreate"}),
            Style::Replaced => json!({"type": "RollingUpdate", "rollingUpdate": limits}),
            Style::Updated | Style::Hosts => {
                limits["orchestrationType"] = if is_unusual { "Manual" } else { "Auto" }.into();
                json!({"type": "InPlaceUpdate", "inPlaceUpdate": limits})
            }
        }
    }

    fn change_the_strategy(&mut self) {
        let strategy = self.any_strategy();
        self.sim.edit(json!({"spec": {"strategy": strategy}}));
    }

    pub fn change_the_policy(&mut self) {
        let rng = &mut *self.rng;
        let every_minute = json!([{"schedule": "* * * * *", "duration": "20s"}]);
        let mut rules =
            json!({"gateTimeout": "8s", "forceAfter": "5s", "onFailure": pick(rng, &["Halt", "Rollback"])});
        for (field, value, one_in) in [
            ("failureBudget", json!(1), 2),
            ("replaceFirst", json!(true), 2),
            ("canarySize", json!(rng.u8(..3)), 4),
            ("soakTime", json!("6s"), 4),
            ("maxPoolsDraining", json!(1), 3),
            ("moveAhead", json!(false), 6),
            ("drain", json!(false), 8),
            ("rolling", json!(false), 10),
            ("windows", every_minute, 10),
            ("order", json!("first"), 12),
        ] {
            if rng.u8(..one_in) == 0 {
                rules[field] = value;
            }
        }
        self.sim.narrate(format!("policy {rules}"));
        self.sim.server.remove(Kind::Policy, "default");
        self.sim.server.create(Kind::Policy, json!({"metadata": {"name": "default"}, "spec": rules}));
    }

    fn change_a_setting(&mut self) {
        let spec = match self.rng.u8(..3) {
            0 => json!({"revisionHistoryLimit": self.rng.u8(..2)}),
            1 => json!({"progressDeadlineSeconds": 5}),
            _ => json!({"template": {"spec": {"drainTimeout": format!("{}m", self.rng.u8(1..))}}}),
        };
        self.sim.edit(json!({"spec": spec}));
    }

    fn spoil_the_spec(&mut self) {
        self.sim.edit(json!({"spec": {"revisionHistoryLimit": -1}}));
    }

    fn overrule(&mut self) {
        if self.style == Style::Replaced || self.rng.bool() { self.sim.resume() } else { self.sim.retry() }
    }

    fn lose_a_machine(&mut self) {
        let Some(machine) = self.any(Kind::Machine, |it| ["Pending", "Running"].contains(&phase(it))) else {
            return;
        };
        let (name, is_deleted) = (name(&machine), self.rng.u8(..3) == 0);
        self.sim.harm(|sim| {
            sim.narrate(format!("{name} {}", if is_deleted { "is deleted" } else { "fails" }));
            if is_deleted {
                sim.server.delete(Kind::Machine, name);
            } else {
                set_phase(&mut sim.server, name, "Failed");
            }
        });
    }

    fn preserve(&mut self) {
        if self.rng.bool() {
            self.sim.edit(json!({"spec": {"autoPreserveFailedMachineMax": 1}}));
        } else if let Some(machine) = self.any(Kind::Machine, |_| true) {
            let until = self.sim.server.now + SignedDuration::from_secs(self.rng.i64(5..40));
            let patch = json!({
                "metadata": {"annotations": {keys::PRESERVE: "now"}},
                "status": {"currentStatus": {"preserveExpiryTime": until}},
            });
            self.sim.narrate(format!("{} is preserved until {until}", name(&machine)));
            self.sim.server.merge(Kind::Machine, name(&machine), &patch);
        }
        self.lose_a_machine();
    }

    /// Machines are lost and do not go away, until their set may be frozen.
    fn clog_the_cloud(&mut self) {
        self.sim.narrate("deletions hang".into());
        self.sim.pace.delete = i64::MAX;
        for _ in 0..self.rng.usize(..5) {
            self.lose_a_machine();
            self.sim.run_for(1);
        }
    }

    fn sicken_a_node(&mut self) {
        let Some(machine) = self.any(Kind::Machine, |machine| phase(machine) == "Running") else { return };
        let (name, ready) = (name(&machine), pick(self.rng, &["False", "Unknown"]));
        if self.style != Style::Replaced && self.rng.bool() {
            self.sim.narrate(format!("updates of {name} fail"));
            return self.sim.label(name, "cursed", "yes");
        }
        self.sim.harm(|sim| {
            sim.narrate(format!("{name} is Ready={ready}"));
            sim.set_ready(name, ready);
            set_phase(&mut sim.server, name, "Unknown");
        });
    }

    pub fn recover(&mut self) {
        let sim = &mut self.sim;
        for node in
            sim.server.select(Kind::Node, |it| !crate::model::is_ready(it) || label(it, "cursed") == "yes")
        {
            sim.narrate(format!("{} recovers", name(&node)));
            sim.set_ready(name(&node), "True");
            sim.label(name(&node), "cursed", "");
        }
        for machine in sim.server.select(Kind::Machine, |machine| phase(machine) == "Unknown") {
            set_phase(&mut sim.server, name(&machine), "Running");
        }
    }

    fn mark_a_node(&mut self) {
        let Some(node) = self.any(Kind::Node, |_| true) else { return };
        let (mark, patch) = match self.rng.u8(..3) {
            0 if node["spec"]["unschedulable"] != true && !is_selected(&node) => (
                "cordons",
                json!({"metadata": {"labels": {"cordoned-by": "admin"}}, "spec": {"unschedulable": true}}),
            ),
            1 => ("annotates", json!({"metadata": {"annotations": {keys::SCALE_DOWN_DISABLED: "true"}}})),
            _ => {
                let own = json!({"key": format!("audit-{}", self.sim.server.version), "effect": "PreferNoSchedule"});
                let taints = [items(&node["spec"]["taints"]), &[own]].concat();
                ("taints", json!({"spec": {"taints": taints}}))
            }
        };
        self.sim.narrate(format!("an administrator {mark} {}", name(&node)));
        self.sim.server.merge(Kind::Node, name(&node), &patch);
    }

    fn autoscale(&mut self) {
        let Some(machine) = self.any(Kind::Machine, |machine| label(machine, "name") == "web") else {
            return;
        };
        let (now, replicas) = (self.sim.server.now, self.sim.web()["spec"]["replicas"].as_u64().unwrap());
        let request =
            json!({keys::TRIGGER_DELETION: format!("{}~{now}", name(&machine)), keys::SCALER_TIME: now});
        self.sim.edit(
            json!({"metadata": {"annotations": request}, "spec": {"replicas": replicas.saturating_sub(1)}}),
        );
    }

    fn scale_a_workload(&mut self) {
        let (app, replicas) = (self.rng.usize(..2), self.rng.usize(..5));
        self.sim.workloads.apps[app].replicas = replicas;
        self.sim.narrate(format!("{replicas} pods of {}", self.sim.workloads.apps[app].name));
    }

    fn stall_a_watch(&mut self) {
        let (kind, seconds) = (pick(self.rng, &KINDS), self.rng.i64(2..30));
        self.sim.narrate(format!("the watch on {kind:?} hangs for {seconds} s"));
        self.sim.faults.stalled.insert(kind, self.sim.server.now + SignedDuration::from_secs(seconds));
    }

    fn break_a_watch(&mut self) {
        let (kind, is_unreachable) = (pick(self.rng, &KINDS), self.rng.bool());
        self.sim.narrate(format!(
            "the watch on {kind:?} {}",
            if is_unreachable { "fails" } else { "starts anew" }
        ));
        self.sim.set_unreachable(kind, is_unreachable);
        self.sim.expire(kind);
    }
}
