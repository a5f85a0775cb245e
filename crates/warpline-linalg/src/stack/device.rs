//! What the GPU bodies of stacks are written with.
//!
//! Kernels and libraries get only the task's own views and its workspace, in shapes that the
//! operation has checked. That is the reason for every `unsafe` call that refers to this file.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use warpline::device::{Extent, KernelArgs};
use warpline::{BodyError, Gpu, Launch};

use crate::kernels::cuda::{BodyResult, Typed, gemm_strided};
use crate::kernels::operation::Form;
use crate::{Scalar, Stack};

/// cuSOLVER's workspaces need this.
const ALIGNMENT: usize = 256;
/// The shared memory that a block may have without asking.
const SHARED_BYTES: usize = 47 << 10;

/// The kernels of stacks and these further sources, for each type, so that only the one in use is
/// compiled.
macro_rules! sources {
    (@for $scalar:literal $real:literal $($more:expr),*) => {
        concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/kernels/cuda/scalar.cuh")),
            "using T = ", $scalar, ";\nusing Real = ", $real, ";\n",
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/stack/kernels.cuh")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/src/stack/factor.cuh")),
            $($more),*
        )
    };
    ($($more:expr),*) => {[
        sources!(@for "float" "float" $($more),*),
        sources!(@for "double" "double" $($more),*),
        sources!(@for "Complex<float>" "float" $($more),*),
        sources!(@for "Complex<double>" "double" $($more),*),
    ]};
}

pub(crate) static SOURCES: [&str; 4] = sources!();

/// A kernel of those sources, or of others.
macro_rules! kernel {
    ($name:literal) => {
        kernel!($name in $crate::stack::device::SOURCES)
    };
    ($name:literal in $sources:expr) => {
        kernel!($name, $sources, 0 1 2 3)
    };
    ($name:literal, $sources:expr, $($index:literal)*) => {{
        static KERNEL: $crate::kernels::cuda::Typed = $crate::kernels::cuda::Typed([$(
            warpline::CudaKernel::from_source($name, $sources[$index])
        ),*]);
        &KERNEL
    }};
}

pub(crate) use {kernel, sources};

/// A stack as a kernel gets it. Distances are in elements.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct DeviceStack {
    pub address: u64,
    pub count: usize,
    pub rows: usize,
    pub cols: usize,
    pub pitch: usize,
    /// From one matrix to the next.
    pub step: usize,
    pub transposed: u32,
    pub conjugated: u32,
}

impl DeviceStack {
    /// The shape and the form, without memory.
    pub fn like<T: Scalar>(stack: &Stack<'_, T>) -> Self {
        let ((rows, cols), Form { transposed, conjugated }) = (stack.shape(), stack.form);
        let (transposed, conjugated) = (transposed.into(), conjugated.into());
        Self { count: stack.count, rows, cols, transposed, conjugated, ..Self::default() }
    }

    pub fn at(self, address: u64, pitch: usize) -> Self {
        // The libraries check the pitch of a single line too.
        let pitch = pitch.max(self.stored().0).max(1);
        Self { address, pitch, step: pitch * self.stored().1, ..self }
    }

    pub fn form(self) -> Form {
        Form { transposed: self.transposed != 0, conjugated: self.conjugated != 0 }
    }

    /// The length and the number of a matrix's lines.
    pub fn stored(self) -> (usize, usize) {
        if self.transposed != 0 { (self.cols, self.rows) } else { (self.rows, self.cols) }
    }

    /// How many suit a block that works on one of these matrices.
    pub fn warps(self) -> usize {
        (self.rows * self.cols).div_ceil(1024).min(16)
    }

    pub fn t(self) -> Self {
        Self { rows: self.cols, cols: self.rows, transposed: self.transposed ^ 1, ..self }
    }

    pub fn adjoint(self) -> Self {
        Self { conjugated: self.conjugated ^ 1, ..self.t() }
    }

    pub fn get<T>(self, index: usize) -> Self {
        let address = self.address + (index * self.step * size_of::<T>()) as u64;
        Self { address, count: 1, ..self }
    }

    pub fn block<T>(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        let (within, line) =
            if self.transposed != 0 { (cols.start, rows.start) } else { (rows.start, cols.start) };
        let address = self.address + ((line * self.pitch + within) * size_of::<T>()) as u64;
        Self { address, rows: rows.len(), cols: cols.len(), ..self }
    }
}

/// A body's stream and workspace. One that is *measuring* queues nothing, and only adds up the
/// workspace that the body asks for.
pub(crate) struct Queue<'q, 'g, T> {
    pub gpu: &'q mut Gpu<'g>,
    /// Its address and bytes.
    workspace: Option<(u64, usize)>,
    reserved: usize,
    for_library: usize,
    element: PhantomData<T>,
}

impl<'q, 'g, T: Scalar> Queue<'q, 'g, T> {
    pub fn measuring(gpu: &'q mut Gpu<'g>) -> Self {
        Self { gpu, workspace: None, reserved: 0, for_library: 0, element: PhantomData }
    }

    pub fn new(gpu: &'q mut Gpu<'g>, address: u64, bytes: usize) -> Self {
        Self { workspace: Some((address, bytes)), ..Self::measuring(gpu) }
    }

    pub fn is_measuring(&self) -> bool {
        self.workspace.is_none()
    }

    pub fn needed(&self) -> usize {
        self.reserved + self.for_library
    }

    /// The address of `len` elements. They are all reserved before a library is called.
    pub fn reserve<U>(&mut self, len: usize) -> u64 {
        let (start, (address, bytes)) = (self.reserved, self.workspace.unwrap_or((0, usize::MAX)));
        self.reserved += (len * size_of::<U>()).next_multiple_of(ALIGNMENT);
        assert!(self.reserved <= bytes, "no chunk is larger than the one that was measured");
        address + start as u64
    }

    pub fn reserve_zeros<U>(&mut self, len: usize) -> Result<u64, BodyError> {
        let (address, extent) =
            (self.reserve::<U>(len), Extent { width: len * size_of::<U>(), runs: 1 });
        if !self.is_measuring() {
            // SAFETY: they have just been reserved.
            unsafe { self.gpu.stream().zero(extent.packed_at(address), extent) }?;
        }
        Ok(address)
    }

    /// Column-major matrices without gaps.
    pub fn reserve_stack(&mut self, count: usize, (rows, cols): (usize, usize)) -> DeviceStack {
        let stack = DeviceStack { count, rows, cols, ..DeviceStack::default() };
        stack.at(self.reserve::<T>(count * rows * cols), rows)
    }

    /// What is not reserved, or the stream's own workspace if that is too little.
    pub fn library_workspace(&mut self, bytes: usize) -> Result<Option<u64>, BodyError> {
        self.for_library = self.for_library.max(bytes + ALIGNMENT);
        Ok(match self.workspace {
            Some((address, all)) if self.reserved + bytes < all => {
                Some(address + self.reserved as u64)
            }
            Some(_) => Some(self.gpu.workspace(bytes)? as u64),
            None => None,
        })
    }

    /// # Safety
    ///
    /// As for [`Gpu::launch`].
    pub unsafe fn launch(
        &mut self,
        kernel: &Typed,
        launch: Launch,
        args: impl KernelArgs,
    ) -> BodyResult {
        if self.is_measuring() {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.gpu.launch(kernel.of::<T>(), launch, args) }
    }

    /// `c = a b`
    pub fn multiply(&mut self, a: DeviceStack, b: DeviceStack, c: DeviceStack) -> BodyResult {
        match c.form().transposed {
            _ if self.is_measuring() => Ok(()),
            true => gemm_strided::<T>(self.gpu, [b.t(), a.t(), c.t()]),
            false => gemm_strided::<T>(self.gpu, [a, b, c]),
        }
    }

    /// The launch of a block for each matrix, which works in `bytes(warps)` of memory. If shared
    /// memory is too small for that, this also gives the address and the step of a reserved one.
    pub fn block_for_each(
        &mut self,
        a: DeviceStack,
        bytes: impl Fn(usize) -> usize,
    ) -> (Launch, [u64; 2]) {
        let warps = a.warps();
        let (launch, bytes) = (
            Launch::new([a.count, 1, 1], [32, warps as u32, 1]),
            bytes(warps).next_multiple_of(16),
        );
        match bytes {
            ..=SHARED_BYTES => (launch.shared_bytes(bytes as u32), [0, 0]),
            _ => (launch, [self.reserve::<u8>(a.count * bytes), bytes as u64]),
        }
    }
}
