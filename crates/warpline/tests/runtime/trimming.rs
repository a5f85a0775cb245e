//! Giving idle memory back, and nothing else.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpline::device::Call;
use warpline::{Place, Runtime};

use crate::arithmetic::{Vector, add, fill, increment};
use crate::target::{Target, gate, until};

/// A vector of this length has a chunk to itself.
const LEN: usize = 1 << 19;
const BYTES: usize = 4 * LEN;

test_on!([cpu, sim]: trimming_opens_no_device);
test_on!([sim, cuda]:
    dropped_data_is_given_back_without_a_free_worker,
    the_only_copy_stays_and_a_second_one_goes,
    a_stale_copy_goes_while_the_host_works_on_its_data,
    a_copy_that_a_task_or_a_lease_wants_stays,
    a_block_goes_with_the_last_of_its_parts,
    spare_pinned_memory_is_given_back,
    a_body_may_trim,
    results_and_the_budget_hold_while_another_thread_trims,
);
test_on!([sim]:
    the_free_memory_of_every_device_returns,
    a_copy_that_is_arriving_stays,
    the_workspace_of_an_idle_stream_is_given_back,
);

#[track_caller]
fn assert_all(x: &Vector<'_>, value: u32) {
    assert!(x.to_vec().unwrap().iter().all(|&each| each == value));
}

fn read_on_device(x: &Vector<'_>) {
    x.runtime().task(x.read()).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
}

fn trimming_opens_no_device(target: &Target) {
    for rt in [target.runtime(), Runtime::new().unwrap()] {
        let x = rt.data(vec![0]);
        drop(gate(&x));
        assert_eq!((rt.trim(), rt.stats().contexts_created), (0, 0));
    }
}

/// Other tests change the free memory of a GPU.
#[test]
#[ignore = "needs a GPU to itself"]
fn the_free_memory_of_a_lone_gpu_returns() {
    the_free_memory_of_every_device_returns(&Target::cuda());
}

fn the_free_memory_of_every_device_returns(target: &Target) {
    let mut devices = target.devices.clone();
    devices.push(warpline::device::Device::sim(9));
    let both = Target { devices, seed: 0 };
    let rt = both.runtime();
    let free = || [0, 1].map(|index| both.devices[index].memory().unwrap().free);
    let x = rt.data(vec![1; 8 * LEN]);
    increment(&x);
    rt.task(x.read()).place(Place::Device(1)).cpu(|_| ()).submit().unwrap();
    rt.wait().unwrap();
    assert_all(&x, 2);
    let before = free();
    assert_eq!(rt.trim(), 16 * BYTES);
    assert_eq!(free(), before.map(|free| free + 8 * BYTES));
    assert_all(&x, 2);
}

fn dropped_data_is_given_back_without_a_free_worker(target: &Target) {
    let rt = target.builder().threads(1).build().unwrap();
    let (x, y, other) = (rt.zeros(LEN).unwrap(), rt.zeros(LEN).unwrap(), rt.data(vec![0]));
    let (started, has_started) = std::sync::mpsc::channel();
    let (_busy, released) = std::sync::mpsc::channel::<()>();
    let task = rt.task(other.update()).cpu(move |_| _ = (started.send(()), released.recv()));
    task.submit().unwrap();
    has_started.recv().unwrap();

    fill(&x, 3);
    add(&x, &y);
    drop(x);
    assert_all(&y, 3);
    drop(y);
    assert_eq!((rt.trim(), rt.trim()), (2 * BYTES, 0));
}

fn the_only_copy_stays_and_a_second_one_goes(target: &Target) {
    let rt = target.runtime();
    let x = rt.zeros(LEN).unwrap();
    fill(&x, 1);
    rt.wait().unwrap();
    assert_eq!((rt.trim(), rt.stats().bytes_to_host), (0, 0));
    assert_all(&x, 1);
    assert_eq!(rt.trim(), BYTES);
    increment(&x);
    assert_all(&x, 2);
    assert_eq!(rt.stats().bytes_to_device, BYTES as u64);
}

fn a_stale_copy_goes_while_the_host_works_on_its_data(target: &Target) {
    let rt = target.runtime();
    let x = rt.zeros(LEN).unwrap();
    fill(&x, 1);
    rt.host(x.write(), |x| x.fill(5)).unwrap();
    let gate = gate(&x);
    increment(&x);
    assert_eq!(rt.trim(), BYTES);
    drop(gate);
    assert_all(&x, 6);
}

fn a_copy_that_a_task_or_a_lease_wants_stays(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let (x, y) = (rt.data(vec![1; LEN]), rt.zeros(LEN).unwrap());
    let lease = rt.lease(x.read(), &stream).unwrap();
    assert_eq!(rt.trim(), 0);
    let gate = gate(&y);
    add(&x, &y);
    drop(lease);
    assert_eq!(rt.trim(), 0);
    drop(gate);
    assert_all(&y, 1);
    assert_eq!(rt.stats().bytes_to_device, 2 * BYTES as u64);
}

fn a_copy_that_is_arriving_stays(target: &Target) {
    let rt = target.runtime();
    let (x, hold) = (rt.data(vec![1; LEN]), target.hold(Call::Upload));
    increment(&x);
    until(|| rt.stats().device_allocations > 0);
    assert_eq!(rt.trim(), 0);
    drop(hold);
    assert_all(&x, 2);
}

fn a_block_goes_with_the_last_of_its_parts(target: &Target) {
    let rt = target.runtime();
    let x = rt.data(vec![1; 2 * LEN]);
    increment(&x);
    let halves = x.chunks(LEN).unwrap();
    assert_all(&halves[0], 2);
    assert_eq!(rt.trim(), 0);
    // One half has lost its place in the block.
    increment(&x);
    assert_all(&x, 3);
    assert!(rt.trim() >= 2 * BYTES);
    assert_eq!(rt.trim(), 0);
    assert_all(&x, 3);
}

fn spare_pinned_memory_is_given_back(target: &Target) {
    let rt = target.runtime();
    let [kept, dropped] = [(); 2].map(|()| rt.staging::<u32>(LEN, Place::Device(0)).unwrap());
    rt.host((kept.write(), dropped.write()), |(kept, _)| kept.fill(4)).unwrap();
    drop(dropped);
    assert_eq!((rt.trim() / BYTES, rt.trim()), (1, 0));
    assert_all(&kept, 4);
}

fn a_body_may_trim(target: &Target) {
    let rt = target.runtime();
    let (live, dropped) = (rt.data(vec![1; LEN]), rt.data(vec![1; LEN]));
    [&live, &dropped].into_iter().for_each(read_on_device);
    rt.wait().unwrap();
    drop(dropped);
    let (on_cpu, on_gpu) = (rt.clone(), rt.clone());
    let task = rt.task(()).cpu(move |()| assert_eq!(on_cpu.trim(), BYTES));
    let task = task.gpu(move |_, ()| {
        assert_eq!(on_gpu.trim(), BYTES);
        Ok(())
    });
    task.submit().unwrap();
    rt.wait().unwrap();
    assert_eq!(rt.trim(), BYTES);
}

fn results_and_the_budget_hold_while_another_thread_trims(target: &Target) {
    const BUDGET: usize = 4 * 1024;
    let rt = target.builder().device_memory(BUDGET).build().unwrap();
    let (x, sum) = (rt.data(vec![0; 256]), rt.zeros(256).unwrap());
    let is_over = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_over.load(Relaxed) {
                rt.trim();
                std::thread::yield_now();
            }
        });
        let rounds = threads.spawn(|| {
            for round in 1..=100 {
                rt.task(x.write()).cpu(move |x| x.fill(round)).submit().unwrap();
                add(&x, &sum);
                add(&rt.data(vec![1; 256]), &sum);
                assert_all(&sum, round * (round + 3) / 2);
            }
        });
        let ended = rounds.join();
        is_over.store(true, Relaxed);
        ended.unwrap();
    });
    assert!(rt.stats().peak_device_bytes <= BUDGET as u64);
}

fn the_workspace_of_an_idle_stream_is_given_back(target: &Target) {
    target.simulator().unwrap().run_gpu_bodies();
    let rt = target.runtime();
    for release in [Runtime::trim, |rt: &Runtime| rt.release_spare(0)] {
        let x = rt.zeros::<u32>(LEN).unwrap();
        rt.task(x.write()).gpu(|gpu, _| gpu.workspace(3 * BYTES).map(drop)).submit().unwrap();
        rt.wait().unwrap();
        drop(x);
        assert_eq!(release(&rt), 4 * BYTES);
    }
}
