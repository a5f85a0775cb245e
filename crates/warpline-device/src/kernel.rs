//! Kernels, their arguments and their launch shapes.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub(crate) use sealed::ArgBytes;

use crate::{DeviceError, Result, cuda};

/// A CUDA kernel. It is compiled and loaded on its first launch on each device.
///
/// ```
/// use warpline_device::CudaKernel;
///
/// static DOUBLE: CudaKernel = CudaKernel::from_source(
///     "twice",
///     r#"extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }"#,
/// );
/// assert_eq!(DOUBLE.name(), "twice");
/// ```
#[derive(Debug)]
pub struct CudaKernel {
    name: Cow<'static, str>,
    code: Code,
    key: OnceLock<u64>,
}

#[derive(Debug)]
enum Code {
    Source(Cow<'static, str>),
    /// PTX text or a cubin: the driver tells them apart.
    Image(Cow<'static, [u8]>),
}

impl CudaKernel {
    /// The `extern "C"` function `name` of some CUDA C, which NVRTC compiles.
    pub const fn from_source(name: &'static str, source: &'static str) -> Self {
        Self::new(Cow::Borrowed(name), Code::Source(Cow::Borrowed(source)))
    }

    /// The entry `name` of some PTX. Needs only the driver.
    pub const fn from_ptx(name: &'static str, ptx: &'static str) -> Self {
        Self::from_cubin(name, ptx.as_bytes())
    }

    /// The function `name` of a cubin or a fat binary. Needs only the driver.
    pub const fn from_cubin(name: &'static str, cubin: &'static [u8]) -> Self {
        Self::new(Cow::Borrowed(name), Code::Image(Cow::Borrowed(cubin)))
    }

    /// [`from_source`](Self::from_source), for source that is made at run time.
    pub fn from_owned_source(name: impl Into<String>, source: String) -> Self {
        Self::new(name.into().into(), Code::Source(source.into()))
    }

    /// PTX, a cubin or a fat binary that is read at run time.
    pub fn from_owned_image(name: impl Into<String>, image: Vec<u8>) -> Self {
        Self::new(name.into().into(), Code::Image(image.into()))
    }

    const fn new(name: Cow<'static, str>, code: Code) -> Self {
        Self { name, code, key: OnceLock::new() }
    }

    /// The function's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The CUDA C that it is compiled from, if any.
    pub fn source(&self) -> Option<&str> {
        if let Code::Source(source) = &self.code { Some(source) } else { None }
    }

    /// What the driver would load on a GPU of this compute capability, such as `(9, 0)`.
    ///
    /// Source goes through NVRTC and the disk cache, and needs no GPU.
    pub fn compile(&self, capability: (u32, u32)) -> Result<Cow<'_, [u8]>> {
        match &self.code {
            Code::Source(source) => cuda::compile(self.name(), source, capability).map(Cow::Owned),
            Code::Image(image) => Ok(Cow::Borrowed(image)),
        }
    }

    /// A number that identifies the kernel. Its address would not: a later kernel may reuse that.
    #[inline]
    pub(crate) fn key(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        *self.key.get_or_init(|| NEXT.fetch_add(1, Relaxed))
    }
}

/// The grid, block and dynamic shared memory of a launch.
///
/// A `usize` converts to that many threads or a few more, in blocks of 256. A launch over no
/// blocks does nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub(crate) grid: [usize; 3],
    pub(crate) block: [u32; 3],
    pub(crate) shared_bytes: u32,
}

impl Launch {
    /// `grid` blocks of `block` threads.
    pub const fn new(grid: [usize; 3], block: [u32; 3]) -> Self {
        Self { grid, block, shared_bytes: 0 }
    }

    /// The same with this much dynamic shared memory for each block.
    #[must_use]
    pub const fn shared_bytes(self, shared_bytes: u32) -> Self {
        Self { shared_bytes, ..self }
    }
}

impl From<usize> for Launch {
    fn from(threads: usize) -> Self {
        Self::new([threads.div_ceil(256), 1, 1], [256, 1, 1])
    }
}

/// What a kernel takes: any `Pod` value, or a view of device memory.
pub trait KernelArg: sealed::Arg {}

/// A tuple of up to 16 [`KernelArg`]s.
pub trait KernelArgs: sealed::Args {}

pub(crate) const MAX_ARGS: usize = 16;

/// One launch, as a back end gets it. It borrows from the caller's stack, so a back end copies what
/// it keeps. The grid is not empty.
pub(crate) struct KernelLaunch<'a> {
    pub function: Function<'a>,
    pub shape: Launch,
    pub args: &'a [ArgBytes<'a>],
}

/// What a launch runs.
pub(crate) enum Function<'a> {
    Cuda(&'a CudaKernel),
    /// Host code, which only the simulator runs.
    Host(Box<dyn FnMut() + Send>),
}

/// Fails unless `args` have the sizes of the kernel's parameters and the driver would take the
/// grid.
#[inline]
pub(crate) fn check_launch(
    kernel: &CudaKernel,
    parameter_bytes: &[usize],
    shape: Launch,
    args: &[ArgBytes<'_>],
) -> Result<()> {
    let given = args.iter().map(|arg| arg.bytes.len());
    if !given.clone().eq(parameter_bytes.iter().copied()) {
        let (kernel, expected) = (kernel.name().into(), parameter_bytes.to_vec());
        return Err(DeviceError::Arguments { kernel, expected, given: given.collect() });
    }
    let fits = shape.grid.iter().all(|&blocks| i32::try_from(blocks).is_ok());
    if fits { Ok(()) } else { Err(DeviceError::GridTooLarge { kernel: kernel.name().into() }) }
}

pub(crate) mod sealed {
    use crate::DeviceId;

    /// One argument of a launch.
    pub struct ArgBytes<'a> {
        pub(crate) bytes: &'a [u8],
        /// The device that a view points into.
        pub(crate) device: Option<DeviceId>,
    }

    pub trait Arg {
        fn describe(&self) -> ArgBytes<'_>;
    }

    pub trait Args {
        fn with<R>(&self, f: impl FnOnce(&[ArgBytes<'_>]) -> R) -> R;
    }
}

impl<T: bytemuck::Pod> KernelArg for T {}
impl<T: bytemuck::Pod> sealed::Arg for T {
    fn describe(&self) -> ArgBytes<'_> {
        ArgBytes { bytes: bytemuck::bytes_of(self), device: None }
    }
}

/// An argument whose size is known only at run time.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct RawArg<'a>(pub &'a [u64]);

impl KernelArg for RawArg<'_> {}
impl sealed::Arg for RawArg<'_> {
    #[inline]
    fn describe(&self) -> ArgBytes<'_> {
        ArgBytes { bytes: bytemuck::cast_slice(self.0), device: None }
    }
}

/// Arguments whose number is known only at run time. A launch panics if it gets more than [`MAX`](Self::MAX).
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct ByteArgs<'a>(pub &'a [&'a [u8]]);

impl ByteArgs<'_> {
    pub const MAX: usize = MAX_ARGS;
}

impl KernelArgs for ByteArgs<'_> {}
impl sealed::Args for ByteArgs<'_> {
    #[inline]
    fn with<R>(&self, f: impl FnOnce(&[ArgBytes<'_>]) -> R) -> R {
        let bytes = |index| self.0.get(index).copied().unwrap_or_default();
        let args: [_; MAX_ARGS] =
            std::array::from_fn(|index| ArgBytes { bytes: bytes(index), device: None });
        f(&args[..self.0.len()])
    }
}

macro_rules! tuples {
    ($($first:ident $($rest:ident)*)?) => {
        impl<$($first: KernelArg, $($rest: KernelArg),*)?> KernelArgs for ($($first, $($rest),*)?) {}
        impl<$($first: KernelArg, $($rest: KernelArg),*)?> sealed::Args for ($($first, $($rest),*)?) {
            #[allow(non_snake_case)]
            #[inline]
            fn with<R>(&self, f: impl FnOnce(&[ArgBytes<'_>]) -> R) -> R {
                let ($($first, $($rest),*)?) = self;
                f(&[$($first.describe(), $($rest.describe()),*)?])
            }
        }
        $(tuples!($($rest)*);)?
    };
}

tuples!(A B C D E F G H I J K L M N O P);
