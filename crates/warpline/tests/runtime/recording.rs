//! What a recording refuses, and what may happen around one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::task::{Context, Waker};
use std::thread;

use cudarc::cublas::sys::{cublasDgemm_v2, cublasOperation_t::CUBLAS_OP_N};
use warpline::device::{Call, DeviceError};
use warpline::{BodyError, Cause, Data, Error, Gpu, Graph, Place, Runtime, Unrecordable};

use crate::arithmetic::{Status, fail, fill, increment};
use crate::failure::task_error;
use crate::kernels::{MIX, mix, mix_at};
use crate::replay::{record, try_record};
use crate::target::Target;

test_on!([cpu, sim, cuda]:
    what_cannot_be_replayed_is_refused_and_the_recording_goes_on,
    an_abandoned_recording_leaves_nothing_behind,
    poisoned_data_may_be_recorded,
    another_thread_works_on_while_tasks_are_collected,
    recordings_succeed_while_another_thread_churns,
);
test_on!([cpu]: a_body_cannot_record, a_graph_is_drawn_with_its_edges);
test_on!([sim, cuda]:
    a_recording_cannot_lease,
    a_recording_that_does_not_fit_fails_and_harms_nothing,
);
test_on!([sim]: a_refused_call_fails_the_recording_and_harms_nothing);
test_on!([cuda]:
    a_body_that_fails_in_the_capture_fails_the_recording,
    another_thread_works_on_during_the_capture,
    a_graph_that_uses_cublas_outlives_another,
);

#[track_caller]
fn refusal<T>(result: Result<T, Error>) -> Unrecordable {
    match result {
        Err(Error::Unrecordable(refusal)) => refusal,
        other => panic!("nothing was refused: {:?}", other.map(drop)),
    }
}

/// Runs ordinary tasks, and makes and replays a graph, which it returns.
#[track_caller]
fn assert_works(rt: &Runtime) -> Graph {
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; 4]));
    increment(&x);
    let graph = record(rt, || mix(10, &x, &y));
    (0..2).for_each(|_| graph.replay());
    assert_eq!(y.to_vec().unwrap(), [22; 4]);
    graph
}

/// Polls, allocates, frees and drops a graph.
fn meddle(rt: &Runtime, graph: Graph) {
    let x = rt.zeros(1 << 20).unwrap();
    fill(&x, 3);
    let _ = pin!(rt.wait_async()).poll(&mut Context::from_waker(Waker::noop()));
    drop(graph);
    assert_eq!(rt.host(x.read(), |x| x[x.len() - 1]).unwrap(), 3);
    drop(x);
    rt.trim();
}

fn what_cannot_be_replayed_is_refused_and_the_recording_goes_on(target: &Target) {
    let (rt, lent) = (target.builder().trace(true).build().unwrap(), [1; 4]);
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; 4]));
    let graph = rt.scope(|scope| {
        let lent = scope.borrow(&lent);
        rt.record(|recorder| {
            mix(10, &x, &y);
            let once = rt.task(y.update()).name("once").cpu(|y| y.fill(0)).submit();
            assert_eq!(refusal(once), Unrecordable::RunsOnce { task: "once".into() });
            let borrowing = rt.task((lent.read(), y.update())).kernel(&MIX, 0).submit();
            assert_eq!(refusal(borrowing), Unrecordable::Borrowed { task: "mix".into() });
            assert_eq!(refusal(try_record(&rt, || ())), Unrecordable::Nested);
            let waits = [
                refusal(rt.wait()),
                refusal(y.to_vec()),
                refusal(rt.host(y.write(), |y| y.fill(0))),
                refusal(rt.scope(|_| Ok(()))),
                refusal(rt.take_trace()),
                refusal(pollster::block_on(rt.wait_async())),
                refusal(pollster::block_on(y.to_vec_async())),
            ];
            assert!(waits.iter().all(|wait| *wait == Unrecordable::Wait), "{waits:?}");
            let overlapping = recorder.task((y.read(), y.write())).cpu(|_| ()).submit();
            assert!(matches!(overlapping, Err(Error::Overlap { .. })));
            recorder.task((x.read(), y.update())).kernel(&MIX, 10).submit()
        })
    });
    graph.unwrap().replay();
    assert_eq!(y.to_vec().unwrap(), [11; 4]);
}

fn a_recording_cannot_lease(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let x = rt.data(vec![1]);
    record(&rt, || {
        assert_eq!(refusal(rt.lease(x.read(), &stream)), Unrecordable::Wait);
        let later = pollster::block_on(rt.lease_async(x.read(), &stream));
        assert_eq!(refusal(later), Unrecordable::Wait);
    });
    assert_works(&rt);
}

fn a_body_cannot_record(target: &Target) {
    let rt = target.runtime();
    assert!(matches!(rt.host((), |()| try_record(&rt, || ())), Ok(Err(Error::WaitInsideTask))));
}

fn an_abandoned_recording_leaves_nothing_behind(target: &Target) {
    let rt = target.runtime();
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; 4]));
    let failed = rt.record(|_| {
        mix(1, &x, &y);
        Err::<(), BodyError>(Status(7).into())
    });
    assert_eq!(failed.unwrap_err().downcast_ref(), Some(&Status(7)));
    let panics = || {
        mix(1, &x, &y);
        panic!("on purpose")
    };
    assert!(catch_unwind(AssertUnwindSafe(|| record(&rt, panics))).is_err());
    record(&rt, || ()).replay();
    assert_eq!(y.to_vec().unwrap(), [0; 4]);
    assert_works(&rt);
}

fn poisoned_data_may_be_recorded(target: &Target) {
    let rt = target.runtime();
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; 4]));
    fail(&x, "earlier");
    let graph = record(&rt, || mix(1, &x, &y));
    assert_eq!(task_error(x.to_vec()).task(), "earlier");
    fill(&x, 2);
    graph.replay();
    assert_eq!(y.to_vec().unwrap(), [2; 4]);
}

fn a_graph_is_drawn_with_its_edges(target: &Target) {
    let rt = target.runtime();
    let [x, y, z] = [(); 3].map(|()| rt.data(vec![0; 4]));
    let steps = [(&x, &y), (&x, &z), (&y, &x)];
    let (graph, mut dot) =
        (record(&rt, || steps.iter().for_each(|(x, y)| mix(1, x, y))), Vec::new());
    graph.write_dot(&mut dot).unwrap();
    let dot = String::from_utf8(dot).unwrap();
    let edges: Vec<_> = dot.lines().map(str::trim).filter(|line| line.contains("->")).collect();
    assert_eq!((dot.matches("\"mix\"").count(), edges), (3, vec!["0 -> 2;", "1 -> 2;"]));
}

fn a_recording_that_does_not_fit_fails_and_harms_nothing(target: &Target) {
    const LEN: usize = 1 << 18;
    let rt = target.builder().device_memory(3 * 4 * LEN).build().unwrap();
    let data = [1, 2, 3, 4].map(|value| rt.data(vec![value; LEN]));
    let assert_no_room = |result| {
        let error = task_error::<Graph>(result);
        assert!(matches!(error.cause(), Cause::DeviceMemory { .. }), "{error}");
        rt.wait().unwrap();
    };
    // Each task would fit, but not all of them.
    assert_no_room(try_record(&rt, || data.chunks(2).for_each(|two| mix(1, &two[0], &two[1]))));
    // This would fit, but for another graph.
    let other = record(&rt, || mix(1, &data[0], &data[1]));
    assert_no_room(try_record(&rt, || mix(1, &data[2], &data[3])));
    other.replay();
    assert_eq!(data.each_ref().map(|x| x.to_vec().unwrap()[LEN - 1]), [1, 3, 3, 4]);
    assert_works(&rt);
}

fn a_refused_call_fails_the_recording_and_harms_nothing(target: &Target) {
    use Call::*;
    for call in [Alloc, AllocPinned, CreateStream, Capture, Launch, Instantiate] {
        let rt = target.runtime();
        let [x, y, z] = [1, 0, 0].map(|value| rt.data(vec![value; 4]));
        let submit = || {
            mix_at(Place::Cpu, 1, &x, &y);
            mix_at(Place::Device(0), 1, &y, &z);
        };
        target.simulator().unwrap().fail(call, 0);
        let injected = DeviceError::Injected(call);
        match try_record(&rt, submit) {
            Err(Error::Device(error)) => assert_eq!(error, injected),
            other => {
                assert!(matches!(task_error(other).cause(), Cause::Device(e) if *e == injected))
            }
        }
        rt.wait().unwrap();
        record(&rt, submit).replay();
        assert_eq!(z.to_vec().unwrap(), [1; 4]);
    }
}

fn a_body_that_fails_in_the_capture_fails_the_recording(target: &Target) {
    let rt = target.runtime();
    let [x, y] = [1, 0].map(|value| rt.data(vec![value; 4]));
    let fails = |body: fn(&mut Gpu<'_>) -> Result<(), BodyError>| {
        let error = task_error(rt.record(|recorder| {
            mix(1, &x, &y);
            recorder.task(y.update()).name("flawed").gpu(move |gpu, _| body(gpu)).submit()
        }));
        assert_eq!((error.task(), y.to_vec().unwrap()), ("flawed", vec![0; 4]));
        assert_works(&rt);
        error
    };
    let error = fails(|gpu| gpu.workspace(1 << 40).map(drop));
    assert!(matches!(error.cause(), Cause::Device(DeviceError::OutOfMemory { .. })), "{error}");
    let error = fails(|gpu| Ok(gpu.stream().synchronize()?));
    assert!(matches!(error.cause(), Cause::Device(_)), "{error}");
    let error = fails(|_| panic!("on purpose"));
    assert!(matches!(error.cause(), Cause::Panic(_)), "{error}");
}

fn another_thread_works_on_while_tasks_are_collected(target: &Target) {
    let rt = target.runtime();
    let ([x, y], old) = ([1, 0].map(|value| rt.data(vec![value; 4])), assert_works(&rt));
    let graph = record(&rt, || {
        mix(10, &x, &y);
        let other = || {
            meddle(&rt, old);
            mix(1, &x, &y);
            assert_works(&rt);
        };
        thread::scope(|scope| _ = scope.spawn(other));
        mix(10, &x, &y);
    });
    assert_eq!(y.to_vec().unwrap(), [1; 4]);
    graph.replay();
    assert_eq!(y.to_vec().unwrap(), [111; 4]);
}

fn recordings_succeed_while_another_thread_churns(target: &Target) {
    let (rt, done) = (target.runtime(), AtomicBool::new(false));
    thread::scope(|scope| {
        // A runtime of its own has a launcher of its own, which does not pause for a capture.
        for rt in [rt.clone(), target.runtime()] {
            let done = &done;
            scope.spawn(move || {
                while !done.load(Relaxed) {
                    meddle(&rt, assert_works(&rt));
                }
            });
        }
        let recorder = scope.spawn(|| (0..20).for_each(|_| drop(assert_works(&rt)))).join();
        done.store(true, Relaxed);
        recorder.unwrap();
    });
}

/// The side of the matrices.
const N: usize = 64;

/// A graph that adds the square of a matrix of ones to `sum`. Its body calls `pause` first and last.
fn product(sum: &Data<'static, f64>, pause: impl Fn() + Send + Sync + 'static) -> Graph {
    let (rt, n, op) = (sum.runtime(), N as i32, CUBLAS_OP_N);
    let ones = rt.data(vec![1.0f64; N * N]);
    let graph = rt.record(|recorder| {
        let task = recorder.task((ones.read(), sum.update())).gpu(move |gpu, (ones, sum)| {
            let (a, c) = (ones.ptr(), sum.ptr());
            pause();
            // SAFETY: both matrices are N × N.
            let called = gpu.stream().cublas("cublasDgemm", |handle| unsafe {
                cublasDgemm_v2(handle.cast(), op, op, n, n, n, &1.0, a, n, a, n, &1.0, c, n) as u32
            });
            pause();
            Ok(called?)
        });
        task.submit()
    });
    graph.unwrap()
}

#[track_caller]
fn assert_added(sum: &Data<'_, f64>, times: usize) {
    assert!(sum.to_vec().unwrap() == [(times * N) as f64; N * N]);
}

fn another_thread_works_on_during_the_capture(target: &Target) {
    let (rt, other) = (target.runtime(), target.runtime());
    let (sum, other_sum) = (rt.zeros(N * N).unwrap(), other.zeros(N * N).unwrap());
    let graphs = [(); 2].map(|()| (product(&sum, || ()), product(&other_sum, || ())));
    let turn = Arc::new(Barrier::new(2));
    thread::scope(|scope| {
        let meddler = scope.spawn(|| {
            graphs.map(|(own, others)| {
                turn.wait();
                // The capture must go on even if this fails.
                let outcome = catch_unwind(AssertUnwindSafe(|| {
                    drop(own);
                    let _ = pin!(rt.wait_async()).poll(&mut Context::from_waker(Waker::noop()));
                    assert_eq!(rt.data(vec![1]).to_vec().unwrap(), [1]);
                    others.replay();
                    other.wait().unwrap();
                    meddle(&other, others);
                    assert_works(&other);
                }));
                turn.wait();
                outcome.is_ok()
            })
        });
        let turn = turn.clone();
        let graph = product(&sum, move || (0..2).for_each(|_| _ = turn.wait()));
        assert_eq!(meddler.join().unwrap(), [true; 2]);
        (0..3).for_each(|_| graph.replay());
    });
    assert_added(&sum, 3);
    assert_added(&other_sum, 2);
}

fn a_graph_that_uses_cublas_outlives_another(target: &Target) {
    let rt = target.runtime();
    let sum = rt.zeros(N * N).unwrap();
    for (round, dropped) in [(1, 0), (2, 1)] {
        let mut graphs = vec![product(&sum, || ()), product(&sum, || ())];
        graphs.remove(dropped).replay();
        rt.wait().unwrap();
        let over_its_workspace = rt.zeros(8 << 20).unwrap();
        fill(&over_its_workspace, u32::MAX);
        (0..100).for_each(|_| graphs[0].replay());
        assert_added(&sum, 101 * round);
    }
}
