//! Host accesses: closures that are ordered like tasks, and run on the caller's thread or for a
//! future.
//!
//! A future only receives the result. Its access is submitted at the call and runs regardless, so
//! dropping or forgetting the future affects no task. It owns no [`Runtime`], since dropping the
//! last of those blocks. A failure is logged before it is sent to a future, and counts as reported
//! only once a poll has returned it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use bytemuck::Pod;
use futures_channel::oneshot;

use super::access::{Access, Claims, Read, ReadRegion};
use super::data::{Data, Region};
use super::handle::Handle;
use super::runtime::Runtime;
use crate::cluster::RunOn;
use crate::error::MissingValue;
use crate::graph::{
    AcquireChannel, AcquireJob, Acquired, Arg, FailureLog, Job, Mode, Report, Request,
    RuntimeThread, Scheduler, drop_quietly, outside_bodies, refuse_in_body, wake,
};
use crate::trace::{Label, Row};
use crate::{Cause, Error, Result, TaskError, trace};

impl Runtime {
    /// Runs `body` on this thread as if it were the next task, and returns its result. This waits
    /// only for the tasks that the accesses conflict with.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.data(vec![1, 2, 3]);
    /// rt.host(x.update(), |x| x[0] = 10)?;
    /// assert_eq!(rt.host(x.read(), |x| x.iter().sum::<i32>())?, 15);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn host<A: Access, R>(
        &self,
        accesses: A,
        body: impl for<'v> FnOnce(A::Cpu<'v>) -> R,
    ) -> Result<R> {
        let mut claims = Claims::new();
        let shape = accesses.declare(&mut claims);
        // SAFETY: the arguments are those of the claims, which stay acquired while the closure
        // runs.
        let body = |args: &[_]| body(unsafe { A::cpu(shape, &mut args.iter()) });
        Ok(run_here(self.scheduler(), RunOn::All, &claims, body)?.expect("every rank runs it"))
    }

    /// [`host`](Self::host) as a future, with a `body` that runs on a worker.
    ///
    /// The access is submitted by this call, which never waits for the window. The body runs
    /// whether or not the future is polled or kept. If it panics, so does the poll. A failure that
    /// the future has not returned is kept for a later wait.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.data(vec![1, 2, 3]);
    /// let sum = rt.host_async(x.read(), |x| x.iter().sum::<i32>());
    /// rt.task(x.write()).cpu(|x| x.fill(0)).submit()?;
    /// assert_eq!(pollster::block_on(sum)?, 6);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn host_async<A, F, R>(
        &self,
        accesses: A,
        body: F,
    ) -> impl Future<Output = Result<R>> + Send + 'static + use<A, F, R>
    where
        A: Access,
        F: for<'v> FnOnce(A::Cpu<'v>) -> R + Send + 'static,
        R: Send + 'static,
    {
        let mut claims = Claims::new();
        let state = (accesses.declare(&mut claims), body);
        // A function pointer keeps `A`, which borrows its handles, out of the job's type.
        let call: fn((A::Shape, F), &[Arg]) -> R = |(shape, body), args| {
            // SAFETY: the job passes the arguments of these claims, while its task has acquired
            // them.
            body(unsafe { A::cpu(shape, &mut args.iter()) })
        };
        run_on_worker(self.scheduler(), &claims, state, call)
    }
}

impl<T: Pod + Send> Data<'_, T> {
    /// [`to_vec`](Self::to_vec) as a future. It gives the elements as of this call.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let x = rt.data(vec![1, 2]);
    /// let before = x.to_vec_async();
    /// rt.task(x.write()).cpu(|x| x.fill(0)).submit()?;
    /// assert_eq!(pollster::block_on(before)?, [1, 2]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn to_vec_async(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let scheduler = self.runtime().scheduler();
        run_on_worker(scheduler, &Claims::of(&self.read(), None), (), |(), args| {
            // SAFETY: the job passes the argument of this read, while its task has acquired it.
            unsafe { Read::<T>::cpu((), &mut args.iter()) }.to_vec()
        })
    }
}

impl<T: Pod + Send> Region<'_, T> {
    /// [`to_vec`](Self::to_vec) as a future. It gives the elements as of this call.
    ///
    /// ```
    /// let rt = warpline::Runtime::new()?;
    /// let last_row = rt.region(vec![1, 2, 3, 4], 2, 2)?.part(1.., ..)?;
    /// assert_eq!(pollster::block_on(last_row.to_vec_async())?, [2, 4]);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn to_vec_async(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let scheduler = self.runtime().scheduler();
        run_on_worker(scheduler, &Claims::of(&self.read(), None), (), |(), args| {
            // SAFETY: the job passes the argument of this read, while its task has acquired it.
            let region = unsafe { ReadRegion::<T>::cpu((), &mut args.iter()) };
            region.columns().collect::<Vec<_>>().concat()
        })
    }
}

pub(super) fn host_request(job: Job) -> Request<'static> {
    Request { name: "host access".into(), job, report: Report::ToCaller, ..Request::default() }
}

/// Runs `body` on this thread, unless the access is for another rank. A panic in it poisons what it
/// was to write, and then resumes unwinding.
pub(super) fn run_here<R>(
    scheduler: &Arc<Scheduler>,
    run_on: RunOn,
    claims: &[(&Handle, Mode)],
    body: impl FnOnce(&[Arg]) -> R,
) -> Result<Option<R>> {
    let (mut body, mut result) = (Some(body), None);
    run_erased(scheduler, run_on, claims, &mut |args| result = body.take().map(|body| body(args)))?;
    Ok(result)
}

/// The non-generic part of [`run_here`], which is compiled only once.
fn run_erased(
    scheduler: &Arc<Scheduler>,
    run_on: RunOn,
    claims: &[(&Handle, Mode)],
    body: &mut dyn FnMut(&[Arg]),
) -> Result<()> {
    scheduler.allow_wait()?;
    let channel = AcquireChannel::new();
    if !scheduler.submit_awaited(run_on, claims, host_request(channel.job()))? {
        return Ok(());
    }
    let mut acquired = channel.wait_until_staged(scheduler);
    if let Some(failure) = acquired.failure() {
        return Err(FailureLog::report(failure.clone()));
    }
    let runtime_thread = RuntimeThread::enter(scheduler.id);
    let result = run_body(&mut acquired, Row::Caller, body);
    drop((runtime_thread, acquired));
    result.map_err(report_or_unwind)
}

pub(super) fn run_on_worker<S: Send + 'static, R: Send + 'static>(
    scheduler: &Arc<Scheduler>,
    claims: &Claims<'_>,
    state: S,
    call: fn(S, &[Arg]) -> R,
) -> impl Future<Output = Result<R>> + Send + use<S, R> {
    let (runtime, (sender, receiver)) = (scheduler.id, oneshot::channel());
    let job = AcquireJob::on_worker(move |mut acquired| {
        let result = run_body(&mut acquired, Row::Worker, move |args| call(state, args));
        if let Err((failure, _)) = &result {
            acquired.scheduler().failures.log(failure);
        }
        // The future must be ready by the time that a wait for all tasks returns.
        acquired.release_and(|| wake(move || drop(sender.send(result))));
    });
    let request = host_request(Job::Acquire(job));
    let submitted = refuse_in_body(runtime)
        .and_then(|()| scheduler.submit_awaited(RunOn::All, claims, request));
    async move {
        submitted?;
        outside_bodies(runtime, receiver)
            .await?
            .expect("a worker answers every host access")
            .map_err(report_or_unwind)
    }
}

/// A task's failure, with its body's panic if that was the cause.
type Failure = (TaskError, Option<Box<dyn Any + Send>>);

/// Runs `body` unless the task has failed. Only a body that has begun can poison anything.
fn run_body<R>(
    acquired: &mut Acquired,
    row: fn(usize) -> Row,
    body: impl FnOnce(&[Arg]) -> R,
) -> Result<R, Failure> {
    let (tracer, task) = (&acquired.scheduler().tracer, acquired.task());
    let run = || match &task.failure {
        Some(failure) => {
            drop_quietly(body);
            Ok(Err(failure.clone()))
        }
        None => catch_unwind(AssertUnwindSafe(|| Ok(body(&task.args)))),
    };
    match trace::span(tracer, row, || Label::of(task), run) {
        Ok(result) => result.map_err(|failure| (failure, None)),
        Err(panic) => Err((
            acquired.fail(Cause::of_panic(&*panic)),
            Some(panic).filter(|it| !it.is::<MissingValue>()),
        )),
    }
}

fn report_or_unwind((failure, panic): Failure) -> Error {
    let error = FailureLog::report(failure);
    panic.map_or(error, |panic| resume_unwind(panic))
}
