//! Between a stack of one matrix and the tiled algorithms.

use warpline::Data;

use super::copy::{Part, Survey, Window};
use crate::{Matrix, Result, Scalar, Stack, Tiling};

type Surveys = Vec<Data<'static, Survey>>;

impl<'a, T: Scalar> Stack<'a, T> {
    /// The same memory, in tiles.
    pub(crate) fn tiled(&self, tiling: Tiling) -> Result<Matrix<'a, T>> {
        Matrix::of_region(self.region.clone(), self.form, tiling)
    }

    /// Submits a copy of the tiles, or of their lower triangle, to this matrix.
    pub(crate) fn store(&self, tiles: &Matrix<'_, T>, is_lower: bool) -> Result<Surveys> {
        let own = self.tiled(tiles.tiling())?;
        let store = |(i, j): (usize, usize)| {
            let (place, to) = (tiles.tasks_for(i, j).place, self.tile(&own, i, j));
            if is_lower && i < j {
                return to.assemble(self.home, &[], Part::ZEROS);
            }
            let from = Stack { home: place, ..self.tile(tiles, i, j) };
            let part = if is_lower && i == j { Part::Lower } else { Part::All };
            to.assemble(place, &[Window { part, ..from.window() }], Part::ZEROS)
        };
        tiles.positions().map(store).collect()
    }

    /// A tile of a matrix that lies where this one does.
    fn tile<'b>(&self, tiles: &Matrix<'b, T>, i: usize, j: usize) -> Stack<'b, T> {
        let tile = tiles.at(i, j);
        Stack { region: tile.region.clone(), count: 1, form: tile.form, home: self.home }
    }
}

/// Submits a copy of one matrix, or without one of the identity, to these tiles.
pub(crate) fn load<T: Scalar>(
    from: Option<&Stack<'_, T>>,
    tiles: &Matrix<'_, T>,
) -> Result<Surveys> {
    let from = from.map(|from| from.tiled(tiles.tiling()).map(|own| (from, own))).transpose()?;
    let load = |(i, j): (usize, usize)| {
        let (home, tile) = (tiles.tasks_for(i, j).place, tiles.at(i, j));
        let to = Stack { region: tile.region.clone(), count: 1, form: tile.form, home };
        let window = from.as_ref().map(|(from, own)| from.tile(own, i, j).window());
        to.assemble(home, window.as_slice(), if i == j { Part::Ones(0) } else { Part::ZEROS })
    };
    tiles.positions().map(load).collect()
}
