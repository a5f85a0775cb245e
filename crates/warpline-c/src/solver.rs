//! The dense solver.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use warpline::{Memory, Runtime};
use warpline_assume::*;
use warpline_linalg::{
    Assume, CholeskyOptions, Dense, DenseRef, Error, Layout, Method, Scalar, Solution, Solver, c32,
    c64,
};

use crate::argument::warpline_type::*;
use crate::argument::{Choice, array, choice, warpline_type};
use crate::runtime::{RUNTIMES, warpline_runtime};
use crate::status::warpline_status::{
    WARPLINE_BAD_VALUES, WARPLINE_INVALID, WARPLINE_OUT_OF_MEMORY, WARPLINE_SINGULAR,
};
use crate::status::{Failure, Result, guard, warpline_status};

/// A matrix in host memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct warpline_matrix {
    pub data: *mut c_void,
    pub rows: usize,
    pub cols: usize,
    pub row_major: bool,
    /// BLAS's leading dimension, or 0 if there are no gaps.
    pub pitch: usize,
}

#[repr(C)]
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "C makes the values")]
pub enum warpline_assume {
    /// Cholesky for a matrix that proves Hermitian and positive definite, and LU for any other.
    WARPLINE_ASSUME_NOTHING = 0,
    /// Cholesky, which refuses any other matrix.
    WARPLINE_ASSUME_POSITIVE_DEFINITE,
    /// LU, whatever the matrix.
    WARPLINE_ASSUME_GENERAL,
}
choice!(warpline_assume: WARPLINE_ASSUME_NOTHING..=WARPLINE_ASSUME_GENERAL);

/// Zero is the default of each field.
#[repr(C)]
pub struct warpline_solve_options {
    pub assume: MaybeUninit<warpline_assume>,
    /// Solves even if the matrix is singular to working precision. No digit need be right then.
    pub allow_singular: bool,
    /// For `warpline_solve` in double precision: factors in single precision, and refines to full accuracy.
    pub mixed_precision: bool,
}

/// What the solver found out about the matrix.
#[repr(C)]
pub struct warpline_solve_report {
    /// Whether it was factored by Cholesky, and not by LU.
    pub is_cholesky: bool,
    /// An estimate of the reciprocal of its condition number.
    pub rcond: f64,
    /// The natural logarithm of its determinant's magnitude.
    pub logdet: f64,
    /// The determinant divided by its magnitude: the real part and the imaginary part.
    pub sign: [f64; 2],
    /// An estimate of the error of `logdet` where that is more than rounding, as in mixed precision. Otherwise 0.
    pub logdet_error: f64,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Runtime(error) => return error.into(),
            Error::NotSquare { .. } | Error::Mismatch { .. } => WARPLINE_INVALID,
            Error::TooLarge(_) => WARPLINE_OUT_OF_MEMORY,
            Error::Singular { .. } => WARPLINE_SINGULAR,
            _ => WARPLINE_BAD_VALUES,
        };
        Self::new(status, error)
    }
}

impl warpline_matrix {
    /// Row-major memory is that of the transpose.
    fn memory<T>(self) -> Memory {
        let (rows, cols) =
            if self.row_major { (self.cols, self.rows) } else { (self.rows, self.cols) };
        let pitch = if self.pitch == 0 { rows } else { self.pitch };
        Memory { first: self.data.cast(), element_size: size_of::<T>(), rows, cols, pitch }
    }

    /// # Safety
    ///
    /// The crate's contract.
    unsafe fn view<'a, T: Scalar>(self, what: &str) -> Result<DenseRef<'a, T>> {
        let refuse = |why: &dyn std::fmt::Display| Failure::invalid(format!("{what}: {why}"));
        let memory @ Memory { rows, cols, pitch, .. } = self.memory::<T>();
        memory.check().map_err(|error| refuse(&error))?;
        let span = if rows == 0 || cols == 0 { 0 } else { (cols - 1) * pitch + rows };
        // SAFETY: the crate's contract.
        let values = unsafe { array(self.data.cast(), span, what) }?;
        let layout = if self.row_major { Layout::RowMajor } else { Layout::ColumnMajor };
        DenseRef::pitched(values, self.rows, self.cols, layout, pitch)
            .map_err(|error| refuse(&error))
    }

    /// # Safety
    ///
    /// The crate's contract. It [can be viewed](Self::view), and has the shape of `from`.
    unsafe fn fill<T: Scalar>(self, from: &Dense<T>) {
        let Memory { first, rows, cols, pitch, .. } = self.memory::<T>();
        for (line, at) in (0..cols).flat_map(|line| (0..rows).map(move |at| (line, at))) {
            let value = from[if self.row_major { (line, at) } else { (at, line) }];
            // SAFETY: the caller's promise.
            unsafe { first.cast::<T>().add(line * pitch + at).write(value) };
        }
    }
}

type Solve<T> =
    fn(Solver, &Runtime, DenseRef<'_, T>, DenseRef<'_, T>) -> Result<Solution<T>, Error>;

/// The arguments of a solve, or without a `b` of an inverse.
struct System {
    a: warpline_matrix,
    b: Option<warpline_matrix>,
    x: warpline_matrix,
    options: *const warpline_solve_options,
    report: *mut warpline_solve_report,
}

impl System {
    /// # Safety
    ///
    /// The crate's contract.
    unsafe fn run(self, runtime: warpline_runtime, of: MaybeUninit<warpline_type>) -> Result {
        let (rt, mut solver) = (RUNTIMES.get(runtime.id)?, Solver::new());
        // SAFETY: the crate's contract.
        let options = unsafe { self.options.as_ref() };
        if let Some(options) = options {
            let checks = CholeskyOptions::new();
            solver = solver.checks(if options.allow_singular {
                checks.allow_singular()
            } else {
                checks
            });
            solver = solver.assume(match warpline_assume::of(options.assume)? {
                WARPLINE_ASSUME_NOTHING => Assume::Auto,
                WARPLINE_ASSUME_POSITIVE_DEFINITE => Assume::PositiveDefinite,
                WARPLINE_ASSUME_GENERAL => Assume::General,
            });
        }
        let is_mixed = options.is_some_and(|options| options.mixed_precision);
        // SAFETY: the crate's contract.
        unsafe {
            match (warpline_type::of(of)?, is_mixed) {
                (WARPLINE_F32, false) => self.run_as::<f32>(&rt, solver, Solver::solve),
                (WARPLINE_F64, false) => self.run_as::<f64>(&rt, solver, Solver::solve),
                (WARPLINE_COMPLEX_F32, false) => self.run_as::<c32>(&rt, solver, Solver::solve),
                (WARPLINE_COMPLEX_F64, false) => self.run_as::<c64>(&rt, solver, Solver::solve),
                (WARPLINE_F64, true) if self.b.is_some() => {
                    self.run_as::<f64>(&rt, solver, Solver::solve_mixed)
                }
                (WARPLINE_COMPLEX_F64, true) if self.b.is_some() => {
                    self.run_as::<c64>(&rt, solver, Solver::solve_mixed)
                }
                (_, true) => {
                    Err(Failure::invalid("mixed precision is for solves in double precision"))
                }
                (_, false) => Err(Failure::invalid("the solver takes no integers")),
            }
        }
    }

    /// # Safety
    ///
    /// The crate's contract.
    unsafe fn run_as<T: Scalar>(self, rt: &Runtime, solver: Solver, solve: Solve<T>) -> Result {
        let (like, x) = (self.b.unwrap_or(self.a), self.x);
        if (x.rows, x.cols) != (like.rows, like.cols) {
            let [given, needed] = [x, like].map(|it| format!("{} x {}", it.rows, it.cols));
            return Err(Failure::invalid(format!("the result is {given}, and must be {needed}")));
        }
        // SAFETY: the crate's contract. The views are gone before the result is written.
        let solution = unsafe {
            x.view::<T>("the result")?;
            let a = self.a.view("the matrix")?;
            match self.b {
                Some(b) => solve(solver, rt, a, b.view("the right-hand side")?),
                None => solver.inverse(rt, a),
            }
        }?;
        let (Solution { method, rcond, logdet, logdet_error, .. }, sign) =
            (&solution, solution.sign.to_c64());
        let report = warpline_solve_report {
            is_cholesky: *method == Method::Cholesky,
            rcond: *rcond,
            logdet: *logdet,
            sign: [sign.re, sign.im],
            logdet_error: logdet_error.unwrap_or(0.0),
        };
        // SAFETY: the crate's contract, and the checks above.
        unsafe {
            x.fill(&solution.x);
            if !self.report.is_null() {
                self.report.write(report);
            }
        }
        Ok(())
    }
}

/// Solves `a x = b` for a square `a`, on the runtime's devices or cores. `x` is written only if the solve
/// succeeds, and may be `b`. `options` and `report` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_solve(
    runtime: warpline_runtime,
    number: MaybeUninit<warpline_type>,
    a: warpline_matrix,
    b: warpline_matrix,
    x: warpline_matrix,
    options: *const warpline_solve_options,
    report: *mut warpline_solve_report,
) -> warpline_status {
    // SAFETY: the crate's contract.
    guard(|| unsafe { System { a, b: Some(b), x, options, report }.run(runtime, number) })
}

/// The same for the inverse of `a`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_invert(
    runtime: warpline_runtime,
    number: MaybeUninit<warpline_type>,
    a: warpline_matrix,
    inverse: warpline_matrix,
    options: *const warpline_solve_options,
    report: *mut warpline_solve_report,
) -> warpline_status {
    // SAFETY: the crate's contract.
    guard(|| unsafe { System { a, b: None, x: inverse, options, report }.run(runtime, number) })
}
