//! One task on several workers.

use warpline::kernel::{Histogram, Sum};
use warpline::{function, kernel};

use crate::faults::fault;
use crate::target::{Target, gate};

test_on!([cpu]:
    helpers_leave_the_result_of_one_thread,
    a_fault_on_any_worker_fails_the_task,
    a_kernel_does_not_wait_for_a_busy_worker,
    helpers_that_leave_for_urgent_tasks_lose_no_index,
    a_scope_lends_its_slices_to_a_kernel,
);

/// It takes long enough for idle workers to join in.
#[function]
fn churn(seed: usize) -> u32 {
    let mut state = seed as u32;
    for _ in 0..200 {
        state = (state ^ (state >> 7)) * 2_654_435_761 + 1;
    }
    state
}

#[kernel]
fn work(i: usize, bad: usize, y: &mut u32, sum: &mut Sum<u32>, bins: &mut Histogram<u64>) {
    assert!(i != bad);
    *y += churn(i);
    sum.add(*y);
    bins.add(*y as usize % 5, 1);
}

const N: usize = 20_000;

fn helpers_leave_the_result_of_one_thread(target: &Target) {
    let (rt, expected) =
        (target.builder().threads(7).build().unwrap(), Vec::from_iter((0..N).map(churn)));
    let (sum, bins) = (rt.zeros(1).unwrap(), rt.zeros(5).unwrap());
    let all = [(); 4].map(|()| rt.zeros(N).unwrap());
    all.iter().for_each(|y| rt.for_each(work(N, y, &sum, &bins)).unwrap());
    assert!(all.iter().all(|y| y.to_vec().unwrap() == expected));
    assert_eq!(
        sum.to_vec().unwrap(),
        [expected.iter().map(|&y| 4 * u64::from(y)).sum::<u64>() as u32]
    );
    let count = |bin| 4 * expected.iter().filter(|&y| y % 5 == bin).count() as u64;
    assert_eq!(bins.to_vec().unwrap(), [0, 1, 2, 3, 4].map(count));
    assert_eq!(rt.stats().tasks, 4);
}

fn a_fault_on_any_worker_fails_the_task(target: &Target) {
    let rt = target.runtime();
    for bad in (0..N).step_by(N / 7).chain([N - 1]) {
        let (y, sum, bins) = (rt.zeros(N).unwrap(), rt.zeros(1).unwrap(), rt.zeros(5).unwrap());
        rt.for_each(work(bad, &y, &sum, &bins)).unwrap();
        assert_eq!(fault(rt.wait()).0, "work");
        assert!(sum.to_vec().is_err());
    }
}

fn a_kernel_does_not_wait_for_a_busy_worker(target: &Target) {
    let rt = target.runtime();
    let held = [(); 2].map(|()| rt.data(vec![0]));
    let _gates = held.each_ref().map(gate);
    let (y, sum, bins) = (rt.zeros(N).unwrap(), rt.zeros(1).unwrap(), rt.zeros(5).unwrap());
    rt.for_each(work(N, &y, &sum, &bins)).unwrap();
    assert_eq!(y.to_vec().unwrap()[N - 1], churn(N - 1));
}

fn helpers_that_leave_for_urgent_tasks_lose_no_index(target: &Target) {
    let (rt, len) = (target.runtime(), 4 * N);
    let (y, sum, bins) = (rt.zeros(len).unwrap(), rt.zeros(1).unwrap(), rt.zeros(5).unwrap());
    rt.for_each(work(len, &y, &sum, &bins)).unwrap();
    let count = rt.data(vec![0]);
    for expected in 1..200 {
        rt.task(count.update()).priority(1).cpu(|count| count[0] += 1).submit().unwrap();
        assert_eq!(count.to_vec().unwrap(), [expected]);
    }
    assert!(y.to_vec().unwrap().into_iter().eq((0..len).map(churn)));
    assert_eq!(bins.to_vec().unwrap().iter().sum::<u64>(), len as u64);
}

fn a_scope_lends_its_slices_to_a_kernel(target: &Target) {
    let (rt, mut y) = (target.runtime(), vec![1; N]);
    let (sum, bins) = (rt.zeros(1).unwrap(), rt.zeros(5).unwrap());
    rt.scope(|scope| scope.for_each(work(N, &scope.borrow_mut(&mut y), &sum, &bins))).unwrap();
    assert!(y.into_iter().eq((0..N).map(|i| churn(i).wrapping_add(1))));
}
