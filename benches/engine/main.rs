//! Rolls large clusters through the engine alone, with no API server, and prints what that cost.
//!
//!     hack/bench engine [SHAPE...]

mod meter;
mod objects;
mod shape;
#[allow(dead_code)]
#[path = "../rollout/usage.rs"]
mod usage;
mod world;

use std::process::Command;
use std::time::Duration;

use landfall::model::Kind;
use shape::Shape;
use world::World;

const HEAD: &str = "\
| Shape | Machines | Pods | Passes | Median pass, ms | 99th percentile | Longest | Reading an object, µs \
| CPU per machine replaced, ms | MiB before | Peak | After |
|---|---|---|---|---|---|---|---|---|---|---|---|";

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let find = |name: &String| {
        let known = || shape::ALL.map(|shape| shape.name).join(", ");
        *shape::ALL.iter().find(|it| it.name == name).unwrap_or_else(|| panic!("the shapes are {}", known()))
    };
    // Each shape has a process of its own, for its memory.
    if let [flag, name] = &names[..]
        && flag == "--one"
    {
        return measure(find(name));
    }
    let shapes = if names.is_empty() { shape::ALL.into() } else { Vec::from_iter(names.iter().map(find)) };
    println!("{HEAD}");
    for shape in shapes {
        let child = Command::new(std::env::current_exe().unwrap()).args(["--one", shape.name]).status();
        assert!(child.unwrap().success());
    }
}

fn measure(shape: Shape) {
    let resident = || {
        landfall::memory::give_back();
        usage::mebibytes(std::process::id(), "VmRSS").unwrap_or(f64::NAN)
    };
    let mut world = World::new(shape);
    let (pods, before, replaced) = (world.pods(), resident(), shape.machines / shape.pools * shape.rolling);
    (world.meter.passes, world.meter.reading, world.meter.objects, world.meter.tidying) = Default::default();

    world.roll();
    let mut has_relisted = false;
    world.settle(|world| {
        if !has_relisted && world.renewed() >= replaced / 2 {
            world.meter.watched.clone().into_iter().for_each(|kind: Kind| world.list(kind));
            has_relisted = true;
        }
    });
    assert_eq!(world.renewed(), replaced);

    let peak = usage::mebibytes(std::process::id(), "VmHWM").unwrap_or(f64::NAN);
    let (after, meter) = (resident(), &mut world.meter);
    meter.passes.sort();
    let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
    let [median, slow, longest] =
        [50, 99, 100].map(|rank| milliseconds(meter.passes[(meter.passes.len() - 1) * rank / 100]));
    let cpu =
        milliseconds(meter.reading + meter.tidying + meter.passes.iter().sum::<Duration>()) / replaced as f64;
    let (Shape { name, machines, .. }, passes) = (shape, meter.passes.len());
    let reading = (meter.reading / meter.objects).as_micros();
    println!(
        "| `{name}` | {machines} | {pods} | {passes} | {median:.1} | {slow:.1} | {longest:.1} | {reading} | {cpu:.1} \
         | {before:.0} | {peak:.0} | {after:.0} |"
    );
}
