//! A rank's own tiles, in the hands of its program.

use warpline::{Region, RegionMut, RegionRef};

use crate::{Layout, Matrix, Real, Result};

/// The tiles that this rank owns, to fill. A *line* is a column of the stored matrix.
pub(crate) struct OwnTiles<'v, T> {
    layout: Layout,
    size: usize,
    /// The tiles along a line.
    down: usize,
    /// All tiles, in the order of the lines.
    tiles: Vec<Option<RegionMut<'v, T>>>,
}

impl<'v, T> OwnTiles<'v, T> {
    /// `None` if another rank owns the element.
    pub fn get_mut(&mut self, row: usize, col: usize) -> Option<&mut T> {
        let ((line, within), size) = (self.layout.major_minor(row, col), self.size);
        let tile = self.tiles[line / size * self.down + within / size].as_mut()?;
        Some(&mut tile[(within % size, line % size)])
    }

    /// This rank's stretches of a line, each with its place in the line.
    pub fn stretches(&mut self, line: usize) -> impl Iterator<Item = (usize, &mut [T])> {
        let (size, tiles) = (self.size, &mut self.tiles[line / self.size * self.down..]);
        let tiles = tiles[..self.down].iter_mut().enumerate();
        tiles.filter_map(move |(at, tile)| Some((at * size, tile.as_mut()?.col_mut(line % size))))
    }
}

impl<'a, T: Real> Matrix<'a, T> {
    /// Lets this rank change its own tiles, on this thread.
    pub(crate) fn fill_own<R>(&self, fill: impl FnOnce(&mut OwnTiles<'_, T>) -> R) -> Result<R> {
        let (layout, size, stored) = (self.layout(), self.tiling().size, self.stored_tiles());
        let down = layout.major_minor(self.grid_shape().0, self.grid_shape().1).1;
        let mut fill = Some(fill);
        self.on_each_rank(|rank, own| {
            let accesses = Vec::from_iter(own.iter().map(|&at| stored[at].update()));
            self.runtime().host_on(rank, accesses, |views| {
                let mut tiles = Vec::from_iter(stored.iter().map(|_| None));
                own.iter().zip(views).for_each(|(&at, view)| tiles[at] = Some(view));
                fill.take().expect("a rank has one turn")(&mut OwnTiles {
                    layout,
                    size,
                    down,
                    tiles,
                })
            })
        })
    }

    /// Shows this rank its own tiles, each with its first line and its place in that.
    pub(super) fn visit_own(
        &self,
        mut visit: impl FnMut((usize, usize), RegionRef<'_, T>),
    ) -> Result<()> {
        let (size, stored) = (self.tiling().size, self.stored_tiles());
        let down = self.layout().major_minor(self.grid_shape().0, self.grid_shape().1).1;
        self.on_each_rank(|rank, own| {
            let accesses = Vec::from_iter(own.iter().map(|&at| stored[at].read()));
            self.runtime().host_on(rank, accesses, |views| {
                let corners = own.iter().map(|at| (at / down * size, at % down * size));
                corners.zip(views).for_each(|(corner, view)| visit(corner, view));
            })
        })
    }

    /// `turn` gets a rank and the indices of its tiles, and has a result on that rank alone. The ranks'
    /// turns need nothing from each other, so they run at once. Private tiles count as rank 0's.
    fn on_each_rank<R>(
        &self,
        mut turn: impl FnMut(usize, &[usize]) -> warpline::Result<Option<R>>,
    ) -> Result<R> {
        let mut owned = vec![Vec::new(); self.runtime().ranks()];
        for (at, owner) in self.stored_tiles().iter().map(Region::owner).enumerate() {
            owned[owner.unwrap_or(0)].push(at);
        }
        let mut result = None;
        for (rank, own) in owned.iter().enumerate() {
            result = result.or(turn(rank, own)?);
        }
        Ok(result.expect("this rank is one of them"))
    }
}
