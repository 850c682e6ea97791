//! Running a check once for each of many seeds.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;

/// The run ends early after this many failures.
const ENOUGH: usize = 20;

/// Uses every core. `variable` may hold another count than `usual`, and `LANDFALL_SEED` the first seed.
#[track_caller]
pub fn for_each_seed(variable: &str, usual: u64, check: impl Fn(&mut Rng) + Sync) {
    let number = |name, usual| std::env::var(name).map_or(usual, |text| text.parse().expect("a number"));
    let first = number("LANDFALL_SEED", 0);
    let (seeds, failed) = (Mutex::new(first..first + number(variable, usual)), Mutex::new(Vec::new()));
    let next = |seeds: &Mutex<Range<u64>>| seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next(&seeds).filter(|_| failed.lock().unwrap().len() < ENOUGH) {
            if catch_unwind(AssertUnwindSafe(|| check(&mut Rng::with_seed(seed)))).is_err() {
                eprintln!("That was LANDFALL_SEED={seed} {variable}=1\n");
                failed.lock().unwrap().push(seed);
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| _ = scope.spawn(work)));
    let mut failed = failed.into_inner().unwrap();
    failed.sort_unstable();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
