//! A least-squares problem, from its open files to that of its solution.

use std::time::Instant;

use warpline::Runtime;
use warpline_linalg::{Real, Scalar, lstsq, plan_lstsq};

use super::figures::Figures;
use crate::failure::{Failure, Result};
use crate::matrices::{Element, ElementJob, Input, Names, Output};
use crate::outputs::Outputs;
use crate::progress;

pub struct Problem<'a> {
    pub a: Input,
    pub b: Input,
    pub rcond: Option<f64>,
    pub output: Output,
    pub outputs: &'a mut Outputs,
}

impl ElementJob for Problem<'_> {
    type Found = Figures;

    fn run<T: Element>(self, rt: &Runtime) -> Result<Figures> {
        let names = Names { a: self.a.name.clone(), b: self.b.name.clone() };
        let failure = |cause| Failure::Job { inputs: names.at_fault(&cause), cause };
        plan_lstsq::<T>(self.a.shape(), self.b.shape()).map_err(failure)?;
        let b = self.b.read::<T>()?;
        b.view().check_finite().map_err(Failure::about(&names.b))?;
        let a = self.a.read()?;

        let (began, solve) = (Instant::now(), || lstsq(rt, a.view(), b.view(), self.rcond));
        let solution = progress::with_task_count(rt, "solving", 0, solve).map_err(failure)?;
        let time = began.elapsed();
        let residual = solution.residuals.iter().map(|it| it.to_f64()).fold(0.0, f64::hypot);
        if !residual.is_finite() {
            return Err(names.out_of_range(T::Real::NAME));
        }

        self.output.write(self.outputs, solution.x.view());
        let counts =
            vec![("m", a.rows()), ("n", a.cols()), ("k", b.cols()), ("rank", solution.rank)];
        let mut figures = Figures::new(counts, &solution.singular_values, time);
        figures.residual = Some(residual);
        Ok(figures)
    }
}
