//! GPU bodies that may block, such as those that need an interpreter's lock.
//!
//! The launcher stages such a task and [hands it out](crate::graph::Acquired) to a thread that each device starts
//! when it first needs one. That runs the bodies one by one, by priority and then by age, on a stream of its own.

use std::collections::BinaryHeap;
use std::thread::JoinHandle;

use crossbeam_channel::Sender;
use parking_lot::Mutex;
use warpline_device::{Device, DeviceError, Stream};

use super::wait_for_event;
use crate::error::BodyResult;
use crate::graph::{AcquireJob, Acquired, Arg, Job, Queued, catch_panic, drop_quietly, spawn};
use crate::nested::{self, Family, Nesting};
use crate::trace::{Label, Row};
use crate::{Cause, trace};

pub(crate) type BlockingBody<'a> = Box<dyn FnOnce(&Stream, &[Arg]) -> BodyResult + Send + 'a>;

type Item = (Acquired, BlockingBody<'static>);

#[derive(Default)]
pub(crate) struct BlockingThread(Mutex<Option<(Sender<Item>, JoinHandle<()>)>>);

impl BlockingThread {
    /// The job of a task on a device that has this body.
    ///
    /// # Safety
    ///
    /// What `body` borrows lives until its task has finished.
    pub unsafe fn job(body: BlockingBody<'_>) -> Job {
        // SAFETY: only the lifetime changes, and the body is dropped before its task is released.
        let body = unsafe { std::mem::transmute::<BlockingBody<'_>, BlockingBody<'static>>(body) };
        Job::Acquire(AcquireJob::for_body(move |acquired| {
            if acquired.failure().is_some() {
                return drop_quietly(body);
            }
            let scheduler = acquired.scheduler().clone();
            let state = &scheduler.devices()[acquired.task().device.expect("it is on a device")];
            state.blocking.send(&state.device, (acquired.active(), body));
        }))
    }

    fn send(&self, device: &Device, (mut acquired, body): Item) {
        let mut thread = self.0.lock();
        if thread.is_none() {
            match start(acquired.scheduler().id, device) {
                Ok(started) => *thread = Some(started),
                Err(error) => {
                    drop_quietly(body);
                    return drop(acquired.fail(Cause::Device(error)));
                }
            }
        }
        let (sender, _) = thread.as_ref().expect("it has been started");
        assert!(sender.send((acquired, body)).is_ok(), "the thread runs until it is stopped");
    }

    /// Call when no task is left.
    pub fn stop(&self) {
        let thread = self.0.lock().take();
        if let Some((sender, thread)) = thread {
            drop(sender);
            thread.join().expect("the thread catches its bodies' panics");
        }
    }
}

fn start(runtime: u64, device: &Device) -> Result<(Sender<Item>, JoinHandle<()>), DeviceError> {
    let ((sender, receiver), stream) = (crossbeam_channel::unbounded::<Item>(), device.stream()?);
    let main = move || {
        // If this fails, so will the calls for each task.
        let _current = stream.device().enter();
        let queued = |item: Item| Queued { key: item.0.task().queue_key(), task: item };
        let mut ready = BinaryHeap::new();
        loop {
            ready.extend(receiver.try_iter().map(queued));
            let next = ready.pop().map(|first| first.task).or_else(|| receiver.recv().ok());
            let Some((mut acquired, body)) = next else { return };
            if let Err(cause) = run(&acquired, body, &stream) {
                acquired.fail(cause);
            }
            acquired.release_after(&stream);
        }
    };
    Ok((sender, spawn(runtime, "warpline-blocking", main)?))
}

fn run(acquired: &Acquired, body: BlockingBody<'_>, stream: &Stream) -> Result<(), Cause> {
    let (scheduler, task) = (acquired.scheduler(), acquired.task());
    let call = || {
        catch_panic(|| {
            wait_for_event(stream, acquired.event())?;
            body(stream, &task.args)
        })
    };
    let family = || Family::of(scheduler.id, task, Nesting::Refused);
    let run = || nested::run((scheduler.id, task.id), family, call).0;
    trace::span(&scheduler.tracer, Row::Caller, || Label::of(task), run)
}
