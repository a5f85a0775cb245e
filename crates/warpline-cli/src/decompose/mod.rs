//! `warpline lstsq`, `eigh` and `svd`. Under `mpirun`, rank 0 runs them alone.

mod figures;
mod flags;
mod least_squares;
mod spectrum;

use std::path::PathBuf;

use warpline_io::Files;
use warpline_linalg::file::Writer;

use self::flags::{Cutoff, Flags};
use self::least_squares::Problem;
use self::spectrum::{Kind, Request};
use crate::failure::Result;
use crate::matrices::{Input, Output};

/// Solve A·X ≈ B by least squares, for an A of any shape and rank
///
/// If there are many solutions, X is the one of least norm. Matrices are real or complex, in .npy
/// files, Matrix Market files, or text such as CSV.
#[derive(clap::Args)]
pub struct Lstsq {
    /// The matrix, m x n
    a: PathBuf,

    /// The right-hand sides, m x k, or a vector of m values
    b: PathBuf,

    /// Write the solution here: .npy, .mtx, .csv, .tsv, .txt, or - for standard output
    #[arg(short, long, value_name = "X")]
    output: PathBuf,

    #[command(flatten)]
    cutoff: Cutoff,

    #[command(flatten)]
    flags: Flags,
}

impl Lstsq {
    pub fn run(self) -> Result<()> {
        let files = Files::new().reads([&self.a, &self.b]).writes([&self.output], Writer::KIND);
        self.flags.options.run(files, |rt, outputs| {
            let a = Input::open(&self.a)?;
            let b = Input::open(&self.b)?.into_right_hand_side(a.reader.rows());
            let is_complex = a.reader.is_complex() || b.reader.is_complex();
            let output = Output::create(rt, &self.output, b.reader.is_vector())?;
            let problem = Problem { a, b, rcond: self.cutoff.rcond, output, outputs };
            self.flags.run_and_report(rt, is_complex, problem)
        })
    }
}

/// Find the eigenvalues and eigenvectors of a symmetric or Hermitian matrix
///
/// The report shows the smallest and the largest eigenvalues. Matrices are real or complex, in .npy
/// files, Matrix Market files, or text such as CSV.
#[derive(clap::Args)]
pub struct Eigh {
    /// The matrix, with both of its triangles
    a: PathBuf,

    /// Write the eigenvalues here, ascending: .npy, .mtx, .csv, .tsv, .txt, or - for standard output
    #[arg(short, long, value_name = "W")]
    output: Option<PathBuf>,

    /// Write the eigenvectors here, as columns in the order of the values
    #[arg(long, value_name = "V")]
    vectors: Option<PathBuf>,

    #[command(flatten)]
    flags: Flags,
}

impl Eigh {
    pub fn run(self) -> Result<()> {
        let Self { a, output, vectors, flags } = self;
        Request { kind: Kind::Eigh, a, values: output, vectors: vec![vectors] }.run(&flags)
    }
}

/// Find the singular values and the rank of a matrix, and its thin SVD: A = U·diag(S)·VT
///
/// The report shows the smallest and the largest singular values. Matrices are real or complex, in
/// .npy files, Matrix Market files, or text such as CSV.
#[derive(clap::Args)]
pub struct Svd {
    /// The matrix, m x n
    a: PathBuf,

    /// Write the min(m, n) singular values here, descending: .npy, .mtx, .csv, .tsv, .txt, or - for
    /// standard output
    #[arg(short, long, value_name = "S")]
    output: Option<PathBuf>,

    /// Write the left singular vectors here, as columns
    #[arg(long)]
    u: Option<PathBuf>,

    /// Write the right singular vectors here, as rows: the conjugate transpose of V
    #[arg(long)]
    vt: Option<PathBuf>,

    #[command(flatten)]
    cutoff: Cutoff,

    #[command(flatten)]
    flags: Flags,
}

impl Svd {
    pub fn run(self) -> Result<()> {
        let Self { a, output, u, vt, cutoff: Cutoff { rcond }, flags } = self;
        Request { kind: Kind::Svd { rcond }, a, values: output, vectors: vec![u, vt] }.run(&flags)
    }
}
