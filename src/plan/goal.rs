//! A spec that has been checked, with its percentages resolved.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::{Selector, SelectorExt};

use super::Effective;
use super::window::MOST_IN_PROGRESS;
use crate::api::{self, Amount, Labels, SETTINGS, Template, keys};
use crate::model::{Deployment, Set};

/// Twice the nodes that Kubernetes supports in one cluster.
const MAX_REPLICAS: usize = 10_000;

#[derive(Debug)]
pub struct Goal<'a> {
    pub replicas: usize,
    pub selector: Selector,
    pub template: &'a Template,
    /// The template's.
    pub labels: Labels,
    pub strategy: Strategy,
    pub surge: usize,
    /// It comes from the policy.
    pub inherits_surge: bool,
    pub unavailable: usize,
    pub paused: bool,
    pub history_limit: Option<usize>,
    pub progress_deadline_seconds: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    RollingUpdate,
    Recreate,
    InPlaceUpdate { is_manual: bool },
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Invalid {
    #[error("spec.{field} is invalid: {cause:.400}")]
    Field { field: String, cause: String },
    #[error("spec.selector is invalid: it is empty, so it would select everything; add matchLabels")]
    SelectingAll,
}

impl Invalid {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Field { .. } => "InvalidSpec",
            Self::SelectingAll => "SelectingAll",
        }
    }
}

pub(super) fn invalid(field: impl Into<String>, cause: impl Into<String>) -> Invalid {
    Invalid::Field { field: field.into(), cause: cause.into() }
}

/// Takes a decoding error, which starts with the path from `parent` to the field.
fn undecodable(parent: &str, error: &str) -> Invalid {
    let (path, cause) = error.split_once(": ").unwrap_or(("", error));
    let cause = cause.rsplit_once(" at line ").map_or(cause, |(cause, _)| cause);
    invalid(format!("{parent}.{path}").trim_matches('.'), cause)
}

impl<'a> Goal<'a> {
    pub fn of_deployment(deployment: &'a Deployment, policy: &Effective) -> Result<Self, Invalid> {
        let spec = deployment.spec.as_ref().map_err(|error| undecodable("", error))?;
        let asked = spec.strategy.clone().unwrap_or_default();
        let strategy = strategy(&asked)?;
        let goal = Self::new(spec.replicas, spec.selector.as_ref(), &spec.template)?;
        // Each new set would fail to match, and be released to make way for another.
        if goal.selector.to_string().contains(keys::TEMPLATE_HASH) {
            return Err(invalid(
                "selector",
                format!("{} is the controller's to set; remove it", keys::TEMPLATE_HASH),
            ));
        }
        let rules = &policy.rules;
        let inherits_surge = strategy == Strategy::RollingUpdate
            && asked.rolling_update.as_ref().is_none_or(|own| own.max_surge.is_none());
        let (surge, unavailable) = match strategy {
            Strategy::Recreate => (0, 0),
            Strategy::RollingUpdate => {
                // Draining a zone's only node is never what "none unavailable" meant.
                let inherited = (rules.max_surge, rules.max_unavailable);
                limits(
                    "rollingUpdate",
                    asked.rolling_update.unwrap_or_default(),
                    inherited,
                    (1, 0),
                    goal.replicas,
                )?
            }
            // A policy's surge is meant for pools that replace their machines.
            Strategy::InPlaceUpdate { .. } => {
                let is_set = policy.sources.contains_key("maxUnavailable");
                let inherited =
                    (Amount::Count(0), if is_set { rules.max_unavailable } else { Amount::Percent(10) });
                limits(
                    "inPlaceUpdate",
                    asked.in_place_update.unwrap_or_default().limits,
                    inherited,
                    (0, 1),
                    goal.replicas,
                )?
            }
        };
        Ok(Self {
            strategy,
            // The operator selects among the machines that there are.
            surge: if strategy == (Strategy::InPlaceUpdate { is_manual: true }) { 0 } else { surge },
            inherits_surge,
            unavailable,
            paused: spec.paused == Some(true),
            history_limit: count("revisionHistoryLimit", spec.revision_history_limit)?,
            progress_deadline_seconds: count("progressDeadlineSeconds", spec.progress_deadline_seconds)?,
            ..goal
        })
    }

    pub fn of_set(set: &'a Set) -> Result<Self, Invalid> {
        let spec = set.spec.as_ref().map_err(|error| undecodable("", error))?;
        let template = spec.template.as_ref().ok_or_else(|| invalid("template", "it is missing"))?;
        Self::new(spec.replicas, spec.selector.as_ref(), template)
    }

    fn new(
        replicas: Option<i32>,
        selector: Option<&LabelSelector>,
        template: &'a Template,
    ) -> Result<Self, Invalid> {
        let replicas = count("replicas", replicas)?.unwrap_or(0);
        if replicas > MAX_REPLICAS {
            return Err(invalid("replicas", format!("{replicas} is above the limit of {MAX_REPLICAS}")));
        }
        let selector = selector.ok_or_else(|| invalid("selector", "it is missing; add matchLabels"))?;
        let selector = Selector::try_from(selector.clone()).map_err(|error| invalid("selector", error.0))?;
        if selector.selects_all() {
            return Err(Invalid::SelectingAll);
        }
        let metadata = template.metadata().map_err(|error| undecodable("template.metadata", &error))?;
        let labels = metadata.labels.unwrap_or_default();
        if !selector.matches(&labels) {
            let selector = selector.to_string();
            return Err(invalid(
                "selector",
                format!("{selector:?} does not match spec.template.metadata.labels"),
            ));
        }
        check_machine_spec(template)?;
        Ok(Self {
            replicas,
            selector,
            template,
            labels,
            strategy: Strategy::Recreate,
            surge: 0,
            inherits_surge: false,
            unavailable: 0,
            paused: false,
            history_limit: None,
            progress_deadline_seconds: None,
        })
    }

    pub(super) fn slow_to_one_at_a_time(&mut self) {
        self.surge = self.surge.min(1);
        self.unavailable = self.unavailable.min(1 - self.surge);
    }

    /// Nobody can make one more host.
    pub(super) fn forgo_surge(&mut self) {
        (self.surge, self.unavailable) = (0, self.unavailable.max(1).min(self.replicas));
    }

    /// The most machines that a rollout may have.
    pub fn ceiling(&self) -> usize {
        if self.replicas == 0 { 0 } else { self.replicas + self.surge }
    }

    /// The fewest available machines that a rollout may leave.
    pub fn floor(&self) -> usize {
        self.replicas - self.unavailable
    }

    /// How many machines may be out of service at a time, or still to come.
    pub fn budget(&self) -> usize {
        (self.surge + self.unavailable).max(1)
    }

    /// How many machines are replaced or updated at a time.
    pub fn wave(&self) -> usize {
        if self.is_in_place() { self.budget().min(MOST_IN_PROGRESS) } else { self.budget() }
    }

    pub fn is_in_place(&self) -> bool {
        matches!(self.strategy, Strategy::InPlaceUpdate { .. })
    }
}

fn strategy(asked: &api::Strategy) -> Result<Strategy, Invalid> {
    let orchestration = asked.in_place_update.as_ref().and_then(|it| it.orchestration_type.as_deref());
    match (asked.kind.as_deref().unwrap_or_default(), orchestration.unwrap_or_default()) {
        ("" | "RollingUpdate", _) => Ok(Strategy::RollingUpdate),
        ("Recreate", _) => Ok(Strategy::Recreate),
        (api::Strategy::IN_PLACE, "" | "Auto") => Ok(Strategy::InPlaceUpdate { is_manual: false }),
        (api::Strategy::IN_PLACE, "Manual") => Ok(Strategy::InPlaceUpdate { is_manual: true }),
        (api::Strategy::IN_PLACE, other) => Err(invalid(
            "strategy.inPlaceUpdate.orchestrationType",
            format!("{other:?} is not Auto or Manual"),
        )),
        (other, _) => Err(invalid(
            "strategy.type",
            format!("{other:?} is not RollingUpdate, Recreate or InPlaceUpdate"),
        )),
    }
}

fn check_machine_spec(template: &Template) -> Result<(), Invalid> {
    for (field, value) in [("name", template.class_name()), ("kind", template.class_kind())] {
        if value.is_empty() {
            return Err(invalid(format!("template.spec.class.{field}"), "it is missing"));
        }
    }
    // One machine with a bad duration would stop a Gardener provider from listing any.
    for pointer in SETTINGS.into_iter().filter(|pointer| pointer.ends_with("Timeout")) {
        if let Some(text) = template.spec().pointer(pointer).and_then(|value| value.as_str())
            && api::duration(text).is_err()
        {
            let field = format!("template.spec.{}", &pointer[1..]);
            return Err(invalid(field, format!("{text:?} is not a duration such as 90s or 1h30m")));
        }
    }
    Ok(())
}

fn count(field: &str, number: Option<i32>) -> Result<Option<usize>, Invalid> {
    let checked =
        |number: i32| number.try_into().map_err(|_| invalid(field, format!("{number} is negative")));
    number.map(checked).transpose()
}

/// maxSurge and maxUnavailable in machines. If both are 0 nothing could move, so `least` is taken.
fn limits(
    block: &str,
    own: api::UpdateLimits,
    inherited: (Amount, Amount),
    least: (usize, usize),
    replicas: usize,
) -> Result<(usize, usize), Invalid> {
    let hundredths = |name, own: Option<IntOrString>, inherited: Amount| {
        let amount = own.map_or(Ok(inherited), Amount::try_from);
        amount
            .map(|it| it.hundredths(replicas))
            .map_err(|cause| invalid(format!("strategy.{block}.{name}"), cause))
    };
    let surge = hundredths("maxSurge", own.max_surge, inherited.0)?;
    let unavailable = hundredths("maxUnavailable", own.max_unavailable, inherited.1)?;
    let (surge, unavailable) = match (surge, unavailable) {
        (0, 0) => least,
        (0, 1..100) => (0, 1),
        _ => (surge.div_ceil(100), unavailable / 100),
    };
    Ok((surge, unavailable.min(replicas)))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resolve(surge: Value, unavailable: Value, replicas: usize) -> Result<(usize, usize), Invalid> {
        let given =
            serde_json::from_value(json!({"maxSurge": surge, "maxUnavailable": unavailable})).unwrap();
        limits("rollingUpdate", given, (Amount::Count(0), Amount::Count(0)), (1, 0), replicas)
    }

    #[test]
    fn surge_rounds_up_and_unavailable_down() {
        assert_eq!(resolve(json!("25%"), json!("25%"), 10), Ok((3, 2)));
        assert_eq!(resolve(json!(2), json!(50), 10), Ok((2, 10)));
        assert_eq!(resolve(json!(1), json!("5%"), 10), Ok((1, 0)));
    }

    #[test]
    fn a_rollout_can_always_move() {
        assert_eq!(resolve(json!(0), json!(0), 4), Ok((1, 0)));
        assert_eq!(resolve(json!("0%"), json!(null), 4), Ok((1, 0)));
        assert_eq!(resolve(json!(0), json!("10%"), 4), Ok((0, 1)));
        assert_eq!(resolve(json!(null), json!(null), 4), Ok((1, 0)));
    }

    #[test]
    fn an_ambiguous_or_malformed_limit_names_its_field() {
        for bad in
            [json!("10"), json!("ten%"), json!("-1%"), json!("2.5%"), json!("10 %"), json!(""), json!(-1)]
        {
            let error = resolve(bad.clone(), json!(0), 4).unwrap_err().to_string();
            assert!(error.starts_with("spec.strategy.rollingUpdate.maxSurge is invalid"), "{bad}: {error}");
        }
    }
}
