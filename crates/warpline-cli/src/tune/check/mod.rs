//! `warpline tune check`.

mod findings;

use std::time::Instant;

use warpline::{Place, Runtime};
use warpline_chess::{LinkedEngine, Recorder};

pub use self::findings::{NOTHING_COMPARED, asymmetry, mismatch};
use super::inputs::{Inputs, UserEngine};
use super::values::{self, K};
use crate::failure::{Failure, Result};
use crate::options::Options;
use crate::progress;
use crate::report::Report;

/// Hold the recording of your evaluation against the engine's own
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    inputs: Inputs,

    /// The K of the loss that is reported, or auto to find it
    #[arg(long, default_value = "auto", value_parser = values::k, allow_negative_numbers = true)]
    k: K,

    #[command(flatten)]
    options: Options,
}

impl Check {
    pub fn run(self, linked: Option<LinkedEngine>) -> Result<()> {
        let Some(own) = self.inputs.own(linked)? else {
            let cause = "give --engine PROGRAM or --terms FILE; a Rust engine has its own tuner";
            return Err(Failure::Flag { flag: "--engine", cause: cause.into() });
        };
        self.options.run(self.inputs.files(), |rt, _| self.run_on(rt, own))
    }

    fn run_on(&self, rt: &Runtime, own: UserEngine) -> Result<()> {
        let (check, began) = (self.inputs.check().k(self.k.0), Instant::now());
        let of_engine = |engine: &dyn Recorder| -> Result<_> {
            let data = self.inputs.positions.read(rt)?;
            let job = |on_progress: progress::Callback<'_>| {
                check.engine(rt, engine, &data.positions, on_progress)
            };
            Ok((progress::with_callback("checking", job)?, data.skipped()))
        };
        let (findings, skipped) = match own {
            UserEngine::LinkedEngine(engine) => of_engine(&engine)?,
            UserEngine::ProgramEngine(engine) => of_engine(&engine)?,
            UserEngine::Terms(files) => {
                let (model, terms) = (files.model(), self.inputs.positions.read_terms(rt, *files)?);
                (check.terms(rt, &model, &terms.positions)?, terms.skipped)
            }
        };
        let report = Report { rt, place: Place::Cpu, spread: 1, time: began.elapsed() };
        match self.options.json {
            true => report.print_json(findings::json(&findings, skipped))?,
            false => report.print_table(&findings::table(&findings, skipped))?,
        }
        let nothing = (findings.compared == 0).then(|| NOTHING_COMPARED.into());
        let fault = mismatch(&findings).or_else(|| asymmetry(&findings)).or(nothing);
        fault.map_or(Ok(()), |cause| Err(Failure::Check { inputs: self.inputs.names(), cause }))
    }
}
