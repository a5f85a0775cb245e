//! A launch that is described at run time.

use std::sync::Arc;

use smallvec::SmallVec;
use warpline_device::{ByteArgs, CudaKernel, DeviceError, Launch};

use crate::access::{Access, AnyAccess, AnyView};
use crate::graph::{Arg, RepeatableBody};
use crate::{BodyError, Error, Gpu, Memory, Result};

/// One argument of a [`CudaCall`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Argument<'a> {
    /// The bytes of a value.
    Value(&'a [u8]),
    /// The pointer to the first element of the task's access with this index.
    Pointer(usize),
    /// The pitch of that access in elements, as a `size_t`.
    Pitch(usize),
}

/// An [`Argument`] whose value, if any, is kept elsewhere.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kept {
    Value { len: u32 },
    Pointer(u32),
    Pitch(u32),
}

/// A kernel with its shape and its arguments, all chosen at run time. It can be a task's
/// [whole GPU body](crate::TaskBuilder::gpu_call), so a binding for another language need not call back into that language.
///
/// ```
/// use std::sync::Arc;
/// use warpline::access::Mode;
/// use warpline::{AnyRegion, Argument, CudaCall, CudaKernel, Runtime};
///
/// let source = r#"extern "C" __global__ void fill(unsigned char* x, unsigned char value) { *x = value; }"#;
/// let kernel = Arc::new(CudaKernel::from_owned_source("fill", source.into()));
/// let one_thread = warpline::Launch::new([1; 3], [1; 3]);
/// let call = CudaCall::new(kernel, one_thread, [Argument::Pointer(0), Argument::Value(&[7])])?;
///
/// let rt = Runtime::new()?;
/// let x = rt.zeros::<u8>(1)?;
/// let region = AnyRegion::from(&x);
/// let accesses = [region.access(Mode::Write)];
/// let task = rt.task(&accesses[..]).cpu(|mut views| views[0].region_mut().unwrap()[(0, 0)] = 7u8);
/// // SAFETY: the kernel takes these arguments, and writes one byte.
/// unsafe { task.gpu_call(call) }.submit()?;
/// assert_eq!(x.to_vec()?, [7]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CudaCall {
    kernel: Arc<CudaKernel>,
    shape: Launch,
    arguments: SmallVec<[Kept; 8]>,
    /// The values end to end.
    values: SmallVec<[u8; 32]>,
}

/// CUDA's limit for all arguments of a kernel.
const MAX_BYTES: usize = 32_764;

impl CudaCall {
    /// Copies the arguments, of which there may be 16.
    pub fn new<'a>(
        kernel: Arc<CudaKernel>,
        shape: impl Into<Launch>,
        given: impl IntoIterator<Item = Argument<'a>>,
    ) -> Result<Self> {
        let (mut arguments, mut values) = (SmallVec::new(), SmallVec::new());
        let index = |access: usize| access.try_into().unwrap_or(u32::MAX);
        for argument in given {
            let value = if let Argument::Value(bytes) = argument { bytes } else { &[] };
            if arguments.len() == ByteArgs::MAX || values.len() + value.len() > MAX_BYTES {
                let expected = "at most 16, of at most 32,764 bytes in all";
                return Err(Error::Setting { setting: "a kernel's arguments", expected });
            }
            values.extend_from_slice(value);
            arguments.push(match argument {
                Argument::Value(bytes) => Kept::Value { len: bytes.len() as u32 },
                Argument::Pointer(access) => Kept::Pointer(index(access)),
                Argument::Pitch(access) => Kept::Pitch(index(access)),
            });
        }
        Ok(Self { kernel, shape: shape.into(), arguments, values })
    }

    /// The kernel that it launches.
    pub fn kernel(&self) -> &CudaKernel {
        &self.kernel
    }

    /// [`Gpu::launch`], with the task's views. It fails if an argument names a view that is not there.
    ///
    /// # Safety
    ///
    /// As for [`Gpu::launch`].
    pub unsafe fn launch(&self, gpu: &mut Gpu<'_>, views: &[AnyView<'_>]) -> Result<(), BodyError> {
        let memory = |access: u32| {
            let (access, len) = (access as usize, views.len());
            let kernel = || self.kernel.name().into();
            let view = views.get(access).ok_or_else(|| Misfit::NoSuchAccess {
                kernel: kernel(),
                access,
                len,
            })?;
            let memory = view.memory();
            let on_host = DeviceError::NotDeviceMemory { address: memory.first as u64 };
            gpu.device().check_owns(view.device().ok_or(on_host)?)?;
            Ok::<_, BodyError>(memory)
        };
        let mut words = [[0; 8]; ByteArgs::MAX];
        let (mut args, mut values) = ([&[][..]; ByteArgs::MAX], &self.values[..]);
        for ((arg, word), argument) in args.iter_mut().zip(&mut words).zip(&self.arguments) {
            *word = match *argument {
                Kept::Value { len } => {
                    (*arg, values) = values.split_at(len as usize);
                    continue;
                }
                Kept::Pointer(access) => (memory(access)?.first as u64).to_ne_bytes(),
                Kept::Pitch(access) => (memory(access)?.pitch as u64).to_ne_bytes(),
            };
            *arg = word;
        }
        // SAFETY: the caller's promise.
        unsafe { gpu.launch(&self.kernel, self.shape, ByteArgs(&args[..self.arguments.len()])) }
    }
}

/// A call as a task's body.
pub(crate) struct CallBody(pub CudaCall);

impl RepeatableBody for CallBody {
    unsafe fn call(&self, args: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError> {
        let (gpu, CudaCall { kernel, arguments, .. }) = (gpu.expect("a launcher runs it"), &self.0);
        let (device, mut rest) = (gpu.device().id(), args.iter());
        let views: SmallVec<[_; 8]> =
            args.iter().map(|_| AnyAccess::gpu(false, device, &mut rest)).collect();
        for (access, view) in (0..).zip(&views) {
            let Memory { rows, cols, pitch, .. } = view.memory();
            if cols > 1
                && (1..pitch).contains(&rows)
                && arguments.contains(&Kept::Pointer(access))
                && !arguments.contains(&Kept::Pitch(access))
            {
                return Err(Misfit::NoPitch { kernel: kernel.name().into(), access }.into());
            }
        }
        // SAFETY: the promise of whoever made the call a body.
        unsafe { self.0.launch(gpu, &views) }
    }

    fn may_linger(&self) -> bool {
        !self.0.values.spilled()
    }
}

#[derive(Debug, thiserror::Error)]
enum Misfit {
    #[error("an argument of kernel `{kernel}` names access {access}, and the task has {len}")]
    NoSuchAccess { kernel: String, access: usize, len: usize },

    #[error(
        "access {access} has gaps between its columns, and kernel `{kernel}` is not given its pitch"
    )]
    NoPitch { kernel: String, access: u32 },
}
