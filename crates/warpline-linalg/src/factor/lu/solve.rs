//! Taking right-hand sides from a matrix's tiles through the panels, and back.

use std::ops::Range;

use warpline::{Data, Place, Region, Runtime};

use super::equilibrate::Scaled;
use super::kernels::{Block, copy_in, copy_out};
use super::panels::Panels;
use crate::factor::Sweeps;
use crate::factor::stream::Ends;
use crate::kernels::TileTasks;
use crate::kernels::operation::Form;
use crate::schedule::Order;
use crate::{Matrix, Result, Scalar, Tiling};

/// A triangular solve leaves most of a GPU idle, so the products of this many blocks run beside each other's.
const BLOCKS_TOGETHER: usize = 2;
/// It also takes hardly longer for more columns, so a block is as wide as this many panels.
const WIDENING: usize = 2;

const BLOCKS_PER_THREAD: usize = 2;

/// How many of `cols` right-hand sides have a second copy in host memory at once.
pub(crate) fn columns_in_flight(rt: &Runtime, tiling: Tiling, cols: usize) -> usize {
    let blocks = if tiling.place == Place::Cpu { BLOCKS_PER_THREAD * rt.threads() } else { 0 };
    cols.min(blocks.saturating_mul(tiling.size))
}

/// The division of many right-hand sides.
struct Groups {
    /// The columns of a block.
    width: usize,
    /// The blocks that take their steps together, and those that are in memory at once.
    together: usize,
    in_flight: usize,
}

/// A solve in terms of the scaled matrix.
pub(super) struct Substitution<'s, 'b, T: 'static> {
    panels: &'s Panels<T>,
    pub transposed: bool,
    sweeps: [bool; 2],
    /// The right-hand sides, conjugated if the matrix is.
    b: Matrix<'b, T>,
    /// For the rows on the way in, and on the way out.
    scales: [Option<Data<'static, f64>>; 2],
}

impl<'s, 'b, T: Scalar> Substitution<'s, 'b, T> {
    pub fn new(panels: &'s Panels<T>, scaled: &Scaled, sweeps: Sweeps, b: &Matrix<'b, T>) -> Self {
        let (Form { transposed, conjugated }, sweeps) =
            (sweeps.form.after(scaled.form), [sweeps.forward, sweeps.backward]);
        let [into, out_of] = [0, 1].map(|end| &scaled.scales[end ^ usize::from(transposed)]);
        // With no scale above 1 on the way out, nothing underflows in between unless the solution does.
        let shift =
            if sweeps == [true; 2] { out_of.iter().copied().fold(0.0, f64::max) } else { 1.0 };
        let scales = [(sweeps[0], into, shift), (sweeps[1], out_of, shift.recip())].map(
            |(is_used, scales, shift)| {
                is_used.then(|| panels.rt.data(scales.iter().map(|scale| scale * shift).collect()))
            },
        );
        Self {
            panels,
            transposed,
            sweeps,
            b: b.in_form(Form { transposed: false, conjugated }),
            scales,
        }
    }

    /// Whether each rank has factors of its own, which may differ in their tiles, for one distributed matrix. The
    /// ranks must still take its tiles in the same order.
    fn is_led_by_b(&self) -> bool {
        self.b.is_distributed() && self.panels.order != Order::Distributed
    }

    pub fn are_few(&self) -> bool {
        self.panels.n > 0
            && self.b.cols() > 0
            && self.panels.are_few(self.b.cols())
            && !self.is_led_by_b()
    }

    /// Where few right-hand sides are copied. The host makes one transfer of all their tiles.
    fn on_host(&self) -> TileTasks {
        TileTasks { place: Place::Cpu, ..self.panels.tasks(0) }
    }

    /// A block with all the right-hand sides, which are few.
    pub fn load_few(&self) -> Result<Region<'static, T>> {
        let block = self.panels.new_block(0, self.b.cols())?;
        self.load(self.on_host(), 0..self.b.cols(), &block).map(|()| block)
    }

    pub fn store_few(&self, block: &Region<'_, T>) -> Result<()> {
        self.store(self.on_host(), 0..self.b.cols(), block)
    }

    fn load(&self, tasks: TileTasks, cols: Range<usize>, block: &Region<'_, T>) -> Result<()> {
        copy_in(tasks, &self.b.pieces(cols)?, self.scales[0].as_ref(), block)
    }

    fn store(&self, tasks: TileTasks, cols: Range<usize>, block: &Region<'_, T>) -> Result<()> {
        for piece in self.b.pieces(cols)? {
            copy_out(tasks, block, self.scales[1].as_ref(), &piece)?;
            piece.region.drop_copies()?;
        }
        Ok(())
    }

    #[inline(never)]
    pub fn submit(&self, ends: &Ends<'_>) -> Result<()> {
        (ends.fill)()?;
        let (panels, cols, how) = (self.panels, self.b.cols(), (self.transposed, self.sweeps));
        if cols == 0 || panels.n == 0 {
            return Ok(());
        } else if self.are_few() {
            let block = self.load_few()?;
            panels.substitute(how, 1, &|_, k| panels.at_panel(&block, k))?;
            return self.store_few(&block);
        }
        let Groups { width, together, in_flight } = self.groups();
        let count = cols.div_ceil(width);
        let span = |index: usize| index * width..cols.min((index + 1) * width);
        // The blocks are used again, which bounds their memory.
        let mut blocks: Vec<Region<'static, T>> = Vec::new();
        for first in (0..count).step_by(together) {
            let group = first..count.min(first + together);
            for index in group.clone() {
                let free = index.checked_sub(in_flight).map(|earlier| blocks[earlier].clone());
                let free = free.filter(|block| block.cols() == span(index).len());
                blocks.push(free.map_or_else(|| panels.new_block(index, span(index).len()), Ok)?);
                self.load(panels.tasks(index), span(index), &blocks[index])?;
            }
            panels.substitute(how, group.len(), &|index, _| {
                let tasks = panels.tasks(first + index);
                Block {
                    region: &blocks[first + index],
                    tasks,
                    shares: panels.shares(tasks.place, count),
                }
            })?;
            group.clone().try_for_each(|index| {
                self.store(panels.tasks(index), span(index), &blocks[index])
            })?;
            (ends.fetch)(span(group.end - 1).end / self.b.tiling().size)?;
        }
        Ok(())
    }

    /// Where the panels have to move, each should serve as many blocks as there is room for.
    fn groups(&self) -> Groups {
        if self.is_led_by_b() {
            return Groups { width: self.b.tiling().size, together: 1, in_flight: 1 };
        }
        let Panels { rt, tiling, order, regions, .. } = self.panels;
        let spare =
            tiling.columns_that_fit::<T>(rt, regions[0].rows()).saturating_sub(regions.len());
        let owners = tiling.spread.max(1);
        let (widening, together, in_flight) = match *order {
            Order::Distributed => (1, 4 * rt.ranks(), 4 * rt.ranks()),
            Order::Blocked { side, .. } => (1, side * owners, side * owners),
            Order::Streamed if tiling.place == Place::Cpu => {
                (1, 1, BLOCKS_PER_THREAD * rt.threads())
            }
            // A block's tiles take as much again, on their way in and on their way out.
            Order::Streamed if spare >= 4 * WIDENING * BLOCKS_TOGETHER => {
                (WIDENING, BLOCKS_TOGETHER * owners, 2 * BLOCKS_TOGETHER * owners)
            }
            Order::Streamed => (1, owners, (spare / 2).max(1) * owners),
        };
        Groups { width: widening * tiling.size, together, in_flight }
    }
}
