//! What a fit trains on: positions, or what an engine records of them once a sample has been checked.

use std::time::Instant;

use warpline::Runtime;
use warpline_chess::{Findings, Position, ProgramEngine, Recorded, Recorder, TermsFiles};

use super::{Fit, warn};
use crate::failure::{Failure, Result};
use crate::progress;
use crate::tune::check::{NOTHING_COMPARED, asymmetry, mismatch};

const CHECKED: usize = 4096;
const ASYMMETRIC: &str = "some positions of other ranks do not score the opposite of their mirror image; `check` shows them";

pub struct Samples<S> {
    pub all: Vec<S>,
    pub skipped: u64,
    /// When the files had been read.
    pub read: Instant,
    /// What the check warned of.
    pub warnings: Vec<String>,
}

impl Fit {
    pub(super) fn positions(&self, rt: &Runtime) -> Result<Samples<Position>> {
        let data = self.inputs.positions.read(rt)?;
        let skipped = data.skipped();
        Ok(Samples { all: data.positions, skipped, read: Instant::now(), warnings: Vec::new() })
    }

    pub(super) fn checked(&self, rt: &Runtime, engine: &dyn Recorder) -> Result<Samples<Position>> {
        let (samples, check) = (self.positions(rt)?, self.inputs.check().sample(CHECKED));
        let warnings = self.judge(rt, || check.engine(rt, engine, &samples.all, |_, _| ()))?;
        Ok(Samples { warnings, ..samples })
    }

    pub(super) fn recorded(
        &self,
        rt: &Runtime,
        engine: &ProgramEngine,
    ) -> Result<Samples<Recorded>> {
        let Samples { all, skipped, read, warnings } = self.checked(rt, engine)?;
        let all = progress::with_callback("recording", |on_progress| {
            engine.record(rt, &all, on_progress)
        })?;
        Ok(Samples { all, skipped, read, warnings })
    }

    pub(super) fn terms(&self, rt: &Runtime, files: TermsFiles) -> Result<Samples<Recorded>> {
        let (model, terms) = (files.model(), self.inputs.positions.read_terms(rt, files)?);
        let (read, check) = (Instant::now(), self.inputs.check().sample(CHECKED));
        let warnings = self.judge(rt, || check.terms(rt, &model, &terms.positions))?;
        Ok(Samples { all: terms.positions, skipped: terms.skipped, read, warnings })
    }

    /// Each rank checks a sample of its own share.
    fn judge(
        &self,
        rt: &Runtime,
        check: impl FnOnce() -> Result<Findings, warpline_chess::EngineError>,
    ) -> Result<Vec<String>> {
        if self.no_check {
            return Ok(Vec::new());
        }
        let findings = check()?;
        if let Some(cause) = mismatch(&findings) {
            let cause =
                cause + "\n`check` shows more. --tolerance allows more, and --no-check anything";
            return Err(Failure::Check { inputs: self.inputs.names(), cause });
        }
        let all = rt.all_gather([findings.compared, findings.asymmetric.unwrap_or(0)])?;
        let nothing =
            all.iter().all(|[compared, _]| *compared == 0).then(|| NOTHING_COMPARED.into());
        let elsewhere =
            all.iter().any(|[_, asymmetric]| *asymmetric > 0).then(|| ASYMMETRIC.into());
        Ok(asymmetry(&findings).or(elsewhere).into_iter().chain(nothing).map(warn).collect())
    }
}
