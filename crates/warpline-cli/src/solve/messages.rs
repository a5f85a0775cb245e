//! How to go on from a failure of the solver.

use warpline_linalg::Error;

use super::flags::{Assume, Flags};
use crate::failure::Failure;
use crate::matrices::Names;

pub struct Messages<'a> {
    pub names: Names,
    pub flags: &'a Flags,
}

impl Messages<'_> {
    pub fn failure(&self, cause: Error) -> Failure {
        Failure::Solve { inputs: self.names.at_fault(&cause), hint: self.hint(&cause), cause }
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
