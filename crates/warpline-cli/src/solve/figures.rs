//! The report of a solve.

use std::time::Duration;

use serde_json::json;
use warpline::Runtime;
use warpline_linalg::{Fallback, Method, Scalar, Solution, Tiling, c64};

use crate::failure::Result;
use crate::report::Report;

pub struct Figures {
    method: Method,
    sign: c64,
    logdet: f64,
    logdet_error: Option<f64>,
    residual: f64,
    rcond: f64,
    /// That of the real and imaginary parts of the solution.
    precision: &'static str,
    refinement_steps: usize,
    fallback: Option<Fallback>,
    tiling: Tiling,
    time: Duration,
}

/// What the report says about the system, whatever its solution.
#[derive(Clone, Copy)]
pub struct Subject {
    pub n: usize,
    /// Whether A is. A real one has a real sign, also beside a complex B.
    pub is_complex: bool,
    /// Whether mixed precision was asked for.
    pub is_mixed: bool,
}

impl Figures {
    pub fn new<T: Scalar, M>(solution: &Solution<T, M>, residual: f64, time: Duration) -> Self {
        Self {
            method: solution.method,
            // The sum has no negative zero.
            sign: solution.sign.to_c64() + c64::ZERO,
            logdet: solution.logdet,
            logdet_error: solution.logdet_error,
            residual,
            rcond: solution.rcond,
            precision: T::Real::NAME,
            refinement_steps: solution.refinement_steps,
            fallback: solution.fallback,
            tiling: solution.tiling,
            time,
        }
    }

    pub fn print_json(&self, rt: &Runtime, subject: Subject) -> Result<()> {
        let c64 { re, im } = self.sign;
        self.report(rt).print_json(json!({
            "n": subject.n,
            "method": self.method.to_string(),
            "sign": if subject.is_complex { json!([re, im]) } else { json!(re.signum()) },
            "logdet": self.logdet,
            "logdet_error": self.logdet_error,
            "residual": self.residual,
            "rcond": self.rcond,
            "tile": self.tiling.size,
            "precision": self.precision_used(subject),
            "refinement_steps": self.refinement_steps,
            "fallback": self.fallback.map(|why| why.to_string()),
        }))
    }

    pub fn print_table(&self, rt: &Runtime, subject: Subject) -> Result<()> {
        let (c64 { re, im }, logdet) = (self.sign, self.logdet);
        let sign = match self.accurate_decimals() {
            _ if !subject.is_complex => re.signum().to_string(),
            Some(decimals) => format!("{re:.decimals$}{im:+.decimals$}j"),
            None => format!("{re}{im:+}j"),
        };
        let logdet = match self.logdet_error.zip(self.accurate_decimals()) {
            Some((error, decimals)) => format!("{logdet:.decimals$} ± {error}"),
            None => logdet.to_string(),
        };
        let mut rows = vec![
            ("n", subject.n.to_string()),
            ("method", self.method.to_string()),
            ("sign", sign),
            ("logdet", logdet),
            ("residual", format!("{:.2e}", self.residual)),
            ("rcond", format!("{:.1e}", self.rcond)),
        ];
        if subject.is_mixed {
            rows.push(("precision", self.precision_used(subject).into()));
            rows.push(("steps", self.refinement_steps.to_string()));
            rows.extend(self.fallback.map(|why| ("fallback", why.to_string())));
        }
        self.report(rt).print_table(&rows)
    }

    /// Those of the determinant, if its error is more than rounding.
    fn accurate_decimals(&self) -> Option<usize> {
        self.logdet_error.map(|error| (-error.log10()).round().max(0.0) as usize)
    }

    fn precision_used(&self, subject: Subject) -> &'static str {
        if subject.is_mixed && self.fallback.is_none() { "mixed" } else { self.precision }
    }

    fn report<'a>(&self, rt: &'a Runtime) -> Report<'a> {
        Report { rt, place: self.tiling.place, spread: self.tiling.spread, time: self.time }
    }
}
