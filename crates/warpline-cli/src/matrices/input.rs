//! Matrices whose shapes are known, and whose values have not been read.

use std::path::Path;

use warpline_linalg::file::{Error, Reader};

use super::Shape;
use crate::failure::name;

/// A file whose header has been read.
pub struct Input {
    pub name: String,
    pub reader: Reader,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { name: name(path), reader: Reader::open(path)? })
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
            Self::File(path) => {
                let input = Input::open(path)?;
                let cols = input.reader.cols();
                input.expect_rows(cols).into()
            }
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
