//! How to learn whether a launched task failed.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::Mutex;
use warpline_device::{DeviceError, Sim};

use super::context::Gpu;
use super::resources::MirroredBuffer;
use crate::graph::{Job, RuntimeThread, Task, catch_panic, drop_quietly};
use crate::kernel::Program;
use crate::nested::{self, Family, Kin, Nesting};
use crate::{BodyError, Cause};

#[derive(Clone)]
pub(crate) enum StatusCheck {
    /// One for each call of a body that asked for one.
    Words(Arc<[StatusWord]>),
    /// The address in pinned memory of the word to which a kernel writes the code of a fault.
    Fault(u64, &'static Program),
    Simulated(Arc<SimulatedRuns>),
    /// The checks of a graph's steps, with their names.
    Steps {
        steps: Arc<Vec<(Cow<'static, str>, StatusCheck)>>,
        is_loop: bool,
    },
}

/// The outcomes of a simulated kernel, which in a graph runs many times.
#[derive(Default)]
pub(crate) struct SimulatedRuns {
    /// Like a status word, for the latest run.
    has_failed: AtomicU32,
    runs: AtomicU64,
    /// How many of the runs have been read.
    read: AtomicU64,
    /// Oldest first, each with the number of its run.
    failures: Mutex<VecDeque<(u64, Cause)>>,
}

impl SimulatedRuns {
    fn add(&self, result: Result<(), Cause>) {
        self.has_failed.store(result.is_err().into(), Relaxed);
        let run = self.runs.fetch_add(1, Relaxed);
        self.failures.lock().extend(result.err().map(|cause| (run, cause)));
    }

    /// Reads the next run, or all that there are. A loop ends with its first failure.
    fn read(&self, all: bool) -> Result<(), Cause> {
        let end = if all { self.runs.load(Relaxed) } else { self.read.load(Relaxed) + 1 };
        self.read.store(end, Relaxed);
        let mut failures = self.failures.lock();
        let count = failures.partition_point(|(run, _)| *run < end);
        failures.drain(..count).next().map_or(Ok(()), |(_, cause)| Err(cause))
    }
}

pub type Explain = Box<dyn Fn(i32) -> BodyError + Send + Sync>;

pub(crate) struct StatusWord {
    pub word: MirroredBuffer,
    pub explain: Option<Explain>,
}

impl StatusWord {
    /// Call only after the task has run.
    fn read(&self) -> Result<(), Cause> {
        // SAFETY: the copy has arrived, and the stream's resources outlive its tasks.
        let code = unsafe { (self.word.on_host as *const i32).read_volatile() };
        let explain = self.explain.as_ref().filter(|_| code != 0);
        catch_panic(|| explain.map_or(Ok(()), |explain| Err(explain(code))))
    }
}

impl Drop for StatusWord {
    fn drop(&mut self) {
        drop_quietly(self.explain.take());
    }
}

/// Why a task failed and, if it is a replay, the name of the step that failed.
pub(crate) type StatusResult = Result<(), (Cause, Option<Cow<'static, str>>)>;

impl StatusCheck {
    /// Call once for each launch, when it is done. Status words are read only if the task `ran` to
    /// its end on valid inputs.
    pub fn read(&self, ran: bool) -> StatusResult {
        self.read_passes(ran, false)
    }

    fn read_passes(&self, ran: bool, is_loop: bool) -> StatusResult {
        match self {
            Self::Words(words) if ran => {
                words.iter().try_for_each(StatusWord::read).map_err(|cause| (cause, None))
            }
            Self::Fault(word, program) if ran => {
                // SAFETY: the kernel has run, and the stream's resources outlive its tasks.
                let code = unsafe { (*word as *const u32).read_volatile() };
                program.fault(code).map_or(Ok(()), |it| Err((Cause::Panic(it.into()), None)))
            }
            Self::Words(_) | Self::Fault(..) => Ok(()),
            Self::Simulated(runs) => runs.read(is_loop).map_err(|cause| (cause, None)),
            Self::Steps { steps, is_loop } => {
                let results = steps.iter().map(|(name, check)| {
                    check
                        .read_passes(ran, *is_loop)
                        .map_err(|(cause, _)| (cause, Some(name.clone())))
                });
                // Each simulated step's result must be read, so this must not stop early.
                results.reduce(Result::and).unwrap_or(Ok(()))
            }
        }
    }

    /// For a step: the addresses on the device of the words that show its failure.
    pub fn words(&self) -> Vec<u64> {
        match self {
            Self::Words(words) => words.iter().map(|each| each.word.on_device).collect(),
            Self::Simulated(runs) => vec![runs.has_failed.as_ptr() as u64],
            Self::Fault(..) | Self::Steps { .. } => Vec::new(),
        }
    }

    /// For a step: makes it read as a success if it does not run.
    ///
    /// # Safety
    ///
    /// No launch of its graph is under way.
    pub unsafe fn clear(&self) {
        if let Self::Words(words) = self {
            // SAFETY: the graph keeps the words, and the rest is the caller's promise.
            words.iter().for_each(|each| unsafe { *(each.word.on_host as *mut i32) = 0 });
        }
    }
}

/// CPU bodies that run as one kernel of a simulated device. If the device dies, its thread drops
/// them without running them.
pub(crate) struct SimulatedKernel {
    runtime: u64,
    bodies: Vec<Box<dyn FnMut() + Send>>,
}

impl SimulatedKernel {
    /// Launches the bodies of staged tasks on a stream that is ordered for them, and gives each its
    /// check.
    ///
    /// A GPU body has submitted its children by the end of its launch, but these bodies run later. So
    /// the successors of any that may have children wait until it has run.
    pub fn launch_tasks(runtime: u64, tasks: &mut [Task], gpu: &mut Gpu<'_>) -> Result<(), Cause> {
        let mut kernel = Self::new(runtime);
        let launches_ahead = gpu.device().as_sim().is_some_and(Sim::launches_ahead);
        for task in tasks {
            let may_nest = !launches_ahead && task.repeatable_body().is_none();
            let Job::Run(body) = std::mem::take(&mut task.job) else { continue };
            let nesting = if may_nest { Nesting::OnDevice } else { Nesting::Refused };
            let family = Family::of(runtime, task, nesting);
            if may_nest {
                Kin::of(task).children = Some(family.clone());
            }
            let (mut body, args) = (Some(body), task.args.to_vec());
            // SAFETY: a simulated device's addresses are the host's, and the stream is ordered for
            // the task.
            let mut run =
                move || body.take().map_or(Ok(()), |body| unsafe { body.run_last(&args, None) });
            task.check = Some(kernel.add(move || nested::run_in(&family, &mut run)));
        }
        kernel.launch(gpu).map_err(Cause::Device)
    }

    pub fn new(runtime: u64) -> Self {
        Self { runtime, bodies: Vec::new() }
    }

    pub fn add(
        &mut self,
        mut body: impl FnMut() -> Result<(), Cause> + Send + 'static,
    ) -> StatusCheck {
        let runs = Arc::<SimulatedRuns>::default();
        let check = StatusCheck::Simulated(runs.clone());
        self.bodies.push(Box::new(move || runs.add(body())));
        check
    }

    /// The bodies run in reverse order, which exposes a batch whose tasks are not independent.
    pub fn launch(mut self, gpu: &mut Gpu<'_>) -> Result<(), DeviceError> {
        gpu.simulate(move || self.run())
    }

    fn run(&mut self) {
        let _guard = RuntimeThread::enter(self.runtime);
        self.bodies.iter_mut().rev().for_each(|body| body());
    }
}

impl Drop for SimulatedKernel {
    fn drop(&mut self) {
        let _guard = RuntimeThread::enter(self.runtime);
        self.bodies.drain(..).for_each(drop_quietly);
    }
}
