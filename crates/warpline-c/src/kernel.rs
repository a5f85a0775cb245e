//! CUDA kernels, and calls of them.

use std::ffi::{c_char, c_uint, c_void};
use std::mem::MaybeUninit;

use smallvec::SmallVec;
use warpline::{Argument, CudaCall, CudaKernel, Launch};
use warpline_argument_kind::*;

use crate::argument::{Choice, array, choice, null, output, text};
use crate::handle::Table;
use crate::status::{Failure, Result, guard, warpline_status};

static KERNELS: Table<CudaKernel> = Table::new("kernel");

/// A CUDA kernel. It is compiled and loaded at its first launch on each device.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_kernel {
    pub id: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "C makes the values")]
pub enum warpline_argument_kind {
    WARPLINE_ARGUMENT_VALUE = 1,
    WARPLINE_ARGUMENT_POINTER,
    WARPLINE_ARGUMENT_PITCH,
}
choice!(warpline_argument_kind: WARPLINE_ARGUMENT_VALUE..=WARPLINE_ARGUMENT_PITCH);

/// One argument of a kernel. Write it as `WARPLINE_VALUE(variable)`, or as `WARPLINE_POINTER(index)` or
/// `WARPLINE_PITCH(index)` for the view of one of the task's accesses. A pitch is a `size_t`.
#[repr(C)]
pub struct warpline_argument {
    pub kind: MaybeUninit<warpline_argument_kind>,
    /// The bytes of a value, or the index of an access.
    pub size_or_index: usize,
    pub value: *const c_void,
}

/// A second or third size that is left at 0 counts as 1. A launch whose first size of the grid is 0 does nothing.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct warpline_shape {
    pub grid: [usize; 3],
    pub block: [c_uint; 3],
    /// The dynamic shared memory of each block.
    pub shared_bytes: c_uint,
}

/// One launch. The number and the sizes of its arguments are checked against the kernel, but not their types.
/// They are copied, and there may be 16.
#[repr(C)]
pub struct warpline_call {
    pub kernel: warpline_kernel,
    pub shape: warpline_shape,
    pub arguments: *const warpline_argument,
    pub argument_count: usize,
}

impl warpline_call {
    /// `accesses` is the number that the task has.
    ///
    /// # Safety
    ///
    /// The crate's contract.
    #[inline]
    pub unsafe fn read(&self, accesses: usize) -> Result<CudaCall> {
        let warpline_shape { grid: [x, y, z], block: [width, height, depth], shared_bytes } =
            self.shape;
        let kernel = KERNELS.get(self.kernel.id)?;
        if width == 0 {
            return Err(Failure::invalid(format!(
                "the blocks of kernel `{}` have no threads",
                kernel.name()
            )));
        }
        let shape = Launch::new([x, y.max(1), z.max(1)], [width, height.max(1), depth.max(1)]);
        let mut arguments = SmallVec::<[_; 16]>::new();
        // SAFETY: the crate's contract.
        for given in unsafe { array(self.arguments, self.argument_count, "the list of arguments") }?
        {
            let number = given.size_or_index;
            arguments.push(match warpline_argument_kind::of(given.kind)? {
                // SAFETY: as above.
                WARPLINE_ARGUMENT_VALUE => Argument::Value(unsafe { array(given.value.cast(), number, "an argument's value") }?),
                _ if number >= accesses => {
                    let name = kernel.name();
                    return Err(Failure::invalid(format!(
                        "an argument of kernel `{name}` names access {number}, and the task has {accesses}"
                    )));
                }
                WARPLINE_ARGUMENT_POINTER => Argument::Pointer(number),
                WARPLINE_ARGUMENT_PITCH => Argument::Pitch(number),
            });
        }
        Ok(CudaCall::new(kernel, shape.shared_bytes(shared_bytes), arguments)?)
    }
}

/// # Safety
///
/// The crate's contract.
unsafe fn create(
    name: *const c_char,
    kernel: *mut warpline_kernel,
    make: impl FnOnce(&str) -> Result<CudaKernel>,
) -> warpline_status {
    guard(|| {
        const WHAT: &str = "the kernel's name";
        // SAFETY: the crate's contract.
        let (kernel, name) =
            unsafe { (output(kernel)?, text(name, WHAT)?.ok_or_else(|| null(WHAT))?) };
        kernel.id = KERNELS.insert(make(name)?);
        Ok(())
    })
}

/// The `extern "C"` function `name` of some CUDA C, which NVRTC compiles. It cannot include headers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_kernel_from_source(
    name: *const c_char,
    source: *const c_char,
    kernel: *mut warpline_kernel,
) -> warpline_status {
    const WHAT: &str = "the kernel's source";
    // SAFETY: the crate's contract.
    unsafe {
        create(name, kernel, |name| {
            Ok(CudaKernel::from_owned_source(
                name,
                text(source, WHAT)?.ok_or_else(|| null(WHAT))?.into(),
            ))
        })
    }
}

/// The function `name` of PTX, a cubin or a fat binary, which is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_kernel_from_image(
    name: *const c_char,
    image: *const c_void,
    bytes: usize,
    kernel: *mut warpline_kernel,
) -> warpline_status {
    // SAFETY: the crate's contract.
    unsafe {
        create(name, kernel, |name| {
            Ok(CudaKernel::from_owned_image(
                name,
                array(image.cast(), bytes, "the kernel's image")?.to_vec(),
            ))
        })
    }
}

/// Tasks that have been submitted keep it.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_kernel_release(kernel: warpline_kernel) -> warpline_status {
    guard(|| KERNELS.release(kernel.id))
}
