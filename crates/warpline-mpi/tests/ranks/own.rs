//! What only MPI has.

use std::time::Duration;

use warpline::{Reduction, Runtime};
use warpline_mpi::mpi::topology::Color;
use warpline_mpi::mpi::traits::{Communicator, CommunicatorCollectives};
use warpline_mpi::mpi::{Threading, initialize_with_threading};
use warpline_mpi::{Error, Launch, Mpi};

use crate::launch::{as_rank, assert_success, in_processes, on_ranks};

#[test]
fn a_message_of_over_two_gibibytes_arrives_whole() {
    const LEN: usize = (1 << 28) + (1 << 20) + 3;
    on_ranks(2, |rank| {
        let rt = rank.build(Runtime::builder(), false).unwrap();
        let x = rt.data_on(0, LEN, || (0..LEN as u64).collect()).unwrap();
        let is_whole = rt.host_on(1, x.read(), |x| x.iter().copied().eq(0..LEN as u64)).unwrap();
        assert_eq!(is_whole, (rt.rank() == 1).then_some(true));
        let traffic = rt.traffic();
        assert!(
            rt.rank() == 0 || traffic.messages_received == 1 && traffic.bytes_received > 1 << 31
        );
    });
}

#[test]
fn regions_with_gaps_travel_over_tcp_too() {
    let program = |rank: &crate::launch::Rank| {
        let rt = rank.build(Runtime::builder(), false).unwrap();
        let whole = rt.region_on(1, 1000, 1000, || (0..1_000_000u32).collect()).unwrap();
        let expected = (0..1_000_000).filter(|index| index % 1000 >= 300);
        assert!(whole.part(300.., ..).unwrap().to_vec().unwrap().into_iter().eq(expected));
    };
    let output =
        in_processes(3, |run| _ = run.env("OMPI_MCA_btl", "self,tcp"), || as_rank(program));
    assert_success(output);
}

#[test]
fn a_program_hands_over_its_own_communicator_and_goes_on_using_it() {
    let program = || {
        let (universe, _) = initialize_with_threading(Threading::Multiple).unwrap();
        assert!(matches!(Mpi::init(), Err(Error::Initialised)));
        let own = universe.world().rank();
        let half = universe.world().split_by_color(Color::with_value(own % 2)).unwrap();
        let rt = Mpi::over(&half).unwrap().runtime(Runtime::builder()).unwrap();
        let sum = rt.data(vec![own]);
        rt.all_reduce(&sum, Reduction::sum()).unwrap();
        let mut both = [0; 2];
        half.all_gather_into(&own, &mut both[..]);
        assert_eq!((rt.ranks(), sum.to_vec().unwrap()), (2, vec![both[0] + both[1]]));
    };
    assert_success(in_processes(4, |_| (), program));
}

#[test]
fn a_communicator_is_refused_if_mpi_serves_one_thread_only() {
    let program = || {
        let (universe, _) = initialize_with_threading(Threading::Funneled).unwrap();
        let error = Mpi::over(&universe.world()).unwrap_err().to_string();
        assert_eq!(error, "MPI has the threading level Funneled, and Warpline needs Multiple");
    };
    assert_success(in_processes(2, |_| (), program));
}

#[test]
fn a_rank_that_ends_before_a_runtime_or_between_two_is_not_waited_for() {
    for earlier in [0, 1] {
        let program = || {
            let mpi = Mpi::init().unwrap();
            (0..earlier).for_each(|_| mpi.runtime(Runtime::builder()).unwrap().barrier().unwrap());
            for _ in 0..if Launch::detect().unwrap().rank == 1 { 0 } else { 2 } {
                assert!(matches!(mpi.runtime(Runtime::builder()), Err(Error::Left { rank: 1 })));
            }
        };
        assert_success(in_processes(3, |_| (), program));
    }
}

#[test]
fn ranks_share_their_machines_cores() {
    on_ranks(2, |rank| {
        let cores = std::thread::available_parallelism().unwrap().get();
        assert_eq!(rank.build(Runtime::builder(), false).unwrap().threads(), (cores / 2).max(1));
        assert_eq!(rank.build(Runtime::builder().threads(5), false).unwrap().threads(), 5);
    });
}

#[test]
fn an_abort_ends_ranks_that_are_busy_outside_the_runtime() {
    let program = || {
        let mut mpi = Mpi::init().unwrap();
        mpi.set_grace(Some(Duration::from_millis(500)));
        let rt = mpi.runtime(Runtime::builder()).unwrap();
        match rt.rank() {
            2 => rt.abort("no luck"),
            _ => std::thread::sleep(Duration::MAX),
        }
    };
    let Some(output) = in_processes(3, |_| (), program) else { return };
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert_eq!(message.matches("error: rank 2: no luck").count(), 1, "{message}");
}
