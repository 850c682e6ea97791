//! Driving the engine against real clusters.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::stream::{AbortHandle, BoxStream, FuturesUnordered, SelectAll, StreamExt, abortable};
use jiff::Timestamp;
use kube::Api;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::lanes::Lanes;
use super::rhythm::Rhythm;
use crate::cluster::{self, Answer, Cluster, Verb, Write};
use crate::model::{
    Budget, Class, DaemonSet, Deployment, Kind, Machine, Node, Pod, Policy, Seen, Set, Update,
};
use crate::telemetry::{Vitals, events};

/// A write that has waited this long for its turn is planned anew: the pool may have been paused since.
const SHELF_LIFE: Duration = Duration::from_secs(10);

/// Never returns. Dropping it stops every write.
pub async fn run(vitals: &Vitals, control: &Cluster, target: Option<&Cluster>, namespace: &str) {
    let engine = || vitals.engine();
    let home = |kind: Kind| target.filter(|_| !kind.is_control()).unwrap_or(control);
    let mut watches = SelectAll::new();
    let mut handles: BTreeMap<Kind, AbortHandle> = BTreeMap::new();
    let (mut writes, mut notices) = (FuturesUnordered::new(), FuturesUnordered::new());
    let mut drops = FuturesUnordered::new();
    let mut lanes = Lanes::new();
    let mut rhythm = Rhythm::new();
    let mut timer = std::pin::pin!(sleep_until(Instant::now()));
    loop {
        let mut is_urgent = false;
        let wants_pass = tokio::select! {
            biased;
            () = &mut timer => {
                let (began, now) = (Instant::now(), Timestamp::now());
                let pass = engine().pass(now);
                vitals.note_pass(began.elapsed());
                rhythm.note_pass(began.elapsed());
                let idle = pass.wake_at.map_or(Duration::from_hours(24), |at| at.duration_since(now).try_into().unwrap_or_default());
                timer.as_mut().reset(rhythm.earliest().max(began + idle));
                if !pass.forgotten.is_empty() {
                    drops.push(spawn_blocking(|| drop(pass.forgotten)));
                } else if drops.is_empty() {
                    engine().tidy_up();
                }

                pass.stop.union(&pass.start).filter_map(|kind| handles.remove(kind)).for_each(|it| it.abort());
                for kind in pass.start {
                    let (watch, handle) = abortable(watch(kind, home(kind), namespace));
                    watches.push(watch);
                    handles.insert(kind, handle);
                }
                lanes.forget_empty();
                for (ticket, write) in pass.writes {
                    let sent = async move { (ticket, send(&write, home(write.kind), began + SHELF_LIFE).await) };
                    writes.push(lanes.queue(engine().lane_of(ticket), sent));
                }
                notices.extend(pass.notices.into_iter().map(|notice| events::send(control, notice)));
                false
            }
            Some((ticket, answer)) = writes.next() => {
                vitals.queue.retries.inc_by(u64::from(!matches!(answer, Some(Answer::Done { .. }))));
                match answer {
                    Some(answer) => engine().answer(ticket, &answer, Timestamp::now()),
                    None => engine().withdraw(ticket),
                }
                true
            }
            Some(()) = notices.next() => false,
            Some(_) = drops.next() => {
                engine().tidy_up();
                false
            }
            Some(update) = watches.next() => {
                is_urgent = engine().is_urgent(&update);
                engine().observe(update, Timestamp::now())
            }
        };
        if wants_pass {
            vitals.queue.note_change();
            let earliest = if is_urgent { rhythm.earliest() } else { rhythm.at_leisure() };
            if timer.deadline() > earliest {
                timer.as_mut().reset(earliest);
            }
        }
    }
}

async fn send(write: &Write, cluster: &Cluster, deadline: Instant) -> Option<Answer> {
    let answer = write.send_by(cluster, deadline).await?;
    if let Answer::Done { name, .. } = &answer {
        let name = if write.name.is_empty() { name } else { &write.name };
        let (verb, kind, namespace) = (write.verb, write.kind, write.namespace.as_deref());
        match verb {
            Verb::Create | Verb::Delete | Verb::Evict => {
                tracing::info!(?verb, ?kind, namespace, name, "wrote")
            }
            _ => tracing::debug!(?verb, ?kind, namespace, name, "wrote"),
        }
    }
    Some(answer)
}

pub fn watch(kind: Kind, cluster: &Cluster, namespace: &str) -> BoxStream<'static, Update> {
    macro_rules! watch {
        ($kind:ty, $scope:ident $(, $namespace:expr)?) => {
            cluster::watch(Api::<Seen<$kind>>::$scope(cluster.client.clone() $(, $namespace)?)).map(Update::from).boxed()
        };
    }
    match kind {
        Kind::Deployment => watch!(Deployment, namespaced, namespace),
        Kind::Set => watch!(Set, namespaced, namespace),
        Kind::Machine => watch!(Machine, namespaced, namespace),
        Kind::Class => watch!(Class, namespaced, namespace),
        Kind::Policy => {
            let api = Api::<Seen<Policy>>::namespaced(cluster.client.clone(), namespace);
            cluster::watch_if_served(api).map(Update::from).boxed()
        }
        Kind::Node => watch!(Node, all),
        Kind::Pod => watch!(Pod, all),
        Kind::Budget => watch!(Budget, all),
        Kind::DaemonSet => watch!(DaemonSet, all),
    }
}
