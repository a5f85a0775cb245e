//! Drawing a program from a seed, and running it on a runtime and on the model side by side.

use fastrand::Rng;
use warpline::device::{DeviceError, Stream};
use warpline::{Cause, Error, Place, Runtime, Scope};

use super::model::{Model, Outcome};
use super::operands::{Handle, Held, Operands};
use crate::arithmetic::Status;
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

/// Returns how many errors the program was given.
pub fn run(target: &Target, seed: u64, actions: usize, trouble: Trouble) -> Verdict<usize> {
    let mut rng = Rng::with_seed(seed);
    let window = [1, 3, 16, 8192, 8192, 8192][rng.usize(..6)];
    let rt = target.builder().threads(rng.usize(1..=4)).window(window).build().unwrap();
    // Declared after the runtime, so that they are idle before its memory goes.
    let streams: Vec<_> = target.devices.iter().filter_map(|device| device.stream().ok()).collect();
    let cpu_share = [0, 10, 50][rng.usize(..3)];
    let (model, tasks, errors) = Default::default();
    let mut program =
        Program { rt: &rt, streams: &streams, rng, trouble, cpu_share, model, tasks, errors };
    program.run(actions).map_err(|wrong| format!("seed {seed}: {wrong}"))?;
    Ok(program.errors)
}

struct Program<'r> {
    rt: &'r Runtime,
    /// The program's own, for leases.
    streams: &'r [Stream],
    rng: Rng,
    trouble: Trouble,
    /// The percentage of tasks that are kept off the devices.
    cpu_share: u8,
    model: Model,
    tasks: u32,
    errors: usize,
}

impl Program<'_> {
    fn run(&mut self, actions: usize) -> Verdict {
        let mut held: Vec<_> = (0..4).map(|_| self.new_datum()).collect();
        (0..actions / 4).try_for_each(|_| self.act(&mut held, None))?;
        self.lend(&held, actions / 2)?;
        (0..actions / 4).try_for_each(|_| self.act(&mut held, None))?;
        held.iter().try_for_each(|held| self.read(held))?;
        self.wait()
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
                held.push(Held { handle, area, writable });
            }
            verdict = (0..actions).try_for_each(|_| self.act(&mut held, Some(scope)));
            Ok(())
        });
        verdict?;
        let is_poisoned = areas.iter().any(|area| self.model.read(area).is_err());
        match (closed, self.trouble) {
            (Ok(()), _) if is_poisoned => return Err("a scope hid its poisoned data".into()),
            (Ok(()), _) | (Err(Error::Task(_)), Trouble::FailingTasks) => {}
            (Err(error), _) => return self.compare("a scope", Err(error), Ok(())).map(drop),
        }
        for (memory, area) in [vector, matrix, constants].iter().zip(areas) {
            let mut pairs = self.model.memory(area.datum).iter().zip(memory);
            if pairs.any(|(expected, found)| expected.is_ok_and(|expected| expected != *found)) {
                return Err(format!("{area:?} was given back as {memory:?}"));
            }
        }
        Ok(())
    }

    fn act<'s>(&mut self, held: &mut Vec<Held<'s>>, scope: Option<&'s Scope<'s, '_>>) -> Verdict {
        let any = self.rng.usize(..held.len());
        match self.rng.u8(..100) {
            0..5 => held.extend(held[any].split(&mut self.rng)),
            5..8 => held.push(self.new_datum()),
            8..16 if held.len() > 4 => drop(held.swap_remove(any)),
            16..19 => self.read(&held[any])?,
            19..21 => self.on_host(held)?,
            21..25 if !self.streams.is_empty() => self.lease(held)?,
            25 if self.rng.bool() => self.wait()?,
            _ => self.submit(held, scope),
        }
        Ok(())
    }

    fn values(&mut self, len: usize) -> Vec<u32> {
        (0..len).map(|_| self.rng.u32(..)).collect()
    }

    fn new_datum(&mut self) -> Held<'static> {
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
        Held { handle, area, writable: true }
    }

    fn submit<'s>(&mut self, held: &[Held<'s>], scope: Option<&'s Scope<'s, '_>>) {
        self.tasks += 1;
        let operands = Operands::draw(held, &mut self.rng);
        let (inputs, outputs) = operands.areas();
        let fails = self.trouble == Trouble::FailingTasks && self.rng.u8(..30) == 0;
        match self.model.admits(&operands.step, &inputs, &outputs) {
            Err(earlier) => self.model.poison(&outputs, earlier),
            Ok(()) if fails => self.model.poison(&outputs, self.tasks),
            Ok(()) => self.model.apply(&operands.step, &inputs, &outputs),
        }

        let devices = self.rt.devices().len();
        let on_cpu = devices == 0 || self.rng.u8(..100) < self.cpu_share;
        let place = if on_cpu { Place::Cpu } else { Place::Device(self.rng.usize(..devices)) };
        let priority = [0, 0, 0, 0, 0, -1, 1, 2][self.rng.usize(..8)];
        let (panics, has_status) = (self.rng.u8(..4) == 0, fails || self.rng.u8(..8) == 0);
        let (cpu_step, gpu_step) = (operands.step.clone(), operands.step.clone());
        macro_rules! submit_through {
            ($submitter:expr) => {
                $submitter
                    .task(operands.accesses())
                    .name(self.tasks.to_string())
                    .place(place)
                    .priority(priority)
                    .cpu(move |views| {
                        cpu_step.on_cpu(views);
                        if fails && panics {
                            panic_quietly();
                        }
                        if fails { Err(Status(1).into()) } else { Ok(()) }
                    })
                    .gpu(move |gpu, views| {
                        let word = has_status.then(|| gpu.status(|code| Status(code).into()));
                        let word = word.transpose()?.map_or(0, |word| word.ptr() as u64);
                        // SAFETY: the views and the word are this task's.
                        unsafe { gpu_step.queue(gpu.stream(), &views, (word, fails.into())) }?;
                        if fails && panics {
                            panic_quietly();
                        }
                        Ok(())
                    })
                    .submit()
                    .unwrap()
            };
        }
        match scope.filter(|_| self.rng.bool()) {
            Some(scope) => submit_through!(scope),
            None => submit_through!(self.rt),
        }
    }

    fn on_host(&mut self, held: &[Held<'_>]) -> Verdict {
        let operands = Operands::draw(held, &mut self.rng);
        let ran = self.rt.host(operands.accesses(), |views| operands.step.on_cpu(views));
        self.follow("a host access", &operands, ran)
    }

    /// Submits some tasks while the lease is open, and may queue its own step only after them.
    fn lease(&mut self, held: &[Held<'_>]) -> Verdict {
        let operands = Operands::draw(held, &mut self.rng);
        let stream = &self.streams[self.rng.usize(..self.streams.len())];
        let mut lease = match self.rt.lease(operands.accesses(), stream) {
            Ok(lease) => lease,
            Err(error) => return self.follow("a lease", &operands, Err(error)),
        };
        self.follow("a lease", &operands, Ok(()))?;
        (0..self.rng.u8(..4)).for_each(|_| self.submit(held, None));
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
        let (inputs, outputs) = operands.areas();
        if self.compare(what, ran, self.model.admits(&operands.step, &inputs, &outputs))? {
            self.model.apply(&operands.step, &inputs, &outputs);
        }
        Ok(())
    }

    fn read(&mut self, held: &Held<'_>) -> Verdict {
        let what = format!("reading {:?}", held.area);
        self.compare(&what, held.to_vec(), self.model.read(&held.area)).map(drop)
    }

    fn wait(&mut self) -> Verdict {
        match self.rt.wait() {
            Err(Error::Task(_)) if self.trouble == Trouble::FailingTasks => Ok(()),
            waited => self.compare("a wait", waited, Ok(())).map(drop),
        }
    }

    /// Returns whether the call succeeded.
    fn compare<T: PartialEq + std::fmt::Debug>(
        &mut self,
        what: &str,
        found: Result<T, Error>,
        expected: Outcome<T>,
    ) -> Verdict<bool> {
        let agrees = match (&found, &expected) {
            (Ok(found), Ok(expected)) => found == expected,
            (Err(Error::Task(error)), Err(task)) => error.task() == task.to_string(),
            (Err(error), Ok(_)) => self.trouble == Trouble::FailingDevice && is_injected(error),
            _ => false,
        };
        self.errors += usize::from(found.is_err());
        if agrees {
            Ok(found.is_ok())
        } else {
            Err(format!("after task {}, {what} gave {found:?}, not {expected:?}", self.tasks))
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

fn panic_quietly() {
    std::panic::resume_unwind(Box::new("as the program asked"));
}
