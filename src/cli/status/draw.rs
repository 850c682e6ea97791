//! A status as bars and a map on a terminal, and as plain lines elsewhere.

use clap::builder::styling::Style;

use super::summary::{Revision, Stage, State, Status, Summary};
use crate::cli::output::Report;
use crate::cli::page::{BOLD, CYAN, DIM, GREEN, MAGENTA, PLAIN, Page, RED, YELLOW, counted, roughly};

const BAR: usize = 24;
const MAP_ROWS: usize = 4;
const SHOWN_WAITS: usize = 5;
/// The shapes differ, so the map needs no colour.
const LEGEND: [(Stage, &str, char, Style); 8] = [
    (Stage::New, "new", '●', GREEN),
    (Stage::Booting, "booting", '▲', CYAN),
    (Stage::Updating, "updating", '◆', CYAN),
    (Stage::Draining, "draining", '▼', MAGENTA),
    (Stage::Tainted, "tainted", '◐', YELLOW),
    (Stage::Old, "old", '○', PLAIN),
    (Stage::Unhealthy, "unhealthy", '×', RED),
    (Stage::Failed, "failed", '!', RED),
];

impl Report for Status {
    fn draw(&self, page: &mut Page) {
        for (index, pool) in self.pools.iter().enumerate() {
            let name = if self.names_namespaces {
                format!("{}/{}", pool.namespace, pool.name)
            } else {
                pool.name.clone()
            };
            let Some(room) = page.room() else {
                pool.lines().into_iter().for_each(|line| page.line([(PLAIN, format!("{name}: {line}"))]));
                continue;
            };
            if index > 0 {
                page.line([]);
            }
            pool.picture(name, room, page);
        }
        for note in &self.notes {
            match page.room() {
                Some(_) => page.paragraph("note", YELLOW, note),
                None => page.line([(PLAIN, format!("Note: {note}"))]),
            }
        }
    }
}

impl Summary {
    /// Each stands alone, since a watch prints only those that have changed.
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("{:?}, {}", self.state, self.progress())];
        lines.extend(self.revisions.iter().map(|it| {
            format!(
                "revision {} (class {}): {} of {} available",
                it.revision, it.class, it.available, it.machines
            )
        }));
        let stages: Vec<_> = self.stages().map(|(count, name, ..)| format!("{count} {name}")).collect();
        if self.state != State::Complete && !stages.is_empty() {
            lines.push(format!("nodes: {}", stages.join(", ")));
        }
        lines.extend(self.remarks().into_iter().map(|(label, _, text)| format!("{label}: {text}")));
        lines
    }

    fn picture(&self, name: String, room: usize, page: &mut Page) {
        let colour = match self.state {
            State::Complete => GREEN,
            State::Failed => RED,
            State::Rolling | State::Scaling => CYAN,
            State::Pending | State::Paused | State::Held | State::Outdated | State::Deleting => YELLOW,
        };
        page.line([(BOLD, name), (colour.bold(), format!("  {:?}  ", self.state)), (PLAIN, self.progress())]);

        let whole = self.revisions.iter().map(|it| it.machines).fold(self.replicas, usize::max).max(1);
        let (width, digits) = (BAR.min(room / 2), whole.to_string().len());
        for Revision { revision, class, current, machines, available } in &self.revisions {
            let [solid, all] = [available, machines].map(|count| (count * width).div_ceil(whole));
            let colour = if *current { GREEN } else { YELLOW };
            let spans = [
                (colour, "█".repeat(solid) + &"▒".repeat(all - solid)),
                (DIM, "·".repeat(width - all)),
                (PLAIN, format!("  {available:>digits$}/{machines:<digits$}  {class}")),
            ];
            page.labelled(&format!("rev {revision}"), spans);
        }
        if self.state != State::Complete && !self.machines.is_empty() {
            self.map(room, page);
        }
        self.remarks().into_iter().for_each(|(label, style, text)| page.paragraph(label, style, &text));
    }

    fn map(&self, room: usize, page: &mut Page) {
        // Rounding up keeps a lone draining node in sight, and may add a mark for each stage.
        let scale = self.machines.len().div_ceil(MAP_ROWS * room - self.stages().count());
        let marks = self
            .stages()
            .flat_map(|(count, _, shape, style)| vec![(style, shape.to_string()); count.div_ceil(scale)]);
        let mut label = "nodes";
        for row in marks.collect::<Vec<_>>().chunks(room) {
            page.labelled(std::mem::take(&mut label), row.to_vec());
        }
        let legend = self.stages().flat_map(|(count, name, shape, style)| {
            [(style, shape.into()), (PLAIN, format!(" {count} {name}  "))]
        });
        page.labelled("", legend.chain((scale > 1).then(|| (DIM, format!("({scale} to a mark)")))));
    }

    fn stages(&self) -> impl Iterator<Item = (usize, &'static str, char, Style)> {
        let count = |stage| self.machines.iter().filter(|machine| machine.state == stage).count();
        LEGEND
            .map(|(stage, name, shape, style)| (count(stage), name, shape, style))
            .into_iter()
            .filter(|it| it.0 > 0)
    }

    fn progress(&self) -> String {
        let Self { updated, available, .. } = self;
        let left = self.seconds_left.map(|seconds| format!(", about {} left", roughly(seconds.max(1))));
        let replicas = counted(self.replicas, "machine");
        format!("{updated} of {replicas} updated, {available} available{}", left.unwrap_or_default())
    }

    fn remarks(&self) -> Vec<(&'static str, Style, String)> {
        let pods = self.pods.map(|it| {
            let (new, old) = (it.landed_on_current, it.landed_on_outdated);
            ("pods", PLAIN, format!("{} evicted, {new} landed on new nodes, {old} on old", it.evictions))
        });
        let pending = (self.state == State::Pending)
            .then(|| ("waiting", PLAIN, "The controller has not taken up the latest change.".into()));
        let waits = self.waiting.iter().take(SHOWN_WAITS).map(|wait| match wait.needs_attention {
            true => ("blocker", RED, wait.message.clone()),
            false => ("waiting", PLAIN, wait.message.clone()),
        });
        let more = self.waiting.len().checked_sub(SHOWN_WAITS).filter(|more| *more > 0);
        let more = more.map(|more| ("waiting", PLAIN, format!("And {more} more, which -o yaml lists.")));
        pods.into_iter().chain(pending).chain(waits).chain(more).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::super::summary::{Machine, Reason};
    use super::*;
    use crate::cli::page::Terminal;
    use crate::plan::Wait;

    const TERMINAL: Terminal = Terminal { width: 72, height: 24, has_colour: false };

    /// A rollout with `new` machines done and twice as many to go.
    fn rolling(new: usize) -> Status {
        let revision = |revision, machines| Revision {
            revision,
            class: format!("v{revision}"),
            current: revision == 2,
            machines,
            available: machines - 1,
        };
        let stages =
            [(Stage::Tainted, 2 * new - 1), (Stage::Draining, 1), (Stage::Booting, 1), (Stage::New, new)];
        let machine = |state| Machine { name: String::new(), node: None, revision: 0, state };
        let pool = Summary {
            namespace: "default".into(),
            name: "web".into(),
            state: State::Rolling,
            replicas: 3 * new,
            updated: new,
            available: 3 * new - 1,
            seconds_left: Some(200),
            revisions: vec![revision(2, new + 1), revision(1, 2 * new)],
            machines: stages
                .iter()
                .flat_map(|&(stage, count)| (0..count).map(move |_| machine(stage)))
                .collect(),
            pods: None,
            waiting: vec![Reason::from(&Wait::ClassMissing { class: "v2".into() })],
        };
        Status { pools: vec![pool], ..Status::default() }
    }

    #[test]
    fn a_terminal_gets_bars_and_a_map() {
        insta::assert_snapshot!(rolling(4).text(Some(TERMINAL)), @"
        web  Rolling  4 of 12 machines updated, 11 available, about 3m left
          rev 2    ████████▒▒··············   4/5   v2
          rev 1    ██████████████▒▒········   7/8   v1
          nodes    ●●●●▲▼◐◐◐◐◐◐◐
                   ● 4 new  ▲ 1 booting  ▼ 1 draining  ◐ 7 tainted
          blocker  MachineClass v2 does not exist. Create it, or correct the
                   template.
        ");
    }

    #[test]
    fn a_pipe_gets_lines_that_stand_alone() {
        insta::assert_snapshot!(rolling(4).text(None), @"
        web: Rolling, 4 of 12 machines updated, 11 available, about 3m left
        web: revision 2 (class v2): 4 of 5 available
        web: revision 1 (class v1): 7 of 8 available
        web: nodes: 4 new, 1 booting, 1 draining, 7 tainted
        web: blocker: MachineClass v2 does not exist. Create it, or correct the template.
        ");
    }

    #[test]
    fn a_large_map_stays_small_and_keeps_a_lone_node_in_sight() {
        let text = rolling(1000).text(Some(TERMINAL));
        let rows: Vec<_> = text.lines().filter(|line| line.contains("●●") || line.contains("◐◐")).collect();
        assert_eq!(rows.len(), MAP_ROWS);
        assert!(rows.concat().contains("●▲▼◐") && text.contains("(13 to a mark)"), "{text}");
    }

    #[test]
    fn colour_is_the_only_thing_that_no_color_removes() {
        let coloured = rolling(4).text(Some(Terminal { has_colour: true, ..TERMINAL }));
        let mut parts = coloured.split('\x1b');
        let first = parts.next().unwrap().to_owned();
        let stripped = parts.fold(first, |text, part| text + part.split_once('m').unwrap().1);
        assert_ne!(coloured, stripped);
        assert_eq!(stripped, rolling(4).text(Some(TERMINAL)));
    }
}
