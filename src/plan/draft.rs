//! One pool's plan while the rules work on it.

use std::collections::BTreeMap;

use ahash::{HashMap, HashSet};
use jiff::Timestamp;

use super::{Action, Edit, Member, Note, Step, Target, Wait};
use crate::model::{Kind, Order, Record, Set};

#[derive(Default)]
pub(super) struct Draft<'a> {
    pub steps: Vec<Step<'a>>,
    pub waits: Vec<Wait>,
    /// The rollout under way.
    pub record: Option<Record>,
    pub fence: bool,
    /// Pods are being moved or judged, so a change to one can call for a step at once.
    pub follows_pods: bool,
    /// This pass changes what the pool is, so its counts would mislead.
    pub unsettled: bool,
    pub collision_count: Option<i32>,
    pub deadline_runs: bool,
    /// When the passing of time alone calls for a step.
    pub wake_at: Option<Timestamp>,
    edits: BTreeMap<(Kind, &'a str), Change<'a>>,
    deleted: HashSet<&'a str>,
    selected: HashSet<&'a str>,
    replicas: HashMap<&'a str, usize>,
}

struct Change<'a> {
    target: Target<'a>,
    edit: Edit<'a>,
    notes: Vec<Note<'a>>,
}

impl<'a> Draft<'a> {
    pub fn new(record: Option<Record>) -> Self {
        Self { record, ..Self::default() }
    }

    pub fn push(&mut self, action: Action<'a>) {
        self.steps.push(action.into());
    }

    pub fn wake_by(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    pub fn creates_machines(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::CreateMachine(_)))
    }

    pub fn delete(&mut self, member: &Member<'a>) {
        if !member.machine.meta.is_deleting() && self.deleted.insert(member.name()) {
            self.push(Action::DeleteMachine(member.machine, member.set));
        }
    }

    /// Whether the machine is still there once this plan has been carried out.
    pub fn keeps(&self, member: &Member) -> bool {
        !member.is_leaving() && !self.deleted.contains(member.name())
    }

    pub fn select(&mut self, member: &Member<'a>, order: Order) {
        if let Some(node) = member.node {
            self.selected.insert(member.name());
            self.push(Action::Select(node, Box::new(order)));
        }
    }

    pub fn has_selected(&self, member: &Member) -> bool {
        self.selected.contains(member.name())
    }

    /// Whether its pods may still stay on it once this plan has been carried out.
    pub fn spares(&self, member: &Member) -> bool {
        self.keeps(member) && !member.is_selected() && !self.has_selected(member)
    }

    pub fn edit(&mut self, target: impl Into<Target<'a>>) -> &mut Edit<'a> {
        &mut self.change(target.into()).edit
    }

    /// Sends `note` once the edit of `target` has succeeded.
    pub fn note(&mut self, target: impl Into<Target<'a>>, note: Note<'a>) {
        self.change(target.into()).notes.push(note);
    }

    /// Changes the annotation if it differs. `None` removes it.
    pub fn annotate(&mut self, target: impl Into<Target<'a>>, key: &'a str, value: Option<&str>) {
        let target = target.into();
        if target.meta.annotation(key) != value {
            self.edit(target).annotations.insert(key, value.map(String::from));
        }
    }

    /// Likewise for a label.
    pub fn label(&mut self, target: impl Into<Target<'a>>, key: &str, value: Option<&str>) {
        let target = target.into();
        if target.meta.labels.get(key).map(String::as_str) != value {
            self.edit(target).labels.insert(key.into(), value.map(String::from));
        }
    }

    pub fn scale(&mut self, set: &'a Set, replicas: usize) {
        self.replicas.insert(&set.meta.name, replicas);
        self.edit(set).replicas = Some(replicas);
    }

    /// The set's `spec.replicas` once this plan has been carried out.
    pub fn replicas(&self, set: &Set) -> usize {
        self.replicas.get(set.meta.name.as_str()).copied().unwrap_or_else(|| set.replicas())
    }

    /// Every action so far. Edits are stood in for by empty ones, which are the same attempt.
    pub fn for_each_action(&self, mut visit: impl FnMut(&Action<'a>)) {
        self.edits.values().for_each(|change| visit(&Action::Edit(change.target, Box::default())));
        self.steps.iter().for_each(|step| visit(&step.action));
    }

    /// Edits come first, so that a set's size is written before its machines come and go.
    pub fn into_steps(self) -> Vec<Step<'a>> {
        let step =
            |Change { target, edit, notes }| Step { action: Action::Edit(target, Box::new(edit)), notes };
        self.edits.into_values().map(step).chain(self.steps).collect()
    }

    fn change(&mut self, target: Target<'a>) -> &mut Change<'a> {
        let blank = || Change { target, edit: Edit::default(), notes: Vec::new() };
        self.edits.entry((target.kind, &target.meta.name)).or_insert_with(blank)
    }
}
