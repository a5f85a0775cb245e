//! The quick way back to the host, for the few bytes that an iterative program tests.
//!
//! An ordinary download starts once its writer is known to have run, and passes through a copy thread. So
//! a host access to small cells that a device writes is preceded by a *fetch*: an internal task on that
//! device, which queues the copies right behind the writer. It is only a shortcut. It takes no memory and
//! never fails, and what it leaves out is downloaded as usual.

use warpline_device::{CudaKernel, Direction};

use super::context::Gpu;
use super::launcher::Launcher;
use super::streams::{Sharing, StreamPoint, VectorClock};
use crate::error::BodyResult;
use crate::graph::{
    Internal, Job, Mode, Part, Report, Request, SubmitGuard, Task, TaskData, TaskRef,
};
use crate::memory::{Cell, CellState, CopyState};

/// Each cell is a copy of its own, which takes as long as a launch.
const MAX_CELLS: usize = 4;

const MAX_BYTES: usize = 32 << 10;

/// Behind deferred launches, this copies up to [`MAX_KERNEL_BYTES`] in the same graph. That saves a call to
/// the driver, and the device's switch to a copy engine.
static COPY: CudaKernel = CudaKernel::from_ptx("fetch", include_str!("fetch.ptx"));

const MAX_KERNEL_BYTES: usize = 1024;

/// For each cell, where in pinned memory it is being copied to.
#[derive(Default)]
pub(crate) struct Fetch([Option<u64>; MAX_CELLS]);

/// Submits a fetch for a host access with these claims, if they are small and one device has what the host
/// lacks. No reduction is open on them. The access must follow the result.
pub(crate) fn before_host_access<'p>(
    guard: &mut SubmitGuard<'_>,
    claims: impl Iterator<Item = (&'p Part, Mode)> + Clone,
) -> Option<TaskRef> {
    let inputs = claims.filter(|(_, mode)| mode.reads()).map(|(part, _)| part);
    let (tree, is_idle) = (&mut guard.state.tree, guard.scheduler.progress.unfinished() == 0);
    let (mut wanted, mut device) = (Vec::new(), None);
    (inputs.clone().map(Part::bytes).fold(0, usize::saturating_add) <= MAX_BYTES).then_some(())?;
    for leaf in Vec::from_iter(inputs.flat_map(|part| tree.leaves_under(part))) {
        let source = match (tree[leaf].writer.filter(|it| !it.is_finished()), &tree[leaf].cell) {
            (Some(writer), _) => writer.device(),
            // The access does not need the launcher, so it must not wait for one that may be busy.
            (None, Some(cell)) if is_idle && !cell.is_plain() => source_of(cell),
            (None, _) => None,
        };
        if source.is_some_and(|source| *device.get_or_insert(source) == source) {
            wanted.push((tree.part_of(leaf), Mode::Follow));
        }
    }
    (1..=MAX_CELLS).contains(&wanted.len()).then(|| {
        let (name, job, report) = ("fetch".into(), Job::Fetch(Box::default()), Report::Never);
        let request = Request { name, device, job, report, ..Request::default() };
        guard.submit(Internal::OfReduction(&wanted), request)
    })
}

fn source_of(cell: &Cell) -> Option<usize> {
    let state = cell.lock();
    state.source().filter(|_| is_wanted(&state)).map(|(device, _)| device)
}

fn is_wanted(state: &CellState) -> bool {
    state.host.is_stale() && !state.blank && state.poison.is_none() && !state.is_downloading()
}

impl Launcher<'_> {
    /// Takes a stream on which the fetch waits for no long work but its writers.
    #[inline(never)]
    pub fn start_fetch(&mut self, task: Task, needs: &VectorClock) {
        let streams = &mut self.streams;
        match streams.clear_for(needs, self.chooser.last_stream()) {
            Some(stream_id) if streams.prepare(stream_id, needs, Sharing::IfShort).is_ok() => {
                self.launch(task, stream_id)
            }
            _ if streams.done.covers(needs) => self.retire([task]),
            _ => self.ready.defer(task),
        }
    }

    /// Runs the job. The host waits for it, so nothing is left in the list.
    pub fn queue_fetch(&mut self, task: &TaskData, fetch: &mut Fetch, point: StreamPoint) {
        self.last_fetch = point;
        let joins_list = !self.streams.list.is_empty() && self.state.device.is_cuda();
        let mut gpu = self.streams.begin_body(point, task.id, false);
        let _ = fetch.queue(task, (self.device, &mut gpu), joins_list);
        self.streams.end_body(point);
        self.streams.send_list();
    }
}

impl Fetch {
    /// After an error, the remaining cells are left out.
    fn queue(
        &mut self,
        task: &TaskData,
        (device, gpu): (usize, &mut Gpu<'_>),
        joins_list: bool,
    ) -> BodyResult {
        for (each, pinned) in task.uses.iter().zip(&mut self.0) {
            let (state, extent) = (each.cell.lock(), each.cell.extent());
            let replica =
                state.replicas.get(device).filter(|it| it.content.is_valid() && is_wanted(&state));
            let from = replica.and_then(|replica| Some(replica.allocation.as_ref()?.at));
            drop(state);
            let (Some(from), bytes) = (from, extent.bytes()) else { continue };
            let to = gpu.mirrored(bytes, 1)?.on_host;
            // SAFETY: the task reads the cell, and the pinned memory is its own until it retires. A GPU
            // reaches that by the host's address.
            unsafe {
                if joins_list && extent.runs == 1 && bytes <= MAX_KERNEL_BYTES {
                    gpu.launch(&COPY, bytes, (from.address, to, bytes))?;
                    gpu.device().count_download(bytes);
                } else {
                    gpu.bare_stream().copy(
                        Direction::Download,
                        from,
                        extent.packed_at(to),
                        extent,
                    )?;
                }
            }
            *pinned = Some(to);
        }
        Ok(())
    }

    /// Call when the task retires. Its writers have retired too, so any failure of theirs shows as poison.
    pub fn deliver(&self, task: &TaskData) {
        for (each, pinned) in task.uses.iter().zip(self.0).filter(|_| task.failure.is_none()) {
            let (cell, extent) = (each.cell, each.cell.extent());
            let to = pinned
                .and_then(|_| cell.allocate_on_host(false).ok())
                .and_then(|()| cell.on_host());
            let mut state = cell.lock();
            if let Some((from, to)) =
                pinned.zip(to).filter(|_| is_wanted(&state) && state.writer == each.seen_writer)
            {
                // SAFETY: the copy has run. Nothing uses the host's memory while it is stale, and no
                // download is filling it.
                unsafe { extent.copy_on_host(extent.packed_at(from), to) };
                state.host = CopyState::Valid;
            }
        }
    }
}
