//! Which nodes belong to a pool. Like the autoscaler, the provider sets the pool's size, and names the machines
//! that go.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use super::parse_selector;
use super::world::World;
use crate::api::keys;
use crate::model::Deployment;
use crate::plan::first_few;
use crate::provider::machine::Machine;
use crate::provider::node::Node;

/// Absent for a pool that does not ask for hosts. The error says why it gets none.
pub fn selector_of(deployment: &Deployment) -> Option<Result<Selector, String>> {
    let selector = parse_selector(deployment.meta.annotation(keys::HOSTS)?);
    Some(match deployment.is_in_place() {
        true => selector.map_err(|error| format!("Annotation {}: {error}.", keys::HOSTS)),
        false => Err("spec.strategy.type must be InPlaceUpdate, since hosts cannot be replaced.".into()),
    })
}

pub fn class_of(deployment: &Deployment) -> &str {
    deployment.spec.as_ref().map_or("", |spec| spec.template.class_name())
}

/// The pools that take hosts, each with its selector, oldest first.
pub struct Pools<'a> {
    world: &'a World,
    takers: Vec<(&'a Deployment, Selector)>,
}

/// What a pool's deployment lacks, and what its owner should hear, as reasons and messages.
#[derive(Default)]
pub struct Review {
    pub patch: Option<Value>,
    pub complaints: Vec<(&'static str, String)>,
}

impl<'a> Pools<'a> {
    pub fn of(world: &'a World) -> Self {
        let open = world.deployments.iter().filter(|it| !it.meta.is_deleting() && world.serves(it));
        let mut takers: Vec<_> = open.filter_map(|it| Some((it, selector_of(it)?.ok()?))).collect();
        takers.sort_by_key(|(deployment, _)| deployment.meta.created);
        Self { world, takers }
    }

    /// The names of those that select it.
    fn suitors(&self, node: &Node) -> impl Iterator<Item = &'a str> {
        let suitors =
            self.takers.iter().filter(|(_, selector)| !node.deleting && selector.matches(&node.base.labels));
        suitors.map(|(deployment, _)| deployment.meta.name.as_str())
    }

    /// Whether the pool may put its claim on the node now.
    pub fn is_free_for(&self, node: &Node, pool: &str) -> bool {
        node.base.host_of.is_none() && self.suitors(node).next() == Some(pool)
    }

    /// Who has a better right to the node than this pool, which selects it.
    fn rival(&self, node: &Node, pool: &str) -> Option<String> {
        let world = self.world;
        let holder = match node.base.host_of.as_deref().map(|claim| (claim, world.claimant(claim))) {
            Some((claim, None)) => return Some(format!("machine {claim}")),
            Some((_, Some(name))) => world.fleet.machines.get(name),
            None => None,
        };
        let first = match holder.map(|machine| (machine, world.pool_of(machine))) {
            Some((machine, None)) if !machine.meta.is_deleting() => {
                return Some(format!("machine {}", machine.meta.name));
            }
            Some((machine, Some(owner))) if !machine.meta.is_deleting() && !self.lets_go(owner, node) => {
                &*owner.meta.name
            }
            _ => self.suitors(node).next()?,
        };
        (first != pool).then(|| format!("pool {first}"))
    }

    /// A pool that is refused keeps what it has.
    fn lets_go(&self, owner: &Deployment, node: &Node) -> bool {
        let takes = self.takers.iter().any(|(taker, _)| taker.meta.name == owner.meta.name);
        owner.meta.is_deleting() || (takes && self.suitors(node).all(|name| name != owner.meta.name))
    }

    /// Why the pool can take no node.
    pub fn refusal(&self, deployment: &Deployment) -> Option<String> {
        match selector_of(deployment) {
            None => Some(format!("The annotation {} is missing, which selects the nodes.", keys::HOSTS)),
            Some(selector) => selector.err().or_else(|| self.world.class(class_of(deployment)).err()),
        }
    }

    pub fn review(&self, deployment: &Deployment) -> Review {
        let (world, pool) = (self.world, &*deployment.meta.name);
        if deployment.meta.is_deleting() || !world.serves(deployment) {
            return Review::default();
        }
        let mut complaints = Vec::from_iter(self.refusal(deployment).map(|why| ("PoolRefused", why)));
        if self.takers.iter().all(|(taker, _)| taker.meta.name != pool) {
            return Review { patch: None, complaints };
        }
        let (mut size, mut refused) = (0, BTreeMap::<_, Vec<_>>::new());
        for node in world.fleet.nodes.iter().filter(|node| self.suitors(node).any(|name| name == pool)) {
            match self.rival(node, pool) {
                Some(rival) => refused.entry(rival).or_default().push(node.base.name.clone()),
                None => size += 1,
            }
        }
        complaints.extend(refused.into_iter().map(|(rival, nodes)| {
            ("NodeRefused", format!("Leaving out node {}, which {rival} has claimed.", first_few(&nodes, 5)))
        }));

        let has_left = |it: &&Machine| world.node_of(it).is_none_or(|node| self.lets_go(deployment, node));
        let staying = world.hosts_of(deployment).filter(|machine| !machine.meta.is_deleting());
        let leaving: Vec<_> = staying.filter(has_left).map(|machine| &*machine.meta.name).collect();
        let named = deployment.meta.annotation(keys::TRIGGER_DELETION).unwrap_or_default();
        let is_done = deployment.spec.as_ref().is_ok_and(|spec| spec.replicas == Some(size))
            && leaving.iter().all(|name| named.split(',').any(|each| each == *name));
        let annotations = json!({keys::TRIGGER_DELETION: (!leaving.is_empty()).then(|| leaving.join(","))});
        let patch =
            (!is_done).then(|| json!({"metadata": {"annotations": annotations}, "spec": {"replicas": size}}));
        Review { patch, complaints }
    }
}
