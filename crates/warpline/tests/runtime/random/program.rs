//! Drawing a program from a seed, and running it on a runtime and on the model side by side.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;
use warpline::device::{DeviceError, Stream};
use warpline::{Builder, Cause, Error, Runtime};

use super::bulk::Collected;
use super::model::{Effect, Health, Model};
use super::operands::{Handle, Held, Operands};
use super::replays::Recorded;
use super::step::MAX_OPERANDS;
use super::task::Via;
use crate::target::Target;

/// What goes wrong in a program.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    /// Some tasks fail, and the model knows which.
    FailingTasks,
    /// The device fails some call, so any read may give that error in place of its value.
    FailingDevice,
}

/// The first difference from the model.
pub type Verdict<T = ()> = Result<T, String>;

/// Programs whose seeds are multiples of this have no kernels, reductions, replays or collections.
/// So the model knows exactly which failure each read names.
pub const PLAIN_EVERY: u64 = 2;

/// Programs whose seeds leave 2 when divided by this have no children, passing parts, values or
/// commutative updates.
const FLAT_EVERY: u64 = 3;

/// Each operand with a gather buffer, in blocks of up to 512 bytes.
const LARGEST_TASK: usize = 2 * MAX_OPERANDS * 512;

/// What programs have been through.
#[derive(Debug, Default)]
pub struct Tally {
    pub errors: usize,
    pub replayed_tasks: u64,
    pub collection_tasks: u64,
    pub children: u64,
    pub parents_on_devices: u64,
    pub passing_parts: u64,
    pub values: u64,
    pub commuted: u64,
    /// These two count only the runs and the replays that were measured.
    pub launches_saved_by_batches: u64,
    pub launches_saved_by_graphs: u64,
}

/// Adds to `tally`.
pub fn run(
    target: &Target,
    seed: u64,
    actions: usize,
    (trouble, is_cramped): (Trouble, bool),
    tally: &mut Tally,
) -> Verdict {
    let mut rng = Rng::with_seed(seed);
    let window = [1, 3, 16, 8192, 8192, 8192][rng.usize(..6)];
    let builder = target.builder().threads(rng.usize(1..=4)).window(window);
    let is_plain = seed.is_multiple_of(PLAIN_EVERY);
    let budget =
        is_cramped.then(|| if is_plain { LARGEST_TASK } else { LARGEST_TASK * rng.usize(1..4) });
    let builder = budget.into_iter().fold(builder, Builder::device_memory);
    let rt = builder.deterministic(rng.bool()).build().unwrap();
    // Declared after the runtime, so that they are idle before its memory goes.
    let streams: Vec<_> = target.devices.iter().filter_map(|device| device.stream().ok()).collect();
    let cpu_share = [0, 10, 50][rng.usize(..3)];
    let mut program = Program {
        rt: &rt,
        streams: &streams,
        rng,
        trouble,
        is_plain,
        is_flat: seed % FLAT_EVERY == 2,
        is_cramped,
        cpu_share,
        children: Arc::default(),
        model: Model::default(),
        tasks: 0,
        failing: Vec::new(),
        recording: None,
        graphs: Vec::new(),
        collections: Vec::new(),
        tally,
    };
    // An action of the others is often a whole run of tasks.
    let actions = match (is_plain, is_cramped) {
        (true, true) => 2 * actions,
        (true, false) => actions,
        (false, _) => actions / 2,
    };
    program.run(actions).map_err(|wrong| format!("seed {seed}: {wrong}"))
}

pub struct Program<'r> {
    pub rt: &'r Runtime,
    /// The program's own, for leases.
    streams: &'r [Stream],
    pub rng: Rng,
    pub trouble: Trouble,
    pub is_plain: bool,
    is_flat: bool,
    /// How many tasks bodies have submitted.
    pub children: Arc<AtomicU64>,
    /// Under a budget, graphs, collections and leases may leave a task no room. A plain program then
    /// has none of them, and only a task that is too large by itself may run out.
    is_cramped: bool,
    /// The percentage of tasks that are kept off the devices.
    pub cpu_share: u8,
    pub model: Model,
    /// How many have been drawn. Each is named by its number.
    pub tasks: u32,
    /// The numbers of those that fail if they run.
    pub failing: Vec<u32>,
    /// The tasks so far, while a recording is open.
    pub recording: Option<Vec<Effect>>,
    pub graphs: Vec<Recorded>,
    pub collections: Vec<Collected>,
    pub tally: &'r mut Tally,
}

impl Program<'_> {
    fn run(&mut self, actions: usize) -> Verdict {
        let mut held: Vec<_> = (0..4).map(|_| self.new_datum()).collect();
        (0..actions / 4).try_for_each(|_| self.act_on_own(&mut held))?;
        self.lend(&held, actions / 2)?;
        (0..actions / 4).try_for_each(|_| self.act_on_own(&mut held))?;
        held.iter().try_for_each(|held| self.read(held))?;
        self.wait()?;
        let children = self.children.load(Relaxed);
        self.tally.children += children;
        let (found, expected) = (Ok(self.rt.stats().tasks), self.model.tasks + children);
        self.compare("counting tasks", found, expected, Health::SOUND).map(drop)
    }

    /// Goes on in a scope that borrows three more data, and checks the memory that it gives back.
    fn lend(&mut self, outer: &[Held<'static>], actions: usize) -> Verdict {
        let [mut vector, mut matrix, constants] = [30, 9 * 7, 9 * 4].map(|len| self.values(len));
        let areas = [
            self.model.add(&vector, 30, 1, 30),
            self.model.add(&matrix, 6, 7, 9),
            self.model.add(&constants, 5, 4, 9),
        ];
        let mut verdict = Ok(());
        let closed = self.rt.scope(|scope| {
            let lent = [
                (Handle::Vector(scope.borrow_mut(&mut vector)), true),
                (Handle::Region(scope.borrow_region_mut(&mut matrix, 6, 7, 9)?), true),
                (Handle::Region(scope.borrow_region(&constants, 5, 4, 9)?), false),
            ];
            let mut held = outer.to_vec();
            for ((handle, writable), area) in lent.into_iter().zip(areas.clone()) {
                held.push(Held { handle, area, writable, is_borrowed: true });
            }
            verdict = (0..actions).try_for_each(|_| self.act(&mut held, Via::Scope(scope)));
            Ok(())
        });
        verdict?;
        let is_poisoned = self.model.health(&areas).failure.is_some();
        let is_all_sound = closed.is_ok();
        match (closed, self.trouble) {
            (Ok(()), _) if is_poisoned => return Err("a scope hid its poisoned data".into()),
            (Ok(()), _) | (Err(Error::Task(_)), Trouble::FailingTasks) => {}
            (Err(error), _) => {
                return self.compare("a scope", Err(error), (), Health::SOUND).map(drop);
            }
        }
        for (memory, area) in [vector, matrix, constants].iter().zip(areas) {
            let mut pairs = self.model.memory(area.datum).iter().zip(memory);
            // The model does not know which tasks found no memory.
            let is_sound = |health| is_all_sound || health == Health::SOUND && !self.is_cramped;
            if pairs.any(|(&(expected, health), &found)| is_sound(health) && expected != found) {
                return Err(format!("{area:?} was given back as {memory:?}"));
            }
        }
        Ok(())
    }

    fn act_on_own(&mut self, held: &mut Vec<Held<'static>>) -> Verdict {
        if !self.is_flat && self.rng.u8(..6) == 0 {
            self.submit_family(held);
            return Ok(());
        }
        let collects = !self.is_plain && self.rng.u8(..10) == 0;
        if collects { self.collect(held) } else { self.act(held, Via::Runtime) }
    }

    fn act(&mut self, held: &mut Vec<Held<'_>>, via: Via<'_, '_>) -> Verdict {
        match if self.is_flat { u8::MAX } else { self.rng.u8(..40) } {
            0..3 => self.submit_on_passing_parts(held, via),
            3 => self.pass_through_value(held)?,
            4 if !self.is_plain => self.submit_commuters(held),
            _ => {}
        }
        let any = self.rng.usize(..held.len());
        match self.rng.u8(..100) {
            0..5 => held.extend(held[any].split(&mut self.rng)),
            5..8 => held.push(self.new_datum()),
            8..16 if held.len() > 4 => drop(held.swap_remove(any)),
            16..19 => self.read(&held[any])?,
            19..21 => self.on_host(held)?,
            21..25 if !(self.streams.is_empty() || self.is_cramped && self.is_plain) => {
                self.lease(held)?
            }
            25 if self.rng.bool() => self.wait()?,
            97.. => self.move_some(held)?,
            _ if self.is_plain => self.submit_one(held, via),
            26..30 => _ = self.submit_like(held, via, true),
            30..33 => self.submit_reducers(held, via),
            33..36 => self.record(held)?,
            36..44 => self.replay_some(),
            44 => self.measure(held, via)?,
            45 if self.rng.bool() => _ = self.rt.trim(),
            46..66 => self.submit_on_collection(held, via),
            _ => self.submit_one(held, via),
        }
        Ok(())
    }

    /// Counts the launches of a run of like tasks and of a replay, with nothing else under way.
    fn measure(&mut self, held: &[Held<'_>], via: Via<'_, '_>) -> Verdict {
        self.wait()?;
        self.tally.launches_saved_by_batches +=
            self.launches_saved(|program| program.submit_like(held, via, false))?;
        self.tally.launches_saved_by_graphs += self.launches_saved(Self::replay)?;
        Ok(())
    }

    /// `submit` returns how many tasks it gave to devices.
    fn launches_saved(&mut self, submit: impl FnOnce(&mut Self) -> u64) -> Verdict<u64> {
        let before = self.rt.stats();
        let tasks = submit(self);
        self.wait()?;
        Ok(tasks.saturating_sub(self.rt.stats().since(&before).launches))
    }

    fn values(&mut self, len: usize) -> Vec<u32> {
        (0..len).map(|_| self.rng.u32(..)).collect()
    }

    pub fn new_datum(&mut self) -> Held<'static> {
        let (is_vector, is_blank) = (self.rng.bool(), self.rng.u8(..3) == 0);
        let (rows, cols) = if is_vector {
            (self.rng.usize(1..100), 1)
        } else {
            (self.rng.usize(1..12), self.rng.usize(1..12))
        };
        let values = if is_blank { vec![0; rows * cols] } else { self.values(rows * cols) };
        let area = self.model.add(&values, rows, cols, rows);
        let handle = match (is_vector, is_blank) {
            (true, true) => Handle::Vector(self.rt.zeros(rows).unwrap()),
            (true, false) => Handle::Vector(self.rt.data(values)),
            (false, true) => {
                let is_staged = cols % 2 == 1 && !self.rt.devices().is_empty();
                let place =
                    if is_staged { warpline::Place::Device(0) } else { warpline::Place::Cpu };
                Handle::Region(self.rt.staging_region(rows, cols, place).unwrap())
            }
            (false, false) => Handle::Region(self.rt.region(values, rows, cols).unwrap()),
        };
        Held { handle, area, writable: true, is_borrowed: false }
    }

    fn on_host(&mut self, held: &[Held<'_>]) -> Verdict {
        let operands = Operands::draw(held, !self.is_plain, &mut self.rng);
        let ran = self.rt.host(operands.accesses(), |views| operands.step.on_cpu(views));
        self.follow("a host access", &operands, ran)
    }

    /// Submits some tasks while the lease is open, and may queue its own step only after them.
    fn lease(&mut self, held: &[Held<'_>]) -> Verdict {
        let operands = Operands::draw(held, !self.is_plain, &mut self.rng);
        let stream = &self.streams[self.rng.usize(..self.streams.len())];
        let mut lease = match self.rt.lease(operands.accesses(), stream) {
            Ok(lease) => lease,
            Err(error) => return self.follow("a lease", &operands, Err(error)),
        };
        self.follow("a lease", &operands, Ok(()))?;
        (0..self.rng.u8(..4)).for_each(|_| self.submit_one(held, Via::Runtime));
        if self.rng.u8(..4) == 0 {
            self.replay_some();
        }
        loop {
            // SAFETY: the lease holds the views for this stream.
            match unsafe { operands.step.queue(stream, &lease.views(), (0, 0)) } {
                Err(DeviceError::Injected(_)) => {}
                Ok(()) | Err(DeviceError::Killed) => return Ok(()),
                Err(error) => return Err(error.to_string()),
            }
        }
    }

    /// Brings the model along with a step of the caller's own, which changes nothing if refused.
    fn follow(&mut self, what: &str, operands: &Operands<'_>, ran: Result<(), Error>) -> Verdict {
        let effect = operands.effect();
        if self.compare(what, ran, (), self.model.health_of_inputs(&effect, false))? {
            self.model.apply(&effect, Health::SOUND);
        }
        Ok(())
    }

    fn read(&mut self, held: &Held<'_>) -> Verdict {
        let what = format!("reading {:?}", held.area);
        let (values, health) = (self.model.values(&held.area), self.model.health([&held.area]));
        self.compare(&what, held.to_vec(), values, health).map(drop)
    }

    fn wait(&mut self) -> Verdict {
        match self.rt.wait() {
            Err(Error::Task(_)) if self.trouble == Trouble::FailingTasks => Ok(()),
            waited => self.compare("a wait", waited, (), Health::SOUND).map(drop),
        }
    }

    fn may_lack_memory(&self, cause: &Cause) -> bool {
        let Cause::DeviceMemory { needed, budget, .. } = cause else { return false };
        self.is_cramped && (!self.is_plain || needed > budget)
    }

    /// Returns whether the call succeeded.
    pub fn compare<T: PartialEq + std::fmt::Debug>(
        &mut self,
        what: &str,
        found: Result<T, Error>,
        expected: T,
        health: Health,
    ) -> Verdict<bool> {
        let agrees = match (&found, health.failure) {
            (Ok(found), None) => *found == expected,
            (Err(Error::Task(error)), _) if self.may_lack_memory(error.cause()) => true,
            (Err(Error::Task(error)), _) if health.is_in_doubt => {
                self.failing.iter().any(|task| error.task() == task.to_string())
            }
            (Err(Error::Task(error)), Some(task)) => error.task() == task.to_string(),
            (Err(error), None) => self.trouble == Trouble::FailingDevice && is_injected(error),
            _ => false,
        };
        // Whether a program gets to see that a task has lacked memory depends on timing.
        let lacks_memory =
            matches!(&found, Err(Error::Task(it)) if self.may_lack_memory(it.cause()));
        self.tally.errors += usize::from(found.is_err() && !lacks_memory);
        if agrees {
            Ok(found.is_ok())
        } else {
            let task = self.tasks;
            Err(format!("after task {task}, {what} gave {found:?}, not {expected:?} in {health:?}"))
        }
    }
}

fn is_injected(error: &Error) -> bool {
    let injected = |error| matches!(error, &DeviceError::Injected(_) | &DeviceError::Killed);
    match error {
        Error::Device(error) => injected(error),
        Error::Task(error) => matches!(error.cause(), Cause::Device(error) if injected(error)),
        _ => false,
    }
}
