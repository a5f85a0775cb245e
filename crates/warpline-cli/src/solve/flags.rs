//! The flags that `solve` and `inv` share.

use std::path::{Path, PathBuf};

use warpline_linalg::{self as linalg, CholeskyOptions, Solver};

use crate::failure::{Failure, Result};
use crate::matrices::Origin;
use crate::options::Tiles;

#[derive(clap::Args)]
pub struct Flags {
    /// What A is, which decides the method
    #[arg(long, default_value = "auto")]
    pub assume: Assume,

    /// Go on even if A is singular to working precision. No digit of the result need be right
    #[arg(long)]
    pub allow_singular: bool,

    /// Write the lower Cholesky factor here. This implies --assume pos
    #[arg(long, value_name = "L")]
    pub factor: Option<PathBuf>,

    /// Take a dense, positive definite N x N matrix for A, the same on every run
    #[arg(long, value_name = "N")]
    random: Option<usize>,

    #[command(flatten)]
    pub tiles: Tiles,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Assume {
    /// Cholesky if A proves symmetric or Hermitian and positive definite, and LU otherwise
    Auto,
    /// Cholesky, which refuses any other matrix
    Pos,
    /// LU with partial pivoting
    #[value(alias = "gen")]
    General,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Precision {
    F64,
    F32,
    Mixed,
}

impl Flags {
    pub fn check(&self) -> Result<()> {
        if self.factor.is_some() && self.assume == Assume::General {
            let cause = "this writes a Cholesky factor, but --assume general means LU".into();
            return Err(Failure::Flag { flag: "--factor", cause });
        }
        Ok(())
    }

    pub fn is_random(&self) -> bool {
        self.random.is_some()
    }

    /// That of A, given the first file of the command line.
    pub fn origin<'a>(&self, first: Option<&'a Path>) -> Origin<'a> {
        let origin = self.random.map(Origin::Random).or(first.map(Origin::File));
        origin.expect("the parser asks for one of them")
    }

    /// `epsilon` is that of the type in which A is stored.
    pub fn solver(&self, epsilon: f64) -> Solver {
        let checks = CholeskyOptions::new().epsilon(epsilon);
        let assume = match self.assume {
            Assume::Auto => linalg::Assume::Auto,
            Assume::Pos => linalg::Assume::PositiveDefinite,
            Assume::General => linalg::Assume::General,
        };
        Solver::new()
            .tile(self.tiles.size())
            .assume(assume)
            .checks(if self.allow_singular { checks.allow_singular() } else { checks })
            .keep_factor(self.factor.is_some())
    }
}
