//! How to learn whether a launched task failed.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use warpline_device::{DeviceError, Sim, Stream};

use super::resources::MirroredBuffer;
use crate::graph::{Job, RuntimeThread, Task, catch_panic, drop_quietly};
use crate::nested::{self, Family, Kin, Nesting};
use crate::{BodyError, Cause};

#[derive(Clone)]
pub(crate) enum StatusCheck {
    /// One for each call of a body that asked for one.
    Words(Arc<[StatusWord]>),
    /// The outcome of each run of a simulated kernel, oldest first.
    Simulated(Arc<Mutex<VecDeque<Result<(), Cause>>>>),
    /// The checks of a graph's steps, with their names.
    Steps(Arc<Vec<(Cow<'static, str>, StatusCheck)>>),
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
        match self {
            Self::Words(words) if ran => {
                words.iter().try_for_each(StatusWord::read).map_err(|cause| (cause, None))
            }
            Self::Words(_) => Ok(()),
            Self::Simulated(results) => {
                results.lock().pop_front().unwrap_or(Ok(())).map_err(|cause| (cause, None))
            }
            Self::Steps(steps) => {
                let results = steps.iter().map(|(name, check)| {
                    check.read(ran).map_err(|(cause, _)| (cause, Some(name.clone())))
                });
                // Each simulated step's result must be popped, so this must not stop early.
                results.reduce(Result::and).unwrap_or(Ok(()))
            }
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
    pub fn launch_tasks(runtime: u64, tasks: &mut [Task], stream: &Stream) -> Result<(), Cause> {
        let mut kernel = Self::new(runtime);
        let launches_ahead = stream.device().as_sim().is_some_and(Sim::launches_ahead);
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
        kernel.launch(stream).map_err(Cause::Device)
    }

    pub fn new(runtime: u64) -> Self {
        Self { runtime, bodies: Vec::new() }
    }

    pub fn add(
        &mut self,
        mut body: impl FnMut() -> Result<(), Cause> + Send + 'static,
    ) -> StatusCheck {
        let results = Arc::<Mutex<VecDeque<_>>>::default();
        let check = StatusCheck::Simulated(results.clone());
        self.bodies.push(Box::new(move || {
            let result = body();
            results.lock().push_back(result);
        }));
        check
    }

    /// The bodies run in reverse order, which exposes a batch whose tasks are not independent.
    pub fn launch(mut self, stream: &Stream) -> Result<(), DeviceError> {
        stream.simulate(move || self.run())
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
