//! `warpline solve` and `warpline inv`, which is a solve for the identity.

mod figures;
mod flags;
mod messages;
mod system;

use std::path::PathBuf;

use self::flags::{Flags, Precision};
use self::system::{Request, RightHandSide};
use crate::failure::Result;
use crate::options::{self, Options};

/// Solve A·X = B for a square A, by Cholesky or LU
///
/// Matrices are real or complex, in .npy files, Matrix Market files, or text such as CSV.
#[derive(clap::Args)]
pub struct Solve {
    /// The matrix. With --random, this is B
    #[arg(required_unless_present = "random")]
    a: Option<PathBuf>,

    /// The right-hand sides [default: A times a vector of ones]
    #[arg(conflicts_with = "random")]
    b: Option<PathBuf>,

    /// Write the solution here: .npy, .mtx, .csv, .tsv, .txt, or - for standard output
    #[arg(short, long, value_name = "X")]
    output: Option<PathBuf>,

    /// The type to compute in, or that of both parts of a complex number. mixed factors in f32, refines to an
    /// f64 residual, and falls back to f64 where that fails
    #[arg(long, default_value = "f64")]
    precision: Precision,

    #[command(flatten)]
    flags: Flags,

    #[command(flatten)]
    options: Options,
}

impl Solve {
    pub fn run(self) -> Result<()> {
        let b = if self.flags.is_random() { &self.a } else { &self.b };
        let request = Request {
            a: self.flags.origin(self.a.as_deref()),
            b: b.as_deref().map_or(RightHandSide::RowSums, RightHandSide::File),
            output: self.output.as_deref(),
            precision: self.precision,
            flags: &self.flags,
        };
        request.run(&self.options)
    }
}

/// Invert a square matrix, by Cholesky or LU
///
/// Matrices are real or complex, in .npy files, Matrix Market files, or text such as CSV.
#[derive(clap::Args)]
pub struct Inv {
    /// The matrix
    #[arg(required_unless_present = "random", conflicts_with = "random")]
    a: Option<PathBuf>,

    /// Write the inverse here: .npy, .mtx, .csv, .tsv, .txt, or - for standard output
    #[arg(short, long, value_name = "X")]
    output: PathBuf,

    /// The type to compute in, or that of both parts of a complex number
    #[arg(long, default_value = "f64")]
    precision: options::Precision,

    #[command(flatten)]
    flags: Flags,

    #[command(flatten)]
    options: Options,
}

impl Inv {
    pub fn run(self) -> Result<()> {
        let request = Request {
            a: self.flags.origin(self.a.as_deref()),
            b: RightHandSide::Identity,
            output: Some(&self.output),
            precision: match self.precision {
                options::Precision::F64 => Precision::F64,
                options::Precision::F32 => Precision::F32,
            },
            flags: &self.flags,
        };
        request.run(&self.options)
    }
}
