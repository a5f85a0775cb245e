//! Whether a launcher has started this process as one of several.

/// The variables with a process's rank and the number of ranks: Open MPI's, those of MPICH, Intel MPI
/// and Slurm's PMI-2, and those of Slurm's PMIx.
const VARIABLES: [[&str; 2]; 3] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["PMIX_RANK", "SLURM_STEP_NUM_TASKS"],
];

/// What `mpirun` or `srun` has told this process, which takes no MPI to find out.
///
/// ```
/// if let Some(launch) = warpline_mpi::Launch::detect() {
///     println!("rank {} of {}", launch.rank, launch.ranks);
/// }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// This process's number, from 0.
    pub rank: usize,
    /// How many were started. At least 2.
    pub ranks: usize,
}

impl Launch {
    /// `None` if this process is alone.
    pub fn detect() -> Option<Self> {
        let number = |name| std::env::var(name).ok()?.parse().ok();
        let read =
            |[rank, ranks]: [_; 2]| Some(Self { rank: number(rank)?, ranks: number(ranks)? });
        VARIABLES.into_iter().find_map(read).filter(|launch| launch.ranks > 1)
    }
}
