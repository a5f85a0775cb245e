//! The quick way back to the host.

use warpline::device::Call;
use warpline::{Place, Reduction};

use crate::arithmetic::{dawdle, fail, increment, increment_region};
use crate::failure::task_error;
use crate::kernels::LOWER;
use crate::target::{Target, until};

test_on!([sim, cuda]:
    each_round_trip_is_one_copy_and_no_wait,
    data_of_any_small_size_comes_back_whole,
    a_late_failure_is_not_fetched_as_a_value,
    a_host_access_gets_several_cells_and_a_reduction,
);
test_on!([sim]:
    the_copy_is_queued_before_its_writer_has_run,
    a_host_access_does_not_wait_for_unrelated_kernels,
    a_fetch_overtakes_tasks_that_wait_for_room_on_the_streams,
);

fn each_round_trip_is_one_copy_and_no_wait(target: &Target) {
    target.devices[0].assume_kernel_time(std::time::Duration::ZERO);
    let rt = target.runtime();
    let x = rt.zeros::<u32>(2).unwrap();
    for round in 1..=200 {
        increment(&x);
        assert_eq!(x.to_vec().unwrap(), [round; 2]);
    }
    let stats = rt.stats();
    assert_eq!((stats.copies, stats.bytes_to_host, stats.stream_waits), (200, 1600, 0));
    assert!(stats.events_recorded < 50, "{stats:?}");
}

fn a_late_failure_is_not_fetched_as_a_value(target: &Target) {
    let rt = target.runtime();
    let x = rt.data(vec![1]);
    dawdle(&x);
    fail(&x, "late");
    increment(&x);
    assert_eq!(task_error(x.to_vec()).task(), "late");
}

fn a_host_access_gets_several_cells_and_a_reduction(target: &Target) {
    let rt = target.runtime();
    let (x, least) = (rt.data(vec![5, 6, 7, 8]), rt.data(vec![100]));
    let parts = x.chunks(1).unwrap();
    for round in 1..=20 {
        parts[1..].iter().for_each(increment);
        for part in &parts[2..] {
            rt.task((part.read(), least.reduce(Reduction::min())))
                .kernel(&LOWER, ())
                .submit()
                .unwrap();
        }
        let seen = rt.host((x.read(), least.update()), |(x, least)| {
            (x.to_vec(), std::mem::replace(&mut least[0], 100))
        });
        assert_eq!(seen.unwrap(), (vec![5, 6 + round, 7 + round, 8 + round], 7 + round));
    }
}

fn the_copy_is_queued_before_its_writer_has_run(target: &Target) {
    let (rt, sim) = (target.runtime(), target.simulator().unwrap());
    let (x, hold) = (rt.zeros::<u32>(1).unwrap(), sim.hold(Call::Launch));
    increment(&x);
    let read = x.to_vec_async();
    until(|| sim.calls(Call::Download) == 1);
    drop(hold);
    assert_eq!(pollster::block_on(read).unwrap(), [1]);
    assert_eq!(sim.calls(Call::Download), 1);
}

fn a_host_access_does_not_wait_for_unrelated_kernels(target: &Target) {
    let (rt, sim) = (target.runtime(), target.simulator().unwrap());
    let x = rt.zeros::<u32>(1).unwrap();
    increment(&x);
    rt.wait().unwrap();
    let _hold = sim.hold(Call::Launch);
    let others = [(); 100].map(|()| rt.zeros::<u32>(1).unwrap());
    others
        .iter()
        .for_each(|y| rt.task(y.write()).place(Place::Device(0)).cpu(|_| ()).submit().unwrap());
    assert_eq!(x.to_vec().unwrap(), [1]);
}

fn a_fetch_overtakes_tasks_that_wait_for_room_on_the_streams(target: &Target) {
    let (rt, sim) = (target.runtime(), target.simulator().unwrap());
    // Each of these is stuck at the zeroing of its input.
    let _hold = sim.hold(Call::Fill);
    let others = [(); 100].map(|()| rt.zeros::<u32>(2 << 20).unwrap());
    others
        .iter()
        .for_each(|y| rt.task(y.read()).place(Place::Device(0)).cpu(|_| ()).submit().unwrap());
    let x = rt.zeros::<u32>(1).unwrap();
    rt.task(x.write()).place(Place::Device(0)).priority(1).cpu(|x| x[0] = 7).submit().unwrap();
    assert_eq!(x.to_vec().unwrap(), [7]);
    sim.kill();
}

fn data_of_any_small_size_comes_back_whole(target: &Target) {
    let rt = target.runtime();
    for (rows, cols) in [(1, 1), (65, 1), (256, 1), (257, 1), (3, 5), (8192, 1)] {
        let whole = rt
            .region(Vec::from_iter(0..(rows + 1) * cols), rows as usize + 1, cols as usize)
            .unwrap();
        increment_region(&whole);
        let x = whole.part(1.., ..).unwrap();
        for round in 2..60 {
            increment_region(&x);
            let expected =
                (0..(rows + 1) * cols).filter(|at| at % (rows + 1) > 0).map(|at| at + round);
            assert_eq!(x.to_vec().unwrap(), Vec::from_iter(expected));
        }
    }
}
