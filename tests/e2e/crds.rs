//! The output of `landfall crds` on a real API server.

use std::process::Command;

use crate::rig::*;

fn printed_crds() -> Vec<Value> {
    let output = Command::new(LANDFALL).arg("crds").output().unwrap();
    assert!(output.status.success());
    serde_saphyr::from_multiple(str::from_utf8(&output.stdout).unwrap()).unwrap()
}

#[test]
fn a_pool_scales_and_keeps_its_status_apart() {
    let rig = Rig::with_crds(&printed_crds());
    let start = rig.moment();
    rig.create(pool("web", "a", 2).with("status.replicas", 9));
    assert_eq!(rig.get(POOL, "web")["status"], Value::Null);

    rig.patch(POOL, "web/status", field("status.replicas", 2));
    rig.scale(POOL, "web", 5);

    let scale = rig.get(POOL, "web/scale");
    assert_eq!((scale.count("/spec/replicas"), scale.count("/status/replicas")), (5, 2));
    assert_eq!(rig.since(&start).count(|change| change.kind == POOL), 3);
}
