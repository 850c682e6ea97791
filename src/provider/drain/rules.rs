//! The drain's decisions: no client, and no time but the clock that is passed in.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Answer, Ending, Eviction, Leftover, Plan, Record, Settings, Step, Target, View, Wait};
use crate::api::keys;
use crate::backoff::backoff;
use crate::model::{Budget, Deletion, Pod, Readiness, Taint};
use crate::provider::clock::Clock;

/// The scheduler may have chosen the node just before the cordon, and bind the pod just after it.
const BINDING_TIME: Duration = Duration::from_millis(100);
/// Most waits end sooner than these. Naming them would rewrite the Machine once for each pod.
const USUAL_DRAIN: Duration = Duration::from_secs(1);
const USUAL_STOP: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(30);

pub fn plan(view: &View, settings: &Settings, record: &Record, clock: &mut Clock) -> Plan {
    let mut pass = Pass { view, settings, clock, record: record.clone(), waits: vec![], left: vec![] };
    let step = pass.step();
    pass.waits.retain(|_| pass.clock.elapsed(USUAL_DRAIN, record.started));
    pass.waits.sort();
    Plan { record: pass.record, waits: pass.waits, step }
}

struct Pass<'a> {
    view: &'a View<'a>,
    settings: &'a Settings,
    clock: &'a mut Clock,
    record: Record,
    waits: Vec<Wait>,
    left: Vec<Leftover>,
}

impl<'a> Pass<'a> {
    fn step(&mut self) -> Option<Step> {
        if !self.view.node.cordoned {
            return Some(Step::Cordon);
        }
        let pods: Vec<_> = self.view.pods.iter().copied().filter(|pod| pod.holds_drain()).collect();
        let Settings { force, timeout, .. } = *self.settings;
        if force || timeout.is_some_and(|timeout| self.clock.elapsed(timeout, self.record.started)) {
            return Some(Step::End(self.forced(&pods)));
        }
        let (leaving, staying): (Vec<_>, Vec<_>) = pods.into_iter().partition(|pod| self.is_leaving(pod));
        self.note_first_arrivals(&staying);
        let (returned, due): (Vec<_>, Vec<_>) = staying.into_iter().partition(|pod| self.came_back(pod));

        let stopping = leaving.into_iter().filter(|pod| self.waits_to_stop(pod)).count();
        let protected = self.protects(&returned);
        let evictions = self.evictions(&due);
        if stopping > 0 || protected || !due.is_empty() {
            self.record.emptied = None;
            return (!evictions.is_empty()).then_some(Step::Evict(evictions));
        }
        let settled = self.view.attempts.cordoned.is_none_or(|at| self.clock.elapsed(BINDING_TIME, at));
        (settled && !self.waits_for_volumes()).then(|| {
            let known = self.view.pods.iter().map(|pod| pod.uid.to_string()).collect();
            Step::End(Ending { known: Some(known), delete: vec![], left: std::mem::take(&mut self.left) })
        })
    }

    fn forced(&self, pods: &[&Pod]) -> Ending {
        let names: Vec<_> = pods.iter().map(|pod| pod.id.clone()).collect();
        let timeout = self.settings.timeout.filter(|_| !self.settings.force);
        let volumes = self.idle_volumes();
        let forced = (!names.is_empty()).then_some(Leftover::Forced { pods: names, timeout });
        Ending {
            known: None,
            delete: pods.iter().filter(|pod| !pod.is_deleting()).map(|pod| Target::of(pod)).collect(),
            left: forced
                .into_iter()
                .chain((!volumes.is_empty()).then_some(Leftover::Attached { volumes }))
                .collect(),
        }
    }

    fn is_leaving(&self, pod: &Pod) -> bool {
        pod.is_deleting() || matches!(self.view.attempts.evictions.get(&*pod.uid), Some(Answer::Accepted))
    }

    fn waits_to_stop(&mut self, pod: &Pod) -> bool {
        let Some(&Deletion { requested, due, ref finalizers }) = pod.deletion.as_deref() else { return true };
        let (id, unreachable) = (pod.id.clone(), self.is_unreachable());
        if unreachable && self.clock.elapsed(self.settings.limits.unreachable, requested) {
            self.left.push(Leftover::Skipped { pod: id, requested });
            return false;
        }
        if !finalizers.is_empty() && self.clock.reached(due) {
            self.waits.push(Wait::Finalizers { pod: id, finalizers: finalizers.clone() });
        } else if self.clock.elapsed(USUAL_STOP, requested) {
            self.waits.push(Wait::Stopping { pod: id, unreachable });
        }
        true
    }

    /// It tolerates the cordon, or was made after the drain began and got here all the same, as a pod
    /// does that names its node.
    fn may_return(&self, pod: &Pod) -> bool {
        let cordon =
            Taint { key: keys::UNSCHEDULABLE.into(), effect: "NoSchedule".into(), ..Taint::default() };
        // Creation times are in whole seconds.
        pod.shape.placement.tolerates(&cordon) || pod.created.as_second() >= self.record.started.as_second()
    }

    fn note_first_arrivals(&mut self, pods: &[&Pod]) {
        let mut arrivals = BTreeMap::<_, BTreeSet<_>>::new();
        for pod in pods.iter().filter(|pod| self.may_return(pod)) {
            arrivals.entry(workload(pod).to_owned()).or_default().insert(pod.uid.to_string());
        }
        for (workload, uids) in arrivals {
            self.record.may_return.entry(workload).or_insert(uids);
        }
    }

    /// Evicting it would only bring the next one.
    fn came_back(&self, pod: &Pod) -> bool {
        self.may_return(pod)
            && self.record.may_return.get(workload(pod)).is_some_and(|first| !first.contains(&*pod.uid))
    }

    /// Pods that came back are lost with the node, all at once, so their budgets must allow that.
    fn protects(&mut self, returned: &[&Pod]) -> bool {
        let mut losses = BTreeMap::<&str, usize>::new();
        let mut protected = false;
        for pod in returned {
            self.left.push(Leftover::Returned { pod: pod.id.clone() });
            for budget in self.budgets(pod).into_iter().filter(|budget| budget.charges_for(pod)) {
                let lost = losses.entry(&budget.id).or_default();
                *lost += 1;
                if *lost > budget.allowed {
                    self.waits.push(Wait::Returned { budget: budget.id.clone(), pod: pod.id.clone() });
                    protected = true;
                }
            }
        }
        protected
    }

    fn evictions(&mut self, pods: &[&Pod]) -> Vec<Eviction> {
        let mut evictions: Vec<_> = pods.iter().filter_map(|pod| self.eviction(pod)).collect();
        // Two evictions at once under one budget conflict, and the API server sleeps before it retries.
        let mut busy: BTreeSet<_> = self.view.busy.keys().cloned().collect();
        evictions.retain(|eviction| eviction.budget.clone().is_none_or(|budget| busy.insert(budget)));
        evictions
    }

    /// The eviction of `pod`, if it is time to ask for it.
    fn eviction(&mut self, pod: &Pod) -> Option<Eviction> {
        let budgets = &self.budgets(pod)[..];
        let refusal = match self.view.attempts.evictions.get(&*pod.uid) {
            Some(Answer::Refused(refusal)) => Some(refusal),
            _ => None,
        };
        let ids: Vec<_> = budgets.iter().map(|budget| budget.id.clone()).collect();
        let (terms, exhausted) = match budgets {
            [only] => (
                self.view.budgets.version(&only.id).unwrap_or_default().into(),
                only.allowed == 0 && only.charges_for(pod),
            ),
            // The status of overlapping budgets has no bearing on the answer.
            _ => (ids.join(" "), false),
        };
        let changed = refusal.is_none_or(|refusal| refusal.terms != terms);
        let id = pod.id.clone();
        match (budgets, refusal) {
            // Also while another drain has its turn, or the wait would come and go with each eviction.
            ([only], _) if exhausted || self.view.busy.contains_key(&only.id) => {
                self.waits.push(Wait::Budget { budget: only.id.clone(), pod: id })
            }
            ([_, _, ..], _) => self.waits.push(Wait::Overlap { budgets: ids, pod: id }),
            // A single refusal is most often a race with another drain for the same budget.
            (_, Some(refusal)) if !changed && refusal.count > 1 => {
                self.waits.push(Wait::Refused { pod: id, message: refusal.message.clone() });
            }
            _ => {}
        }
        let mut retry = |pause: &dyn Fn(u32) -> Duration| {
            refusal.is_none_or(|refusal| self.clock.elapsed(pause(refusal.count), refusal.at))
        };
        let due = match self.settings.retry_interval {
            Some(interval) => retry(&|_| interval),
            None => !exhausted && (changed || retry(&|count| backoff(count, FIRST_RETRY, LAST_RETRY))),
        };
        let budget = budgets.first().map(|budget| budget.id.clone());
        due.then(|| Eviction { pod: Target::of(pod), budget, terms })
    }

    fn waits_for_volumes(&mut self) -> bool {
        let volumes = self.idle_volumes();
        // A silent kubelet never confirms the unmount that a detach waits for.
        if volumes.is_empty() || self.is_unreachable() {
            return false;
        }
        let emptied = *self.record.emptied.get_or_insert(self.clock.now);
        let timed_out = self.clock.elapsed(self.settings.limits.detach, emptied);
        if timed_out {
            self.left.push(Leftover::Attached { volumes });
        } else {
            self.waits.push(Wait::Volumes { volumes });
        }
        !timed_out
    }

    fn idle_volumes(&self) -> Vec<String> {
        self.view.idle_volumes.iter().map(|volume| volume.to_string()).collect()
    }

    fn budgets(&self, pod: &Pod) -> Vec<&'a Budget> {
        self.view.budgets.in_namespace(pod.namespace()).filter(|budget| budget.covers(pod)).collect()
    }

    fn is_unreachable(&self) -> bool {
        self.view.node.readiness == Readiness::Unreachable
    }
}

/// A pod with no controller can still be made again under its name.
fn workload(pod: &Pod) -> &str {
    pod.shape.owner.as_ref().map_or(&pod.id, |owner| &owner.uid)
}
