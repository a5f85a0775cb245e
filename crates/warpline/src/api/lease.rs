//! Lending data on a device to code outside the runtime.

use std::fmt;
use std::marker::PhantomData;

use futures_channel::oneshot;
use warpline_device::Stream;

use super::access::{Access, Claims};
use super::runtime::Runtime;
use crate::cluster::RunOn;
use crate::gpu::wait_for_event;
use crate::graph::{
    AcquireJob, Acquired, FailureLog, FlushGuard, Job, Report, Request, WindowExemption,
    outside_bodies, refuse_in_body, wake,
};
use crate::{Result, TaskError};

/// Data kept on a device for the user's own stream. See [`Runtime::lease`].
///
/// Dropping it orders later tasks after all that is queued on that stream by then.
pub struct Lease<'a, A: Access> {
    /// The launcher must still be running to take the lease back.
    runtime: PhantomData<&'a Runtime>,
    stream: &'a Stream,
    accesses: A,
    open: OpenLease,
    _flush: FlushGuard,
}

/// Data that the launcher has handed out. Dropping this returns it, even if it never became a
/// [`Lease`].
///
/// Only the user can end a lease, so until then waits count its task as finished, and the window
/// does not apply.
struct OpenLease {
    _exemption: WindowExemption,
    acquired: Acquired,
}

impl Drop for OpenLease {
    fn drop(&mut self) {
        self.acquired.scheduler().progress.start();
    }
}

type Answer = Result<OpenLease, TaskError>;

impl Runtime {
    /// Brings data to the device of `stream`, and keeps it there, in place, for work that the
    /// caller queues on that stream.
    ///
    /// A lease is ordered like a task with these accesses. The call returns once the tasks before
    /// it are launched, and the stream waits for them. Tasks that conflict with the lease wait
    /// until it is dropped, so drop it before waiting for them, as with a lock. Splitting the
    /// leased data conflicts with any lease, so make parts beforehand.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let stream = rt.devices()[0].stream()?;
    /// let x = rt.data(vec![1.0f32; 8]);
    ///
    /// let mut lease = rt.lease(x.update(), &stream)?;
    /// let pointer: *mut f32 = lease.views().ptr(); // for cuFFT, NCCL, cudarc...
    /// assert!(!pointer.is_null());
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn lease<'a, A: Access>(&'a self, accesses: A, stream: &'a Stream) -> Result<Lease<'a, A>> {
        self.scheduler().allow_wait()?;
        let (sender, receiver) = crossbeam_channel::bounded(1);
        let flush =
            self.submit_lease(&accesses, stream, move |answer| drop(sender.send(answer)))?;
        let answer = receiver.recv().expect("a launcher answers every lease");
        Lease::new(answer, accesses, stream, flush)
    }

    /// [`lease`](Self::lease) as a future.
    ///
    /// The lease is submitted by this call, so tasks that conflict with it wait for the future as
    /// they would for the lease. Dropping the future is like dropping the lease unused: what it was
    /// to `write` then has arbitrary values. A failure that the future has not returned is kept for
    /// a later wait.
    ///
    /// ```
    /// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
    /// let stream = rt.devices()[0].stream()?;
    /// let x = rt.data(vec![1.0f32; 8]);
    ///
    /// let mut lease = pollster::block_on(rt.lease_async(x.read(), &stream))?;
    /// assert_eq!(lease.views().len(), 8);
    /// # Ok::<(), warpline::Error>(())
    /// ```
    pub fn lease_async<'a, A: Access>(
        &'a self,
        accesses: A,
        stream: &'a Stream,
    ) -> impl Future<Output = Result<Lease<'a, A>>> + use<'a, A> {
        let ((sender, receiver), scheduler) = (oneshot::channel(), self.scheduler().clone());
        let runtime = scheduler.id;
        let reply = move |answer: Answer| {
            if let Err(failure) = &answer {
                scheduler.failures.log(failure);
            }
            wake(move || drop(sender.send(answer)));
        };
        let flush =
            refuse_in_body(runtime).and_then(|()| self.submit_lease(&accesses, stream, reply));
        async move {
            let (flush, answer) = (flush?, outside_bodies(runtime, receiver).await?);
            Lease::new(answer.expect("a launcher answers every lease"), accesses, stream, flush)
        }
    }

    /// The caller keeps the returned guard while the lease may be open. Otherwise, a fixed batch
    /// with one task that depends on the lease would make its other tasks wait for the lease too.
    fn submit_lease(
        &self,
        accesses: &impl Access,
        stream: &Stream,
        reply: impl FnOnce(Answer) + Send + 'static,
    ) -> Result<FlushGuard> {
        let scheduler = self.scheduler();
        let device = Some(scheduler.device_of(stream)?);
        let claims = Claims::of(accesses, device);
        // Tasks can queue behind the lease from the moment that it is submitted.
        let exemption = scheduler.exempt_from_window();
        let job = Job::Acquire(AcquireJob::new(move |acquired| {
            if let Some(failure) = acquired.failure() {
                drop(exemption);
                return reply(Err(failure.clone()));
            }
            let scheduler = acquired.scheduler().clone();
            reply(Ok(OpenLease { _exemption: exemption, acquired }));
            // If the receiver is gone, dropping the `OpenLease` has already counted the task as
            // started again, so the runtime cannot end before the launcher has it back.
            scheduler.progress.finish(1);
        }));
        let request = Request {
            name: "lease".into(),
            device,
            job,
            report: Report::ToCaller,
            ..Request::default()
        };
        let flush = scheduler.flush();
        scheduler.submit_awaited(RunOn::All, &claims, request).map(|_| flush)
    }
}

impl<'a, A: Access> Lease<'a, A> {
    fn new(answer: Answer, accesses: A, stream: &'a Stream, _flush: FlushGuard) -> Result<Self> {
        let open = answer.map_err(FailureLog::report)?;
        let lease = Self { runtime: PhantomData, stream, accesses, open, _flush };
        // It is too late to refuse: a lease to write has already discarded the old contents.
        wait_for_event(stream, lease.open.acquired.event())?;
        Ok(lease)
    }

    /// The leased data, as a GPU body would get it.
    pub fn views(&mut self) -> A::Gpu<'_> {
        let task = self.open.acquired.task();
        let shape = self.accesses.declare(&mut Claims::at(task.device));
        A::gpu(shape, self.stream.device().id(), &mut task.args.iter())
    }
}

impl<A: Access> Drop for Lease<'_, A> {
    fn drop(&mut self) {
        self.open.acquired.release_after(self.stream);
    }
}

impl<A: Access> fmt::Debug for Lease<'_, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("stream", self.stream).finish_non_exhaustive()
    }
}
