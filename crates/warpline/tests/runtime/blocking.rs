//! GPU bodies that may block.

use std::sync::mpsc::channel;

use warpline::device::{Device, DeviceMut, Stream};
use warpline::{
    BodyError, Builder, Cause, Data, Error, Nested, Place, Reduction, Runtime, Unrecordable,
};

use crate::arithmetic::Status;
use crate::failure::task_error;
use crate::leases::increment_on;
use crate::target::Target;

test_on!([sim, cuda]:
    they_take_their_turns_among_other_tasks,
    one_that_blocks_holds_up_only_its_dependents,
    one_that_fails_or_is_skipped_poisons_what_it_writes,
    they_stream_more_than_the_budget,
    they_reduce_commute_and_gather_like_others,
    they_have_no_children_and_cannot_wait_or_be_recorded,
    a_scope_waits_for_them,
    those_that_are_ready_go_by_priority,
);

fn builder(target: &Target) -> Builder {
    target.simulator().inspect(|sim| sim.run_gpu_bodies());
    target.builder()
}

fn runtime(target: &Target) -> Runtime {
    builder(target).build().unwrap()
}

fn add_one(stream: &Stream, x: DeviceMut<'_, u32>) -> Result<(), BodyError> {
    increment_on(stream, x);
    Ok(())
}

fn increment(x: &Data<'_, u32>) {
    let task = x.runtime().task(x.update());
    task.gpu_blocking(add_one).submit().unwrap();
}

fn increment_on_launcher(x: &Data<'_, u32>) {
    x.runtime().task(x.update()).gpu(|gpu, x| add_one(gpu.stream(), x)).submit().unwrap();
}

fn they_take_their_turns_among_other_tasks(target: &Target) {
    let rt = runtime(target);
    let x = rt.data(vec![0u32; 4]);
    for _ in 0..3 {
        increment(&x);
        increment_on_launcher(&x);
        increment(&x);
        rt.task(x.update()).cpu(|x| x.iter_mut().for_each(|x| *x *= 2)).submit().unwrap();
    }
    assert_eq!(x.to_vec().unwrap(), [42; 4]);
}

fn one_that_blocks_holds_up_only_its_dependents(target: &Target) {
    let rt = runtime(target);
    let ((go, gate), [x, y]) = (channel::<()>(), [1u32, 1].map(|value| rt.data(vec![value])));
    let id = target.devices[0].id();
    let blocks = move |_: &Stream, _: DeviceMut<'_, u32>| {
        assert_eq!(Device::current().unwrap().id(), id);
        gate.recv()
    };
    rt.task(x.update()).gpu_blocking(blocks).submit().unwrap();
    increment_on_launcher(&x);
    increment_on_launcher(&y);
    assert_eq!(y.to_vec().unwrap(), [2]);
    assert!(rt.unfinished() >= 2);
    go.send(()).unwrap();
    assert_eq!(x.to_vec().unwrap(), [2]);
}

fn one_that_fails_or_is_skipped_poisons_what_it_writes(target: &Target) {
    let rt = runtime(target);
    let [x, y, z] = [1u32; 3].map(|value| rt.data(vec![value]));
    rt.task(x.update()).name("first").gpu_blocking(|_, _| Err(Status(7))).submit().unwrap();
    let skipped = rt
        .task((x.read(), y.update()))
        .gpu_blocking(|_, _| -> Result<(), BodyError> { unreachable!() });
    skipped.submit().unwrap();
    increment_on_launcher(&y);
    increment(&z);
    assert_eq!(task_error(rt.wait()).downcast_ref(), Some(&Status(7)));
    assert_eq!(task_error(y.to_vec()).task(), "first");
    assert_eq!(z.to_vec().unwrap(), [2]);

    rt.task(z.update())
        .gpu_blocking(|_, _| -> Result<(), BodyError> { panic!("boom") })
        .submit()
        .unwrap();
    assert!(matches!(task_error(z.to_vec()).cause(), Cause::Panic(text) if text == "boom"));
}

fn they_stream_more_than_the_budget(target: &Target) {
    const LEN: usize = 1 << 18;
    let rt = builder(target).device_memory(4 << 20).build().unwrap();
    let all = rt.zeros::<u32>(10 * LEN).unwrap();
    all.chunks(LEN).unwrap().iter().cycle().take(20).for_each(increment);
    assert!(all.to_vec().unwrap().iter().all(|&value| value == 2));
    assert!(rt.stats().evictions > 0 && rt.stats().peak_device_bytes <= 4 << 20);

    increment(&all);
    assert!(matches!(task_error(all.to_vec()).cause(), Cause::DeviceMemory { .. }));
}

fn they_reduce_commute_and_gather_like_others(target: &Target) {
    let rt = runtime(target);
    let x = rt.data(vec![10u32, 20]);
    let sum = Reduction::new(0, |into, from| into.iter_mut().zip(from).for_each(|(a, b)| *a += b));
    x.chunks(1).unwrap().iter().for_each(increment);
    for _ in 0..3 {
        rt.task(x.commute()).gpu_blocking(add_one).submit().unwrap();
    }
    // A simulated device cannot run the kernel that fills a reduction's buffer.
    let count = if target.simulator().is_none() { 3 } else { 0 };
    for _ in 0..count {
        rt.task(x.reduce(sum)).gpu_blocking(add_one).submit().unwrap();
    }
    assert_eq!(x.to_vec().unwrap(), [14 + count, 24 + count]);
}

fn they_have_no_children_and_cannot_wait_or_be_recorded(target: &Target) {
    let rt = runtime(target);
    let x = rt.data(vec![1u32]);
    let own = x.clone();
    let task = rt.task(x.update()).gpu_blocking(move |_, _| {
        assert!(matches!(own.to_vec(), Err(Error::WaitInsideTask)));
        own.runtime().task(own.update()).place(Place::Cpu).cpu(|_| ()).submit()
    });
    task.submit().unwrap();
    let failure = task_error(rt.wait());
    assert!(matches!(
        failure.downcast_ref(),
        Some(Error::Nested { cause: Nested::Unsupported, .. })
    ));

    let recorded = rt.record(|_| rt.task(()).gpu_blocking(|_, ()| Ok(())).submit());
    assert!(matches!(recorded, Err(Error::Unrecordable(Unrecordable::RunsOnce { .. }))));
}

fn a_scope_waits_for_them(target: &Target) {
    let (rt, mut values, mut calls) = (runtime(target), [1u32, 2], 0);
    rt.scope(|scope| {
        let x = scope.borrow_mut(&mut values);
        let task = scope.task(x.update()).gpu_blocking(|stream, x| {
            calls += 1;
            add_one(stream, x)
        });
        task.submit()
    })
    .unwrap();
    assert_eq!((values, calls), ([2, 3], 1));
}

fn those_that_are_ready_go_by_priority(target: &Target) {
    let rt = runtime(target);
    let ((go, gate), (note, order)) = (channel::<()>(), channel());
    let started = note.clone();
    let first = move |_: &Stream, ()| {
        started.send(9).unwrap();
        gate.recv()
    };
    rt.task(()).gpu_blocking(first).submit().unwrap();
    assert_eq!(order.recv(), Ok(9));
    for priority in [0, 2, 1] {
        let note = note.clone();
        rt.task(())
            .priority(priority)
            .gpu_blocking(move |_, ()| note.send(priority))
            .submit()
            .unwrap();
    }
    // The launcher comes to this task after the others.
    rt.task(()).priority(-1).gpu(move |_, ()| go.send(())).submit().unwrap();
    assert_eq!(Vec::from_iter(order.iter().take(3)), [2, 1, 0]);
}
