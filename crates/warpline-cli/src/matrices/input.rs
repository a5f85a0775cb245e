//! Matrices whose shapes are known, and whose values have not been read.

use std::path::Path;

use warpline_linalg::file::{Error, Reader};
use warpline_linalg::{Dense, Scalar};

use super::Shape;
use crate::failure::name;
use crate::progress::Bar;

/// A file whose header has been read.
pub struct Input {
    pub name: String,
    pub reader: Reader,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { name: name(path), reader: Reader::open(path)? })
    }

    /// For a matrix that should be square.
    pub fn open_square(path: &Path) -> Result<Self, Error> {
        let input = Self::open(path)?;
        let cols = input.reader.cols();
        Ok(input.expect_rows(cols))
    }

    /// In delimited text, the rows that are needed tell a header of `0,1,2` from values.
    pub fn expect_rows(self, rows: usize) -> Self {
        Self { reader: self.reader.expect_rows(rows), ..self }
    }

    /// For right-hand sides of `n` rows. One row of `n` values can only mean a vector.
    pub fn into_right_hand_side(self, n: usize) -> Self {
        let input = self.expect_rows(n);
        if input.reader.rows() == n || input.reader.cols() != n {
            return input;
        }
        let input = input.expect_rows(1);
        Self { reader: input.reader.row_as_vector(), ..input }
    }

    pub fn shape(&self) -> Shape {
        (self.reader.rows(), self.reader.cols())
    }

    /// Reads all of it into host memory.
    pub fn read<T: Scalar>(self) -> Result<Dense<T>, Error> {
        let mut bar = Bar::new(format!("reading {}", self.name));
        self.reader.read(|done, total| bar.set(done, total))
    }
}

/// Where the matrix of a system comes from. Ranks load it more than once.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    File(&'a Path),
    /// The test matrix of this order.
    Random(usize),
}

impl Origin<'_> {
    pub fn open(self) -> Result<Source, Error> {
        Ok(match self {
            Self::File(path) => Input::open_square(path)?.into(),
            Self::Random(n) => Source::Random(n),
        })
    }
}

/// A matrix that can be loaded once.
pub enum Source {
    File(Box<Input>),
    Random(usize),
}

impl Source {
    pub fn name(&self) -> String {
        match self {
            Self::File(input) => input.name.clone(),
            Self::Random(n) => format!("--random {n}"),
        }
    }

    pub fn shape(&self) -> Shape {
        match self {
            Self::File(input) => input.shape(),
            &Self::Random(n) => (n, n),
        }
    }

    pub fn reader(&self) -> Option<&Reader> {
        match self {
            Self::File(input) => Some(&input.reader),
            Self::Random(_) => None,
        }
    }
}

impl From<Input> for Source {
    fn from(input: Input) -> Self {
        Self::File(Box::new(input))
    }
}
