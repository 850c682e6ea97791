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
use crate::api::Template;
use crate::model::{Caches, Kind};
use crate::plan::{PoolPlan, Strategy, Traffic, Wait, Workloads, first_few};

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
    /// Absent if the spec is invalid.
    #[serde(flatten)]
    course: Option<Course>,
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
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let PoolFlags { pool: name, clusters: cluster_flags } = flags.pool;
    let chosen = cluster_flags.namespace();
    let read = |path: &PathBuf| {
        let file = Manifest::read(path).and_then(|file| Ok((file.pool(&name, chosen)?.clone(), file)));
        file.with_context(|| path.display().to_string())
    };
    let file = flags.filename.as_ref().map(read).transpose()?;
    let mut clusters = cluster_flags.connect().await?;
    if let Some(namespace) = file.as_ref().and_then(|(pool, _)| manifest::namespace_of(pool)) {
        clusters.namespace = clusters::name(namespace).context("metadata.namespace")?;
    }
    let Clusters { namespace, .. } = &clusters;

    let live =
        if file.is_some() { clusters.find_pool(&name).await? } else { Some(clusters.pool(&name).await?) };
    let sets = clusters.list(Kind::Set).await?;
    let mut view = View::new(&clusters);
    view.load_all(&[Kind::Node, Kind::Pod, Kind::Budget]).await?;
    let mut preview = Preview {
        namespace: namespace.clone(),
        exists: live.is_some(),
        notes: view.note.clone().into_iter().collect(),
        ..Preview::default()
    };

    let mut pool = live.clone().unwrap_or_default();
    if live.is_none() {
        rehearsal::admit(&mut pool, &name, namespace);
    }
    if let Some(class) = flags.class {
        json_patch::merge(&mut pool, &json!({"spec": {"template": {"spec": {"class": {"name": class}}}}}));
    }
    if let Some((given, file)) = &file {
        manifest::apply(&mut pool, given);
        for class in file.all("MachineClass", Some(namespace)) {
            rehearsal::put(&mut view.caches, Kind::Class, class)?;
        }
        if let unknown @ [_, ..] = &manifest::unknown_fields(given)[..] {
            preview.notes.push(format!("Check the spelling of unknown fields: {}.", first_few(unknown, 5)));
        }
    }
    let template = |pool: &Value| Template::from(pool["spec"]["template"].clone());
    preview.changes =
        live.map(|live| Change::between(&template(&live), &template(&pool))).unwrap_or_default();
    // A paused pool plans nothing, and the question is what happens once it goes on.
    let is_paused = pool["spec"]["paused"] == true;
    if is_paused {
        pool["spec"]["paused"] = false.into();
    }

    rehearsal::open_rollout(&mut view, &name, pool, sets)?;
    preview.read(&view.plan_of(&name)?, &view.caches, is_paused);
    preview.print(flags.output)?;
    Ok(if preview.blockers.is_empty() { ExitCode::SUCCESS } else { NOT_YET.into() })
}

impl Preview {
    fn read(&mut self, PoolPlan { pool, waits, .. }: &PoolPlan, caches: &Caches, is_paused: bool) {
        self.name = pool.owner().map(|owner| owner.meta.name.clone()).unwrap_or_default();
        self.machines = pool.members().filter(|member| !member.is_leaving()).count();
        if let Some(Err(invalid)) = &pool.checked {
            self.blockers.push(invalid.into());
        }
        let Some(goal) = pool.goal() else { return };
        if pool.deployment.is_some_and(|deployment| deployment.meta.is_deleting()) {
            return self.notes.push("The pool is being deleted.".into());
        }
        let old = pool.others().flat_map(|group| &group.members).filter(|member| !member.is_leaving());
        let replaced = old.clone().count();
        self.rolls = replaced > 0;

        let class = goal.template.class_name();
        let paused = (is_paused && self.rolls).then_some(Wait::Paused { tainted: 0 });
        // The controller says so only once a machine has tried to start.
        let missing = (!caches.has_class(class)).then(|| Wait::ClassMissing { class: class.into() });
        let others = waits.iter().filter(|wait| wait.needs_attention() && Some(*wait) != missing.as_ref());
        self.blockers.extend(paused.iter().chain(&missing).chain(others).map(Reason::from));

        let traffic = Traffic::default();
        let are_known = caches.nodes.is_live() && caches.pods.is_live();
        let workloads = are_known.then(|| Workloads::new(caches, &traffic, jiff::Timestamp::now()));
        let recreates = goal.strategy == Strategy::Recreate;
        self.course = Some(Course {
            replicas: goal.replicas,
            replaced,
            // Old machines above replicas go at once, with the first wave.
            waves: match recreates || goal.replicas == 0 {
                true => replaced.min(1),
                false => replaced.min(goal.replicas).div_ceil(goal.wave()),
            },
            most_machines: goal.ceiling().max(self.machines),
            fewest_available: if recreates { 0 } else { goal.floor().min(self.machines) },
            pods: workloads.map(|workloads| old.flat_map(|member| workloads.residents(member)).count()),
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
        if let Some(Course { replicas, most_machines, fewest_available, pods, .. }) = self.course {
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
        }
        for blocker in self.blockers.iter().take(SHOWN_BLOCKERS) {
            page.paragraph("blocker", RED, &blocker.message);
        }
        if let more @ 1.. = self.blockers.len().saturating_sub(SHOWN_BLOCKERS) {
            page.paragraph("blocker", RED, &format!("And {more} more, which -o yaml lists."));
        }
        self.notes.iter().for_each(|note| page.paragraph("note", YELLOW, note));
    }
}
