//! Checking a copy, choosing its route, and following it to its end.

use super::buffer::Span;
use super::staging::{JobId, Staging};
use super::streams::{CopyStreams, Position, Route, WaitMode};
use crate::{Device, DeviceError, Direction, Result};

/// Which side of a copy is on the endpoint's device.
#[derive(Clone, Copy)]
pub(super) enum Operation {
    /// The target.
    Put,
    /// The source.
    Get,
}

/// A copy that has started.
#[derive(Clone, Copy)]
pub(super) enum InFlight {
    Empty,
    Direct(Position),
    Staged(JobId),
}

/// The part of an endpoint that moves bytes. It runs none of the user's code.
pub(super) struct Router {
    pub device: Device,
    /// Before `staging`, so that the streams are idle when its slots are freed.
    pub streams: CopyStreams,
    staging: Staging,
}

impl Router {
    pub fn new(device: Device) -> Self {
        Self { device, streams: CopyStreams::default(), staging: Staging::default() }
    }

    /// Starts a copy of `T`s, which will be waited for in this mode. After an error nothing
    /// is in flight.
    ///
    /// # Safety
    ///
    /// Both spans are valid, and are not raced on, until [`result`](Self::result) gives one.
    pub unsafe fn start<T>(
        &mut self,
        operation: Operation,
        from: Span<'_>,
        to: Span<'_>,
        mode: WaitMode,
    ) -> Result<InFlight> {
        let own = match operation {
            Operation::Put => to.device,
            Operation::Get => from.device,
        };
        let Some(own) = own else {
            return Err(DeviceError::NotOnDevice { device: self.device.id() });
        };
        self.device.check_owns(own.id())?;
        if from.len != to.len {
            return Err(DeviceError::Length { expected: to.len, given: from.len });
        }
        let bytes = to.len * size_of::<T>();
        if bytes == 0 {
            return Ok(InFlight::Empty);
        }
        if from.address.abs_diff(to.address) < bytes as u64 {
            return Err(DeviceError::Overlap);
        }
        // A GPU may have several handles, and ours is the one that counts our calls.
        let (source, target) = match operation {
            Operation::Put => (from.device, Some(&self.device)),
            Operation::Get => (Some(&self.device), to.device),
        };
        let (device, route) = match (source, target) {
            (None, _) => (&self.device, Route::Local(Direction::Upload)),
            (_, None) => (&self.device, Route::Local(Direction::Download)),
            (Some(source), Some(target)) if source.id() == target.id() => {
                (&self.device, Route::Local(Direction::Within))
            }
            (Some(source), Some(target)) if target.reaches(source) => {
                (target, Route::Peer(source.clone()))
            }
            (Some(source), Some(target)) => {
                let down =
                    (self.streams.open(source, Route::Local(Direction::Download))?, from.address);
                let up = (self.streams.open(target, Route::Local(Direction::Upload))?, to.address);
                self.staging.open(&self.device)?;
                // SAFETY: the caller's promise.
                let job = unsafe { self.staging.start(&mut self.streams, down, up, bytes) };
                return Ok(InFlight::Staged(job));
            }
        };
        let lane = self.streams.open(device, route)?;
        // SAFETY: the caller's promise.
        let position = unsafe { self.streams.copy(lane, from.address, to.address, bytes) }?;
        if mode == WaitMode::Poll {
            self.streams.record_event(lane);
        }
        Ok(InFlight::Direct(position))
    }

    /// Does the host's share of the copies that pass through it, without blocking.
    pub fn advance(&mut self) {
        self.staging.advance(&mut self.streams);
    }

    /// The result of a copy that no device will touch again. It is given only once.
    pub fn result(&mut self, copy: InFlight, mode: WaitMode) -> Option<Result<()>> {
        match copy {
            InFlight::Empty => Some(Ok(())),
            InFlight::Direct(position) => {
                self.streams.has_run(position, mode).map(|done| done.then_some(())).transpose()
            }
            InFlight::Staged(job) => self.staging.result(&mut self.streams, job, mode),
        }
    }

    /// Blocks for the [`result`](Self::result).
    pub fn wait(&mut self, copy: InFlight) -> Result<()> {
        self.result(copy, WaitMode::Block).expect("blocking lasts until the end")
    }
}
