//! The launches of `merge.cuh`, which has the method.

use bytemuck::{Pod, Zeroable};
use warpline::{BodyError, Launch};

use super::SOURCES;
use super::tridiagonal::Reduction;
use crate::Scalar;
use crate::kernels::cuda::gemm_strided;
use crate::stack::device::{DeviceStack, Queue, kernel};

/// Larger blocks are multiplied by cuBLAS.
const MAX_PLAIN_PRODUCT: usize = 16;
/// This many threads fill a GPU.
const MANY_ROWS: usize = 1 << 16;
/// One warp, so that the threads of one matrix spread over the whole GPU.
const THREADS: usize = 32;

type Pole = [f64; 2];
type Slot = [f64; 8];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Level {
    count: usize,
    n: usize,
    half: usize,
    values: u64,
    beside: u64,
    sorted: u64,
    poles: u64,
    slots: u64,
    q: u64,
    u: u64,
    product: u64,
}

/// Writes the eigenvalues of the tridiagonal matrices to `values`, and returns their eigenvectors,
/// which are only there if they are wanted.
pub(super) fn solve<T: Scalar>(
    queue: &mut Queue<'_, '_, T>,
    from: &Reduction,
    values: u64,
    has_vectors: bool,
) -> Result<DeviceStack, BodyError> {
    let DeviceStack { count, rows: n, .. } = from.a;
    let [sorted, poles] = [(); 2].map(|()| queue.reserve::<Pole>(count * n));
    let slots = queue.reserve::<Slot>(count * n);
    let [q, u, product] = [(); 3].map(|()| queue.reserve::<T::Real>(count * n * n));
    let mut level = Level {
        count,
        n,
        half: 1,
        values: from.diagonal,
        beside: from.beside,
        sorted,
        poles,
        slots,
        q,
        u,
        product,
    };
    let grid = |lanes: usize, rows| {
        Launch::new([(count * n * lanes).div_ceil(THREADS), rows, 1], [THREADS as u32, 1, 1])
    };
    // SAFETY: see the top of `stack/device.rs`.
    let run = |queue: &mut Queue<'_, '_, T>, kernel, level: Level| unsafe {
        queue.launch(kernel, grid(1, 1), (level,))
    };

    run(queue, kernel!("tear" in SOURCES), level)?;
    while level.half < n && !queue.is_measuring() {
        run(queue, kernel!("sort_poles" in SOURCES), level)?;
        run(queue, kernel!("deflate" in SOURCES), level)?;
        let lanes = if level.half >= THREADS && count * n < MANY_ROWS { THREADS } else { 1 };
        let args = (level, lanes as i32);
        // SAFETY: as above.
        unsafe { queue.launch(kernel!("find_roots" in SOURCES), grid(lanes, 1), args) }?;
        run(queue, kernel!("weigh_poles" in SOURCES), level)?;
        run(queue, kernel!("form_vectors" in SOURCES), level)?;
        if level.half <= MAX_PLAIN_PRODUCT {
            run(queue, kernel!("multiply_blocks" in SOURCES), level)?;
        } else if has_vectors || 2 * level.half < n {
            for top in (0..n).step_by(level.half) {
                let (own, left) = (top..n.min(top + level.half), top - top % (2 * level.half));
                let merged = left..n.min(left + 2 * level.half);
                let [q, u, product] = [level.q, level.u, level.product].map(|at| from.a.at(at, n));
                let operands = [(q, own.clone()), (u.t(), merged.clone()), (product, merged)];
                let operands = operands.map(|(all, cols)| all.block::<T::Real>(own.clone(), cols));
                gemm_strided::<T::Real>(queue.gpu, operands)?;
            }
        }
        level = Level { half: 2 * level.half, q: level.product, product: level.q, ..level };
    }
    // `u` and its free neighbour have room for complex vectors.
    let vectors = from.a.at(level.u.min(level.product), n);
    let args = (level, values, if has_vectors { vectors.address } else { 0 });
    // SAFETY: as above.
    unsafe { queue.launch(kernel!("take_results" in SOURCES), grid(1, n.div_ceil(64)), args) }
        .map(|()| vectors)
}
