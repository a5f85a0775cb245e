//! Bulk uploads and downloads that succeed.

use warpline::device::Call;
use warpline::{AnyData, Error, Packing, Place};

use super::{addresses, assert_patterns, forget_on_host, pattern, tensors};
use crate::arithmetic::{add, dawdle, fill, increment};
use crate::target::{Target, gate, until};

test_on!([cpu, sim, cuda]:
    tensors_of_any_type_and_size_come_back_in_order,
    an_upload_takes_its_turn_after_the_writers,
    borrowed_tensors_and_parts_can_be_uploaded,
    wrong_arguments_are_refused,
);
test_on!([sim, cuda]:
    a_hundred_and_twenty_eight_tensors_take_one_allocation,
    eight_tensors_take_the_plain_path,
    the_threshold_is_a_setting,
    empty_resident_and_repeated_tensors_are_skipped,
    a_tensor_larger_than_a_chunk_streams_through,
    more_alignment_is_given_on_request,
    a_shared_allocation_goes_with_its_last_view,
    a_bulk_download_is_packed_too,
    a_trim_takes_uploaded_copies_back,
);
test_on!([sim]:
    a_task_that_another_thread_submits_waits_for_the_upload,
    tensors_on_another_device_come_by_way_of_the_host,
);

fn a_hundred_and_twenty_eight_tensors_take_one_allocation(target: &Target) {
    let rt = target.runtime();
    let all: Vec<_> = (0..128).map(|tensor| rt.data(pattern(tensor, 1 + 37 * tensor))).collect();
    let bytes: usize = rt.upload(&all).unwrap().iter().map(AnyData::bytes).sum();
    let stats = rt.stats();
    assert_eq!((stats.device_allocations, stats.copies), (1, 1));
    forget_on_host(&rt, &all);
    assert_patterns(&all);
    assert_eq!((stats.bytes_to_device, rt.stats().bytes_to_host), (bytes as u64, bytes as u64));
}

/// A buffer of its own starts at a multiple of 256, takes its own copy, and goes with its tensor.
fn eight_tensors_take_the_plain_path(target: &Target) {
    let rt = target.builder().device_memory(8 * 256).build().unwrap();
    let mut all = tensors(&rt, 8, 5);
    let at = addresses(target, &rt, &rt.upload(&all).unwrap());
    assert!(at.iter().all(|address| address % 256 == 0), "{at:x?}");
    assert_eq!(rt.stats().copies, 8);
    all.pop();
    rt.wait().unwrap();
    rt.upload(tensors(&rt, 1, 64)).unwrap();
    forget_on_host(&rt, &all);
    assert_patterns(&all);
}

fn the_threshold_is_a_setting(target: &Target) {
    let rt = target.runtime();
    let usual = Packing::default();
    for (count, packing, share) in [
        (63, usual, false),
        (64, usual, true),
        (2, usual.threshold(2), true),
        (2, usual.threshold(0), true),
        (5000, usual.threshold(usize::MAX), false),
    ] {
        let at = addresses(target, &rt, &rt.upload_with(tensors(&rt, count, 3), packing).unwrap());
        assert_eq!(at.windows(2).all(|pair| pair[1] == pair[0] + 16), share, "{count}");
    }
}

fn driver_calls_grow_with_bytes_and_not_with_tensors(target: &Target) {
    const COUNT: usize = 213_304;
    let rt = target.runtime();
    let values = |tensor| (0..193).map(move |element| (tensor % 9973 * 193 + element) as f32);
    let all = rt.upload((0..COUNT).map(|tensor| rt.data(values(tensor).collect()))).unwrap();
    let stats = rt.stats();
    assert!(stats.device_allocations + stats.copies < 200, "{stats:?}");
    assert_eq!(stats.bytes_to_device, COUNT as u64 * 193 * 4);
    assert!(addresses(target, &rt, &all).iter().all(|address| address % 16 == 0));

    forget_on_host(&rt, &all);
    rt.download(&all).unwrap();
    assert!(rt.stats().since(&stats).copies < 200);
    let is_right = |all: warpline::CollectionRef<'_>| {
        (0..COUNT).all(|tensor| all.get::<f32>(tensor).iter().copied().eq(values(tensor)))
    };
    assert!(rt.host(all.read(), is_right).unwrap());
}

#[test]
fn driver_calls_grow_with_bytes_and_not_with_tensors_on_sim() {
    driver_calls_grow_with_bytes_and_not_with_tensors(&Target::sim(0));
}

#[test]
#[ignore = "needs a GPU"]
fn driver_calls_grow_with_bytes_and_not_with_tensors_on_cuda() {
    driver_calls_grow_with_bytes_and_not_with_tensors(&Target::cuda());
}

fn tensors_of_any_type_and_size_come_back_in_order(target: &Target) {
    let (rt, mut rng) = (target.runtime(), fastrand::Rng::with_seed(target.seed));
    let (mut expected, mut all) = (Vec::new(), Vec::new());
    for _ in 0..300 {
        let mut bytes = vec![0; 24 * rng.usize(..40)];
        let kind = rng.u8(..5);
        rng.fill(if kind == 4 { &mut [] } else { &mut bytes });
        bytes.truncate(bytes.len().saturating_sub(if kind == 0 { rng.usize(..24) } else { 0 }));
        all.push(match kind {
            0 => rt.data(bytes.clone()).any(),
            1 => rt.data(bytemuck::pod_collect_to_vec::<_, u16>(&bytes)).any(),
            2 => rt.data(bytemuck::pod_collect_to_vec::<_, f64>(&bytes)).any(),
            3 => rt.data(bytemuck::pod_collect_to_vec::<_, [u8; 3]>(&bytes)).any(),
            _ => rt.zeros::<u32>(bytes.len() / 4).unwrap().any(),
        });
        expected.push(bytes);
    }
    let all = rt.upload(all).unwrap();
    if !target.devices.is_empty() {
        assert_eq!(rt.stats().copies, 1);
        forget_on_host(&rt, &all);
    }
    let found = all.iter().map(|tensor| rt.host(tensor.read(), <[u8]>::to_vec).unwrap());
    assert!(found.eq(expected));
}

fn empty_resident_and_repeated_tensors_are_skipped(target: &Target) {
    let rt = target.runtime();
    let (all, empty) = (tensors(&rt, 5000, 4), rt.data(Vec::<u32>::new()));
    rt.upload([&empty; 100]).unwrap();
    assert_eq!(rt.stats().contexts_created, 0);

    rt.upload(&all[..100]).unwrap();
    increment(&all[100]);
    let twice = rt.upload(all.iter().chain([&empty]).chain(&all)).unwrap();
    assert_eq!((twice.len(), rt.stats().bytes_to_device), (10_001, 16 * 5000));
    let before = rt.stats();
    rt.upload(&twice).unwrap();
    assert_eq!(rt.stats(), before);

    // Repeats do not count towards the threshold.
    let few = tensors(&rt, 2, 4);
    rt.upload(few.iter().cycle().take(200)).unwrap();
    assert_eq!(rt.stats().since(&before).copies, 2);
}

fn a_tensor_larger_than_a_chunk_streams_through(target: &Target) {
    let rt = target.builder().threads(1).build().unwrap();
    let len = |tensor| if tensor == 40 { (9 << 18) + 3 } else { 7 };
    let all: Vec<_> = (0..70).map(|tensor| rt.data(pattern(tensor, len(tensor)))).collect();
    rt.upload(&all).unwrap();
    assert_eq!(rt.stats().device_allocations, 1);
    assert!((5..=7).contains(&rt.stats().copies), "{:?}", rt.stats());
    forget_on_host(&rt, &all);
    assert_patterns(&all);
}

fn more_alignment_is_given_on_request(target: &Target) {
    let rt = target.runtime();
    for (count, align) in [(100, 1), (100, 64), (100, 4096), (3, 4096), (3, 2 << 20)] {
        let all = tensors(&rt, count, 3);
        let uploaded = rt.upload_with(&all, Packing::default().align(align)).unwrap();
        let at = addresses(target, &rt, &uploaded);
        assert!(at.iter().all(|address| address % align.max(16) == 0), "{at:x?}");
        forget_on_host(&rt, &all);
        assert_patterns(&all);
    }
}

fn a_shared_allocation_goes_with_its_last_view(target: &Target) {
    let rt = target.runtime();
    let mut all = tensors(&rt, 128, 4096);
    rt.upload(&all).unwrap();
    forget_on_host(&rt, &all);
    let last = all.swap_remove(77);
    drop(all);
    assert_eq!(rt.trim(), 0);
    let others = tensors(&rt, 128, 4096);
    rt.upload(others.iter().rev()).unwrap();
    drop(others);
    assert_eq!(rt.trim(), 2 << 20);

    let copy = rt.data(vec![0; 4096]);
    dawdle(&last);
    add(&last, &copy);
    drop(last);
    assert_eq!(copy.to_vec().unwrap(), pattern(77, 4096));
    drop(copy);
    assert_eq!(rt.trim(), 4 << 20);
}

fn a_bulk_download_is_packed_too(target: &Target) {
    let rt = target.runtime();
    let all = tensors(&rt, 1000, 10);
    rt.upload(&all).unwrap();
    all.iter().step_by(2).for_each(increment);
    rt.download(all.iter().chain(&all)).unwrap();
    assert_eq!((rt.stats().copies, rt.stats().bytes_to_host), (2, 500 * 40));
    for (index, tensor) in all.iter().enumerate() {
        let expected = pattern(index, 10).into_iter().map(|value| value + 1 - index as u32 % 2);
        assert!(tensor.to_vec().unwrap().into_iter().eq(expected));
    }
    forget_on_host(&rt, &all);
    assert_eq!(rt.stats().copies, 2);
}

fn a_trim_takes_uploaded_copies_back(target: &Target) {
    let rt = target.runtime();
    let all = tensors(&rt, 128, 4096);
    rt.upload(&all).unwrap();
    assert_patterns(&all[..5]);
    assert_eq!(rt.trim(), 2 << 20);
    rt.upload(&all).unwrap();
    forget_on_host(&rt, &all);
    assert_patterns(&all);
}

fn an_upload_takes_its_turn_after_the_writers(target: &Target) {
    let rt = target.runtime();
    let all = tensors(&rt, 200, 4);
    let gate = gate(&all[0]);
    rt.task(all[0].write()).cpu(|x| x.fill(5)).submit().unwrap();
    add(&all[0], &all[1]);
    rt.task(all[1].update()).cpu(|x| x[0] = 9).submit().unwrap();
    fill(&all[2], 7);
    std::thread::scope(|threads| {
        let upload = threads.spawn(|| rt.upload(&all).unwrap());
        until(|| target.devices.is_empty() || rt.stats().copies > 0);
        assert!(!upload.is_finished());
        drop(gate);
    });
    if !target.devices.is_empty() {
        forget_on_host(&rt, &all);
    }
    let found = [0, 1, 2, 3].map(|index| all[index].to_vec().unwrap());
    assert_eq!(
        found,
        [vec![5; 4], vec![9, 1_000_009, 1_000_010, 1_000_011], vec![7; 4], pattern(3, 4)]
    );
}

fn a_task_that_another_thread_submits_waits_for_the_upload(target: &Target) {
    let rt = target.runtime();
    let (all, hold) = (tensors(&rt, 100, 4), target.hold(Call::Upload));
    std::thread::scope(|threads| {
        threads.spawn(|| rt.upload(&all).unwrap());
        until(|| rt.stats().copies > 0);
        increment(&all[1]);
        increment(&all[2].part(1..2).unwrap());
        assert_eq!((rt.trim(), rt.stats().launches), (0, 0));
        drop(hold);
    });
    assert_eq!(all[1].to_vec().unwrap(), [1_000_004, 1_000_005, 1_000_006, 1_000_007]);
    assert_eq!(all[2].to_vec().unwrap(), [2_000_006, 2_000_008, 2_000_008, 2_000_009]);
    assert_eq!(rt.stats().bytes_to_device, 1600);
}

fn tensors_on_another_device_come_by_way_of_the_host(target: &Target) {
    let both = Target {
        devices: vec![target.devices[0].clone(), crate::target::launching_ahead(5)],
        seed: 0,
    };
    let rt = both.runtime();
    let all = tensors(&rt, 500, 4);
    rt.upload_with(&all, Packing::default().place(Place::Device(1))).unwrap();
    let task = rt.task(all[..250].iter().map(|tensor| tensor.update()).collect::<Vec<_>>());
    task.place(Place::Device(1)).cpu(|_| ()).submit().unwrap();
    rt.upload(&all).unwrap();
    assert!(rt.stats().copies < 50, "{:?}", rt.stats());
    forget_on_host(&rt, &all);
    assert_patterns(&all);
}

fn borrowed_tensors_and_parts_can_be_uploaded(target: &Target) {
    let rt = target.runtime();
    let (mut lent, whole) = (vec![[1, 2]; 100], rt.data(vec![3; 1000]));
    rt.scope(|scope| {
        let lent: Vec<_> = lent.iter_mut().map(|pair| scope.borrow_mut(pair)).collect();
        let parts = whole.chunks(10)?;
        rt.upload(lent.iter().chain(&parts).chain([&whole]))?;
        lent.iter().chain(&parts[..50]).chain([&whole]).for_each(increment);
        Ok::<_, Error>(())
    })
    .unwrap();
    assert_eq!(lent, [[2, 3]; 100]);
    assert_eq!(whole.to_vec().unwrap(), [[5; 500], [4; 500]].concat());
    assert_eq!(rt.stats().bytes_to_device, 4800 * target.devices.len() as u64);
}

fn wrong_arguments_are_refused(target: &Target) {
    let rt = target.runtime();
    let (all, foreign) = (tensors(&rt, 5000, 1), Target::cpu().runtime().data(vec![1]));
    let refusal = |packing| rt.upload_with(&all, packing).unwrap_err();
    for align in [0, 24, 4 << 20] {
        assert!(matches!(refusal(Packing::default().align(align)), Error::Setting { .. }));
    }
    let nowhere = Packing::default().place(Place::Device(1));
    assert!(matches!(refusal(nowhere), Error::NoSuchPlace { .. }));
    assert!(matches!(rt.download([&foreign]), Err(Error::ForeignData { .. })));
    assert!(matches!(rt.upload(all.iter().chain([&foreign])), Err(Error::ForeignData { .. })));
    assert_eq!(rt.trim(), 0);

    let (inner, tensor) = (rt.clone(), all[0].clone());
    let body = move |()| assert!(matches!(inner.upload([tensor]), Err(Error::WaitInsideTask)));
    rt.task(()).cpu(body).submit().unwrap();
    rt.wait().unwrap();
    assert_patterns(&all);
}
