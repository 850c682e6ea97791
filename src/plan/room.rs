//! Whether a pod plainly fits on a pool's new nodes. This is no second scheduler: it only keeps count, so
//! that no more pods are sent than there is room for.

use ahash::HashSet;

use super::Pool;
use super::workloads::Workloads;
use crate::model::{Node, Pod, Resources, Shape};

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
    /// Room only shrinks, so these need not be tried again.
    misfits: HashSet<(*const Shape, Source)>,
}

struct Place<'a> {
    node: &'a Node,
    used: Resources,
    /// Its pods, present and booked, that prefer to be apart from their siblings.
    loners: Vec<&'a Shape>,
}

impl<'a> Room<'a> {
    pub fn new(workloads: &Workloads<'a>, pool: &Pool<'a>, is_fenced: bool) -> Self {
        let nodes = pool.renewed_and_serving().filter_map(|member| member.node);
        let place = |node| {
            let loners = workloads.on(node).iter().map(|pod| &*pod.shape).filter(|it| it.prefers_apart);
            Place { node, used: workloads.used(node), loners: loners.collect() }
        };
        let places = nodes.filter(|node| node.takes_pods()).map(place).collect();
        Self { places, is_fenced, next: 0, misfits: HashSet::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn book(&mut self, pod: &'a Pod, source: Source) -> bool {
        let pod = &*pod.shape;
        if self.misfits.contains(&(pod, source)) {
            return false;
        }
        let percent = if source == Source::Ahead { FILL_AHEAD } else { 100 };
        // Its wish to be apart weighs more than the soft taint, and the node that it leaves would grant it.
        let must_be_apart = pod.prefers_apart && source != Source::Closed && !self.is_fenced;
        let fits = |index: &usize| {
            let Place { node, used, loners } = &self.places[*index];
            used.percent_with(&pod.requests, &node.allocatable) <= percent
                && pod.placement.admits(node)
                && !(must_be_apart && loners.iter().any(|other| other.owner == pod.owner))
        };
        let Some(index) = (self.next..self.places.len()).chain(0..self.next).find(fits) else {
            self.misfits.insert((pod, source));
            return false;
        };
        self.places[index].used.add(&pod.requests);
        self.places[index].loners.extend(pod.prefers_apart.then_some(pod));
        self.next = index + 1;
        true
    }
}
