//! Tasks that accumulate into one datum at the same time.
//!
//! A `reduce` access is turned into an access to an internal buffer, and the next other use of the
//! datum is preceded by an internal task that combines the buffers. The rest of the runtime orders,
//! moves and records these buffers and tasks like any others.
//!
//! The state is [`Reductions`]. The graph calls [`before_task`] or [`join_in_place`], [`before_split`] and
//! [`before_release`].

mod any;
mod buffers;
mod number;
mod reducer;
mod workers;

use smallvec::SmallVec;
use warpline_device::{DeviceRegionMut, DeviceRegionRef};

pub use any::AnyReduction;
pub(crate) use buffers::{BufferTask, Reductions, Target};
pub use number::Number;
pub(crate) use reducer::Reducer;
pub(crate) use workers::WorkerBuffers;

use crate::Gpu;
use crate::api::Claims;
use crate::error::BodyResult;
use crate::graph::{
    DependencyState, Internal, Job, Mode, NodeId, Part, Request, SubmitGuard, Task,
};
use crate::memory::CellRef;

type GpuCombine<T> = fn(&mut Gpu<'_>, DeviceRegionMut<'_, T>, DeviceRegionRef<'_, T>) -> BodyResult;

/// The most buffers that a reduction has on a device.
const MAX_BUFFERS: usize = 16;

#[derive(Clone, Copy, Debug)]
enum OnGpu<T> {
    OneByOne(GpuCombine<T>),
    /// Takes the addresses of up to [`MAX_BUFFERS`] buffers, which have no gaps.
    AllAtOnce(fn(&mut Gpu<'_>, DeviceRegionMut<'_, T>, &[u64]) -> BodyResult),
}

/// An identity and a combining function, for [`Data::reduce`](crate::Data::reduce).
///
/// Tasks that reduce the same elements in the same way do not wait for each other. Each gets a
/// private buffer that started as the identity, and the buffers are combined into the data before
/// its next other use. So combining must be associative and commutative, up to rounding.
///
/// If one of the tasks fails, the others still run, and the data is poisoned.
///
/// ```
/// use warpline::{Reduction, Runtime};
///
/// let rt = Runtime::new()?;
/// let (rolls, counts) = (rt.data(vec![0u8, 2, 2, 1, 2, 0]), rt.zeros::<u32>(3)?);
/// for chunk in rolls.chunks(2)? {
///     rt.task((chunk.read(), counts.reduce(Reduction::sum())))
///         .cpu(|(rolls, counts)| rolls.iter().for_each(|&roll| counts[roll as usize] += 1))
///         .submit()?;
/// }
/// assert_eq!(counts.to_vec()?, [2, 1, 3]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Reduction<T> {
    pub(crate) identity: T,
    cpu: fn(&mut [T], &[T]),
    gpu: Option<OnGpu<T>>,
}

impl<T: Copy> Reduction<T> {
    /// `combine` merges each element of its second slice into the same element of its first.
    ///
    /// ```
    /// const ALL_BITS: warpline::Reduction<u8> = warpline::Reduction::new(0xff, |into, from| {
    ///     into.iter_mut().zip(from).for_each(|(into, from)| *into &= from)
    /// });
    /// ```
    pub const fn new(identity: T, combine: fn(&mut [T], &[T])) -> Self {
        Self { identity, cpu: combine, gpu: None }
    }

    /// The same as `combine`, on a GPU, where a vector is one column. Without it, a GPU's buffers
    /// are combined on the host.
    #[must_use]
    pub const fn gpu(self, combine: GpuCombine<T>) -> Self {
        Self { gpu: Some(OnGpu::OneByOne(combine)), ..self }
    }
}

/// Submits the tasks that must come before one with these claims, and returns the claims that it is
/// to make instead. `reducers` are those of its `reduce` accesses, by index.
pub(crate) fn before_task<'p>(
    guard: &mut SubmitGuard<'_>,
    claims: impl Iterator<Item = (&'p Part, Mode)>,
    reducers: &[(usize, &dyn Reducer)],
    request: &Request<'_>,
) -> Vec<(Part, Mode)> {
    let context = (&guard.scheduler.settings, &mut guard.state.tree);
    let claims = guard.state.reductions.rewrite(context, claims, reducers, request.device);
    submit_pending(guard, request.priority);
    claims
}

/// A shortcut for [`before_task`], on a task that has just been resolved. If no other task has to come
/// first, it points the task's `reduce` accesses at their buffers. Otherwise it changes nothing, and
/// returns `false`.
pub(crate) fn join_in_place(
    guard: &mut SubmitGuard<'_>,
    task: &mut Task,
    claims: &Claims<'_>,
    device: Option<usize>,
) -> bool {
    let DependencyState { reductions, tree, leaves, .. } = &mut *guard.state;
    let (settings, mut reducers) = (&guard.scheduler.settings, claims.reducers.iter().peekable());
    let (mut joined, mut first) = (SmallVec::<[_; 2]>::new(), 0);
    for (index, arg) in task.args.iter().enumerate() {
        let own = &leaves[first..][..arg.cells as usize];
        match (reducers.next_if(|(at, _)| *at == index), own) {
            (Some(&(_, reducer)), &[(leaf, _)]) => {
                let place = (settings, device);
                let Some(key) =
                    reductions.has_buffer(leaf, &claims[index].0.part.rect, reducer, place)
                else {
                    return false;
                };
                joined.push((first, key));
            }
            (None, _) if !own.iter().any(|&(leaf, _)| reductions.is_open(leaf)) => {}
            _ => return false,
        }
        first += own.len();
    }
    for (index, key) in joined {
        let (buffer, mode) = reductions.take_buffer((settings, tree), key, device);
        leaves[index] = (buffer.root(), mode);
        // SAFETY: the task is about to enter the buffer's history.
        task.uses[index].cell = unsafe { CellRef::new(tree.cell(buffer.root())) };
        task.uses[index].mode = mode;
    }
    true
}

pub(crate) fn before_split(guard: &mut SubmitGuard<'_>, leaf: NodeId) {
    guard.state.reductions.close(leaf);
    submit_pending(guard, 0);
}

/// Gives up the reductions into a datum that is being freed.
pub(crate) fn before_release(guard: &mut SubmitGuard<'_>, root: NodeId) {
    if !guard.state.reductions.is_empty() {
        for leaf in guard.state.tree.leaves_of(root) {
            guard.state.reductions.abandon(leaf);
        }
    }
    guard.state.reductions.drop_spares(root);
    if !guard.state.reductions.spent.is_empty() {
        submit_pending(guard, 0);
    }
}

fn submit_pending(guard: &mut SubmitGuard<'_>, priority: i32) {
    let pending = std::mem::take(&mut guard.state.reductions.pending);
    for BufferTask { name, device, claims, body } in pending {
        let (name, job) = (name.into(), Job::Run(body));
        let request = Request { name, priority, device, job, ..Request::default() };
        guard.submit(Internal::OfReduction(&claims), request);
    }
    for buffer in std::mem::take(&mut guard.state.reductions.spent) {
        drop(guard.unregister(buffer));
    }
}
