//! Holding one tile against its mirror image, as fast as memory delivers them.
//!
//! A walk across the columns of a large matrix would miss the cache and the TLB at every step. So a
//! block of the mirror image is first turned into a buffer that stays in the core's cache. Both
//! tiles are read eight columns at a time, which also keeps more loads in flight than one would.

use std::array::from_fn;
use std::cell::RefCell;
use std::ops::Range;

use warpline::RegionRef;

use crate::Real;

const BLOCK_ROWS: usize = 512;
const SIDE: usize = 8;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Square([[f64; SIDE]; SIDE]);

thread_local! {
    /// Kept, because fresh pages would cost more than the comparison.
    static BUFFER: RefCell<Vec<Square>> = const { RefCell::new(Vec::new()) };
}

/// Ordered so that the least is the same whatever the tiles: a value that is not finite before an
/// asymmetry, and then by column and row.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Fault {
    NotFinite { col: usize, row: usize, value: f64 },
    Asymmetry { col: usize, row: usize, below: f64, above: f64 },
}

impl Fault {
    pub fn keep_if_least(self, least: &mut Option<Self>) {
        if least.is_none_or(|least| self < least) {
            *least = Some(self);
        }
    }
}

/// A stored tile on or below the diagonal, and its mirror image.
pub(super) struct Pair<'a, T> {
    pub below: RegionRef<'a, T>,
    pub above: RegionRef<'a, T>,
    /// The product of a row's and a column's slack is the difference that rounding explains.
    pub row_slack: &'a [f64],
    pub col_slack: &'a [f64],
    /// Where `below` starts in the stored matrix.
    pub corner: (usize, usize),
    /// Whether the stored matrix is the transpose of the user's.
    pub transposed: bool,
}

impl<T: Real> Pair<'_, T> {
    /// Looks at these columns of `below`, which are not more than a few hundred.
    pub fn first_fault(&self, cols: Range<usize>) -> Option<Fault> {
        let mut least = None;
        let mut examine = |rows: Range<usize>, cols: Range<usize>| {
            cols.for_each(|col| rows.clone().for_each(|row| self.judge(row, col, &mut least)));
        };
        let top = if self.corner.0 == self.corner.1 { cols.start } else { 0 };
        let whole = |range: &Range<usize>| range.start..range.end - range.len() % SIDE;
        let (rows, whole_cols) = (whole(&(top..self.below.rows())), whole(&cols));
        examine(rows.end..self.below.rows(), cols.clone());
        examine(rows.clone(), whole_cols.end..cols.end);

        BUFFER.with_borrow_mut(|buffer| {
            for start in rows.clone().step_by(BLOCK_ROWS).filter(|_| !whole_cols.is_empty()) {
                let rows = start..rows.end.min(start + BLOCK_ROWS);
                if !pulp::Arch::new().dispatch(
                    #[inline(always)]
                    || self.agrees(&rows, &whole_cols, buffer),
                ) {
                    examine(rows, whole_cols.clone());
                }
            }
        });
        least
    }

    /// The fast path, over whole squares. A value that is not finite fails it.
    #[inline(always)]
    fn agrees(&self, rows: &Range<usize>, cols: &Range<usize>, buffer: &mut Vec<Square>) -> bool {
        let (down, across) = (rows.len() / SIDE, cols.len() / SIDE);
        buffer.resize(buffer.len().max(down * across), Square::default());
        for (row, squares) in rows.clone().step_by(SIDE).zip(buffer.chunks_exact_mut(across)) {
            let lines: [_; SIDE] =
                from_fn(|k| &self.above.col(row + k)[cols.clone()].as_chunks::<SIDE>().0[..across]);
            for (at, square) in squares.iter_mut().enumerate() {
                let read: [_; SIDE] = from_fn(|k| lines[k][at]);
                square.0 = from_fn(|i| from_fn(|k| read[k][i].to_f64()));
            }
        }
        let (row_slack, mut all) =
            (self.row_slack[rows.clone()].as_chunks::<SIDE>().0, [u64::MAX; SIDE]);
        for (strip, col_slack) in
            self.col_slack[cols.clone()].as_chunks::<SIDE>().0.iter().enumerate()
        {
            let col = cols.start + strip * SIDE;
            let lines: [_; SIDE] =
                from_fn(|k| &self.below.col(col + k)[rows.clone()].as_chunks::<SIDE>().0[..down]);
            for at in 0..down {
                let (square, row_slack) = (&buffer[at * across + strip], row_slack[at]);
                for k in 0..SIDE {
                    let below = lines[k][at];
                    for i in 0..SIDE {
                        let difference = (below[i].to_f64() - square.0[k][i]).abs();
                        all[i] &=
                            u64::from(difference <= row_slack[i] * col_slack[k]).wrapping_neg();
                    }
                }
            }
        }
        all == [u64::MAX; SIDE]
    }

    fn judge(&self, row: usize, col: usize, least: &mut Option<Fault>) {
        let above = self.above[(col, row)].to_f64();
        let (below, slack) =
            (self.below[(row, col)].to_f64(), self.row_slack[row] * self.col_slack[col]);
        let (row, col) = (self.corner.0 + row, self.corner.1 + col);
        let (below, above) = if self.transposed { (above, below) } else { (below, above) };
        if row < col {
            // Seen from the other side too.
        } else if !below.is_finite() {
            Fault::NotFinite { col, row, value: below }.keep_if_least(least);
        } else if !above.is_finite() {
            Fault::NotFinite { col: row, row: col, value: above }.keep_if_least(least);
        } else if (below - above).abs() > slack {
            Fault::Asymmetry { col, row, below, above }.keep_if_least(least);
        }
    }
}
