//! A cluster that takes little memory of its own, so that the process's is the controller's. It grants every
//! write, and its drains pass budgets: the simulator is the one that judges behaviour.

use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use landfall::cluster::{Answer, Verb, Write};
use landfall::controller::Engine;
use landfall::model::{Change, Kind};
use landfall::plan::Options;
use serde_json::{Value, json};

use crate::meter::Meter;
use crate::objects::{self, OLD, Pod, Stage, Workload, number_in};
use crate::shape::{DAEMONS, REPLICAS, Shape};

const BOOT: SignedDuration = SignedDuration::from_secs(5);
const PASSES_A_SECOND: usize = 4;

pub struct World {
    pub meter: Meter,
    shape: Shape,
    /// The deployments, sets and classes.
    plain: BTreeMap<(Kind, String), Value>,
    /// What the controller asks for, by set.
    orders: BTreeMap<String, Rc<Value>>,
    machines: BTreeMap<u32, Machine>,
    /// The machine of each pod, by their numbers.
    homes: BTreeMap<u32, u32>,
    /// The pods that wait for a node.
    pending: Vec<Workload>,
    /// For each workload with a budget, how many of its pods are not ready.
    down: BTreeMap<Workload, usize>,
    jobs: Vec<u32>,
    serial: u32,
    version: u64,
    wake_at: Option<Timestamp>,
}

struct Machine {
    name: String,
    order: Rc<Value>,
    created: Timestamp,
    deleted: Option<Timestamp>,
    /// The marks of its node, once it has one, as text.
    node: Option<String>,
    pods: Vec<Pod>,
}

impl Machine {
    fn is_new(&self) -> bool {
        self.order["spec"]["class"]["name"] == "new"
    }
}

impl World {
    /// At rest, with all its pods.
    pub fn new(shape: Shape) -> Self {
        let engine = Engine::new(Options { steering: shape.steering, ..Options::default() });
        let (plain, orders, machines, homes, pending, down, jobs) = Default::default();
        let meter = Meter::new(engine, OLD.parse().unwrap());
        let mut world = Self {
            meter,
            shape,
            plain,
            orders,
            machines,
            homes,
            pending,
            down,
            jobs,
            serial: 0,
            version: 0,
            wake_at: None,
        };
        for class in ["old", "new"] {
            world.create(Kind::Class, json!({"metadata": {"name": class}}));
        }
        for index in 0..shape.pools {
            world.create(Kind::Deployment, objects::pool(index, shape.machines / shape.pools));
        }
        world.settle(|_| {});
        let apps = shape.machines * (shape.pods_per_node - DAEMONS) / REPLICAS;
        let homes = Vec::from_iter(world.machines.keys().copied());
        for (pod, home) in (0..apps * REPLICAS).zip(homes.iter().cycle()) {
            world.place(Workload::App((pod / REPLICAS) as u32), *home, Stage::Ready);
        }
        world.down =
            (0..apps as u32).step_by(shape.budget_every).map(|app| (Workload::App(app), 0)).collect();
        world.meter.now += SignedDuration::from_hours(24);
        world
    }

    pub fn pods(&self) -> usize {
        self.homes.len()
    }

    pub fn renewed(&self) -> usize {
        self.machines.values().filter(|machine| machine.is_new() && machine.node.is_some()).count()
    }

    pub fn roll(&mut self) {
        for index in 0..self.shape.rolling {
            let patch = json!({"spec": {"template": {"spec": {"class": {"name": "new"}}}}});
            self.merge(Kind::Deployment, &format!("pool-{index}"), &patch);
        }
    }

    pub fn settle(&mut self, mut each_second: impl FnMut(&mut Self)) {
        for _ in 0..3600 {
            self.run_controller();
            self.run_machines();
            self.run_pods();
            self.meter.now += SignedDuration::from_secs(1);
            each_second(self);
            if !self.meter.is_due
                && self.wake_at.is_none()
                && self.machines.values().all(|it| it.node.is_some())
            {
                return;
            }
        }
        panic!("the pools do not settle");
    }

    pub fn list(&mut self, kind: Kind) {
        let (meter, shape) = (&mut self.meter, &self.shape);
        meter.tell(kind, || Change::Listing);
        let mut put = |object: &Value| meter.tell(kind, || Change::Put(object.to_string()));
        self.plain.iter().filter(|((each, _), _)| *each == kind).for_each(|(_, object)| put(object));
        match kind {
            Kind::Budget => {
                self.down.iter().for_each(|(app, down)| put(&objects::budget(*app, REPLICAS, *down, shape)))
            }
            Kind::DaemonSet => {
                (0..DAEMONS as u32).for_each(|it| put(&objects::daemon_set(Workload::Daemon(it), shape)))
            }
            Kind::Pod => {
                for (number, home) in &self.homes {
                    let Machine { name, pods, .. } = &self.machines[home];
                    let pod = *pods.iter().find(|pod| pod.number == *number).unwrap();
                    meter.tell(kind, || Change::Put(objects::pod(pod, name, shape, self.version)));
                }
            }
            Kind::Machine | Kind::Node => {
                Vec::from_iter(self.machines.keys().copied())
                    .into_iter()
                    .for_each(|it| self.show(kind, it, Change::Put));
            }
            _ => {}
        }
        self.meter.tell(kind, || Change::Listed);
    }

    fn run_controller(&mut self) {
        self.meter.is_due |= self.wake_at.is_some_and(|time| time <= self.meter.now);
        for _ in 0..PASSES_A_SECOND {
            if !self.meter.is_due {
                break;
            }
            let pass = self.meter.pass();
            self.wake_at = pass.wake_at;
            pass.start.into_iter().for_each(|kind| self.list(kind));
            for (ticket, write) in pass.writes {
                let name = self.grant(write);
                self.meter.engine.answer(
                    ticket,
                    &Answer::Done { name, version: String::new() },
                    self.meter.now,
                );
            }
        }
    }

    fn grant(&mut self, Write { verb, kind, name, body, .. }: Write) -> String {
        match (kind, verb) {
            (Kind::Machine, Verb::Create) => return self.create_machine(body),
            (Kind::Machine, Verb::Delete) => {
                self.machines.get_mut(&number_in(&name)).unwrap().deleted = Some(self.meter.now);
                self.show(kind, number_in(&name), Change::Put);
            }
            (Kind::Machine, _) => self.show(kind, number_in(&name), Change::Put),
            (Kind::Node, _) => {
                let node = self.machines.get_mut(&number_in(&name)).unwrap().node.as_mut().unwrap();
                let mut marks = serde_json::from_str(node).unwrap();
                let mut patch: json_patch::Patch = serde_json::from_value(body).unwrap();
                patch.0.retain(|operation| !matches!(operation, json_patch::PatchOperation::Test(_)));
                json_patch::patch(&mut marks, &patch).unwrap();
                *node = marks.to_string();
                self.show(kind, number_in(&name), Change::Put);
            }
            (Kind::Pod, _) => self.evict(number_in(&name)),
            (_, Verb::Create) => self.create(kind, body),
            _ => self.merge(kind, &name, &body),
        }
        name
    }

    fn create(&mut self, kind: Kind, object: Value) {
        let name = object["metadata"]["name"].as_str().unwrap().to_owned();
        let uid = objects::uid(0, self.plain.len() as u32);
        self.plain.insert((kind, name.clone()), object);
        let metadata = json!({"namespace": "default", "uid": uid, "creationTimestamp": self.meter.now});
        self.merge(kind, &name, &json!({"metadata": metadata}));
    }

    fn merge(&mut self, kind: Kind, name: &str, patch: &Value) {
        let object = self.plain.get_mut(&(kind, name.into())).unwrap();
        json_patch::merge(object, patch);
        self.version += 1;
        object["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.meter.tell(kind, || Change::Put(object.to_string()));
    }

    fn create_machine(&mut self, order: Value) -> String {
        self.serial += 1;
        let pool = number_in(order["metadata"]["labels"]["name"].as_str().unwrap());
        let name = objects::machine_name(pool as usize, self.serial);
        let order = Rc::clone(
            self.orders.entry(order["metadata"]["generateName"].to_string()).or_insert(order.into()),
        );
        let machine = Machine {
            name: name.clone(),
            order,
            created: self.meter.now,
            deleted: None,
            node: None,
            pods: Vec::new(),
        };
        self.machines.insert(self.serial, machine);
        self.show(Kind::Machine, self.serial, Change::Put);
        name
    }

    /// A machine, or its node.
    fn show(&mut self, kind: Kind, number: u32, change: fn(String) -> Change<String>) {
        self.version += 1;
        let Machine { name, order, created, deleted, node, .. } = &self.machines[&number];
        let text = match (kind, node) {
            (Kind::Node, None) => return,
            (Kind::Node, Some(marks)) => {
                objects::node(name, &serde_json::from_str(marks).unwrap(), &self.shape, self.version)
            }
            _ => {
                let phase = if node.is_some() { "Running" } else { "Pending" };
                let mut machine = objects::machine(order, name, *created, phase, *deleted);
                machine["metadata"]["resourceVersion"] = self.version.to_string().into();
                machine.to_string()
            }
        };
        self.meter.tell(kind, || change(text));
    }

    fn run_machines(&mut self) {
        for number in Vec::from_iter(self.machines.keys().copied()) {
            let machine = self.machines.get_mut(&number).unwrap();
            if machine.deleted.is_some() {
                self.drain(number);
            } else if machine.node.is_none() && machine.created + BOOT <= self.meter.now {
                machine.node = Some(objects::node_marks(number).to_string());
                [Kind::Node, Kind::Machine].into_iter().for_each(|kind| self.show(kind, number, Change::Put));
                (0..DAEMONS as u32).for_each(|it| self.place(Workload::Daemon(it), number, Stage::Starting));
            }
        }
    }

    fn drain(&mut self, number: u32) {
        let pods = self.machines[&number].pods.clone();
        let is_resident = |pod: &&Pod| !matches!(pod.workload, Workload::Daemon(_));
        pods.iter().filter(is_resident).for_each(|pod| self.evict(pod.number));
        if !pods.iter().any(|pod| is_resident(&pod)) {
            pods.iter().for_each(|pod| self.change_pod(pod.number, None));
            [Kind::Node, Kind::Machine].into_iter().for_each(|kind| self.show(kind, number, Change::Removed));
            self.machines.remove(&number);
        }
    }

    /// A pod takes a second to stop, and one to start. It goes to the emptiest new node.
    fn run_pods(&mut self) {
        let pods = self.machines.values().flat_map(|machine| &machine.pods);
        for pod in Vec::from_iter(pods.filter(|pod| pod.stage != Stage::Ready).copied()) {
            let starts = pod.stage == Stage::Starting;
            self.change_pod(pod.number, starts.then_some(Stage::Ready));
            if starts {
                self.count_down(pod.workload, -1);
            }
        }
        let open = || self.machines.iter().filter(|(_, it)| it.node.is_some() && it.deleted.is_none());
        let anywhere = Vec::from_iter(open().map(|(number, _)| *number));
        let mut new: std::collections::BTreeSet<_> =
            open().filter(|(_, it)| it.is_new()).map(|(number, it)| (it.pods.len(), *number)).collect();
        for workload in std::mem::take(&mut self.pending) {
            let (load, home) = new.pop_first().unwrap();
            new.insert((load + 1, home));
            self.place(workload, home, Stage::Starting);
        }
        std::mem::take(&mut self.jobs).into_iter().for_each(|job| self.change_pod(job, None));
        for _ in (0..self.shape.churn).filter(|_| !new.is_empty()) {
            let home = anywhere[self.serial as usize % anywhere.len()];
            self.place(Workload::Job(self.serial), home, Stage::Ready);
            self.jobs.push(self.serial);
        }
    }

    fn place(&mut self, workload: Workload, home: u32, stage: Stage) {
        self.serial += 1;
        let pod = Pod { workload, number: self.serial, created: self.meter.now, stage };
        self.machines.get_mut(&home).unwrap().pods.push(pod);
        self.homes.insert(pod.number, home);
        self.change_pod(pod.number, Some(stage));
    }

    fn evict(&mut self, number: u32) {
        let pod = *self.machines[&self.homes[&number]].pods.iter().find(|pod| pod.number == number).unwrap();
        if pod.stage == Stage::Ready {
            self.change_pod(number, Some(Stage::Evicted));
            self.count_down(pod.workload, 1);
            self.pending.extend(matches!(pod.workload, Workload::App(_)).then_some(pod.workload));
        }
    }

    /// `None` removes it.
    fn change_pod(&mut self, number: u32, stage: Option<Stage>) {
        let Some(home) = self.homes.get(&number) else { return };
        let Machine { name, pods, .. } = self.machines.get_mut(home).unwrap();
        let index = pods.iter().position(|pod| pod.number == number).unwrap();
        pods[index].stage = stage.unwrap_or(pods[index].stage);
        self.version += 1;
        let change = if stage.is_some() { Change::Put } else { Change::Removed };
        self.meter.tell(Kind::Pod, || change(objects::pod(pods[index], name, &self.shape, self.version)));
        if stage.is_none() {
            pods.swap_remove(index);
            self.homes.remove(&number);
        }
    }

    fn count_down(&mut self, app: Workload, more: isize) {
        if let Some(down) = self.down.get_mut(&app) {
            *down = down.strict_add_signed(more);
            self.meter.tell(Kind::Budget, || {
                Change::Put(objects::budget(app, REPLICAS, *down, &self.shape).to_string())
            });
        }
    }
}
