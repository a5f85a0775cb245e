//! The table that says where a collection's tensors lie.
//!
//! An entry points to the tensor's memory. If its cells are not contiguous on the device, it points
//! to the gather buffer of the task that entered it. That buffer is kept, and a release copies it
//! back.

use std::collections::HashMap;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;
use warpline_device::{Direction, Extent};

use crate::gpu::GatherBuffer;
use crate::graph::{Arg, Body};
use crate::memory::{Block, Cell, Pin};
use crate::{BodyError, Gpu};

/// Where one tensor of a [`Collection`](crate::Collection) lies. In CUDA C:
///
/// ```c
/// struct Span { long long offset; unsigned long long bytes; };
/// const float* tensor = (const float*)((size_t)table + table[i].offset);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    /// The bytes from the start of the table to the start of the tensor.
    pub offset: i64,
    /// The size of the tensor.
    pub bytes: u64,
}

// SAFETY: it is two integers of one size.
unsafe impl Zeroable for Span {}

// SAFETY: as above.
unsafe impl Pod for Span {}

/// The host's mirror of the table, as it will be once the gathers so far have run.
pub(crate) struct HostTable {
    address: u64,
    spans: Vec<Span>,
    /// The gather buffers that entries point to, by tensor.
    buffers: HashMap<u32, Arc<Block>>,
}

/// What a gather or a release does, and what it keeps until it has run.
pub(crate) struct TableUpdate {
    host_table: Arc<Mutex<HostTable>>,
    op: TableOp,
    /// Earlier tasks on the collection may still be using these.
    _old_buffers: Vec<Arc<Block>>,
    /// The cells that the table stops pointing to.
    _pins: Vec<Pin<Cell>>,
}

pub(super) enum TableOp {
    /// The task's first access is to the table, and its last are to these tensors. Unless the table
    /// `is_new`, only changed entries are stored, and usually there are none.
    Enter { tensors: Vec<u32>, is_new: bool },
    /// The task's first accesses are to these cells, each given as its tensor and its byte offset
    /// in that tensor.
    Restore(Vec<(u32, usize)>),
}

impl HostTable {
    pub fn new(tensors: usize) -> Self {
        Self { address: 0, spans: vec![Span::default(); tensors], buffers: HashMap::new() }
    }

    /// Returns the entries that have to be stored, and their address.
    fn enter(&mut self, tensors: &[u32], args: &[Arg], is_new: bool) -> (&[Span], u64) {
        self.address = args[0].at.address;
        let (mut first, mut end) = (self.spans.len(), 0);
        for (&index, arg) in tensors.iter().zip(&args[args.len() - tensors.len()..]) {
            let (index, bytes) = (index as usize, arg.bytes() as u64);
            let offset = if bytes > 0 { arg.at.address.wrapping_sub(self.address) } else { 0 };
            let span = Span { offset: offset as i64, bytes };
            if std::mem::replace(&mut self.spans[index], span) != span || is_new {
                (first, end) = (first.min(index), end.max(index + 1));
            }
        }
        (&self.spans[first.min(end)..end], self.address + (first * size_of::<Span>()) as u64)
    }

    fn address_of(&self, tensor: u32) -> u64 {
        self.address.wrapping_add_signed(self.spans[tensor as usize].offset)
    }
}

/// # Safety
///
/// There is room for the spans at `to`, on the GPU or else on the host.
unsafe fn store(spans: &[Span], to: u64, mut gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError> {
    let from = match &mut gpu {
        Some(gpu) => gpu.table(spans.iter().copied())?.ptr(),
        None => spans.as_ptr(),
    };
    // SAFETY: the caller's promise, and the launch's table stays until it has run.
    unsafe { copy(from as u64, to, size_of_val(spans), gpu) }
}

/// # Safety
///
/// Both sides have these bytes, on the GPU or else on the host, until the copy has run.
unsafe fn copy(
    from: u64,
    to: u64,
    bytes: usize,
    gpu: Option<&mut Gpu<'_>>,
) -> Result<(), BodyError> {
    let run = Extent { width: bytes, runs: 1 };
    let (from, to) = (run.packed_at(from), run.packed_at(to));
    // SAFETY: the caller's promise.
    unsafe {
        match gpu {
            Some(gpu) => gpu.bare_stream().copy(Direction::Within, from, to, run)?,
            None => run.copy_on_host(from, to),
        }
    }
    Ok(())
}

impl TableUpdate {
    pub(super) fn new(
        host_table: Arc<Mutex<HostTable>>,
        op: TableOp,
        _pins: Vec<Pin<Cell>>,
    ) -> Self {
        Self { host_table, op, _old_buffers: Vec::new(), _pins }
    }

    /// Call once, when the task has been staged with this many accesses.
    pub fn body(&mut self, accesses: usize, gather_buffers: &[GatherBuffer]) -> Body {
        let host_table = self.host_table.clone();
        match std::mem::replace(&mut self.op, TableOp::Restore(Vec::new())) {
            TableOp::Enter { tensors, is_new } => {
                for GatherBuffer { access, block, .. } in gather_buffers {
                    let tensor = tensors[access + tensors.len() - accesses];
                    self._old_buffers
                        .extend(host_table.lock().buffers.insert(tensor, block.clone()));
                }
                Body::repeatable(move |args, gpu| {
                    let mut host_table = host_table.lock();
                    let (spans, at) = host_table.enter(&tensors, args, is_new);
                    // SAFETY: the task writes the table, which has as many entries as the host's.
                    if spans.is_empty() { Ok(()) } else { unsafe { store(spans, at, gpu) } }
                })
            }
            TableOp::Restore(cells) => Body::repeatable(move |args, mut gpu| {
                let host_table = host_table.lock();
                cells.iter().zip(args).try_for_each(|(&(tensor, byte), cell)| {
                    let (from, to) = (host_table.address_of(tensor) + byte as u64, cell.at.address);
                    if from == to {
                        return Ok(());
                    }
                    // SAFETY: the task writes the cell, and the host's table keeps the buffer.
                    unsafe { copy(from, to, cell.bytes(), gpu.as_deref_mut()) }
                })
            }),
        }
    }
}
