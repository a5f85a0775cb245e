//! Submitting tasks, and host accesses.

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use warpline::access::AnyView;
use warpline::{CudaCall, Submitter};

use crate::access::{Accesses, warpline_access};
use crate::argument::{null, text};
use crate::body::{Body, Context, warpline_body, warpline_release};
use crate::kernel::warpline_call;
use crate::runtime::{RUNTIMES, place_of, warpline_place, warpline_runtime};
use crate::status::{Failure, guard, warpline_status};

/// Zero is the default of each field. A task needs at least one of `cpu`, `gpu` and `call`. With a body for
/// both sides and no place, it runs on a device if there is one.
#[repr(C)]
pub struct warpline_task {
    /// For errors and traces. The default is the kernel's name, if there is a `call`.
    pub name: *const c_char,
    pub accesses: *const warpline_access,
    pub access_count: usize,
    /// The body for a CPU, which is also the kernel on a simulated device. Tasks that it submits on this task's
    /// data come after it, and before whatever follows this task.
    pub cpu: warpline_body,
    /// The body for a GPU. It runs on the host with the device current, and queues work through
    /// `warpline_gpu_launch` or `warpline_gpu_stream`. It should not block.
    pub gpu: warpline_body,
    /// In place of `gpu`: one kernel, with no callback. If it gets the pointer of a region, it needs the pitch too.
    pub call: warpline_call,
    /// What the bodies get. It must stay valid until the task has finished, unless it is copied.
    pub context: *mut c_void,
    /// If this is not 0, that many bytes are copied, and the bodies get the copy.
    pub context_size: usize,
    /// Called once with what the bodies get, on any thread, even if the task is refused or skipped.
    pub release: warpline_release,
    pub place: warpline_place,
    /// Of the tasks that are ready, those of higher priority start first.
    pub priority: c_int,
}

enum OnGpu {
    Absent,
    Body(Body),
    Call(CudaCall),
}

/// Hands a task to the runtime, which copies the description. It waits only if the window is full.
///
/// An error means that the task was refused. A failure of the task itself comes back from a later read or wait,
/// and spreads to the tasks that read what it writes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_submit(
    runtime: warpline_runtime,
    task: *const warpline_task,
) -> warpline_status {
    guard(|| {
        // SAFETY: the crate's contract, here and below.
        let task = unsafe { task.as_ref() }.ok_or_else(|| null("the task"))?;
        let context = match task.context_size {
            size @ 1.. if !task.context.is_null() => {
                // SAFETY: as above.
                unsafe { Context::copy_of(task.context, size, task.release) }?
            }
            _ => Context::new(task.context, task.release),
        };
        if task.context_size > 0 && task.context.is_null() {
            return Err(null("the context"));
        }
        let (rt, place) = (RUNTIMES.get(runtime.id)?, place_of(task.place)?);
        // SAFETY: as above.
        let (accesses, name) = unsafe {
            (Accesses::new(task.accesses, task.access_count)?, text(task.name, "the task's name")?)
        };
        let (accesses, mut name) = (accesses.list()?, name.map(|name| Cow::Owned(name.into())));
        let body = |function| Body { function, context: context.clone() };
        let has_call = task.call.kernel.id != 0 || task.call.argument_count > 0;
        let on_gpu = match (task.gpu, has_call) {
            (None, false) if task.cpu.is_none() => {
                return Err(Failure::invalid("a task needs `cpu`, `gpu` or `call`"));
            }
            (None, false) => OnGpu::Absent,
            (Some(function), false) => OnGpu::Body(body(function)),
            (None, true) => {
                // SAFETY: as above.
                let call = unsafe { task.call.read(accesses.len()) }?;
                name.get_or_insert_with(|| call.kernel().name().to_owned().into());
                OnGpu::Call(call)
            }
            (Some(_), true) => {
                return Err(Failure::invalid("a task cannot have both `gpu` and `call`"));
            }
        };

        // A builder's type says which bodies it has, and whether they can be recorded.
        macro_rules! with_gpu {
            ($builder:expr) => {
                match (on_gpu, $builder) {
                    (OnGpu::Absent, it) => it.submit(),
                    (OnGpu::Body(body), it) => {
                        it.gpu(move |gpu, views| body.on_gpu(gpu, &views)).submit()
                    }
                    // SAFETY: the crate's contract, which covers the kernel.
                    (OnGpu::Call(call), it) => unsafe { it.gpu_call(call) }.submit(),
                }
            };
        }
        macro_rules! submit {
            ($builder:expr) => {{
                let it = name
                    .into_iter()
                    .fold($builder.priority(task.priority), |it, name| it.name(name));
                let it = place.into_iter().fold(it, |it, place| it.place(place));
                match task.cpu.map(body) {
                    Some(cpu) => with_gpu!(it.cpu(move |views| cpu.call(&views))),
                    None => with_gpu!(it),
                }
            }};
        }
        Ok(match rt.is_recording() {
            true => submit!(Submitter::task(&*rt, &accesses[..])),
            false => submit!(rt.task(&accesses[..])),
        }?)
    })
}

/// Runs `body` on this thread as if it were the next task, and waits only for the tasks that it conflicts with.
/// If it fails, what it was to write is poisoned, as by a failed task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_host(
    runtime: warpline_runtime,
    accesses: *const warpline_access,
    access_count: usize,
    body: warpline_body,
    context: *mut c_void,
) -> warpline_status {
    guard(|| {
        let body = Body {
            function: body.ok_or_else(|| null("the body"))?,
            context: Context::new(context, None),
        };
        // SAFETY: the crate's contract.
        let (rt, accesses) =
            (RUNTIMES.get(runtime.id)?, unsafe { Accesses::new(accesses, access_count) }?);
        let (accesses, mut failure) = (accesses.list()?, None);
        // Only unwinding fails a host access. Started this way, it prints nothing.
        let mut run = |views: &[AnyView<'_>]| {
            if let Err(error) = body.call(views) {
                resume_unwind(Box::new(failure.insert(error).to_string()));
            }
        };
        let result = catch_unwind(AssertUnwindSafe(|| rt.host(&accesses[..], |views| run(&views))));
        match (result, failure) {
            (_, Some(failure)) => Err(failure),
            (Ok(result), None) => Ok(result?),
            (Err(panic), None) => resume_unwind(panic),
        }
    })
}
