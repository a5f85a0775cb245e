//! A step as a task: its bodies, and the ways to submit it.

use warpline::access::Access;
use warpline::{BodyError, Gpu, Kernel, Place, Recorder, Runtime, Scope};

use super::operands::Operands;
use super::step::{Accesses, OnCpu, OnGpu, Step};
use crate::arithmetic::Status;

type Outcome = Result<(), BodyError>;
pub type StepKernel = Kernel<Body, <Accesses<'static> as Access>::Kind>;

/// One that has only a batched body for a GPU, and one that has a single body too.
pub static KERNELS: [StepKernel; 2] = [
    StepKernel::new("batched").cpu(Body::on_cpu).batched(Body::in_batch),
    StepKernel::new("either").cpu(Body::on_cpu).gpu(Body::on_gpu).batched(Body::in_batch),
];

/// How a task fails or does not, after it has run its step.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Ending {
    pub fails: bool,
    pub panics_on_cpu: bool,
    pub panics_on_gpu: bool,
    pub has_status: bool,
}

#[derive(Clone, PartialEq)]
pub struct Body(pub Step, pub Ending);

impl Body {
    pub fn on_cpu(&self, views: OnCpu<'_>) -> Outcome {
        self.0.on_cpu(views);
        panic_quietly_if(self.1.panics_on_cpu);
        if self.1.fails { Err(Status(1).into()) } else { Ok(()) }
    }

    pub fn on_gpu(&self, gpu: &mut Gpu<'_>, views: OnGpu<'_>) -> Outcome {
        let status = self.status(gpu)?;
        // SAFETY: the views and the word are this task's.
        unsafe { self.0.queue(gpu.stream(), &views, status) }?;
        panic_quietly_if(self.1.panics_on_gpu);
        Ok(())
    }

    fn in_batch(&self, gpu: &mut Gpu<'_>, batch: &[OnGpu<'_>]) -> Outcome {
        let status = self.status(gpu)?;
        // SAFETY: the views and the word are this batch's.
        unsafe { self.0.queue_batch(gpu, batch, status) }?;
        panic_quietly_if(self.1.panics_on_gpu);
        Ok(())
    }

    /// The address of the status word or 0, and what to store there.
    fn status(&self, gpu: &mut Gpu<'_>) -> Result<(u64, i32), BodyError> {
        let word = self.1.has_status.then(|| gpu.status(|code| Status(code).into()));
        Ok((word.transpose()?.map_or(0, |word| word.ptr() as u64), self.1.fails.into()))
    }
}

fn panic_quietly_if(panics: bool) {
    if panics {
        std::panic::resume_unwind(Box::new("as the program asked"));
    }
}

/// All that is drawn for a task beside its operands.
#[derive(Clone, Copy)]
pub struct Manner {
    pub place: Place,
    pub priority: i32,
    /// Without one, the task has closures.
    pub kernel: Option<&'static StepKernel>,
    pub ending: Ending,
}

/// What begins a task.
#[derive(Clone, Copy)]
pub enum Via<'s, 'e> {
    Runtime,
    Scope(&'s Scope<'s, 'e>),
    Recorder(&'s Recorder<'s>),
}

impl Via<'_, '_> {
    pub fn submit(self, rt: &Runtime, number: u32, operands: &Operands<'_>, manner: Manner) {
        let body = Body(operands.step.clone(), manner.ending);
        macro_rules! through {
            ($submitter:expr) => {{
                let task = $submitter.task(operands.accesses()).name(number.to_string());
                let (task, twin) =
                    (task.place(manner.place).priority(manner.priority), body.clone());
                match manner.kernel {
                    Some(kernel) => task.kernel(kernel, body).submit(),
                    None => task
                        .cpu(move |views| body.on_cpu(views))
                        .gpu(move |gpu, views| twin.on_gpu(gpu, views))
                        .submit(),
                }
            }};
        }
        let submitted = match self {
            Self::Scope(scope) => through!(scope),
            // As a library would, which does not know that it is being recorded.
            Self::Recorder(_) if manner.kernel.is_some() && number.is_multiple_of(2) => {
                through!(rt)
            }
            Self::Recorder(recorder) => through!(recorder),
            Self::Runtime => through!(rt),
        };
        submitted.unwrap();
    }
}
