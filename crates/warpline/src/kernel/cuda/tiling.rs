//! How the blocks of a large task cover its indices.
//!
//! A block takes a tile at a time. Each of its threads has several indices along the first axis. So with more
//! axes it marches through rows or planes, and can keep their shared neighbours in registers.

use std::array;

use warpline_device::Launch;

use super::{Entry, THREADS};
use crate::kernel::bounds::Bounds;

const WARP: usize = 32;

/// The most blocks in each direction.
const MAX_GRID: [usize; 3] = [65_535, 65_535, 1 << 30];

pub(super) struct Tiling {
    pub entry: Entry,
    pub shape: Launch,
    /// The `Tiling` of `entries.cuh`: the skew, how far ahead to prefetch, the safe starts and lengths, and
    /// the tiles along each axis.
    pub argument: [usize; 11],
    pub blocks: usize,
}

pub(super) fn tile(
    [domain, safe]: [Bounds; 2],
    (axes, unroll): (usize, usize),
    most_blocks: usize,
    prefetched_points: usize,
) -> Tiling {
    let (first_axis, mut len) = (3 - axes, domain.len);
    // Threads start early if that aligns their warps with memory.
    let skew = if len[2] >= 4 * WARP { domain.start[2] % WARP } else { 0 };
    len[2] += skew;
    len[first_axis] = len[first_axis].div_ceil(unroll);

    let [_, height, width] = len.map(|len| len.min(THREADS).next_power_of_two());
    let x = if axes == 3 { width.min((THREADS / height).max(4 * WARP)) } else { width };
    let y = height.min(THREADS / x);
    let block = [(THREADS / (x * y)).min(64), y, x];
    let tiles: [usize; 3] = array::from_fn(|axis| len[axis].div_ceil(block[axis]));

    let (mut grid, mut blocks) = ([1; 3], 1);
    for axis in (0..3).rev() {
        let most = MAX_GRID[axis].min(most_blocks / blocks);
        grid[axis] = tiles[axis].div_ceil(tiles[axis].div_ceil(most));
        blocks *= grid[axis];
    }
    let ahead = prefetched_points.div_ceil(domain.points() / domain.len[first_axis]);
    let safe_start: [usize; 3] = array::from_fn(|axis| safe.start[axis] - domain.start[axis]);
    let argument = [&[skew, ahead][..], &safe_start, &safe.len, &tiles]
        .concat()
        .try_into()
        .expect("there are eleven words");
    let entry = if grid == tiles { Entry::Tiled } else { Entry::Strided };
    grid.reverse();
    let shape = Launch::new(grid, [x, y, block[0]].map(|threads| threads as u32));
    Tiling { entry, shape, argument, blocks }
}
