//! Whether a pod plainly fits on a pool's new nodes. This is no second scheduler: it only keeps count, so
//! that no more pods are sent than there is room for.

use std::collections::HashSet;

use super::Group;
use super::workloads::Workloads;
use crate::model::{Node, Resources, Shape};

pub struct Room<'a> {
    nodes: Vec<(&'a Node, Resources)>,
    /// Taking the nodes in turn spreads pods much as the scheduler will.
    next: usize,
    /// Room only shrinks, so these need not be tried again.
    misfits: HashSet<(*const Shape, i64)>,
}

impl<'a> Room<'a> {
    pub fn new(workloads: &Workloads<'a>, current: &Group<'a>) -> Self {
        let nodes = current.members.iter().filter(|member| member.serves).filter_map(|member| member.node);
        let nodes = nodes.filter(|node| node.takes_pods()).map(|node| (node, workloads.used(node)));
        Self { nodes: nodes.collect(), next: 0, misfits: HashSet::new() }
    }

    /// Books a place that leaves its node at most `percent` full.
    pub fn book(&mut self, pod: &Shape, percent: i64) -> bool {
        if self.misfits.contains(&(pod, percent)) {
            return false;
        }
        let fits = |index: &usize| {
            let (node, used) = &self.nodes[*index];
            used.percent_with(&pod.requests, &node.allocatable) <= percent && pod.placement.admits(node)
        };
        let Some(index) = (self.next..self.nodes.len()).chain(0..self.next).find(fits) else {
            self.misfits.insert((pod, percent));
            return false;
        };
        self.nodes[index].1.add(&pod.requests);
        self.next = index + 1;
        true
    }
}
