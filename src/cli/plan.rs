use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use serde::Serialize;
use serde_json::{Value, json};

use super::NOT_YET;
use super::clusters::{self, Clusters, PoolFlags};
use super::history::Change;
use super::manifest::{self, Manifest};
use super::output::{Format, Report};
use super::page::{BOLD, CYAN, GREEN, PLAIN, Page, RED, YELLOW, counted};
use super::rehearsal;
use super::status::Reason;
use super::view::View;
use crate::api::{Span, Template};
use crate::model::{Caches, Kind};
use crate::plan::{PoolPlan, Strategy, Traffic, Wait, Workloads, canary_limit, first_few};

const SHOWN_BLOCKERS: usize = 20;

#[derive(Debug, Args)]
pub struct Flags {
    /// As if the template named this MachineClass
    #[arg(long, value_name = "NAME", conflicts_with = "filename", value_parser = clusters::name)]
    class: Option<String>,
    /// As if this YAML or JSON file were applied; `-` is standard input
    #[arg(long, short, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// Print for a script
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    pool: PoolFlags,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Preview {
    namespace: String,
    name: String,
    exists: bool,
    rolls: bool,
    changes: Vec<Change>,
    /// Now, without those being deleted.
    machines: usize,
    /// Absent if the spec or the policy is invalid.
    #[serde(flatten)]
    course: Option<Course>,
    /// What its policy would have it wait for. None is a blocker.
    holds: Vec<Reason>,
    blockers: Vec<Reason>,
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Course {
    replicas: usize,
    /// The machines that would go for being outdated.
    replaced: usize,
    waves: usize,
    most_machines: usize,
    fewest_available: usize,
    /// `None` if they cannot be read.
    pods: Option<usize>,
    canary: Option<Canary>,
    /// The old sets of which every machine is broken.
    forced: Vec<String>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
struct Canary {
    machines: usize,
    soak_time: Option<Span>,
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let PoolFlags { pool: name, clusters: cluster_flags } = flags.pool;
    let chosen = cluster_flags.namespace();
    let read = |path: &PathBuf| {
        let file = Manifest::read(path).and_then(|file| match file.has_policies_and_no_pool() {
            true => Ok((None, file)),
            false => Ok((Some(file.pool(&name, chosen)?.clone()), file)),
        });
        file.with_context(|| path.display().to_string())
    };
    let file = flags.filename.as_ref().map(read).transpose()?;
    let given = file.as_ref().and_then(|(pool, _)| pool.as_ref());
    let mut clusters = cluster_flags.connect().await?;
    if let Some(namespace) = given.and_then(manifest::namespace_of) {
        clusters.namespace = clusters::name(namespace).context("metadata.namespace")?;
    }
    let Clusters { namespace, .. } = &clusters;

    let live =
        if given.is_some() { clusters.find_pool(&name).await? } else { Some(clusters.pool(&name).await?) };
    let sets = clusters.list(Kind::Set).await?;
    let mut view = View::new(&clusters);
    view.load_all(&[Kind::Node, Kind::Pod, Kind::Budget]).await?;
    view.load_policies().await?;
    let mut preview = Preview {
        namespace: namespace.clone(),
        exists: live.is_some(),
        notes: view.note.clone().into_iter().chain(view.policy_note().map(String::from)).collect(),
        ..Preview::default()
    };

    let mut pool = live.clone().unwrap_or_default();
    if live.is_none() {
        rehearsal::admit(&mut pool, &name, namespace);
    }
    if let Some(class) = flags.class {
        json_patch::merge(&mut pool, &json!({"spec": {"template": {"spec": {"class": {"name": class}}}}}));
    }
    if let Some((_, file)) = &file {
        for kind in [Kind::Class, Kind::Policy] {
            for object in file.all(&kind.resource().kind, Some(namespace)) {
                rehearsal::put(&mut view.caches, kind, object)?;
            }
        }
    }
    if let Some(given) = given {
        manifest::apply(&mut pool, given);
        if let unknown @ [_, ..] = &manifest::unknown_fields(given)[..] {
            preview.notes.push(format!("Check the spelling of unknown fields: {}.", first_few(unknown, 5)));
        }
    }
    let template = |pool: &Value| Template::from(pool["spec"]["template"].clone());
    preview.changes =
        live.map(|live| Change::between(&template(&live), &template(&pool))).unwrap_or_default();

    let holds = rehearsal::lift_holds(&mut view, &name, &mut pool)?;
    rehearsal::open_rollout(&mut view, &name, pool, sets)?;
    preview.read(&view.plan_of(&name)?, &view.caches, &holds);
    preview.print(flags.output)?;
    Ok(if preview.blockers.is_empty() { ExitCode::SUCCESS } else { NOT_YET.into() })
}

impl Preview {
    fn read(&mut self, plan: &PoolPlan, caches: &Caches, holds: &[Wait]) {
        let PoolPlan { pool, waits, record, .. } = plan;
        self.name = pool.owner().map(|owner| owner.meta.name.clone()).unwrap_or_default();
        self.machines = pool.members().filter(|member| !member.is_leaving()).count();
        if let Some(Err(invalid)) = &pool.checked {
            self.blockers.push(invalid.into());
        }
        if let Some(cause) = pool.policy.error.clone() {
            return self.blockers.push(Reason::from(&Wait::BadPolicy { cause }));
        }
        let Some(goal) = pool.goal() else { return };
        if pool.deployment.is_some_and(|deployment| deployment.meta.is_deleting()) {
            return self.notes.push("The pool is being deleted.".into());
        }
        let old = pool
            .members()
            .filter(|member| pool.policy.rules.rolling && !member.is_new() && !member.is_leaving());
        let replaced = old.clone().count();
        self.rolls = replaced > 0;

        let class = goal.template.class_name();
        let (blocking, deliberate): (Vec<_>, Vec<_>) =
            holds.iter().partition(|hold| hold.needs_attention() || matches!(hold, Wait::Paused { .. }));
        self.holds = deliberate.into_iter().map(Reason::from).collect();
        // The controller says so only once a machine has tried to start.
        let missing = (!caches.has_class(class)).then(|| Wait::ClassMissing { class: class.into() });
        let known: Vec<_> = blocking.into_iter().chain(&missing).collect();
        let others = waits.iter().filter(|wait| wait.needs_attention() && !known.contains(wait));
        self.blockers.extend(known.iter().copied().chain(others).map(Reason::from));

        let traffic = Traffic::default();
        let are_known = caches.nodes.is_live() && caches.pods.is_live();
        let workloads = are_known.then(|| Workloads::new(caches, &traffic, jiff::Timestamp::now()));
        let recreates = goal.strategy == Strategy::Recreate;
        let canary = canary_limit(pool, goal, record.as_ref())
            .map(|machines| Canary { machines, soak_time: pool.policy.rules.soak_time });
        let after_canary = canary.map_or(0, |canary| replaced.min(goal.replicas - canary.machines));
        let is_forced = |set: &&String| {
            record.as_ref().is_some_and(|it| it.broken_since.contains_key(*set) || it.forced.contains(*set))
        };
        let sets = pool.others().filter(|group| !group.members.is_empty()).map(|group| &group.set.meta.name);
        let forced: Vec<_> = sets.filter(is_forced).cloned().collect();
        let serving = pool.members().filter(|member| member.serves && !member.is_leaving()).count();
        self.course = Some(Course {
            replicas: goal.replicas,
            replaced,
            // Old machines above replicas go at once, with the first wave.
            waves: match recreates || goal.replicas == 0 {
                true => replaced.min(1),
                false => {
                    (replaced.min(goal.replicas) - after_canary).div_ceil(goal.wave())
                        + after_canary.div_ceil(goal.wave())
                }
            },
            most_machines: goal.ceiling().max(self.machines),
            fewest_available: if recreates { 0 } else { goal.floor().min(serving) },
            pods: workloads.map(|workloads| old.flat_map(|member| workloads.residents(member)).count()),
            canary,
            forced,
        });
    }
}

impl Report for Preview {
    fn draw(&self, page: &mut Page) {
        let verdict = match &self.course {
            None => (RED, "cannot roll.".into()),
            Some(course) if !self.exists => {
                (CYAN, format!("would be created with {}.", counted(course.replicas, "machine")))
            }
            Some(Course { replaced, waves, .. }) if self.rolls => (
                CYAN,
                format!("would roll: {} in {}.", counted(*replaced, "machine"), counted(*waves, "wave")),
            ),
            Some(_) => (GREEN, "would not roll.".into()),
        };
        page.line([(BOLD, format!("{} ", self.name)), verdict]);
        Change::draw(&self.changes, page);
        if let Some(Course { replicas, most_machines, fewest_available, pods, canary, ref forced, .. }) =
            self.course
        {
            if self.exists && replicas != self.machines {
                page.paragraph(
                    "size",
                    PLAIN,
                    &format!("from {} to {}", self.machines, counted(replicas, "machine")),
                );
            }
            if self.rolls {
                let most = counted(most_machines, "machine");
                page.paragraph(
                    "limits",
                    PLAIN,
                    &format!("at most {most}, at least {fewest_available} available"),
                );
                page.paragraph(
                    "pods",
                    PLAIN,
                    &pods.map_or("not known".into(), |pods| format!("{pods} would move")),
                );
            }
            if let Some(Canary { machines, soak_time }) = canary {
                let soak = soak_time.map(|time| format!(", then a soak of {time}")).unwrap_or_default();
                page.paragraph("canary", PLAIN, &format!("{} first{soak}", counted(machines, "machine")));
            }
            for set in forced {
                let text = format!(
                    "Every machine of set {set} is broken, so maxUnavailable, order, windows and gates do not hold it."
                );
                page.paragraph("forced", YELLOW, &text);
            }
        }
        self.holds.iter().for_each(|hold| page.paragraph("held", YELLOW, &hold.message));
        for blocker in self.blockers.iter().take(SHOWN_BLOCKERS) {
            page.paragraph("blocker", RED, &blocker.message);
        }
        if let more @ 1.. = self.blockers.len().saturating_sub(SHOWN_BLOCKERS) {
            page.paragraph("blocker", RED, &format!("And {more} more, which -o yaml lists."));
        }
        self.notes.iter().for_each(|note| page.paragraph("note", YELLOW, note));
    }
}
