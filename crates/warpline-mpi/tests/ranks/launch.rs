//! Ranks as processes: a test starts itself again under `mpirun`.

use std::cell::{Cell, RefCell};
use std::process::{Command, Output};

use warpline::{Builder, Runtime};
use warpline_mpi::{Error, Launch, Mpi};

use crate::mpirun::mpirun;

/// Tells the ranks which of their test's launches they are.
const LAUNCH: &str = "WARPLINE_TEST_LAUNCH";

/// One of the ranks that run a test.
pub struct Rank {
    pub number: usize,
    pub count: usize,
    mpi: RefCell<Mpi>,
}

impl Rank {
    /// With `reaches_devices`, the devices must be simulated: any MPI takes their addresses.
    pub fn build(&self, builder: Builder, reaches_devices: bool) -> warpline::Result<Runtime> {
        self.mpi.borrow_mut().set_cuda_aware(reaches_devices);
        self.mpi.borrow().runtime(builder).map_err(|error| match error {
            Error::Runtime(error) => error,
            other => panic!("{other}"),
        })
    }
}

/// Runs `program` in each of this many processes, and returns how they ended. In those processes
/// themselves, a test's earlier launches return nothing.
pub fn in_processes(
    count: usize,
    prepare: impl FnOnce(&mut Command),
    program: impl FnOnce(),
) -> Option<Output> {
    thread_local!(static LAUNCHES: Cell<u32> = const { Cell::new(0) });
    let launch = LAUNCHES.replace(LAUNCHES.get() + 1).to_string();
    if let Ok(wanted) = std::env::var(LAUNCH) {
        return (wanted == launch).then(|| {
            program();
            std::process::exit(0)
        });
    }
    let (test, mut command) =
        (std::thread::current(), mpirun(count, std::env::current_exe().unwrap()));
    command.args([test.name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    // With one thread, the harness would run the test on a thread that lacks its name.
    prepare(command.args(["--test-threads", "2"]).env(LAUNCH, launch));
    Some(command.output().expect("Open MPI's mpirun is installed"))
}

#[track_caller]
pub fn assert_success(output: Option<Output>) {
    if let Some(Output { status, stdout, stderr }) = output {
        assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
        assert!(String::from_utf8_lossy(&stdout).contains("running 1 test"));
    }
}

/// Runs `program` on this many ranks, and fails if one of them panics or hangs.
pub fn on_ranks(count: usize, program: impl Fn(&Rank)) {
    assert_success(in_processes(count, |_| (), || as_rank(program)));
}

pub fn as_rank(program: impl Fn(&Rank)) {
    let (launch, mut mpi) = (Launch::detect().unwrap(), Mpi::init().unwrap());
    mpi.set_grace(None);
    program(&Rank { number: launch.rank, count: launch.ranks, mpi: mpi.into() });
}
