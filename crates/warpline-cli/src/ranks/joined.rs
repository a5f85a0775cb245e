//! The life of a command on several ranks, from joining them to the last word.

use std::cell::RefCell;
use std::process::ExitCode;

use warpline::{Builder, Devices, Runtime};
use warpline_mpi::Mpi;

use super::{conclude, give_way};
use crate::failure::{Failure, Result};

/// The runtime comes first, since it must be dropped before MPI is finalised.
struct Job {
    rt: Option<Runtime>,
    is_built: bool,
    mpi: Mpi,
}

thread_local! {
    static JOB: RefCell<Option<Job>> = const { RefCell::new(None) };
}

pub fn run(command: impl FnOnce() -> Result<()>) -> ExitCode {
    match Mpi::init() {
        Ok(mpi) => JOB.set(Some(Job { rt: None, is_built: false, mpi })),
        Err(error) => return conclude(Err(error.into())),
    }
    let outcome = command();
    let mut job = JOB.take().expect("it was set above");
    if !job.is_built {
        // The other ranks may have come further, and it takes a runtime to tell them the cause.
        job.rt = job.mpi.runtime(Runtime::builder().devices(Devices::Cpu)).ok();
    }
    let outcome = match &job.rt {
        Some(rt) => agree(rt, outcome),
        None => outcome,
    };
    // This waits for all ranks. If one does not come, the watchdog gives the message instead.
    drop(job);
    // The launcher passes on the first status that it sees, and rank 0's goes with the message.
    outcome.is_err().then(give_way);
    conclude(outcome)
}

/// `None` if no ranks have been joined.
pub fn runtime(builder: &Builder) -> Option<Result<Runtime>> {
    JOB.with_borrow_mut(|job| {
        let job = job.as_mut()?;
        job.is_built = true;
        let built = job.mpi.runtime(builder.clone()).map_err(|error| match error {
            warpline_mpi::Error::Runtime(error) => Failure::Runtime(error),
            other => other.into(),
        });
        Some(built.inspect(|rt| job.rt = Some(rt.clone())))
    })
}

/// Makes every rank fail if one has.
fn agree(rt: &Runtime, outcome: Result<()>) -> Result<()> {
    let Err(failure) = outcome else { return Ok(rt.barrier()?) };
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
