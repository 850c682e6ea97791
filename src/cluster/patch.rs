//! Building patches: the operations of a JSON Patch, and a merge patch.

use serde_json::{Map, Value, json};

pub fn test(path: &str, value: impl Into<Value>) -> Value {
    json!({"op": "test", "path": path, "value": value.into()})
}

pub fn add(path: &str, value: impl Into<Value>) -> Value {
    json!({"op": "add", "path": path, "value": value.into()})
}

/// Removing a field that is absent is an error, so it is added first.
pub fn remove(path: &str) -> [Value; 2] {
    [add(path, ""), json!({"op": "remove", "path": path})]
}

/// Makes the patch a conflict if the object has changed at all.
pub fn unchanged(version: Option<&str>) -> Value {
    json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version})
}

/// The path of a label or an annotation.
pub fn path(map: &str, key: &str) -> String {
    format!("/metadata/{map}/{}", key.replace('/', "~1"))
}

/// The merge patch that turns `before` into `after`.
pub fn difference(before: &Value, after: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (before, after) else { return after.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), difference(&before[key], value)));
    Value::Object(removed.chain(changed).collect::<Map<_, _>>())
}
