//! Parts of tensors, in the type that the user wants.

mod cast;
mod gather;

use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

use self::cast::can_cast;
pub(crate) use self::cast::cast;
use self::gather::Axis;
pub(crate) use self::gather::Gather;
use crate::catalog::Catalog;
use crate::{Cause, Dtype, Info, Result};

/// A part of a tensor, for [`Model::slices`](crate::Model::slices). It has as many axes as the tensor.
///
/// ```
/// use warpline_weights::{Dtype, Model, Slice};
///
/// let columns = Slice::of("weight").along(1, 1..).cast(Dtype::F64);
/// let model = Model::open("tests/tiny")?.slices([columns])?;
/// assert_eq!((model.get("weight")?.shape(), model.bytes()), (&[2, 2][..], 32));
/// # Ok::<(), warpline_weights::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Slice {
    tensor: String,
    name: Option<String>,
    cuts: Vec<Cut>,
    dtype: Option<Dtype>,
}

#[derive(Clone, Copy, Debug)]
struct Cut {
    axis: usize,
    start: usize,
    end: Option<usize>,
    step: usize,
}

impl Slice {
    /// All of the tensor with this name.
    pub fn of(tensor: impl Into<String>) -> Self {
        Self { tensor: tensor.into(), name: None, cuts: Vec::new(), dtype: None }
    }

    /// Keeps these indices of an axis. A second range for the same axis counts within the first.
    pub fn along(self, axis: usize, range: impl RangeBounds<usize>) -> Self {
        self.along_by(axis, range, 1)
    }

    /// [`along`](Self::along), keeping the first index and then every `step`-th.
    pub fn along_by(mut self, axis: usize, range: impl RangeBounds<usize>, step: usize) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => Some(last.saturating_add(1)),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => None,
        };
        self.cuts.push(Cut { axis, start, end, step });
        self
    }

    /// Changes the type, from and to `F16`, `BF16`, `F32` or `F64`. As in PyTorch, values round to
    /// the nearest `F32` and then to the nearest of the type, and those beyond its range become
    /// infinite.
    pub fn cast(self, dtype: Dtype) -> Self {
        Self { dtype: Some(dtype), ..self }
    }

    /// Gives the slice a name other than its tensor's, as two slices of one tensor need.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    fn add_to(&self, catalog: &mut Catalog, whole: Info<'_>) -> Result<(), Cause> {
        let (stored, dtype) = (whole.dtype(), self.dtype.unwrap_or(whole.dtype()));
        if dtype != stored && !(can_cast(stored) && can_cast(dtype)) {
            return Err(Cause::Cast { from: stored, to: dtype });
        }
        let (first, axes) = self.cut(whole.shape())?;
        let shape = Vec::from_iter(axes.iter().map(|axis| axis.len));
        let entry =
            catalog.push(self.name.as_ref().unwrap_or(&self.tensor), &shape, whole.entry)?;
        (entry.dtype, entry.bytes) = (
            dtype,
            dtype.bytes_of(&shape).map_err(|cause| match cause {
                Cause::PartialByte { .. } => Cause::WithinByte(stored),
                other => other,
            })?,
        );
        if entry.bytes > 0 {
            let found = stored.whole_bytes(first).zip(Gather::new(stored, &axes));
            let (first, gather) = found.ok_or(Cause::WithinByte(stored))?;
            entry.offset += first as u64;
            entry.gather = (!gather.is_contiguous() || dtype != stored).then(|| Arc::new(gather));
        }
        Ok(())
    }

    /// The index of the first value, and the axes. Only the lengths count if one of them is zero.
    fn cut(&self, shape: &[usize]) -> Result<(usize, Vec<Axis>), Cause> {
        let mut axes = Vec::from_iter(shape.iter().map(|&len| Axis { len, stride: 1 }));
        for inner in (1..axes.len()).rev() {
            axes[inner - 1].stride = axes[inner].stride.saturating_mul(axes[inner].len);
        }
        let mut first: usize = 0;
        for &Cut { axis, start, end, step } in &self.cuts {
            let missing = || Cause::NoSuchAxis { axis, shape: shape.into() };
            let Axis { len, stride } = axes.get_mut(axis).ok_or_else(missing)?;
            let end = end.unwrap_or(*len);
            if start > end || end > *len || step == 0 {
                return Err(Cause::Range { axis, len: *len, start, end, step });
            }
            first = first.saturating_add(start.saturating_mul(*stride));
            (*len, *stride) = ((end - start).div_ceil(step), stride.saturating_mul(step));
        }
        Ok((first, axes))
    }
}

/// A catalog of the slices of `whole`'s tensors, in the order given.
pub(crate) fn catalog_of(whole: &Catalog, slices: impl Iterator<Item = Slice>) -> Result<Catalog> {
    let mut catalog = Catalog { is_sliced: true, ..whole.emptied() };
    for slice in slices {
        let info = whole.info(whole.require(&slice.tensor)?);
        let added = if whole.is_sliced {
            Err(Cause::SlicedTwice)
        } else {
            slice.add_to(&mut catalog, info)
        };
        added.map_err(|cause| cause.in_tensor(info.name()).in_file(info.shard().path()))?;
    }
    catalog.index_names().map_err(|[_, later]| {
        Cause::Duplicate.in_tensor(catalog.info(later).name()).in_file(&whole.path)
    })?;
    Ok(catalog)
}
