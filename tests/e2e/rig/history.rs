//! Every change that the watches saw, in the order in which the API server made them.

use super::{Kind, MACHINE, Object, POD, State};

#[derive(Clone)]
pub struct Change {
    pub kind: Kind<'static>,
    /// After the change, or as it last was.
    pub object: Object,
    pub removed: bool,
    /// Absent if the change made the object.
    pub before: Option<Object>,
}

impl Change {
    /// Whether this change made `holds` true of an object of the kind.
    pub fn makes(&self, kind: Kind, holds: impl Fn(&Object) -> bool) -> bool {
        self.kind == kind && !self.removed && holds(&self.object) && !self.before.as_ref().is_some_and(holds)
    }

    pub fn creates(&self, kind: Kind) -> bool {
        self.makes(kind, |_| true)
    }

    /// The first sign that an object goes: its deletion timestamp, or its removal without one.
    pub fn deletes(&self, kind: Kind) -> bool {
        let goes = self.removed || self.object.is_deleting();
        self.kind == kind && goes && !self.before.as_ref().is_some_and(Object::is_deleting)
    }

    pub fn evicts(&self) -> bool {
        self.deletes(POD) && !self.object.node().is_empty()
    }

    pub fn retires(&self) -> bool {
        self.deletes(MACHINE)
    }

    /// Whether a pod got its node.
    pub fn lands(&self) -> bool {
        self.makes(POD, |pod| !pod.node().is_empty())
    }
}

/// Changes in two separate clusters have no order between them.
pub struct History {
    pub(super) start: State,
    pub(super) changes: Vec<Change>,
}

impl History {
    /// Visits each change with the state that it left.
    pub fn replay(&self, mut visit: impl FnMut(&Change, &State)) {
        let mut state = self.start.clone();
        for change in &self.changes {
            state.apply(change);
            visit(change, &state);
        }
    }

    /// The objects of the matching changes.
    pub fn all(&self, matches: impl Fn(&Change) -> bool) -> Vec<&Object> {
        self.changes.iter().filter(|change| matches(change)).map(|change| &change.object).collect()
    }

    pub fn count(&self, matches: impl Fn(&Change) -> bool) -> usize {
        self.all(matches).len()
    }

    /// The state just before the first matching change, which must exist.
    #[track_caller]
    pub fn before_first(&self, matches: impl Fn(&Change) -> bool) -> State {
        let position = self.changes.iter().position(matches).expect("no such change was seen");
        let mut state = self.start.clone();
        for change in &self.changes[..position] {
            state.apply(change);
        }
        state
    }

    /// The highest that a figure has been.
    pub fn peak(&self, measure: impl Fn(&State) -> usize) -> usize {
        let mut peak = measure(&self.start);
        self.replay(|_, state| peak = peak.max(measure(state)));
        peak
    }

    #[track_caller]
    pub fn assert_always(&self, what: &str, holds: impl Fn(&State) -> bool) {
        assert!(holds(&self.start), "not so at the start: {what}\n{}", self.start);
        self.replay(|_, state| assert!(holds(state), "not always so: {what}\n{state}"));
    }
}
