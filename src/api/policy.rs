//! `RolloutPolicy`, which is landfall's own kind.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::{ObjectMeta, TypeMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Amount, Schedule, Span, Zone};

/// Rules for the rollouts of the MachineDeployments in its namespace.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RolloutPolicy {
    #[serde(flatten)]
    #[schemars(skip)]
    pub types: Option<TypeMeta>,
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    // A field that is left out is inherited, which a `Rules` with its defaults could not express.
    #[schemars(with = "RolloutPolicySpec")]
    pub spec: serde_json::Map<String, serde_json::Value>,
}

resource!(RolloutPolicy, "rolloutpolicies", "landfall.dev");

/// A field that is left out is inherited.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct RolloutPolicySpec {
    /// The deployments that it is for, by their own labels and their template's. A policy with no selector
    /// is the default for its namespace, and one with a selector overrides that field by field.
    #[schemars(schema_with = "super::crd::selector")]
    #[serde(default)]
    selector: Option<LabelSelector>,
    #[serde(flatten)]
    rules: Rules,
}

/// The rules for one pool, with every field decided.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rules {
    /// False skips the pool. It still scales and heals, and is reported as outdated.
    pub rolling: bool,
    /// A count, or a percentage that rounds up. A deployment's own value wins.
    pub max_surge: Amount,
    /// A count, or a percentage that rounds down. A deployment's own value wins.
    pub max_unavailable: Amount,
    /// How pods are kept off old nodes.
    #[schemars(schema_with = "super::crd::one_of::<Steering>")]
    pub steering: Steering,
    /// Evict pods from the next machines while their replacements boot.
    pub move_ahead: bool,
    /// Have a second pod ready before evicting the only replica of a Deployment.
    pub replace_first: bool,

    /// Pools with a lower number finish first. Control-plane and etcd pools go before all others.
    pub order: i32,
    /// How many of the pools that get this field from this policy may be draining at once.
    #[schemars(range(min = 1))]
    pub max_pools_draining: Option<std::num::NonZeroU32>,
    /// If there are any, machines are retired only while one is open. Rollbacks run at any time.
    #[schemars(length(max = 64))]
    pub windows: Vec<Window>,

    /// How many machines are replaced before the soak time. It rounds up.
    pub canary_size: Option<Amount>,
    /// How long the canaries must serve before the rollout goes on.
    pub soak_time: Option<Span>,
    /// What must hold on a new node for it to count as available. By default, that none of the machine's
    /// own nodeConditions is raised.
    pub node_conditions: Option<Vec<NodeRequirement>>,
    /// How long a rollout waits for pods or node conditions on its new nodes before it has failed.
    pub gate_timeout: Span,
    /// How many new machines may fail before the rollout has. By default 10%, and at least 3.
    pub failure_budget: Option<Amount>,
    /// What a rollout does when it has failed.
    #[schemars(schema_with = "super::crd::one_of::<OnFailure>")]
    pub on_failure: OnFailure,
    /// How long every machine of an old set must be broken before those with a node are replaced at once.
    pub force_after: Span,

    /// For the built-in providers: false updates a node in place with its pods still on it.
    pub drain: bool,
    /// For the built-in providers: when a drain passes disruption budgets. A machine's own value wins.
    pub drain_timeout: Option<Span>,
    /// For the built-in providers: how long a deleted pod is waited for on an unreachable node.
    pub unreachable_timeout: Option<Span>,
    /// For the built-in providers: how long volumes may take to detach.
    pub volume_detach_timeout: Option<Span>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            rolling: true,
            max_surge: Amount::Count(0),
            max_unavailable: Amount::Count(0),
            steering: Steering::Prefer,
            move_ahead: true,
            replace_first: false,
            order: 0,
            max_pools_draining: None,
            windows: Vec::new(),
            canary_size: None,
            soak_time: None,
            node_conditions: None,
            gate_timeout: Span(SignedDuration::from_mins(10)),
            failure_budget: None,
            on_failure: OnFailure::Halt,
            force_after: Span(SignedDuration::from_mins(10)),
            drain: true,
            drain_timeout: None,
            unreachable_timeout: None,
            volume_detach_timeout: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Steering {
    /// Put a PreferNoSchedule taint on old nodes
    Prefer,
    /// Also put a NoSchedule taint on them, while the new nodes have room
    Fence,
    /// Put no taint on them
    Off,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum OnFailure {
    Halt,
    Rollback,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeRequirement {
    #[serde(rename = "type")]
    pub kind: String,
    /// A condition that a node does not report counts as False.
    #[schemars(schema_with = "super::crd::one_of::<Truth>")]
    pub status: Truth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Truth {
    True,
    False,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Window {
    /// When it opens: minute, hour, day of the month, month and day of the week.
    pub schedule: Schedule,
    /// How long it stays open.
    pub duration: Span,
    /// Such as Europe/Berlin. UTC if it is absent.
    #[serde(default)]
    pub time_zone: Zone,
}

impl Window {
    pub fn is_open(&self, now: Timestamp) -> bool {
        let opened = self.schedule.0.find_previous_occurrence(&now.to_zoned(self.time_zone.0.clone()), true);
        opened.is_ok_and(|opened| now.duration_since(opened.timestamp()) < self.duration.0)
    }

    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let opens = self.schedule.0.find_next_occurrence(&now.to_zoned(self.time_zone.0.clone()), false);
        Some(opens.ok()?.timestamp())
    }
}

/// What the controller tells a built-in provider of a pool's rules, in an annotation on each machine.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DrainRules {
    /// Absent, or false. A machine that is deleted is drained all the same.
    pub drain: Option<bool>,
    pub drain_timeout: Option<Span>,
    pub unreachable_timeout: Option<Span>,
    pub volume_detach_timeout: Option<Span>,
}

impl From<&Rules> for DrainRules {
    fn from(&Rules { drain, drain_timeout, unreachable_timeout, volume_detach_timeout, .. }: &Rules) -> Self {
        Self { drain: (!drain).then_some(false), drain_timeout, unreachable_timeout, volume_detach_timeout }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_follows_its_time_zone_through_the_year() {
        let text = r#"{"schedule": "0 22 * * FRI", "duration": "4h", "timeZone": "Europe/Berlin"}"#;
        let window: Window = serde_json::from_str(text).unwrap();
        let at = |time: &str| time.parse::<Timestamp>().unwrap();
        for (time, is_open) in [
            ("2030-01-04T20:59:59.9Z", false),
            ("2030-01-04T21:00:00Z", true),
            ("2030-01-05T00:59:59Z", true),
            ("2030-01-05T01:00:00Z", false),
            ("2030-07-05T20:00:00.5Z", true),
        ] {
            assert_eq!(window.is_open(at(time)), is_open, "{time}");
        }
        assert_eq!(window.next_opening(at("2030-01-05T01:00:00.5Z")), Some(at("2030-01-11T21:00:00Z")));
    }
}
