//! A command on several ranks, from initialising MPI to its exit status.

use std::cell::RefCell;
use std::io::{Write, stderr};
use std::process::ExitCode;

use warpline::{Builder, Devices, Runtime};
use warpline_io::Files;
use warpline_mpi::Mpi;

use super::arguments::Arguments;
use super::{Distribution, compare, finish, wait_for_rank_zero};
use crate::failure::{Failure, Result};

/// The runtime comes first, since it must be dropped before MPI is finalised.
struct Job {
    rt: Option<Runtime>,
    is_built: bool,
    distribution: Distribution,
    mpi: Mpi,
}

thread_local! {
    static JOB: RefCell<Option<Job>> = const { RefCell::new(None) };
}

pub fn run(distribution: Distribution, command: impl FnOnce() -> Result<()>) -> ExitCode {
    match Mpi::init() {
        Ok(mpi) => JOB.set(Some(Job { rt: None, is_built: false, distribution, mpi })),
        Err(error) => {
            // No rank can count on rank 0 to say why.
            let _ = writeln!(stderr(), "error: {error}");
            return ExitCode::FAILURE;
        }
    }
    let result = command();
    let mut job = JOB.take().expect("it was set above");
    if !job.is_built {
        // The other ranks may have come further, and it takes a runtime to tell them the cause.
        job.rt = job.mpi.runtime(minimal_runtime()).ok();
    }
    let result = match &job.rt {
        Some(rt) => agree(rt, result),
        None => result,
    };
    // This waits for all ranks. If one does not come, the watchdog gives the message instead.
    drop(job);
    // The launcher passes on the first status that it sees, and rank 0's goes with the message.
    result.is_err().then(wait_for_rank_zero);
    finish(result)
}

/// `None` if no ranks have been joined.
pub fn runtime(builder: &Builder, files: &Files) -> Option<Result<Option<Runtime>>> {
    JOB.with_borrow_mut(|job| Some(job.as_mut()?.runtime(builder.clone(), files)))
}

impl Job {
    fn runtime(&mut self, builder: Builder, files: &Files) -> Result<Option<Runtime>> {
        self.is_built = true;
        let of_all =
            if self.distribution.is_distributed { builder.clone() } else { minimal_runtime() };
        let rt = self.rt.insert(self.mpi.runtime(of_all).map_err(|error| match error {
            warpline_mpi::Error::Runtime(error) => Failure::Runtime(error),
            other => other.into(),
        })?);
        let inputs = Vec::from_iter(files.inputs().chain(self.distribution.engine.as_deref()));
        compare::check(rt, Arguments::get().expect("the command was parsed"), &inputs)?;
        if self.distribution.is_distributed {
            return Ok(Some(rt.clone()));
        }
        Ok((rt.rank() == 0).then(|| builder.build()).transpose()?)
    }
}

fn minimal_runtime() -> Builder {
    Runtime::builder().devices(Devices::Cpu).threads(1)
}

/// Makes every rank fail if one has.
fn agree(rt: &Runtime, result: Result<()>) -> Result<()> {
    let Err(failure) = result else { return Ok(rt.barrier()?) };
    rt.abort(&failure);
    match rt.wait() {
        // Another rank's message is whole, and needs no names of inputs before it.
        Err(warpline::Error::Aborted(abort))
            if failure.to_string().ends_with(&abort.to_string()) =>
        {
            Err(Failure::Runtime(abort.into()))
        }
        _ => Err(failure),
    }
}
