//! Kernels on the simulator: host code that emulates them, and the launches that a test sees.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use bytemuck::Pod;

use super::Sim;

use crate::{CudaKernel, Launch};

/// A launch of one kernel, with a copy of its arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelCall {
    /// The kernel's name. `None` for the host code of [`Stream::simulate`](crate::Stream::simulate).
    pub name: Option<String>,
    /// The blocks in each dimension.
    pub grid: [usize; 3],
    /// The threads of a block in each dimension.
    pub block: [u32; 3],
    /// The dynamic shared memory of a block.
    pub shared_bytes: u32,
    /// The bytes of each argument. Those of a view are its address.
    pub args: Vec<Vec<u8>>,
}

impl KernelCall {
    pub(super) fn new<'a>(
        name: Option<&str>,
        shape: Launch,
        args: impl Iterator<Item = &'a [u8]>,
    ) -> Self {
        let (Launch { grid, block, shared_bytes }, args) = (shape, args.map(Vec::from).collect());
        Self { name: name.map(String::from), grid, block, shared_bytes, args }
    }

    /// Whether a GPU would take blocks and a grid of this shape.
    pub(super) fn has_legal_shape(&self) -> bool {
        let threads = self.block.iter().fold(1u32, |all, &each| all.saturating_mul(each));
        (1..=1024).contains(&threads)
            && self.block[2] <= 64
            && self.grid[1].max(self.grid[2]) < 1 << 16
    }

    /// Argument number `index`. Panics unless there is one of this size.
    pub fn arg<T: Pod>(&self, index: usize) -> T {
        bytemuck::pod_read_unaligned(&self.args[index])
    }
}

/// A node of a graph.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GraphNode {
    /// `None` for a copy, a zeroing or a node that is switched off.
    pub kernel: Option<KernelCall>,
    /// The indices of the nodes that it depends on directly, in ascending order.
    pub after: Vec<usize>,
}

/// A launch that a simulated device has accepted. `stream` is the [`raw`](crate::Stream::raw) handle
/// of the stream that it went to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are described with their variants")]
pub enum Launched {
    /// One kernel.
    Kernel { stream: usize, call: KernelCall },
    /// A graph, with its nodes in the order in which they were made. For a loop, it is the body.
    Graph { stream: usize, nodes: Vec<GraphNode> },
}

/// Host code that stands in for a CUDA kernel.
pub(super) struct Emulation {
    pub name: String,
    pub parameter_bytes: Vec<usize>,
    pub body: Box<dyn Fn(&KernelCall) + Send + Sync>,
}

pub(super) type Loader = Arc<dyn Fn(&Sim, &CudaKernel) + Send + Sync>;

impl Sim {
    /// Makes the device accept `kernel`, whose parameters have these sizes, and call `body` once
    /// for each launch of it. Device addresses are host addresses there.
    ///
    /// ```
    /// use warpline_device::{CudaKernel, Device};
    ///
    /// static STORE: CudaKernel = CudaKernel::from_source(
    ///     "store",
    ///     r#"extern "C" __global__ void store(int* to, int value) { *to = value; }"#,
    /// );
    /// let device = Device::sim(1);
    /// device.as_sim().unwrap().emulate(&STORE, &[8, 4], |call| {
    ///     // SAFETY: whoever launches the kernel vouches for the pointer.
    ///     unsafe { *(call.arg::<u64>(0) as *mut i32) = call.arg(1) };
    /// });
    /// let (stream, mut word) = (device.stream()?, device.alloc::<i32>(1)?);
    /// // SAFETY: the kernel writes that word, which outlives the download.
    /// unsafe { stream.launch(&STORE, 1, (word.view_mut(), 42)) }?;
    /// assert_eq!(word.download(&stream)?, [42]);
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn emulate(
        &self,
        kernel: &CudaKernel,
        parameter_bytes: &[usize],
        body: impl Fn(&KernelCall) + Send + Sync + 'static,
    ) {
        let emulation = Emulation {
            name: kernel.name().into(),
            parameter_bytes: parameter_bytes.into(),
            body: Box::new(body),
        };
        self.0.update(|state| state.emulated.insert(kernel.key(), Arc::new(emulation)));
    }

    /// Calls `load` before the launch of a kernel that has no emulation. It may [give](Self::emulate) it one,
    /// even if the kernel is private to a library.
    pub fn on_unknown_kernel(&self, load: impl Fn(&Sim, &CudaKernel) + Send + Sync + 'static) {
        self.0.update(|state| state.loader = Some(Arc::new(load)));
    }

    /// Makes a runtime that starts from now on run GPU bodies here, as on a GPU. Their kernels need
    /// [emulations](Self::emulate).
    pub fn run_gpu_bodies(&self) {
        self.0.update(|state| state.runs_gpu_bodies = true);
    }

    /// Whether [`run_gpu_bodies`](Self::run_gpu_bodies) has been called.
    pub fn runs_gpu_bodies(&self) -> bool {
        self.0.update(|state| state.runs_gpu_bodies)
    }

    /// Reports each launch from now on, when it is queued. A kernel that is captured is no launch:
    /// it shows as a node in each launch of its graph.
    ///
    /// ```
    /// use warpline_device::{Device, Launched};
    ///
    /// let device = Device::sim(1);
    /// let launches = device.as_sim().unwrap().watch_launches();
    /// device.stream()?.simulate(|| ())?;
    /// assert!(matches!(launches.try_recv(), Ok(Launched::Kernel { .. })));
    /// # Ok::<(), warpline_device::DeviceError>(())
    /// ```
    pub fn watch_launches(&self) -> Receiver<Launched> {
        let (sender, receiver) = channel();
        self.0.update(|state| state.watchers.push(sender));
        receiver
    }
}
