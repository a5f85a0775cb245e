//! An endpoint's streams, and how far each has come.

use std::collections::VecDeque;

use crate::{Device, Direction, Event, Extent, Result, Stream};

/// One stream for each device and route that has been used.
#[derive(Default)]
pub(super) struct CopyStreams(Vec<CopyStream>);

#[derive(Clone, Copy)]
pub(super) struct StreamId(usize);

/// The first `count` copies of a stream.
#[derive(Clone, Copy)]
pub(super) struct Position {
    stream: StreamId,
    count: u64,
}

/// Whether to return or to block if a copy is still running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WaitMode {
    Poll,
    Block,
}

/// Where a stream's copies go.
pub(super) enum Route {
    /// Between its device and the host, or within its device.
    Local(Direction),
    /// Straight from this other device.
    Peer(Device),
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Local(one), Self::Local(other)) => one == other,
            (Self::Peer(one), Self::Peer(other)) => one.id() == other.id(),
            _ => false,
        }
    }
}

struct CopyStream {
    stream: Stream,
    route: Route,
    queued: u64,
    /// How many copies are known to have run.
    done: u64,
    /// Recorded events, each with the number of copies before it. Those rise, and exceed `done`.
    events: VecDeque<(u64, Event)>,
    free_events: Vec<Event>,
}

impl CopyStreams {
    pub fn open(&mut self, device: &Device, route: Route) -> Result<StreamId> {
        let fits =
            |queue: &CopyStream| queue.route == route && queue.stream.device().id() == device.id();
        if let Some(index) = self.0.iter().position(fits) {
            return Ok(StreamId(index));
        }
        let (stream, (queued, done, events, free_events)) = (device.stream()?, Default::default());
        self.0.push(CopyStream { stream, route, queued, done, events, free_events });
        Ok(StreamId(self.0.len() - 1))
    }

    /// Queues a copy with no event, for a caller that blocks on it at once.
    ///
    /// # Safety
    ///
    /// As for [`Stream::copy`], until [`has_run`](Self::has_run) gives `true` or an error.
    pub unsafe fn copy(
        &mut self,
        id: StreamId,
        from: u64,
        to: u64,
        bytes: usize,
    ) -> Result<Position> {
        let (queue, extent) = (&mut self.0[id.0], Extent { width: bytes, runs: 1 });
        let (from, to) = (extent.packed_at(from), extent.packed_at(to));
        // SAFETY: the caller's promise.
        unsafe {
            match &queue.route {
                Route::Local(direction) => queue.stream.copy(*direction, from, to, extent),
                Route::Peer(source) => queue.stream.copy_from_peer(source, from, to, extent),
            }
        }?;
        queue.queued += 1;
        Ok(Position { stream: id, count: queue.queued })
    }

    /// Puts an event behind a stream's last copy. If the device refuses, nothing is lost: a later
    /// event or an idle stream also shows that the copy has run.
    pub fn record_event(&mut self, id: StreamId) {
        let queue = &mut self.0[id.0];
        if let Some(event) = queue.free_events.pop().or_else(|| queue.stream.device().event().ok())
        {
            match queue.stream.record(&event) {
                Ok(()) => queue.events.push_back((queue.queued, event)),
                Err(_) => queue.free_events.push(event),
            }
        }
    }

    /// Whether the copies up to `position` have run. After an error they never will.
    pub fn has_run(&mut self, position: Position, mode: WaitMode) -> Result<bool> {
        let queue = &mut self.0[position.stream.0];
        if queue.done >= position.count {
            return Ok(true);
        }
        let passed = queue.events.partition_point(|&(count, _)| count < position.count);
        let next_event = queue.events.get(passed);
        let reached = match (next_event, mode) {
            (Some((_, event)), WaitMode::Poll) => event.is_done()?,
            (Some((_, event)), WaitMode::Block) => event.synchronize().map(|()| true)?,
            (None, WaitMode::Poll) => queue.stream.is_done()?,
            (None, WaitMode::Block) => queue.stream.synchronize().map(|()| true)?,
        };
        if reached {
            queue.done = next_event.map_or(queue.queued, |&(count, _)| count);
            let passed = passed + usize::from(next_event.is_some());
            queue.free_events.extend(queue.events.drain(..passed).map(|(_, event)| event));
        }
        Ok(reached)
    }
}

#[cfg(test)]
impl CopyStreams {
    /// The stream that was opened first, and the number of its free events.
    pub fn first(&self) -> (&Stream, usize) {
        (&self.0[0].stream, self.0[0].free_events.len())
    }
}
