//! The scheduling rules that depend on nothing but a pod and a node.

use serde::Deserialize;

use super::{Node, Taint};
use crate::api::Labels;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub(super) node_selector: Labels,
    /// Required node affinity: one of the terms must hold.
    pub(super) node_affinity: Option<Vec<Term>>,
    pub(super) tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Placement {
    pub fn admits(&self, node: &Node) -> bool {
        self.admits_ignoring(node, |_| false)
    }

    pub fn admits_ignoring(&self, node: &Node, ignored: impl Fn(&Taint) -> bool) -> bool {
        let passes = |taint: &Taint| taint.is_soft() || ignored(taint) || self.tolerates(taint);
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term_holds(term, node)))
            && node.taints.iter().all(passes)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|Toleration { key, operator, value, effect }| {
            (effect.is_empty() || *effect == taint.effect)
                && (key.is_empty() || *key == taint.key)
                && (operator == "Exists" || value == taint.value.as_deref().unwrap_or_default())
        })
    }
}

fn term_holds(term: &Term, node: &Node) -> bool {
    let labels = term.match_expressions.iter().map(|rule| holds(rule, node.labels.get(&rule.key)));
    // The only field that a term can name is metadata.name.
    let fields = term.match_fields.iter().map(|rule| holds(rule, Some(&node.name)));
    // An empty term matches no node.
    labels.chain(fields).reduce(|all, each| all && each).unwrap_or(false)
}

fn holds(rule: &Requirement, value: Option<&String>) -> bool {
    let values = &rule.values;
    let number = |text: Option<&String>| text?.parse::<i64>().ok();
    let compared = || number(value).zip(number(values.first()));
    match rule.operator.as_str() {
        "In" => value.is_some_and(|value| values.contains(value)),
        "NotIn" => value.is_none_or(|value| !values.contains(value)),
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => compared().is_some_and(|(value, bound)| value > bound),
        "Lt" => compared().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}
