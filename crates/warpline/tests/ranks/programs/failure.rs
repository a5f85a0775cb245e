//! A failure on one rank ends them all.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use warpline::device::{Call, Device};
use warpline::{Devices, Error, Place, Runtime};

use super::{LONG, with_runtimes};
use crate::launch::on_ranks;

/// The error names this cause, and the rank too unless it is this one.
#[track_caller]
fn assert_ended_by(rt: &Runtime, rank: usize, cause: &str, error: Error) {
    assert!(error.to_string().contains(cause), "{error}");
    assert!(rt.rank() == rank || matches!(&error, Error::Aborted(abort) if abort.rank == rank));
}

#[test]
fn a_failed_task_reaches_ranks_that_never_read_its_output() {
    with_runtimes(3, |rt| {
        let x = rt.zeros_on::<u32>(1, 1).unwrap();
        let doomed = rt.task(x.write()).name("doomed").cpu(|_| Err("no luck".into()));
        let error = doomed.submit().and_then(|()| rt.barrier()).unwrap_err();
        assert_ended_by(rt, 1, "task `doomed` failed: no luck", error);
        assert!(rt.task(x.write()).cpu(|_| ()).submit().is_err());
        assert_eq!(rt.data(vec![3]).to_vec().unwrap(), [3]);
    });
}

#[test]
fn the_tasks_that_other_ranks_have_queued_are_skipped() {
    with_runtimes(2, |rt| {
        let [busy, x] = [0, 1].map(|rank| rt.zeros_on::<u32>(rank, 1).unwrap());
        let ran = Arc::new(AtomicU32::new(0));
        let program = || {
            for _ in 0..2000 {
                let ran = ran.clone();
                let slow = move |_: &mut [u32]| {
                    ran.fetch_add(1, Relaxed);
                    std::thread::sleep(Duration::from_millis(100));
                };
                rt.task(busy.write()).cpu(slow).submit()?;
            }
            rt.task(x.write()).cpu(|_| Err("no luck".into())).submit()?;
            rt.wait()
        };
        assert_ended_by(rt, 1, "no luck", program().unwrap_err());
        assert!(ran.load(Relaxed) < 2000);
    });
}

#[test]
fn an_error_that_one_rank_alone_knows_of_ends_transfers_both_ways() {
    with_runtimes(3, |rt| {
        if rt.rank() == 2 {
            return rt.abort("share-2.bin: no such file");
        }
        let all = [0, 2].map(|rank| rt.zeros_on::<u32>(rank, LONG).unwrap());
        let error = rt.host((all[0].read(), all[1].read()), |_| ()).unwrap_err();
        assert_eq!(error.to_string(), "rank 2: share-2.bin: no such file");
    });
}

#[test]
fn a_task_that_its_own_rank_refuses_ends_the_others() {
    with_runtimes(2, |rt| {
        let x = rt.zeros_on::<u32>(0, 1).unwrap();
        let task = rt.task(x.write()).place(Place::Device(5)).cpu(|_| ());
        assert_ended_by(
            rt,
            0,
            "no device 5",
            task.submit().and_then(|()| rt.barrier()).unwrap_err(),
        );
    });
}

#[test]
fn a_failure_on_private_data_may_be_handled_where_it_happens() {
    with_runtimes(2, |rt| {
        let x = rt.zeros::<u32>(1).unwrap();
        rt.task(x.write()).on_rank(1).cpu(|_| Err("no luck".into())).submit().unwrap();
        assert_eq!(x.to_vec().is_err(), rt.rank() == 1);
        rt.barrier().unwrap();
    });
}

#[test]
fn a_program_that_panics_ends_the_others() {
    on_ranks(2, |rank| {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let rt = rank.build(Runtime::builder(), false).unwrap();
            if rt.rank() == 0 {
                resume_unwind(Box::new("as the test asked"));
            }
            rt.barrier().unwrap_err().to_string()
        }));
        assert_eq!(outcome.ok(), (rank.number == 1).then(|| "rank 0: its program panicked".into()));
    });
}

#[test]
fn a_runtime_that_one_rank_cannot_build_ends_the_others() {
    on_ranks(2, |rank| {
        let built = rank.build(Runtime::builder().threads(rank.number), false);
        let error = built.and_then(|rt| rt.barrier()).unwrap_err();
        assert!(error.to_string().ends_with("threads must be 1 to 4096"), "{error}");
    });
}

#[test]
fn a_device_that_fails_under_a_transfer_ends_both_ranks() {
    on_ranks(2, |rank| {
        let cases = [(false, Call::Download), (true, Call::Alloc), (true, Call::Query)];
        for (failing, (is_direct, call)) in [0, 1].into_iter().flat_map(|r| cases.map(|c| (r, c))) {
            let device = Device::sim(3);
            if rank.number == failing {
                device.as_sim().unwrap().fail(call, 0);
            }
            let builder = Runtime::builder().devices(Devices::Given(vec![device]));
            let rt = rank.build(builder, is_direct).unwrap();
            let [x, y] = [0, 1].map(|rank| rt.zeros_on::<u32>(rank, LONG).unwrap());
            let program = || {
                rt.task(x.write()).place(Place::Device(0)).cpu(|x| x.fill(1)).submit()?;
                rt.task((x.read(), y.write())).place(Place::Device(0)).cpu(|_| ()).submit()?;
                y.to_vec()
            };
            assert_ended_by(&rt, failing, "", program().unwrap_err());
        }
    });
}
