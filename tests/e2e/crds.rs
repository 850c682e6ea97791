//! The output of `landfall crds` on a real API server.

use std::process::Command;

use landfall::api::{Machine, MachineClass, MachineDeployment, MachineSet};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::rig::*;

fn printed_crds() -> Vec<Value> {
    serde_saphyr::from_multiple(&output_of(Command::new(LANDFALL).arg("crds"))).unwrap()
}

/// A value that fills each field of the schema.
fn populate(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("object") => {
            let mut object = json!({});
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                object[name] = populate(field);
            }
            if let Some(values) = schema.get("additionalProperties") {
                object["any"] = populate(values);
            }
            if schema["x-kubernetes-preserve-unknown-fields"] == true {
                object["unknown"] = json!({"nested": [1]});
            }
            object
        }
        Some("array") => json!([populate(&schema["items"])]),
        Some("integer") => json!(7),
        Some("boolean") => json!(true),
        _ if schema["format"] == "date-time" => json!("2030-01-02T03:04:05Z"),
        _ => json!("5"),
    }
}

fn assert_round_trip<K: Serialize + DeserializeOwned>(rig: &Rig, kind: Kind) {
    let crd = crds().into_iter().find(|crd| crd["spec"]["names"]["kind"] == kind.1).unwrap();
    let full =
        populate(&crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]).merge(manifest(kind, "full"));

    rig.create(full.clone());
    if let Some(status) = full.get("status") {
        rig.patch(kind, "full/status", json!({"status": status}));
    }
    let stored = Value::clone(&rig.get(kind, "full"));
    let typed = json!(serde_json::from_value::<K>(stored.clone()).unwrap());

    assert_eq!(typed, stored);
    assert_eq!(stored.with("metadata", Value::Null), full.with("metadata", Value::Null));
}

#[test]
fn no_field_is_lost_in_the_server_or_in_the_types() {
    let rig = Rig::with_crds(&printed_crds());
    assert_round_trip::<MachineClass>(&rig, CLASS);
    assert_round_trip::<MachineDeployment>(&rig, POOL);
    assert_round_trip::<MachineSet>(&rig, SET);
    assert_round_trip::<Machine>(&rig, MACHINE);
}

#[test]
fn kubectl_lists_and_scales_by_short_name() {
    let rig = Rig::with_crds(&printed_crds());
    rig.create(class("a"));
    rig.create(pool("web", "a", 2));
    rig.create(
        machine_set("web-1", "a", 2)
            .with("metadata.annotations", json!({"deployment.kubernetes.io/revision": "8"})),
    );
    rig.create(machine("web-1-x", "a").with("metadata.labels.node", "n1").with("spec.providerID", "vm://1"));
    let status = json!({"status": {"replicas": 4, "readyReplicas": 1}});
    rig.patch(SET, "web-1/status", status.clone());
    rig.patch(
        POOL,
        "web/status",
        status.merge(json!({"status": {
            "updatedReplicas": 3, "availableReplicas": 2,
            "conditions": [{"type": "Waiting", "status": "True", "reason": "Paused"}],
        }})),
    );
    rig.patch(MACHINE, "web-1-x/status", field("status.currentStatus.phase", "Running"));

    rig.kubectl(&["scale", "mcd/web", "mcs/web-1", "--replicas=5"]);

    let row = |short_name| {
        let table = rig.kubectl(&["get", short_name, "--output=wide"]);
        let [header, row] = [0, 1].map(|line| table.lines().nth(line).unwrap().split_whitespace());
        let cells = header.zip(row).filter(|(column, _)| *column != "AGE");
        cells.map(|(column, cell)| format!("{column}={cell}")).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(row("mcc"), "NAME=a PROVIDER=simulated");
    assert_eq!(row("mcd"), "NAME=web READY=1 DESIRED=5 UP-TO-DATE=3 AVAILABLE=2 CLASS=a WAITING=Paused");
    assert_eq!(row("mcs"), "NAME=web-1 DESIRED=5 CURRENT=4 READY=1 CLASS=a REVISION=8");
    assert_eq!(row("mc"), "NAME=web-1-x STATUS=Running NODE=n1 PROVIDERID=vm://1");
    assert_eq!(rig.get(POOL, "web/scale").count("/status/replicas"), 4);
}
