//! Following evicted pods to their replacements. Kubernetes does not link the two, so each new pod of an
//! owner is taken as the replacement of its longest missing one.
//!
//! Only the counts are stored in the cluster. Losing the rest is safe: deletions stop waiting for moves,
//! and the provider drains.

use std::collections::{BTreeMap, BTreeSet};

use ahash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use super::{Member, PoolPlan};
use crate::model::{Counts, Pod, Record, Stage};

/// How long a move may take and still count as progress.
pub const PATIENCE: SignedDuration = SignedDuration::from_mins(2);
/// How far one watch, or the scheduler, may be behind another.
const WATCH_SKEW: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, Default)]
pub struct Traffic {
    /// By the pool's UID.
    flows: BTreeMap<String, Flow>,
    /// What each pool has counted since this process began.
    totals: BTreeMap<String, Counts>,
    /// How often each pod that landed on an old node, of any pool, has been moved.
    hops: HashMap<String, u32>,
    /// The pool of each node that a rollout leaves.
    outdated_nodes: HashMap<String, String>,
    /// By owner, the pools that have lost a pod of its. No other need hear of its pods.
    followers: HashMap<String, BTreeSet<String>>,
}

/// The pods of one rollout.
#[derive(Debug, Default)]
struct Flow {
    revision: u64,
    counts: Counts,
    has_new_nodes: bool,
    /// A pod landed on an old node although new ones were up.
    missed_new_nodes: bool,
    /// By owner, oldest first.
    moves: BTreeMap<String, Vec<Move>>,
    /// The last evicted pod of each owner, and when.
    lately_evicted: HashMap<String, (Pod, Timestamp)>,
    last_eviction: Option<Timestamp>,
    /// The pods that landfall itself has asked to evict, until their eviction shows.
    asked: HashMap<String, Move>,
    /// The owners of those that it has evicted.
    moved_ahead: HashSet<String>,
    /// The owners that have had a ready pod evicted.
    were_ready: HashSet<String>,
    watched_since: Option<Timestamp>,
    /// The owners whose pods are no longer moved ahead.
    bounced: HashSet<String>,
}

/// A pod that has been evicted, until its replacement is ready.
#[derive(Debug)]
pub struct Move {
    pub pod: Pod,
    pub since: Timestamp,
    pub has_landed: bool,
    pub is_stranded: bool,
    replacement: Option<String>,
    pub was_asked: bool,
    hops: u32,
}

impl Move {
    fn new(pod: &Pod, since: Timestamp, was_asked: bool, hops: u32) -> Self {
        Self {
            pod: pod.clone(),
            since,
            has_landed: false,
            is_stranded: false,
            replacement: None,
            was_asked,
            hops,
        }
    }
}

/// What [`Traffic`] needs to know of one pool's plan.
pub struct Route {
    pool: String,
    record: Option<Record>,
    /// Those that have become outdated (true), or have stopped being so.
    nodes: Vec<(String, bool)>,
    has_new_nodes: bool,
}

impl Traffic {
    pub fn route(&self, PoolPlan { pool, record, .. }: &PoolPlan) -> Route {
        let flow = self
            .flows
            .get(pool.uid())
            .filter(|it| Some(it.revision) == record.as_ref().map(|it| it.revision));
        let members = pool.members().filter(|_| record.is_some());
        let news = |member: &Member| {
            let (node, is_outdated) = (member.machine.node_name()?, !member.is_new());
            let was_outdated =
                flow.is_some() && self.outdated_nodes.get(node).is_some_and(|it| it == pool.uid());
            (is_outdated != was_outdated).then(|| (node.into(), is_outdated))
        };
        Route {
            pool: pool.uid().into(),
            record: record.clone(),
            nodes: members.filter_map(news).collect(),
            has_new_nodes: pool.renewed_and_serving().next().is_some(),
        }
    }

    /// Learns which rollouts there are, and which nodes they leave.
    pub fn follow(&mut self, routes: Vec<Route>, sees_pods: bool, now: Timestamp) {
        let rollouts: HashSet<_> =
            routes.iter().filter_map(|route| Some((&route.pool, route.record.as_ref()?.revision))).collect();
        let ended: Vec<_> =
            self.flows.extract_if(.., |pool, flow| !rollouts.contains(&(pool, flow.revision))).collect();
        if !ended.is_empty() {
            self.outdated_nodes.retain(|_, pool| self.flows.contains_key(pool));
            self.followers.retain(|_, pools| pools.iter().any(|pool| self.flows.contains_key(pool)));
        }
        let mut totals = std::mem::take(&mut self.totals);
        for Route { pool, record, nodes, has_new_nodes } in routes {
            self.totals.extend(totals.remove_entry(&pool));
            let Some(Record { revision, counts, .. }) = record else { continue };
            // A node stays known after its machine has gone: the watch on pods may be behind.
            for (node, is_outdated) in nodes {
                _ = match is_outdated {
                    true => self.outdated_nodes.insert(node, pool.clone()),
                    false => self.outdated_nodes.remove(&node),
                };
            }
            let flow = self.flows.entry(pool).or_insert_with(|| Flow { revision, counts, ..Flow::default() });
            flow.has_new_nodes = has_new_nodes;
            flow.watched_since = sees_pods.then(|| flow.watched_since.unwrap_or(now));
            flow.age(now);
        }
        if self.flows.is_empty() {
            (self.hops, self.outdated_nodes, self.followers) = Default::default();
        }
    }

    /// For when pods are no longer watched, since no move would ever be seen to end.
    pub fn forget_moves(&mut self) {
        self.flows.values_mut().for_each(|flow| flow.moves.clear());
    }

    pub fn note_asked(&mut self, pool: &str, pod: Pod, now: Timestamp) {
        if let (Some(flow), Some(owner)) = (self.flows.get_mut(pool), &pod.shape.owner) {
            flow.asked.insert(pod.uid.to_string(), Move::new(&pod, now, true, 0));
            // The budget shows an eviction before the pod does.
            flow.lately_evicted.insert(owner.uid.clone(), (pod, now));
        }
    }

    pub fn pod_changed(&mut self, before: Option<&Pod>, after: Option<&Pod>, now: Timestamp) {
        // A list can show a StatefulSet's pod as replaced in one step.
        if let (Some(before), Some(after)) = (before, after)
            && before.uid != after.uid
        {
            self.pod_changed(Some(before), None, now);
            return self.pod_changed(None, Some(after), now);
        }
        let home = |pod: Option<&Pod>| self.outdated_nodes.get(pod?.node.as_deref()?);
        let is_eviction = before.zip(after).is_some_and(|(before, after)| after.evicted && !before.evicted);
        let (source, is_on_outdated) = (home(before).filter(|_| is_eviction), home(after).is_some());
        let owners = [before, after].map(|pod| Some(&pod?.shape.owner.as_ref()?.uid));
        if let (Some(pool), [Some(owner), _]) = (source, owners) {
            self.followers.entry(owner.clone()).or_default().insert(pool.clone());
        }
        let followers = owners.into_iter().filter_map(|owner| self.followers.get(owner?)).flatten();
        let mut is_unclaimed = before.is_none();
        for pool in BTreeSet::from_iter(followers.chain(source)) {
            let Some(flow) = self.flows.get_mut(pool) else { continue };
            let counted = flow.counts;
            match (before, after) {
                (Some(pod), _) if is_eviction => {
                    flow.end(pod);
                    if source == Some(pool) && pod.holds_drain() {
                        flow.depart(pod, &mut self.hops, now);
                    }
                }
                (_, Some(pod)) => {
                    let hops = flow.advance(pod, is_on_outdated, &mut is_unclaimed);
                    self.hops.extend(hops.map(|hops| (pod.uid.to_string(), hops)));
                }
                (Some(pod), None) => flow.end(pod),
                (None, None) => {}
            }
            if flow.counts != counted {
                self.totals.entry(pool.clone()).or_default().add_difference(flow.counts, counted);
            }
        }
    }

    pub fn totals(&self, pool: &str) -> Counts {
        self.totals.get(pool).copied().unwrap_or_default()
    }

    pub(super) fn counts(&self, pool: &str, revision: u64) -> Option<Counts> {
        self.flows.get(pool).filter(|flow| flow.revision == revision).map(|flow| flow.counts)
    }

    pub(super) fn moves(&self, pool: &str) -> impl Iterator<Item = &Move> + use<'_> {
        self.flows.get(pool).into_iter().flat_map(|flow| flow.moves.values().flatten())
    }

    pub(super) fn asked(&self, pool: &str) -> impl Iterator<Item = &Move> + use<'_> {
        self.flows.get(pool).into_iter().flat_map(|flow| flow.asked.values())
    }

    pub(super) fn moved_ahead(&self, pool: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.flows.get(pool).into_iter().flat_map(|flow| &flow.moved_ahead).map(String::as_str)
    }

    /// Whether a ready pod of this owner has been evicted.
    pub(super) fn was_ready(&self, pool: &str, owner: &str) -> bool {
        self.flows.get(pool).is_some_and(|flow| flow.were_ready.contains(owner))
    }

    /// Whether a pod's workload was seen ready, or the pod came while nobody was watching.
    pub(super) fn may_have_been_ready(&self, pool: &str, pod: &Pod) -> bool {
        self.flows.get(pool).is_none_or(|flow| {
            flow.watched_since.is_none_or(|since| pod.created <= since)
                || pod.shape.owner.as_ref().is_some_and(|owner| flow.were_ready.contains(&owner.uid))
        })
    }

    /// The pods, of all pools, that were evicted a moment ago and whose replacements are not ready.
    pub(super) fn just_left(&self, now: Timestamp) -> impl Iterator<Item = &Pod> {
        let moves = self.flows.values().flat_map(|flow| flow.moves.values().flatten());
        moves.filter(move |it| now.duration_since(it.since) < WATCH_SKEW).map(|it| &it.pod)
    }

    pub fn lately_evicted(&self, now: Timestamp) -> impl Iterator<Item = &Pod> {
        let all = self.flows.values().flat_map(|flow| flow.lately_evicted.values());
        all.filter(move |(_, time)| now.duration_since(*time) < PATIENCE).map(|(pod, _)| pod)
    }

    pub(super) fn last_eviction(&self, pool: &str) -> Option<Timestamp> {
        self.flows.get(pool)?.last_eviction
    }

    pub(super) fn has_bounced(&self, pool: &str, owner: &str) -> bool {
        self.flows.get(pool).is_some_and(|flow| flow.bounced.contains(owner))
    }

    pub(super) fn has_missed_new_nodes(&self, pool: &str) -> bool {
        self.flows.get(pool).is_some_and(|flow| flow.missed_new_nodes)
    }
}

impl Flow {
    fn depart(&mut self, pod: &Pod, hops: &mut HashMap<String, u32>, now: Timestamp) {
        let hops = hops.remove(&*pod.uid).unwrap_or(0) + 1;
        self.counts.evictions += 1;
        self.counts.moved_again += u64::from(hops == 2);
        self.last_eviction = Some(now);
        let was_asked = self.asked.remove(&*pod.uid).is_some();
        // The replacement of a released pod is there already.
        let Some(owner) = pod.shape.owner.as_ref().filter(|_| pod.released().is_none()) else { return };
        self.lately_evicted.insert(owner.uid.clone(), (pod.clone(), now));
        self.moved_ahead.extend(was_asked.then(|| owner.uid.clone()));
        self.were_ready.extend(pod.is_ready().then(|| owner.uid.clone()));
        self.moves.entry(owner.uid.clone()).or_default().push(Move::new(pod, now, was_asked, hops));
    }

    /// Returns how often the pod has moved if it has just landed on an old node.
    fn advance(&mut self, pod: &Pod, is_on_outdated: bool, is_unclaimed: &mut bool) -> Option<u32> {
        let owner = &pod.shape.owner.as_ref()?.uid;
        let moves = self.moves.get_mut(owner)?;
        if *is_unclaimed && let Some(open) = moves.iter_mut().find(|it| it.replacement.is_none()) {
            open.replacement = Some(pod.uid.to_string());
            *is_unclaimed = false;
        }
        let travelling = moves.iter_mut().find(|it| it.replacement.as_deref() == Some(&pod.uid))?;
        travelling.is_stranded = pod.is_stranded();
        let lands = pod.node.is_some() && !std::mem::replace(&mut travelling.has_landed, true);
        let hops = (lands && is_on_outdated).then_some(travelling.hops);
        if hops.is_some() {
            self.counts.landed_on_outdated += 1;
            self.missed_new_nodes |= self.has_new_nodes;
            self.bounced.extend(travelling.was_asked.then(|| owner.clone()));
        } else if lands {
            self.counts.landed_on_current += 1;
        }
        if matches!(pod.stage, Stage::Ready | Stage::Finished) {
            self.end(pod);
        }
        hops
    }

    /// Ends the move that `replacement` belongs to, if any.
    fn end(&mut self, replacement: &Pod) {
        if let Some(moves) = replacement.shape.owner.as_ref().and_then(|owner| self.moves.get_mut(&owner.uid))
        {
            moves.retain(|it| it.replacement.as_deref() != Some(&replacement.uid));
        }
    }

    fn age(&mut self, now: Timestamp) {
        self.moves.retain(|owner, moves| {
            let age = |it: &Move| now.duration_since(it.since);
            if moves.iter().any(|it| it.was_asked && it.is_stranded && age(it) >= WATCH_SKEW) {
                self.bounced.insert(owner.clone());
            }
            // A workload that was scaled down or deleted never sends a replacement.
            moves.retain(|it| it.replacement.is_some() || age(it) < PATIENCE);
            !moves.is_empty()
        });
        self.asked.retain(|_, asked| now.duration_since(asked.since) < WATCH_SKEW);
        self.lately_evicted.retain(|_, (_, time)| now.duration_since(*time) < PATIENCE);
    }
}
