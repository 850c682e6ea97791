use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::clusters::PoolFlags;
use super::output::{Report, ReportFlags};
use super::page::{BOLD, DIM, GREEN, PLAIN, Page, counted};
use super::view::{MACHINE_KINDS, View};
use crate::api::{Template, keys};
use crate::model::Set;
use crate::plan::{Group, Pool};

#[derive(Serialize)]
struct History {
    /// Oldest first.
    revisions: Vec<Revision>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Revision {
    revision: u64,
    /// Its set has been returned to, and has this number now.
    renumbered: Option<u64>,
    current: bool,
    set: String,
    class: String,
    class_exists: bool,
    /// Of the set.
    created: Timestamp,
    machines: usize,
    change_cause: Option<String>,
    /// From the revision before it in the list.
    changes: Vec<Change>,
}

/// One field of a template. `null` stands for absent.
#[derive(Serialize)]
pub struct Change {
    field: String,
    from: Value,
    to: Value,
}

pub async fn run(flags: ReportFlags) -> anyhow::Result<()> {
    let PoolFlags { pool: name, clusters } = flags.pool;
    let clusters = clusters.connect().await?;
    clusters.pool(&name).await?;
    let mut view = View::new(&clusters);
    view.load(&MACHINE_KINDS).await?;
    History::of(&view.plan_of(&name)?.pool, |class| view.caches.has_class(class)).print(flags.output)
}

impl History {
    fn of(pool: &Pool, has_class: impl Fn(&str) -> bool) -> Self {
        let mut numbered: Vec<_> = pool
            .groups
            .iter()
            .flat_map(|group| numbers(group.set).map(move |number| (number, group)))
            .collect();
        numbered.sort_by_key(|(number, _)| *number);
        let mut before = None;
        let revisions = numbered.into_iter().map(|(revision, Group { set, members, .. })| {
            let is_latest = revision == set.revision;
            let templates = std::mem::replace(&mut before, set.template()).zip(set.template());
            Revision {
                revision,
                renumbered: (!is_latest).then_some(set.revision),
                current: is_latest && pool.is_current(set),
                set: set.meta.name.clone(),
                class: set.class_name().into(),
                class_exists: has_class(set.class_name()),
                created: set.meta.created,
                machines: if is_latest { members.len() } else { 0 },
                change_cause: set.meta.annotation(keys::CHANGE_CAUSE).map(String::from),
                changes: templates.map(|(before, after)| Change::between(before, after)).unwrap_or_default(),
            }
        });
        Self { revisions: revisions.collect() }
    }
}

/// Every revision that a set has been.
fn numbers(set: &Set) -> impl Iterator<Item = u64> {
    let earlier = set.meta.annotation(keys::REVISION_HISTORY).unwrap_or_default().split(',');
    BTreeSet::from_iter(earlier.flat_map(str::parse).chain([set.revision])).into_iter()
}

impl Report for History {
    fn draw(&self, page: &mut Page) {
        if self.revisions.is_empty() {
            page.line([(PLAIN, "The pool has no revision yet.".into())]);
        }
        for it in &self.revisions {
            let standing = match it.renumbered {
                Some(number) => (DIM, format!("  now revision {number}")),
                None if it.current => (GREEN, format!("  current, {}", counted(it.machines, "machine"))),
                None => (PLAIN, format!("  {}", counted(it.machines, "machine"))),
            };
            page.line([(BOLD, format!("Revision {}", it.revision)), standing]);
            if it.renumbered.is_none() {
                let gone = if it.class_exists { "" } else { " (gone)" };
                page.paragraph(
                    "set",
                    PLAIN,
                    &format!("{}, class {}{gone}, created {}", it.set, it.class, it.created),
                );
            }
            it.change_cause.iter().for_each(|cause| page.paragraph("cause", PLAIN, cause));
            Change::draw(&it.changes, page);
        }
    }
}

impl Change {
    pub fn between(before: &Template, after: &Template) -> Vec<Self> {
        fn walk(path: &str, from: &Value, to: &Value) -> Vec<Change> {
            if from == to {
                return Vec::new();
            }
            if [from, to].iter().any(|side| !side.is_object() && !side.is_null()) {
                return vec![Change { field: path[1..].into(), from: from.clone(), to: to.clone() }];
            }
            let fields: BTreeSet<_> =
                [from, to].into_iter().flat_map(Value::as_object).flat_map(|it| it.keys()).collect();
            fields
                .into_iter()
                .flat_map(|field| walk(&format!("{path}.{field}"), &from[field], &to[field]))
                .collect()
        }
        walk("", &json!(before.with_hash(None)), &json!(after.with_hash(None)))
    }

    pub fn draw(changes: &[Self], page: &mut Page) {
        let show = |value: &Value| match value {
            Value::Null => "(none)".into(),
            Value::String(text) if !text.is_empty() => text.clone(),
            other => other.to_string(),
        };
        for Self { field, from, to } in changes {
            page.paragraph("change", PLAIN, &format!("{field}: {} -> {}", show(from), show(to)));
        }
    }
}
