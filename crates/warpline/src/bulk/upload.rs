//! Uploading tensors from the host to a device.

use super::session::{PackedTensors, UploadSession};
use super::{BATCH, Packing};
use crate::api::Handle;
use crate::copy::HostSide;
use crate::graph::{DependencyState, KeptLeaf, Mode, Scheduler, TaskRef};
use crate::memory::{AllocError, BlockOptions, Residency, drop_spare_copies, push_ahead};
use crate::{AnyData, Cause, Collection, Error, Result, Runtime};

const NAME: &str = "upload";

/// Above this size, zeroing a blank tensor on the device is faster than uploading zeros.
const MAX_ZEROS: usize = 64 << 10;

pub(crate) fn upload<'a>(
    runtime: &Runtime,
    tensors: impl Iterator<Item = AnyData<'a>>,
    packing: Packing,
) -> Result<Collection<'a>> {
    let scheduler = runtime.scheduler();
    let mut tensors = tensors.map(|tensor| match tensor.handle.scheduler == scheduler.id {
        true if tensor.handle.rank().is_some() => Err(Error::OwnedData { task: NAME.into() }),
        true if tensor.handle.is_given_back() => Err(Error::GivenBack { task: NAME.into() }),
        true => {
            tensor.handle.publish_if_from_body();
            Ok(tensor.handle)
        }
        false => Err(Error::ForeignData { task: NAME.into() }),
    });
    let device = packing.device(scheduler)?;
    if scheduler.recordings.has_this_thread() {
        let tensors = tensors.collect::<Result<Vec<_>>>()?;
        device.map(|device| scheduler.recordings.add_upload(&tensors, device)).transpose()?;
        return Ok(Collection::new(runtime, tensors, device));
    }
    scheduler.allow_wait()?;
    let Some(device) = device else {
        let all = Collection::new(runtime, tensors.collect::<Result<_>>()?, None);
        return runtime.download(&all).map(|()| all);
    };
    let mut upload =
        Upload::new(UploadSession::new(scheduler, device, NAME), packing, tensors.size_hint().0);
    let added = tensors.try_for_each(|tensor| tensor.map(|tensor| upload.add(tensor)));
    upload.end(added).map(|tensors| Collection::new(runtime, tensors, Some(device)))
}

/// An upload that is under way.
struct Upload<'a> {
    /// Dropped before the tensors, whose nodes a failed batch still needs.
    session: UploadSession<'a>,
    tensors: Vec<Handle>,
    packing: Packing,
    sorter: Sorter,
    /// How many of the tensors so far could be packed.
    packable: usize,
}

/// Decides for each tensor whether it is resident, is packed, or is uploaded by a task.
#[derive(Default)]
struct Sorter {
    /// How many of the tensors have been sorted.
    count: usize,
    /// The bytes of those that were resident or have been packed.
    bytes: usize,
    /// The ids of the placeholders so far, in order.
    placeholders: Vec<u64>,
    /// The indices of the tensors that were on the device before, in order.
    resident: Vec<usize>,
}

/// The tensors of one batch, by how they are uploaded.
struct Sorted {
    packed: PackedTensors,
    /// The packed tensors, each as its leaf and its index.
    leaves: Vec<(KeptLeaf, usize)>,
    by_task: Vec<usize>,
}

impl<'a> Upload<'a> {
    fn new(session: UploadSession<'a>, packing: Packing, count: usize) -> Self {
        let mut tensors = Vec::new();
        // The count is only a hint, so a failure does not matter.
        let _ = tensors.try_reserve_exact(count);
        Self { session, tensors, packing, sorter: Sorter::default(), packable: 0 }
    }

    #[inline]
    fn add(&mut self, tensor: Handle) {
        push_ahead(&mut self.tensors, tensor);
        if self.tensors.len() - self.sorter.count >= BATCH.max(self.packing.threshold) {
            self.send_batch();
        }
    }

    fn end(mut self, added: Result<()>) -> Result<Vec<Handle>> {
        if added.is_ok() {
            self.send_batch();
        }
        match added.and_then(|()| self.session.wait()) {
            Ok(()) => Ok(self.tensors),
            Err(error) => {
                self.session.wait_quietly();
                self.roll_back();
                Err(error)
            }
        }
    }

    fn send_batch(&mut self) {
        let (session, options) = (&self.session, self.packing.options);
        let device = session.device;
        let (mut placeholder, Sorted { mut packed, leaves, mut by_task }) =
            session.placeholder(|state, placeholder| {
                self.sorter.sort(state, &self.tensors, (device, options), placeholder)
            });
        if let Err(cause) = session.check_budget(self.sorter.bytes) {
            placeholder.fail(cause);
            return;
        }
        self.packable += packed.len();
        let shares = self.packable >= self.packing.threshold;
        // A task would fill managed memory by way of the bus.
        let allocated = (packed.len() > 0 && (shares || options.is_managed)).then(|| {
            packed.allocate(shares, |bytes, options, _| session.alloc(bytes, options).map(Some))
        });
        if let Some(Ok(())) = allocated {
            session.add_copies(
                leaves.iter().map(|(leaf, _)| leaf.clone()).zip(packed.allocations()),
                false,
            );
            let undo = move |scheduler: &Scheduler| {
                let tree = &mut scheduler.dependencies.lock().tree;
                leaves.iter().for_each(|(leaf, _)| tree.remove_copy(leaf, device));
            };
            // SAFETY: later tasks on the tensors follow the placeholder, and so does the freeing of
            // their data.
            unsafe { session.send(packed, None, placeholder, undo) };
        } else {
            drop(packed);
            match allocated {
                Some(Err(AllocError::Failed(error))) => _ = placeholder.fail(Cause::Device(error)),
                // A task can wait for memory.
                _ => by_task.extend(leaves.iter().map(|(_, index)| index)),
            }
            drop(placeholder);
        }
        if !by_task.is_empty() {
            let claim = |&index: &usize| (self.tensors[index].part.clone(), Mode::Read);
            session.submit_task(&Vec::from_iter(by_task.iter().map(claim)), options);
        }
    }

    /// Frees the copies that the upload has made.
    fn roll_back(&self) {
        let (mut state, mut cells) = (self.session.scheduler.dependencies.lock(), Vec::new());
        for (index, tensor) in self.tensors[..self.sorter.count].iter().enumerate() {
            if self.sorter.resident.binary_search(&index).is_err() {
                let leaves = state.tree.leaves_under(&tensor.part).into_iter();
                cells.extend(
                    leaves.filter_map(|leaf| state.tree.drop_lazy_copy(leaf, self.session.device)),
                );
            }
        }
        drop(state);
        drop_spare_copies(self.session.state(), cells);
        self.session.state().pool.shrink();
    }
}

impl Sorter {
    /// Sorts the tensors that were added since the last call. Later tasks on the packed ones follow
    /// `placeholder`.
    fn sort(
        &mut self,
        state: &mut DependencyState,
        tensors: &[Handle],
        (device, options): (usize, BlockOptions),
        placeholder: TaskRef,
    ) -> Sorted {
        let DependencyState { tree, collections, reductions, .. } = state;
        let batch = std::mem::replace(&mut self.count, tensors.len())..tensors.len();
        let mut sorted = Sorted {
            packed: PackedTensors::new(options, batch.len()),
            leaves: Vec::with_capacity(batch.len()),
            by_task: Vec::new(),
        };
        self.placeholders.push(placeholder.id);
        for (index, tensor) in batch.clone().zip(&tensors[batch]) {
            let (part, bytes) = (&tensor.part, tensor.bytes());
            let leaf = tree.as_leaf(part);
            // The cell's state is up to date only if no task, collection or reduction is using it.
            let idle = leaf.filter(|&leaf| {
                tree[leaf].is_idle() && !collections.contains(leaf) && !reductions.is_open(leaf)
            });
            let is_ours = |writer: TaskRef| self.placeholders.binary_search(&writer.id).is_ok();
            if bytes == 0 || leaf.is_some_and(|leaf| tree[leaf].writer.is_some_and(is_ours)) {
                continue;
            }
            match idle.map(|leaf| (leaf, tree.residency(leaf, device))) {
                Some((leaf, Residency::Resident)) => {
                    tree[leaf].set_writer(placeholder);
                    self.resident.push(index);
                    self.bytes = self.bytes.saturating_add(bytes);
                }
                Some((leaf, Residency::Absent(host)))
                    if bytes <= MAX_ZEROS || !matches!(host, HostSide::Zeros) =>
                {
                    tree[leaf].set_writer(placeholder);
                    self.bytes = self.bytes.saturating_add(bytes);
                    sorted.packed.add(host, bytes, part.element.align());
                    push_ahead(&mut sorted.leaves, (tree.keep(leaf), index));
                }
                _ => {
                    let mut leaves = tree.leaves_under(part).into_iter();
                    let is_resident =
                        |leaf| matches!(tree.residency(leaf, device), Residency::Resident);
                    self.resident.extend(leaves.all(is_resident).then_some(index));
                    sorted.by_task.push(index);
                }
            }
        }
        sorted
    }
}
