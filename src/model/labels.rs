//! A pod's labels in one allocation. As a map they would be most of what a pod costs.

use kube::core::Expression;

use crate::api::Labels;

/// `key=value,` for each. The API server allows neither sign in a label.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct PackedLabels(Box<str>);

impl From<&Labels> for PackedLabels {
    fn from(labels: &Labels) -> Self {
        let parts: Vec<_> = labels.iter().flat_map(|(key, value)| [key, "=", value, ","]).collect();
        Self(parts.concat().into())
    }
}

impl PackedLabels {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.split(',').filter_map(|label| label.split_once('='))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|label| label.strip_prefix(key)?.strip_prefix('='))
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn meet(&self, rule: &Expression) -> bool {
        match rule {
            Expression::Equal(key, value) => self.get(key) == Some(value),
            Expression::NotEqual(key, value) => self.get(key) != Some(value),
            Expression::In(key, values) => self.get(key).is_some_and(|value| values.contains(value)),
            Expression::NotIn(key, values) => self.get(key).is_none_or(|value| !values.contains(value)),
            Expression::Exists(key) => self.contains_key(key),
            Expression::DoesNotExist(key) => !self.contains_key(key),
        }
    }
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn every_rule_is_judged_as_kube_judges_a_map() {
        let labels = Labels::from([("app", "web"), ("app.io/x", "")].map(|(k, v)| (k.into(), v.into())));
        for key in ["app", "ap", "app.io/x", "web"].map(String::from) {
            for value in ["web", "we", ""].map(String::from) {
                for rule in [
                    Expression::Equal(key.clone(), value.clone()),
                    Expression::NotEqual(key.clone(), value.clone()),
                    Expression::In(key.clone(), [value.clone()].into()),
                    Expression::NotIn(key.clone(), [value].into()),
                    Expression::Exists(key.clone()),
                    Expression::DoesNotExist(key.clone()),
                ] {
                    assert_eq!(PackedLabels::from(&labels).meet(&rule), rule.matches(&labels), "{rule}");
                }
            }
        }
    }
}
