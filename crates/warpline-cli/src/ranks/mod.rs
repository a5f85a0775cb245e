//! A command that `mpirun` has started several times.

mod arguments;
#[cfg(feature = "mpi")]
mod compare;
#[cfg(feature = "mpi")]
mod mpi;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use warpline::{Builder, Runtime};
use warpline_io::Files;
use warpline_mpi::Launch;

use self::arguments::Arguments;
#[cfg(feature = "mpi")]
pub use self::compare::agree;
use crate::failure::{Failure, Result, name};
use crate::report::{is_rank_zero, note};

/// A launcher ends all ranks when one fails, so the others leave rank 0 this long to say why.
const HEAD_START: Duration = Duration::from_secs(3);

/// Parses the arguments, or ends the process.
pub fn parse<T: clap::Parser>() -> T {
    let mut command = T::command();
    let parsed = command.try_get_matches_from_mut(std::env::args_os()).and_then(|matches| {
        Arguments::remember(&command, &matches);
        T::from_arg_matches(&matches).map_err(|error| error.format(&mut command))
    });
    parsed.unwrap_or_else(|error| {
        if !is_rank_zero() && !error.use_stderr() {
            std::process::exit(0);
        }
        // A rank that is still alive after this was given other arguments than rank 0, and prints
        // its own error.
        wait_for_rank_zero();
        // The message quotes arguments, which may be the names of files.
        T::try_parse_from(std::env::args_os().map(warpline_io::escaped))
            .err()
            .unwrap_or(error)
            .exit()
    })
}

/// How ranks share a command.
#[cfg_attr(not(feature = "mpi"), allow(dead_code, reason = "there are no ranks to share it"))]
pub struct Distribution {
    /// Whether all work on it. Otherwise rank 0 does, and the others wait for its outcome.
    pub is_distributed: bool,
    /// The program with the evaluation, if that is this one. It is then one of the inputs.
    pub engine: Option<PathBuf>,
}

/// This process's place among the ranks that share its job, if there are any.
pub fn launch() -> Option<Launch> {
    Launch::detect().filter(|_| !Arguments::get().is_some_and(|it| it.is_independent))
}

/// Runs a command, with the other ranks if there are any.
#[cfg_attr(not(feature = "mpi"), allow(unused_variables))]
pub fn run(distribution: Distribution, command: impl FnOnce() -> Result<()>) -> ExitCode {
    match launch() {
        Some(Launch { ranks, .. }) if !cfg!(feature = "mpi") => {
            wait_for_rank_zero();
            finish(Err(Failure::NoMpi { ranks }))
        }
        #[cfg(feature = "mpi")]
        Some(_) => mpi::run(distribution, command),
        _ => finish(command()),
    }
}

/// The command's runtime, or `None` if the work is rank 0's. Ranks that [`run`] has joined get it only
/// if they all have the same job.
#[cfg_attr(not(feature = "mpi"), allow(unused_variables))]
pub fn runtime(builder: Builder, files: &Files) -> Result<Option<Runtime>> {
    #[cfg(feature = "mpi")]
    if let Some(result) = mpi::runtime(&builder, files) {
        return result;
    }
    Ok(Some(builder.build()?))
}

/// Refuses a pipe, of which each rank would get a part, or nothing. Opening it might never return.
pub fn check_readable_by_all(path: &Path) -> Result<()> {
    let is_special = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    if is_special && launch().is_some() { Err(Failure::SharedPipe(name(path))) } else { Ok(()) }
}

fn wait_for_rank_zero() {
    if !is_rank_zero() {
        std::thread::sleep(HEAD_START);
    }
}

fn finish(result: Result<()>) -> ExitCode {
    let Err(failure) = result else { return ExitCode::SUCCESS };
    note(format_args!("error: {failure}"));
    failure.exit_code()
}
