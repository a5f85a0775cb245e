//! One run of a program: it gets FENs, and a listener gets its lines.

use std::time::Duration;

use super::process::Process;
use super::timer::Timer;
use super::{Program, ProgramFault};
use crate::engine::terms::Block;
use crate::read::lines;
use crate::{Position, TermsFlaw};

/// What a listener made of a line.
pub enum LineResult {
    Nothing,
    Answer,
    /// The listener wants no more.
    Stop,
}

/// Gets a line, with the position that is to be answered next, if any is left.
pub type Listener<'a> = dyn FnMut(&[u8], Option<&Position>) -> Result<LineResult, TermsFlaw> + 'a;

pub struct SessionError {
    pub cause: ProgramFault,
    pub answered: usize,
    pub stderr: String,
}

impl Program {
    /// It must give each answer within `timeout`, and then exit within that too. Returns the end
    /// of its stderr.
    pub(super) fn run_session(
        &self,
        positions: &[Position],
        timeout: Duration,
        listener: &mut Listener<'_>,
    ) -> Result<String, SessionError> {
        let mut process = Process::start(self.command(), positions.into()).map_err(|error| {
            SessionError { cause: ProgramFault::Start(error), answered: 0, stderr: String::new() }
        })?;
        let mut rest = positions;
        let (result, stderr) =
            (listen(&mut process, &mut rest, timeout, listener), process.into_stderr());
        match result {
            Ok(()) => Ok(stderr),
            Err(cause) => {
                Err(SessionError { cause, answered: positions.len() - rest.len(), stderr })
            }
        }
    }
}

fn listen(
    process: &mut Process,
    rest: &mut &[Position],
    timeout: Duration,
    listener: &mut Listener<'_>,
) -> Result<(), ProgramFault> {
    let (mut timer, mut number) = (Timer::new(timeout), 0);
    let late = |rest: &[Position]| match rest {
        [] => ProgramFault::Lingered(timeout),
        _ => ProgramFault::Hung(timeout),
    };
    loop {
        let text = match process.output(&mut timer).transpose().map_err(ProgramFault::Io)? {
            Some(Block::Text(text)) => text,
            Some(Block::TooLong) => {
                return Err(ProgramFault::BadOutput { line: number + 1, flaw: TermsFlaw::TooLong });
            }
            Some(Block::End) => break,
            // A process that it left behind may hold the pipe of a program that has ended.
            None if matches!(process.exit(&mut timer), Ok(Some(_))) => break,
            None => return Err(late(rest)),
        };
        let unanswered = rest.len();
        for line in lines(&text) {
            number += 1;
            match listener(line, rest.first()) {
                Ok(LineResult::Nothing) => {}
                Ok(LineResult::Answer) => *rest = rest.get(1..).unwrap_or_default(),
                Ok(LineResult::Stop) => return Ok(()),
                Err(flaw) => {
                    // A crash may cut the last line short, and is then the better explanation.
                    let is_cut = line.as_ptr_range().end == text.as_ptr_range().end;
                    let status = is_cut.then(|| process.exit(&mut timer).ok().flatten()).flatten();
                    let crash = status.filter(|status| !status.success()).map(ProgramFault::Failed);
                    return Err(crash.unwrap_or(ProgramFault::BadOutput { line: number, flaw }));
                }
            }
        }
        if rest.len() < unanswered {
            timer = Timer::new(timeout);
        }
    }
    match process.exit(&mut timer).map_err(ProgramFault::Io)? {
        None => Err(late(rest)),
        Some(status) if !status.success() => Err(ProgramFault::Failed(status)),
        Some(_) if !rest.is_empty() => Err(ProgramFault::Quit),
        Some(_) => Ok(()),
    }
}
