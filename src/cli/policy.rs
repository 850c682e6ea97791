//! `policy`: the rules that a pool has, and where each comes from.

use std::collections::BTreeMap;

use anyhow::bail;
use serde::Serialize;
use serde_json::{Value, json};

use super::clusters::PoolFlags;
use super::output::{Report, ReportFlags};
use super::page::{BOLD, DIM, PLAIN, Page, YELLOW, counted};
use super::view::View;
use super::{rehearsal, restart};
use crate::api;
use crate::model::Kind;
use crate::plan::{Effective, Goal, Pool, Strategy};

/// A longer value does not push the other rows' sources to the right.
const WIDEST_VALUE: usize = 24;

#[derive(Serialize)]
struct Explanation {
    namespace: String,
    name: String,
    fields: BTreeMap<String, Setting>,
    /// In machines. Absent if the pool has no rolling update.
    limits: Option<Limits>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Setting {
    /// Null if it is not set, or only another process knows it.
    value: Value,
    source: String,
}

#[derive(Serialize)]
struct Limits {
    replicas: usize,
    surge: usize,
    unavailable: usize,
}

pub async fn run(
    ReportFlags { output, pool: PoolFlags { pool: name, clusters } }: ReportFlags,
) -> anyhow::Result<()> {
    let clusters = clusters.connect().await?;
    let mut object = clusters.pool(&name).await?;
    let mut view = View::new(&clusters);
    view.load_all(&[Kind::Node]).await?;
    view.load_policies().await?;
    // The planner slows a control-plane pool only once it has something to roll.
    json_patch::merge(&mut object, &restart::patch());
    rehearsal::put(&mut view.caches, Kind::Deployment, &object)?;
    let pool = view.plan_of(&name)?.pool;
    if let Some(cause) = &pool.policy.error {
        bail!("{name} has no valid policy, and does not roll: {cause}");
    }

    let Value::Object(rules) = json!(pool.policy.rules) else { bail!("the rules have no fields") };
    let fields = rules.into_iter().map(|(field, value)| {
        let setting = Setting::of(&field, value, &pool.policy, &object["spec"]);
        (field, setting)
    });
    let goal = pool.goal().filter(|goal| goal.strategy != Strategy::Recreate);
    let mut notes = Vec::from_iter(view.policy_note().map(String::from));
    notes.extend(caveat(&pool, view.caches.nodes.is_live()));
    Explanation {
        namespace: clusters.namespace.clone(),
        name: name.clone(),
        fields: fields.collect(),
        limits: goal.map(|&Goal { replicas, surge, unavailable, .. }| Limits {
            replicas,
            surge,
            unavailable,
        }),
        notes,
    }
    .print(output)
}

impl Setting {
    fn of(field: &str, value: Value, policy: &Effective, spec: &Value) -> Self {
        let is_in_place = spec["strategy"]["type"] == api::Strategy::IN_PLACE;
        let own = match field {
            "maxSurge" | "maxUnavailable" if is_in_place => &spec["strategy"]["inPlaceUpdate"][field],
            "maxSurge" | "maxUnavailable" => &spec["strategy"]["rollingUpdate"][field],
            "drainTimeout" => &spec["template"]["spec"][field],
            _ => &Value::Null,
        };
        if !own.is_null() {
            return Self { value: own.clone(), source: "the deployment's spec".into() };
        }
        if is_in_place && field == "maxSurge" {
            return Self { value: 0.into(), source: "default".into() };
        }
        if let Some(source) = policy.sources.get(field) {
            return Self { value, source: source.to_string() };
        }
        let (value, source) = match field {
            "maxUnavailable" if is_in_place => ("10%".into(), "default"),
            "steering" => (Value::Null, "the controller's --steering"),
            "moveAhead" => (Value::Null, "the controller's --move-ahead"),
            "unreachableTimeout" => (value, "the provider's --unreachable-timeout"),
            "volumeDetachTimeout" => (value, "the provider's --volume-detach-timeout"),
            "nodeConditions" => (value, "default: the template's nodeConditions"),
            "failureBudget" => (value, "default: 10%, and at least 3"),
            _ => (value, "default"),
        };
        Self { value, source: source.into() }
    }

    fn text(&self) -> String {
        match &self.value {
            Value::Null => "-".into(),
            Value::String(text) => text.clone(),
            other => other.to_string(),
        }
    }
}

/// Why maxSurge and maxUnavailable may not mean what they say.
fn caveat(pool: &Pool, knows_nodes: bool) -> Option<String> {
    match Goal::of_deployment(pool.deployment?, &pool.policy) {
        Err(invalid) => Some(format!("The pool cannot roll: {invalid}.")),
        Ok(asked) if asked.strategy == Strategy::Recreate => {
            Some("Its strategy is Recreate, so maxSurge and maxUnavailable have no effect.".into())
        }
        Ok(asked) if pool.goal().is_some_and(|goal| goal.wave() < asked.wave()) => {
            Some("It has control-plane or etcd nodes, so it rolls one machine at a time.".into())
        }
        Ok(asked) if asked.wave() > 1 && !knows_nodes => Some(
            "Its nodes cannot be read. If they are control-plane or etcd nodes, it rolls one machine at a time."
                .into(),
        ),
        Ok(_) => None,
    }
}

impl Report for Explanation {
    fn draw(&self, page: &mut Page) {
        let limits = self.limits.as_ref().map(|Limits { replicas, surge, unavailable }| {
            format!("  {}, surge {surge}, {unavailable} unavailable", counted(*replicas, "machine"))
        });
        page.line([(BOLD, self.name.clone()), (PLAIN, limits.unwrap_or_default())]);
        let names = self.fields.keys().map(String::len).max().unwrap_or(0);
        let widths = self.fields.values().map(|setting| setting.text().len());
        let values = widths.filter(|width| *width <= WIDEST_VALUE).max().unwrap_or(0);
        for (field, setting) in &self.fields {
            let row = format!("  {field:names$}  {:values$}  ", setting.text());
            page.line([(PLAIN, row), (DIM, setting.source.clone())]);
        }
        self.notes.iter().for_each(|note| page.paragraph("note", YELLOW, note));
    }
}
