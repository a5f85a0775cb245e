//! Submitting without ever waiting.

use std::sync::Arc;
use std::sync::mpsc::channel;
use std::thread;

use warpline::{Error, Reduction};

use crate::kernels::MIX;
use crate::target::{Target, gate, until};

test_on!([cpu, sim, cuda]: a_full_window_refuses_a_task_and_changes_nothing);
test_on!([cpu]:
    no_body_runs_on_the_submitting_thread,
    a_body_and_a_recording_always_find_room,
);

fn a_full_window_refuses_a_task_and_changes_nothing(target: &Target) {
    let rt = target.builder().window(8).build().unwrap();
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; 4]));
    let closed = gate(&x);
    let attempt = || rt.task((x.read(), y.update())).kernel(&MIX, 1).try_submit();
    // `submit` would wait for the gate at the last of these.
    (0..7).for_each(|_| attempt().unwrap());
    assert!(matches!(attempt(), Err(Error::WindowFull)));

    let token = Arc::new(());
    let held = token.clone();
    let reducing = rt.task(y.reduce(Reduction::sum())).cpu(move |_| drop(held)).try_submit();
    assert!(matches!(reducing, Err(Error::WindowFull)));
    assert_eq!((Arc::strong_count(&token), rt.unfinished(), rt.stats().tasks), (1, 8, 8));

    drop(closed);
    until(|| attempt().is_ok());
    assert_eq!(y.to_vec().unwrap(), [8; 4]);
}

fn no_body_runs_on_the_submitting_thread(target: &Target) {
    let rt = target.builder().threads(1).window(2).build().unwrap();
    let (sender, threads) = channel();
    for _ in 0..200 {
        until(|| {
            let sender = sender.clone();
            let task = rt.task(()).cpu(move |()| sender.send(thread::current().id()).unwrap());
            task.try_submit().is_ok()
        });
    }
    assert!(threads.iter().take(200).all(|id| id != thread::current().id()));
}

fn a_body_and_a_recording_always_find_room(target: &Target) {
    let rt = target.builder().window(1).build().unwrap();
    let x = rt.data(vec![0]);
    let (closed, opened) = channel::<()>();
    rt.task(()).cpu(move |()| _ = opened.recv()).try_submit().unwrap();
    let graph = rt.record(|recorder| recorder.task(x.update()).cpu(|x| x[0] += 1).try_submit());
    drop(closed);
    graph.unwrap().replay();
    let inner = x.clone();
    let body =
        move |()| Ok(inner.runtime().task(inner.update()).cpu(|x| x[0] *= 10).try_submit()?);
    rt.task(()).cpu(body).submit().unwrap();
    rt.wait().unwrap();
    assert_eq!(x.to_vec().unwrap(), [10]);
}
