//! The flags that `lstsq`, `eigh` and `svd` share.

use warpline::Runtime;

use super::figures::Figures;
use crate::failure::Result;
use crate::matrices::{ElementJob, ElementType};
use crate::options::{Options, Precision};

#[derive(clap::Args)]
pub struct Flags {
    /// The type to compute in, or that of both parts of a complex number
    #[arg(long, default_value = "f64")]
    precision: Precision,

    #[command(flatten)]
    pub options: Options,
}

impl Flags {
    pub fn run_and_report(
        &self,
        rt: &Runtime,
        is_complex: bool,
        job: impl ElementJob<Found = Figures>,
    ) -> Result<()> {
        let is_single = self.precision == Precision::F32;
        let figures = ElementType { is_single, is_complex }.run(rt, job)?;
        if self.options.json { figures.print_json(rt) } else { figures.print_table(rt) }
    }
}

#[derive(clap::Args)]
pub struct Cutoff {
    /// Singular values of at most R times the largest do not count towards the rank [default:
    /// max(m, n) times the machine epsilon of --precision]
    #[arg(long, value_name = "R", value_parser = fraction, allow_hyphen_values = true)]
    pub rcond: Option<f64>,
}

/// From 1 on, no value would count. Such a number is more likely a condition number.
fn fraction(text: &str) -> Result<f64, &'static str> {
    let value = text.parse().ok().filter(|value| (0.0..1.0).contains(value));
    value.ok_or("it must be at least 0 and less than 1, such as 1e-10")
}
