//! Device addresses that leave the runtime, for work on the user's own stream.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use warpline::device::{Call, Device, DeviceMut, Stream};
use warpline::{Error, Place};

use crate::arithmetic::{A_WHILE, INCREMENT, ONE_THREAD, SPIN, add, dawdle, fail, increment};
use crate::failure::task_error;
use crate::target::Target;

test_on!([sim, cuda]:
    a_lease_takes_its_turn_between_tasks,
    leased_data_keeps_its_address_while_other_memory_churns,
    a_lease_of_poisoned_data_is_refused_and_changes_nothing,
    an_open_lease_holds_up_neither_submitters_nor_readers,
    a_stream_of_another_device_gets_no_lease,
);
test_on!([sim]:
    a_refused_lease_keeps_later_writers_behind_earlier_readers,
    a_lease_whose_stream_cannot_wait_is_ordered_on_the_host,
    an_upload_after_a_refused_lease_does_not_overtake_earlier_users,
    a_lease_that_is_still_awaited_opens_the_window,
);

fn own_stream(target: &Target) -> Stream {
    target.devices[0].stream().unwrap()
}

/// The user's own work, which is slow on a GPU.
pub fn increment_on(stream: &Stream, x: DeviceMut<'_, u32>) {
    let (address, n) = (x.ptr() as usize, x.len());
    if stream.device().as_sim().is_some() {
        // SAFETY: the lease holds the elements for this stream.
        let elements = move || unsafe { std::slice::from_raw_parts_mut(address as *mut u32, n) };
        return stream.simulate(move || elements().iter_mut().for_each(|x| *x += 1)).unwrap();
    }
    // SAFETY: as above, and the vector is one column of `n` elements.
    unsafe {
        stream.launch(&SPIN, ONE_THREAD, (A_WHILE,)).unwrap();
        stream.launch(&INCREMENT, n, (x, n, 1usize, n)).unwrap();
    }
}

fn a_lease_takes_its_turn_between_tasks(target: &Target) {
    let (rt, stream) = (target.runtime(), own_stream(target));
    let (x, sum) = (rt.data(vec![1; 4]), rt.zeros(4).unwrap());
    for _ in 0..3 {
        dawdle(&sum);
        add(&x, &sum);
        let mut lease = rt.lease(x.update(), &stream).unwrap();
        add(&x, &sum);
        increment_on(&stream, lease.views());
    }
    assert_eq!(sum.to_vec().unwrap(), [(1 + 2) + (2 + 3) + (3 + 4); 4]);
    assert_eq!(rt.stats().bytes_to_device, 16);
}

fn leased_data_keeps_its_address_while_other_memory_churns(target: &Target) {
    let (rt, stream) = (target.builder().device_memory(512).build().unwrap(), own_stream(target));
    let x = rt.data(vec![5u32; 64]);
    let mut lease = rt.lease(x.read(), &stream).unwrap();
    let address = lease.views().ptr();
    for round in 0..20 {
        rt.task(x.read_once()).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
        let temporary = rt.data(vec![round; 64]);
        add(&x, &temporary);
        assert_eq!(temporary.to_vec().unwrap(), [round + 5; 64]);
    }
    assert_eq!(rt.lease(x.read(), &stream).unwrap().views().ptr(), address);
    assert_eq!(rt.stats().bytes_to_device, 21 * 256);
}

fn a_lease_of_poisoned_data_is_refused_and_changes_nothing(target: &Target) {
    let (rt, stream) = (target.runtime(), own_stream(target));
    let (poisoned, sound) = (rt.data(vec![0]), rt.data(vec![1]));
    increment(&sound);
    dawdle(&poisoned);
    fail(&poisoned, "culprit");
    assert_eq!(task_error(rt.lease((poisoned.read(), sound.write()), &stream)).task(), "culprit");
    assert_eq!(sound.to_vec().unwrap(), [2]);
}

fn an_open_lease_holds_up_neither_submitters_nor_readers(target: &Target) {
    let (rt, stream) = (target.builder().window(4).build().unwrap(), own_stream(target));
    let x = rt.data(vec![1]);
    let lease = rt.lease(x.read(), &stream).unwrap();
    assert_eq!(x.to_vec().unwrap(), [1]);
    rt.wait().unwrap();
    (0..100).for_each(|_| increment(&x));
    drop(lease);
    assert_eq!(x.to_vec().unwrap(), [101]);
}

fn a_stream_of_another_device_gets_no_lease(target: &Target) {
    let (rt, foreign) = (target.runtime(), Device::sim(0).stream().unwrap());
    assert!(matches!(rt.lease(rt.data(vec![0]).read(), &foreign), Err(Error::ForeignStream)));
}

fn a_refused_lease_keeps_later_writers_behind_earlier_readers(target: &Target) {
    let (rt, stream) = (target.runtime(), own_stream(target));
    let (poisoned, x) = (rt.data(vec![0]), rt.zeros(1).unwrap());
    rt.task(poisoned.write()).cpu(|_| Err("no".into())).submit().unwrap();
    increment(&x);
    assert!(rt.wait().is_err());

    let (hold, was_read) = (target.hold(Call::Launch), Arc::new(AtomicBool::new(false)));
    let (reader, flag) = (rt.lease(x.read(), &stream).unwrap(), was_read.clone());
    stream.simulate(move || flag.store(true, Relaxed)).unwrap();
    drop(reader);
    assert!(rt.lease((poisoned.read(), x.update()), &stream).is_err());
    // This reader is skipped, so it has nothing of its own to wait for.
    rt.task((x.read(), poisoned.read())).place(Place::Device(0)).cpu(|_| ()).submit().unwrap();
    let writer = rt.task(x.write()).place(Place::Cpu);
    writer.cpu(move |x| x[0] = was_read.load(Relaxed).into()).submit().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(10));
    drop(hold);
    assert_eq!(x.to_vec().unwrap(), [1]);
}

fn a_lease_whose_stream_cannot_wait_is_ordered_on_the_host(target: &Target) {
    let (rt, stream) = (target.runtime(), own_stream(target));
    let x = rt.zeros(4).unwrap();
    target.simulator().unwrap().fail(Call::Wait, 0);
    increment_on(&stream, rt.lease(x.update(), &stream).unwrap().views());
    assert_eq!(x.to_vec().unwrap(), [1; 4]);
}

fn an_upload_after_a_refused_lease_does_not_overtake_earlier_users(target: &Target) {
    let (rt, slow, quick) = (target.runtime(), own_stream(target), own_stream(target));
    let (poisoned, stalled, x) =
        (rt.data(vec![0u32]), rt.zeros::<u32>(1).unwrap(), rt.data(vec![1u32]));
    fail(&poisoned, "poison");
    rt.wait().unwrap_err();
    let hold = target.hold(Call::Launch);
    increment_on(&slow, rt.lease(stalled.update(), &slow).unwrap().views());
    let skipped = rt.task((x.read(), poisoned.read(), stalled.read())).place(Place::Device(0));
    skipped.cpu(|_| ()).submit().unwrap();
    assert!(rt.lease((poisoned.read(), x.update()), &quick).is_err());

    std::thread::scope(|threads| {
        let writer = threads.spawn(|| {
            drop(rt.lease(x.read(), &quick).unwrap());
            rt.host(x.update(), |x| x[0] += 1).unwrap();
        });
        std::thread::sleep(std::time::Duration::from_millis(50));
        assert!(!writer.is_finished(), "the skipped task still has `x`");
        drop(hold);
    });
    assert_eq!(x.to_vec().unwrap(), [2]);
}

fn a_lease_that_is_still_awaited_opens_the_window(target: &Target) {
    let (rt, stream) = (target.builder().window(16).build().unwrap(), own_stream(target));
    let x = rt.data(vec![0u32]);
    let gate = crate::target::gate(&x);
    std::thread::scope(|threads| {
        let lessee = threads.spawn(|| drop(rt.lease(x.read(), &stream).unwrap()));
        crate::target::until(|| rt.unfinished() == 2);
        (0..40).for_each(|_| increment(&x));
        drop(gate);
        lessee.join().unwrap();
    });
    assert_eq!(x.to_vec().unwrap(), [40]);
}
