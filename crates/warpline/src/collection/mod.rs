//! Many tensors as one access.
//!
//! For each place at which it is used, a collection has a [`proxy`]: two internal data that tasks
//! claim instead of the tensors. One is the [`table`] of where the tensors lie. The other, the
//! *contents*, has no elements, and only orders the tasks that use the collection and passes their
//! failures on.
//!
//! Tensors pass into and out of a proxy as lines do between caches ([`coherence`]). So a task on
//! the collection pays only for the tensors that were used individually since the previous one.
//!
//! The state is [`Collections`]. The task graph calls [`before_task`], [`before_split`],
//! [`Collections::split`] and [`before_release`].

mod access;
mod coherence;
mod proxy;
mod table;

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

pub use access::{CollectionMut, CollectionRef, ReadAll, UpdateAll};
pub(crate) use coherence::{before_release, before_split, before_task};
pub(crate) use proxy::{Collections, OverlapCheck};
pub use table::Span;
pub(crate) use table::TableUpdate;

use crate::api::Handle;
use crate::{AnyData, Runtime};

/// Tensors that a task can take as one access, however many they are. It is also a slice of them.
///
/// [`Runtime::upload`] and [`Runtime::load`] make one. The tensors stay ordinary data: tasks on one
/// of them and tasks on the collection are ordered like any other tasks whose data overlaps.
///
/// The first task on the collection at a place pays once for each tensor. Later ones pay only for
/// those that were used individually in between. From then on the tensors stay on that device until
/// the collection and its graphs are dropped.
///
/// Like a replay, a collection tracks failures more coarsely than its tensors would. If a tensor is
/// poisoned, tasks on the collection are skipped until that tensor has been written again. They may
/// also be skipped until the failure has been returned, by a wait or by a read of a skipped task's
/// output. An update that is skipped or finds no memory poisons every tensor, and so may a
/// [`host`](Runtime::host) access or a lease that was to update.
///
/// ```
/// let rt = warpline::Runtime::builder().devices("sim:1".parse()?).build()?;
/// let samples = rt.upload((0..100).map(|i| rt.data(vec![i; 3])))?;
/// let total = rt.zeros::<i32>(1)?;
/// rt.task((samples.read(), total.write()))
///     .place(warpline::Place::Device(0))
///     .cpu(|(samples, total)| total[0] = (0..100).map(|i| samples.get::<i32>(i)[0]).sum())
///     .submit()?;
/// assert_eq!(total.to_vec()?, [4950]);
/// assert_eq!(samples[7].typed::<i32>().unwrap().to_vec()?, [7, 7, 7]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone)]
pub struct Collection<'a> {
    shared: Arc<Shared>,
    memory: PhantomData<&'a ()>,
}

struct Shared {
    on_host: OnceLock<ProxyHandles>,
    on_devices: OnceLock<Box<[OnceLock<ProxyHandles>]>>,
    tensors: Arc<Vec<Handle>>,
    /// The device that the tensors were uploaded or loaded to.
    device: Option<usize>,
    runtime: Runtime,
}

/// A proxy's data. The proxy lives as long as `contents`, and keeps the tensors alive.
struct ProxyHandles {
    contents: Handle,
    table: Handle,
}

impl Collection<'_> {
    /// The handles are to this runtime's vectors, whose memory lives as long as the result.
    pub(crate) fn new(runtime: &Runtime, tensors: Vec<Handle>, device: Option<usize>) -> Self {
        let (on_host, on_devices) = Default::default();
        let (tensors, runtime) = (Arc::new(tensors), runtime.clone());
        Self {
            shared: Arc::new(Shared { on_host, on_devices, tensors, device, runtime }),
            memory: PhantomData,
        }
    }

    /// The task may read all tensors.
    pub fn read(&self) -> ReadAll<'_> {
        ReadAll(&self.shared)
    }

    /// The task may read and change all tensors. It is refused if two of them overlap.
    pub fn update(&self) -> UpdateAll<'_> {
        UpdateAll(&self.shared)
    }
}

impl Shared {
    /// The default device of tasks on the collection, which is too large to move for a single task.
    fn usual_device(&self) -> Option<usize> {
        let used =
            self.on_devices.get().and_then(|all| all.iter().position(|one| one.get().is_some()));
        used.or(self.device)
    }

    fn proxy(&self, device: Option<usize>) -> &ProxyHandles {
        let scheduler = self.runtime.scheduler();
        let each_device = || scheduler.devices().iter().map(|_| OnceLock::new()).collect();
        // Only another runtime asks for a device that this one lacks, and its task is refused.
        let device = device.filter(|&index| index < scheduler.devices().len());
        let place =
            device.map_or(&self.on_host, |index| &self.on_devices.get_or_init(each_device)[index]);
        place.get_or_init(|| {
            let read_only = self.tensors.iter().any(|tensor| tensor.read_only);
            let is_borrowed = self.tensors.iter().any(|tensor| tensor.owner.is_borrowed);
            let parts = scheduler.with_submit_guard(|guard| {
                guard.state.collections.add(&mut guard.state.tree, self.tensors.clone(), device)
            });
            // They stand for the tensors, so they are not the data of a body that happens to make them.
            let handle = |part| Handle::of_root(&self.runtime, part, read_only, is_borrowed);
            let [table, contents] = self.runtime.detached(|| parts.map(handle));
            ProxyHandles { contents, table }
        })
    }
}

impl<'a> Deref for Collection<'a> {
    type Target = [AnyData<'a>];

    fn deref(&self) -> &Self::Target {
        AnyData::view(&self.shared.tensors)
    }
}

impl<'c, 'a> IntoIterator for &'c Collection<'a> {
    type Item = &'c AnyData<'a>;
    type IntoIter = std::slice::Iter<'c, AnyData<'a>>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl std::fmt::Debug for Collection<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Collection").field("len", &self.len()).finish_non_exhaustive()
    }
}
