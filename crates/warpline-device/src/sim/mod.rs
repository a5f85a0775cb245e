//! A simulated device: a test instrument that is as asynchronous as a GPU, and makes races show.
//!
//! Its memory is garbage when allocated and when freed. Its streams advance only while the host
//! queries or waits for them, in an order that starves some for long stretches, so that a missing wait
//! gives a wrong answer. One thread runs all of its work.

mod backend;
mod executor;
mod faults;
mod graph;
mod heap;
mod launch;
mod registry;

use std::fmt;
use std::sync::Arc;

pub(crate) use backend::Simulator;
use executor::Executor;
pub use faults::{Call, Fault};
pub use launch::{GraphNode, KernelCall, Launched};
pub(crate) use registry::locate;

use crate::Result;

/// How a simulated device copies to and from others. If two devices differ, the variant
/// that is listed later applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Peers {
    /// Directly, as a new device does.
    Direct,
    /// Direct copies report success and give zeros, as they can under an IOMMU.
    Zeros,
    /// Direct copies are not offered.
    Unavailable,
}

/// The resources that are allocated on a simulated device. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Holdings {
    /// Device memory, managed or not.
    pub device_bytes: usize,
    /// Pinned host memory.
    pub pinned_bytes: usize,
    /// Streams.
    pub streams: usize,
    /// Events.
    pub events: usize,
    /// Graphs, and captures that are still open.
    pub graphs: usize,
}

/// The controls of a simulated device.
///
/// ```
/// use warpline_device::{Call, Device};
///
/// let device = Device::sim(1);
/// device.as_sim().unwrap().fail(Call::Alloc, 1);
/// assert!(device.alloc::<u8>(8).is_ok());
/// assert!(device.alloc::<u8>(8).is_err());
/// ```
pub struct Sim(Arc<Executor>);

impl Sim {
    /// Lets `after` more calls of this kind through, and fails the next one.
    pub fn fail(&self, call: Call, after: usize) {
        self.inject(Fault::Passing, call, after);
    }

    /// Lets `after` more calls of this kind through, and injects `fault` into the next one.
    ///
    /// ```
    /// use warpline_device::{Call, Device, Fault};
    ///
    /// let device = Device::sim(1);
    /// let sim = device.as_sim().unwrap();
    /// sim.inject(Fault::Lasting, Call::CreateEvent, 1);
    /// assert_eq!([(); 3].map(|()| device.event().is_ok()), [true, false, false]);
    /// assert_eq!(sim.calls(Call::CreateEvent), 3);
    /// ```
    pub fn inject(&self, fault: Fault, call: Call, after: usize) {
        self.0.update(|state| state.faults.plan(fault, call, after));
    }

    /// How many calls of this kind have been made, with those that failed.
    pub fn calls(&self, call: Call) -> usize {
        self.0.update(|state| state.faults.calls(call))
    }

    /// What has been made on the device and not given back. A dead device answers too.
    ///
    /// ```
    /// use warpline_device::{Device, Holdings};
    ///
    /// let device = Device::sim(1);
    /// let (sim, slice) = (device.as_sim().unwrap(), device.alloc::<u32>(3)?);
    /// assert_eq!(sim.holdings().device_bytes, 12);
    /// drop(slice);
    /// assert_eq!(sim.holdings(), Holdings::default());
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn holdings(&self) -> Holdings {
        self.0.update(|state| {
            let [device_bytes, pinned_bytes] = state.heap.used();
            let (streams, events) = (state.streams.len(), state.events.len());
            let graphs = state.graphs.len() + state.captures.len();
            Holdings { device_bytes, pinned_bytes, streams, events, graphs }
        })
    }

    /// Kills the device, as an illegal address kills a context: queued work never runs, and every
    /// later call fails.
    pub fn kill(&self) {
        self.0.update(executor::State::kill);
    }

    /// Stalls each stream at its next piece of work of this kind, until the result is dropped.
    pub fn hold(&self, call: Call) -> Hold {
        self.0.update(|state| state.held.push(call));
        Hold { executor: self.0.clone(), call }
    }

    /// Sets how the device copies to and from others. That does not change what
    /// [`Device::reaches`](crate::Device::reaches) has already answered.
    pub fn set_peers(&self, peers: Peers) {
        self.0.update(|state| state.peers = peers);
    }

    /// Lets a runtime queue tasks behind closures that have not run yet, as it does on a GPU. That
    /// tests its waits harder, but those closures can then have no children.
    pub fn launch_ahead(&self) {
        self.0.update(|state| state.launches_ahead = true);
    }

    /// Whether [`launch_ahead`](Self::launch_ahead) has been called.
    pub fn launches_ahead(&self) -> bool {
        self.0.update(|state| state.launches_ahead)
    }

    /// Leaves this process `bytes` of the device's 16 GiB, as if another had taken the rest. What
    /// is allocated stays, and counts against that. Pinned memory does not.
    ///
    /// ```
    /// let device = warpline_device::Device::sim(1);
    /// device.as_sim().unwrap().limit_memory(100);
    /// let _slice = device.alloc::<u8>(60)?;
    /// assert_eq!(device.memory()?.free, 40);
    /// assert!(device.alloc::<u8>(41).is_err());
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn limit_memory(&self, bytes: usize) {
        self.0.update(|state| state.heap.limit(bytes));
    }

    /// Makes streams stop waiting for events, to show that a test would notice.
    ///
    /// # Safety
    ///
    /// Work then runs out of order. The caller keeps all memory and all that kernels borrow
    /// alive, and untouched by other threads, until every stream is idle.
    #[doc(hidden)]
    pub unsafe fn ignore_waits(&self) {
        self.0.update(|state| state.ignores_waits = true);
    }

    /// How copies from `source` behave. An error if that has been killed.
    fn peers_with(&self, source: &Self) -> Result<Peers> {
        Ok(source.0.peers()?.max(self.0.update(|state| state.peers)))
    }
}

/// Keeps one kind of work from running on a simulated device.
#[must_use]
pub struct Hold {
    executor: Arc<Executor>,
    call: Call,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.executor.update(|state| {
            if let Some(index) = state.held.iter().position(|&call| call == self.call) {
                state.held.swap_remove(index);
            }
        });
    }
}

impl fmt::Debug for Sim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sim").finish_non_exhaustive()
    }
}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold").field("call", &self.call).finish_non_exhaustive()
    }
}
