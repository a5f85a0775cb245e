//! A conjugate gradient for Poisson's equation on a square, by plain tasks on slabs of rows, against
//! the same loops by rayon's parallel iterators.

use rayon::ThreadPoolBuilder;
use rayon::prelude::*;
use warpline::{Reduction, Runtime};

use super::runtime;
use crate::measure::{Measurement, compare_pairs, timed};
use crate::{Result, Settings};

const N: usize = 1024;
const SLABS: usize = 16;
const SLAB: usize = N * N / SLABS;
const ITERATIONS: usize = 100;

pub fn run(Settings { effort, threads, .. }: Settings) -> Result<Measurement> {
    let (rt, pool) = (runtime(threads)?, ThreadPoolBuilder::new().num_threads(threads).build()?);
    let (expected, _) = pool.install(by_iterators)?;
    let check = |(residual, seconds): (f64, f64)| match (residual / expected - 1.0).abs() < 1e-6 {
        true => Ok(seconds),
        false => Err(format!("r·r is {residual}, and should be {expected}").into()),
    };
    compare_pairs(&rt, effort, || check(by_tasks(&rt)?), || check(pool.install(by_iterators)?))
}

/// x, r, p and q, for a right-hand side of ones. No page is left for the clock to touch first.
fn start() -> [Vec<f64>; 4] {
    [0.0, 1.0, 1.0, 0.0].map(|value: f64| (0..N * N).map(|_| std::hint::black_box(value)).collect())
}

/// The points that a slab's rows of the Laplacian read.
fn halo(slab: usize) -> std::ops::Range<usize> {
    (slab * SLAB).saturating_sub(N)..(N * N).min((slab + 1) * SLAB + N)
}

/// Returns the last r·r, and the seconds.
fn by_tasks(rt: &Runtime) -> Result<(f64, f64)> {
    let whole = start().map(|vector| rt.data(vector));
    let ([rr, next, pq], sum) =
        ([(N * N) as f64, 0.0, 0.0].map(|x| rt.data(vec![x])), Reduction::sum());
    timed(|| {
        let [x, r, p, q] = whole.each_ref().map(|vector| vector.chunks(SLAB));
        let halos = (0..SLABS).map(|slab| whole[2].part(halo(slab)));
        let (x, r, p, q, halos) = (x?, r?, p?, q?, halos.collect::<warpline::Result<Vec<_>>>()?);
        let mut residual = 0.0;
        for _ in 0..ITERATIONS {
            for slab in 0..SLABS {
                rt.task((halos[slab].read(), q[slab].write(), pq.reduce(sum)))
                    .cpu(move |(p, q, pq)| pq[0] += apply(slab, p, q))
                    .submit()?;
            }
            for slab in 0..SLABS {
                let inputs = (rr.read(), pq.read(), p[slab].read(), q[slab].read());
                rt.task((inputs, x[slab].update(), r[slab].update(), next.reduce(sum)))
                    .cpu(|((rr, pq, p, q), x, r, next)| {
                        next[0] += advance(rr[0] / pq[0], p, q, x, r)
                    })
                    .submit()?;
            }
            for slab in 0..SLABS {
                rt.task((rr.read(), next.read(), r[slab].read(), p[slab].update()))
                    .cpu(|(rr, next, r, p)| turn(next[0] / rr[0], r, p))
                    .submit()?;
            }
            rt.task((rr.write(), next.update(), pq.write()))
                .cpu(|(rr, next, pq)| (rr[0], next[0], pq[0]) = (next[0], 0.0, 0.0))
                .submit()?;
            residual = rr.to_vec()?[0];
        }
        Ok(residual)
    })
}

fn by_iterators() -> Result<(f64, f64)> {
    let [mut x, mut r, mut p, mut q] = start();
    timed(|| {
        let mut rr = (N * N) as f64;
        for _ in 0..ITERATIONS {
            let slabs = q.par_chunks_mut(SLAB).enumerate();
            let pq: f64 = slabs.map(|(slab, q)| apply(slab, &p[halo(slab)], q)).sum();
            let inputs = p.par_chunks(SLAB).zip(q.par_chunks(SLAB));
            let slabs = inputs.zip(x.par_chunks_mut(SLAB).zip(r.par_chunks_mut(SLAB)));
            let next: f64 = slabs.map(|((p, q), (x, r))| advance(rr / pq, p, q, x, r)).sum();
            r.par_chunks(SLAB).zip(p.par_chunks_mut(SLAB)).for_each(|(r, p)| turn(next / rr, r, p));
            rr = next;
        }
        Ok(rr)
    })
}

/// Sets q = Ap on a slab, from its halo of p. Returns p·q.
#[inline(never)]
fn apply(slab: usize, p: &[f64], q: &mut [f64]) -> f64 {
    let row = |index: usize| p.chunks(N).nth(index).unwrap_or(&[0.0; N]);
    let rows = (usize::from(slab > 0)..).zip(q.chunks_mut(N)).map(|(index, q)| {
        let (up, own, down) = (row(index.wrapping_sub(1)), row(index), row(index + 1));
        (0..N).for_each(|i| q[i] = 4.0 * own[i] - up[i] - down[i]);
        q[1..].iter_mut().zip(own).for_each(|(q, left)| *q -= left);
        q.iter_mut().zip(&own[1..]).for_each(|(q, right)| *q -= right);
        dot(own, q)
    });
    rows.sum()
}

/// Steps x along p, and returns r·r.
#[inline(never)]
fn advance(step: f64, p: &[f64], q: &[f64], x: &mut [f64], r: &mut [f64]) -> f64 {
    x.iter_mut().zip(p).for_each(|(x, p)| *x += step * p);
    r.iter_mut().zip(q).for_each(|(r, q)| *r -= step * q);
    dot(r, r)
}

#[inline(never)]
fn turn(weight: f64, r: &[f64], p: &mut [f64]) {
    p.iter_mut().zip(r).for_each(|(p, r)| *p = r + weight * *p);
}

/// In eight sums, which the compiler can vectorise.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let pairs = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    pairs.fold([0.0; 8], |sums, (a, b)| std::array::from_fn(|i| sums[i] + a[i] * b[i])).iter().sum()
}
