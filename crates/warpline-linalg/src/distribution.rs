//! The block-cyclic distribution of tiles over a grid of ranks.

/// Which rank owns which tile.
///
/// A single column of tiles is distributed like the diagonal, which is where a substitution needs
/// it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deal {
    /// 2-D block-cyclic, on a grid of ranks that is as square as it can be.
    Cyclic,
    /// The same below the diagonal. A tile above it goes with its mirror image, so that checking the
    /// symmetry moves no tile.
    Symmetric,
}

impl Deal {
    /// The owner of the tile in this row and column.
    pub(crate) fn rank_of(self, ranks: usize, row: usize, col: usize) -> usize {
        let (down, across) = rank_grid(ranks);
        let (row, col) = if self == Self::Symmetric && row < col { (col, row) } else { (row, col) };
        row % down * across + col % across
    }
}

/// The rows and columns of the grid of ranks. The columns get the longer side: the work in a
/// triangle's rows grows to the end, so a cyclic distribution of rows favours one rank, while the
/// work in its columns rises and falls.
pub(crate) fn rank_grid(ranks: usize) -> (usize, usize) {
    squarest_grid(ranks)
}

/// The shorter and the longer side of a grid of `count` that is as square as it can be.
pub(crate) fn squarest_grid(count: usize) -> (usize, usize) {
    let shorter = (1..=count.isqrt()).rfind(|&side| count.is_multiple_of(side)).unwrap_or(1);
    (shorter, count.max(1) / shorter)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_of_tiles_goes_round_a_row_of_ranks() {
        assert_eq!([0, 1, 2, 3].map(|col| Deal::Cyclic.rank_of(6, 1, col)), [3, 4, 5, 3]);
    }
}
