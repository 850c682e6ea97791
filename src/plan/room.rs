//! Whether a pod plainly fits on a pool's new nodes. This is no second scheduler: it only keeps count, so
//! that no more pods are sent than there is room for.

use std::sync::Arc;

use ahash::{HashMap, HashSet};

use super::Pool;
use super::workloads::Workloads;
use crate::model::{Node, Placement, Pod, Resources, Shape};

/// Past this, the emptier victim outscores the soft taint and pods come back to it.
const FILL_AHEAD: i64 = 80;

/// The state of the machine that a pod leaves. It decides how good the pod's new place must be.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source {
    /// It may not be deleted yet.
    Ahead,
    Due,
    /// It takes no pod back.
    Closed,
}

pub struct Room<'a> {
    places: Vec<Place<'a>>,
    is_fenced: bool,
    /// Taking the nodes in turn spreads pods much as the scheduler will.
    next: usize,
    /// Room only shrinks, so neither these requests nor larger ones need be tried again.
    too_large: HashMap<(*const Placement, Source), Vec<&'a Resources>>,
    /// Likewise for those that found room only beside a sibling.
    crowded: HashSet<(*const Shape, Source)>,
}

struct Place<'a> {
    node: &'a Node,
    used: Resources,
    /// Its pods that prefer to be apart from their siblings: those that are there, and those that are booked.
    loners: (&'a [Arc<Pod>], Vec<&'a Pod>),
}

impl Place<'_> {
    fn has_sibling_of(&self, pod: &Shape) -> bool {
        let (present, booked) = &self.loners;
        present.iter().map(Arc::as_ref).chain(booked.iter().copied()).any(|it| it.shape.owner == pod.owner)
    }
}

impl<'a> Room<'a> {
    pub fn new(workloads: &Workloads<'a>, pool: &Pool<'a>, is_fenced: bool) -> Self {
        let nodes = pool.renewed_and_serving().filter_map(|member| member.node);
        let place = |node| {
            let load = workloads.load(Some(node));
            Place { node, used: load.used.clone(), loners: (&load.loners, Vec::new()) }
        };
        let places = nodes.filter(|node| node.takes_pods()).map(place).collect();
        Self { places, is_fenced, next: 0, too_large: HashMap::default(), crowded: HashSet::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn book(&mut self, pod: &'a Pod, source: Source) -> bool {
        let shape = &*pod.shape;
        let too_large = self.too_large.entry((Arc::as_ptr(&shape.placement), source)).or_default();
        if too_large.iter().any(|it| it.fits_in(&shape.requests)) || self.crowded.contains(&(shape, source)) {
            return false;
        }
        let percent = if source == Source::Ahead { FILL_AHEAD } else { 100 };
        // Its wish to be apart weighs more than the soft taint, and the node that it leaves would grant it.
        let must_be_apart = shape.prefers_apart && source != Source::Closed && !self.is_fenced;
        let has_room = |index: &usize| {
            let Place { node, used, .. } = &self.places[*index];
            used.percent_with(&shape.requests, &node.allocatable) <= percent && shape.placement.admits(node)
        };
        let mut roomy = (self.next..self.places.len()).chain(0..self.next).filter(has_room).peekable();
        if roomy.peek().is_none() {
            too_large.push(&shape.requests);
            return false;
        }
        let Some(index) = roomy.find(|it| !(must_be_apart && self.places[*it].has_sibling_of(shape))) else {
            self.crowded.insert((shape, source));
            return false;
        };
        self.places[index].used.add(&shape.requests);
        self.places[index].loners.1.extend(shape.prefers_apart.then_some(pod));
        self.next = index + 1;
        true
    }
}
