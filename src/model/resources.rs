//! Amounts of CPU, memory and other resources.

use std::collections::BTreeMap;

use serde::Deserialize;

/// In thousandths of each resource's unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Resources {
    cpu: i64,
    memory: i64,
    pods: i64,
    /// Rare in a pod's requests, so most sums allocate nothing.
    other: Vec<(String, i64)>,
}

impl From<BTreeMap<String, String>> for Resources {
    fn from(quantities: BTreeMap<String, String>) -> Self {
        let mut resources = Self::default();
        for (name, quantity) in quantities {
            *resources.slot(&name) = thousandths(&quantity).unwrap_or(0);
        }
        resources
    }
}

impl Resources {
    /// The slot that any pod takes on a node.
    pub fn one_pod() -> Self {
        Self { pods: 1000, ..Self::default() }
    }

    pub fn add(&mut self, more: &Self) {
        self.combine(more, i64::saturating_add);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Never below zero.
    pub fn subtract(&mut self, less: &Self) {
        self.combine(less, |have, less| have.saturating_sub(less).max(0));
    }

    /// How full `capacity` would be with `self` in use and `request` added: the percentage, rounded up,
    /// of the scarcest resource that is requested.
    pub fn percent_with(&self, request: &Self, capacity: &Self) -> i64 {
        let percent = |used: i64, amount: i64, capacity: i64| match (amount, capacity) {
            (..=0, _) => 0,
            (_, ..=0) => i64::MAX,
            _ => (used.saturating_add(amount) as f64 * 100.0 / capacity as f64).ceil() as i64,
        };
        let common = percent(self.cpu, request.cpu, capacity.cpu)
            .max(percent(self.memory, request.memory, capacity.memory))
            .max(percent(self.pods, request.pods, capacity.pods));
        let others = request.other.iter();
        others
            .map(|(name, amount)| percent(self.other(name), *amount, capacity.other(name)))
            .fold(common, i64::max)
    }

    pub fn fits_in(&self, capacity: &Self) -> bool {
        self.cpu <= capacity.cpu
            && self.memory <= capacity.memory
            && self.pods <= capacity.pods
            && self.other.iter().all(|(name, amount)| *amount <= capacity.other(name))
    }

    fn combine(&mut self, other: &Self, with: impl Fn(i64, i64) -> i64) {
        self.cpu = with(self.cpu, other.cpu);
        self.memory = with(self.memory, other.memory);
        self.pods = with(self.pods, other.pods);
        for (name, amount) in &other.other {
            let slot = self.slot(name);
            *slot = with(*slot, *amount);
        }
    }

    fn other(&self, name: &str) -> i64 {
        self.other.iter().find(|(each, _)| each == name).map_or(0, |(_, amount)| *amount)
    }

    fn slot(&mut self, name: &str) -> &mut i64 {
        match name {
            "cpu" => &mut self.cpu,
            "memory" => &mut self.memory,
            "pods" => &mut self.pods,
            _ => {
                let index = self.other.iter().position(|(each, _)| each == name).unwrap_or_else(|| {
                    self.other.push((name.into(), 0));
                    self.other.len() - 1
                });
                &mut self.other[index].1
            }
        }
    }
}

/// Reads a Kubernetes quantity. The API server has validated and normalised it.
fn thousandths(quantity: &str) -> Option<i64> {
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let power = |letter: &str| "KMGTPE".find(letter).map(|index| index as i32 + 1);
    let scale = match &quantity[number.len()..] {
        "n" => 1e-6,
        "u" => 1e-3,
        "m" => 1.0,
        "" => 1e3,
        "k" => 1e6,
        suffix => match suffix.strip_suffix('i') {
            Some(letter) => 1e3 * 1024f64.powi(power(letter)?),
            None => 1e3 * 1000f64.powi(power(suffix)?),
        },
    };
    Some((number.parse::<f64>().ok()? * scale).round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_of_quantity() {
        for (text, expected) in [
            ("2", 2000),
            ("0.1", 100),
            ("500m", 500),
            ("2000u", 2),
            ("3k", 3_000_000),
            ("1M", 1_000_000_000),
            ("12e3", 12_000_000),
            ("1Ki", 1_024_000),
            ("1.5Gi", 1_610_612_736_000),
            ("8E", i64::MAX),
        ] {
            assert_eq!(thousandths(text), Some(expected), "{text}");
        }
        for text in ["", "Gi", "1X", "1é"] {
            assert_eq!(thousandths(text), None, "{text}");
        }
    }

    #[test]
    fn the_scarcest_requested_resource_decides() {
        let resources = |json| serde_json::from_str::<Resources>(json).unwrap();
        let node = resources(r#"{"cpu": "4", "memory": "16Gi"}"#);
        let used = resources(r#"{"cpu": "2800m", "memory": "15Gi"}"#);
        assert_eq!(used.percent_with(&resources(r#"{"cpu": "400m"}"#), &node), 80);
        assert_eq!(used.percent_with(&resources(r#"{"cpu": "400m", "memory": "1Gi"}"#), &node), 100);
        assert_eq!(used.percent_with(&resources(r#"{"example.com/gpu": "1"}"#), &node), i64::MAX);
    }
}
