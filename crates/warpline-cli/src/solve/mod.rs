//! `warpline solve`.

mod distributed;

use std::any::type_name;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::json;
use warpline::Runtime;
use warpline_io::Files;
use warpline_linalg::file::Writer;
use warpline_linalg::{
    CholeskyOptions, Dense, DenseRef, Error, Fallback, Real, Solution, Solver, Tiling, random_spd,
};

use crate::failure::{Failure, Result};
use crate::matrices::{self, Input};
use crate::options::{Options, Tiles};
use crate::outputs::Outputs;
use crate::progress;
use crate::report::Report;

/// Solve A·X = B for a symmetric positive definite A
///
/// Matrices are .npy or Matrix Market files.
#[derive(clap::Args)]
pub struct Solve {
    /// The matrix. With --random, this is B
    #[arg(required_unless_present = "random")]
    a: Option<PathBuf>,

    /// The right-hand sides [default: A times a vector of ones]
    #[arg(conflicts_with = "random")]
    b: Option<PathBuf>,

    /// Take a dense N x N matrix for A, the same on every run
    #[arg(long, value_name = "N")]
    random: Option<usize>,

    /// Write the solution here: .npy, .mtx, or - for standard output
    #[arg(short, long, value_name = "X")]
    output: Option<PathBuf>,

    /// Write the lower Cholesky factor here
    #[arg(long, value_name = "L")]
    factor: Option<PathBuf>,

    #[command(flatten)]
    tiles: Tiles,

    /// The type to compute in. mixed factors in f32, refines to an f64 residual, and falls back to f64 where that fails
    #[arg(long, default_value = "f64")]
    precision: Precision,

    /// Solve even if A is singular to working precision. No digit of the solution need be right
    #[arg(long)]
    allow_singular: bool,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Precision {
    F64,
    F32,
    Mixed,
}

type Method<T> =
    fn(Solver, &Runtime, DenseRef<'_, T>, DenseRef<'_, T>) -> Result<Solution<T>, Error>;

/// A system whose files have been opened. Only rank 0 has the outputs.
struct System {
    a: Option<Input>,
    b: Option<Input>,
    x_file: Option<Writer>,
    factor_file: Option<Writer>,
    shapes: ((usize, usize), (usize, usize)),
    checks: CholeskyOptions,
    names: Names,
}

/// What messages call A and B.
struct Names {
    a: String,
    b: String,
}

/// The figures of a solution.
struct Figures {
    n: usize,
    logdet: f64,
    logdet_error: Option<f64>,
    rcond: f64,
    refinement_steps: usize,
    fallback: Option<Fallback>,
    residual: f64,
}

impl Names {
    fn both(&self) -> String {
        if self.a == self.b { self.a.clone() } else { format!("{} and {}", self.a, self.b) }
    }

    fn with_inputs(&self, cause: Error) -> Failure {
        let inputs = match cause {
            Error::Mismatch { .. } => self.b.clone(),
            Error::TooLarge(_)
            | Error::TilesTooSmall { .. }
            | Error::Overflow
            | Error::Underflow { .. } => self.both(),
            _ => self.a.clone(),
        };
        Failure::Job { inputs, cause }
    }

    fn check<T>(&self, residual: f64) -> Result<f64> {
        let beyond = || Failure::OutOfRange { inputs: self.both(), precision: type_name::<T>() };
        Some(residual).filter(|residual| residual.is_finite()).ok_or_else(beyond)
    }
}

impl Solve {
    pub fn run(self) -> Result<()> {
        let files = Files::new()
            .reads(self.a.iter().chain(&self.b))
            .writes(self.output.iter().chain(&self.factor), Writer::KIND);
        self.options.run(files, |rt, outputs| match self.precision {
            Precision::F32 if rt.ranks() > 1 => self.run_distributed::<f32>(rt, outputs),
            _ if rt.ranks() > 1 => self.run_distributed::<f64>(rt, outputs),
            Precision::F64 => self.run_in::<f64>(rt, outputs, Solver::solve),
            Precision::F32 => self.run_in::<f32>(rt, outputs, Solver::solve),
            Precision::Mixed => self.run_in(rt, outputs, Solver::solve_mixed),
        })
    }

    fn a_path(&self) -> Option<&Path> {
        self.a.as_deref().filter(|_| self.random.is_none())
    }

    /// All that can fail quickly comes before any file is read in full.
    fn open(&self, rt: &Runtime) -> Result<System> {
        let b = if self.random.is_some() { &self.a } else { &self.b };
        let open = |path: Option<&Path>| path.map(Input::open).transpose();
        let (a, b) = (open(self.a_path())?, open(b.as_deref())?);
        let n = a.as_ref().map_or(self.random.unwrap_or(0), |a| a.reader.rows());
        let b = b.map(|b| b.with_rows(n));
        let is_vector = b.as_ref().is_none_or(|b| b.reader.is_vector());
        let x_file = matrices::writer(rt, self.output.as_deref(), is_vector)?;
        let factor_file = matrices::writer(rt, self.factor.as_deref(), false)?;

        let a_name = a.as_ref().map_or_else(|| format!("--random {n}"), |a| a.name.clone());
        let names = Names { b: b.as_ref().map_or(&a_name, |b| &b.name).clone(), a: a_name };
        let checks = CholeskyOptions::new().epsilon(a.as_ref().map_or(0.0, |a| a.reader.epsilon()));
        let checks = if self.allow_singular { checks.allow_singular() } else { checks };
        let shapes =
            (a.as_ref().map_or((n, n), Input::shape), b.as_ref().map_or((n, 1), Input::shape));
        Ok(System { a, b, x_file, factor_file, shapes, checks, names })
    }

    fn run_in<T: Real>(&self, rt: &Runtime, outputs: &mut Outputs, solve: Method<T>) -> Result<()> {
        let System { a, b, x_file, factor_file, shapes, checks, names } = self.open(rt)?;
        let (n, a_name, b_name, with_inputs) =
            (shapes.0.0, &names.a, &names.b, |error| names.with_inputs(error));
        let solver =
            Solver::new().tile(self.tiles.size()).checks(checks).keep_factor(factor_file.is_some());
        let planned = solver.plan::<T>(rt, shapes.0, shapes.1).map_err(with_inputs)?;

        let b = b.map(Input::read::<T>).transpose()?;
        b.iter().try_for_each(|b| b.view().check_finite()).map_err(Failure::about(b_name))?;
        let a = match a {
            Some(a) => a.read::<T>()?,
            None => progress::with_task_count(rt, "making A", 0, || random_spd(rt, n, 0))
                .map_err(Failure::about(a_name))?,
        };
        let b = b.map_or_else(|| default_right_hand_side(&a, a_name), Ok)?;

        let began = Instant::now();
        let solution = progress::with_task_count(rt, "solving", planned, || {
            solve(solver, rt, a.view(), b.view())
        });
        let (solution, time) = (solution.map_err(with_inputs)?, began.elapsed());
        let residual = || solver.residual(rt, a.view(), solution.x.view(), b.view());
        let residual =
            progress::with_task_count(rt, "checking", 0, residual).map_err(with_inputs)?;
        let residual = names.check::<T>(residual)?;
        matrices::write(outputs, x_file, &solution.x);
        if let Some(factor) = &solution.factor {
            matrices::write(outputs, factor_file, factor);
        }

        let Solution { logdet, logdet_error, rcond, refinement_steps, fallback, tiling, .. } =
            solution;
        let found =
            Figures { n, logdet, logdet_error, rcond, refinement_steps, fallback, residual };
        self.print::<T>(
            &Report { rt, place: tiling.place, spread: tiling.spread, time },
            tiling,
            found,
        )
    }

    fn print<T>(&self, report: &Report, tiling: Tiling, found: Figures) -> Result<()> {
        let Figures { n, logdet, logdet_error, rcond, refinement_steps, fallback, residual } =
            found;
        let is_mixed = self.precision == Precision::Mixed;
        let precision_used =
            if is_mixed && fallback.is_none() { "mixed" } else { type_name::<T>() };
        if self.options.json {
            return report.print_json(json!({
                "n": n,
                "logdet": logdet,
                "logdet_error": logdet_error,
                "residual": residual,
                "rcond": rcond,
                "tile": tiling.size,
                "precision": precision_used,
                "refinement_steps": refinement_steps,
                "fallback": fallback.map(|why| why.to_string()),
            }));
        }
        let logdet = logdet_error.map_or(logdet.to_string(), |error| {
            let decimals = error.to_string().len().saturating_sub("0.".len());
            format!("{logdet:.*} ± {error}", if error < 1.0 { decimals } else { 0 })
        });
        let mut rows = vec![
            ("n", n.to_string()),
            ("logdet", logdet),
            ("residual", format!("{residual:.2e}")),
            ("rcond", format!("{rcond:.1e}")),
        ];
        if is_mixed {
            rows.extend([
                ("precision", precision_used.into()),
                ("steps", refinement_steps.to_string()),
            ]);
            rows.extend(fallback.map(|why| ("fallback", why.to_string())));
        }
        report.print_table(&rows)
    }
}

fn default_right_hand_side<T: Real>(a: &Dense<T>, name: &str) -> Result<Dense<T>> {
    let mut sums = a.view().row_sums().map_err(Failure::about(name))?;
    if sums.view().check_finite().is_ok() {
        return Ok(sums);
    }
    if a.view().check_finite().is_ok() {
        return Err(Failure::RowSumOverflows(name.into()));
    }
    // The solver will refuse `a`, and name the same value as with any other right-hand side.
    sums.as_mut_slice().fill(T::zeroed());
    Ok(sums)
}
