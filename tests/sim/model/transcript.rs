//! A story's transcript: what the user did, and what the controller did about it.

use landfall::api::keys;
use landfall::cluster::{Verb, Write};
use landfall::model::Kind;
use landfall::telemetry::events::Notice;
use serde_json::Value;

use super::invariants::has_taint;
use super::server::text;
use super::updater::is_selected;

#[derive(Default)]
pub struct Transcript(Vec<Line>);

pub struct Line {
    pub second: i64,
    pub verb: &'static str,
    pub objects: Vec<String>,
}

impl Transcript {
    pub fn add(&mut self, second: i64, verb: &'static str, object: String) {
        match self.0.last_mut() {
            Some(line)
                if (line.second, line.verb) == (second, verb) && !["user", "event"].contains(&verb) =>
            {
                line.objects.push(object);
            }
            _ => self.0.push(Line { second, verb, objects: vec![object] }),
        }
    }

    pub fn add_notice(&mut self, second: i64, notice: &Notice) {
        if notice.warning || ["Rollout", "DeploymentRollback"].iter().any(|it| notice.reason.starts_with(it))
        {
            self.add(second, "event", format!("{}: {}", notice.reason, notice.message));
        }
    }

    pub fn add_write(
        &mut self,
        second: i64,
        write: &Write,
        name: &str,
        before: Option<&Value>,
        after: Option<&Value>,
    ) {
        match (write.verb, write.kind, before.zip(after)) {
            (Verb::Create, Kind::Machine, _) => self.add(second, "create", name.into()),
            (Verb::Delete, Kind::Machine, _) => self.add(second, "delete", name.into()),
            (Verb::Evict, _, Some((pod, _))) => {
                self.add(second, "evict", text(&pod["spec"]["nodeName"]).into())
            }
            (Verb::MergePatch, Kind::Node, Some((_, node))) => {
                let order = text(&node["metadata"]["annotations"][keys::UPDATE]);
                let order: Value = serde_json::from_str(order).expect("a selection has its order");
                self.add(second, "select", format!("{name} to {}", text(&order["class"])));
            }
            (_, Kind::Node, Some((before, after))) => {
                if is_selected(before) && !is_selected(after) {
                    self.add(second, "finish", name.into());
                }
                for (key, on, off) in
                    [(keys::PREFER_NO_SCHEDULE, "taint", "untaint"), (keys::FENCE, "fence", "unfence")]
                {
                    match (has_taint(before, key), has_taint(after, key)) {
                        (false, true) => self.add(second, on, name.into()),
                        (true, false) => self.add(second, off, name.into()),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    pub fn lines(&self, verb: &str) -> impl Iterator<Item = &Line> {
        self.0.iter().filter(move |line| line.verb == verb)
    }

    /// The objects of every line with this verb, in order. An eviction is listed by its node.
    pub fn all(&self, verb: &str) -> Vec<&str> {
        self.lines(verb).flat_map(|line| &line.objects).map(String::as_str).collect()
    }
}

impl std::fmt::Display for Transcript {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|Line { second, verb, objects }| {
            let objects = match *verb {
                "evict" => Vec::from_iter(
                    objects.chunk_by(|a, b| a == b).map(|it| format!("{} from {}", it.len(), it[0])),
                )
                .join(", "),
                "select" => objects.join(", "),
                _ => objects.join(" "),
            };
            writeln!(f, "{}:{:02} {verb:7} {objects}", second / 60, second % 60)
        })
    }
}
