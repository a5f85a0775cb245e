//! The waits as futures: polled by any executor, and dropped at any point.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use pollster::block_on;
use warpline::device::{Call, Device};
use warpline::{Cause, Error, Place};

use crate::arithmetic::{add, dawdle, fail, increment, increment_region};
use crate::failure::task_error;
use crate::target::{Target, gate, until};

test_on!([cpu, sim, cuda]:
    futures_take_their_turn_at_the_call,
    futures_outlive_their_handles_and_their_runtime,
    a_host_future_ignores_a_full_window,
    room_comes_when_half_of_a_full_window_has_finished,
    a_body_runs_whenever_its_future_is_dropped_or_forgotten,
    a_scope_waits_for_a_forgotten_future_on_its_data,
    only_the_latest_waker_is_kept_and_woken,
    a_dropped_future_keeps_no_waker,
    a_waker_may_poll_on_the_spot,
    a_waker_may_panic,
    a_failure_that_a_future_returned_does_not_come_back,
    a_failure_that_no_future_returned_comes_from_a_wait,
    a_skipped_host_future_changes_nothing,
    a_panic_reaches_the_poll_or_else_a_wait,
    a_body_cannot_wait_for_a_future,
    a_refusal_comes_from_the_poll,
);
test_on!([sim, cuda]:
    a_lease_future_takes_its_turn_at_the_call,
    a_lease_future_may_be_dropped_at_any_point,
    a_lease_that_is_granted_and_not_taken_holds_up_no_wait,
    a_runtime_ends_after_an_abandoned_lease,
    a_refused_lease_future_keeps_its_failure_and_closes_the_window,
    the_waker_of_a_lease_may_panic,
);
test_on!([sim]: a_failed_download_for_a_dropped_future_comes_from_a_wait);

#[derive(Default)]
struct Counter {
    wakes: AtomicUsize,
    panics: bool,
}

impl Counter {
    fn panicking() -> Arc<Self> {
        Arc::new(Self { panics: true, ..Self::default() })
    }

    fn wakes(&self) -> usize {
        self.wakes.load(SeqCst)
    }
}

impl Wake for Counter {
    fn wake(self: Arc<Self>) {
        self.wakes.fetch_add(1, SeqCst);
        assert!(!self.panics, "a waker panics on purpose");
    }
}

fn poll<F: Future + ?Sized>(future: &mut Pin<Box<F>>, waker: &Arc<Counter>) -> Poll<F::Output> {
    future.as_mut().poll(&mut Context::from_waker(&waker.clone().into()))
}

fn is_pending<F: Future + ?Sized>(future: &mut Pin<Box<F>>) -> bool {
    poll(future, &Arc::default()).is_pending()
}

type Boxed = Pin<Box<dyn Future<Output = ()> + Send>>;

/// One future of each kind that needs no device. With a window of 2, all wait for a gate on `x`.
fn each_kind(x: &warpline::Data<'_, u32>) -> [Boxed; 3] {
    let (read, wait) = (x.to_vec_async(), x.runtime().wait_async());
    [
        Box::pin(async { drop(read.await.unwrap()) }),
        Box::pin(async { wait.await.unwrap() }),
        Box::pin(x.runtime().room_async()),
    ]
}

fn futures_take_their_turn_at_the_call(target: &Target) {
    let rt = target.runtime();
    let (x, matrix) = (rt.data(vec![1; 4]), rt.region(vec![1, 2, 3, 4], 2, 2).unwrap());
    dawdle(&x);
    increment(&x);
    let first = x.to_vec_async();
    let thread = rt.host_async(x.update(), |x| {
        x[0] = 10;
        std::thread::current().name().map(String::from)
    });
    increment(&x);
    increment_region(&matrix);
    let (second, row) = (x.to_vec_async(), matrix.part(1.., ..).unwrap().to_vec_async());
    increment_region(&matrix);
    assert_eq!(block_on(row).unwrap(), [3, 5]);
    assert_eq!(block_on(second).unwrap(), [11, 3, 3, 3]);
    assert_eq!(block_on(thread).unwrap().unwrap(), "warpline-worker");
    assert_eq!(block_on(first).unwrap(), [2; 4]);
    block_on(rt.wait_async()).unwrap();
    assert_eq!((rt.unfinished(), rt.stats().tasks), (0, 5));
}

fn futures_outlive_their_handles_and_their_runtime(target: &Target) {
    let rt = target.runtime();
    let x = rt.data(vec![1]);
    increment(&x);
    let (read, host) = (x.to_vec_async(), rt.host_async(x.read(), |x| x[0]));
    let (wait, room) = (rt.wait_async(), rt.room_async());
    drop((x, rt));
    let all = async { (room.await, wait.await.unwrap(), read.await.unwrap(), host.await.unwrap()) };
    assert_eq!(std::thread::spawn(|| block_on(all)).join().unwrap(), ((), (), vec![2], 2));

    // What an executor with several threads asks of a task.
    let rt = target.runtime();
    let service: Boxed = Box::pin(async move {
        let (x, y) = (rt.data(vec![3u32]), rt.data(vec![4u32]));
        assert_eq!(rt.host_async((x.read(), y.read()), |(x, y)| x[0] + y[0]).await.unwrap(), 7);
    });
    block_on(service);
}

fn a_host_future_ignores_a_full_window(target: &Target) {
    let rt = target.builder().window(2).build().unwrap();
    let x = rt.data(vec![0]);
    let gate = gate(&x);
    (0..20).for_each(|_| drop(rt.host_async(x.update(), |x| x[0] += 1)));
    assert_eq!(rt.unfinished(), 21);
    drop(gate);
    assert_eq!(x.to_vec().unwrap(), [20]);
}

fn room_comes_when_half_of_a_full_window_has_finished(target: &Target) {
    let rt = target.builder().window(4).build().unwrap();
    let (x, waker) = (rt.data(vec![0]), Arc::<Counter>::default());
    let mut gates = vec![gate(&x), gate(&x), gate(&x)];
    assert!(!is_pending(&mut Box::pin(rt.room_async())));
    drop(x.to_vec_async());
    let mut room = Box::pin(rt.room_async());
    assert!(poll(&mut room, &waker).is_pending());
    gates.remove(0);
    until(|| rt.unfinished() == 3);
    assert!(poll(&mut room, &waker).is_pending() && waker.wakes() == 0);
    gates.remove(0);
    until(|| waker.wakes() == 1);
    assert!(!is_pending(&mut room));
}

fn a_body_runs_whenever_its_future_is_dropped_or_forgotten(target: &Target) {
    let (rt, result) = (target.runtime(), Arc::new(()));
    let x = rt.data(vec![0]);
    for (is_polled, is_ready, is_forgotten) in (0..8).map(|n| (n & 1 > 0, n & 2 > 0, n & 4 > 0)) {
        let (gate, result) = (gate(&x), if is_forgotten { Arc::new(()) } else { result.clone() });
        let mut future = Box::pin(rt.host_async(x.update(), |x| {
            x[0] += 1;
            result
        }));
        increment(&x);
        assert!(!is_polled || is_pending(&mut future));
        if is_ready {
            drop(gate);
            rt.wait().unwrap();
        }
        if is_forgotten { std::mem::forget(future) } else { drop(future) }
    }
    rt.wait().unwrap();
    assert_eq!((x.to_vec().unwrap(), Arc::strong_count(&result)), (vec![16], 1));
}

fn a_scope_waits_for_a_forgotten_future_on_its_data(target: &Target) {
    let (rt, mut values) = (target.runtime(), [1; 4]);
    let read = rt.scope(|scope| {
        let x = scope.borrow_mut(&mut values);
        dawdle(&x);
        std::mem::forget(rt.host_async(x.update(), |x| x[0] = 5));
        Ok::<_, Error>(x.to_vec_async())
    });
    assert_eq!(std::mem::take(&mut values), [5, 1, 1, 1]);
    assert_eq!(block_on(read.unwrap()).unwrap(), [5, 1, 1, 1]);
}

fn only_the_latest_waker_is_kept_and_woken(target: &Target) {
    let rt = target.builder().window(2).build().unwrap();
    let (x, [old, new]) = (rt.data(vec![0]), <[Arc<Counter>; 2]>::default());
    let gate = gate(&x);
    let mut futures = each_kind(&x);
    for waker in [&old, &new, &new] {
        assert!(futures.iter_mut().all(|future| poll(future, waker).is_pending()));
    }
    assert_eq!((Arc::strong_count(&old), Arc::strong_count(&new)), (1, 4));
    drop(gate);
    until(|| new.wakes() == 3);
    assert!(!futures.iter_mut().any(is_pending) && old.wakes() == 0);
}

fn a_dropped_future_keeps_no_waker(target: &Target) {
    let rt = target.builder().window(2).build().unwrap();
    let (x, waker) = (rt.data(vec![0]), Arc::<Counter>::default());
    let gate = gate(&x);
    assert!(each_kind(&x).iter_mut().all(|future| poll(future, &waker).is_pending()));
    assert_eq!(Arc::strong_count(&waker), 1);
    drop(gate);
    rt.wait().unwrap();
    assert_eq!(waker.wakes(), 0);
}

/// An executor with no thread: whoever wakes it polls.
struct Inline {
    future: Mutex<Option<Boxed>>,
    wakes: AtomicUsize,
}

impl Wake for Inline {
    fn wake(self: Arc<Self>) {
        let waker = Waker::from(self.clone());
        let mut unserved = usize::from(self.wakes.fetch_add(1, SeqCst) == 0);
        while unserved > 0 {
            let mut context = Context::from_waker(&waker);
            self.future.lock().unwrap().take_if(|it| it.as_mut().poll(&mut context).is_ready());
            unserved = self.wakes.fetch_sub(unserved, SeqCst) - unserved;
        }
    }
}

fn a_waker_may_poll_on_the_spot(target: &Target) {
    let (rt, (sender, result)) = (target.runtime(), channel());
    let stream = target.devices.first().map(|device| device.stream().unwrap());
    let x = rt.data(vec![0]);
    let gate = gate(&x);
    // It owns the last handles, so the runtime ends on one of its own threads.
    let service = async move {
        for round in 1..=20 {
            increment(&x);
            assert_eq!(x.to_vec_async().await.unwrap(), [2 * round - 1]);
            increment(&x);
            rt.room_async().await;
            rt.wait_async().await.unwrap();
            if let Some(stream) = &stream {
                drop(rt.lease_async(x.update(), stream).await.unwrap());
            }
        }
        sender.send(x.to_vec_async().await).unwrap();
    };
    Arc::new(Inline { future: Mutex::new(Some(Box::pin(service))), wakes: 0.into() }).wake();
    drop(gate);
    assert_eq!(result.recv().unwrap().unwrap(), [40]);
}

fn a_waker_may_panic(target: &Target) {
    let rt = target.builder().threads(1).window(2).build().unwrap();
    let (x, waker) = (rt.data(vec![0]), Counter::panicking());
    let gate = gate(&x);
    let mut futures = each_kind(&x);
    assert!(futures.iter_mut().all(|future| poll(future, &waker).is_pending()));
    drop(gate);
    until(|| waker.wakes() == 3);
    assert!(!futures.iter_mut().any(is_pending));
    increment(&x);
    assert_eq!(block_on(x.to_vec_async()).unwrap(), [1]);
}

fn a_failure_that_a_future_returned_does_not_come_back(target: &Target) {
    let rt = target.runtime();
    let (x, y) = (rt.data(vec![0]), rt.data(vec![0]));
    fail(&x, "read");
    assert_eq!(task_error(block_on(x.to_vec_async())).task(), "read");
    rt.wait().unwrap();
    fail(&y, "awaited");
    let waits = [rt.wait_async(), rt.wait_async()];
    assert!(waits.into_iter().all(|wait| task_error(block_on(wait)).task() == "awaited"));
    block_on(rt.wait_async()).unwrap();
}

fn a_failure_that_no_future_returned_comes_from_a_wait(target: &Target) {
    let rt = target.runtime();
    let x = rt.data(vec![0]);
    let gate = gate(&x);
    fail(&x, "culprit");
    let (mut read, mut wait) = (Box::pin(x.to_vec_async()), Box::pin(rt.wait_async()));
    assert!(is_pending(&mut read) && is_pending(&mut wait));
    drop(gate);
    until(|| rt.unfinished() == 0);
    drop((read, wait));
    assert_eq!(task_error(rt.wait()).task(), "culprit");
    assert_eq!(task_error(x.to_vec()).task(), "culprit");
}

fn a_skipped_host_future_changes_nothing(target: &Target) {
    let rt = target.runtime();
    let (poisoned, sound) = (rt.data(vec![0]), rt.data(vec![1]));
    increment(&sound);
    fail(&poisoned, "culprit");
    rt.wait().unwrap_err();
    drop(rt.host_async((poisoned.read(), sound.write()), |(_, sound)| sound[0] = 9));
    assert_eq!(task_error(rt.wait()).task(), "culprit");
    assert_eq!(sound.to_vec().unwrap(), [2]);
}

fn a_panic_reaches_the_poll_or_else_a_wait(target: &Target) {
    let rt = target.runtime();
    let x = rt.data(vec![0]);
    let future = rt.host_async(x.update(), |_| -> () { panic!("polled") });
    let panic = catch_unwind(AssertUnwindSafe(|| block_on(future))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"polled"));
    rt.wait().unwrap();
    assert!(matches!(task_error(x.to_vec()).cause(), Cause::Panic(text) if text == "polled"));
    drop(rt.host_async((), |()| -> () { panic!("dropped") }));
    assert!(matches!(task_error(rt.wait()).cause(), Cause::Panic(text) if text == "dropped"));
}

fn a_body_cannot_wait_for_a_future(target: &Target) {
    let rt = target.builder().threads(1).window(1).build().unwrap();
    let (x, inner) = (rt.data(vec![0]), rt.clone());
    let (early, y) = (x.to_vec_async(), x.clone());
    let refusals = rt.host_async((), move |()| {
        block_on(inner.room_async());
        let write = inner.host_async(y.write(), |y| y[0] = 1);
        [block_on(early).map(drop), block_on(write), block_on(inner.wait_async())]
    });
    assert!(block_on(refusals).unwrap().iter().all(|it| matches!(it, Err(Error::WaitInsideTask))));
    assert_eq!(x.to_vec().unwrap(), [0]);
}

fn a_refusal_comes_from_the_poll(target: &Target) {
    let (rt, foreign) = (target.runtime(), Device::sim(0).stream().unwrap());
    let x = rt.data(vec![0]);
    let overlap = rt.host_async((x.read(), x.write()), |_| ());
    assert!(matches!(block_on(overlap), Err(Error::Overlap { .. })));
    assert!(matches!(block_on(rt.lease_async(x.read(), &foreign)), Err(Error::ForeignStream)));
    rt.wait().unwrap();
}

fn a_lease_future_takes_its_turn_at_the_call(target: &Target) {
    let rt = target.builder().window(2).build().unwrap();
    let (x, stream) = (rt.data(vec![1; 4]), target.devices[0].stream().unwrap());
    let sum = rt.zeros(4).unwrap();
    let future = rt.lease_async(x.update(), &stream);
    (0..4).for_each(|_| add(&x, &sum));
    // What fills the window is waiting for the lease.
    block_on(rt.room_async());
    let mut lease =
        std::thread::scope(|all| all.spawn(|| block_on(future)).join()).unwrap().unwrap();
    assert_eq!((lease.views().len(), rt.stats().launches), (4, 0));
    drop(lease);
    assert_eq!(sum.to_vec().unwrap(), [4; 4]);
}

fn a_lease_future_may_be_dropped_at_any_point(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let (x, waker) = (rt.data(vec![0]), Arc::<Counter>::default());
    for (is_polled, is_granted) in (0..4).map(|n| (n & 1 > 0, n & 2 > 0)) {
        let gate = gate(&x);
        let mut future = Box::pin(rt.lease_async(x.update(), &stream));
        assert!(!is_polled || poll(&mut future, &waker).is_pending());
        if is_granted {
            drop(gate);
            rt.wait().unwrap();
        }
        increment(&x);
        drop(future);
    }
    // These race with their grants.
    for _ in 0..200 {
        let future = rt.lease_async(x.update(), &stream);
        increment(&x);
        drop(future);
    }
    rt.wait().unwrap();
    assert_eq!((x.to_vec().unwrap(), Arc::strong_count(&waker)), (vec![204], 1));
}

fn a_lease_that_is_granted_and_not_taken_holds_up_no_wait(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let x = rt.data(vec![1]);
    let mut future = Box::pin(rt.lease_async(x.read(), &stream));
    rt.wait().unwrap();
    assert_eq!(x.to_vec().unwrap(), [1]);
    assert!(!is_pending(&mut future));
}

fn a_runtime_ends_after_an_abandoned_lease(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let x = rt.data(vec![1]);
    let gate = gate(&x);
    drop(rt.lease_async(x.update(), &stream));
    let read = x.to_vec_async();
    drop((gate, x, rt));
    assert_eq!(block_on(read).unwrap(), [1]);
}

fn a_refused_lease_future_keeps_its_failure_and_closes_the_window(target: &Target) {
    let rt = target.builder().device_memory(256).window(2).build().unwrap();
    let (x, stream) = (rt.data(vec![0; 1000]), target.devices[0].stream().unwrap());
    task_error(block_on(rt.lease_async(x.read(), &stream)));
    rt.wait().unwrap();
    drop(rt.lease_async(x.read(), &stream));
    assert!(matches!(task_error(rt.wait()).cause(), Cause::DeviceMemory { .. }));
    let _gate = gate(&x);
    assert!(each_kind(&x).iter_mut().all(is_pending));
}

fn the_waker_of_a_lease_may_panic(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let (x, waker) = (rt.data(vec![0]), Counter::panicking());
    let gate = gate(&x);
    let mut future = Box::pin(rt.lease_async(x.update(), &stream));
    assert!(poll(&mut future, &waker).is_pending());
    drop(gate);
    until(|| waker.wakes() == 1);
    drop(block_on(future).unwrap());
    increment(&x);
    assert_eq!(x.to_vec().unwrap(), [1]);
}

fn a_failed_download_for_a_dropped_future_comes_from_a_wait(target: &Target) {
    let rt = target.runtime();
    let x = rt.zeros::<u32>(1).unwrap();
    rt.task(x.write()).place(Place::Device(0)).cpu(|x| x[0] = 1).submit().unwrap();
    // The quick way fails, and then the ordinary one.
    (0..2).for_each(|after| target.simulator().unwrap().fail(Call::Download, after));
    drop(x.to_vec_async());
    assert!(matches!(task_error(rt.wait()).cause(), Cause::Device(_)));
    assert_eq!(block_on(x.to_vec_async()).unwrap(), [1]);
}
