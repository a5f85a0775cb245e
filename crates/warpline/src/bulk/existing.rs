//! Filling tensors that exist from stored bytes, and storing theirs.
//!
//! A datum is held by a lease or a host access meanwhile. From there on it is memory at an address,
//! like that of other code, and goes to the copy engine without a task.

use std::collections::{BTreeMap, HashMap};
use std::panic::resume_unwind;
use std::sync::Arc;

use warpline_device::{Device, DeviceError, Direction, Extent, MemoryKind};

use super::io::{HostRange, transfer_on_host, with_io};
use crate::copy::{CopyBatch, CopyKind, CopyRequest, HostSide, StoredIo};
use crate::gpu::Backoff;
use crate::graph::{RuntimeThread, Scheduler};
use crate::memory::Residency;
use crate::{AnyData, Data, Error, Place, Result, Runtime};

/// A lone upload of this size is over before a thread of the copy engine would have woken.
const MAX_INLINE_BYTES: usize = 128 << 10;

/// A tensor for [`Runtime::load_into`] and [`Runtime::store`]: a [`Data`] or an [`AnyData`], by
/// `into()`, or other code's memory.
#[derive(Clone, Debug)]
pub struct Existing<'a>(Kind<'a>);

#[derive(Clone, Debug)]
enum Kind<'a> {
    Data(AnyData<'a>),
    Foreign(Place, Memory),
}

#[derive(Clone, Copy, Debug)]
struct Memory {
    address: u64,
    bytes: usize,
    padding: u32,
}

impl Existing<'_> {
    /// Other code's memory. A load may overwrite the `padding` bytes after it, and can then send
    /// neighbours on a device with one copy.
    ///
    /// # Safety
    ///
    /// The memory is at `place`, and stays allocated while this is used. All work on it has ended
    /// before a call takes this, and none begins until that call returns, except that others may
    /// read what is being stored. For a load, it is writable, its padding is unused, and it overlaps
    /// no other tensor of the call.
    pub unsafe fn at(place: Place, address: u64, bytes: usize, padding: u32) -> Self {
        Self(Kind::Foreign(place, Memory { address, bytes, padding }))
    }

    /// The size of the tensor.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Kind::Data(data) => data.bytes(),
            Kind::Foreign(_, memory) => memory.bytes,
        }
    }
}

impl<'a> From<AnyData<'a>> for Existing<'a> {
    fn from(data: AnyData<'a>) -> Self {
        Self(Kind::Data(data))
    }
}

impl<'a> From<&AnyData<'a>> for Existing<'a> {
    fn from(data: &AnyData<'a>) -> Self {
        data.clone().into()
    }
}

impl<'a, T> From<&Data<'a, T>> for Existing<'a> {
    fn from(data: &Data<'a, T>) -> Self {
        data.any().into()
    }
}

/// The tensors of one place, each with its offset in the storage.
#[derive(Default)]
struct Group<'a> {
    data: Vec<(u64, AnyData<'a>)>,
    foreign: Vec<(u64, Memory)>,
}

/// Moves the tensors' bytes from `transfer` for an upload, or to it for a download.
pub(crate) fn transfer_existing<'a, E: From<Error> + Send>(
    runtime: &Runtime,
    direction: Direction,
    tensors: impl Iterator<Item = (u64, Existing<'a>)>,
    transfer: impl Fn(u64, *mut [u8]) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let scheduler = runtime.scheduler();
    scheduler.allow_wait()?;
    let groups = group(scheduler, direction, tensors)?;
    let job = |io: &StoredIo<'_>| {
        let transfer = |(device, group)| Transfer { runtime, direction, device, io }.run(group);
        groups.into_iter().try_for_each(transfer)
    };
    with_io(scheduler, transfer, job).unwrap_or_else(|panic| resume_unwind(panic))
}

/// Sorts the tensors that have bytes by their device, which is `None` for the host.
fn group<'a>(
    scheduler: &Arc<Scheduler>,
    direction: Direction,
    tensors: impl Iterator<Item = (u64, Existing<'a>)>,
) -> Result<BTreeMap<Option<usize>, Group<'a>>> {
    let mut groups = BTreeMap::<_, Group<'_>>::new();
    for (offset, tensor) in tensors.filter(|(_, tensor)| tensor.bytes() > 0) {
        let too_large = Error::TooLarge { rows: tensor.bytes(), cols: 1 };
        offset.checked_add(tensor.bytes() as u64).ok_or(too_large)?;
        match tensor.0 {
            Kind::Foreign(Place::Cpu, memory) => {
                groups.entry(None).or_default().foreign.push((offset, memory));
            }
            Kind::Foreign(Place::Device(index), memory) => {
                groups.entry(Some(index)).or_default().foreign.push((offset, memory));
            }
            Kind::Data(data) => {
                let default =
                    || scheduler.default_device().filter(|_| direction == Direction::Upload);
                let device = holder_of(scheduler, &data)?.or_else(default);
                groups.entry(device).or_default().data.push((offset, data));
            }
        }
    }
    groups.keys().flatten().try_for_each(|&index| scheduler.start_device(index).map(drop))?;
    Ok(groups)
}

/// A device that has all of a datum now. Its unfinished tasks may change that, which costs a copy.
fn holder_of(scheduler: &Scheduler, data: &AnyData<'_>) -> Result<Option<usize>> {
    let handle = &data.handle;
    if handle.scheduler != scheduler.id {
        return Err(Error::ForeignData { task: super::load::NAME.into() });
    }
    let tree = &mut scheduler.dependencies.lock().tree;
    let leaves = tree.leaves_under(&handle.part);
    Ok((0..scheduler.devices().len()).find(|&device| {
        leaves.iter().all(|&leaf| matches!(tree.residency(leaf, device), Residency::Resident))
    }))
}

/// The part of a load or a store that concerns one place.
struct Transfer<'a> {
    runtime: &'a Runtime,
    direction: Direction,
    device: Option<usize>,
    io: &'a StoredIo<'a>,
}

impl Transfer<'_> {
    fn run(&self, Group { data, foreign }: Group<'_>) -> Result<()> {
        // SAFETY: the promise of `Existing::at`.
        unsafe { self.copy(&foreign) }?;
        if data.is_empty() {
            return Ok(());
        }
        let held = |addresses: Vec<u64>| {
            let memory = data.iter().zip(addresses).map(|((offset, data), address)| {
                (*offset, Memory { address, bytes: data.bytes(), padding: 0 })
            });
            // SAFETY: each caller below holds an access to the data, after all earlier work.
            unsafe { self.copy(&Vec::from_iter(memory)) }
        };
        let (rt, data) = (self.runtime, data.iter().map(|(_, data)| data));
        let (reads, writes) = (data.clone().map(AnyData::read), data.map(AnyData::write));
        let stream = self.device.map(|index| rt.scheduler().devices()[index].device.stream());
        match (stream.transpose()?, self.direction) {
            (None, Direction::Upload) => rt.host(Vec::from_iter(writes), |views| {
                held(views.into_iter().map(|view| view.as_mut_ptr() as u64).collect())
            })?,
            (None, _) => rt.host(Vec::from_iter(reads), |views| {
                held(views.iter().map(|view| view.as_ptr() as u64).collect())
            })?,
            (Some(stream), Direction::Upload) => {
                let mut lease = rt.lease(Vec::from_iter(writes), &stream)?;
                stream.synchronize()?;
                held(lease.views().iter().map(|view| view.ptr() as u64).collect())
            }
            (Some(stream), _) => {
                let mut lease = rt.lease(Vec::from_iter(reads), &stream)?;
                stream.synchronize()?;
                held(lease.views().iter().map(|view| view.ptr() as u64).collect())
            }
        }
    }

    /// # Safety
    ///
    /// The memory is as [`Existing::at`] demands.
    unsafe fn copy(&self, tensors: &[(u64, Memory)]) -> Result<()> {
        let scheduler = self.runtime.scheduler();
        let Some(index) = self.device.filter(|_| !tensors.is_empty()) else {
            let range = |&(offset, Memory { address, bytes, .. }): &(u64, Memory)| HostRange {
                offset,
                address,
                bytes,
            };
            // SAFETY: the caller's promise.
            unsafe { transfer_on_host(scheduler, tensors.iter().map(range), self.io) };
            return Ok(());
        };
        let state = &scheduler.devices()[index];
        let requests = requests_for(&state.device, tensors)?;
        if let (&[(offset, memory)], Direction::Upload) = (tensors, self.direction)
            && memory.bytes <= MAX_INLINE_BYTES
        {
            let (mut bytes, _runtime_thread) =
                (vec![0; memory.bytes], RuntimeThread::enter(scheduler.id));
            (self.io.transfer)(offset, &raw mut bytes[..]);
            // SAFETY: the caller's promise.
            return Ok(unsafe { state.copy_engine.upload_and_wait(&bytes, memory.address) }?);
        }
        let kind =
            if self.direction == Direction::Upload { CopyKind::Upload } else { CopyKind::Download };
        let (sender, receiver) = crossbeam_channel::bounded(1);
        // SAFETY: the caller's promise, and this waits until the engine is done with both sides.
        unsafe {
            let batch = CopyBatch { kind, requests, io: Some(self.io.unbounded()) };
            state.copy_engine.start(batch, move |result| drop(sender.send(result)));
        }
        Backoff::for_round_trip().spin_until(|| !receiver.is_empty());
        Ok(receiver.recv().expect("the engine finishes every batch")?)
    }
}

/// Asks the driver about each allocation once, or again when the tensors come back to it.
fn requests_for(device: &Device, tensors: &[(u64, Memory)]) -> Result<Vec<CopyRequest>> {
    let (mut allocation, mut chunk_id, mut chunk_ids) = (0..0, 0, HashMap::new());
    let request = |&(offset, Memory { address, bytes, padding }): &(u64, Memory)| {
        if !allocation.contains(&address) {
            let found = device.locate(address)?;
            let is_held = matches!(found.kind, MemoryKind::Device | MemoryKind::Managed);
            let holder = found.device.filter(|_| is_held);
            device.check_owns(holder.ok_or(DeviceError::NotDeviceMemory { address })?)?;
            allocation = found.allocation.unwrap_or(address..address);
            let count = chunk_ids.len() as u32;
            chunk_id = *chunk_ids.entry(allocation.start).or_insert(count);
        }
        let (extent, host) = (Extent { width: bytes, runs: 1 }, HostSide::Stored(offset));
        Ok(CopyRequest {
            host,
            device: extent.packed_at(address),
            extent,
            slack: padding,
            chunk_id,
        })
    };
    tensors.iter().map(request).collect()
}
