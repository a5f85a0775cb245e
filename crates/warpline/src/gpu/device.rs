//! A device, as the rest of the runtime sees it.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;
use warpline_device::{Device, DeviceSlice, Sim};

use super::blocking::BlockingThread;
use super::launcher::Launcher;
use crate::copy::{CellRefs, CopyEngine, CopyResult};
use crate::graph::{Grant, Scheduler, Task, spawn};
use crate::memory::{Cell, PinnedPool, Pool};
use crate::trace::Timer;
use crate::{Builder, Result};

pub(crate) struct DeviceState {
    pub device: Device,
    /// False for a simulated device, which runs a task's CPU body as its kernel unless a test says otherwise.
    pub runs_gpu_bodies: bool,
    pub copy_engine: CopyEngine,
    pub pool: Arc<Pool>,
    pub pinned: Arc<PinnedPool>,
    pub timer: Option<Arc<Timer>>,
    /// Under [`Devices::Auto`](crate::Devices): whether the attempt to start the device succeeded.
    pub has_started: OnceLock<bool>,
    /// How many [`Acquired`](crate::graph::Acquired) on this device are active.
    pub active_holders: AtomicUsize,
    pub(super) blocking: BlockingThread,
    inbox: (Sender<Message>, Receiver<Message>),
    /// Whether the launcher and a copy thread are running. The device gets no task until they are.
    has_threads: AtomicBool,
    /// Whether the launcher can make progress without waiting for another thread.
    is_busy: AtomicBool,
    /// Whether it is in the loop that runs bodies.
    pub(super) is_launching: AtomicBool,
    launcher: Mutex<Option<JoinHandle<()>>>,
}

/// What other threads tell a launcher.
pub(crate) enum Message {
    Ready(Task),
    /// The last chunk of these cells' upload is queued.
    UploadQueued(CellRefs, CopyResult),
    /// A write-back has finished or failed.
    WrittenBack(CopyResult),
    /// Outside code has released a task that it had acquired.
    Released(Grant),
    /// Make a loop of the graph with this key, and say whether that worked.
    BuildLoop(usize, Sender<bool>),
    /// The graph with this key has no more replays.
    DropGraph(usize),
    /// Free these cells' spare copies on the device. The cells are sent back to the caller, because
    /// dropping the last reference to a cell frees its host memory.
    Trim(Vec<Arc<Cell>>, Sender<Vec<Arc<Cell>>>),
    /// Hand over the workspaces of the idle streams. The caller frees them, which may wait for the device.
    TakeWorkspaces(Sender<Vec<DeviceSlice<u8>>>),
    Stop,
}

impl DeviceState {
    /// `sharers` is how many ranks use the device.
    pub fn new(runtime: u64, device: Device, sharers: usize, settings: &Builder) -> Self {
        let timer = settings.trace.then(|| Arc::new(Timer::new(device.clone())));
        Self {
            runs_gpu_bodies: device.as_sim().is_none_or(Sim::runs_gpu_bodies),
            copy_engine: CopyEngine::new(runtime, device.clone(), settings.threads, timer.clone()),
            pool: Pool::new(device.clone(), settings.device_memory, sharers),
            pinned: PinnedPool::new(device.clone()),
            timer,
            device,
            has_started: OnceLock::new(),
            active_holders: AtomicUsize::new(0),
            blocking: BlockingThread::default(),
            inbox: crossbeam_channel::unbounded(),
            has_threads: AtomicBool::new(false),
            is_busy: AtomicBool::new(false),
            is_launching: AtomicBool::new(false),
            launcher: Mutex::new(None),
        }
    }

    /// Starts the launcher and the first copy thread, unless they are running. `index` is this
    /// device's index in the runtime.
    #[inline]
    pub fn start_threads(&self, scheduler: &Arc<Scheduler>, index: usize) -> Result<()> {
        if self.has_threads.load(Acquire) { Ok(()) } else { self.spawn_threads(scheduler, index) }
    }

    #[cold]
    fn spawn_threads(&self, scheduler: &Arc<Scheduler>, index: usize) -> Result<()> {
        let mut launcher = self.launcher.lock();
        self.copy_engine.start_threads(1)?;
        if launcher.is_none() {
            let (own, inbox) = (scheduler.clone(), self.inbox.1.clone());
            *launcher = Some(spawn(scheduler.id, "warpline-launcher", move || {
                Launcher::run(&own, index, &inbox)
            })?);
        }
        self.has_threads.store(true, Release);
        Ok(())
    }

    pub fn send(&self, message: Message) {
        debug_assert!(self.has_threads.load(Acquire), "a device is started before it gets work");
        self.inbox.0.send(message).expect("a device keeps a receiver");
    }

    pub(super) fn set_busy(&self, is_busy: bool) {
        self.is_busy.store(is_busy, Release);
    }

    /// Whether the launcher and the copy engine have nothing to do. The answer may be out of date.
    pub fn is_at_rest(&self) -> bool {
        self.copy_engine.is_idle() && self.inbox.0.is_empty() && !self.is_busy.load(Acquire)
    }

    /// A simulated device runs bodies as its kernels. The answer may be out of date.
    pub fn may_run_bodies(&self) -> bool {
        let flag = if self.runs_gpu_bodies { &self.is_launching } else { &self.is_busy };
        flag.load(Acquire) || self.active_holders.load(Acquire) > 0
    }

    pub fn stop(&self) {
        self.blocking.stop();
        let launcher = self.launcher.lock().take();
        if let Some(launcher) = launcher {
            self.send(Message::Stop);
            launcher.join().expect("a launcher catches its bodies' panics");
        }
        self.copy_engine.stop();
    }
}
