//! What the baselines are made of: launches, graphs and copies by CUDA's driver API, on one stream.

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};

use bytemuck::Pod;
use cudarc::driver::sys;
use warpline::CudaKernel;
use warpline::device::{Current, Device, DeviceSlice, PinnedSlice, Stream};

use crate::Result;

const MAX_ARGS: usize = 8;

/// The first GPU, which is this thread's current device for as long as this lives.
pub struct Driver {
    pub stream: Stream,
    _current: Current,
    pub device: Device,
}

/// A kernel with its launch shape and arguments.
#[derive(Clone, Copy)]
pub struct Call {
    function: sys::CUfunction,
    blocks: u32,
    threads: u32,
    args: [u64; MAX_ARGS],
}

impl Call {
    /// A 32-bit argument is the low half of its word.
    ///
    /// # Safety
    ///
    /// Whenever the call runs, the kernel takes these arguments, or the first of them, and stays
    /// within memory that is allocated.
    pub unsafe fn new(
        function: sys::CUfunction,
        (blocks, threads): (u32, u32),
        given: &[u64],
    ) -> Self {
        let mut args = [0; MAX_ARGS];
        args[..given.len()].copy_from_slice(given);
        Self { function, blocks, threads, args }
    }

    fn pointers(&self) -> [*mut c_void; MAX_ARGS] {
        self.args.each_ref().map(|arg| std::ptr::from_ref(arg).cast_mut().cast())
    }
}

impl Driver {
    pub fn new() -> Result<Self> {
        let device = Device::cuda(0)?;
        Ok(Self { _current: device.enter()?, stream: device.stream()?, device })
    }

    fn raw_stream(&self) -> sys::CUstream {
        self.stream.raw().cast()
    }

    /// The kernel stays loaded until the context goes.
    pub fn load(&self, kernel: &CudaKernel) -> Result<sys::CUfunction> {
        let cubin = kernel.compile(self.device.cuda_info().ok_or("not a GPU")?.capability)?;
        let name = CString::new(kernel.name())?;
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: the context is current, and the image is a whole cubin.
        unsafe {
            sys::cuModuleLoadData(&mut module, cubin.as_ptr().cast()).result()?;
            sys::cuModuleGetFunction(&mut function, module, name.as_ptr()).result()?;
        }
        Ok(function)
    }

    /// The multiprocessors' peak clock rate.
    pub fn kilohertz(&self) -> Result<u64> {
        let which = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CLOCK_RATE;
        let (mut device, mut kilohertz) = (0, 0);
        // SAFETY: the driver is started, and the results are writable.
        unsafe {
            sys::cuDeviceGet(&mut device, 0).result()?;
            sys::cuDeviceGetAttribute(&mut kilohertz, which, device).result()?;
        }
        Ok(kilohertz.try_into()?)
    }

    pub fn launch(&self, call: &Call) -> Result<()> {
        let Call { function, blocks, threads, .. } = *call;
        let (stream, mut args) = (self.raw_stream(), call.pointers());
        let (args, extra) = (args.as_mut_ptr(), null_mut());
        // SAFETY: the promise of `Call::new`.
        unsafe {
            sys::cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, args, extra)
        }
        .result()?;
        Ok(())
    }

    pub fn synchronize(&self) -> Result<()> {
        // SAFETY: the stream is ours.
        Ok(unsafe { sys::cuStreamSynchronize(self.raw_stream()) }.result()?)
    }

    /// Fills `to`, and waits for that.
    pub fn write<T: Pod>(&self, to: &DeviceSlice<T>, values: &[T]) -> Result<()> {
        assert_eq!(to.len(), values.len());
        let (from, bytes) = (values.as_ptr().cast(), size_of_val(values));
        // SAFETY: both sides hold these bytes, and only this stream uses a baseline's memory.
        unsafe { sys::cuMemcpyHtoDAsync_v2(to.address(), from, bytes, self.raw_stream()) }
            .result()?;
        self.synchronize()
    }

    /// Queues a copy into pinned memory, and waits for the stream.
    ///
    /// # Safety
    ///
    /// The device has as many elements at `from` as `to` holds.
    pub unsafe fn read_back<T: Pod>(&self, from: u64, to: &mut PinnedSlice<T>) -> Result<()> {
        let (bytes, to) = (size_of_val::<[T]>(to), to.as_mut_ptr().cast());
        // SAFETY: the caller's promise, and `to` stays borrowed until the copy has run.
        unsafe { sys::cuMemcpyDtoHAsync_v2(to, from, bytes, self.raw_stream()) }.result()?;
        self.synchronize()
    }

    /// A graph with the nodes that `build` adds, instantiated and uploaded.
    pub fn graph(&self, build: impl FnOnce(&GraphBuilder) -> Result<()>) -> Result<Graph<'_>> {
        let mut graph = Graph { driver: self, nodes: null_mut(), executable: null_mut() };
        // SAFETY: the result is writable.
        unsafe { sys::cuGraphCreate(&mut graph.nodes, 0) }.result()?;
        build(&GraphBuilder(graph.nodes))?;
        // SAFETY: the graph and the stream are ours, and the result is writable.
        unsafe {
            sys::cuGraphInstantiateWithFlags(&mut graph.executable, graph.nodes, 0).result()?;
            sys::cuGraphUpload(graph.executable, self.raw_stream()).result()?;
        }
        self.synchronize()?;
        Ok(graph)
    }
}

/// A node of a graph that is being built.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Node(sys::CUgraphNode);

pub struct GraphBuilder(sys::CUgraph);

impl GraphBuilder {
    pub fn add_kernel(&self, call: &Call, after: &[Node]) -> Result<Node> {
        let (mut node, mut args) = (null_mut(), call.pointers());
        let parameters = sys::CUDA_KERNEL_NODE_PARAMS {
            func: call.function,
            gridDimX: call.blocks,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: call.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: 0,
            kernelParams: args.as_mut_ptr(),
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        };
        let edges = if after.is_empty() { null() } else { after.as_ptr().cast() };
        // SAFETY: the promise of `Call::new`. The driver copies the arguments.
        unsafe { sys::cuGraphAddKernelNode_v2(&mut node, self.0, edges, after.len(), &parameters) }
            .result()?;
        Ok(Node(node))
    }

    /// Adds a `while` node, whose condition is true at the start of each launch. `build` gets its
    /// body, and the handle by which a kernel sets the condition.
    pub fn add_while(&self, build: impl FnOnce(&Self, u64) -> Result<()>) -> Result<()> {
        let (mut context, mut handle, mut node) = (null_mut(), 0, null_mut());
        // SAFETY: the results are writable, and zero is valid in every field of the parameters. The
        // driver points `phGraph_out` at the node's one body, which lives as long as this graph.
        let body = unsafe {
            sys::cuCtxGetCurrent(&mut context).result()?;
            let flags = sys::CU_GRAPH_COND_ASSIGN_DEFAULT;
            sys::cuGraphConditionalHandleCreate(&mut handle, self.0, context, 1, flags).result()?;
            let mut parameters: sys::CUgraphNodeParams = std::mem::zeroed();
            parameters.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            let conditional = &mut parameters.__bindgen_anon_1.conditional;
            conditional.type_ = sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_WHILE;
            (conditional.handle, conditional.size, conditional.ctx) = (handle, 1, context);
            sys::cuGraphAddNode_v2(&mut node, self.0, null(), null(), 0, &mut parameters)
                .result()?;
            *parameters.__bindgen_anon_1.conditional.phGraph_out
        };
        build(&Self(body), handle)
    }
}

pub struct Graph<'a> {
    driver: &'a Driver,
    nodes: sys::CUgraph,
    executable: sys::CUgraphExec,
}

impl Graph<'_> {
    pub fn launch(&self) -> Result<()> {
        // SAFETY: the promise of `Call::new`, for each node.
        Ok(unsafe { sys::cuGraphLaunch(self.executable, self.driver.raw_stream()) }.result()?)
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        // SAFETY: each handle is ours, or is null, which the driver refuses.
        unsafe {
            sys::cuGraphExecDestroy(self.executable);
            sys::cuGraphDestroy(self.nodes);
        }
    }
}
