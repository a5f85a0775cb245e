//! Comparing a tile with its mirror image across the diagonal, at the bandwidth of memory.
//!
//! A walk across the columns of a large matrix would miss the cache and the TLB at every step. So a
//! block of the mirror image is first transposed into a buffer that stays in the core's cache. Both
//! tiles are read eight columns at a time, which also keeps more loads in flight than one would.
//! Each run ends with its page, where the hardware stops fetching ahead, so the next eight columns
//! are prefetched meanwhile.

use std::array::from_fn;
use std::cell::RefCell;
use std::ops::Range;

use warpline::{RegionMut, RegionRef};

use crate::kernels::operation::Form;
use crate::scalar::Arithmetic;
use crate::simd::{prefetch, vectorised};
use crate::{Scalar, c64};

pub(super) const BLOCK_COLS: usize = 256;
const BLOCK_ROWS: usize = 512;
const SIDE: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Square([[f64; SIDE]; SIDE]);

thread_local! {
    /// Kept, because fresh pages would cost more than the comparison.
    static BUFFER: RefCell<Vec<Square>> = const { RefCell::new(Vec::new()) };
}

/// A value that is not finite, or a pair that differs. The order does not depend on the tiles:
/// values that are not finite come first, and then it goes by column and row.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Defect {
    NotFinite {
        col: usize,
        row: usize,
        value: f64,
    },
    /// The values are pairs of a real and an imaginary part.
    Asymmetry {
        col: usize,
        row: usize,
        below: [f64; 2],
        above: [f64; 2],
    },
}

impl Defect {
    pub fn keep_first(self, first: &mut Option<Self>) {
        if first.is_none_or(|first| self < first) {
            *first = Some(self);
        }
    }
}

/// The result of comparing tiles.
#[derive(Clone, Copy, Default)]
pub(super) struct Comparison {
    /// The first, in the order of [`Defect`].
    pub defect: Option<Defect>,
    /// The sum of the squares of the other differences, each relative to its tolerance.
    pub squares: f64,
}

/// A stored tile on or below the diagonal, and its mirror image.
pub(super) struct TilePair<'a, T> {
    pub below: RegionRef<'a, T>,
    pub above: RegionRef<'a, T>,
    /// The product of a row's and a column's tolerance is the difference that rounding explains.
    pub row_tolerance: &'a [f64],
    pub col_tolerance: &'a [f64],
    /// Where `below` starts in the stored matrix.
    pub corner: (usize, usize),
    /// The form of the stored matrix that is the user's.
    pub form: Form,
    pub copy: Option<CopyTarget<'a, T>>,
}

/// Where the checked columns of the lower triangle go, as means of themselves and their mirror images.
pub(super) struct CopyTarget<'a, T> {
    pub region: RegionMut<'a, T>,
    /// The tile's column that is the region's first.
    pub first_col: usize,
    /// If so, no core will read the copy, and it is kept out of the caches.
    pub is_for_device: bool,
}

impl<T: Scalar> TilePair<'_, T> {
    /// Compares these columns of `below`.
    pub fn compare(mut self, cols: Range<usize>) -> Comparison {
        let blocks = |range: Range<usize>, step| {
            range.clone().step_by(step).map(move |start| start..range.end.min(start + step))
        };
        let whole = |range: &Range<usize>| range.start..range.end - range.len() % SIDE;
        let (mut found, height) = (Comparison::default(), self.below.rows());
        for cols in blocks(cols, BLOCK_COLS) {
            let top = if self.corner.0 == self.corner.1 { cols.start } else { 0 };
            let (whole_rows, whole_cols) = (whole(&(top..height)), whole(&cols));
            self.compare_scalar(whole_rows.end..height, cols.clone(), &mut found);
            self.compare_scalar(whole_rows.clone(), whole_cols.end..cols.end, &mut found);
            if T::IS_COMPLEX {
                for rows in blocks(whole_rows, 2 * SIDE) {
                    self.compare_scalar(rows, whole_cols.clone(), &mut found);
                }
                continue;
            }
            for rows in blocks(whole_rows, BLOCK_ROWS).filter(|_| !whole_cols.is_empty()) {
                let squares = BUFFER.with_borrow_mut(|buffer| {
                    vectorised(
                        #[inline(always)]
                        || self.compare_vectorised(&rows, &whole_cols, buffer),
                    )
                });
                finish_streaming();
                match squares {
                    Some(squares) => found.squares += squares,
                    None => self.compare_scalar(rows, whole_cols.clone(), &mut found),
                }
            }
        }
        found
    }

    /// The slow path, element by element.
    fn compare_scalar(&mut self, rows: Range<usize>, cols: Range<usize>, found: &mut Comparison) {
        let first = &mut found.defect;
        for (col, row) in cols.flat_map(|col| rows.clone().map(move |row| (col, row))) {
            let stored = (self.below[(row, col)], self.above[(col, row)]);
            let (below, above) = if self.form.transposed { (stored.1, stored.0) } else { stored };
            let [below, above] =
                [below, above].map(|value| value.conjugate_if(self.form.conjugated));
            if let Some(copy) = &mut self.copy {
                copy.region[(row, col - copy.first_col)] = mean(below, above.conjugate());
            }
            let difference = (below.to_c64() - above.to_c64().conj()).size();
            let tolerance = self.row_tolerance[row] * self.col_tolerance[col];
            let (row, col) = (self.corner.0 + row, self.corner.1 + col);
            if row < col || difference == 0.0 {
                // The pair is compared from below the diagonal.
            } else if let Some(value) = below.non_finite() {
                Defect::NotFinite { col, row, value }.keep_first(first);
            } else if let Some(value) = above.non_finite() {
                Defect::NotFinite { col: row, row: col, value }.keep_first(first);
            } else if difference > tolerance {
                let [below, above] =
                    [below, above].map(|value| bytemuck::cast::<c64, _>(value.to_c64()));
                Defect::Asymmetry { col, row, below, above }.keep_first(first);
            } else {
                found.squares += (difference / tolerance).powi(2);
            }
        }
    }

    /// The fast path, over whole squares of real values. It gives [`Comparison::squares`] unless there is a
    /// defect.
    #[inline(always)]
    fn compare_vectorised(
        &mut self,
        rows: &Range<usize>,
        cols: &Range<usize>,
        buffer: &mut Vec<Square>,
    ) -> Option<f64> {
        let (above_pitch, below_pitch) = (self.above.pitch(), self.below.pitch());
        let (down, across) = (rows.len() / SIDE, cols.len() / SIDE);
        buffer.resize(buffer.len().max(down * across), Square::default());
        for (row, squares) in rows.clone().step_by(SIDE).zip(buffer.chunks_exact_mut(across)) {
            let lines: [_; SIDE] =
                from_fn(|k| &self.above.col(row + k)[cols.clone()].as_chunks::<SIDE>().0[..across]);
            for (at, square) in squares.iter_mut().enumerate() {
                lines.iter().for_each(|line| prefetch_next(&line[at], above_pitch));
                let read: [_; SIDE] = from_fn(|k| lines[k][at]);
                square.0 = from_fn(|i| from_fn(|k| read[k][i].real()));
            }
        }
        let row_tolerance = self.row_tolerance[rows.clone()].as_chunks::<SIDE>().0;
        let (mut all, mut squares) = ([u64::MAX; SIDE], [0.0; SIDE]);
        let streams = self.copy.as_ref().is_some_and(|copy| {
            copy.is_for_device && (copy.region.pitch() * size_of::<T>()).is_multiple_of(64)
        });
        let mut copies = self
            .copy
            .as_mut()
            .map(|copy| copy.region.columns_mut().skip(cols.start - copy.first_col));
        for (strip, col_tolerance) in
            self.col_tolerance[cols.clone()].as_chunks::<SIDE>().0.iter().enumerate()
        {
            let col = cols.start + strip * SIDE;
            let lines: [_; SIDE] =
                from_fn(|k| &self.below.col(col + k)[rows.clone()].as_chunks::<SIDE>().0[..down]);
            // The difference of two values that are not finite is not 0 either.
            let mut differs = [0; SIDE];
            for at in 0..down {
                let square = &buffer[at * across + strip];
                for (k, line) in lines.iter().enumerate() {
                    // The copy prefetches the other half, so that loads go on while it stores.
                    if k < SIDE / 2 {
                        prefetch_next(&line[at], below_pitch);
                    }
                    let below = line[at];
                    for i in 0..SIDE {
                        differs[i] |= (below[i].real() - square.0[k][i]).to_bits();
                    }
                }
            }
            let is_uneven = differs != [0; SIDE];
            // These eight columns are in the cache now.
            for at in 0..if is_uneven { down } else { 0 } {
                let (square, row_tolerance) = (&buffer[at * across + strip], row_tolerance[at]);
                // Beside the diagonal, each pair is seen from both sides.
                let is_seen_twice =
                    self.corner.0 == self.corner.1 && rows.start + at * SIDE < cols.end;
                let weight = if is_seen_twice { 0.5 } else { 1.0 };
                for k in 0..SIDE {
                    let below = lines[k][at];
                    for i in 0..SIDE {
                        let difference = (below[i].real() - square.0[k][i]).abs();
                        let share = difference / (row_tolerance[i] * col_tolerance[k]);
                        all[i] &= u64::from(share <= 1.0).wrapping_neg();
                        squares[i] += weight * share * share;
                    }
                }
            }
            for (k, copy) in (0..SIDE).zip(copies.iter_mut().flatten()) {
                for (at, target) in copy[rows.clone()].as_chunks_mut().0.iter_mut().enumerate() {
                    if k >= SIDE / 2 {
                        prefetch_next(&lines[k][at], below_pitch);
                    }
                    let mut values = lines[k][at];
                    if is_uneven {
                        let mirrored = buffer[at * across + strip].0[k];
                        values = from_fn(|i| mean(values[i], T::from_f64(mirrored[i])));
                    }
                    store(target, values, streams);
                }
            }
        }
        (all == [u64::MAX; SIDE]).then(|| squares.iter().sum())
    }
}

/// It is exact for equal values, and the same in either order.
#[inline(always)]
fn mean<T: Scalar>(one: T, other: T) -> T {
    if one == other { one } else { one.times(0.5) + other.times(0.5) }
}

/// Prefetches the same rows as `values`, eight columns on.
#[inline(always)]
fn prefetch_next<T>(values: &[T; SIDE], pitch: usize) {
    prefetch(values.as_ptr().wrapping_add(SIDE * pitch));
}

/// A streaming store does not fetch the line that it replaces. It must be followed by
/// [`finish_streaming`] before the memory is touched again.
#[inline(always)]
fn store<T: Scalar>(target: &mut [T; SIDE], values: [T; SIDE], streams: bool) {
    #[cfg(target_arch = "x86_64")]
    if streams
        && let Ok(target) = bytemuck::try_cast_slice_mut::<_, [u8; 16]>(target)
        && target.as_ptr().addr() % 16 == 0
    {
        for (target, value) in target.iter_mut().zip(bytemuck::cast_slice::<_, [u8; 16]>(&values)) {
            // SAFETY: the target is aligned and ours, and a fence follows.
            unsafe {
                std::arch::x86_64::_mm_stream_si128(
                    std::ptr::from_mut(target).cast(),
                    bytemuck::cast(*value),
                )
            };
        }
        return;
    }
    let _ = streams;
    *target = values;
}

fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has this instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}
