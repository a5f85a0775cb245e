//! A stencil of short bodies, against a serial loop over the same bodies.

use std::hint::black_box;
use std::time::Instant;

use warpline::Runtime;

use super::graph::stencil;
use super::{TASKS, check_values, data_of, runtime};
use crate::measure::{Effort, Measurement, check_count, compare_pairs, timed};
use crate::{Result, Settings};

const WIDTH: usize = 16;

/// The sweep's bodies double in length from the first of these seconds, up to the second.
const SWEPT: [f64; 2] = [125e-9, 130e-6];
/// A thousand rows, as in Task Bench.
const SWEPT_TASKS: usize = 1000 * WIDTH;

/// With bodies of this many seconds.
pub fn run(length: f64, Settings { effort, threads, .. }: Settings) -> Result<Measurement> {
    measure(&runtime(threads)?, effort, TASKS, (length / seconds_per_iteration()).round() as u64)
}

/// Task Bench's minimum effective task granularity: the least time for each task, on each thread,
/// at which half of the threads' time goes into bodies.
///
/// The times are those of the shortest bodies that reached that efficiency.
pub fn metg(Settings { effort, threads, .. }: Settings) -> Result<Measurement> {
    let (rt, iteration, mut below) = (runtime(threads)?, seconds_per_iteration(), None);
    let lengths = std::iter::successors(Some(SWEPT[0]), |length| Some(2.0 * length));
    for length in lengths.take_while(|&length| length < SWEPT[1]) {
        let measured = measure(&rt, effort, SWEPT_TASKS, (length / iteration).round() as u64)?;
        let spent = measured.seconds * threads as f64;
        let point = Point {
            granularity: spent / SWEPT_TASKS as f64,
            efficiency: measured.baseline_seconds / spent,
        };
        if point.efficiency >= 0.5 {
            let metg = below.map_or(point.granularity, |below| half_way(below, point));
            return Ok(Measurement { extra: vec![("metg_seconds", metg)], ..measured });
        }
        below = Some(point);
    }
    Err(format!("no body of up to 128 µs keeps {threads} threads half busy").into())
}

#[derive(Clone, Copy)]
struct Point {
    granularity: f64,
    efficiency: f64,
}

/// The granularity at an efficiency of one half, on Task Bench's logarithmic axis.
fn half_way(below: Point, above: Point) -> f64 {
    let share = (0.5 - below.efficiency) / (above.efficiency - below.efficiency);
    below.granularity * (above.granularity / below.granularity).powf(share)
}

fn measure(rt: &Runtime, effort: Effort, tasks: usize, iterations: u64) -> Result<Measurement> {
    let (round, start) = (stencil(WIDTH), Vec::from_iter(1..=2 * WIDTH as u64));
    let steps = || round.iter().copied().cycle().take(tasks);
    let serial = || {
        let mut values = start.clone();
        steps().for_each(|step| values[step[0]] = body(step.map(|x| values[x]), iterations));
        black_box(values)
    };
    let expected = serial();

    let ours = || {
        let (data, before) = (data_of(rt, &start), rt.stats().tasks);
        let ((), seconds) = timed(|| {
            for [x, a, b, c] in steps() {
                rt.task((data[x].update(), data[a].read(), data[b].read(), data[c].read()))
                    .cpu(move |(x, a, b, c)| x[0] = body([x[0], a[0], b[0], c[0]], iterations))
                    .submit()?;
            }
            Ok(rt.wait()?)
        })?;
        check_count(rt.stats().tasks - before, tasks)?;
        check_values(&data, &expected).map(|()| seconds)
    };
    compare_pairs(rt, effort, ours, || Ok(timed(|| Ok(serial()))?.1))
}

/// Each iteration needs the one before, so the time is in proportion to their number. It is not
/// inlined, so that tasks and the loop run the same code.
#[inline(never)]
fn body([x, left, middle, right]: [u64; 4], iterations: u64) -> u64 {
    let seed = x ^ left.rotate_left(16) ^ middle.rotate_left(32) ^ right.rotate_left(48);
    (0..iterations).fold(seed, |x, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// The least of many tries, since a disturbance only ever adds time.
fn seconds_per_iteration() -> f64 {
    const ITERATIONS: u64 = 200_000;
    let try_once = |_| {
        let began = Instant::now();
        black_box(body(black_box([1, 2, 3, 4]), black_box(ITERATIONS)));
        began.elapsed().as_secs_f64() / ITERATIONS as f64
    };
    (0..100).map(try_once).fold(f64::INFINITY, f64::min)
}
