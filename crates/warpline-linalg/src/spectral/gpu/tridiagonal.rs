//! The launches of `tridiagonal.cuh`, which has the method.

use bytemuck::{Pod, Zeroable};
use warpline::{BodyError, Launch};

use super::SOURCES;
use crate::Scalar;
use crate::kernels::cuda::{BodyResult, her2k};
use crate::stack::cusolver::MAX_PANEL;
use crate::stack::device::{DeviceStack, Queue, kernel};

const TILE: usize = 128;
const PANEL: usize = 64;
/// Up to this order, and beyond it if there are enough matrices, a block for each is faster.
const MAX_WHOLE: usize = 96;

/// Hermitian matrices that have become their reflectors, and the addresses of their other results.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Reduction {
    pub a: DeviceStack,
    taus: u64,
    /// The tridiagonal matrices, in `f64`.
    pub diagonal: u64,
    pub beside: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Panel {
    vectors: u64,
    x: u64,
    terms: u64,
    projections: u64,
    squares: u64,
    quadratics: u64,
}

impl Reduction {
    /// From the lower triangles.
    pub fn new<T: Scalar>(queue: &mut Queue<'_, '_, T>, a: DeviceStack) -> Result<Self, BodyError> {
        let (n, len, tiles) = (a.rows, a.count * a.rows, a.rows.div_ceil(TILE));
        let (taus, x) = (queue.reserve::<T>(len), queue.reserve::<T>(len));
        let all = Self {
            a,
            taus,
            diagonal: queue.reserve::<f64>(len),
            beside: queue.reserve::<f64>(len),
        };
        // A shorter last chunk may go this way although the others do not.
        let panel = (n > MAX_WHOLE).then(|| Panel {
            vectors: queue.reserve::<T>(2 * PANEL * a.pitch),
            x,
            terms: queue.reserve::<T>(tiles * a.pitch),
            projections: queue.reserve::<T>(2 * PANEL + 1),
            squares: queue.reserve::<f64>(n),
            quadratics: queue.reserve::<f64>(tiles * tiles),
        });
        let launch = Launch::new([a.count, 1, 1], [32, a.warps() as u32, 1]);
        match panel.filter(|_| !all.is_whole()) {
            Some(_) if queue.is_measuring() => Ok(()),
            Some(panel) => {
                (0..a.count).try_for_each(|index| all.get::<T>(index).by_panels(queue, panel))
            }
            // SAFETY: see the top of `stack/device.rs`.
            None => unsafe { queue.launch(kernel!("reduce_whole" in SOURCES), launch, (all, x)) },
        }
        .map(|()| all)
    }

    fn is_whole(&self) -> bool {
        let DeviceStack { count, rows, .. } = self.a;
        rows <= MAX_WHOLE || rows <= 1024.min(32 * count)
    }

    fn get<T>(&self, index: usize) -> Self {
        let at = |first: u64, size: usize| first + (index * self.a.rows * size) as u64;
        let [diagonal, beside] =
            [self.diagonal, self.beside].map(|first| at(first, size_of::<f64>()));
        Self { a: self.a.get::<T>(index), taus: at(self.taus, size_of::<T>()), diagonal, beside }
    }

    fn by_panels<T: Scalar>(self, queue: &mut Queue<'_, '_, T>, panel: Panel) -> BodyResult {
        let (n, vectors) = (self.a.rows, DeviceStack { address: panel.vectors, ..self.a });
        let launch = |queue: &mut Queue<'_, '_, T>, kernel, blocks: usize, k: usize, done: i32| {
            let launch = Launch::new([blocks.max(1), 1, 1], [32, 8, 1]);
            // SAFETY: see the top of `stack/device.rs`.
            unsafe { queue.launch(kernel, launch, (self, panel, k as i32, done)) }
        };
        let (next_column, multiply_rest) =
            (kernel!("next_column" in SOURCES), kernel!("multiply_rest" in SOURCES));
        for k in 0..n {
            let (done, by_rows, tiles) =
                (k % PANEL, (n - k - 1).div_ceil(31), n.div_ceil(TILE) - (k + 1) / TILE);
            if done == 0 && k > 0 {
                launch(queue, next_column, by_rows, k, PANEL as i32 - 1)?;
                let [v, w] =
                    [0..PANEL, PANEL..2 * PANEL].map(|cols| vectors.block::<T>(k..n, cols));
                her2k::<T>(queue.gpu, [v, w, self.a.block::<T>(k..n, k..n)])?;
            }
            launch(queue, next_column, by_rows, k, done as i32 - 1)?;
            if k + 1 < n {
                launch(queue, multiply_rest, 2 * done + tiles * (tiles + 1) / 2, k, done as i32)?;
            }
        }
        Ok(())
    }

    /// Turns eigenvectors of the tridiagonal matrices into those of the Hermitian ones.
    pub fn transform_back<T: Scalar>(
        self,
        queue: &mut Queue<'_, '_, T>,
        vectors: DeviceStack,
        infos: u64,
    ) -> BodyResult {
        if self.is_whole() {
            let launch = Launch::new([self.a.count, self.a.cols.div_ceil(4), 1], [32, 4, 1]);
            // SAFETY: see the top of `stack/device.rs`.
            return unsafe {
                queue.launch(kernel!("transform_back" in SOURCES), launch, (self, vectors))
            };
        }
        let (n, width) = (self.a.rows, MAX_PANEL / self.a.rows);
        let spans = |len: usize| (0..len).step_by(width).map(move |at| at..len.min(at + width));
        for (index, cols) in
            (0..self.a.count).flat_map(|index| spans(n).map(move |cols| (index, cols)))
        {
            let one = self.get::<T>(index);
            for steps in spans(n - 1).rev() {
                let (rows, taus) =
                    (steps.start + 1..n, one.taus + (steps.start * size_of::<T>()) as u64);
                let c = vectors.get::<T>(index).block::<T>(rows.clone(), cols.clone());
                queue.reflect(
                    (one.a.block::<T>(rows, steps), taus),
                    false,
                    c,
                    infos + (index * size_of::<i32>()) as u64,
                )?;
            }
        }
        Ok(())
    }
}
