//! Launches that are kept for later, and graphs whose nodes are aimed at them.
//!
//! Aiming a node of a graph at another launch costs about a tenth of making that launch.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::backend::{RawGraph, RawNode};
use crate::kernel::{ArgBytes, MAX_ARGS};
use crate::{CudaKernel, Device, KernelArgs, Launch, Result, Stream};

/// The most blocks that a grid may have in each dimension.
const MAX_GRID: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];

/// The size of each argument. It is 0 past the last.
type ArgSizes = [u16; MAX_ARGS];

/// Launches of one kind differ only in the values of their arguments, and in their grids by less than
/// a factor of two. If a device has accepted one of them, it accepts all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct LaunchKind {
    kernel: u64,
    block: [u32; 3],
    shared_bytes: u32,
    log_blocks: u32,
    arg_sizes: ArgSizes,
}

impl LaunchKind {
    /// That of all host code on a simulated device.
    pub const SIMULATED: Self = Self {
        kernel: u64::MAX,
        block: [1; 3],
        shared_bytes: 0,
        log_blocks: 0,
        arg_sizes: [0; MAX_ARGS],
    };

    /// `None` if the grid is empty or too large, or a view is another device's.
    #[inline]
    pub fn of(
        device: &Device,
        kernel: &CudaKernel,
        Launch { grid, block, shared_bytes }: Launch,
        args: &impl KernelArgs,
    ) -> Option<Self> {
        let fits = (0..3).all(|axis| (1..=MAX_GRID[axis]).contains(&grid[axis]));
        let log_blocks = fits.then(|| (grid[0] * grid[1] * grid[2]).ilog2())?;
        args.with(|args| {
            let is_usable = |arg: &ArgBytes<'_>| {
                (1..=u16::MAX.into()).contains(&arg.bytes.len())
                    && arg.device.is_none_or(|owner| owner == device.id())
            };
            let (kernel, arg_sizes) = (kernel.key(), sizes_of(args));
            let kind = Self { kernel, block, shared_bytes, log_blocks, arg_sizes };
            args.iter().all(is_usable).then_some(kind)
        })
    }

    /// Whether a [`KernelGraph`] can take these launches, one of which the device has accepted.
    pub fn suits_graphs(&self, device: &Device) -> bool {
        device.backend().can_aim_at(self.kernel)
    }
}

impl Hash for LaunchKind {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.kernel, self.block[0], self.shared_bytes, self.log_blocks).hash(state);
    }
}

#[inline]
fn sizes_of(args: &[ArgBytes<'_>]) -> ArgSizes {
    std::array::from_fn(|index| args.get(index).map_or(0, |arg| arg.bytes.len() as u16))
}

#[inline(always)]
fn packed<B: AsMut<[u8]>>(mut buffer: B, args: &[ArgBytes<'_>]) -> B {
    let mut rest = buffer.as_mut();
    for arg in args {
        rest.split_off_mut(..arg.bytes.len()).expect("there is room").copy_from_slice(arg.bytes);
    }
    buffer
}

/// A launch with a copy of its arguments.
#[derive(Clone)]
#[doc(hidden)]
pub struct DeferredLaunch {
    pub(crate) callee: Callee,
    pub(crate) shape: Launch,
    arg_sizes: ArgSizes,
    args: Args,
}

const INLINE_BYTES: usize = 64;

/// The arguments end to end. Few are padded with zeros, so that copying and comparing them need no call.
#[derive(Clone, PartialEq)]
enum Args {
    Few([u8; INLINE_BYTES]),
    Many(Box<[u8]>),
}

#[derive(Clone)]
pub(crate) enum Callee {
    /// The key of a kernel that the device has loaded.
    Kernel(u64),
    Host(Arc<Mutex<dyn FnMut() + Send>>),
}

impl DeferredLaunch {
    /// # Safety
    ///
    /// The result goes only to a device that has accepted a launch of this one's [`LaunchKind`].
    #[inline]
    pub unsafe fn new(kernel: &CudaKernel, shape: Launch, args: &impl KernelArgs) -> Self {
        args.with(|given| {
            let args = match given.iter().map(|arg| arg.bytes.len()).sum() {
                0..=INLINE_BYTES => Args::Few(packed([0; INLINE_BYTES], given)),
                bytes => Args::Many(packed(vec![0; bytes], given).into()),
            };
            Self { callee: Callee::Kernel(kernel.key()), shape, arg_sizes: sizes_of(given), args }
        })
    }

    /// See [`Stream::simulate`]. No graph keeps `code` once it has been launched.
    pub fn simulated(code: impl FnMut() + Send + 'static) -> Self {
        Self {
            callee: Callee::Host(Arc::new(Mutex::new(code))),
            shape: Launch::new([1; 3], [1; 3]),
            arg_sizes: [0; MAX_ARGS],
            args: Args::Few([0; INLINE_BYTES]),
        }
    }

    #[inline]
    pub(crate) fn args(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = match &self.args {
            Args::Few(bytes) => &bytes[..],
            Args::Many(bytes) => bytes,
        };
        let sizes = self.arg_sizes.iter().take_while(|&&size| size > 0);
        sizes.map(move |&size| rest.split_off(..size.into()).expect("the sizes add up"))
    }

    /// Whether the two differ at most in their arguments.
    #[inline]
    fn resembles(&self, other: &Self) -> bool {
        matches!((&self.callee, &other.callee), (Callee::Kernel(a), Callee::Kernel(b)) if a == b)
            && self.shape == other.shape
    }
}

impl fmt::Debug for DeferredLaunch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeferredLaunch").field("shape", &self.shape).finish_non_exhaustive()
    }
}

/// A graph of kernels with fixed edges, whose nodes may run other launches each time.
#[doc(hidden)]
pub struct KernelGraph {
    device: Device,
    raw: RawGraph,
    /// Each with the kernel launch that it is aimed at, if any.
    nodes: Vec<(RawNode, Option<DeferredLaunch>)>,
    /// The nodes after this many are switched off.
    enabled: usize,
}

impl KernelGraph {
    /// `after` has each node's direct predecessors, which come before it. All nodes start out aimed at
    /// `first`.
    pub fn new(device: &Device, after: &[Vec<usize>], first: &DeferredLaunch) -> Result<Self> {
        let is_ordered = |(node, after): (usize, &Vec<usize>)| after.iter().all(|&it| it < node);
        assert!(after.iter().enumerate().all(is_ordered), "an edge leads backwards");
        let (raw, nodes) = device.backend().build_graph(after, first)?;
        let nodes = nodes.into_iter().map(|node| (node, None)).collect();
        Ok(Self { device: device.clone(), raw, nodes, enabled: after.len() })
    }

    /// Whether a node has the kernel and the shape of `launch` already. Changing those costs five times as
    /// much as changing its arguments.
    #[inline]
    pub fn suits(&self, node: usize, launch: &DeferredLaunch) -> bool {
        self.nodes[node].1.as_ref().is_some_and(|aim| aim.resembles(launch))
    }

    /// Aims the first nodes at `launches`, switches the others off, and queues the graph. That does not
    /// change its earlier launches. After an error nothing has been queued, and the graph is useless.
    ///
    /// # Safety
    ///
    /// As for [`Stream::launch`], for each launch. Those that no path of edges joins may overlap.
    pub unsafe fn launch<'l>(
        &mut self,
        stream: &Stream,
        launches: impl ExactSizeIterator<Item = &'l DeferredLaunch>,
    ) -> Result<()> {
        self.device.check_owns(stream.device.id())?;
        stream.refuse_in_capture("a graph inside a capture")?;
        let (backend, count) = (self.device.backend(), launches.len());
        for (node, _) in &self.nodes[count.min(self.enabled)..count.max(self.enabled)] {
            // SAFETY: the node is this graph's.
            unsafe { backend.enable_node(self.raw, *node, count > self.enabled) }?;
        }
        self.enabled = count;
        for ((node, aim), launch) in self.nodes.iter_mut().zip(launches) {
            match aim.as_mut().filter(|aim| aim.resembles(launch)) {
                Some(aim) if aim.args == launch.args => continue,
                Some(aim) => aim.args.clone_from(&launch.args),
                None => *aim = matches!(launch.callee, Callee::Kernel(_)).then(|| launch.clone()),
            }
            // SAFETY: as above.
            unsafe { backend.aim_node(self.raw, *node, launch) }?;
        }
        // SAFETY: both handles are alive and this device's; the rest is the caller's promise.
        unsafe { backend.launch_graph(stream.raw, self.raw) }?;
        stream.count_launch(count);
        Ok(())
    }
}

impl Drop for KernelGraph {
    fn drop(&mut self) {
        // SAFETY: the graph is ours. Both back ends let its queued launches outlive it.
        unsafe { self.device.backend().destroy_graph(self.raw) };
    }
}

impl Stream {
    /// Queues one launch, without a graph.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    #[doc(hidden)]
    pub unsafe fn launch_deferred(&self, launch: &DeferredLaunch) -> Result<()> {
        // SAFETY: `self` keeps the handle alive, and the rest is the caller's promise.
        unsafe { self.device.backend().launch_deferred(self.raw, launch) }?;
        self.count_launch(1);
        Ok(())
    }
}
