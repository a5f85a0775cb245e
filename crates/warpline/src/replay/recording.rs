//! Collecting the tasks that one thread submits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::thread::ThreadId;

use parking_lot::Mutex;

use super::Graph;
use crate::api::{Access, Claims, Handle, Recorded};
use crate::graph::{Job, Mode, Request, Scheduler, SharedBody, WhenFull};
use crate::kernel::Call;
use crate::reduction::Reducer;
use crate::{Error, Result, Runtime, Submitter, TaskBuilder, Unrecordable};

/// Creates tasks whose closures can run again. See [`Runtime::record`].
pub struct Recorder<'a> {
    runtime: &'a Runtime,
    on_this_thread: PhantomData<*const ()>,
}

impl<'a> Recorder<'a> {
    pub(crate) fn begin(runtime: &'a Runtime) -> Result<Self> {
        let recordings = &runtime.scheduler().recordings;
        if recordings.has_this_thread() {
            return Err(Unrecordable::Nested.into());
        }
        runtime.scheduler().allow_wait()?;
        recordings.begin();
        Ok(Self { runtime, on_this_thread: PhantomData })
    }

    pub(crate) fn finish(&self) -> Result<Graph> {
        Graph::new(self.runtime, self.runtime.scheduler().recordings.end())
    }

    /// The same as [`Runtime::task`], for bodies that are `Fn`.
    pub fn task<A: Access>(&self, accesses: A) -> TaskBuilder<'_, 'static, A, Recorded, Recorded> {
        self.runtime.task(accesses).recorded()
    }

    /// The same as [`Runtime::for_each`]. Each replay runs the kernel with these values.
    pub fn for_each<const D: usize>(&self, call: Call<'_, D>) -> Result<()> {
        self.runtime.for_each(call)
    }
}

impl Submitter for Recorder<'_> {
    fn runtime(&self) -> &Runtime {
        self.runtime
    }
}

impl Drop for Recorder<'_> {
    fn drop(&mut self) {
        self.runtime.scheduler().recordings.end();
    }
}

/// The tasks that threads are recording.
#[derive(Default)]
pub(crate) struct Recordings {
    /// The number of open recordings. While it is 0, submitters skip the lock. `Relaxed` is enough,
    /// since a thread needs to see only its own changes.
    count: AtomicUsize,
    by_thread: Mutex<HashMap<ThreadId, Vec<RecordedTask>>>,
}

/// A task as it was submitted.
#[derive(Clone)]
pub(super) struct RecordedTask {
    pub name: Cow<'static, str>,
    pub priority: i32,
    pub device: Option<usize>,
    pub claims: Vec<(Handle, Mode)>,
    pub reducers: Vec<(usize, Arc<dyn Reducer>)>,
    /// `None` for an upload of the claims.
    pub body: Option<SharedBody>,
}

impl Recordings {
    #[inline]
    pub fn has_this_thread(&self) -> bool {
        self.count.load(Relaxed) > 0 && self.look_up_this_thread()
    }

    #[cold]
    fn look_up_this_thread(&self) -> bool {
        self.by_thread.lock().contains_key(&thread::current().id())
    }

    /// Adds to this thread's recording.
    pub(super) fn extend(&self, tasks: impl IntoIterator<Item = RecordedTask>) {
        if let Entry::Occupied(recording) = self.by_thread.lock().entry(thread::current().id()) {
            recording.into_mut().extend(tasks);
        }
    }

    /// Adds an upload of these tensors to this thread's recording.
    pub fn add_upload(&self, tensors: &[Handle], device: usize) -> Result<()> {
        const NAME: &str = "upload";
        if tensors.iter().any(|handle| handle.owner.is_borrowed) {
            return Err(Unrecordable::Borrowed { task: NAME.into() }.into());
        }
        let claims = tensors.iter().map(|handle| (handle.clone(), Mode::Upload)).collect();
        let (name, device, reducers) = (NAME.into(), Some(device), Vec::new());
        self.extend([RecordedTask { name, priority: 0, device, claims, reducers, body: None }]);
        Ok(())
    }

    fn begin(&self) {
        self.by_thread.lock().insert(thread::current().id(), Vec::new());
        self.count.fetch_add(1, Relaxed);
    }

    fn end(&self) -> Vec<RecordedTask> {
        let ended = self.by_thread.lock().remove(&thread::current().id());
        ended.inspect(|_| _ = self.count.fetch_sub(1, Relaxed)).unwrap_or_default()
    }
}

/// Adds a task to this thread's recording, in place of running it.
#[cold]
pub(crate) fn record_task(
    scheduler: &Arc<Scheduler>,
    claims: &Claims<'_>,
    request: Request<'_>,
) -> Result<()> {
    let Request { name, priority, device, job, .. } = request;
    let Some(body) = (if let Job::Run(body) = job { SharedBody::new(body) } else { None }) else {
        return Err(Unrecordable::RunsOnce { task: name.into() }.into());
    };
    if claims.iter().any(|(handle, _)| handle.owner.is_borrowed) {
        return Err(Unrecordable::Borrowed { task: name.into() }.into());
    }
    if !scheduler.with_submit_guard(|guard| guard.are_disjoint(claims)) {
        return Err(Error::Overlap { task: name.into() });
    }
    let reducers =
        claims.reducers.iter().map(|&(index, reducer)| (index, reducer.shared())).collect();
    let claims = claims.iter().map(|&(handle, mode)| (handle.clone(), mode)).collect();
    scheduler.recordings.extend([RecordedTask {
        name,
        priority,
        device,
        claims,
        reducers,
        body: Some(body),
    }]);
    Ok(())
}

impl RecordedTask {
    /// Submits it as its recorder did. An upload is left out, since tasks fetch their own data.
    pub fn submit(&self, scheduler: &Arc<Scheduler>) -> Result<()> {
        let Some(body) = self.body.clone() else { return Ok(()) };
        let mut claims = Claims::at(self.device);
        self.claims.iter().for_each(|(handle, mode)| claims.push(handle, *mode));
        claims.reducers.extend(self.reducers.iter().map(|(index, reducer)| (*index, &**reducer)));
        let (name, job) = (self.name.clone(), Job::Run(body.into()));
        let Self { priority, device, .. } = *self;
        let mut request = Request { name, priority, device, job, ..Request::default() };
        scheduler.submit_task(&claims, &mut request, WhenFull::Pass)
    }
}
