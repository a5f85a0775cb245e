//! A program that prints terms.

use std::ops::ControlFlow;
use std::sync::Arc;

use warpline::Runtime;

use super::session::{LineResult, SessionError};
use super::{Program, ProgramFault};
use crate::engine::batches::in_batches;
use crate::engine::recording::{self, Recording, Visit};
use crate::engine::spec::EngineSpec;
use crate::engine::terms::{Head, HeadReader, ParsedFormula, Record, RecordReader, Store};
use crate::engine::{Recorded, Result, TermsModel};
use crate::{Labelled, Position, TermsFlaw};

/// An engine's program that speaks the terms format, and whose head is known.
pub struct ProgramEngine {
    program: Program,
    head: Head,
}

impl ProgramEngine {
    /// Runs the program once, with no input, for its head.
    pub fn new(program: Program) -> Result<Self> {
        let mut reader = HeadReader::new();
        let mut listener = |line: &[u8], _: Option<&Position>| match reader.line(line)? {
            true => Err(TermsFlaw::expected("only the head, as there is no input", line)),
            false => Ok(LineResult::Nothing),
        };
        let stderr = program.ask(&[], &mut listener)?;
        let head = reader.finish().map_err(|flaw| {
            program
                .failure(SessionError { cause: ProgramFault::Head(flaw), answered: 0, stderr }, &[])
        })?;
        Ok(Self { program, head })
    }

    /// The model of what it [records](Self::record).
    pub fn model(&self) -> TermsModel {
        TermsModel(self.head.spec.clone())
    }

    /// Has the positions recorded, by one copy of the program for each thread of `rt`. `progress`
    /// is told how many are done, and out of how many, from any thread.
    pub fn record(
        &self,
        rt: &Runtime,
        positions: &[Position],
        progress: impl Fn(u64, u64) + Sync,
    ) -> Result<Vec<Recorded>> {
        let batches =
            in_batches(rt, "engine", positions, &progress, |batch, mut batch_progress| {
                let mut store = Store::default();
                self.each(batch, |record, position| {
                    store.push(
                        record,
                        position.labels_with_board(),
                        self.head.spec.is_flipped(position),
                        0,
                    );
                    batch_progress.step()
                })?;
                Ok(store.finish())
            })?;
        let mut recorded = Vec::with_capacity(positions.len());
        batches.into_iter().for_each(|batch| recorded.extend(batch));
        Ok(recorded)
    }

    fn each(
        &self,
        positions: &[Position],
        mut visit: impl FnMut((Arc<ParsedFormula>, &Record), &Position) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut reader = RecordReader::new(&self.head, true);
        self.program.ask(positions, &mut |line, position| {
            let Some((formula, record)) = reader.line(line)? else {
                return Ok(LineResult::Nothing);
            };
            let position = position.ok_or(TermsFlaw::ExtraRecord)?;
            if record.position()?.is_some_and(|(echoed, _)| !echoed.is_same_board(position)) {
                return Err(TermsFlaw::expected("the FEN that it was sent", &record.fen));
            }
            let wants_more = visit((formula, record), position).is_continue();
            Ok(if wants_more { LineResult::Answer } else { LineResult::Stop })
        })?;
        Ok(())
    }
}

impl recording::Record for ProgramEngine {
    fn spec(&self) -> &EngineSpec {
        &self.head.spec
    }

    fn record_each(&self, positions: &[Position], visit: Visit<'_>) -> Result<()> {
        let spec = self.spec();
        self.each(positions, |(parsed, record), position| {
            let (formula, is_flipped) = (&parsed.formula, spec.is_flipped(position));
            visit(Recording { spec, formula, inputs: &record.inputs, is_flipped }, record.own)
        })
    }
}

impl std::fmt::Debug for ProgramEngine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Served").field(&self.program).finish()
    }
}
