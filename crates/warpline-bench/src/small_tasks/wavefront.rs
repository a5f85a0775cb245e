//! A square of tiles, each updated after its left and upper neighbour, and submitted row by row.
//! Only the tiles of a diagonal can run together. The baseline is one graph with those edges.

use warpline::{CudaKernel, Data, Runtime};

use super::driver::{Call, Driver, Node};
use super::vectors::{ONE_RAW_WARP, ONE_WARP, Vectors, combine};
use crate::measure::{Measurement, compare, timed};
use crate::{Result, Settings};

const SIDE: usize = 128;
const TILES: usize = SIDE * SIDE;
/// The vector after the tiles. It stands in for a missing neighbour, and nothing writes it.
const BORDER: usize = TILES;
const KERNEL_MICROSECONDS: u64 = 20;

static SWEEP: CudaKernel = CudaKernel::from_source("sweep", include_str!("wavefront.cu"));

/// Each tile, with its left and upper neighbour.
fn tiles() -> impl Iterator<Item = [usize; 3]> {
    (0..TILES).map(|tile| {
        let left = if tile % SIDE > 0 { tile - 1 } else { BORDER };
        [tile, left, tile.checked_sub(SIDE).unwrap_or(BORDER)]
    })
}

pub fn run(settings: Settings) -> Result<Measurement> {
    let (rt, driver) = (settings.gpu_runtime()?, Driver::new()?);
    let cycles = driver.kilohertz()? * KERNEL_MICROSECONDS / 1000;
    let vectors = Vectors::new(&driver, TILES + 1, |x| {
        for [tile, left, up] in tiles() {
            x[tile] = combine(&[(3, x[tile]), (5, x[left]), (7, x[up])], 1);
        }
    })?;
    let ours = |data: &[Data<'static, u32>]| Ok(timed(|| by_tasks(&rt, data, cycles))?.1);

    let function = driver.load(&SWEEP)?;
    let graph = driver.graph(|graph| {
        let mut nodes: Vec<Node> = Vec::new();
        for operands @ [_, left, up] in tiles() {
            let after: Vec<_> = [left, up].iter().filter_map(|&x| nodes.get(x).copied()).collect();
            let [tile, left, up] = operands.map(|vector| vectors.address(vector));
            // SAFETY: the kernel takes these arguments, and each vector has a warp's elements.
            let call = unsafe { Call::new(function, ONE_RAW_WARP, &[tile, left, up, cycles]) };
            nodes.push(graph.add_kernel(&call, &after)?);
        }
        Ok(())
    })?;
    let baseline = || graph.launch();
    compare(&rt, settings.effort, || vectors.run_ours(&rt, ours), || vectors.run_baseline(baseline))
}

fn by_tasks(rt: &Runtime, vectors: &[Data<'_, u32>], cycles: u64) -> Result<()> {
    for [tile, left, up] in tiles() {
        rt.task((vectors[tile].update(), vectors[left].read(), vectors[up].read()))
            // SAFETY: the kernel takes these arguments, and each vector has a warp's elements.
            .gpu(move |gpu, (tile, left, up)| unsafe {
                gpu.launch(&SWEEP, ONE_WARP, (tile, left, up, cycles))
            })
            .submit()?;
    }
    Ok(rt.wait()?)
}
