//! Tasks accumulate into one datum at the same time, and its next user sees them all.

use std::collections::HashSet;
use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier, Mutex};

use warpline::device::{Direction, Extent};
use warpline::{Error, Number, Place, Reduction, Runtime};

use crate::arithmetic::{
    ADD, INCREMENT, Status, Vector, add, fill, increment, increment_region, set_status,
};
use crate::failure::task_error;
use crate::kernels::{LOWER, contribute, keep_least, mix_at};
use crate::target::{Target, gate};

test_on!([cpu]:
    contributors_run_at_once_on_buffers_of_their_own,
    a_task_cannot_read_what_it_reduces,
);
test_on!([cpu, sim, cuda]:
    a_contributor_does_not_wait_for_an_earlier_one,
    a_contributor_does_not_wait_for_an_earlier_reduction,
    a_read_or_an_update_sees_all_earlier_contributions,
    a_write_replaces_earlier_contributions,
    a_split_takes_the_contributions_to_the_parts,
    a_scope_ends_with_the_contributions_in_the_borrowed_memory,
    another_reduction_starts_from_the_result_of_the_last,
    buffers_start_as_an_identity_that_is_not_zero,
    every_number_has_a_sum_a_minimum_and_a_maximum,
    a_tile_is_reduced_within_its_matrix,
    a_failing_contributor_poisons_the_result_only,
);
test_on!([sim, cuda]:
    a_lease_sees_all_earlier_contributions,
    a_reduction_on_a_device_stays_there,
    a_loop_of_small_reductions_adds_two_kernels_each_and_keeps_to_one_stream,
    dropped_data_takes_its_buffers_with_it,
    a_recording_keeps_no_more_buffers_than_it_has_contributors,
);

/// More contributions than a device has buffers, from each place in turn. They add up to 24.
fn add_24(target: &Target, sum: &Vector<'_>) {
    let twos = sum.runtime().data(vec![2; sum.len()]);
    target.places().into_iter().cycle().take(12).for_each(|place| contribute(place, &twos, sum));
}

fn contributors_run_at_once_on_buffers_of_their_own(target: &Target) {
    for deterministic in [false, true] {
        let rt = target.builder().deterministic(deterministic).build().unwrap();
        let (sum, together) = (rt.data(vec![100u32; 4]), Arc::new(Barrier::new(3)));
        let buffers = Arc::new(Mutex::new(HashSet::new()));
        buffers.lock().unwrap().insert(rt.host(sum.read(), |sum| sum.as_ptr().addr()).unwrap());
        for amount in 1..=3 {
            let (together, buffers) = (together.clone(), buffers.clone());
            let task = rt.task(sum.reduce(Reduction::sum())).cpu(move |buffer| {
                buffer[0] += amount;
                buffers.lock().unwrap().insert(buffer.as_ptr().addr());
                together.wait();
                assert_eq!(buffer, [amount, 0, 0, 0]);
            });
            task.submit().unwrap();
        }
        assert_eq!(sum.to_vec().unwrap(), [106, 100, 100, 100]);
        assert_eq!(buffers.lock().unwrap().len(), 4);
    }
}

fn a_contributor_does_not_wait_for_an_earlier_one(target: &Target) {
    let rt = target.runtime();
    let [late, sum, witness] = [(); 3].map(|()| rt.data(vec![1; 4]));
    // Nor for the data's last writer.
    let closed = [gate(&late), gate(&sum)];
    contribute(target.place(), &late, &sum);
    let task = rt.task((witness.update(), sum.reduce(Reduction::sum())));
    task.cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
    witness.to_vec().unwrap();
    drop(closed);
    assert_eq!(sum.to_vec().unwrap(), [2; 4]);
}

fn a_task_cannot_read_what_it_reduces(target: &Target) {
    let rt = target.runtime();
    let sum = rt.data(vec![1; 4]);
    add_24(target, &sum);
    let refused = rt.task((sum.read(), sum.reduce(Reduction::sum()))).cpu(|_| ()).submit();
    assert!(matches!(refused, Err(Error::Overlap { .. })));
    assert_eq!(sum.to_vec().unwrap(), [25; 4]);
}

fn a_read_or_an_update_sees_all_earlier_contributions(target: &Target) {
    let rt = target.runtime();
    for place in target.places() {
        let [sum, copy] = [(); 2].map(|()| rt.data(vec![1; 4]));
        add_24(target, &sum);
        mix_at(place, 0, &sum, &copy);
        add_24(target, &sum);
        let early = sum.to_vec_async();
        add_24(target, &sum);
        mix_at(place, 10, &copy, &sum);
        add_24(target, &sum);
        assert_eq!(sum.to_vec().unwrap(), [730 + 25 + 24; 4]);
        assert_eq!(pollster::block_on(early).unwrap(), [49; 4]);
    }
}

fn a_write_replaces_earlier_contributions(target: &Target) {
    let sum = target.runtime().data(vec![1; 4]);
    add_24(target, &sum);
    fill(&sum, 100);
    add_24(target, &sum);
    assert_eq!(sum.to_vec().unwrap(), [124; 4]);
}

fn a_split_takes_the_contributions_to_the_parts(target: &Target) {
    let sum = target.runtime().data(vec![1; 6]);
    add_24(target, &sum);
    let thirds = sum.chunks(2).unwrap();
    add_24(target, &thirds[0]);
    add_24(target, &sum);
    // A part's use ends the reduction of the whole.
    fill(&thirds[2], 0);
    assert_eq!(thirds[1].to_vec().unwrap(), [49; 2]);
    assert_eq!(sum.to_vec().unwrap(), [73, 73, 49, 49, 0, 0]);
}

fn a_lease_sees_all_earlier_contributions(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let (sum, copy) = (rt.data(vec![1; 4]), target.devices[0].alloc::<u32>(4).unwrap());
    add_24(target, &sum);
    let (mut lease, extent) =
        (rt.lease(sum.read(), &stream).unwrap(), Extent { width: 16, runs: 1 });
    let (from, to) =
        (extent.packed_at(lease.views().ptr() as u64), extent.packed_at(copy.address()));
    // SAFETY: both have four elements, and outlive the download that follows.
    unsafe { stream.copy(Direction::Within, from, to, extent) }.unwrap();
    assert_eq!(copy.download(&stream).unwrap(), [25; 4]);
}

fn a_scope_ends_with_the_contributions_in_the_borrowed_memory(target: &Target) {
    let mut sum = [1; 4];
    let lend = target.runtime().scope(|scope| {
        add_24(target, &scope.borrow_mut(&mut sum));
        Ok::<_, Error>(())
    });
    lend.unwrap();
    assert_eq!(sum, [25; 4]);
}

fn another_reduction_starts_from_the_result_of_the_last(target: &Target) {
    let rt = target.runtime();
    let (x, bound) = (rt.data(vec![1, 50]), rt.data(vec![30; 2]));
    add_24(target, &x);
    rt.task((bound.read(), x.reduce(Reduction::min()))).kernel(&LOWER, ()).submit().unwrap();
    add_24(target, &x);
    assert_eq!(x.to_vec().unwrap(), [49, 54]);
}

fn buffers_start_as_an_identity_that_is_not_zero(target: &Target) {
    let rt = target.runtime();
    // The second cannot be combined on a GPU. The length is no power of two.
    for least in [Reduction::min(), Reduction::new(u32::MAX, keep_least)] {
        let x = rt.data(vec![900; 1001]);
        for (offset, place) in (5..20).rev().zip(target.places().into_iter().rev().cycle()) {
            let bound = rt.data(Vec::from_iter(offset..offset + 1001));
            let task = rt.task((bound.read(), x.reduce(least))).place(place);
            task.kernel(&LOWER, ()).submit().unwrap();
        }
        assert!(x.to_vec().unwrap().into_iter().eq((5..1006).map(|x| x.min(900))));
    }
}

/// A lone contributor finds the identity, so it may copy its values in. It leaves the last alone.
fn reduce_once<T>(rt: &Runtime, reduction: Reduction<T>, old: [T; 3], new: [T; 2]) -> Vec<T>
where
    T: Number + Send + Sync,
{
    let (x, new) = (rt.data(old.to_vec()), rt.data(new.to_vec()));
    let task = rt.task((new.read(), x.reduce(reduction)));
    let task = task.cpu(|(new, x)| x[..2].copy_from_slice(new)).gpu(|gpu, (new, x)| {
        let extent = Extent { width: 2 * size_of::<T>(), runs: 1 };
        let (from, to) = (extent.packed_at(new.ptr() as u64), extent.packed_at(x.ptr() as u64));
        // SAFETY: both vectors have two elements.
        Ok(unsafe { gpu.stream().copy(Direction::Within, from, to, extent) }?)
    });
    task.submit().unwrap();
    x.to_vec().unwrap()
}

fn every_number_has_a_sum_a_minimum_and_a_maximum(target: &Target) {
    fn check<T>(rt: &Runtime, low: T, high: T, sum: T)
    where
        T: Number + Debug + PartialEq + Send + Sync,
    {
        assert_eq!(
            reduce_once(rt, Reduction::sum(), [low, high, low], [high, low]),
            [sum, sum, low]
        );
        assert_eq!(
            reduce_once(rt, Reduction::min(), [low, high, high], [high, low]),
            [low, low, high]
        );
        assert_eq!(
            reduce_once(rt, Reduction::max(), [low, high, low], [high, low]),
            [high, high, low]
        );
    }
    let rt = target.runtime();
    check(&rt, -1.5f32, 4.0, 2.5);
    check(&rt, -1.5f64, 4.0, 2.5);
    check(&rt, -3i32, 5, 2);
    check(&rt, -3i64 << 40, 5 << 40, 2 << 40);
    check(&rt, 3, u32::MAX, 2);
    check(&rt, 3, u64::MAX, 2);
    for reduction in [Reduction::min(), Reduction::max()] {
        assert_eq!(reduce_once(&rt, reduction, [f32::NAN, 1.0, 1.0], [1.0, f32::NAN]), [1.0; 3]);
    }
}

fn a_tile_is_reduced_within_its_matrix(target: &Target) {
    let rt = target.runtime();
    let matrix = rt.zeros_region::<u32>(4, 3).unwrap();
    increment_region(&matrix);
    let tile = matrix.part(1..3, 1..).unwrap();
    for place in target.places().into_iter().cycle().take(8) {
        let task = rt.task(tile.reduce(Reduction::sum())).place(place);
        let task =
            task.cpu(|mut y| y.columns_mut().flatten().for_each(|y| *y += 1)).gpu(|gpu, y| {
                let (rows, cols, pitch) = (y.rows(), y.cols(), y.pitch());
                // SAFETY: the kernel is given the region's own shape.
                unsafe { gpu.launch(&INCREMENT, rows * cols, (y, rows, cols, pitch)) }
            });
        task.submit().unwrap();
    }
    assert_eq!(matrix.to_vec().unwrap(), [1, 1, 1, 1, 1, 9, 9, 1, 1, 9, 9, 1]);
}

fn a_reduction_on_a_device_stays_there(target: &Target) {
    let rt = target.runtime();
    let [ones, sum, copy] = [(); 3].map(|()| rt.zeros(1000).unwrap());
    fill(&ones, 1);
    (0..40).for_each(|_| contribute(Place::Device(0), &ones, &sum));
    add(&sum, &copy);
    rt.wait().unwrap();
    assert_eq!(rt.stats().bytes_to_host, 0);
    assert_eq!(copy.to_vec().unwrap(), [40; 1000]);
}

fn a_failing_contributor_poisons_the_result_only(target: &Target) {
    for (place, deterministic) in
        target.places().into_iter().flat_map(|at| [(at, false), (at, true)])
    {
        let rt = target.builder().deterministic(deterministic).build().unwrap();
        let (sum, own) = (rt.data(vec![1; 4]), [(); 20].map(|()| rt.data(vec![1u32; 4])));
        for (index, own) in own.iter().enumerate() {
            let task = rt.task((own.update(), sum.reduce(Reduction::sum()))).place(place);
            task.name(format!("contributor {index}"))
                .cpu(move |_| if index == 1 { Err(Status(7).into()) } else { Ok(()) })
                .gpu(move |gpu, _| if index == 1 { set_status(gpu, 7) } else { Ok(()) })
                .submit()
                .unwrap();
        }
        assert_eq!(task_error(sum.to_vec()).task(), "contributor 1");
        assert!(own.iter().enumerate().all(|(index, own)| own.to_vec().is_err() == (index == 1)));

        add_24(target, &sum);
        assert_eq!(task_error(sum.to_vec()).task(), "contributor 1");
        fill(&sum, 1);
        add_24(target, &sum);
        assert_eq!(sum.to_vec().unwrap(), [25; 4]);
    }
}

fn dropped_data_takes_its_buffers_with_it(target: &Target) {
    const LEN: usize = 1 << 14;
    let rt = target.builder().device_memory(10 * 4 * LEN).build().unwrap();
    let (ones, ran) = (rt.zeros(LEN).unwrap(), Arc::new(AtomicUsize::new(0)));
    increment(&ones);
    for round in 0..20 {
        let sum = rt.zeros(LEN).unwrap();
        (0..8).for_each(|_| contribute(Place::Device(0), &ones, &sum));
        let count = ran.clone();
        let task = rt.task(sum.reduce(Reduction::sum()));
        task.cpu(move |_| _ = count.fetch_add(1, Relaxed)).submit().unwrap();
        if round % 2 == 0 {
            assert_eq!(sum.to_vec().unwrap()[LEN - 1], 8);
        }
        drop(sum);
        rt.wait().unwrap();
    }
    assert_eq!(ran.load(Relaxed), 20);
    drop(ones);
    rt.trim();
    // Only a device with nothing left on it has room for this.
    fill(&rt.zeros(10 * LEN).unwrap(), 1);
    rt.wait().unwrap();
}

fn a_contributor_does_not_wait_for_an_earlier_reduction(target: &Target) {
    let rt = target.runtime();
    let [ones, sum, seen, witness] = [(); 4].map(|()| rt.data(vec![1; 4]));
    let closed = gate(&sum);
    contribute(target.place(), &ones, &sum);
    add(&sum, &seen);
    let task = rt.task((witness.update(), sum.reduce(Reduction::sum())));
    task.cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
    witness.to_vec().unwrap();
    drop(closed);
    assert_eq!((sum.to_vec().unwrap(), seen.to_vec().unwrap()), (vec![2; 4], vec![3; 4]));
}

fn a_loop_of_small_reductions_adds_two_kernels_each_and_keeps_to_one_stream(target: &Target) {
    target.devices[0].assume_kernel_time(std::time::Duration::ZERO);
    let rt = target.runtime();
    let (x, sum) = (rt.data(vec![1; 20]), rt.data(vec![0]));
    let parts = x.chunks(1).unwrap();
    let iterate = || {
        let before = rt.stats();
        fill(&sum, 0);
        for part in &parts {
            let task = rt.task((part.read(), sum.reduce(Reduction::sum())));
            // SAFETY: both have one element.
            let task = task.gpu(|gpu, (x, sum)| unsafe { gpu.launch(&ADD, 1, (x, sum, 1usize)) });
            task.cpu(|(x, sum)| sum[0] += x[0]).submit().unwrap();
        }
        assert_eq!(sum.to_vec().unwrap(), [20]);
        rt.stats().since(&before)
    };
    // The kernels have to be timed first.
    let mut later = std::iter::repeat_with(iterate).skip(20);
    let stats = later.find(|stats| stats.events_recorded + stats.stream_waits == 0).unwrap();
    // On a GPU, one more kernel may make the copy.
    assert!((1 + 20 + 2..=1 + 20 + 3).contains(&stats.kernels) && stats.copies == 1, "{stats:?}");
}

fn a_recording_keeps_no_more_buffers_than_it_has_contributors(target: &Target) {
    let rt = target.builder().device_memory(2 << 20).build().unwrap();
    let (ones, sums) = (rt.data(vec![1; 256]), [(); 200].map(|()| rt.data(vec![0; 256])));
    let graph = rt.record(|_| {
        sums.iter().for_each(|sum| contribute(target.place(), &ones, sum));
        Ok::<_, Error>(())
    });
    graph.unwrap().replay_times(2);
    sums.iter().for_each(|sum| assert_eq!(sum.to_vec().unwrap(), [2; 256]));
}
