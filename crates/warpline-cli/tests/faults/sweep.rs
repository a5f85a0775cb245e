//! Running one job again and again, with a fault at one call after another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use warpline::device::{Call, DeviceError, Fault, Holdings, Sim};
use warpline::{Builder, Cause, Error, Result, Runtime};

use crate::child;
use crate::target::{Target, until, watched};

/// Those of all threads, also if they were caught.
static PANICS: AtomicUsize = AtomicUsize::new(0);

type Job = dyn Fn(&Runtime) -> Result<()> + Send + Sync;

/// A job, and the runtime that it gets.
#[derive(Clone)]
pub struct Sweep {
    /// Panics if its answer is wrong, or if its error is not the runtime's.
    job: Arc<Job>,
    settings: fn(Builder) -> Builder,
    devices: u64,
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// It comes after this many calls of the kind.
    Call(Fault, Call, usize),
    /// Other processes leave this many bytes of the device.
    Room(usize),
}

#[derive(Clone, Copy, Debug)]
struct Case {
    trouble: Trouble,
    device: usize,
    seed: u64,
    /// Whether kernels are short enough to go through graphs.
    is_deferred: bool,
}

struct Outcome {
    /// Whether the job got as far as the trouble.
    was_met: bool,
    has_failed: bool,
}

impl Sweep {
    pub fn new(job: impl Fn(&Runtime) -> Result<()> + Send + Sync + 'static) -> Self {
        Self { job: Arc::new(job), settings: |builder| builder, devices: 1 }
    }

    pub fn settings(self, settings: fn(Builder) -> Builder) -> Self {
        Self { settings, ..self }
    }

    pub fn devices(self, devices: u64) -> Self {
        Self { devices, ..self }
    }

    /// Panics unless every run ends with the right answer or the device's error, and leaves nothing
    /// behind. The job must make calls of the `expected` kinds.
    pub fn run(self, expected: &[Call]) {
        // Threads and panics can be counted only in a process that runs nothing else.
        if !child::is_child() {
            return print!("{}", child::passed(child::command().output().unwrap()));
        }
        let hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            PANICS.fetch_add(1, Relaxed);
            hook(info);
        }));
        let (idle_threads, mut runs, mut errors, mut met) = (threads(), 0, 0, Vec::new());
        for device in 0..self.devices as usize {
            let mut is_met = |trouble, is_deferred| {
                let outcome =
                    self.watch(Case { trouble, device, seed: runs, is_deferred }, idle_threads);
                runs += 1;
                errors += u64::from(outcome.has_failed);
                outcome.was_met
            };
            let deferred = [Call::Launch, Call::Aim, Call::Instantiate].map(|call| (call, true));
            for (call, is_deferred) in Call::ALL.iter().map(|&call| (call, false)).chain(deferred) {
                for &fault in faults(call) {
                    let troubles = positions(call).map(|after| Trouble::Call(fault, call, after));
                    let count =
                        troubles.take_while(|&trouble| is_met(trouble, is_deferred)).count();
                    met.extend((count > 0).then_some(call));
                }
            }
            let mut rooms = (0..).map(|power| Trouble::Room((256 << power) - 256));
            rooms.find(|&trouble| !is_met(trouble, false));
        }
        println!("{runs} runs, {errors} with an error");
        assert!(errors > 0 && expected.iter().all(|call| met.contains(call)), "only {met:?}");
    }

    fn watch(&self, case: Case, idle_threads: usize) -> Outcome {
        let (sweep, (sender, outcome)) = (self.clone(), mpsc::channel());
        let run = AssertUnwindSafe(move || sender.send(sweep.run_one(case)).unwrap());
        assert!(catch_unwind(move || watched(run)).is_ok(), "{case:?} went wrong");
        // The watchdog has a thread of its own.
        let ended = catch_unwind(|| watched(move || until(|| threads() <= idle_threads + 1)));
        assert!(ended.is_ok(), "{case:?} left a thread behind");
        assert_eq!(PANICS.load(Relaxed), 0, "a panic was caught in {case:?}");
        outcome.recv().unwrap()
    }

    fn run_one(&self, Case { trouble, device, seed, is_deferred }: Case) -> Outcome {
        let time = is_deferred.then_some(Duration::ZERO);
        let target = Target::sim(seed).with_kernel_time(time).times(self.devices);
        let sims: Vec<&Sim> = target.devices.iter().filter_map(|each| each.as_sim()).collect();
        match trouble {
            Trouble::Call(fault, call, after) => sims[device].inject(fault, call, after),
            Trouble::Room(bytes) => sims[device].limit_memory(bytes),
        }
        let rt = (self.settings)(target.builder()).build().unwrap();
        let result = (self.job)(&rt);
        // Work that the job did not wait for may fail too.
        for error in [&result, &rt.wait()].into_iter().filter_map(|each| each.as_ref().err()) {
            assert!(trouble.explains(error), "{error:?}");
        }
        let was_met = match trouble {
            Trouble::Call(_, call, after) => sims[device].calls(call) > after,
            Trouble::Room(_) => result.is_err(),
        };
        assert!(was_met || result.is_ok(), "{result:?} with no fault");
        if result.is_err() && matches!(trouble, Trouble::Call(Fault::Passing, ..)) {
            (self.job)(&rt).expect("the runtime works on after a passing fault");
            rt.wait().unwrap();
        }

        // Chores free what was dropped, and the first trim may overtake them.
        until(|| {
            rt.trim();
            target.devices.iter().all(|device| device.data_bytes() == 0)
        });
        drop(rt);
        sims.iter().for_each(|sim| assert_eq!(sim.holdings(), Holdings::default()));
        Outcome { was_met, has_failed: result.is_err() }
    }
}

impl Trouble {
    fn explains(self, error: &Error) -> bool {
        let found = match error {
            Error::Device(error) => error,
            Error::Task(error) => match error.cause() {
                Cause::Device(error) => error,
                Cause::DeviceMemory { .. } => return matches!(self, Self::Room(_)),
                _ => return false,
            },
            _ => return false,
        };
        match self {
            Self::Call(Fault::Fatal, ..) => *found == DeviceError::Killed,
            Self::Call(_, call, _) => *found == DeviceError::Injected(call),
            Self::Room(_) => matches!(found, DeviceError::OutOfMemory { .. }),
        }
    }
}

/// No device survives a failed query.
fn faults(call: Call) -> &'static [Fault] {
    match call {
        Call::Query => &[Fault::Fatal],
        _ => &[Fault::Passing, Fault::Lasting, Fault::Fatal],
    }
}

/// Every one, except that a runtime polls for as long as it waits: queries go ever further apart.
fn positions(call: Call) -> impl Iterator<Item = usize> {
    let step = move |at: usize| if call == Call::Query { 1 + at / 16 } else { 1 };
    std::iter::successors(Some(0), move |&at| Some(at + step(at)))
}

fn threads() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}
