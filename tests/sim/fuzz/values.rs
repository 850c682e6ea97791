use std::time::Duration;

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use landfall::api::{Amount, Span, Window, duration};
use landfall::model::Resources;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Input, damage, for_each_case, pick};

fn read<T: DeserializeOwned>(value: Value) -> Option<T> {
    serde_json::from_str(&value.to_string()).ok()
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Go's grammar, less its signs.
fn is_go_duration(text: &str) -> bool {
    let is_numeric = |it: char| it.is_ascii_digit() || it == '.';
    let numbers = Vec::from_iter(text.split(|it| !is_numeric(it)).filter(|it| !it.is_empty()));
    let units = Vec::from_iter(text.split(is_numeric).filter(|it| !it.is_empty()));
    text == "0"
        || (text.starts_with(is_numeric)
            && numbers.len() == units.len()
            && numbers.iter().all(|number| is_digits(&number.replacen('.', "", 1)))
            && units.iter().all(|unit| ["ns", "us", "µs", "μs", "ms", "s", "m", "h"].contains(unit)))
}

#[test]
fn durations() {
    for_each_case(5000, |rng| {
        let (mut text, mut expected) = (String::new(), Duration::ZERO);
        for _ in 0..rng.usize(1..4) {
            let (unit, millis) = pick(rng, &[("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)]);
            let (whole, (fraction, quarters)) =
                (rng.u64(..5000), pick(rng, &[("", 0), (".25", 1), (".5", 2)]));
            text += &format!("{whole}{fraction}{unit}");
            expected += Duration::from_micros((whole * 4 + quarters) * millis * 250);
        }
        assert_eq!(duration(&text).ok(), Some(expected), "{text}");

        let text = damage(rng, &text);
        let _input = Input(&text);
        if let Some(span) = read::<Span>(json!(text)) {
            assert!(is_go_duration(&text), "a provider could not read it");
            assert_eq!(read(json!(span)), Some(span), "it is respelled as {span}");
        }
    });
}

#[test]
fn percentages() {
    for_each_case(5000, |rng| {
        let (percent, replicas) = (rng.usize(..10_000), rng.usize(..=10_000));
        let text = format!("{percent}%");
        let machines = read::<Amount>(json!(text)).unwrap().rounded_up(replicas);
        assert!((percent * replicas..percent * replicas + 100).contains(&(machines * 100)), "{text}");

        let count = rng.i64(..) >> rng.u8(..64);
        let expected = i32::try_from(count).ok().and_then(|count| usize::try_from(count).ok());
        assert_eq!(read::<Amount>(json!(count)).map(|it| it.rounded_up(replicas)), expected);

        let text = damage(rng, &text);
        let _input = Input(&text);
        if let Some(amount) = read::<Amount>(json!(text)) {
            assert!(text.strip_suffix('%').is_some_and(|it| is_digits(it.trim_start_matches('+'))));
            assert_eq!(read(json!(amount)), Some(amount));
        }
    });
}

#[test]
fn quantities() {
    let memory = |text: &str| read::<Resources>(json!({"memory": text})).expect("no quantity stops a watch");
    for_each_case(5000, |rng| {
        let units = [("", 1), ("k", 1000), ("M", 1_000_000), ("e3", 1000), ("Ki", 1 << 10), ("Gi", 1 << 30)];
        let ((unit, bytes), halves): ((_, u64), _) = (pick(rng, &units), rng.u64(..8000));
        let text = format!("{}{}{unit}", halves / 2, ["", ".5"][halves as usize % 2]);
        assert_eq!(memory(&text), memory(&format!("{}m", halves * bytes * 500)), "{text}");

        let text = damage(rng, &text);
        let _input = Input(&text);
        let (request, mut used) = (memory(&text), memory(&text));
        used.add(&request);
        used.percent_with(&request, &memory("16Gi"));
        used.subtract(&used.clone());
        assert!(used.fits_in(&Resources::default()));
    });
}

fn any_time(rng: &mut Rng) -> Timestamp {
    // Half of them are within a day of a change of clocks, in one of the zones below.
    let changes =
        ["2030-03-31T01:00:00Z", "2030-10-27T01:00:00Z", "2030-04-06T15:00:00Z", "2030-09-08T04:00:00Z"];
    let days = pick(rng, &[1, 400]);
    pick(rng, &changes).parse::<Timestamp>().unwrap()
        + SignedDuration::from_secs(rng.i64(-86_400..86_400) * days)
}

#[test]
fn windows() {
    let zones = ["UTC", "Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"];
    for_each_case(500, |rng| {
        let (minute, hour, now) = (rng.i8(0..60), rng.i8(0..24), any_time(rng));
        let zone = pick(rng, &zones);
        let window = |schedule: &str| {
            read::<Window>(json!({"schedule": schedule, "duration": "10m", "timeZone": zone}))
        };
        let text =
            format!("{minute} {hour} {}", pick(rng, &["* * *", "* * MON-FRI", "*/2 * *", "1,L JAN-DEC ?"]));
        let damaged = damage(rng, &text);

        let _input = Input(&format!("{text} and {damaged:?}, in {zone} at {now}"));
        let good = window(&text).unwrap();
        let opens = good.next_opening(now).unwrap();
        let [before, local] = [opens - SignedDuration::from_secs(1), opens].map(|it| it.in_tz(zone).unwrap());
        let was_skipped = before.offset() != local.offset();
        assert!((local.hour(), local.minute()) == (hour, minute) || was_skipped, "it opens at {local}");
        assert!(!good.is_open(before.timestamp()) && !good.is_open(opens + SignedDuration::from_mins(10)));

        for window in [Some(good), window(&damaged)].into_iter().flatten() {
            let opens = window.next_opening(now).expect("a schedule that never comes is refused");
            assert!(opens > now, "it opens at {opens}");
            assert!(window.is_open(opens) && window.is_open(opens + SignedDuration::from_mins(9)), "{opens}");
        }
    });
}
