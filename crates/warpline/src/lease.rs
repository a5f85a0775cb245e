//! Letting a device address out of the runtime.

use std::sync::atomic::Ordering::Relaxed;

use warpline_device::Stream;

use crate::access::{Access, Claims};
use crate::dependencies::Request;
use crate::launcher::{Grant, Message, Port, follow};
use crate::task::Job;
use crate::{Error, Result, Runtime, failures};

/// Data held on a device for the user's own stream. See [`Runtime::lease`].
///
/// Dropping it orders later tasks after all that is queued on that stream by then.
pub struct Lease<'a, A: Access> {
    runtime: &'a Runtime,
    stream: &'a Stream,
    accesses: A,
    grant: Option<Grant>,
}

impl Runtime {
    /// Brings data to the device of `stream`, and keeps it there, in place, for work that the
    /// caller queues on that stream.
    ///
    /// A lease takes its turn like a task with these accesses. The call returns once the tasks
    /// before it are launched, and the stream waits for them. Tasks that conflict with the lease
    /// wait until it is dropped, so drop it before waiting for them, as with a lock. Splitting
    /// the leased data conflicts with any lease, so make parts beforehand.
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
        let engine = self.engine();
        engine.allow_wait()?;
        let on_stream = |port: &Port| port.device.id() == stream.device().id();
        let device = Some(engine.ports().iter().position(on_stream).ok_or(Error::ForeignStream)?);

        let (sender, granted) = crossbeam_channel::bounded(1);
        let mut claims = Claims::new();
        accesses.declare(&mut claims);
        let request =
            Request { name: "lease".into(), device, job: Job::Lease(sender), ..Request::default() };
        // Tasks can queue behind the lease from the moment that it is submitted.
        engine.open_leases.fetch_add(1, Relaxed);
        let answer =
            || granted.recv().expect("a launcher answers every lease").map_err(failures::report);
        let grant = engine.submit(&claims, request).and_then(|()| answer());
        let grant = grant.inspect_err(|_| _ = engine.open_leases.fetch_sub(1, Relaxed))?;
        drop(claims);

        // An open lease is not work that a wait could see to its end.
        engine.progress.finish(1);
        // It is too late to refuse: a lease to write has given up the old contents.
        let ordered = follow(stream, &grant.event);
        let lease = Lease { runtime: self, stream, accesses, grant: Some(grant) };
        Ok(ordered.map(|()| lease)?)
    }
}

impl<A: Access> Lease<'_, A> {
    /// The leased data, as a GPU body would get it.
    pub fn views(&mut self) -> A::Gpu<'_> {
        let shape = self.accesses.declare(&mut Claims::new());
        let args = self.grant.as_ref().map_or(&[][..], |grant| &grant.task.args);
        A::gpu(shape, self.stream.device().id(), &mut args.iter())
    }
}

impl<A: Access> Drop for Lease<'_, A> {
    fn drop(&mut self) {
        let (engine, Some(grant)) = (self.runtime.engine(), self.grant.take()) else { return };
        if self.stream.record(&grant.event).is_err() {
            // Without the event, only the host can order what follows. A dead device needs none.
            let _ = self.stream.synchronize();
        }
        engine.progress.start();
        engine.open_leases.fetch_sub(1, Relaxed);
        engine.tell_launcher(
            grant.task.device.expect("a lease is on a device"),
            Message::Returned(grant),
        );
    }
}
