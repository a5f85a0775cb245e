//! Poisson's equation on a square, by conjugate gradients: small tasks on slabs of rows, with
//! overlapping parts for the halos, reductions for the sums, and a test on the host in each iteration.
//!
//! It runs on a GPU if there is one, and otherwise on the CPU. An argument names the device.
//!
//! ```sh
//! cargo run --release -p warpline --example conjugate_gradient [auto | cpu | cuda | sim]
//! ```

use std::process::ExitCode;
use std::time::Instant;

use warpline::{CudaKernel, Data, Reduction, Result, Runtime};

const SIDE: usize = 256;
const POINTS: usize = SIDE * SIDE;
const SLABS: usize = 16;
const SLAB: usize = POINTS / SLABS;
/// For the residual's norm, relative to that of the right-hand side, which is all ones.
const TOLERANCE: f64 = 1e-8;
const MAX_ITERATIONS: u32 = 2000;

const SOURCE: &str = include_str!("conjugate_gradient.cu");
static APPLY: CudaKernel = CudaKernel::from_source("apply", SOURCE);
static ADVANCE: CudaKernel = CudaKernel::from_source("advance", SOURCE);
static TURN: CudaKernel = CudaKernel::from_source("turn", SOURCE);
static ROLL: CudaKernel = CudaKernel::from_source("roll", SOURCE);

/// One element of Av, where `v` holds whole rows and is zero beyond them.
fn laplacian(v: &[f64], at: usize) -> f64 {
    let up = if at >= SIDE { v[at - SIDE] } else { 0.0 };
    let down = if at + SIDE < v.len() { v[at + SIDE] } else { 0.0 };
    let col = at % SIDE;
    let left = if col > 0 { v[at - 1] } else { 0.0 };
    let right = if col + 1 < SIDE { v[at + 1] } else { 0.0 };
    4.0 * v[at] - up - down - left - right
}

fn relative_norm(sum_of_squares: f64) -> f64 {
    (sum_of_squares / POINTS as f64).sqrt()
}

/// Solves Ax = 1, from an `x` of zeros. Returns the number of iterations.
fn solve(rt: &Runtime, x: &Data<'_, f64>) -> Result<u32> {
    let (r, p, q) = (rt.data(vec![1.0; POINTS]), rt.data(vec![1.0; POINTS]), rt.zeros(POINTS)?);
    // A slab of Ap needs one more row of p on either side.
    let halo =
        |slab: usize| (slab * SLAB).saturating_sub(SIDE)..POINTS.min((slab + 1) * SLAB + SIDE);
    let halos = (0..SLABS).map(|slab| p.part(halo(slab))).collect::<Result<Vec<_>>>()?;
    let (x, r, p, q) = (x.chunks(SLAB)?, r.chunks(SLAB)?, p.chunks(SLAB)?, q.chunks(SLAB)?);
    // r·r, its next value, and p·q.
    let [rr, next, pq] = [POINTS as f64, 0.0, 0.0].map(|value| rt.data(vec![value]));

    let mut iterations = 0;
    while relative_norm(rr.to_vec()?[0]) > TOLERANCE && iterations < MAX_ITERATIONS {
        for slab in 0..SLABS {
            let first = slab * SLAB - halo(slab).start;
            rt.task((halos[slab].read(), q[slab].write(), pq.reduce(Reduction::sum())))
                .name("apply")
                .cpu(move |(p, q, pq)| {
                    for i in 0..SLAB {
                        q[i] = laplacian(p, first + i);
                        pq[0] += p[first + i] * q[i];
                    }
                })
                // SAFETY: the kernel takes these types, and keeps within the halo and the slab.
                .gpu(move |gpu, (p, q, pq)| unsafe {
                    gpu.launch(&APPLY, SLAB, (p, q, pq, first, p.len(), SIDE))
                })
                .submit()?;
        }
        for slab in 0..SLABS {
            let (p, q, x, r) = (p[slab].read(), q[slab].read(), x[slab].update(), r[slab].update());
            rt.task((rr.read(), pq.read(), p, q, x, r, next.reduce(Reduction::sum())))
                .name("advance")
                .cpu(|(rr, pq, p, q, x, r, next)| {
                    let step = rr[0] / pq[0];
                    for i in 0..SLAB {
                        x[i] += step * p[i];
                        r[i] -= step * q[i];
                        next[0] += r[i] * r[i];
                    }
                })
                // SAFETY: the kernel takes these types, and has a thread for each point.
                .gpu(|gpu, args| unsafe { gpu.launch(&ADVANCE, SLAB, args) })
                .submit()?;
        }
        for slab in 0..SLABS {
            rt.task((rr.read(), next.read(), r[slab].read(), p[slab].update()))
                .name("turn")
                .cpu(|(rr, next, r, p)| {
                    let weight = next[0] / rr[0];
                    p.iter_mut().zip(r).for_each(|(p, r)| *p = r + weight * *p);
                })
                // SAFETY: the kernel takes these types, and has a thread for each point.
                .gpu(|gpu, args| unsafe { gpu.launch(&TURN, SLAB, args) })
                .submit()?;
        }
        rt.task((rr.write(), next.update(), pq.write()))
            .name("roll")
            .cpu(|(rr, next, pq)| (rr[0], next[0], pq[0]) = (next[0], 0.0, 0.0))
            // SAFETY: the kernel takes these types, and uses one element of each.
            .gpu(|gpu, args| unsafe { gpu.launch(&ROLL, 1, args) })
            .submit()?;
        iterations += 1;
    }
    Ok(iterations)
}

fn run(device: &str) -> Result<()> {
    let rt = Runtime::builder().devices(device.parse()?).build()?;
    // A first solve starts the device and compiles the kernels, so that the second shows the speed.
    solve(&rt, &rt.zeros(POINTS)?)?;

    let (x, began) = (rt.zeros(POINTS)?, Instant::now());
    let iterations = solve(&rt, &x)?;
    let each = 1e6 * began.elapsed().as_secs_f64() / f64::from(iterations);

    let x = x.to_vec()?;
    let residual = relative_norm((0..POINTS).map(|at| (1.0 - laplacian(&x, at)).powi(2)).sum());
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
