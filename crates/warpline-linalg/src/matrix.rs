//! Matrices as grids of tiles.

use std::ops::Range;
use std::sync::Arc;

use warpline::{Data, Region, Runtime, Scope};

use crate::distribution::{Deal, rank_grid};
use crate::kernels::operation::Form;
use crate::kernels::{Operand, TileTasks};
use crate::norms::{first_non_finite, refuse_non_finite};
use crate::{Dense, DenseMut, DenseRef, Error, Layout, Result, Scalar, Tiling, memory};

/// Beyond this, the tiles' own records would take gigabytes.
const MAX_TILES: usize = 1 << 20;

/// A matrix whose tiles are regions of a runtime. Clones and transposes share the elements.
///
/// ```
/// use warpline::{Place, Runtime};
/// use warpline_linalg::{Matrix, Tiling};
///
/// let rt = Runtime::new()?;
/// let a = Matrix::<f64>::zeros(&rt, 3, 5, Tiling::new(2, Place::Cpu))?;
/// for tile in a.tiles() {
///     let first_row = tile.row as f64;
///     rt.task(tile.region.write())
///         .cpu(move |mut tile| {
///             for column in tile.columns_mut() {
///                 column.iter_mut().zip(0..).for_each(|(x, row)| *x = first_row + row as f64);
///             }
///         })
///         .submit()?;
/// }
/// assert_eq!(a.t().to_dense()?[(4, 2)], 2.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Matrix<'a, T> {
    grid: Arc<Grid<'a, T>>,
    form: Form,
}

/// Column-major tiles, column by column.
#[derive(Debug)]
struct Grid<'a, T> {
    runtime: Runtime,
    tiling: Tiling,
    rows: usize,
    cols: usize,
    /// The rows and columns of a tile. Only [streamed right-hand sides](Matrix::borrow_wide) have oblong ones.
    sides: (usize, usize),
    tiles: Vec<Region<'a, T>>,
    /// The distribution over ranks, and whether it applies to the transpose of this grid.
    deal: Option<(Deal, bool)>,
}

/// One tile of a [`Matrix`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Tile<'m, 'a, T> {
    /// The matrix's row at which the tile starts.
    pub row: usize,
    /// The matrix's column at which the tile starts.
    pub col: usize,
    /// Its elements. If the matrix's [layout](Matrix::layout) is row-major, this is its transpose.
    /// Those of an [adjoint](Matrix::adjoint) are not conjugated.
    pub region: &'m Region<'a, T>,
}

/// The part of a tile that lies in a block column.
pub(crate) struct Piece<'a, T> {
    pub region: Region<'a, T>,
    pub form: Form,
    /// The block column's row and column at which it starts.
    corner: (usize, usize),
}

impl<T> Piece<'_, T> {
    /// Its rows and columns in the block column.
    pub fn span(&self) -> (Range<usize>, Range<usize>) {
        let (stored, (top, left)) = ((self.region.rows(), self.region.cols()), self.corner);
        let (rows, cols) = if self.form.transposed { (stored.1, stored.0) } else { stored };
        (top..top + rows, left..left + cols)
    }
}

impl<T: Scalar> Matrix<'static, T> {
    /// A column-major matrix of zeros. A tile takes memory only once it is used, and only there.
    pub fn zeros(rt: &Runtime, rows: usize, cols: usize, tiling: Tiling) -> Result<Self> {
        Self::zeros_with_layout(rt, (rows, cols), false, tiling, None)
    }

    pub(crate) fn zeros_with_layout(
        rt: &Runtime,
        (rows, cols): (usize, usize),
        transposed: bool,
        tiling: Tiling,
        deal: Option<Deal>,
    ) -> Result<Self> {
        check_tile_count(rows, cols, tiling)?;
        let is_one_column = cols <= tiling.size;
        let (rows, cols) = if transposed { (cols, rows) } else { (rows, cols) };
        let sizes = |len: usize| {
            (0..len).step_by(tiling.size).map(move |start| tiling.size.min(len - start)).enumerate()
        };
        let sizes = sizes(if rows == 0 { 0 } else { cols })
            .flat_map(|across| sizes(rows).map(move |down| (down, across)));
        let tile = |((i, rows), (j, cols))| {
            let (i, j) = if transposed { (j, i) } else { (i, j) };
            let j = if is_one_column { i } else { j };
            match deal {
                Some(deal) => rt.zeros_region_on(deal.rank_of(rt.ranks(), i, j), rows, cols),
                None => rt.zeros_region(rows, cols),
            }
        };
        let tiles = sizes.map(tile).collect::<Result<_, _>>()?;
        let deal = deal.filter(|_| rt.ranks() > 1).map(|deal| (deal, transposed));
        let grid = Grid {
            runtime: rt.clone(),
            tiling,
            rows,
            cols,
            sides: (tiling.size, tiling.size),
            tiles,
            deal,
        };
        Ok(Self { grid: Arc::new(grid), form: Form { transposed, conjugated: false } })
    }

    /// Takes over a matrix, without copying it.
    pub fn from_dense(rt: &Runtime, dense: Dense<T>, tiling: Tiling) -> Result<Self> {
        let stored = Storage::of(dense.view());
        stored.tiled(rt.region(dense.values, stored.rows, stored.cols)?, tiling, tiling.size)
    }
}

impl<'a, T: Scalar> Matrix<'a, T> {
    /// The user's matrix, to read, without copying it.
    pub fn borrow(
        scope: &'a Scope<'a, '_>,
        dense: DenseRef<'a, T>,
        tiling: Tiling,
    ) -> Result<Self> {
        Self::borrow_wide(scope, dense, tiling, tiling.size)
    }

    /// The same with tiles of this many columns, which only a substitution may be given.
    pub(crate) fn borrow_wide(
        scope: &'a Scope<'a, '_>,
        dense: DenseRef<'a, T>,
        tiling: Tiling,
        width: usize,
    ) -> Result<Self> {
        let stored = Storage::of(dense);
        stored.tiled(
            scope.borrow_region(dense.values, stored.rows, stored.cols, stored.pitch)?,
            tiling,
            width,
        )
    }

    /// The user's matrix, to read and write. It holds the results when the scope has ended.
    pub fn borrow_mut(
        scope: &'a Scope<'a, '_>,
        dense: DenseMut<'a, T>,
        tiling: Tiling,
    ) -> Result<Self> {
        Self::borrow_wide_mut(scope, dense, tiling, tiling.size)
    }

    pub(crate) fn borrow_wide_mut(
        scope: &'a Scope<'a, '_>,
        dense: DenseMut<'a, T>,
        tiling: Tiling,
        width: usize,
    ) -> Result<Self> {
        let stored = Storage::of(dense.view());
        stored.tiled(
            scope.borrow_region_mut(dense.values, stored.rows, stored.cols, stored.pitch)?,
            tiling,
            width,
        )
    }

    /// The matrix that a region holds in this form.
    pub(crate) fn of_region(region: Region<'a, T>, form: Form, tiling: Tiling) -> Result<Self> {
        let (rows, cols) = (region.rows(), region.cols());
        let stored = Storage { rows, cols, pitch: rows, transposed: false };
        Ok(stored.tiled(region, tiling, tiling.size)?.in_form(form))
    }

    /// The transpose. Nothing moves.
    #[must_use]
    pub fn t(&self) -> Self {
        self.in_form(Form::PLAIN.t())
    }

    /// The conjugate transpose, which for a real matrix is the transpose. Nothing moves.
    #[must_use]
    pub fn adjoint(&self) -> Self {
        self.in_form(Form { transposed: true, conjugated: T::IS_COMPLEX })
    }

    pub(crate) fn in_form(&self, form: Form) -> Self {
        Self { grid: self.grid.clone(), form: form.after(self.form) }
    }

    /// The form of the stored values that this matrix is.
    pub(crate) fn form(&self) -> Form {
        self.form
    }

    pub(crate) fn is_conjugated(&self) -> bool {
        self.form.conjugated
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shape().0
    }

    /// The number of columns.
    pub fn cols(&self) -> usize {
        self.shape().1
    }

    /// How elements lie within a tile.
    pub fn layout(&self) -> Layout {
        if self.form.transposed { Layout::RowMajor } else { Layout::ColumnMajor }
    }

    /// The size of the tiles, and the place of the tasks that write them.
    pub fn tiling(&self) -> Tiling {
        self.grid.tiling
    }

    /// The runtime that the tiles belong to.
    pub fn runtime(&self) -> &Runtime {
        &self.grid.runtime
    }

    /// Every tile, column by column.
    pub fn tiles(&self) -> impl Iterator<Item = Tile<'_, 'a, T>> {
        let size = self.tiling().size;
        let tile =
            move |(i, j)| Tile { row: i * size, col: j * size, region: self.at(i, j).region };
        self.positions().map(tile)
    }

    /// A copy in host memory, once the tasks that write the matrix have finished. Of a
    /// [distributed](crate::dealt) one, every rank gets the whole.
    pub fn to_dense(&self) -> Result<Dense<T>> {
        self.copy_out(|_, _| true)
    }

    /// A copy of the tiles whose first row and column pass `wanted`, with zeros for the rest.
    pub(crate) fn copy_out(&self, wanted: impl Fn(usize, usize) -> bool) -> Result<Dense<T>> {
        let tiles: Vec<_> = self.tiles().filter(|tile| wanted(tile.row, tile.col)).collect();
        // Tiles on a device come by way of host memory of their own.
        let copies = if self.tiling().place == warpline::Place::Cpu { 1 } else { 2 };
        memory::check_fits(
            copies * self.rows() as u128 * self.cols() as u128 * size_of::<T>() as u128,
        )?;
        let mut dense = Dense::zeros(self.rows(), self.cols(), self.layout())?;
        let pitch = self.grid.rows;
        self.runtime().host(
            tiles.iter().map(|tile| tile.region.read()).collect::<Vec<_>>(),
            |views| {
                for (tile, view) in tiles.iter().zip(views) {
                    let (first_line, within) = self.layout().major_minor(tile.row, tile.col);
                    for (line, values) in (first_line..).zip(view.columns()) {
                        dense.values[line * pitch + within..][..values.len()]
                            .copy_from_slice(values);
                    }
                }
            },
        )?;
        if self.is_conjugated() {
            dense.values.iter_mut().for_each(|value| *value = value.conjugate());
        }
        Ok(dense)
    }

    /// Fails with the first NaN or infinity in the order of the layout. No other rank takes part.
    pub(crate) fn check_finite(&self) -> Result<()> {
        let (tiles, layout) = (Vec::from_iter(self.tiles()), self.layout());
        let first = self.runtime().host(
            Vec::from_iter(tiles.iter().map(|tile| tile.region.read())),
            |views| {
                let found = tiles.iter().zip(views).filter_map(|(tile, view)| {
                    first_non_finite(view.columns(), layout.major_minor(tile.row, tile.col))
                });
                found.min_by_key(|&(at, _)| at)
            },
        )?;
        refuse_non_finite(layout, first)
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        if self.form.transposed {
            (self.grid.cols, self.grid.rows)
        } else {
            (self.grid.rows, self.grid.cols)
        }
    }

    pub(crate) fn grid_shape(&self) -> (usize, usize) {
        let Grid { rows, cols, sides, .. } = *self.grid;
        let (down, across) = (rows.div_ceil(sides.0), cols.div_ceil(sides.1));
        if self.form.transposed { (across, down) } else { (down, across) }
    }

    /// Tile `(i, j)` of the grid.
    pub(crate) fn at(&self, i: usize, j: usize) -> Operand<'_, 'a, T> {
        let (down, across) = if self.form.transposed { (j, i) } else { (i, j) };
        let region = &self.grid.tiles[across * self.grid.rows.div_ceil(self.grid.sides.0) + down];
        Operand { region, form: self.form }
    }

    /// The pieces of these columns.
    pub(crate) fn pieces(&self, cols: Range<usize>) -> Result<Vec<Piece<'a, T>>> {
        let (size, form, mut pieces) = (self.tiling().size, self.form, Vec::new());
        let mut left = cols.start;
        while left < cols.end {
            let (j, first) = (left / size, left % size);
            let within = first..size.min(first + cols.end - left);
            for i in 0..self.grid_shape().0 {
                let tile = self.at(i, j).region;
                let region = match form.transposed {
                    true if within.len() < tile.rows() => tile.part(within.clone(), ..)?,
                    false if within.len() < tile.cols() => tile.part(.., within.clone())?,
                    _ => tile.clone(),
                };
                pieces.push(Piece { region, form, corner: (i * size, left - cols.start) });
            }
            left += within.len();
        }
        Ok(pieces)
    }

    /// The placement of the tasks that write tile `(i, j)`. It is the same for the transpose's tile
    /// `(j, i)`.
    pub(crate) fn tasks_for(&self, i: usize, j: usize) -> TileTasks {
        let (down, across) = if self.form.transposed { (j, i) } else { (i, j) };
        let Some((_, is_transposed)) = self.grid.deal else {
            return TileTasks::at(self.tiling().place_of(down, across));
        };
        // A rank distributes its own tiles over its devices.
        let (p, q) = rank_grid(self.runtime().ranks());
        let (p, q) = if is_transposed { (q, p) } else { (p, q) };
        let place = self.tiling().place_of(down / p, across / q);
        TileTasks { rank: self.at(i, j).region.owner(), ..TileTasks::at(place) }
    }

    /// Whether the tasks that write this matrix run where their tile of `a` is, on its device or
    /// rank. A product must move two tiles of this matrix or one of `a`, so that pays up to a width
    /// of half a tile.
    pub(crate) fn runs_on_owner_of(&self, a: &Matrix<'_, T>) -> bool {
        let is_alike = self.tiling() == a.tiling() && !a.is_distributed();
        (is_alike || self.is_distributed()) && self.cols() <= self.tiling().size / 2
    }

    pub(crate) fn is_distributed(&self) -> bool {
        self.grid.deal.is_some()
    }

    /// The rows and columns of the grid, column by column.
    pub(crate) fn positions(&self) -> impl Iterator<Item = (usize, usize)> + use<T> {
        let (down, across) = self.grid_shape();
        (0..if down == 0 { 0 } else { across }).flat_map(move |j| (0..down).map(move |i| (i, j)))
    }

    /// The tiles in the order of the layout.
    pub(crate) fn stored_tiles(&self) -> &[Region<'a, T>] {
        &self.grid.tiles
    }

    /// Zeros with the same tiles, layout and owners.
    pub(crate) fn zeros_like(&self) -> Result<Matrix<'static, T>> {
        let tiles = self.grid.tiles.iter().map(zeros_like).collect::<Result<_>>()?;
        Ok(self.with_tiles(tiles))
    }

    /// The same matrix with zeros for the tiles above the diagonal, whose memory can then be freed.
    pub(crate) fn into_lower(self) -> Result<Self> {
        let down = self.tiling().count(self.grid.rows);
        let tile = |(at, region): (usize, &Region<'a, T>)| {
            let (i, j) = self.layout().major_minor(at / down, at % down);
            if i >= j { Ok(region.clone()) } else { zeros_like(region) }
        };
        Ok(self.with_tiles(self.grid.tiles.iter().enumerate().map(tile).collect::<Result<_>>()?))
    }

    fn with_tiles<'b>(&self, tiles: Vec<Region<'b, T>>) -> Matrix<'b, T> {
        let Grid { ref runtime, tiling, rows, cols, sides, deal, .. } = *self.grid;
        let grid =
            Arc::new(Grid { runtime: runtime.clone(), tiling, rows, cols, sides, tiles, deal });
        Matrix { grid, form: self.form }
    }

    /// Lets the ranks free their copies of these tiles.
    pub(crate) fn drop_copies(
        &self,
        mut tiles: impl Iterator<Item = (usize, usize)>,
    ) -> Result<()> {
        Ok(tiles.try_for_each(|(i, j)| self.at(i, j).region.drop_copies())?)
    }

    /// Fails unless `input` is another matrix with tiles of the same size.
    pub(crate) fn check_input(&self, input: &Matrix<'_, T>) -> Result<()> {
        let sizes = (input.tiling().size, self.tiling().size);
        if std::ptr::addr_eq(Arc::as_ptr(&self.grid), Arc::as_ptr(&input.grid)) {
            Err(Error::Aliased)
        } else if sizes.0 != sizes.1 {
            Err(Error::TileSizes { sizes })
        } else {
            Ok(())
        }
    }
}

/// The shape of a matrix in host memory, seen as a column-major region.
#[derive(Clone, Copy)]
struct Storage {
    rows: usize,
    cols: usize,
    pitch: usize,
    transposed: bool,
}

impl Storage {
    fn of<T>(dense: DenseRef<'_, T>) -> Self {
        let DenseRef { rows, cols, layout, pitch, .. } = dense;
        match layout {
            Layout::ColumnMajor => Self { rows, cols, pitch, transposed: false },
            // A vector is better taken as one column than as many of one element.
            Layout::RowMajor if cols == 1 && pitch == 1 => {
                Self { rows, cols, pitch: rows, transposed: false }
            }
            Layout::RowMajor => Self { rows: cols, cols: rows, pitch, transposed: true },
        }
    }

    fn tiled<T>(self, whole: Region<'_, T>, tiling: Tiling, width: usize) -> Result<Matrix<'_, T>> {
        let Self { rows, cols, transposed, .. } = self;
        check_tile_count(rows, cols, tiling)?;
        let sides = if transposed { (width, tiling.size) } else { (tiling.size, width) };
        let tiles = whole.tiles(sides.0, sides.1)?;
        let grid =
            Grid { runtime: whole.runtime().clone(), tiling, rows, cols, sides, tiles, deal: None };
        Ok(Matrix { grid: Arc::new(grid), form: Form { transposed, conjugated: false } })
    }
}

pub(crate) fn zeros_like<T: Scalar>(tile: &Region<'_, T>) -> Result<Region<'static, T>> {
    region_with_owner_of(tile, tile.rows(), tile.cols())
}

/// A region of zeros with the owner of `tile`, if that has one.
pub(crate) fn region_with_owner_of<T: Scalar>(
    tile: &Region<'_, T>,
    rows: usize,
    cols: usize,
) -> Result<Region<'static, T>> {
    Ok(match tile.owner() {
        Some(rank) => tile.runtime().zeros_region_on(rank, rows, cols)?,
        None => tile.runtime().zeros_region(rows, cols)?,
    })
}

/// A vector of zeros with the owner of `tile`, if that has one.
pub(crate) fn zeros_with_owner_of<T, U: bytemuck::Pod + Send + Sync>(
    tile: &Region<'_, T>,
    len: usize,
) -> Result<Data<'static, U>> {
    let rt = tile.runtime();
    Ok(tile.owner().map_or_else(|| rt.zeros(len), |rank| rt.zeros_on(rank, len))?)
}

fn check_tile_count(rows: usize, cols: usize, Tiling { size, .. }: Tiling) -> Result<()> {
    let is_enough = |size: usize| {
        size > 0 && rows.div_ceil(size).saturating_mul(cols.div_ceil(size)) <= MAX_TILES
    };
    if is_enough(size) {
        return Ok(());
    }
    let (mut too_small, mut least) = (size, usize::MAX);
    while least - too_small > 1 {
        let middle = too_small.midpoint(least);
        *(if is_enough(middle) { &mut least } else { &mut too_small }) = middle;
    }
    Err(Error::TilesTooSmall { size, rows, cols, least })
}
