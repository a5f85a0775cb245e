//! Whatever is dropped, and whenever, submitted work runs and nothing is left behind.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use warpline::device::{Call, Holdings};
use warpline::{Error, Packing, Place, Stored};

use crate::arithmetic::{add, dawdle, fail, increment};
use crate::target::{Target, gate, until};

test_on!([cpu, sim, cuda]:
    everything_may_be_dropped_in_any_order_with_work_in_flight,
    a_body_may_hold_the_last_handle,
    a_scope_writes_back_while_it_unwinds,
    the_body_of_a_skipped_task_is_dropped,
);

test_on!([sim]: a_waker_on_a_copy_thread_may_hold_the_last_handle);

fn everything_may_be_dropped_in_any_order_with_work_in_flight(target: &Target) {
    for order in 0..24 {
        let rt = target.runtime();
        let (whole, other) = (rt.data(vec![1; 8]), rt.data(vec![10; 4]));
        let (part, (sender, seen)) = (whole.part(4..).unwrap(), channel());
        dawdle(&other);
        increment(&whole);
        add(&other, &part);
        let last = rt.task(whole.read()).place(Place::Cpu);
        last.cpu(move |whole| sender.send(whole.to_vec()).unwrap()).submit().unwrap();

        let own = target.devices.first().map(|d| (d.alloc::<u8>(1).unwrap(), d.stream().unwrap()));
        let mut things: Vec<Box<dyn Any>> =
            vec![Box::new(rt), Box::new(whole), Box::new(part), Box::new((other, own))];
        for index in [order % 4, order / 4 % 3, order / 12, 0] {
            things.remove(index);
        }
        assert_eq!(seen.try_recv().unwrap(), [2, 2, 2, 2, 12, 12, 12, 12]);
    }
    if target.simulator().is_some() {
        let memory = target.devices[0].memory().unwrap();
        assert_eq!(memory.free, memory.total);
    }
}

fn a_body_may_hold_the_last_handle(target: &Target) {
    let (x, (sender, seen)) = (target.runtime().data(vec![0]), channel());
    let (gate, kept) = (gate(&x), x.clone());
    let body = move || {
        kept.runtime().detached(|| {
            increment(&kept);
            let last = kept.runtime().task(kept.read()).place(Place::Cpu);
            last.cpu(move |x| sender.send(x[0]).unwrap()).submit()
        })
    };
    let twin = body.clone();
    x.runtime().task(x.read()).cpu(move |_| body()).gpu(move |_, _| twin()).submit().unwrap();
    drop(x);
    drop(gate);
    assert_eq!(seen.recv(), Ok(1));
    if target.simulator().is_some() {
        until(|| target.devices[0].memory().is_ok_and(|memory| memory.free == memory.total));
    }
}

struct Once(Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Wake for Once {
    fn wake(self: Arc<Self>) {
        self.0.lock().unwrap().take().unwrap()();
    }
}

/// A load ends on a copy thread, which so wakes whoever waits for all work.
fn a_waker_on_a_copy_thread_may_hold_the_last_handle(target: &Target) {
    let (rt, stalled) = (target.runtime(), target.hold(Call::Upload));
    let (loader, (sender, seen)) = (rt.clone(), channel());
    let loading = std::thread::spawn(move || {
        let read = |_, _: &mut [u8]| Ok::<_, Error>(());
        loader.load_buffers([Stored::new::<u8>(0, 64)], Packing::default(), read).unwrap();
    });
    until(|| rt.unfinished() > 0);
    let mut all_done = Box::pin(rt.wait_async());
    let waker = Waker::from(Arc::new(Once(Mutex::new(Some(Box::new(move || {
        loading.join().unwrap();
        let is_refused = matches!(rt.wait(), Err(Error::WaitInsideTask));
        drop(rt);
        sender.send((std::thread::current().name().map(String::from), is_refused)).unwrap();
    }))))));
    assert!(all_done.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
    drop(stalled);
    assert_eq!(seen.recv(), Ok((Some("warpline-copy".into()), true)));
    drop(all_done);
    until(|| target.simulator().unwrap().holdings() == Holdings::default());
}

fn a_scope_writes_back_while_it_unwinds(target: &Target) {
    let (rt, mut memory) = (target.runtime(), [1; 4]);
    let unwound = catch_unwind(AssertUnwindSafe(|| {
        rt.scope::<(), Error>(|scope| {
            let x = scope.borrow_mut(&mut memory);
            dawdle(&x);
            increment(&x);
            panic!("boom")
        })
    }));
    assert!(unwound.is_err());
    assert_eq!(memory, [2; 4]);
}

fn the_body_of_a_skipped_task_is_dropped(target: &Target) {
    let (rt, captured) = (target.runtime(), Arc::new(()));
    let x = rt.data(vec![0]);
    fail(&x, "culprit");
    assert!(rt.wait().is_err());
    let (for_cpu, for_gpu) = (captured.clone(), captured.clone());
    let task = rt.task(x.read()).cpu::<_, ()>(move |_| unreachable!("{for_cpu:?}"));
    task.gpu(move |_, _| unreachable!("{for_gpu:?}")).submit().unwrap();
    assert!(rt.wait().unwrap_err().to_string().contains("culprit"));
    assert_eq!(Arc::strong_count(&captured), 1);
}
