//! Which file of a system A·X = B a failure is about.

use warpline_linalg::Error;

use crate::failure::Failure;

/// What messages call A and B.
pub struct Names {
    pub a: String,
    pub b: String,
}

impl Names {
    /// For a system whose B is known to be finite.
    pub fn at_fault(&self, cause: &Error) -> String {
        match cause {
            Error::Mismatch { .. } => self.b.clone(),
            Error::TooLarge(_)
            | Error::TilesTooSmall { .. }
            | Error::Overflow
            | Error::Underflow { .. } => self.both(),
            _ => self.a.clone(),
        }
    }

    pub fn out_of_range(&self, precision: &'static str) -> Failure {
        Failure::OutOfRange { inputs: self.both(), precision }
    }

    fn both(&self) -> String {
        if self.a == self.b { self.a.clone() } else { format!("{} and {}", self.a, self.b) }
    }
}
