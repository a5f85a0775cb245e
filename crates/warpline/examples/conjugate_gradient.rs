//! Poisson's equation on a square, by conjugate gradients: small tasks on slabs of rows, with halos, sums,
//! and a test on the host in each iteration.
//!
//! It runs on a GPU if there is one, and otherwise on the CPU. An argument names the device.
//!
//! ```sh
//! cargo run --release -p warpline --example conjugate_gradient [auto | cpu | cuda | sim]
//! ```

use std::process::ExitCode;
use std::time::Instant;

use warpline::kernel::{Sum, View};
use warpline::{Array, Result, Runtime, function, kernel};

const SIDE: usize = 256;
const POINTS: usize = SIDE * SIDE;
const SLABS: usize = 16;
/// For the residual's norm, relative to that of the right-hand side, which is all ones.
const TOLERANCE: f64 = 1e-8;
const MAX_ITERATIONS: u32 = 2000;

/// One element of Av, where `v` is zero beyond the square.
#[function]
fn laplacian(v: &View<f64, 2>, [row, col]: [usize; 2]) -> f64 {
    let up = if row > 0 { v[[row - 1, col]] } else { 0.0 };
    let down = if row + 1 < SIDE { v[[row + 1, col]] } else { 0.0 };
    let left = if col > 0 { v[[row, col - 1]] } else { 0.0 };
    let right = if col + 1 < SIDE { v[[row, col + 1]] } else { 0.0 };
    4.0 * v[[row, col]] - up - down - left - right
}

/// Sets q = Ap, and adds to p·q.
#[kernel]
fn apply(at: [usize; 2], p: &View<f64, 2>, q: &mut f64, pq: &mut Sum<f64>) {
    *q = laplacian(p, at);
    pq.add(p[at] * *q);
}

/// Steps x along p, and adds to the next r·r.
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

/// Turns p to the next direction.
#[kernel]
fn turn(at: [usize; 2], rr: &[f64], next: &[f64], r: &View<f64, 2>, p: &mut f64) {
    *p = r[at] + next[0] / rr[0] * *p;
}

/// Makes the scalars ready for the next iteration.
#[kernel]
fn roll(_: usize, rr: &mut f64, next: &mut f64, pq: &mut f64) {
    (*rr, *next, *pq) = (*next, 0.0, 0.0);
}

#[kernel]
fn add_residual(at: [usize; 2], x: &View<f64, 2>, squares: &mut Sum<f64>) {
    squares.add((1.0 - laplacian(x, at)).powi(2));
}

fn relative_norm(sum_of_squares: f64) -> f64 {
    (sum_of_squares / POINTS as f64).sqrt()
}

/// Solves Ax = 1. Also returns the number of iterations.
fn solve(rt: &Runtime) -> Result<(Array<'static, f64, 2>, u32)> {
    let square = |value: f64| rt.data(vec![value; POINTS]).reshape([SIDE, SIDE]);
    let (solution, slabs) = (square(0.0)?, |value| square(value)?.slabs(SLABS));
    let (x, r, p, q) = (solution.slabs(SLABS)?, slabs(1.0)?, slabs(1.0)?, slabs(0.0)?);
    let around_p = p.iter().map(|slab| slab.with_halo(1)).collect::<Result<Vec<_>>>()?;
    // r·r, its next value, and p·q.
    let [rr, next, pq] = [POINTS as f64, 0.0, 0.0].map(|value| rt.data(vec![value]));

    let mut iterations = 0;
    while relative_norm(rr.to_vec()?[0]) > TOLERANCE && iterations < MAX_ITERATIONS {
        for s in 0..SLABS {
            rt.for_each(apply(&around_p[s], &q[s], &pq))?;
        }
        for s in 0..SLABS {
            rt.for_each(advance(&rr, &pq, &p[s], &q[s], &x[s], &r[s], &next))?;
        }
        for s in 0..SLABS {
            rt.for_each(turn(&rr, &next, &r[s], &p[s]))?;
        }
        rt.for_each(roll(&rr, &next, &pq))?;
        iterations += 1;
    }
    Ok((solution, iterations))
}

fn run(device: &str) -> Result<()> {
    let rt = Runtime::builder().devices(device.parse()?).build()?;
    // A first solve starts the device and compiles the kernels, so that the second shows the speed.
    solve(&rt)?;

    let began = Instant::now();
    let (x, iterations) = solve(&rt)?;
    let each = 1e6 * began.elapsed().as_secs_f64() / f64::from(iterations);

    let squares = rt.zeros(1)?;
    rt.for_each(add_residual(&x, &squares))?;
    let residual = relative_norm(squares.to_vec()?[0]);
    assert!(residual < 2.0 * TOLERANCE, "the residual is {residual:e}");

    let place = rt.devices().first().map_or("the CPU".into(), |device| device.id().to_string());
    println!("Poisson's equation on {SIDE} x {SIDE} points, solved on {place}");
    println!("{iterations} iterations of {each:.0} µs each leave a residual of {residual:.1e}");
    Ok(())
}

fn main() -> ExitCode {
    let device = std::env::args().nth(1).unwrap_or("auto".into());
    if let Err(error) = run(&device) {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
