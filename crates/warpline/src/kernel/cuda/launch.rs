//! Launching tasks of a kernel.

use warpline_device::{CudaKernel, Device, Launch, RawArg};

use super::tiling::{Tiling, tile};
use super::{MANY_POINTS, Program, THREADS};
use crate::error::BodyResult;
use crate::graph::Arg;
use crate::kernel::body::KernelBody;
use crate::kernel::bounds::Bounds;
use crate::kernel::definition::{Definition, Kind};
use crate::kernel::frame::FrameWords;
use crate::{BodyError, Gpu};

static FOLD: CudaKernel = CudaKernel::from_source("fold", include_str!("fold.cu"));

/// Each block ends with work on the totals, and with much more on a histogram. So there are at most this many.
const MAX_BLOCKS_WITH_TOTALS: usize = 16_384;
const MAX_BLOCKS_WITH_HISTOGRAMS: usize = 2048;

/// Inputs are prefetched this far ahead, or by this share of a smaller L2 cache. At four times the distance,
/// they are evicted before they are read.
const PREFETCH_BYTES: usize = 4 << 20;
const PREFETCH_SHARE: usize = 12;

/// # Safety
///
/// As for `Body::run`, and the task has indices.
#[inline]
pub(in crate::kernel) unsafe fn launch(
    (body, domain): (&KernelBody, &Bounds),
    args: &[Arg],
    gpu: &mut Gpu<'_>,
) -> BodyResult {
    let (program, points, mut frame) = (body.program(), domain.points(), FrameWords::new());
    let safe = prepare((program, body, domain), args, &mut frame, gpu)?;
    if program.merges(body, points) {
        // SAFETY: the caller's promise, and the frame is the task's.
        return unsafe { gpu.launch_mergeable(program, &frame, points.div_ceil(THREADS)) };
    }
    // SAFETY: as above.
    unsafe { launch_large(body, [*domain, safe], &mut frame, gpu) }
}

/// # Safety
///
/// As for [`launch`], and the frame is the task's.
#[inline(never)]
unsafe fn launch_large(
    body: &KernelBody,
    [domain, mut safe]: [Bounds; 2],
    frame: &mut [u64],
    gpu: &mut Gpu<'_>,
) -> BodyResult {
    let program = body.program();
    let tiled = (domain.points() >= MANY_POINTS).then(|| {
        safe.len[2] *= usize::from(is_narrow(body.definition, frame, &domain));
        let most_blocks = match (program.has_histograms, program.has_totals) {
            (true, _) => MAX_BLOCKS_WITH_HISTOGRAMS,
            (false, true) => MAX_BLOCKS_WITH_TOTALS,
            (false, false) => usize::MAX,
        };
        let ahead = prefetched_points(body.definition, gpu.device());
        tile([domain, safe], (body.definition.axes, program.unroll), most_blocks, ahead)
    });
    let blocks = tiled.as_ref().map_or(domain.points().div_ceil(THREADS), |it| it.blocks);
    let sums = body.definition.layout().filter(|(parameter, _)| {
        matches!(parameter.kind, Kind::Total { rounds: true, .. })
            && program.needs_partials(body, blocks)
    });
    let sums = Vec::from_iter(sums);
    for (_, word) in &sums {
        frame[word + 1] = gpu.scratch(blocks * size_of::<f64>())?;
    }
    // SAFETY: the caller's promise. Each entry takes these arguments, and each block writes one partial sum.
    unsafe {
        match tiled {
            Some(Tiling { entry, shape, argument, .. }) => {
                gpu.launch(program.entry(entry), shape, (RawArg(frame), argument))?
            }
            None => {
                let (kernel, shape) = program.alone(blocks);
                gpu.launch(kernel, shape, (RawArg(frame),))?
            }
        }
        sums.into_iter().try_for_each(|(parameter, word)| {
            let args = (frame[word], parameter.size as u32, frame[word + 1], blocks as u32);
            gpu.launch(&FOLD, Launch::new([1; 3], [1024, 1, 1]), args)
        })
    }
}

fn prefetched_points(definition: &Definition, device: &Device) -> usize {
    let cache = device.cuda_info().map_or(0, |info| info.l2_cache);
    let streamed = definition
        .parameters
        .iter()
        .filter(|it| matches!(it.kind, Kind::View { is_streamed: true, .. }));
    PREFETCH_BYTES.min(cache / PREFETCH_SHARE) / streamed.map(|it| it.size).sum::<usize>().max(1)
}

/// Whether all arrays suit `Placement::narrow` of `types.cuh`, which unchecked code uses.
fn is_narrow(definition: &Definition, frame: &[u64], domain: &Bounds) -> bool {
    let fit = |words: &[u64], scale: usize| {
        words.iter().all(|it| it.saturating_mul(scale as u64) < 1 << 32)
    };
    let are_narrow =
        definition.layout().all(|(parameter, first)| match (parameter.kind, &frame[first..]) {
            (Kind::Output { .. }, own) => fit(&own[..definition.axes - 1], parameter.size),
            (Kind::View { axes, .. }, own) => {
                fit(&own[..axes - 1], parameter.size) && fit(&own[3 * axes..4 * axes - 1], 1)
            }
            _ => true,
        });
    are_narrow && fit(&[0, 1].map(|axis| domain.range(axis).end as u64), 1)
}

/// Launches independent tasks that are [mergeable](KernelBody::mergeable_with) with `program`.
///
/// # Safety
///
/// As for `Body::run`, for each.
pub(crate) unsafe fn launch_together(
    program: &'static Program,
    tasks: &[(&KernelBody, &[Arg])],
    gpu: &mut Gpu<'_>,
) -> BodyResult {
    let (mut frames, mut table) = (Vec::with_capacity(tasks.len()), Vec::new());
    for (body, args) in tasks {
        let (domain, mut frame) = (body.domain(), FrameWords::new());
        prepare((program, body, &domain), args, &mut frame, gpu)?;
        frames.push((frame, domain.points().div_ceil(THREADS)));
    }
    frames.chunks(program.capacity).try_for_each(|frames| {
        let frames = frames.iter().map(|(frame, blocks)| (&frame[..], *blocks));
        let (kernel, shape) = program.together(frames, &mut table);
        // SAFETY: the caller's promise, and the table has the tasks' frames.
        unsafe { gpu.launch(kernel, shape, (RawArg(&table),)) }
    })
}

/// Fills an empty frame, with a fault word if the task can fail. Returns the safe bounds.
#[inline(always)]
fn prepare(
    (program, body, &domain): (&'static Program, &KernelBody, &Bounds),
    args: &[Arg],
    frame: &mut FrameWords,
    gpu: &mut Gpu<'_>,
) -> Result<Bounds, BodyError> {
    body.fill(frame, args);
    // SAFETY: the frame is this kernel's.
    let safe = unsafe { body.definition.safe_bounds(frame, domain) };
    if !program.can_fail && safe == domain {
        return Ok(safe);
    }
    frame[0] = gpu.fault_word(program)?;
    // A thread that has failed reads an input's first element instead, so an empty one needs memory too.
    for (parameter, first) in body.definition.layout() {
        match (parameter.kind, &mut frame[first..]) {
            (Kind::Slice, [address, 0, ..]) => *address = gpu.scratch(parameter.size)?,
            (Kind::View { axes, .. }, own) if own[2 * axes..3 * axes].contains(&0) => {
                own[..2 * axes].fill(0);
                own[axes - 1] = gpu.scratch(parameter.size)?;
            }
            _ => {}
        }
    }
    Ok(safe)
}
