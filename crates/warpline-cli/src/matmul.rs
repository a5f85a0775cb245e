//! `warpline matmul`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::json;
use warpline::Runtime;
use warpline_io::Files;
use warpline_linalg::file::Writer;
use warpline_linalg::{Error, Tiling};

use crate::failure::{Failure, Result};
use crate::matrices::{self, Element, ElementType, Input, Job, Output, Storage};
use crate::options::{Options, Precision, Tiles};
use crate::outputs::Outputs;
use crate::report::Report;

/// Multiply two matrices: C = A·B
///
/// Matrices are real or complex, in .npy files, Matrix Market files, or text such as CSV.
#[derive(clap::Args)]
pub struct Matmul {
    /// The first factor, m x k
    a: PathBuf,

    /// The second factor, k x n
    b: PathBuf,

    /// Write the product here: .npy, .mtx, .csv, .tsv, .txt, or - for standard output
    #[arg(short, long, value_name = "C")]
    output: PathBuf,

    #[command(flatten)]
    tiles: Tiles,

    /// The type to compute in, or that of both parts of a complex number [default: f64, and a product of
    /// integers must be exact]
    #[arg(long)]
    precision: Option<Precision>,

    #[command(flatten)]
    options: Options,
}

impl Matmul {
    pub fn run(self) -> Result<()> {
        let files = Files::new().reads([&self.a, &self.b]).writes([&self.output], Writer::KIND);
        self.options.run(files, |rt, outputs| self.multiply(rt, outputs))
    }

    fn multiply(&self, rt: &Runtime, outputs: &mut Outputs) -> Result<()> {
        let a = Input::open(&self.a)?;
        let b = Input::open(&self.b)?.expect_rows(a.reader.cols());
        let ((m, k), (_, n)) = (a.shape(), b.shape());
        let element = ElementType {
            is_single: self.precision == Some(Precision::F32),
            is_complex: a.reader.is_complex() || b.reader.is_complex(),
        };
        let are_integers = a.reader.holds_integers() && b.reader.holds_integers();
        let product = Product {
            inputs: format!("{} times {}", a.name, b.name),
            output: Output::create(rt, &self.output, b.reader.is_vector())?,
            must_be_exact: self.precision.is_none() && are_integers,
            tile: self.tiles.size(),
            a,
            b,
            outputs,
        };
        let (tiling, time) = matrices::run(rt, element, product)?;

        let report = Report { rt, place: tiling.place, spread: tiling.spread, time };
        if self.options.json {
            report.print_json(json!({ "m": m, "n": n, "k": k, "tile": tiling.size }))
        } else {
            report.print_table(&[("m", m.to_string()), ("n", n.to_string()), ("k", k.to_string())])
        }
    }
}

/// A product whose files have been opened.
struct Product<'a> {
    a: Input,
    b: Input,
    /// What messages call the two.
    inputs: String,
    output: Output,
    must_be_exact: bool,
    tile: Option<usize>,
    outputs: &'a mut Outputs,
}

impl Job for Product<'_> {
    type Found = (Tiling, Duration);

    fn run<T: Element, S: Storage<T>>(self, rt: &Runtime) -> Result<Self::Found> {
        let (shapes, about) = ([self.a.shape(), self.b.shape()], &Failure::about(&self.inputs));
        let storage = S::for_product(rt, shapes, self.tile).map_err(about)?;
        let (a, b) = (storage.read_finite(self.a)?, storage.read_finite(self.b)?);
        if self.must_be_exact {
            storage.check_exact_product(&a, &b).map_err(about)?;
        }

        let (began, [(m, k), (_, n)]) = (Instant::now(), shapes);
        let tiling = storage.product_tiling(m, n, k);
        let (c, time) = (storage.multiply(&a, &b, tiling).map_err(about)?, began.elapsed());
        drop((a, b));
        storage.check_finite(&c).map_err(|error| match error {
            Error::NotFinite { .. } => about(Error::Overflow),
            other => about(other),
        })?;
        storage.write(self.outputs, self.output, &c, None)?;
        Ok((tiling, time))
    }
}
