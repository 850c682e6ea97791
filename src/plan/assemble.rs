//! Sorting the caches into pools.

use ahash::{HashMap, HashMapExt};
use kube::core::SelectorExt;

use super::goal::invalid;
use super::{Effective, Goal, Group, Member, Pool, Snapshot};
use crate::api::Phase;
use crate::model::{Machine, Meta, Node, Store};

pub fn pools<'a>(snapshot: &Snapshot<'a>) -> Vec<Pool<'a>> {
    let mut pools = sort_sets(snapshot);
    let unowned = sort_machines(snapshot, &mut pools);
    pools.iter_mut().for_each(|pool| check_strategy(snapshot, pool));
    if !unowned.is_empty() {
        pools.push(Pool { unowned, ..Pool::default() });
    }
    pools
}

/// What only the machines, or the controller's flags, can show to be wrong with it.
fn check_strategy(snapshot: &Snapshot, pool: &mut Pool) {
    let has_hosts = pool.members().any(|member| member.machine.is_host());
    let Some(Ok(goal)) = &mut pool.checked else { return };
    let cause = match (goal.is_in_place(), has_hosts) {
        (true, _) if !snapshot.options.has_target && !snapshot.options.may_miss_target => {
            "InPlaceUpdate needs a target cluster"
        }
        (false, true) => "hosts cannot be replaced; use InPlaceUpdate",
        (true, true) => return goal.forgo_surge(),
        (_, false) => return,
    };
    pool.checked = Some(Err(invalid("strategy.type", cause)));
}

/// An owner with a bad spec, or one that takes its children with it, neither adopts nor releases: `None`.
fn selects(owner: &Meta, goal: Option<&Goal>, child: &Meta) -> Option<bool> {
    if owner.is_orphaning() {
        return Some(false);
    }
    let goal = goal.filter(|_| !owner.is_deleting() && !child.is_deleting())?;
    Some(goal.selector.matches(&child.labels))
}

fn sort_sets<'a>(snapshot: &Snapshot<'a>) -> Vec<Pool<'a>> {
    let deployments: Vec<_> = snapshot.caches.deployments.iter().collect();
    let by_uid: HashMap<_, _> =
        deployments.iter().enumerate().map(|(index, it)| (&it.meta.uid, index)).collect();
    let pool = |deployment| {
        let policy = Effective::of(snapshot, deployment);
        let checked = Some(Goal::of_deployment(deployment, &policy));
        Pool { deployment: Some(deployment), checked, policy, ..Pool::default() }
    };
    let mut pools: Vec<_> = deployments.iter().copied().map(pool).collect();

    let mut sets: Vec<_> = snapshot.caches.sets.iter().collect();
    sets.sort_by_key(|set| set.meta.created);
    for set in sets {
        let group = Group { set, goal: Goal::of_set(set), members: Vec::new() };
        let wanted_by = |index: usize| selects(&deployments[index].meta, pools[index].goal(), &set.meta);
        match set.meta.controller().map(|owner| (owner, by_uid.get(&owner.uid))) {
            Some((_, Some(&index))) if wanted_by(index) == Some(false) => {
                pools[index].transfers.push((set.into(), None));
            }
            Some((_, Some(&index))) => pools[index].groups.push(group),
            // Its deployment is not in the cache yet, or the garbage collector is about to delete it.
            Some((owner, None)) if owner.kind == "MachineDeployment" && !set.meta.is_deleting() => {}
            None if let Some(index) =
                (0..deployments.len()).find(|index| wanted_by(*index) == Some(true)) =>
            {
                pools[index].transfers.push((set.into(), Some(deployments[index].into())));
                pools[index].groups.push(group);
            }
            _ => pools.push(Pool { groups: vec![group], ..Pool::default() }),
        }
    }
    for pool in &mut pools {
        // A typo in a policy must not shrink the pool to a smaller surge.
        if let (Some(_), Some(Ok(goal))) = (&pool.policy.error, &mut pool.checked)
            && goal.inherits_surge
        {
            goal.surge =
                pool.groups.iter().filter_map(|group| group.set.last_surge()).fold(goal.surge, usize::max);
        }
        pool.current = find_current(pool);
    }
    pools
}

/// Two sets have the template if one was restored after its deployment. That one has the machines to keep.
fn find_current(pool: &Pool) -> Option<usize> {
    let sets = pool.groups.iter().map(|group| group.set).enumerate().filter(|(_, set)| pool.fits(set));
    let active = sets.clone().filter(|(_, set)| set.replicas() > 0).max_by_key(|(_, set)| set.revision);
    active.or_else(|| sets.clone().next()).map(|(index, _)| index)
}

/// Returns the machines that nobody owns or wants, with their nodes.
fn sort_machines<'a>(snapshot: &Snapshot<'a>, pools: &mut [Pool<'a>]) -> Vec<(&'a Machine, &'a Node)> {
    let nodes = Some(&snapshot.caches.nodes).filter(|nodes| nodes.is_live());
    let places: Vec<_> = (0..pools.len())
        .flat_map(|pool| (0..pools[pool].groups.len()).map(move |group| (pool, group)))
        .collect();
    let by_uid: HashMap<_, _> =
        places.iter().map(|&(p, g)| (&pools[p].groups[g].set.meta.uid, (p, g))).collect();

    let mut unowned = Vec::new();
    for (machine, node) in with_nodes(snapshot, nodes) {
        // A node that its provider has let go of is no longer this machine's to mark.
        let node = node.filter(|node| !machine.is_host() || node.is_host_of(&machine.meta));
        let wanted_by = |(p, g): (usize, usize)| {
            let Group { set, goal, .. } = &pools[p].groups[g];
            selects(&set.meta, goal.as_ref().ok(), &machine.meta)
        };
        let (p, g) = match machine.meta.controller().map(|owner| by_uid.get(&owner.uid)) {
            Some(None) => continue,
            Some(Some(&place)) if wanted_by(place) == Some(false) => {
                pools[place.0].transfers.push((machine.into(), None));
                continue;
            }
            Some(Some(&place)) => place,
            None if let Some(&(p, g)) = places.iter().find(|place| wanted_by(**place) == Some(true)) => {
                let set = pools[p].groups[g].set;
                pools[p].transfers.push((machine.into(), Some(set.into())));
                (p, g)
            }
            None => {
                unowned.extend(node.map(|node| (machine, node)));
                let claims = |pool: &&mut Pool| {
                    pool.deployment
                        .is_some_and(|it| selects(&it.meta, pool.goal(), &machine.meta) == Some(true))
                };
                if let Some(pool) = pools.iter_mut().find(claims) {
                    pool.newest_stray = pool.newest_stray.max(Some(machine.meta.created));
                }
                continue;
            }
        };
        let (set, is_in_place) = (pools[p].groups[g].set, pools[p].is_in_place());
        let is_fit = |node: &Node| {
            node.is_ready() && !node.marks.selected && !(is_in_place && node.awaits_critical_pods())
        };
        let node_agrees = nodes.is_none() || machine.is(&Phase::Available) || node.is_some_and(is_fit);
        let serves = machine.is_available() && node_agrees && !set.meta.is_deleting();
        let is_wanted =
            pools[p].current == Some(g) && machine.runs_class().is_none_or(|it| it == set.class_name());
        pools[p].groups[g].members.push(Member { machine, set, node, serves, is_wanted, preservation: None });
    }
    unowned
}

/// Some clouds name nodes for their addresses, so a name can pass from a dying machine to a new one.
fn with_nodes<'a>(
    snapshot: &Snapshot<'a>,
    nodes: Option<&'a Store<Node>>,
) -> Vec<(&'a Machine, Option<&'a Node>)> {
    let machines = snapshot.caches.machines.iter();
    let mut pairs: Vec<_> =
        machines.map(|it| (it, it.node_name().and_then(|name| nodes?.get(name)))).collect();
    let mut claimants: HashMap<*const Node, usize> = HashMap::with_capacity(pairs.len());
    for index in 0..pairs.len() {
        let (machine, Some(node)) = pairs[index] else { continue };
        let claimant = claimants.entry(node).or_insert(index);
        if machine.meta.created > pairs[*claimant].0.meta.created {
            pairs[std::mem::replace(claimant, index)].1 = None;
        } else if *claimant != index {
            pairs[index].1 = None;
        }
    }
    pairs
}
