//! Deterministic mode gives the same bits in every run, and holds no task back for ever.

use std::collections::BTreeSet;
use std::time::Duration;

use warpline::{Builder, Error, Reduction, Runtime};

use crate::arithmetic::{Vector, add, increment};
use crate::kernels::{MIX, RAISE_BY, contribute, mix};
use crate::replay::record;
use crate::target::{Target, gate, until};
use crate::traces::spans;

test_on!([cpu, sim, cuda]:
    a_sum_of_floats_has_the_same_bits_in_every_run,
    every_kind_of_wait_lets_held_tasks_go,
    no_window_is_too_small,
);
test_on!([sim, cuda]:
    batches_are_the_same_in_every_run,
    a_lease_lets_held_tasks_go,
    an_open_lease_holds_up_only_the_tasks_on_its_data,
    dropping_the_runtime_lets_held_tasks_go,
    a_split_between_held_tasks_keeps_their_order,
    a_fixed_batch_of_tiny_inputs_fits_a_small_budget,
);

fn deterministic(target: &Target) -> Builder {
    target.builder().deterministic(true)
}

/// Differs from run to run.
fn jitter() {
    if fastrand::u8(..4) == 0 {
        std::thread::sleep(Duration::from_micros(fastrand::u64(..300)));
    }
}

/// A vector of ones, and some of zeros.
fn vectors<const N: usize>(rt: &Runtime) -> (Vector<'static>, [Vector<'static>; N]) {
    (rt.data(vec![1; 4]), [(); N].map(|()| rt.data(vec![0; 4])))
}

fn a_sum_of_floats_has_the_same_bits_in_every_run(target: &Target) {
    let run = |threads| {
        let rt = deterministic(target).threads(threads).build().unwrap();
        let (sum, mut random) = (rt.zeros::<f32>(16).unwrap(), fastrand::Rng::with_seed(1));
        for place in target.places().into_iter().cycle().take(120) {
            // Sizes this far apart round differently in almost any other order.
            let amount = (random.f32() - 0.5) * 2f32.powi(random.i32(0..12));
            let input = rt.zeros::<u32>(1).unwrap();
            rt.task(input.write()).cpu(|_| jitter()).submit().unwrap();
            let task = rt.task((input.read(), sum.reduce(Reduction::sum()))).place(place);
            let task = task.cpu(move |(_, sum)| {
                jitter();
                (1..).zip(sum).for_each(|(times, sum)| *sum += amount * times as f32);
            });
            // SAFETY: the buffer has 16 elements.
            task.gpu(move |gpu, (_, sum)| unsafe {
                gpu.launch(&RAISE_BY, 16, (amount, sum, 16usize))
            })
            .submit()
            .unwrap();
        }
        Vec::from_iter(sum.to_vec().unwrap().into_iter().map(f32::to_bits))
    };
    let results = BTreeSet::from([1, 2, 3, 3, 7].map(run));
    assert!(results.len() == 1 && !results.contains(&vec![0; 16]), "{results:?}");
}

fn batches_are_the_same_in_every_run(target: &Target) {
    let run = |threads| {
        let rt = deterministic(target).threads(threads).window(128).trace(true).build().unwrap();
        let ((_, data), mut random) = (vectors::<32>(&rt), fastrand::Rng::with_seed(1));
        for _ in 0..3 {
            data.iter().for_each(|x| rt.task(x.update()).cpu(|_| jitter()).submit().unwrap());
            for _ in 0..100 {
                let from = random.usize(0..32);
                mix(random.u32(1..3), &data[from], &data[(from + random.usize(1..32)) % 32]);
                jitter();
            }
        }
        let mixes = spans(&rt.take_trace().unwrap()).into_iter().filter(|span| span.name == "mix");
        let batch = |args: serde_json::Value| (args["task"].as_u64(), args["tasks"].as_u64());
        BTreeSet::from_iter(mixes.map(|span| batch(span.args)))
    };
    let first = run(1);
    assert_eq!(first.iter().map(|(_, tasks)| tasks.unwrap_or(1)).sum::<u64>(), 300);
    assert!(first.len() < 150, "{first:?}");
    [2, 4].into_iter().for_each(|threads| assert_eq!(run(threads), first));
}

fn every_kind_of_wait_lets_held_tasks_go(target: &Target) {
    let rt = deterministic(target).trace(true).build().unwrap();
    let (ones, [y, z]) = vectors(&rt);
    let hold = || [&y, &z].into_iter().for_each(|y| mix(1, &ones, y));
    let waits: [&dyn Fn(); 8] = [
        &|| rt.wait().unwrap(),
        &|| pollster::block_on(rt.wait_async()).unwrap(),
        &|| drop(y.to_vec().unwrap()),
        &|| drop(pollster::block_on(y.to_vec_async()).unwrap()),
        &|| drop(rt.take_trace().unwrap()),
        &|| record(&rt, || mix(1, &y, &rt.data(vec![0; 4]))).replay(),
        &|| {
            rt.scope(|scope| {
                scope.task((y.read(), rt.data(vec![0]).update())).kernel(&MIX, 1).submit()
            })
            .unwrap()
        },
        &|| {
            // These are submitted when the wait has begun, or just before.
            let (ones, closed) = (ones.clone(), gate(&y));
            let body = move |_: &[u32]| mix(1, &ones, &ones.runtime().data(vec![0; 4]));
            rt.task(y.read()).cpu(body).submit().unwrap();
            drop(closed);
            rt.wait().unwrap();
        },
    ];
    for wait in waits {
        hold();
        wait();
        until(|| rt.unfinished() == 0);
    }
    assert_eq!([y, z].map(|y| y.to_vec().unwrap()), [[8; 4]; 2]);
}

fn no_window_is_too_small(target: &Target) {
    for window in [1, 2, 3, 4, 7, 16] {
        let rt = deterministic(target).window(window).build().unwrap();
        let (ones, [submitted, tried, awaited, sum]) = vectors(&rt);
        let attempt =
            |y: &Vector<'_>| rt.task((ones.read(), y.update())).kernel(&MIX, 1).try_submit();
        (0..20).for_each(|_| mix(1, &ones, &submitted));
        (0..20).for_each(|_| until(|| !matches!(attempt(&tried), Err(Error::WindowFull))));
        for _ in 0..20 {
            pollster::block_on(rt.room_async());
            attempt(&awaited).unwrap();
        }
        for _ in 0..10 {
            // Each drop is a chore behind a held task, and takes room in the window.
            let ([a, b, c], y) = ([(); 3].map(|()| rt.data(vec![0u32; 4])), rt.data(vec![0; 4]));
            [a, b, c].into_iter().for_each(|x| mix(1, &x, &y));
        }
        (0..20).for_each(|_| contribute(target.place(), &ones, &sum));
        assert_eq!([submitted, tried, awaited, sum].map(|y| y.to_vec().unwrap()), [[20; 4]; 4]);
    }
}

fn a_lease_lets_held_tasks_go(target: &Target) {
    let (rt, stream) =
        (deterministic(target).build().unwrap(), target.devices[0].stream().unwrap());
    let (ones, [y]) = vectors(&rt);
    mix(1, &ones, &y);
    drop(rt.lease(y.update(), &stream).unwrap());
    mix(1, &ones, &y);
    drop(pollster::block_on(rt.lease_async(y.update(), &stream)).unwrap());
    assert_eq!(y.to_vec().unwrap(), [2; 4]);
}

fn an_open_lease_holds_up_only_the_tasks_on_its_data(target: &Target) {
    let (rt, stream) =
        (deterministic(target).build().unwrap(), target.devices[0].stream().unwrap());
    let (ones, [leased, free]) = vectors(&rt);
    let lease = rt.lease(leased.update(), &stream).unwrap();
    mix(1, &ones, &leased);
    mix(1, &ones, &free);
    assert_eq!(free.to_vec().unwrap(), [1; 4]);
    drop(lease);
    assert_eq!(leased.to_vec().unwrap(), [1; 4]);

    let before = rt.stats();
    [&leased, &free].into_iter().for_each(|y| mix(1, &ones, y));
    rt.wait().unwrap();
    assert_eq!(rt.stats().since(&before).launches, 1, "batches form again");

    let awaited = rt.lease_async(leased.update(), &stream);
    [&leased, &free].into_iter().for_each(|y| mix(1, &ones, y));
    assert_eq!(free.to_vec().unwrap(), [3; 4]);
    drop(awaited);
    assert_eq!(leased.to_vec().unwrap(), [3; 4]);
}

fn dropping_the_runtime_lets_held_tasks_go(target: &Target) {
    let rt = deterministic(target).build().unwrap();
    let (ones, ys) = vectors::<10>(&rt);
    ys.iter().for_each(|y| mix(1, &ones, y));
    drop((rt, ones, ys));
    assert_eq!(target.devices[0].stats().launches, 1);
}

fn a_split_between_held_tasks_keeps_their_order(target: &Target) {
    let rt = deterministic(target).build().unwrap();
    let (ones, [y, z]) = vectors(&rt);
    mix(10, &ones, &y);
    let halves = y.chunks(2).unwrap();
    // This is like the first task, and follows it only by way of the split.
    mix(10, &ones, &y);
    increment(&halves[0]);
    add(&y, &z);
    assert_eq!(z.to_vec().unwrap(), [12, 12, 11, 11]);
}

fn a_fixed_batch_of_tiny_inputs_fits_a_small_budget(target: &Target) {
    let rt = deterministic(target).device_memory(64 << 10).build().unwrap();
    let (xs, ys) = (rt.data(vec![1; 1000]), rt.zeros(1000).unwrap());
    increment(&ys);
    // Each input takes a block of its own, which is much larger than its one element.
    for (x, y) in xs.chunks(1).unwrap().iter().zip(&ys.chunks(1).unwrap()) {
        rt.task((x.read_once(), y.update())).kernel(&MIX, 1).submit().unwrap();
    }
    assert_eq!(ys.to_vec().unwrap(), [2; 1000]);
}
