//! The product of a matrix and a vector on one core.
//!
//! Short runs of terms are added in the element type, and their sums in `f64`. That is as fast as
//! one running sum, and long sums do not lose their small terms.

use std::array::from_fn;

use faer::MatRef;

use super::transpose::column;
use crate::Real;
use crate::simd::vectorised;

/// The terms that each lane of a dot product adds in the element type.
const RUN: usize = 32;
/// The most sums that are formed at once. They stay in the first-level cache.
pub(crate) const BAND: usize = 2048;

/// Returns from a version of `function` for this length, if it is one of those listed. They are so short
/// that a loop over them would cost more than its terms.
macro_rules! return_if_short {
    ($len:expr, $function:ident $arguments:tt; $($short:literal)*) => {
        match $len {
            $($short => return $function::<T, $short> $arguments,)*
            _ => {}
        }
    };
}

/// Receives a part of the result, with the row at which it starts.
pub(crate) type Sink<'s> = &'s mut dyn FnMut(usize, &[f64]);

/// Whether the product is a dot product for each row, and not a sum of columns.
pub(crate) fn is_row_major<T>(a: MatRef<'_, T>) -> bool {
    a.col_stride() == 1 && (a.row_stride() != 1 || a.nrows() == 1)
}

/// `a` is row- or column-major.
#[inline(never)]
pub(crate) fn multiply<T: Real>(a: MatRef<'_, T>, x: &[T], sink: Sink<'_>) {
    let mut sums = vec![0.0; BAND.min(a.nrows())];
    for top in (0..a.nrows()).step_by(BAND) {
        let sums = &mut sums[..BAND.min(a.nrows() - top)];
        let band = a.subrows(top, sums.len());
        vectorised(
            #[inline(always)]
            || if is_row_major(a) { by_rows(band, x, sums) } else { by_columns(band, x, sums) },
        );
        sink(top, sums);
    }
}

/// `x = a x`, where only the lower or only the upper triangle of `a` counts.
pub(super) fn multiply_triangle<T: Real>(lower: bool, a: MatRef<'_, T>, x: &mut [T]) {
    let (n, is_by_rows) = (x.len(), is_row_major(a));
    let (lines, mut sums) = (if is_by_rows { a.transpose() } else { a }, vec![0.0; n]);
    vectorised(
        #[inline(always)]
        || {
            for k in 0..n {
                let counts = if lower == is_by_rows { 0..k + 1 } else { k..n };
                let line = &column(lines, k)[counts.clone()];
                if is_by_rows {
                    [sums[k]] = dots::<T, 1, 16>([line], &x[counts]);
                } else {
                    add_columns([line], &[x[k]], &mut sums[counts]);
                }
            }
        },
    );
    x.iter_mut().zip(sums).for_each(|(x, sum)| *x = T::from_f64(sum));
}

#[inline(always)]
fn by_rows<T: Real>(a: MatRef<'_, T>, x: &[T], sums: &mut [f64]) {
    let rows = a.transpose();
    return_if_short!(x.len(), by_short_rows(rows, x, sums); 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
    let (groups, rest) = sums.as_chunks_mut::<4>();
    for (group, sums) in groups.iter_mut().enumerate() {
        *sums = dots::<T, 4, 8>(from_fn(|k| column(rows, 4 * group + k)), x);
    }
    for (row, sum) in (4 * groups.len()..).zip(rest) {
        [*sum] = dots::<T, 1, 32>([column(rows, row)], x);
    }
}

#[inline(always)]
fn by_short_rows<T: Real, const LEN: usize>(rows: MatRef<'_, T>, x: &[T], sums: &mut [f64]) {
    let x: [_; LEN] = from_fn(|k| x[k]);
    for (row, sum) in sums.iter_mut().enumerate() {
        let row = &column(rows, row)[..LEN];
        *sum = (1..LEN).fold(row[0] * x[0], |sum, k| sum + row[k] * x[k]).to_f64();
    }
}

/// Several rows at once share the loads of `x`, and keep more of their own in flight.
#[inline(always)]
fn dots<T: Real, const ROWS: usize, const LANES: usize>(
    rows: [&[T]; ROWS],
    x: &[T],
) -> [f64; ROWS] {
    let ((chunks, rest), mut sums) = (x.as_chunks::<LANES>(), [0.0; ROWS]);
    for (run, x) in chunks.chunks(RUN).enumerate() {
        let runs: [_; ROWS] = from_fn(|k| &rows[k].as_chunks::<LANES>().0[RUN * run..][..x.len()]);
        let mut lanes = [[T::zeroed(); LANES]; ROWS];
        for (at, x) in x.iter().enumerate() {
            for k in 0..ROWS {
                for lane in 0..LANES {
                    lanes[k][lane] = lanes[k][lane] + runs[k][at][lane] * x[lane];
                }
            }
        }
        // Without this barrier, the compiler vectorises across the rows instead of along them.
        let lanes = std::hint::black_box(lanes);
        for k in 0..ROWS {
            let mut quarters = [0.0; 4];
            for lane in 0..LANES {
                quarters[lane % 4] += lanes[k][lane].to_f64();
            }
            sums[k] += (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
        }
    }
    for (at, &x) in (LANES * chunks.len()..).zip(rest) {
        (0..ROWS).for_each(|k| sums[k] += (rows[k][at] * x).to_f64());
    }
    sums
}

#[inline(always)]
fn by_columns<T: Real>(a: MatRef<'_, T>, x: &[T], sums: &mut [f64]) {
    return_if_short!(sums.len(), by_short_columns(a, x, sums); 1 2 3 4 5 6 7);
    sums.fill(0.0);
    let (groups, rest) = x.as_chunks::<8>();
    for (group, x) in groups.iter().enumerate() {
        add_columns(from_fn(|k| column(a, 8 * group + k)), x, sums);
    }
    return_if_short!(rest.len(), add_rest(a.subcols(8 * groups.len(), rest.len()), rest, sums); 1 2 3 4 5 6 7);
}

#[inline(always)]
fn add_rest<T: Real, const COLS: usize>(a: MatRef<'_, T>, x: &[T], sums: &mut [f64]) {
    add_columns::<T, COLS>(from_fn(|k| column(a, k)), &from_fn(|k| x[k]), sums);
}

#[inline(always)]
fn by_short_columns<T: Real, const LEN: usize>(a: MatRef<'_, T>, x: &[T], sums: &mut [f64]) {
    sums.fill(0.0);
    for (run, x) in x.chunks(RUN).enumerate() {
        let mut parts = [T::zeroed(); LEN];
        for (col, &x) in (RUN * run..).zip(x) {
            let column = &column(a, col)[..LEN];
            (0..LEN).for_each(|row| parts[row] = parts[row] + column[row] * x);
        }
        sums.iter_mut().zip(parts).for_each(|(sum, part)| *sum += part.to_f64());
    }
}

#[inline(always)]
fn add_columns<T: Real, const COLS: usize>(columns: [&[T]; COLS], x: &[T; COLS], sums: &mut [f64]) {
    let (columns, x): ([_; COLS], _) = (from_fn(|k| &columns[k][..sums.len()]), *x);
    for (row, sum) in sums.iter_mut().enumerate() {
        let mut part = columns[0][row] * x[0];
        for k in 1..COLS {
            part = part + columns[k][row] * x[k];
        }
        *sum += part.to_f64();
    }
}
