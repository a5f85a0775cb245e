//! What waits for what, and what it costs in streams and events.

use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier, Mutex};

use warpline::device::Call;
use warpline::{Error, Place};

use crate::arithmetic::{add, dawdle, fill, increment};
use crate::target::{Target, gate, until};

test_on!([cpu, sim, cuda]:
    a_host_read_needs_no_flush,
    a_host_write_between_two_algorithms_is_seen_by_the_second,
    four_threads_submit_on_shared_handles,
    a_body_may_submit_beyond_the_window_but_not_wait,
    a_read_waits_for_its_own_writers_only,
    ready_tasks_start_in_order_of_priority,
);
test_on!([sim, cuda]:
    a_resident_chain_takes_one_stream_and_few_events,
    a_task_follows_a_slow_cpu_task_while_other_kernels_load,
);
test_on!([cpu]:
    independent_tasks_run_at_once,
    a_burst_of_tasks_wakes_a_worker_for_each,
    a_submitter_stays_within_the_window,
);

fn a_host_read_needs_no_flush(target: &Target) {
    let x = target.runtime().data(vec![0; 1000]);
    for round in 1..=3 {
        dawdle(&x);
        increment(&x);
        assert_eq!(x.to_vec().unwrap(), [round; 1000]);
    }
}

fn a_host_write_between_two_algorithms_is_seen_by_the_second(target: &Target) {
    let rt = target.runtime();
    let (x, sum) = (rt.data(vec![1; 64]), rt.zeros(64).unwrap());
    dawdle(&sum);
    (0..10).for_each(|_| add(&x, &sum));
    rt.host(x.write(), |x| x.fill(100)).unwrap();
    for (x, sum) in x.chunks(16).unwrap().iter().zip(&sum.chunks(16).unwrap()) {
        add(x, sum);
    }
    assert_eq!(sum.to_vec().unwrap(), [110; 64]);
}

fn four_threads_submit_on_shared_handles(target: &Target) {
    let rt = target.builder().window(64).build().unwrap();
    let (one, total) = (rt.data(vec![1; 8]), rt.zeros(8).unwrap());
    std::thread::scope(|threads| {
        for thread in 0..4 {
            let (rt, one, total) = (&rt, &one, &total);
            threads.spawn(move || {
                for round in 1..=250 {
                    add(one, total);
                    let own = total.part(2 * thread..2 * thread + 2).unwrap();
                    let on_cpu = rt.task(own.update()).place(Place::Cpu);
                    if round % 25 == 0 {
                        on_cpu.cpu(|own| own.iter_mut().for_each(|x| *x += 1)).submit().unwrap();
                        assert!(own.to_vec().unwrap()[0] > round);
                    }
                }
            });
        }
    });
    assert_eq!(total.to_vec().unwrap(), [1010; 8]);
    assert_eq!(rt.stats().tasks, 1040);
}

fn a_body_may_submit_beyond_the_window_but_not_wait(target: &Target) {
    let rt = target.builder().threads(1).window(2).build().unwrap();
    let (x, (sender, refusals)) = (rt.data(vec![0]), channel());
    let inner = x.clone();
    let body = move || {
        (0..20).for_each(|_| increment(&inner));
        let rt = inner.runtime();
        sender.send([inner.to_vec().map(drop), rt.wait(), rt.scope(|_| Ok(()))]).unwrap();
        Ok(())
    };
    let twin = body.clone();
    rt.task(()).cpu(move |()| body()).gpu(move |_, ()| twin()).submit().unwrap();
    rt.wait().unwrap();
    for refusal in refusals.recv().unwrap() {
        assert!(matches!(refusal, Err(Error::WaitInsideTask)), "{refusal:?}");
    }
    assert_eq!(x.to_vec().unwrap(), [20]);
}

fn a_read_waits_for_its_own_writers_only(target: &Target) {
    let x = target.runtime().data(vec![0; 8]);
    let (left, right) = (x.part(..4).unwrap(), x.part(4..).unwrap());
    let gate = gate(&left);
    increment(&left);
    increment(&right);
    assert_eq!(right.to_vec().unwrap(), [1; 4]);
    drop(gate);
    assert_eq!(x.to_vec().unwrap(), [1; 8]);
}

fn ready_tasks_start_in_order_of_priority(target: &Target) {
    let rt = target.builder().threads(1).build().unwrap();
    let (x, order) = (rt.zeros::<u32>(1).unwrap(), Arc::new(Mutex::new(Vec::new())));
    let gate = gate(&x);
    // Its readers become ready all at once, on the thread that runs them.
    fill(&x, 1);
    // A simulated device runs bodies in its own order, except on its one urgent stream.
    let priorities = if target.simulator().is_some() { [2, 1, 5, 3, 4] } else { [0, -2, 5, -1, 1] };
    for priority in priorities {
        let (order, twin) = (order.clone(), order.clone());
        let task = rt.task(x.read()).priority(1 + priority);
        task.cpu(move |_| order.lock().unwrap().push(priority))
            .gpu(move |_, _| {
                twin.lock().unwrap().push(priority);
                Ok(())
            })
            .submit()
            .unwrap();
    }
    drop(gate);
    rt.wait().unwrap();
    let order = order.lock().unwrap();
    assert!(order.len() == 5 && order.is_sorted_by(|a, b| a > b), "{order:?}");
}

fn a_resident_chain_takes_one_stream_and_few_events(target: &Target) {
    let rt = target.runtime();
    let x = rt.zeros(32).unwrap();
    (0..10_000).for_each(|_| increment(&x));
    rt.wait().unwrap();
    let stats = rt.stats();
    assert_eq!((stats.tasks, stats.kernels), (10_000, 10_000));
    assert_eq!((stats.copies, stats.stream_waits, stats.streams_created), (0, 0, 1));
    assert!(stats.events_recorded <= 200, "{stats:?}");
    assert_eq!(x.to_vec().unwrap(), [10_000; 32]);
}

/// Loading a kernel may wait for the whole context, which must not be waiting for the host.
fn a_task_follows_a_slow_cpu_task_while_other_kernels_load(target: &Target) {
    let rt = target.runtime();
    let (slow, other) = (rt.data(vec![1; 8]), rt.zeros(8).unwrap());
    increment(&slow);
    let gate = gate(&slow);
    increment(&slow);
    until(|| target.devices[0].stats().launches == 1);
    fill(&other, 5);
    dawdle(&other);
    assert_eq!(other.to_vec().unwrap(), [5; 8]);
    drop(gate);
    add(&other, &slow);
    assert_eq!(slow.to_vec().unwrap(), [8; 8]);
}

fn independent_tasks_run_at_once(target: &Target) {
    let rt = target.runtime();
    let (x, barrier) = (rt.data(vec![0u32; 3]), Arc::new(Barrier::new(3)));
    let shared = rt.data(vec![0u32]);
    for _ in 0..50 {
        rt.task(shared.update()).cpu(|_| ()).submit().unwrap();
        for part in x.chunks(1).unwrap() {
            let barrier = barrier.clone();
            rt.task((shared.read(), part.update()))
                .cpu(move |_| _ = barrier.wait())
                .submit()
                .unwrap();
        }
    }
    rt.wait().unwrap();
}

fn a_burst_of_tasks_wakes_a_worker_for_each(target: &Target) {
    const THREADS: usize = 8;
    for _ in 0..20 {
        let rt = target.builder().threads(THREADS).build().unwrap();
        let barrier = Arc::new(Barrier::new(THREADS));
        for barrier in std::iter::repeat_n(barrier, THREADS) {
            rt.task(()).cpu(move |()| _ = barrier.wait()).submit().unwrap();
        }
        rt.wait().unwrap();
    }
}

fn a_submitter_stays_within_the_window(target: &Target) {
    let rt = target.builder().window(10).build().unwrap();
    let x = rt.data(vec![0]);
    std::thread::scope(|threads| {
        let _gate = gate(&x);
        threads.spawn(|| {
            for _ in 0..1000 {
                increment(&x);
                assert!(rt.unfinished() <= 10);
            }
        });
        until(|| rt.unfinished() >= 10);
    });
    assert_eq!(x.to_vec().unwrap(), [1000]);
}

#[test]
fn cpu_tasks_go_on_while_a_device_is_stalled() {
    crate::target::watched(|| {
        let target = Target::sim(0);
        let rt = target.runtime();
        let (stalled, free) = (rt.data(vec![0]), rt.data(vec![0]));
        let hold = target.hold(Call::Launch);
        (0..2000).for_each(|_| increment(&stalled));
        rt.task(free.update()).cpu(|free| free[0] = 1).submit().unwrap();
        assert_eq!(free.to_vec().unwrap(), [1]);
        assert!(rt.stats().kernels < 1000, "the launcher runs only so far ahead");
        drop(hold);
        assert_eq!(stalled.to_vec().unwrap(), [2000]);
    });
}
