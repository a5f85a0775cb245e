//! The launcher's loop: it reads its inbox, launches what is ready, and polls the device.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

use super::allocate::Allocate;
use super::backoff::Backoff;
use super::chooser::StreamChooser;
use super::device::{DeviceState, Message};
use super::ready::{Next, ReadyQueue};
use super::retire::LateFailures;
use super::stage::{Staged, Stager};
use super::streams::{LAUNCHES_PER_EVENT, StreamPoint, Streams, UPLOADS, VectorClock};
use crate::graph::{Scheduler, Task};
use crate::memory::{Change, MemoryPressure};
use crate::replay::GraphCache;

/// The longest time between polls while tasks are spread over several streams.
const POLL_INTERVAL: Duration = Duration::from_micros(100);

/// How long deferred launches wait for another task: about as long as two launches take.
const LINGER: Duration = Duration::from_micros(8);

pub(super) struct Launcher<'a> {
    pub scheduler: &'a Arc<Scheduler>,
    pub state: &'a DeviceState,
    /// The device's index in the runtime.
    pub device: usize,
    pub streams: Streams,
    pub graphs: GraphCache,
    pub chooser: StreamChooser,
    pub ready: ReadyQueue,
    pub stager: Stager<'a>,
    pub pressure: MemoryPressure<Task>,
    pub late_failures: LateFailures,
    pub last_fetch: StreamPoint,
    /// Scratch space for the tasks that are being retired, with the numbers of their launches.
    pub completed: Vec<(u64, Task)>,
    is_stopping: bool,
}

impl<'a> Launcher<'a> {
    /// The thread's main function.
    pub fn run(scheduler: &'a Arc<Scheduler>, device: usize, inbox: &Receiver<Message>) {
        let state = &scheduler.devices()[device];
        // The context opens only once there is work for it.
        let first = match inbox.recv() {
            Ok(Message::Stop) | Err(_) => return,
            Ok(message) => message,
        };
        state.set_busy(true);
        // Bodies may call CUDA themselves. If this fails, so will the calls for each task.
        let _current = state.device.enter();
        let mut launcher = Self {
            scheduler,
            state,
            device,
            streams: Streams::new(scheduler, state.device.clone()),
            graphs: GraphCache::default(),
            chooser: StreamChooser::new(),
            ready: ReadyQueue::new(scheduler.settings.device_memory),
            stager: Stager::new(scheduler, device),
            pressure: MemoryPressure::default(),
            late_failures: LateFailures::default(),
            last_fetch: StreamPoint::default(),
            completed: Vec::new(),
            is_stopping: false,
        };
        launcher.read_inbox(Some(first), inbox);
        while !launcher.is_stopping {
            state.set_busy(true);
            state.is_launching.store(true, Release);
            launcher.launch_ready(inbox);
            state.is_launching.store(false, Release);
            launcher.idle(inbox);
        }
    }

    /// Launches tasks until none can be launched.
    fn launch_ready(&mut self, inbox: &Receiver<Message>) {
        let mut since_poll = 0;
        loop {
            // On a single stream the launcher is the bottleneck, so it checks its inbox less often.
            let is_single = self.chooser.is_on_single_stream() || !self.streams.list.is_sent();
            if !is_single || since_poll % 16 == 0 || self.ready.is_empty() {
                self.read_inbox(None, inbox);
            }
            if since_poll >= LAUNCHES_PER_EVENT
                || !is_single && self.streams.polled_at.elapsed() > POLL_INTERVAL
            {
                self.poll(false);
                since_poll = 0;
            }
            if since_poll % 4 == 0
                && !self.streams.list.is_empty()
                && self.streams.list.is_overdue(Instant::now())
            {
                let _ = self.streams.record_event(self.streams.list.stream_id());
                self.poll(false);
            }
            if self.pressure.has_news() {
                self.serve_in_order();
            }
            match self.ready.pop(&self.streams) {
                Some(Next::Task(task)) => self.start(task),
                Some(Next::Batch(tasks)) => self.start_batch(tasks),
                Some(Next::EndOfWave) if self.streams.send_list_ahead() => {}
                Some(Next::EndOfWave) => self.streams.send_list(),
                None => {
                    self.stager.outbox.send();
                    let Some(message) = self.linger(inbox) else { return self.streams.send_list() };
                    self.read_inbox(Some(message), inbox);
                    continue;
                }
            }
            since_poll += 1;
        }
    }

    /// Waits briefly for a message, if that may bring more launches for the list. A launcher that keeps up
    /// with its submitter would otherwise send each one alone.
    fn linger(&mut self, inbox: &Receiver<Message>) -> Option<Message> {
        let began = (!self.streams.list.is_empty()).then(Instant::now)?;
        if self.is_stopping || !self.streams.may_list_wait(began) {
            return None;
        }
        while inbox.is_empty() && began.elapsed() < LINGER {
            std::hint::spin_loop();
        }

        inbox.try_recv().ok()
    }

    /// Returns when there may be something to launch. Records no event.
    fn idle(&mut self, inbox: &Receiver<Message>) {
        if self.ready.is_empty() && !self.ready.has_deferred() {
            self.chooser.end_burst();
        }
        let has_fetched = self.streams.done.has(self.last_fetch);
        let mut backoff = if has_fetched { Backoff::new() } else { Backoff::for_round_trip() };
        while !self.is_stopping && !self.poll(true) && !self.has_memory_news() {
            self.state.set_busy(!self.streams.are_idle());
            let has_nothing_to_poll = self.streams.are_idle() && self.pressure.is_empty();
            if has_nothing_to_poll && self.stager.relax() {
                self.pressure = MemoryPressure::default();
            }
            let message = match backoff.nap() {
                None if has_nothing_to_poll => backoff
                    .spin_until(|| !inbox.is_empty())
                    .then(|| inbox.try_recv().ok())
                    .flatten(),
                None => inbox.try_recv().inspect_err(|_| thread::yield_now()).ok(),
                Some(_) if has_nothing_to_poll => inbox.recv().ok(),
                Some(nap) => inbox.recv_timeout(nap).ok(),
            };
            if message.is_some() {
                self.state.set_busy(true);
                return self.read_inbox(message, inbox);
            }
            if self.serve_if_stalled() {
                return;
            }
        }
    }

    fn read_inbox(&mut self, first: Option<Message>, inbox: &Receiver<Message>) {
        let mut has_uploads = false;
        // Bounded, so that a fast submitter cannot keep the launcher reading forever.
        for message in first.into_iter().chain(inbox.try_iter().take(1024)) {
            match message {
                Message::Ready(task) => self.ready.push(task),
                Message::UploadQueued(cells, result) => {
                    self.stager.upload_queued(&cells, &result, &mut self.streams, |task| {
                        self.ready.push(task)
                    });
                    has_uploads = true;
                }
                Message::WrittenBack(result) => {
                    self.stager.evictor.written_back(result);
                    self.note(Change::CopyEnded);
                }
                Message::Released(grant) => self.take_back(grant),
                Message::BuildLoop(key, reply) => {
                    reply.send(self.graphs.build_loop(key)).expect("a caller waits for its loop")
                }
                Message::DropGraph(key) => self.graphs.remove(key),
                Message::Trim(cells, done) => {
                    cells
                        .iter()
                        .for_each(|cell| cell.drop_spare_copy(self.device, &self.streams.done));
                    done.send(cells).expect("a caller waits for its trim");
                }
                Message::TakeWorkspaces(reply) => {
                    reply.send(self.streams.take_workspaces()).expect("a caller waits for them")
                }
                Message::Stop => self.is_stopping = true,
            }
        }
        if has_uploads {
            // A later event would wait for later uploads too. If this fails, whoever needs it
            // retries.
            let _ = self.streams.record_event(UPLOADS);
            // The copy engine is kept busy, whether or not the streams have room.
            while let Some(task) = self.stager.next_from_backlog() {
                if let Some((task, _)) = self.stage(task) {
                    self.ready.push(task);
                }
            }
            self.note(Change::CopyEnded);
        }
    }

    /// Retires the tasks that have run, and returns whether the device made progress.
    fn poll(&mut self, whole_streams: bool) -> bool {
        let before = self.streams.done;
        self.streams.poll(whole_streams);
        self.chooser.observe(&self.streams);
        let has_advanced = self.streams.done != before;
        if has_advanced {
            self.retire_completed();
        }
        has_advanced
    }

    /// Returns the task and the work that it must follow, if it can be launched or has failed.
    /// Otherwise the task is deferred, blocked or parked, and becomes ready again later.
    #[inline]
    pub fn stage(&mut self, task: Task) -> Option<(Task, VectorClock)> {
        match self.stager.stage(task, &mut self.streams, Allocate::InOrder) {
            Staged::Ready(task, needs) => return Some((task, needs)),
            Staged::Deferred(task) => self.ready.defer(task),
            Staged::Blocked(task) => {
                // If neither holds, the prefetcher is stuck at an earlier task, and this one cannot
                // be served yet.
                let prefetcher = &self.stager.prefetcher;
                let may_be_due = prefetcher.is_at_end() || prefetcher.has_passed(task.id);
                self.pressure.block(task.id, task, may_be_due);
            }
            Staged::Parked => {}
        }
        None
    }
}
