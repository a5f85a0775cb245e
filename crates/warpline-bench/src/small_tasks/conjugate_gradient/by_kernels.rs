//! The solver in kernels that are written once, as in the example.

use warpline::kernel::{Sum, View};
use warpline::{Result, Runtime, kernel};

use super::{
    POINTS, SIDE, SLABS, START_SCALARS, START_VECTORS, Solution, make_parts_resident, test_on_host,
};
use crate::measure::timed;

#[kernel]
fn apply([row, col]: [usize; 2], p: &View<f64, 2>, q: &mut f64, pq: &mut Sum<f64>) {
    let up = if row > 0 { p[[row - 1, col]] } else { 0.0 };
    let down = if row + 1 < SIDE { p[[row + 1, col]] } else { 0.0 };
    let left = if col > 0 { p[[row, col - 1]] } else { 0.0 };
    let right = if col + 1 < SIDE { p[[row, col + 1]] } else { 0.0 };
    *q = 4.0 * p[[row, col]] - up - down - left - right;
    pq.add(p[[row, col]] * *q);
}

#[kernel]
fn advance(
    at: [usize; 2],
    rr: &[f64],
    pq: &[f64],
    p: &View<f64, 2>,
    q: &View<f64, 2>,
    x: &mut f64,
    r: &mut f64,
    next: &mut Sum<f64>,
) {
    let step = rr[0] / pq[0];
    *x += step * p[at];
    *r -= step * q[at];
    next.add(*r * *r);
}

#[kernel]
fn turn(at: [usize; 2], rr: &[f64], next: &[f64], r: &View<f64, 2>, p: &mut f64) {
    *p = r[at] + next[0] / rr[0] * *p;
}

#[kernel]
fn roll(_: usize, rr: &mut f64, next: &mut f64, pq: &mut f64) {
    (*rr, *next, *pq) = (*next, 0.0, 0.0);
}

pub fn solve(rt: &Runtime) -> crate::Result<Solution> {
    let whole = START_VECTORS.map(|value| rt.data(vec![value; POINTS]));
    let [x, r, p, q] = whole.each_ref().map(|vector| vector.reshape([SIDE; 2])?.slabs(SLABS));
    let (x, r, p, q) = (x?, r?, p?, q?);
    let around_p = p.iter().map(|slab| slab.with_halo(1)).collect::<Result<Vec<_>>>()?;
    let scalars @ [rr, next, pq] = &START_SCALARS.map(|value| rt.data(vec![value]));
    make_parts_resident(rt, &whole, scalars)?;

    let iterate = || {
        (0..SLABS).try_for_each(|s| rt.for_each(apply(&around_p[s], &q[s], pq)))?;
        (0..SLABS)
            .try_for_each(|s| rt.for_each(advance(rr, pq, &p[s], &q[s], &x[s], &r[s], next)))?;
        (0..SLABS).try_for_each(|s| rt.for_each(turn(rr, next, &r[s], &p[s])))?;
        rt.for_each(roll(rr, next, pq))?;
        Ok(rr.to_vec()?[0])
    };
    let (iterations, seconds) = timed(|| test_on_host(iterate))?;
    Ok(Solution { x: whole[0].to_vec()?, iterations, seconds })
}
