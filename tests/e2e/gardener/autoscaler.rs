//! Gardener's cluster autoscaler.

use jiff::Timestamp;

use crate::rig::*;

pub const LIST: &str = "node.machine.sapcloud.io/trigger-deletion-by-mcm";
pub const DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub const DISABLED_BY_MCM: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled-by-mcm";
const SCALER_TIME: &str = "machine.sapcloud.io/last-deployment-replica-change-by-scaler-time";

/// How it lists a machine. Newer versions add the time.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Bare,
    Timed,
}

pub fn may_scale_down(pool: &Object) -> bool {
    pool.condition("Progressing").is_none_or(|it| {
        [("True", "NewMachineSetAvailable"), ("Unknown", "DeploymentPaused")]
            .contains(&(it.text("/status"), it.text("/reason")))
    })
}

/// Lowers replicas and lists the machine in one update, and then cordons its node.
pub fn remove(rig: &Rig, machine: &str, form: Form) -> Result<(), &'static str> {
    let machine = rig.get(MACHINE, machine);
    let set = rig.get(SET, machine.owner());
    let node = rig.get(NODE, machine.label("node").unwrap());
    if node.annotation(DISABLED) == Some("true") {
        return Err("scale-down is disabled on the node");
    }
    if !may_scale_down(&rig.get(POOL, set.owner())) {
        return Err("the pool is rolling");
    }
    rig.until("the scale-down is stored", |_| {
        let pool = rig.get(POOL, set.owner());
        let now = format!("{:.0}", Timestamp::now());
        let (entry, time) = match form {
            Form::Bare => (machine.name().into(), json!({})),
            Form::Timed => (format!("{}~{now}", machine.name()), json!({SCALER_TIME: now})),
        };
        let list = Vec::from_iter(pool.annotation(LIST).into_iter().chain([entry.as_str()])).join(",");
        let update = Value::clone(&pool)
            .with("metadata.annotations", time.merge(json!({LIST: list})))
            .with("spec.replicas", pool.count("/spec/replicas") - 1);
        rig.api(POOL).send("PUT", &format!("{}/{}", POOL.path(), pool.name()), &update).is_ok()
    });
    // The node may be gone already.
    _ = rig.api(NODE).send(
        "PATCH",
        &format!("{}/{}", NODE.path(), node.name()),
        &field("spec.unschedulable", true),
    );
    Ok(())
}
