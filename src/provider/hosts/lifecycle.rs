//! A host's machine, from taking a node to letting it go, one write at a time.

use std::time::Duration;

use serde_json::json;

use super::pool::{Pools, class_of};
use super::request::{Request, Write};
use super::upgrade::Upgrade;
use super::world::World;
use crate::api::{Phase, keys};
use crate::cluster::patch::{path, remove};
use crate::controller::mark;
use crate::model::{Marks, Meta, Object, Outcome, Readable};
use crate::provider::clock::Clock;
use crate::provider::machine::{Machine, Notes, Status, UPDATE_TIMEOUT};
use crate::provider::node::{self, Node};

pub fn tend(world: &World, name: &str, clock: &mut Clock) -> Option<Write> {
    let Some(machine) = world.fleet.machines.get(name) else {
        return release(world, name, UPDATE_TIMEOUT, clock).unwrap_or_default();
    };
    if !machine.is_host() {
        return bind(world, machine);
    }
    let machine = &with_pools_timeouts(world, machine);
    let node = world.node_of(machine);
    if let Some(extra) = world.claimed_by(name).find(|it| Some(&*it.base.name) != machine.node_name()) {
        return Some(unclaim(world, extra));
    }
    let mut status = machine.status.clone();
    status.conditions = node.map(|node| node.conditions.clone()).unwrap_or_default();
    let is_deleting = machine.meta.is_deleting();
    let upgrade = node.and_then(|node| Upgrade::of(world, machine, node));
    let write = match (upgrade.filter(|it| !is_deleting || it.has_begun()), node) {
        (Some(upgrade), _) => upgrade.advance(&mut status, clock),
        _ if is_deleting => return delete(world, machine, status, clock),
        (None, Some(node)) => rest(world, machine, node, &mut status, clock),
        (None, None) => {
            status.set_health(Some("it is gone, or has lost this machine's claim"));
            None
        }
    };
    if is_deleting {
        status.phase = Some(Phase::Terminating);
    }
    match write {
        // A rehearsal stores the status itself.
        Some(Write::Own(Request::Rehearse(..))) => write,
        _ => report(machine, status).or(write),
    }
}

/// A template's settings reach only the machines of its own set, and a host joins that after its upgrade.
fn with_pools_timeouts(world: &World, machine: &Machine) -> Machine {
    let Some(Ok(pool)) = world.pool_of(machine).map(|pool| &pool.spec) else { return machine.clone() };
    let Machine { update_timeout, drain_timeout, flaw, .. } =
        Machine::new(Meta::default(), pool.template.spec().clone(), Readable::default());
    Machine { update_timeout, drain_timeout, flaw, ..machine.clone() }
}

fn report(machine: &Machine, status: Status) -> Option<Write> {
    (status != machine.status).then(|| Write::Status(status.into()))
}

/// The claim comes first: only one of two writers of a node can win.
fn bind(world: &World, machine: &Machine) -> Option<Write> {
    let pool = world.pool_of(machine).filter(|pool| world.serves(pool));
    let has_our_class = world.fleet.classes.get(&machine.class).is_some();
    if machine.provider_id.is_some() || machine.meta.is_deleting() {
        return None;
    }
    let refuse = |why: String| {
        let mut status = machine.status.clone();
        status.set(Phase::CrashLoopBackOff, "Create", "Failed", why);
        status.operation.error_code = Some("InvalidArgument".into());
        report(machine, status)
    };
    let Some(pool) = pool else {
        let why = "A host's machine must belong to a MachineDeployment; `landfall adopt` prints one.";
        return refuse(why.into()).filter(|_| has_our_class && world.is_stray(machine));
    };
    let pools = Pools::of(world);
    if let Some(why) = pools.refusal(pool) {
        return refuse(why);
    }
    let Some(node) = world.claimed_by(&machine.meta.name).next() else {
        let is_free =
            |it: &&Node| pools.is_free_for(it, &pool.meta.name) && !world.courted.contains_key(&it.base.name);
        let claim = json!({"metadata": {"annotations": {keys::HOST_OF: world.claim(&machine.meta.name)}}});
        return world.fleet.nodes.iter().find(is_free).map(|node| Write::Node(node.base.name.clone(), claim));
    };
    // The two classes differ while a pool is paused.
    let describes = |class: &&str| world.class(class).is_ok_and(|spec| spec.describes(&node.kubelet_version));
    let class = [class_of(pool), &machine.class].into_iter().find(describes);
    let class = class.filter(|_| node.base.update.was_left.is_none()).unwrap_or_default();
    Some(Write::Machine(json!({
        "metadata": {
            "finalizers": machine.meta.finalizers_with(true),
            "labels": {keys::NODE_NAME: node.base.name}, "annotations": {keys::RUNS_CLASS: class},
        },
        "spec": {"providerID": format!("hosts://{}", node.base.name)},
    })))
}

/// With no upgrade to carry out. A failed one keeps its Job, for its log.
fn rest(
    world: &World,
    machine: &Machine,
    node: &Node,
    status: &mut Status,
    clock: &mut Clock,
) -> Option<Write> {
    let update = &node.base.update;
    status.notes = Notes::default();
    if update.order.is_some() && update.outcome == Some(Outcome::Failed) {
        status.update_failed(node.failure());
        return None;
    }
    status.set_health(node.ailment(machine).as_deref());
    let deletion = clear_jobs(world, &machine.meta.name, machine.update_timeout, clock).ok()?;
    deletion.or_else(|| drop_handshake(node).filter(|_| update.order.is_none()))
}

/// The deletion of the next of a machine's Jobs. The error names one that is still at work and within its time:
/// cutting an upgrade short could leave the node broken.
pub fn clear_jobs(
    world: &World,
    machine: &str,
    timeout: Duration,
    clock: &mut Clock,
) -> Result<Option<Write>, String> {
    let Some(job) = world.jobs.on(&world.claim(machine)).find(|job| !job.deleting) else { return Ok(None) };
    if job.end.is_none() && !clock.elapsed(timeout, job.created) {
        return Err(format!("Waiting for Job {}/{} to end.", world.job_namespace, job.name));
    }
    Ok(Some(Write::Own(Request::DeleteJob(world.job_namespace.clone(), job.clone()))))
}

fn delete(world: &World, machine: &Machine, mut status: Status, clock: &mut Clock) -> Option<Write> {
    match release(world, &machine.meta.name, machine.update_timeout, clock) {
        Ok(write) => write.or_else(|| {
            let patch = json!({"metadata": {"finalizers": machine.meta.finalizers_with(false)}});
            machine.meta.has_finalizer(keys::FINALIZER).then_some(Write::Machine(patch))
        }),
        Err(wait) => {
            status.set(Phase::Terminating, "Delete", "Processing", wait);
            report(machine, status)
        }
    }
}

/// The next step in giving back all that a machine holds. The machine itself may be gone.
fn release(
    world: &World,
    machine: &str,
    timeout: Duration,
    clock: &mut Clock,
) -> Result<Option<Write>, String> {
    let deletion = clear_jobs(world, machine, timeout, clock)?;
    let let_go = |node: &Node| match node.base.update.has_begun() && node.base.update.outcome.is_none() {
        // So that it stays cordoned.
        true => Write::Node(node.base.name.clone(), node::failure("Its machine is gone.")),
        false => drop_handshake(node).unwrap_or_else(|| unclaim(world, node)),
    };
    Ok(deletion.or_else(|| world.claimed_by(machine).next().map(let_go)))
}

fn drop_handshake(node: &Node) -> Option<Write> {
    let patch = json!({"status": {"conditions": [{"type": keys::IN_PLACE_CONDITION, "$patch": "delete"}]}});
    node.base.update.handshake.map(|_| Write::NodeStatus(node.base.name.clone(), patch))
}

/// The marks go with the claim, since the controller leaves the node alone from then on.
fn unclaim(world: &World, Node { base: node, .. }: &Node) -> Write {
    let unmark = mark(node, Marks::default(), world.fleet.nodes.version(&node.name));
    let unclaim = remove(&path("annotations", keys::HOST_OF));
    let patch = unmark.as_array().into_iter().flatten().cloned().chain(unclaim).collect();
    Write::Own(Request::Unclaim(node.name.clone(), patch))
}
