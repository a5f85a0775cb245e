//! The window's limit on the data that only unfinished tasks keep alive. `tests/footprint.rs`
//! measures the memory itself.

use std::time::Duration;

use pollster::block_on;
use warpline::device::Call;
use warpline::{Error, Place, Runtime};

use crate::arithmetic::{Vector, add};
use crate::kernels::mix;
use crate::target::{Target, gate, until};

test_on!([cpu]: dropped_data_fills_the_window, a_submitter_that_a_body_waits_for_gets_through);
test_on!([sim]: a_slow_copy_does_not_widen_the_window);
test_on!([sim, cuda]: batches_that_are_held_back_leave_room);

const MIB: usize = 1 << 20;

fn pass_through(rt: &Runtime, bytes: usize, sum: &Vector<'_>) {
    add(&rt.zeros(bytes / 4).unwrap(), sum);
}

fn dropped_data_fills_the_window(target: &Target) {
    let rt = target.builder().window_bytes(4 * MIB).build().unwrap();
    let sum = rt.data(vec![0]);
    let closed = gate(&sum);
    let attempt = || rt.task(()).cpu(|()| ()).try_submit();
    for _ in 0..4 {
        attempt().unwrap();
        pass_through(&rt, MIB, &sum);
    }
    assert!(matches!(attempt(), Err(Error::WindowFull)));
    drop(closed);
    block_on(rt.room_async());
    attempt().unwrap();
}

fn a_submitter_that_a_body_waits_for_gets_through(target: &Target) {
    let rt = target.builder().window_bytes(4 * MIB).build().unwrap();
    let sum = rt.data(vec![0]);
    let closed = gate(&sum);
    (0..7).for_each(|_| pass_through(&rt, MIB, &sum));
    drop(closed);
    until(|| rt.unfinished() == 0);
    assert_eq!(sum.to_vec().unwrap(), [0]);
}

fn a_slow_copy_does_not_widen_the_window(target: &Target) {
    let rt = target.builder().window_bytes(4 * MIB).build().unwrap();
    let held = target.hold(Call::Download);
    let pass = |_| {
        let buffer = rt.zeros::<u8>(MIB).unwrap();
        rt.task(buffer.write()).place(target.place()).cpu(|_| ()).submit().unwrap();
        rt.task(buffer.read()).place(Place::Cpu).cpu(|_| ()).submit().unwrap();
    };
    std::thread::scope(|threads| {
        threads.spawn(|| (0..20).for_each(pass));
        // Twice a helper's patience.
        std::thread::sleep(Duration::from_millis(2200));
        let submitted = rt.stats().tasks;
        drop(held);
        assert!(submitted <= 10, "{submitted} tasks");
    });
    rt.wait().unwrap();
}

fn batches_that_are_held_back_leave_room(target: &Target) {
    let rt = target.builder().deterministic(true).window_bytes(4 << 10).build().unwrap();
    let sum = rt.data(vec![0; 256]);
    (0..100).for_each(|_| mix(1, &rt.data(vec![1; 256]), &sum));
    assert_eq!(sum.to_vec().unwrap(), [100; 256]);
}
