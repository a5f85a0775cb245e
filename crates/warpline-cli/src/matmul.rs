//! `warpline matmul`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;
use warpline::{Place, Runtime};
use warpline_io::Files;
use warpline_linalg::dealt::{self, Deal};
use warpline_linalg::file::Writer;
use warpline_linalg::{
    Dense, Error, Layout, Matrix, Real, Tiling, check_exact_product, gemm, matmul, plan_matmul,
};

use crate::failure::{Failure, Result};
use crate::matrices::{self, Input};
use crate::options::{Options, Tiles};
use crate::outputs::Outputs;
use crate::progress;
use crate::report::Report;

/// Multiply two matrices: C = A·B
///
/// Matrices are .npy or Matrix Market files.
#[derive(clap::Args)]
pub struct Matmul {
    /// The first factor, m x k
    a: PathBuf,

    /// The second factor, k x n
    b: PathBuf,

    /// Write the product here: .npy, .mtx, or - for standard output
    #[arg(short, long, value_name = "C")]
    output: PathBuf,

    #[command(flatten)]
    tiles: Tiles,

    /// The type to compute in [default: f64, and a product of integers must be exact]
    #[arg(long)]
    precision: Option<Precision>,

    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Precision {
    F64,
    F32,
}

impl Matmul {
    pub fn run(self) -> Result<()> {
        let files = Files::new().reads([&self.a, &self.b]).writes([&self.output], Writer::KIND);
        self.options.run(files, |rt, outputs| match self.precision {
            None | Some(Precision::F64) => self.run_in::<f64>(rt, outputs),
            Some(Precision::F32) => self.run_in::<f32>(rt, outputs),
        })
    }

    fn run_in<T: Real>(&self, rt: &Runtime, outputs: &mut Outputs) -> Result<()> {
        let (a, b) = (Input::open(&self.a)?, Input::open(&self.b)?);
        let c_file = matrices::writer(rt, Some(&self.output), b.reader.is_vector())?;
        if rt.ranks() > 1 {
            return self.run_distributed::<T>(rt, outputs, (a, b), c_file);
        }
        let ((m, k), (_, n), inputs) =
            (a.shape(), b.shape(), &format!("{} times {}", a.name, b.name));
        plan_matmul::<T>(a.shape(), b.shape()).map_err(Failure::about(inputs))?;
        let must_be_exact = self.must_be_exact(&a, &b);
        let (a, b) = (read_finite::<T>(a)?, read_finite::<T>(b)?);
        if must_be_exact {
            let whole = Tiling::new(m.max(n).max(k).max(1), Place::Cpu);
            let check = rt.scope(|scope| {
                check_exact_product(
                    &Matrix::borrow(scope, a.view(), whole)?,
                    &Matrix::borrow(scope, b.view(), whole)?,
                )
            });
            check.map_err(Failure::about(inputs))?;
        }

        let began = Instant::now();
        let tiling = Tiling::for_product::<T>(rt, m, n, k).or_size(self.tiles.size());
        let planned = [m, n, k.saturating_add(tiling.size)]
            .iter()
            .fold(1, |tasks: u64, &len| tasks.saturating_mul(tiling.count(len) as u64));
        let product = progress::with_task_count(rt, "multiplying", planned, || {
            matmul(rt, a.view(), b.view(), Some(tiling))
        });
        let (product, time) = (product.map_err(Failure::about(inputs))?, began.elapsed());
        product.view().check_finite().map_err(|_| Failure::about(inputs)(Error::Overflow))?;
        matrices::write(outputs, c_file, &product);
        self.print(rt, tiling, time, [m, n, k])
    }

    fn run_distributed<T: Real>(
        &self,
        rt: &Runtime,
        outputs: &mut Outputs,
        (a, b): (Input, Input),
        c_file: Option<Writer>,
    ) -> Result<()> {
        let inputs = &format!("{} times {}", a.name, b.name);
        let ((m, k), (_, n), with_inputs) = (a.shape(), b.shape(), &Failure::about(inputs));
        let tiling = dealt::plan_product::<T>(rt, a.shape(), b.shape(), self.tiles.size())
            .map_err(with_inputs)?;
        let read_finite = |input: Input| {
            let name = input.name.clone();
            let matrix = input.read_distributed::<T>(rt, tiling, Deal::Cyclic)?;
            dealt::check_finite(&matrix).map(|()| matrix).map_err(Failure::about(&name))
        };
        let must_be_exact = self.must_be_exact(&a, &b);
        let (a, b) = (read_finite(a)?, read_finite(b)?);
        if must_be_exact {
            check_exact_product(&a, &b).map_err(with_inputs)?;
        }

        let began = Instant::now();
        let c = dealt::zeros(rt, (m, n), Layout::RowMajor, tiling, Deal::Cyclic)
            .map_err(with_inputs)?;
        gemm(T::from_f64(1.0), &a, &b, T::from_f64(0.0), &c).map_err(with_inputs)?;
        dealt::check_finite(&c).map_err(|error| match error {
            Error::NotFinite { .. } => with_inputs(Error::Overflow),
            other => with_inputs(other),
        })?;
        let time = began.elapsed();
        drop((a, b));
        matrices::write_distributed(outputs, c_file, &c, None)?;
        self.print(rt, tiling, time, [m, n, k])
    }

    fn must_be_exact(&self, a: &Input, b: &Input) -> bool {
        self.precision.is_none() && a.reader.holds_integers() && b.reader.holds_integers()
    }

    fn print(
        &self,
        rt: &Runtime,
        tiling: Tiling,
        time: Duration,
        [m, n, k]: [usize; 3],
    ) -> Result<()> {
        let report = Report { rt, place: tiling.place, spread: tiling.spread, time };
        if self.options.json {
            report.print_json(json!({ "m": m, "n": n, "k": k, "tile": tiling.size }))
        } else {
            report.print_table(&[("m", m.to_string()), ("n", n.to_string()), ("k", k.to_string())])
        }
    }
}

fn read_finite<T: Real>(input: Input) -> Result<Dense<T>> {
    let name = input.name.clone();
    let matrix = input.read::<T>()?;
    matrix.view().check_finite().map_err(Failure::about(&name))?;
    Ok(matrix)
}
