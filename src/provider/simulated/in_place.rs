//! An update in place, as Gardener's sidecar and node agent carry it out. Like theirs, each step follows from
//! the node's condition, so only its removal starts an update again after a failure.

use serde_json::json;

use super::lifecycle::Life;
use super::request::Write;
use crate::api::{Phase, keys};
use crate::model::Handshake::{
    CandidateForUpdate, DrainSuccessful, ReadyForUpdate, SelectedForUpdate, UpdateFailed, UpdateSuccessful,
};
use crate::model::Outcome;
use crate::provider::machine::UPDATE;
use crate::provider::merged;
use crate::provider::node::{self, Node};

impl Life<'_> {
    pub fn update_in_place(&mut self, node: &Node) -> Option<Write> {
        let update = &node.base.update;
        self.follow_outcome(node);
        if update.handshake != Some(SelectedForUpdate) {
            self.status.notes.drain = None;
        }
        if update.handshake.is_none_or(|it| it == CandidateForUpdate) || update.outcome.is_some() {
            self.status.notes.update_began = None;
        }
        let is_candidate = node.base.marks.candidate;
        let next = match (update.handshake, update.outcome) {
            (None, _) | (Some(UpdateSuccessful), None) if is_candidate => CandidateForUpdate,
            (Some(CandidateForUpdate), _) if is_candidate && update.is_selected => SelectedForUpdate,
            (Some(SelectedForUpdate), _) if self.status.notes.update_began.is_some() => DrainSuccessful,
            (Some(SelectedForUpdate), None) => return self.drain_for_update(node),
            (Some(DrainSuccessful), _) => ReadyForUpdate,
            (_, Some(Outcome::Successful)) if is_candidate => UpdateSuccessful,
            (_, Some(Outcome::Failed)) if is_candidate => UpdateFailed,
            (Some(ReadyForUpdate), None) => return self.play_agent(node),
            _ => return None,
        };
        let patch = node::handshake(next, "", self.clock.now);
        let write =
            (update.handshake != Some(next)).then(|| Write::NodeStatus(node.base.name.clone(), patch));
        self.report().or(write)
    }

    fn drain_for_update(&mut self, node: &Node) -> Option<Write> {
        let draining = self.drain(node);
        let phase = self.status.phase.clone()?;
        self.status.set(phase, "DrainNode", "Processing", &draining.description);
        draining.write(|| {
            self.status.notes.update_began = Some(self.clock.now);
            self.status.updating("The node is being updated.");
            Write::Status(self.status.clone().into())
        })
    }

    fn play_agent(&mut self, node: &Node) -> Option<Write> {
        let name = node.base.update.order.as_ref().map_or(&self.machine.class, |order| &order.class);
        let class = self.world.class(name);
        let began = *self.status.notes.update_began.get_or_insert(self.clock.now);
        if node.is_unreachable() || !self.clock.elapsed(class.update_time, began) {
            return None;
        }
        let patch = match class.update_fails {
            true => node::failure(&format!("MachineClass {name} has updateFails.")),
            false => merged(node::success(), json!({"metadata": {"labels": {keys::SIMULATED_CLASS: name}}})),
        };
        Some(Write::Node(node.base.name.clone(), patch))
    }

    /// Only a success leads out of these two phases.
    fn follow_outcome(&mut self, node: &Node) {
        let (status, timeout) = (&mut self.status, self.machine.update_timeout);
        if !status.is(Phase::InPlaceUpdating) && !status.is(Phase::InPlaceUpdateFailed) {
            return;
        }
        match (node.base.update.outcome, status.notes.update_began) {
            (Some(Outcome::Successful), _) => {
                status.set(Phase::InPlaceUpdateSuccessful, UPDATE, "Successful", "The node is updated.");
            }
            (Some(Outcome::Failed), _) => status.update_failed(node.failure()),
            (None, Some(began)) if self.clock.elapsed(timeout, began) => {
                status.update_failed(&format!("It has not ended within {timeout:?}."));
            }
            _ => {}
        }
    }
}
