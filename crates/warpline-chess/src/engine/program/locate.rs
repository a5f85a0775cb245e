//! Finding the position at which a program crashed or hung.
//!
//! Its answers to some positions before that one may have been lost in its buffer. So it is run
//! again on the first few unanswered ones: twice as many each time, and then by bisection.

use std::time::Duration;

use super::session::LineResult;
use super::{Program, ProgramFault};
use crate::Position;

/// No output buffer holds more answers than this.
const MAX_UNANSWERED: usize = 1 << 13;

impl Program {
    /// The index among `unanswered`, if the failure comes again.
    pub(super) fn locate(&self, cause: &ProgramFault, unanswered: &[Position]) -> Option<usize> {
        match cause {
            ProgramFault::BadOutput { .. } => return Some(0),
            ProgramFault::Failed(_) | ProgramFault::Hung(_) => {}
            _ => return None,
        }
        // Only how the program ends matters here, so its answers are ignored.
        let fails = |positions: &[Position], timeout| {
            let result = self.run_session(positions, timeout, &mut |_, _| Ok(LineResult::Nothing));
            result.is_err_and(|error| !matches!(error.cause, ProgramFault::Quit))
        };
        let began = std::time::Instant::now();
        if fails(&[], self.timeout) {
            return None;
        }
        let timeout = self.timeout.min(4 * began.elapsed() + Duration::from_secs(1));
        let unanswered = &unanswered[..unanswered.len().min(MAX_UNANSWERED)];
        let mut suspects = 0..unanswered.len().min(1);
        while !fails(&unanswered[suspects.clone()], timeout) {
            suspects = suspects.end..unanswered.len().min(2 * suspects.end);
            if suspects.is_empty() {
                return None;
            }
        }
        let mut is_proven = true;
        while suspects.len() > 1 {
            let middle = suspects.start + suspects.len() / 2;
            is_proven = fails(&unanswered[suspects.start..middle], timeout);
            suspects = if is_proven { suspects.start..middle } else { middle..suspects.end };
        }
        (is_proven || fails(&unanswered[suspects.clone()], timeout)).then_some(suspects.start)
    }
}
