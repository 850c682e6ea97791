//! What a node says of its update in place.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Meta;
use super::seen::WireCondition;
use crate::api::keys;

/// The controller's record of a selection. It is stored as JSON in an annotation on the node, so fields may
/// be added but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Order {
    /// The set that the machine joins once it has succeeded, and that set's class.
    pub set: String,
    pub class: String,
    /// Changes with each revision and each retry.
    pub attempt: String,
    pub since: Timestamp,
    /// Someone else had cordoned the node, so it stays cordoned.
    pub cordoned: bool,
    /// An earlier attempt failed, so the node may be in any state.
    pub retried: bool,
}

/// The reason of the node's `InPlaceUpdate` condition. It outlasts the update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Handshake {
    CandidateForUpdate,
    SelectedForUpdate,
    DrainSuccessful,
    ReadyForUpdate,
    UpdateSuccessful,
    UpdateFailed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Successful,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InPlace {
    /// It has the label that starts an update.
    pub is_selected: bool,
    pub order: Option<Box<Order>>,
    pub handshake: Option<Handshake>,
    /// The condition's place in the node's list.
    pub condition_index: usize,
    pub outcome: Option<Outcome>,
    /// It was let go of half updated. True if its cordon is someone else's.
    pub was_left: Option<bool>,
}

impl InPlace {
    pub(super) fn new(meta: &Meta, conditions: &[WireCondition]) -> Self {
        let index = conditions.iter().position(|condition| condition.kind == keys::IN_PLACE_CONDITION);
        Self {
            is_selected: meta.labels.contains_key(keys::SELECTED_FOR_UPDATE),
            order: meta.annotation(keys::UPDATE).map(|text| serde_json::from_str(text).unwrap_or_default()),
            handshake: index
                .and_then(|index| serde_json::from_value(conditions[index].reason.clone().into()).ok()),
            condition_index: index.unwrap_or_default(),
            was_left: meta.annotation(keys::HALF_UPDATED).map(|was_cordoned| was_cordoned == "true"),
            outcome: match meta.labels.get(keys::UPDATE_RESULT).map(String::as_str) {
                Some("successful") => Some(Outcome::Successful),
                Some("failed") => Some(Outcome::Failed),
                _ => None,
            },
        }
    }

    /// Whether the node itself is being changed, or has been.
    pub fn has_begun(&self) -> bool {
        self.outcome.is_some() || self.handshake == Some(Handshake::ReadyForUpdate)
    }

    /// Whether it may have been left half updated.
    pub fn is_in_doubt(&self) -> bool {
        self.outcome != Some(Outcome::Successful)
            && (self.has_begun() || self.order.as_ref().is_some_and(|order| order.retried))
    }

    /// Whether someone else had cordoned it before its first selection, if that is on record.
    pub fn was_cordoned(&self) -> Option<bool> {
        self.order.as_ref().map(|order| order.cordoned).or(self.was_left)
    }

    /// Gardener's sidecar goes on from here whatever the labels say.
    pub fn is_draining(&self) -> bool {
        matches!(self.handshake, Some(Handshake::SelectedForUpdate | Handshake::DrainSuccessful))
    }
}
