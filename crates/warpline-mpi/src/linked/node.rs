//! A rank's share of its node's cores, and whether its MPI is CUDA-aware.

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use warpline::cluster::Seat;

/// As many as a `cpu_set_t` holds.
const MAX_CORES: usize = 1024;

/// All ranks call this.
pub(super) fn seat(all: &SimpleCommunicator, reaches_devices: bool) -> Seat {
    let local = all.split_shared(all.rank());
    let (local_rank, local_ranks) = (local.rank() as usize, local.size() as usize);
    let mut masks = vec![0u8; MAX_CORES * local_ranks];
    local.all_gather_into(&allowed_cores()[..], &mut masks[..]);
    let masks: Vec<_> = masks.chunks(MAX_CORES).collect();
    let usable = std::thread::available_parallelism().map_or(1, usize::from);
    let cores = share_of_cores(&masks, local_rank, usable);
    let mut seat = Seat::new(all.rank() as usize, all.size() as usize);
    (seat.local_rank, seat.local_ranks) = (local_rank, local_ranks);
    (seat.cores, seat.reaches_devices) = (cores, reaches_devices);
    seat
}

/// 1 for each core that this process may run on. All are 0 where that is not known.
fn allowed_cores() -> [u8; MAX_CORES] {
    #[cfg(target_os = "linux")]
    // SAFETY: zeros are an empty set, the call gets its size, and each core lies within it.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &mut set);
        std::array::from_fn(|core| libc::CPU_ISSET(core, &set).into())
    }
    #[cfg(not(target_os = "linux"))]
    [0; MAX_CORES]
}

/// Each core is divided among the ranks that may run on it. If a CPU quota allows fewer cores than
/// the affinity mask has, the ranks are assumed to share that quota.
fn share_of_cores(masks: &[&[u8]], own: usize, usable: usize) -> usize {
    let cores = (0..masks[own].len()).filter(|&core| masks[own][core] != 0);
    let users = |core: usize| masks.iter().filter(|mask| mask[core] != 0).count();
    let share = match cores.clone().count() == usable {
        true => (cores.map(|core| 1.0 / users(core) as f64).sum::<f64>() + 1e-6) as usize,
        false => usable / masks.len(),
    };
    share.max(1)
}

pub(super) fn is_cuda_aware() -> bool {
    if let Some(setting) = std::env::var_os("WARPLINE_CUDA_AWARE_MPI") {
        return setting == "1";
    }
    // SAFETY: the name ends in NUL. Open MPI and MPICH both declare it as `int (void)`.
    unsafe {
        let query = libc::dlsym(libc::RTLD_DEFAULT, c"MPIX_Query_cuda_support".as_ptr());
        let query = std::mem::transmute::<*mut libc::c_void, Option<extern "C" fn() -> i32>>(query);
        query.is_some_and(|query| query() == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::share_of_cores;

    #[test]
    fn ranks_divide_the_cores_that_they_have_in_common() {
        let (all, low, high) = ([1; 6], [1, 1, 1, 1, 0, 0], [0, 0, 0, 0, 1, 1]);
        assert_eq!(share_of_cores(&[&all, &all, &all], 0, 6), 2);
        assert_eq!(share_of_cores(&[&low, &high], 0, 4), 4);
        assert_eq!(share_of_cores(&[&low, &low, &high], 1, 4), 2);
        assert_eq!(share_of_cores(&[&high, &high, &high], 2, 2), 1);
        assert_eq!(share_of_cores(&[&all, &all], 0, 4), 2);
    }
}
