//! Data with a shape, and its parts.

use std::array;
use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

use super::bounds::{Bounds, Ranges};
use crate::api::Handle;
use crate::{Data, Error, Region, Result, Runtime};

/// Data with `D` axes, for [kernels](mod@crate::kernel). The last axis is contiguous. It is another handle
/// to a [vector](Data::reshape) or a [region](Region::transposed), which stays usable.
///
/// **A part keeps the indices of the whole.** So a kernel is written for the whole array, and runs
/// unchanged on any part of it.
///
/// ```
/// let rt = warpline::Runtime::new()?;
/// let grid = rt.data(Vec::from_iter(0..12u32)).reshape([6, 2])?;
/// let slabs = grid.slabs(3)?;
/// assert_eq!((slabs[1].bounds(), slabs[1].to_vec()?), ([2..4, 0..2], vec![4, 5, 6, 7]));
/// assert_eq!(slabs[1].with_halo(1)?.bounds(), [1..5, 0..2]);
/// # Ok::<(), warpline::Error>(())
/// ```
pub struct Array<'a, T, const D: usize> {
    /// What a task claims for it.
    pub(super) handle: Handle,
    pub(super) window: Window,
    whole: Handle,
    memory: PhantomData<&'a fn() -> T>,
}

/// Which elements an array has, and how they lie in its handle.
#[derive(Clone, Copy)]
pub struct Window {
    pub(super) bounds: Bounds,
    /// The same without a halo.
    pub(super) core: Bounds,
    /// The elements of the handle. A vector can be cut only along the first axis.
    pub(super) claimed: Bounds,
    pub(super) shape: [usize; 3],
    /// Whether the handle is a region, whose pitch depends on where a task runs.
    is_pitched: bool,
}

/// In place of a stride, stands for the pitch.
pub(super) const PITCH: usize = 0;

impl Window {
    #[inline]
    pub(super) fn of_vector(len: usize) -> Self {
        Self::of_whole(&[len], false)
    }

    #[inline]
    fn of_whole(shape: &[usize], is_pitched: bool) -> Self {
        let bounds = Bounds::of_shape(shape);
        Self { bounds, core: bounds, claimed: bounds, shape: bounds.len, is_pitched }
    }

    /// The elements between neighbours along the first two of three axes.
    pub(super) fn strides(&self) -> [usize; 2] {
        let [_, rows, len] = self.shape;
        [rows.wrapping_mul(len), if self.is_pitched { PITCH } else { len }]
    }
}

impl<'a, T> Data<'a, T> {
    /// The vector as a row-major [`Array`] with one, two or three axes.
    pub fn reshape<const D: usize>(&self, shape: [usize; D]) -> Result<Array<'a, T, D>> {
        const { assert!(1 <= D && D <= 3, "an array has one, two or three axes") };
        if Bounds::of_shape(&shape).checked_points() != Some(self.len()) {
            return Err(Error::Reshape { len: self.len(), shape: shape.into() });
        }
        Ok(Array::new(&self.handle, Window::of_whole(&shape, false)))
    }
}

impl<'a, T> Region<'a, T> {
    /// The region as an [`Array`] that is indexed by `[column, row]`.
    pub fn transposed(&self) -> Array<'a, T, 2> {
        Array::new(&self.handle, Window::of_whole(&[self.cols(), self.rows()], true))
    }
}

impl<T, const D: usize> Array<'_, T, D> {
    const FIRST_AXIS: usize = 3 - D;

    fn new(whole: &Handle, window: Window) -> Self {
        Self { handle: whole.clone(), window, whole: whole.clone(), memory: PhantomData }
    }

    /// The runtime that the array belongs to.
    pub fn runtime(&self) -> &Runtime {
        &self.handle.owner.runtime
    }

    /// The shape of the whole array, also for a part.
    pub fn shape(&self) -> [usize; D] {
        array::from_fn(|axis| self.window.shape[Self::FIRST_AXIS + axis])
    }

    /// The indices of its elements, with any halo.
    pub fn bounds(&self) -> [Range<usize>; D] {
        self.window.bounds.ranges()
    }

    /// The elements at these indices, which lie within the [`bounds`](Self::bounds).
    ///
    /// Tasks on parts that do not overlap are independent. But a part of a reshaped vector counts as whole
    /// rows or planes, so for independent tiles use a [region](Region::transposed).
    pub fn part(&self, indices: impl Ranges<D>) -> Result<Self> {
        let indices = indices.ranges();
        for (range, bounds) in indices.iter().cloned().zip(self.bounds()) {
            if !(bounds.start <= range.start && range.start <= range.end && range.end <= bounds.end)
            {
                return Err(Error::OutsideArray { range, bounds });
            }
        }
        let bounds = Bounds::of_ranges(&indices);
        self.select(bounds, bounds)
    }

    /// Cuts the first axis into `count` parts of nearly equal length, without any halo. If the axis is shorter
    /// than that, some are empty.
    pub fn slabs(&self, count: usize) -> Result<Vec<Self>> {
        if count == 0 {
            return Err(Error::Setting { setting: "the number of slabs", expected: "at least 1" });
        }
        let (axis, all) = (Self::FIRST_AXIS, self.window.core);
        let (least, longer) = (all.len[axis] / count, all.len[axis] % count);
        let slab = |number: usize| {
            let mut slab = all;
            slab.start[axis] += number * least + number.min(longer);
            slab.len[axis] = least + usize::from(number < longer);
            self.select(slab, slab)
        };
        (0..count).map(slab).collect()
    }

    /// The part with `width` more elements on every side, as far as the whole array has them. A kernel may
    /// read the halo, but does not run over it.
    pub fn with_halo(&self, width: usize) -> Result<Self> {
        let Window { core, shape, .. } = self.window;
        let grown = array::from_fn::<_, 3, _>(|axis| {
            let Range { start, end } = core.range(axis);
            start.saturating_sub(width)..end.saturating_add(width).min(shape[axis])
        });
        self.select(Bounds::of_ranges(&grown), core)
    }

    fn select(&self, bounds: Bounds, core: Bounds) -> Result<Self> {
        let (axis, mut claimed) = (Self::FIRST_AXIS, bounds);
        let handle = if self.window.is_pitched {
            self.whole.part(bounds.range(2), bounds.range(1))?
        } else {
            claimed.start[axis + 1..].fill(0);
            claimed.len[axis + 1..].copy_from_slice(&self.window.shape[axis + 1..]);
            let (Range { start, end }, stride) =
                (bounds.range(axis), claimed.len[axis + 1..].iter().product::<usize>());
            self.whole.part(start * stride..end * stride, ..)?
        };
        let window = Window { bounds, core, claimed, ..self.window };
        Ok(Self { handle, window, whole: self.whole.clone(), memory: PhantomData })
    }

    /// The elements within the [`bounds`](Self::bounds) in row-major order, once the tasks that write them
    /// have finished.
    pub fn to_vec(&self) -> Result<Vec<T>>
    where
        T: Pod,
    {
        let Window { bounds, claimed, is_pitched, .. } = self.window;
        if is_pitched {
            return Region::new(self.handle.clone()).to_vec();
        }
        self.runtime().host(Data::<T>::new(self.handle.clone()).read(), |all| {
            let mut elements = Vec::with_capacity(bounds.points());
            let [planes, rows, row] = array::from_fn(|axis| {
                let first = bounds.start[axis] - claimed.start[axis];
                first..first + bounds.len[axis]
            });
            for (z, y) in planes.flat_map(|z| rows.clone().map(move |y| (z, y))) {
                let start = (z * claimed.len[1] + y) * claimed.len[2];
                elements.extend_from_slice(&all[start..][row.clone()]);
            }
            elements
        })
    }
}

impl<T, const D: usize> Clone for Array<'_, T, D> {
    fn clone(&self) -> Self {
        Self { handle: self.handle.clone(), whole: self.whole.clone(), ..*self }
    }
}

impl<T, const D: usize> std::fmt::Debug for Array<'_, T, D> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Array")
            .field("shape", &self.shape())
            .field("bounds", &self.bounds())
            .finish_non_exhaustive()
    }
}
