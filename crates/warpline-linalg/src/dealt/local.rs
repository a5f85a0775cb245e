//! Access to the tiles that this rank owns, from the calling thread.

use warpline::{Region, RegionMut, RegionRef};

use crate::{Layout, Matrix, Result, Scalar};

/// The tiles that this rank owns, to fill. A *line* is a column of the stored matrix.
pub(crate) struct LocalTiles<'v, T> {
    layout: Layout,
    size: usize,
    /// The tiles along a line.
    down: usize,
    /// All tiles, in the order of the lines.
    tiles: Vec<Option<RegionMut<'v, T>>>,
}

impl<'v, T> LocalTiles<'v, T> {
    /// `None` if another rank owns the element.
    pub fn get_mut(&mut self, row: usize, col: usize) -> Option<&mut T> {
        let ((line, within), size) = (self.layout.major_minor(row, col), self.size);
        let tile = self.tiles[line / size * self.down + within / size].as_mut()?;
        Some(&mut tile[(within % size, line % size)])
    }

    /// This rank's segments of a line, each with its offset in the line.
    pub fn segments(&mut self, line: usize) -> impl Iterator<Item = (usize, &mut [T])> {
        let (size, tiles) = (self.size, &mut self.tiles[line / self.size * self.down..]);
        let tiles = tiles[..self.down].iter_mut().enumerate();
        tiles.filter_map(move |(at, tile)| Some((at * size, tile.as_mut()?.col_mut(line % size))))
    }
}

impl<'a, T: Scalar> Matrix<'a, T> {
    /// Lets this rank change its own tiles, on this thread.
    pub(crate) fn update_local<R>(
        &self,
        fill: impl FnOnce(&mut LocalTiles<'_, T>) -> R,
    ) -> Result<R> {
        let (layout, size, stored) = (self.layout(), self.tiling().size, self.stored_tiles());
        let down = layout.major_minor(self.grid_shape().0, self.grid_shape().1).1;
        let mut fill = Some(fill);
        self.on_each_rank(|rank, local| {
            let accesses = Vec::from_iter(local.iter().map(|&at| stored[at].update()));
            self.runtime().host_on(rank, accesses, |views| {
                let mut tiles = Vec::from_iter(stored.iter().map(|_| None));
                local.iter().zip(views).for_each(|(&at, view)| tiles[at] = Some(view));
                fill.take().expect("it runs once on a rank")(&mut LocalTiles {
                    layout,
                    size,
                    down,
                    tiles,
                })
            })
        })
    }

    /// Calls `visit` with each of this rank's tiles, and the line and the offset at which it
    /// starts.
    pub(super) fn visit_local(
        &self,
        mut visit: impl FnMut((usize, usize), RegionRef<'_, T>),
    ) -> Result<()> {
        let (size, stored) = (self.tiling().size, self.stored_tiles());
        let down = self.layout().major_minor(self.grid_shape().0, self.grid_shape().1).1;
        self.on_each_rank(|rank, local| {
            let accesses = Vec::from_iter(local.iter().map(|&at| stored[at].read()));
            self.runtime().host_on(rank, accesses, |views| {
                let corners = local.iter().map(|at| (at / down * size, at % down * size));
                corners.zip(views).for_each(|(corner, view)| visit(corner, view));
            })
        })
    }

    /// Calls `run` with each rank and the indices of its tiles. It returns `Some` on that rank
    /// alone. The calls are independent, so the ranks work in parallel. Tiles without an owner
    /// count as rank 0's.
    fn on_each_rank<R>(
        &self,
        mut run: impl FnMut(usize, &[usize]) -> warpline::Result<Option<R>>,
    ) -> Result<R> {
        let mut owned = vec![Vec::new(); self.runtime().ranks()];
        for (at, owner) in self.stored_tiles().iter().map(Region::owner).enumerate() {
            owned[owner.unwrap_or(0)].push(at);
        }
        let mut result = None;
        for (rank, local) in owned.iter().enumerate() {
            result = result.or(run(rank, local)?);
        }
        Ok(result.expect("this rank is one of them"))
    }
}
