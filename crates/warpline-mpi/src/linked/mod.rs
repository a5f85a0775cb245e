//! All that calls MPI.

mod chunks;
mod node;
mod rendezvous;
mod transport;
mod watchdog;

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use mpi::environment::{self, Universe};
use mpi::raw::AsRaw;
use mpi::topology::{Communicator, SimpleCommunicator};
use mpi::{Threading, ffi};
use warpline::{Builder, Runtime};

use crate::Launch;
use transport::MpiTransport;
use watchdog::Watchdog;

const GRACE: Duration = Duration::from_secs(5);

/// Why a rank got no runtime.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its fields are")]
pub enum Error {
    #[error("MPI has been initialised before: hand over a communicator instead")]
    Initialised,

    #[error("MPI has the threading level {found:?}, and Warpline needs {needed:?}")]
    Threading { found: Threading, needed: Threading },

    #[error(
        "the launcher started this process as rank {} of {}, but to MPI it is rank {rank} of {ranks}; use the launcher of the MPI that this program was built with, or srun's matching --mpi",
        launch.rank, launch.ranks
    )]
    #[non_exhaustive]
    OtherLauncher { launch: Launch, rank: usize, ranks: usize },

    #[error("MPI cannot serve two threads at once, and an earlier runtime is still alive")]
    Busy,

    #[error("rank {rank} has ended its program, and will make no runtime")]
    Left { rank: usize },

    #[error(transparent)]
    Runtime(#[from] warpline::Error),
}

/// The ranks of an MPI communicator. Keep it until its runtimes and their data have been dropped.
/// Dropping it waits until all ranks do. It stays on the thread that made it; its runtimes need not.
///
/// ```no_run
/// use warpline::{Reduction, Runtime};
///
/// let mpi = warpline_mpi::Mpi::init()?;
/// let rt = mpi.runtime(Runtime::builder())?;
/// let count = rt.data(vec![1u64]);
/// rt.all_reduce(&count, Reduction::sum())?;
/// assert_eq!(count.to_vec()?, [rt.ranks() as u64]);
/// rt.barrier()?;
/// # Ok::<(), warpline_mpi::Error>(())
/// ```
pub struct Mpi {
    communicator: Option<SimpleCommunicator>,
    /// Set if this value initialised MPI, and so must finalise it.
    universe: Option<Universe>,
    is_cuda_aware: bool,
    grace: Option<Duration>,
    /// Each live transport has a clone.
    watchdog: Arc<Watchdog>,
    /// MPI must be finalised on the thread that initialised it. MPICH's handles are integers, which
    /// would let the value leave that thread.
    on_this_thread: PhantomData<*const ()>,
}

impl Mpi {
    /// Initialises MPI, for all ranks of the job. Dropping the result finalises it.
    ///
    /// Under the launcher of another MPI, each process would take itself for the whole job. That is an
    /// error.
    pub fn init() -> Result<Self, Error> {
        // Only a runtime's own thread calls MPI, and higher levels cost some networks their speed.
        let needed = Threading::Serialized;
        let (universe, _) = mpi::initialize_with_threading(needed).ok_or(Error::Initialised)?;
        let world = universe.world();
        let (rank, ranks) = (world.rank() as usize, world.size() as usize);
        if let Some(launch) = Launch::detect().filter(|&launch| launch != Launch { rank, ranks }) {
            return Err(Error::OtherLauncher { launch, rank, ranks });
        }
        let mut mpi = Self::new(&world, needed)?;
        (mpi.universe, mpi.grace) = (Some(universe), Some(GRACE));
        Ok(mpi)
    }

    /// For a program that has initialised MPI itself, with [`Threading::Multiple`]. All ranks of the
    /// communicator call this. It is duplicated, so the program's own messages stay apart. It may not
    /// be an intercommunicator.
    ///
    /// ```no_run
    /// use warpline_mpi::{Mpi, mpi};
    ///
    /// let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Multiple).unwrap();
    /// let rt = Mpi::over(&universe.world())?.runtime(warpline::Runtime::builder())?;
    /// # Ok::<(), warpline_mpi::Error>(())
    /// ```
    pub fn over(communicator: &impl Communicator) -> Result<Self, Error> {
        Self::new(communicator, Threading::Multiple)
    }

    fn new(communicator: &impl Communicator, needed: Threading) -> Result<Self, Error> {
        let found = environment::threading_support();
        if found < needed {
            return Err(Error::Threading { found, needed });
        }
        let communicator = communicator.duplicate();
        // SAFETY: both handles are valid. A program's own handler would let errors pass unseen, here
        // and on the communicators that are made of this one, which inherit it.
        unsafe { ffi::MPI_Comm_set_errhandler(communicator.as_raw(), ffi::RSMPI_ERRORS_ARE_FATAL) };
        Ok(Self {
            communicator: Some(communicator),
            universe: None,
            is_cuda_aware: node::is_cuda_aware(),
            grace: None,
            watchdog: Arc::default(),
            on_this_thread: PhantomData,
        })
    }

    /// Whether MPI takes addresses on GPUs. By default `WARPLINE_CUDA_AWARE_MPI` says, with `0` or
    /// `1`, and else the library's `MPIX_Query_cuda_support`.
    pub fn set_cuda_aware(&mut self, is_cuda_aware: bool) {
        self.is_cuda_aware = is_cuda_aware;
    }

    /// How long the program has to drop this value after an [abort](warpline::cluster::Abort). Then
    /// rank 0 prints the cause and exits with status 1, and the others exit a little later. That ends
    /// ranks that are busy outside the runtime too.
    ///
    /// The default is 5 seconds after [`init`](Self::init), and no limit after [`over`](Self::over).
    pub fn set_grace(&mut self, grace: Option<Duration>) {
        self.grace = grace;
    }

    /// This rank's runtime. All ranks call this. See [`Builder::build_on`].
    pub fn runtime(&self, builder: Builder) -> Result<Runtime, Error> {
        if self.has_runtime() && environment::threading_support() < Threading::Multiple {
            return Err(Error::Busy);
        }
        let communicator = self.communicator.as_ref().expect("only the drop takes it");
        rendezvous::enter(communicator).map_err(|rank| Error::Left { rank })?;
        let communicator = communicator.duplicate();
        let seat = node::seat(&communicator, self.is_cuda_aware);
        Ok(builder.build_on(MpiTransport::new(
            communicator,
            seat,
            self.watchdog.clone(),
            self.grace,
        ))?)
    }

    fn has_runtime(&self) -> bool {
        Arc::strong_count(&self.watchdog) > 1
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        let in_order = (self.communicator.take(), self.universe.take());
        if self.has_runtime() && in_order.1.is_some() {
            // The runtime's thread still calls MPI. The launcher will say that it was not finalised.
            return std::mem::forget(in_order);
        }
        in_order.0.iter().for_each(rendezvous::leave);
        drop(in_order);
        self.watchdog.cancel();
    }
}

impl std::fmt::Debug for Mpi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mpi").field("is_cuda_aware", &self.is_cuda_aware).finish_non_exhaustive()
    }
}
