//! Solving a system whose solution is known.

use warpline::device::Call::{Alloc, Download, Launch, Peer, Upload, Wait};
use warpline::{Error, Runtime};
use warpline_linalg::{Assume, Dense, DenseRef, Layout, Solution, Solver};

use crate::sweep::Sweep;

/// Three tiles a side, the last of them short.
const N: usize = 44;
const TILE: usize = 16;
const TILE_BYTES: usize = TILE * TILE * size_of::<f64>();

type Solve = fn(
    Solver,
    &Runtime,
    DenseRef<'_, f64>,
    DenseRef<'_, f64>,
) -> warpline_linalg::Result<Solution<f64>>;

pub fn runtime_error(error: warpline_linalg::Error) -> Error {
    match error {
        warpline_linalg::Error::Runtime(error) => error,
        other => panic!("{other:?}"),
    }
}

/// The matrix is `2^-|i - j|`, whose determinant is `(3/4)^(N - 1)`, and the solution is `1..=N`.
fn sweep(solve: Solve) -> Sweep {
    sweep_of(|row| row, Solver::new(), solve)
}

fn sweep_of(order: fn(usize) -> usize, solver: Solver, solve: Solve) -> Sweep {
    let a = Vec::from_iter((0..N * N).map(|at| 0.5f64.powi(order(at / N).abs_diff(at % N) as i32)));
    let x = Vec::from_iter((1..=N).map(|at| at as f64));
    let b = Vec::from_iter(a.chunks(N).map(|row| row.iter().zip(&x).map(|(a, x)| a * x).sum()));
    Sweep::new(move |rt| {
        let a = DenseRef::new(&a, N, N, Layout::RowMajor).unwrap();
        let b = DenseRef::new(&b, N, 1, Layout::RowMajor).unwrap();
        let found = solve(solver.tile(Some(TILE)), rt, a, b).map_err(runtime_error)?;
        assert!(found.x.as_slice().iter().zip(&x).all(|(found, x)| (found - x).abs() < 1e-10));
        let miss = found.logdet - (N - 1) as f64 * 0.75f64.ln();
        assert!(miss.abs() <= found.logdet_error.unwrap_or(1e-12), "{found:?}");
        assert_eq!((found.sign, found.fallback), (1.0, None));
        assert!(rt.device_memory().is_none() || rt.stats().evictions > 0);
        Ok(())
    })
}

fn in_f64() -> Sweep {
    sweep(|solver, rt, a, b| solver.solve(rt, a, b))
}

fn mixed() -> Sweep {
    sweep(|solver, rt, a, b| solver.solve_mixed(rt, a, b))
}

/// The matrix of [`sweep`] with its rows in reverse order, so that LU swaps them across tiles. That takes an
/// even number of swaps.
fn by_lu(solve: Solve) -> Sweep {
    sweep_of(|row| N - 1 - row, Solver::new().assume(Assume::General), solve)
}

fn through_the_inverse(
    solver: Solver,
    rt: &Runtime,
    a: DenseRef<'_, f64>,
    b: DenseRef<'_, f64>,
) -> warpline_linalg::Result<Solution<f64>> {
    let mut found = solver.inverse(rt, a)?;
    let x = Vec::from_iter((0..N).map(|i| (0..N).map(|j| found.x[(i, j)] * b[(j, 0)]).sum()));
    found.x = Dense::new(x, N, 1, Layout::ColumnMajor).unwrap();
    Ok(found)
}

#[test]
fn on_one_device() {
    in_f64().run(&[Alloc, Upload, Launch, Wait, Download]);
}

#[test]
fn on_two_devices() {
    in_f64().devices(2).run(&[Peer]);
}

#[test]
fn within_a_budget() {
    in_f64().settings(|builder| builder.device_memory(4 * TILE_BYTES)).run(&[Launch, Download]);
}

#[test]
fn with_a_trace() {
    let traced = sweep(|solver, rt, a, b| {
        let solution = solver.solve(rt, a, b);
        rt.take_trace()?;
        solution
    });
    traced.settings(|builder| builder.trace(true)).run(&[Launch]);
}

#[test]
fn in_mixed_precision() {
    mixed().run(&[Launch, Download]);
}

#[test]
fn in_mixed_precision_within_a_budget() {
    mixed().settings(|builder| builder.device_memory(4 * TILE_BYTES)).run(&[Launch, Download]);
}

#[test]
fn by_lu_on_one_device() {
    by_lu(|solver, rt, a, b| solver.solve(rt, a, b)).run(&[Alloc, Upload, Launch, Wait, Download]);
}

#[test]
fn by_lu_on_two_devices() {
    by_lu(|solver, rt, a, b| solver.solve(rt, a, b)).devices(2).run(&[Peer]);
}

/// A block column is nearly three tiles, and a task takes two of them.
#[test]
fn by_lu_within_a_budget() {
    let sweep = by_lu(|solver, rt, a, b| solver.solve(rt, a, b));
    sweep.settings(|builder| builder.device_memory(8 * TILE_BYTES)).run(&[Launch, Download]);
}

#[test]
fn by_lu_in_mixed_precision() {
    by_lu(|solver, rt, a, b| solver.solve_mixed(rt, a, b)).run(&[Launch, Download]);
}

#[test]
fn through_the_inverse_by_cholesky() {
    sweep(through_the_inverse).run(&[Launch, Download]);
}

#[test]
fn through_the_inverse_by_lu() {
    by_lu(through_the_inverse).run(&[Launch, Download]);
}
