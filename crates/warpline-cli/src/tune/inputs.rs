//! The flags that say which evaluation is meant, and on which positions.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use warpline_chess::{Check, LinkedEngine, Program, ProgramEngine, TermsFiles, WeightsFormat};
use warpline_io::Files;

use super::positions::PositionFiles;
use super::values;
use crate::failure::{Failure, Result, name, names};

#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(false).required_unless_present("terms")))]
pub struct Inputs {
    #[command(flatten)]
    pub positions: PositionFiles,

    /// Your evaluation, as a program that reads FENs and prints their terms
    #[arg(long, value_name = "PROGRAM", help_heading = HEADING)]
    engine: Option<PathBuf>,

    /// An argument for that program; may be repeated
    #[arg(long, value_name = "ARG", requires = "engine", allow_hyphen_values = true)]
    #[arg(help_heading = HEADING)]
    engine_arg: Vec<OsString>,

    /// How long a program may take for one answer
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = values::positive)]
    #[arg(help_heading = HEADING)]
    engine_timeout: f64,

    /// Your evaluation, as a file of terms with their results, in place of position files; may be
    /// repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "engine", "player"])]
    #[arg(help_heading = HEADING)]
    terms: Vec<PathBuf>,

    /// Check against this program, which prints the engine's own evaluation of each FEN
    #[arg(long, value_name = "PROGRAM", help_heading = HEADING)]
    player: Option<PathBuf>,

    /// How far the engine's own evaluation may be from the recorded one, beyond what rounding
    /// can come to [default: 0]
    #[arg(long, value_name = "N", value_parser = values::not_negative, help_heading = HEADING)]
    tolerance: Option<f64>,
}

pub const HEADING: &str = "Your engine";

/// An author's own evaluation.
pub enum UserEngine {
    LinkedEngine(LinkedEngine),
    ProgramEngine(ProgramEngine),
    Terms(Box<TermsFiles>),
}

impl Inputs {
    /// The files that hold the positions.
    pub fn paths(&self) -> Vec<&Path> {
        self.positions.paths().into_iter().chain(self.terms.iter().map(PathBuf::as_path)).collect()
    }

    /// Those, the programs, and the files among the engine's arguments, such as its script. Not the
    /// weights that it loads, which a tune is meant to renew.
    pub fn files(&self) -> Files {
        let programs = self.engine.iter().chain(&self.player).map(|path| program_file(path));
        let arguments = self.engine_arg.iter().map(Path::new);
        let arguments =
            arguments.filter(|path| path.is_file() && WeightsFormat::of(path).is_none());
        Files::new().reads(self.paths()).reads(programs).reads(arguments)
    }

    /// For a message.
    pub fn names(&self) -> String {
        match self.paths()[..] {
            [first, _, _, _, ..] => format!("{} and the other files", name(first)),
            ref paths => names(paths),
        }
    }

    /// The one that the flags name, or else the one that this binary was built with.
    pub fn own(&self, linked: Option<LinkedEngine>) -> Result<Option<UserEngine>> {
        if let Some(path) = &self.engine {
            let program = self.program(path).arguments(&self.engine_arg);
            return Ok(Some(UserEngine::ProgramEngine(ProgramEngine::new(program)?)));
        }
        if !self.terms.is_empty() {
            return Ok(Some(UserEngine::Terms(TermsFiles::open(&self.terms)?.into())));
        }
        if linked.is_none() && (self.player.is_some() || self.tolerance.is_some()) {
            let flag = if self.player.is_some() { "--player" } else { "--tolerance" };
            return Err(Failure::Flag { flag, cause: "it is for checking your own engine".into() });
        }
        Ok(linked.map(UserEngine::LinkedEngine))
    }

    pub fn check(&self) -> Check {
        let player = self.player.as_deref().map(|path| self.program(path));
        Check::new().tolerance(self.tolerance).player(player)
    }

    fn program(&self, path: &Path) -> Program {
        let timeout = Duration::try_from_secs_f64(self.engine_timeout);
        Program::new(path).timeout(timeout.unwrap_or(Duration::MAX))
    }
}

/// The file that a [`Program`] of this name runs.
fn program_file(name: &Path) -> PathBuf {
    let folders = std::env::var_os("PATH").filter(|_| !name.is_file()).unwrap_or_default();
    let mut files = std::env::split_paths(&folders).map(|folder| folder.join(name));
    files.find(|file| file.is_file()).unwrap_or_else(|| name.into())
}
