//! Seeded property tests of every parser. Good text is checked against a second reading of it, and damaged
//! text must be refused or make sense.

mod annotations;
mod classes;
mod documents;
mod values;

use fastrand::Rng;

use crate::seeds::{for_each_seed, pick};

#[rustfmt::skip]
const AWKWARD: [&str; 48] = [
    "0", "1", "9", "00", "59", "65536", "2147483648", "9223372036854775807", "18446744073709551615",
    "99999999999999999999999999", "1e999", "NaN", "inf", "9999-12-30T22:00:00Z", "-009999-01-02T01:59:59Z",
    "-", "+", ".", ",", "/", "%", "*", "#", "?", "~", "@", ":", "&", "!", "L", "e", "h",
    "[", "]", "{", "}", "\"", "\\", "null", " ", "\t", "\r\n", "\0", "\x1b[2J", "\u{feff}", "µ", "٣", "🌋",
];

#[track_caller]
fn for_each_case(usual: u64, check: impl Fn(&mut Rng) + Sync) {
    for_each_seed("LANDFALL_CASES", usual, check);
}

/// A few edits to good text. Most leave enough of it to get past a parser's first checks.
fn damage(rng: &mut Rng, good: &str) -> String {
    let mut text = Vec::from_iter(good.chars());
    for _ in 0..rng.usize(1..4) {
        let start = rng.usize(..=text.len());
        let word = text[start..].iter().take_while(|it| it.is_alphanumeric()).count();
        let length = pick(rng, &[0, 1, word, word]);
        let span = start..text.len().min(start + length);
        let new = match rng.u8(..8) {
            0 => String::new(),
            1 => String::from_iter(&text[span.clone()]).repeat(pick(rng, &[2, 300])),
            _ => pick(rng, &AWKWARD).into(),
        };
        text.splice(span, new.chars());
    }
    String::from_iter(text)
}

/// Names the input if a check of it fails.
struct Input<'a>(&'a str);

impl Drop for Input<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the input was {:?}", self.0);
        }
    }
}
