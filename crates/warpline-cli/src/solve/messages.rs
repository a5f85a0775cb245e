//! Which file a failure of the solver is about, and how to go on from it.

use warpline_linalg::Error;

use super::flags::{Assume, Flags};
use crate::failure::Failure;

pub struct Messages<'a> {
    /// What they call A and B.
    pub a: String,
    pub b: String,
    pub flags: &'a Flags,
}

impl Messages<'_> {
    pub fn failure(&self, cause: Error) -> Failure {
        let inputs = match cause {
            Error::Mismatch { .. } => self.b.clone(),
            Error::TooLarge(_)
            | Error::TilesTooSmall { .. }
            | Error::Overflow
            | Error::Underflow { .. } => self.both(),
            _ => self.a.clone(),
        };
        Failure::Solve { inputs, hint: self.hint(&cause), cause }
    }

    pub fn out_of_range(&self, precision: &'static str) -> Failure {
        Failure::OutOfRange { inputs: self.both(), precision }
    }

    fn both(&self) -> String {
        if self.a == self.b { self.a.clone() } else { format!("{} and {}", self.a, self.b) }
    }

    fn hint(&self, cause: &Error) -> &'static str {
        let Flags { assume, allow_singular, factor, .. } = self.flags;
        match cause {
            // Nothing gets past a pivot of zero.
            Error::Singular { rcond, .. } if *rcond > 0.0 && !allow_singular => {
                " (--allow-singular solves it regardless)"
            }
            Error::NotSymmetric { .. }
            | Error::NotHermitian { .. }
            | Error::NotPositiveDefinite { .. }
            | Error::Asymmetry { .. } => match (factor.is_some(), *assume == Assume::Pos) {
                (true, true) => " (without --factor and --assume pos, LU is used)",
                (true, false) => " (without --factor, LU is used)",
                (false, true) => " (without --assume pos, LU is used)",
                (false, false) => "",
            },
            _ => "",
        }
    }
}
