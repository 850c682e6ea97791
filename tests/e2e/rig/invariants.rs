//! What must hold for a pool whatever a test does to it.

use landfall::api::keys;
use serde_json::Value;

use super::{History, MACHINE, NODE, Object, POOL, State};

const OUR_MARKS: [&str; 4] =
    [keys::PREFER_NO_SCHEDULE, keys::FENCE, keys::SCALE_DOWN_DISABLED, keys::SCALE_DOWN_DISABLED_BY_US];

/// A pool's limits in machines, worked out here again so that a fault in the controller's sums shows.
#[derive(Clone, Copy)]
struct Limits {
    replicas: usize,
    surge: usize,
    unavailable: usize,
}

impl Limits {
    fn of(pool: &Value) -> Self {
        let replicas = pool["spec"]["replicas"].as_u64().unwrap_or_default() as usize;
        let limits = &pool["spec"]["strategy"]["rollingUpdate"];
        let hundredths = |limit: &Value| match limit.as_str() {
            Some(percentage) => replicas * percentage.trim_end_matches('%').parse::<usize>().unwrap(),
            None => limit.as_u64().unwrap() as usize * 100,
        };
        let (surge, unavailable) = (&limits["maxSurge"], &limits["maxUnavailable"]);
        let (surge, unavailable) = match (hundredths(surge).div_ceil(100), hundredths(unavailable) / 100) {
            (0, 0) if surge == 0 && unavailable == 0 => (1, 0),
            (0, 0) => (0, 1),
            limits => limits,
        };
        Self { replicas, surge, unavailable }
    }
}

/// No machine is made above replicas + surge, and no healthy one retired below replicas - maxUnavailable.
/// The controller may not yet have seen an edit, so the loosest limits up to that moment count.
pub fn assert_within_limits(history: &History, pool: &str) {
    let bounds = |pool: &Object| {
        let Limits { replicas, surge, unavailable } = Limits::of(pool);
        (replicas.saturating_sub(unavailable), replicas + surge)
    };
    let (mut floor, mut ceiling) = bounds(history.start.get(POOL, pool).expect("no such pool"));
    history.replay(|change, state| {
        if change.kind == POOL && change.object.name() == pool {
            let (low, high) = bounds(&change.object);
            (floor, ceiling) = (floor.min(low), ceiling.max(high));
        }
        if change.kind != MACHINE || change.object.label("name") != Some(pool) {
            return;
        }
        let machines = state.machines_of(pool);
        if change.creates(MACHINE) {
            assert!(machines.len() <= ceiling, "{pool} went above {ceiling} machines\n{state}");
        }
        if change.retires() && change.before.as_ref().is_some_and(Object::is_available) {
            let available = machines.iter().filter(|machine| machine.is_available()).count();
            assert!(available >= floor, "{pool} went below {floor} available machines\n{state}");
        }
    });
}

/// Whether the pool's nodes have each mark that they had at `start`, and none of landfall's besides.
pub fn marks_are_restored(start: &State, now: &State, pool: &str) -> bool {
    now.machines_of(pool).iter().filter_map(|machine| now.get(NODE, machine.name())).all(|node| {
        let (had, has) = (start.get(NODE, node.name()).map(Object::marks).unwrap_or_default(), node.marks());
        had.iter().all(|mark| has.contains(mark))
            && OUR_MARKS.iter().all(|mark| had.contains(mark) || !has.contains(mark))
    })
}
