//! Tile operations on a GPU, by cuBLAS and cuSOLVER.
//!
//! Every call gets the pointers, sizes and pitches of the task's own views, whose shapes agree
//! because the matrices' do; and a stream hands out a handle only once its library is loaded.

pub(super) mod batch;
mod functions;
mod hopper;
mod typed;

use cudarc::cublas::sys::{
    cublasDiagType_t as Diag, cublasFillMode_t as Fill, cublasHandle_t as Blas,
    cublasMath_t as Math, cublasOperation_t as Trans, cublasSideMode_t as Side,
};
use cudarc::cusolver::sys::cublasFillMode_t as SolverFill;
use warpline::device::{DeviceMut, DeviceRegionMut, DeviceRegionRef, Direction, Extent, Pitched};
use warpline::{BodyError, Gpu};

pub use functions::CudaKernels;
pub(crate) use functions::function;
pub(crate) use typed::Typed;

use super::operation::{Add, Form, Gemm, Herk, Trsm};
use crate::stack::DeviceStack;
use crate::{Scalar, c64};

pub(crate) type In<'a, T> = DeviceRegionRef<'a, T>;
pub(crate) type Out<'a, T> = DeviceRegionMut<'a, T>;
pub(crate) type BodyResult = Result<(), BodyError>;

/// A factor for cuBLAS, whose complex numbers are aligned to their size.
#[repr(align(16))]
struct Aligned<T>(T);

impl<T: Scalar> Aligned<T> {
    fn new(value: impl Into<c64>) -> Self {
        Self(T::from_c64(value.into()))
    }
}

/// A view's rows, columns and pitch, in the 32 bits that the libraries take.
macro_rules! sizes {
    ($view:expr) => {
        (i32::try_from($view.rows())?, i32::try_from($view.cols())?, i32::try_from($view.pitch())?)
    };
}

/// Calls a cuBLAS function on the task's stream.
macro_rules! cublas {
    ($gpu:expr, $function:ident($($arg:expr),*)) => {{
        // SAFETY: see the top of the file.
        let call = |handle: *mut std::ffi::c_void| unsafe { (T::GPU.$function)()(handle.cast(), $($arg),*) };
        Ok($gpu.stream().cublas(concat!("cuBLAS ", stringify!($function)), call)?)
    }};
}

use {cublas, sizes};

/// BLAS conjugates only what it also transposes.
fn is_known_to_blas(form: Form) -> bool {
    form.transposed || !form.conjugated
}

fn trans(form: Form) -> Trans {
    match (form.transposed, form.conjugated) {
        (false, _) => Trans::CUBLAS_OP_N,
        (true, false) => Trans::CUBLAS_OP_T,
        (true, true) => Trans::CUBLAS_OP_C,
    }
}

/// Replaces each operand in a form that BLAS lacks by its adjoint in the workspace, transposed.
fn for_blas<'a, T: Scalar>(gpu: &mut Gpu<'_>, operands: &mut [(In<'a, T>, Form)]) -> BodyResult {
    let unknown = operands.iter().filter(|(_, form)| !is_known_to_blas(*form));
    let len: usize = unknown.map(|(a, _)| a.rows() * a.cols()).sum();
    if !T::IS_COMPLEX || len == 0 {
        return Ok(());
    }
    let mut free = gpu.workspace(len * size_of::<T>())?.cast::<T>();
    for (a, form) in operands.iter_mut().filter(|(_, form)| !is_known_to_blas(*form)) {
        let copy = Out::new(a.device(), free as u64, a.cols(), a.rows(), a.cols());
        add(&Add { a: form.t(), accumulate: false }, gpu, &(*a, copy))?;
        (*a, *form) =
            (In::new(a.device(), free as u64, a.cols(), a.rows(), a.cols()), Form::PLAIN.t());
        free = free.wrapping_add(a.rows() * a.cols());
    }
    Ok(())
}

fn fill_mode(lower: bool) -> Fill {
    if lower { Fill::CUBLAS_FILL_MODE_LOWER } else { Fill::CUBLAS_FILL_MODE_UPPER }
}

impl Trsm {
    /// The form of `a` beside the stored `b`: A·Xᵀ = Bᵀ is X·Aᵀ = B.
    fn form(&self) -> Form {
        if self.tb { self.a.t() } else { self.a }
    }

    fn for_blas(&self, form: Form) -> (Side, Fill, Trans, Diag) {
        let side = if self.tb { Side::CUBLAS_SIDE_RIGHT } else { Side::CUBLAS_SIDE_LEFT };
        let diagonal =
            if self.shape.unit { Diag::CUBLAS_DIAG_UNIT } else { Diag::CUBLAS_DIAG_NON_UNIT };
        (side, fill_mode(self.shape.lower ^ self.tb ^ form.transposed), trans(form), diagonal)
    }

    fn is_for_a_vector(&self, cols: i32) -> bool {
        cols == 1 && !self.tb && self.alpha == 1.0.into()
    }
}

pub(super) fn add<T: Scalar>(
    params: &Add,
    gpu: &mut Gpu<'_>,
    (a, b): &(In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let mut operands = [(*a, params.a)];
    for_blas(gpu, &mut operands)?;
    let [(a, form)] = operands;
    let ((_, _, lda), (m, n, ldb), (a, b)) = (sizes!(a), sizes!(b), (a.ptr(), b.ptr()));
    let [one, beta] = [1.0, f64::from(params.accumulate)].map(Aligned::<T>::new);
    cublas!(
        gpu,
        geam(trans(form), Trans::CUBLAS_OP_N, m, n, &one.0, a, lda, &beta.0, b, ldb, b, ldb)
    )
}

pub(super) fn copy_columns<T>(
    gpu: &mut Gpu<'_>,
    strip: In<'_, T>,
    tile: Out<'_, T>,
    first: usize,
) -> BodyResult {
    let at =
        |first: *const T, pitch| Pitched { address: first as u64, pitch: pitch * size_of::<T>() };
    let (from, to) =
        (at(strip.ptr(), strip.pitch()), at(tile.ptr(), tile.pitch()).offset(0, first));
    let extent = Extent { width: strip.rows() * size_of::<T>(), runs: strip.cols() };
    // SAFETY: see the top of the file.
    Ok(unsafe { gpu.stream().copy(Direction::Within, from, to, extent) }?)
}

pub(crate) fn gemm<T: Scalar>(
    params: &Gemm,
    gpu: &mut Gpu<'_>,
    (a, b, c): &(In<'_, T>, In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let mut operands = [(*a, params.a), (*b, params.b)];
    for_blas(gpu, &mut operands)?;
    let [(a, of_a), (b, of_b)] = operands;
    let ((rows, cols, lda), (_, _, ldb), (m, n, ldc)) = (sizes!(a), sizes!(b), sizes!(c));
    let (k, [alpha, beta]) = (
        if of_a.transposed { rows } else { cols },
        [params.alpha, params.beta].map(Aligned::<T>::new),
    );
    let (a, b, c) = (a.ptr(), b.ptr(), c.ptr());
    if n == 1 && k > 0 && !of_b.conjugated {
        let step = if of_b.transposed { ldb } else { 1 };
        cublas!(gpu, gemv(trans(of_a), rows, cols, &alpha.0, a, lda, b, step, &beta.0, c, 1))
    } else {
        cublas!(
            gpu,
            gemm(trans(of_a), trans(of_b), m, n, k, &alpha.0, a, lda, b, ldb, &beta.0, c, ldc)
        )
    }
}

/// Runs `body`, whose `f32` products may use TF32 if that is `allowed`. No later task's may.
pub(super) fn with_tf32(
    gpu: &mut Gpu<'_>,
    allowed: bool,
    body: &mut dyn FnMut(&mut Gpu<'_>) -> BodyResult,
) -> BodyResult {
    const SET_MATH: fn() -> unsafe extern "C" fn(Blas, Math) -> u32 =
        function!(Cublas, "cublasSetMathMode");
    if !allowed {
        return body(gpu);
    }
    let stream = gpu.stream();
    let set = |mode| {
        // SAFETY: see the top of the file.
        stream.cublas("cublasSetMathMode", |handle| unsafe { SET_MATH()(handle.cast(), mode) })
    };
    set(Math::CUBLAS_TF32_TENSOR_OP_MATH)?;
    let result = body(gpu);
    set(Math::CUBLAS_DEFAULT_MATH)?;
    result
}

/// `c = a b` for each matrix of three stacks, of which `c` is column-major.
pub(crate) fn gemm_strided<T: Scalar>(gpu: &mut Gpu<'_>, stacks: [DeviceStack; 3]) -> BodyResult {
    let ([a, b, c], int) = (stacks, i32::try_from);
    let (m, n, k, count) = (int(c.rows)?, int(c.cols)?, int(a.cols)?, int(c.count)?);
    let (lda, ldb, ldc) = (int(a.pitch)?, int(b.pitch)?, int(c.pitch)?);
    let ([of_a, of_b], [one, zero]) =
        ([a, b].map(|each| trans(each.form())), [1.0, 0.0].map(Aligned::<T>::new));
    let [(a, sa), (b, sb), (c, sc)] = stacks.map(|each| (each.address as *mut T, each.step as i64));
    cublas!(
        gpu,
        gemm_strided(
            of_a, of_b, m, n, k, &one.0, a, lda, sa, b, ldb, sb, &zero.0, c, ldc, sc, count
        )
    )
}

/// `c -= a bᴴ + b aᴴ` in the lower triangle, for three column-major matrices.
pub(crate) fn her2k<T: Scalar>(gpu: &mut Gpu<'_>, stacks: [DeviceStack; 3]) -> BodyResult {
    let ([a, b, c], int) = (stacks, i32::try_from);
    let (n, k, lda, ldb, ldc) =
        (int(a.rows)?, int(a.cols)?, int(a.pitch)?, int(b.pitch)?, int(c.pitch)?);
    let ([alpha, beta], [a, b, c]) =
        ([-1.0, 1.0].map(Aligned::<T>::new), stacks.map(|each| each.address as *mut T));
    cublas!(
        gpu,
        her2k(fill_mode(true), Trans::CUBLAS_OP_N, n, k, &alpha.0, a, lda, b, ldb, &beta.0, c, ldc)
    )
}

pub(super) fn symm(
    gpu: &mut Gpu<'_>,
    lower: bool,
    (a, b, c): (In<'_, f64>, In<'_, f64>, Out<'_, f64>),
) -> BodyResult {
    type Read = *const f64;
    type Symm = unsafe extern "C" fn(
        Blas,
        Side,
        Fill,
        i32,
        i32,
        Read,
        Read,
        i32,
        Read,
        i32,
        Read,
        *mut f64,
        i32,
    ) -> u32;
    const SYMM: fn() -> Symm = function!(Cublas, "cublasDsymm_v2");
    let ((_, _, lda), (_, _, ldb), (m, n, ldc)) = (sizes!(a), sizes!(b), sizes!(c));
    let (left, stored, (a, b, c)) =
        (Side::CUBLAS_SIDE_LEFT, fill_mode(lower), (a.ptr(), b.ptr(), c.ptr()));
    // SAFETY: see the top of the file.
    Ok(gpu.stream().cublas("cuBLAS symm", |handle| unsafe {
        SYMM()(handle.cast(), left, stored, m, n, &1.0, a, lda, b, ldb, &1.0, c, ldc)
    })?)
}

pub(super) fn herk<T: Scalar>(
    &Herk { transposed }: &Herk,
    gpu: &mut Gpu<'_>,
    (a, c): &(In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let ((rows, cols, lda), (n, _, ldc)) = (sizes!(a), sizes!(c));
    let (k, op) = (
        if transposed { rows } else { cols },
        trans(Form { transposed, conjugated: T::IS_COMPLEX }),
    );
    // A complex number starts with its real part.
    let [alpha, beta] = [-1.0, 1.0].map(T::from_f64);
    cublas!(gpu, herk(fill_mode(!transposed), op, n, k, &alpha, a.ptr(), lda, &beta, c.ptr(), ldc))
}

pub(crate) fn trsm<T: Scalar>(
    params: &Trsm,
    gpu: &mut Gpu<'_>,
    (a, b): &(In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let mut operands = [(*a, params.form())];
    for_blas(gpu, &mut operands)?;
    let [(a, form)] = operands;
    let ((_, _, lda), (m, n, ldb), (a, b)) = (sizes!(a), sizes!(b), (a.ptr(), b.ptr()));
    let ((side, stored, op, diagonal), alpha) =
        (params.for_blas(form), Aligned::<T>::new(params.alpha));
    if params.is_for_a_vector(n) {
        cublas!(gpu, trsv(stored, op, diagonal, m, a, lda, b, 1))
    } else {
        cublas!(gpu, trsm(side, stored, op, diagonal, m, n, &alpha.0, a, lda, b, ldb))
    }
}

pub(super) fn trmm<T: Scalar>(
    params: &Trsm,
    gpu: &mut Gpu<'_>,
    (a, b): &(In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let mut operands = [(*a, params.form())];
    for_blas(gpu, &mut operands)?;
    let [(a, form)] = operands;
    let ((_, _, lda), (m, n, ldb), (a, b)) = (sizes!(a), sizes!(b), (a.ptr(), b.ptr()));
    let ((side, stored, op, diagonal), alpha) =
        (params.for_blas(form), Aligned::<T>::new(params.alpha));
    if params.is_for_a_vector(n) {
        cublas!(gpu, trmv(stored, op, diagonal, m, a, lda, b, 1))
    } else {
        cublas!(gpu, trmm(side, stored, op, diagonal, m, n, &alpha.0, a, lda, b, ldb, b, ldb))
    }
}

/// `trmm` for a triangle whose other half is zeros. A general product from a copy of `b` is several times as fast.
pub(crate) fn trmm_by_gemm<T: Scalar>(
    params: &Trsm,
    gpu: &mut Gpu<'_>,
    (a, mut b): (In<'_, T>, Out<'_, T>),
) -> BodyResult {
    let (form, (rows, cols)) = (params.form(), (b.rows(), b.cols()));
    assert!(is_known_to_blas(form), "the product would replace the workspace");
    let workspace = gpu.workspace(rows * cols * size_of::<T>())? as u64;
    add(
        &Add { a: Form::PLAIN, accumulate: false },
        gpu,
        &(b.view(), Out::new(b.device(), workspace, rows, cols, rows)),
    )?;
    let mut factors = [(a, form), (In::new(b.device(), workspace, rows, cols, rows), Form::PLAIN)];
    factors.rotate_left(params.tb.into());
    let [(left, a), (right, of_right)] = factors;
    let product = Gemm { alpha: params.alpha, a, b: of_right, beta: c64::ZERO, tf32: false };
    gemm(&product, gpu, &(left, right, b.block_mut(.., ..)?))
}

/// Sets the diagonal of a square matrix to ones.
pub(super) fn set_ones<T: Scalar>(gpu: &mut Gpu<'_>, a: Out<'_, T>) -> BodyResult {
    let ((n, _, lda), ones) =
        (sizes!(a), gpu.table(std::iter::repeat_n(T::from_f64(1.0), a.rows()))?);
    cublas!(gpu, copy(n, ones.ptr(), 1, a.ptr(), lda + 1))
}

pub(super) fn diagonal<T: Scalar>(
    gpu: &mut Gpu<'_>,
    a: In<'_, T>,
    diagonal: DeviceMut<'_, T>,
) -> BodyResult {
    let (n, _, lda) = sizes!(a);
    cublas!(gpu, copy(n, a.ptr(), lda + 1, diagonal.ptr(), 1))
}

/// Leaves in `info` the column, from 1, whose pivot is not positive.
pub(super) fn potrf<T: Scalar>(
    gpu: &mut Gpu<'_>,
    lower: bool,
    a: &Out<'_, T>,
    info: DeviceMut<'_, i32>,
) -> BodyResult {
    let ((n, _, lda), stream, mut len) = (sizes!(a), gpu.stream(), 0);
    let stored =
        if lower { SolverFill::CUBLAS_FILL_MODE_LOWER } else { SolverFill::CUBLAS_FILL_MODE_UPPER };
    // SAFETY: see the top of the file.
    stream.cusolver("cuSOLVER potrf_bufferSize", |handle| unsafe {
        (T::GPU.potrf_buffer_size)()(handle.cast(), stored, n, a.ptr(), lda, &mut len)
    })?;
    let workspace = gpu.workspace(usize::try_from(len)? * size_of::<T>())?.cast();
    // SAFETY: as above, and the workspace is as large as was asked for.
    Ok(stream.cusolver("cuSOLVER potrf", |handle| unsafe {
        (T::GPU.potrf)()(handle.cast(), stored, n, a.ptr(), lda, workspace, len, info.ptr())
    })?)
}

/// Factors a tall matrix with partial pivoting, and goes on past a pivot of zero. Returns the address of
/// the rows, from 1, that were swapped with the first ones. They lie in the workspace.
pub(crate) fn getrf<T: Scalar>(gpu: &mut Gpu<'_>, a: &Out<'_, T>) -> Result<u64, BodyError> {
    let ((m, n, lda), stream, mut len) = (sizes!(a), gpu.stream(), 0);
    // SAFETY: see the top of the file.
    stream.cusolver("cuSOLVER getrf_bufferSize", |handle| unsafe {
        (T::GPU.getrf_buffer_size)()(handle.cast(), m, n, a.ptr(), lda, &mut len)
    })?;
    let bytes = (usize::try_from(len)? * size_of::<T>()).next_multiple_of(256);
    let workspace = gpu.workspace(bytes + (a.cols() + 1) * size_of::<i32>())?;
    let pivots = workspace.wrapping_byte_add(bytes).cast::<i32>();
    let info = pivots.wrapping_add(a.cols());
    // SAFETY: as above, and the workspace has room for all three.
    stream.cusolver("cuSOLVER getrf", |handle| unsafe {
        (T::GPU.getrf)()(handle.cast(), m, n, a.ptr(), lda, workspace.cast(), pivots, info)
    })?;
    Ok(pivots as u64)
}
