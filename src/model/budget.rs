use k8s_openapi::api::policy::v1 as policy;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Expression, Selector};
use serde::Deserialize;

use super::{Meta, Object, Pod, Stage};

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    /// `namespace/name`
    pub id: String,
    pub namespace: String,
    pub number: BudgetNumber,
    /// An absent selector selects no pod, an empty one every pod.
    pub(super) selector: Option<Vec<Expression>>,
    always_allows_unready: bool,
    /// Its status is for its present spec. Until then the API refuses every eviction.
    pub settled: bool,
    pub allowed: usize,
    pub healthy: usize,
    pub needed: usize,
    pub expected: usize,
}

/// What pods know a budget by. [`Caches`](super::Caches) gives them out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct BudgetNumber(pub(super) u64);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetSpec {
    selector: Option<LabelSelector>,
    unhealthy_pod_eviction_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    observed_generation: i64,
    disruptions_allowed: usize,
    current_healthy: usize,
    desired_healthy: usize,
    expected_pods: usize,
}

impl Object for Budget {
    type Api = policy::PodDisruptionBudget;
    type Spec = BudgetSpec;
    type Status = BudgetStatus;

    fn new(meta: Meta, spec: BudgetSpec, status: BudgetStatus) -> Self {
        let settled = status.observed_generation >= meta.generation;
        Self {
            id: meta.qualified_name(),
            namespace: meta.namespace,
            number: BudgetNumber::default(),
            selector: spec
                .selector
                .and_then(|selector| Selector::try_from(selector).ok())
                .map(Vec::from_iter),
            always_allows_unready: spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
            settled,
            allowed: if settled { status.disruptions_allowed } else { 0 },
            healthy: status.current_healthy,
            needed: status.desired_healthy,
            expected: status.expected_pods,
        }
    }

    fn key(&self) -> &str {
        &self.id
    }
}

impl Budget {
    /// Whether the Eviction API consults this budget for `pod`.
    pub fn covers(&self, pod: &Pod) -> bool {
        pod.is_under_budgets() && self.selects(pod)
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        pod.namespace() == self.namespace
            && self
                .selector
                .as_ref()
                .is_some_and(|rules| rules.iter().all(|rule| pod.shape.labels.meet(rule)))
    }

    /// Labels that every pod which it selects has.
    pub(super) fn required_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.selector.iter().flatten().filter_map(|rule| match rule {
            Expression::Equal(key, value) => Some((key.as_str(), value.as_str())),
            Expression::In(key, values) if values.len() == 1 => Some((key, values.first()?)),
            _ => None,
        })
    }

    /// Whether evicting `pod`, which it covers, takes one of the allowed disruptions.
    pub fn charges_for(&self, pod: &Pod) -> bool {
        let spares_unready = self.always_allows_unready || (self.needed > 0 && self.healthy >= self.needed);
        pod.stage == Stage::Ready || !spares_unready
    }

    /// It would allow nothing even with every pod healthy.
    pub fn never_allows(&self) -> bool {
        self.settled && self.allowed == 0 && self.expected > 0 && self.needed >= self.expected
    }
}
