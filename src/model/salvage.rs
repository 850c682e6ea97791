//! Decoding an object that has a field which does not decode. Failing would stop its whole watch, and
//! skipping it would read as "gone", so it is kept without that field.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_path_to_error::Segment;

/// After this many, whole parts go, which bounds the work.
const FINE_CUTS: usize = 16;

/// Also returns the paths of the fields that it left out.
pub(super) fn decode<T: DeserializeOwned>(mut text: Box<RawValue>) -> serde_json::Result<(T, Vec<String>)> {
    let mut cuts = Vec::new();
    loop {
        let error = match serde_json::from_str(text.get()) {
            Ok(object) => return Ok((object, cuts)),
            Err(error) => error,
        };
        // Keeping track of the path is slow, so the first try goes without.
        let located =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text.get()));
        let Err(located) = located else { return Err(error) };
        let mut path = Vec::from_iter(located.path());
        if cuts.len() >= FINE_CUTS {
            let names_it = matches!(path.first(), Some(Segment::Map { key }) if key == "metadata");
            path.truncate(if names_it { 2 } else { 1 });
        }
        text = without(&text, &path).ok_or(error)?;
        cuts.push(format!("{:.200}", located.path().to_string()));
    }
}

/// `None` if the path leads to nothing that can be taken out.
fn without(text: &RawValue, path: &[&Segment]) -> Option<Box<RawValue>> {
    match path.split_first()? {
        (Segment::Map { key }, rest) => {
            let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_str(text.get()).ok()?;
            let kept = without(&fields.remove(key)?, rest);
            fields.extend(kept.map(|field| (key.clone(), field)));
            to_raw_value(&fields).ok()
        }
        (&&Segment::Seq { index }, rest) => {
            let mut items: Vec<Box<RawValue>> = serde_json::from_str(text.get()).ok()?;
            let kept = without(items.get(index)?, rest);
            items.splice(index..=index, kept);
            to_raw_value(&items).ok()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use crate::model::{Machine, Node, Object, Seen};

    fn decode<T: Object>(spec: &str) -> (T, String) {
        let text = format!(r#"{{"metadata": {{"name": "a", "resourceVersion": "7"}}, "spec": {spec}}}"#);
        serde_json::from_str::<Seen<T>>(&text).unwrap().into_parts()
    }

    #[test]
    fn only_the_bad_field_is_lost() {
        let taints = r#"[{"key": "k", "effect": "NoExecute", "timeAdded": 1}, {"key": "l"}]"#;
        let (node, version) = decode::<Node>(&format!(r#"{{"unschedulable": true, "taints": {taints}}}"#));
        assert_eq!((node.name.as_str(), version.as_str(), node.cordoned), ("a", "7", true));
        assert_eq!(Vec::from_iter(node.taints.iter().map(|taint| &taint.key)), ["k", "l"]);

        let deep = "[".repeat(5000) + &"]".repeat(5000);
        let (machine, _) = decode::<Machine>(&format!(r#"{{"providerID": "x", "nodeTemplate": {deep}}}"#));
        assert_eq!(machine.provider_id.as_deref(), Some("x"));
    }

    #[test]
    fn an_object_with_no_end_of_bad_fields_keeps_its_name() {
        let taints = [r#"{"key": 1}"#; 10_000].join(",");
        let (node, _) = decode::<Node>(&format!(r#"{{"taints": [{taints}]}}"#));
        assert_eq!((node.name.as_str(), node.taints.len()), ("a", 0));
    }
}
