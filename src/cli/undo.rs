use std::process::ExitCode;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Args;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::NOT_YET;
use super::clusters::PoolFlags;
use super::output::say;
use super::rehearsal::put;
use super::view::View;
use crate::api::{Template, duration, keys};
use crate::model::Kind;
use crate::plan::{Action, PoolPlan};

const POLL: Duration = Duration::from_millis(200);

#[derive(Debug, Args)]
pub struct Flags {
    /// The revision to return to, as `history` numbers them; 0 is the previous one
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    to_revision: u64,
    /// How long to wait for the controller to take the request
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = duration)]
    timeout: Duration,
    #[command(flatten)]
    pool: PoolFlags,
}

struct Destination {
    revision: u64,
    template: Template,
}

pub async fn run(flags: Flags) -> anyhow::Result<ExitCode> {
    let PoolFlags { pool: name, clusters } = flags.pool;
    let clusters = clusters.connect().await?;
    let request = |to: String| json!({"metadata": {"annotations": {keys::ROLLBACK_TO: to}}});
    let mut pool = clusters.pool(&name).await?;
    let mut view = View::new(&clusters);
    view.load(&[Kind::Set, Kind::Class]).await?;

    // The controller refuses only by an event, so its planner is asked first.
    let asked = if flags.to_revision == 0 { "previous".into() } else { flags.to_revision.to_string() };
    json_patch::merge(&mut pool, &request(asked));
    put(&mut view.caches, Kind::Deployment, &pool)?;
    let Some(Destination { revision, template }) = destination(&view.plan_of(&name)?)? else {
        say(&format!("{name} is already at revision {}.", flags.to_revision))?;
        return Ok(ExitCode::SUCCESS);
    };
    // By number: "previous" may mean another revision by the time the controller reads it.
    clusters.patch_pool(&name, request(revision.to_string())).await?;

    let began = Instant::now();
    while pool["metadata"]["annotations"].get(keys::ROLLBACK_TO).is_some() {
        if began.elapsed() > flags.timeout {
            say(&format!(
                "No controller has taken the request within {:?}. It stays on {name}, which will roll back to \
                 revision {revision} once one does.",
                flags.timeout
            ))?;
            return Ok(NOT_YET.into());
        }
        sleep(POLL).await;
        pool = clusters.pool(&name).await?;
    }
    ensure!(
        template.makes_same_machines(&pool["spec"]["template"].take().into()),
        "{name} does not have the template of revision {revision}: the controller refused, or something has \
         changed it again; see `kubectl describe machinedeployment {name}`"
    );
    let next = if pool["spec"]["paused"] == true { " It is paused: resume it to start." } else { "" };
    say(&format!("Rolling {name} back to revision {revision} (class {}).{next}", template.class_name()))?;
    Ok(ExitCode::SUCCESS)
}

/// Where the planner takes a pool that asks for a rollback. `None` if it is there already.
fn destination(plan: &PoolPlan) -> anyhow::Result<Option<Destination>> {
    for step in &plan.steps {
        let Action::Edit(_, edit) = &step.action else { continue };
        if !edit.annotations.contains_key(keys::ROLLBACK_TO) {
            continue;
        }
        let Some((_, template)) = &edit.template else {
            match step.notes.iter().find(|note| note.reason != "RollbackTemplateUnchanged") {
                Some(refusal) => bail!("{}", refusal.message),
                None => return Ok(None),
            }
        };
        let sets = plan.pool.groups.iter().map(|group| group.set);
        let same = sets.filter(|set| set.template().is_some_and(|it| it.makes_same_machines(template)));
        let revision = same.map(|set| set.revision).max();
        return Ok(revision.map(|revision| Destination { revision, template: template.clone() }));
    }
    match &plan.pool.checked {
        Some(Err(invalid)) => bail!("cannot roll back: {invalid}"),
        _ => bail!("cannot roll back a pool that is being deleted, or has sets yet to adopt"),
    }
}
