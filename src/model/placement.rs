//! The scheduling rules that depend on nothing but a pod and a node.

use k8s_openapi::api::core::v1::{NodeSelectorRequirement, NodeSelectorTerm, Taint, Toleration};

use super::Node;
use crate::api::Labels;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub(super) node_selector: Labels,
    /// Required node affinity: one of the terms must hold.
    pub(super) node_affinity: Option<Vec<NodeSelectorTerm>>,
    pub(super) tolerations: Vec<Toleration>,
}

impl Placement {
    pub fn admits(&self, node: &Node) -> bool {
        self.admits_ignoring(node, |_| false)
    }

    pub fn admits_ignoring(&self, node: &Node, ignored: impl Fn(&Taint) -> bool) -> bool {
        let passes =
            |taint: &Taint| taint.effect == "PreferNoSchedule" || ignored(taint) || self.tolerates(taint);
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term_holds(term, node)))
            && node.taints.iter().all(passes)
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        fn text(field: &Option<String>) -> &str {
            field.as_deref().unwrap_or_default()
        }
        self.tolerations.iter().any(|toleration| {
            ["", &taint.effect].contains(&text(&toleration.effect))
                && ["", &taint.key].contains(&text(&toleration.key))
                && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
        })
    }
}

fn term_holds(term: &NodeSelectorTerm, node: &Node) -> bool {
    let labels = term.match_expressions.iter().flatten().map(|rule| holds(rule, node.labels.get(&rule.key)));
    // The only field that a term can name is metadata.name.
    let fields = term.match_fields.iter().flatten().map(|rule| holds(rule, Some(&node.name)));
    // An empty term matches no node.
    labels.chain(fields).reduce(|all, each| all && each).unwrap_or(false)
}

fn holds(rule: &NodeSelectorRequirement, value: Option<&String>) -> bool {
    let values = rule.values.as_deref().unwrap_or_default();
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
