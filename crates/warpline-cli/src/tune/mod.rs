//! `warpline tune`.

mod check;
mod extract;
mod fit;
mod inputs;
mod inspect;
mod positions;
mod values;

use warpline_chess::LinkedEngine;

use crate::failure::Result;

/// Tune a chess evaluation on labelled positions
#[derive(clap::Subcommand)]
pub enum Tune {
    Extract(extract::Extract),
    Inspect(inspect::Inspect),
    Fit(Box<fit::Fit>),
    Check(Box<check::Check>),
}

impl Tune {
    /// Whether ranks share its work.
    pub fn is_distributed(&self) -> bool {
        matches!(self, Self::Fit(_))
    }

    /// `linked` is the engine that this binary was built with.
    pub fn run(self, linked: Option<LinkedEngine>) -> Result<()> {
        match self {
            Self::Extract(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Fit(command) => command.run(linked),
            Self::Check(command) => command.run(linked),
        }
    }
}
