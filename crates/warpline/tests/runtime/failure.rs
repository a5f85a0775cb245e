//! A failure reaches everyone who waits for it, and nobody else.

use std::panic::{AssertUnwindSafe, catch_unwind};

use warpline::device::{Call, DeviceError};
use warpline::{Cause, Error, Runtime, TaskError};

use crate::arithmetic::{CRASH, ONE_THREAD, Status, Vector, add, dawdle, fail, fill, increment};
use crate::child;
use crate::target::{Target, gate, until, watched};

test_on!([cpu]:
    a_panic_whose_payload_panics_too_is_contained,
    a_wait_inside_a_task_is_refused_through_another_runtime,
);
test_on!([cpu, sim, cuda]:
    a_failure_poisons_its_dependents_until_a_write,
    the_earliest_failure_wins_though_it_happens_last,
    a_failure_is_returned_by_one_wait_only,
    every_waiter_hears_of_a_panic,
    a_scope_gives_back_what_is_sound_and_reports_the_rest,
    a_panic_on_the_host_poisons_what_it_was_writing,
);
test_on!([sim, cuda]: every_waiter_hears_of_a_failed_launch);
test_on!([sim]:
    every_waiter_hears_that_the_device_died,
    a_failed_copy_leaves_its_source_readable,
);

#[track_caller]
pub fn task_error<T>(result: Result<T, Error>) -> TaskError {
    match result {
        Err(Error::Task(error)) => error,
        other => panic!("no task failed: {:?}", other.map(drop)),
    }
}

fn a_failure_poisons_its_dependents_until_a_write(target: &Target) {
    let rt = target.runtime();
    let [x, dependent, other] = [(); 3].map(|()| rt.data(vec![1; 4]));
    dawdle(&x);
    add(&x, &other);
    fail(&x, "culprit");
    add(&x, &dependent);
    fill(&x.part(..2).unwrap(), 5);

    let error = task_error(dependent.to_vec());
    assert_eq!(error.to_string(), "task `culprit` failed: status 7");
    assert_eq!(error.downcast_ref(), Some(&Status(7)));
    assert_eq!(other.to_vec().unwrap(), [2; 4]);
    assert_eq!(x.part(..2).unwrap().to_vec().unwrap(), [5; 2]);
    assert_eq!(task_error(x.to_vec()).task(), "culprit");
    rt.host(x.write(), |x| x.fill(8)).unwrap();
    increment(&x);
    assert_eq!(x.to_vec().unwrap(), [9; 4]);
}

fn the_earliest_failure_wins_though_it_happens_last(target: &Target) {
    let rt = target.runtime();
    let (x, y) = (rt.data(vec![0]), rt.data(vec![0]));
    let gate = gate(&x);
    fail(&x, "earlier");
    fail(&y, "later");
    until(|| rt.unfinished() == 2);
    add(&x, &y);
    drop(gate);
    assert_eq!(task_error(rt.wait()).task(), "earlier");
    assert_eq!(task_error(y.to_vec()).task(), "earlier");
}

fn a_failure_is_returned_by_one_wait_only(target: &Target) {
    let rt = target.runtime();
    let (waited_for, read) = (rt.data(vec![0]), rt.data(vec![0]));
    fail(&waited_for, "waited for");
    assert_eq!(task_error(rt.wait()).task(), "waited for");
    fail(&read, "read");
    assert_eq!(task_error(read.to_vec()).task(), "read");
    rt.wait().unwrap();
    increment(&read);
    assert_eq!(task_error(rt.wait()).task(), "read", "a task was skipped because of it");
}

/// Has several threads wait for dependents of the tasks that `doom` submits, and then calls
/// `strike`. Returns what each thread was told.
fn tell_waiters(
    rt: Runtime,
    doom: impl FnOnce(&Vector<'static>),
    strike: impl FnOnce(),
) -> Vec<TaskError> {
    let x = rt.data(vec![0; 4]);
    let dependents = [(); 3].map(|()| rt.zeros(4).unwrap());
    let gate = gate(&x);
    doom(&x);
    dependents.iter().for_each(|dependent| add(&x, dependent));
    let submitted = rt.unfinished();
    std::thread::scope(|threads| {
        let waiters = dependents.each_ref().map(|y| threads.spawn(|| task_error(y.to_vec())));
        // Each access comes with a fetch, if it is on a device.
        until(|| rt.unfinished() == submitted + if rt.devices().is_empty() { 3 } else { 6 });
        drop(gate);
        strike();
        waiters.map(|waiter| waiter.join().unwrap()).into()
    })
}

fn every_waiter_hears_of_a_panic(target: &Target) {
    let doom = |x: &Vector<'_>| {
        let task = x.runtime().task(x.update()).name("doomed");
        task.cpu::<_, ()>(|_| panic!("boom")).gpu(|_, _| panic!("boom")).submit().unwrap();
    };
    for error in tell_waiters(target.runtime(), doom, || ()) {
        assert_eq!(error.to_string(), "task `doomed` failed: it panicked: boom");
    }
}

fn every_waiter_hears_of_a_failed_launch(target: &Target) {
    target.simulator().inspect(|sim| sim.fail(Call::Launch, 0));
    let doom = |x: &Vector<'_>| {
        let too_many_threads = warpline::Launch::new([1, 1, 1], [4096, 1, 1]);
        let task = x.runtime().task(x.update()).name("doomed").cpu(|_| ());
        // SAFETY: the kernel touches no memory.
        task.gpu(move |gpu, _| unsafe {
            gpu.launch(&crate::arithmetic::SPIN, too_many_threads, (0i64,))
        })
        .submit()
        .unwrap();
    };
    for error in tell_waiters(target.runtime(), doom, || ()) {
        assert!(error.task() == "doomed" && matches!(error.cause(), Cause::Device(_)), "{error}");
    }
}

/// After the device's death its tasks fail, and the CPU still works.
fn carry_on_without_the_device(rt: Runtime) {
    let (x, y) = (rt.data(vec![1]), rt.data(vec![1]));
    increment(&x);
    assert!(matches!(task_error(x.to_vec()).cause(), Cause::Device(_)));
    rt.task(y.update()).cpu(|y| y[0] += 1).submit().unwrap();
    assert_eq!(y.to_vec().unwrap(), [2]);
}

fn every_waiter_hears_that_the_device_died(target: &Target) {
    let rt = target.runtime();
    let _hold = target.hold(Call::Launch);
    let strike = || {
        until(|| target.devices[0].stats().launches >= target.seed % 4);
        target.simulator().unwrap().kill();
    };
    for error in tell_waiters(rt.clone(), increment, strike) {
        assert!(matches!(error.cause(), Cause::Device(DeviceError::Killed)), "{error}");
    }
    carry_on_without_the_device(rt);
}

#[test]
#[ignore = "needs a GPU"]
fn every_waiter_hears_that_the_cuda_context_died() {
    watched(|| {
        // A dead context stays dead for the whole process.
        if !child::is_child() {
            return drop(child::passed(child::command().output().unwrap()));
        }
        let rt = Target::cuda().runtime();
        let doom = |x: &Vector<'_>| {
            increment(x);
            let task = x.runtime().task(x.update());
            // SAFETY: the kernel touches no memory.
            task.gpu(|gpu, _| unsafe { gpu.launch(&CRASH, ONE_THREAD, ()) }).submit().unwrap();
            (0..2000).for_each(|_| increment(x));
        };
        for error in tell_waiters(rt.clone(), doom, || ()) {
            assert!(matches!(error.cause(), Cause::Device(_)), "{error}");
        }
        carry_on_without_the_device(rt);
    });
}

fn a_failed_copy_leaves_its_source_readable(target: &Target) {
    let (rt, sim) = (target.runtime(), target.simulator().unwrap());
    // It takes three copies, and one of those fails.
    let len = 1_100_000;
    let (x, y) = (rt.data(vec![1; len]), rt.zeros(len).unwrap());
    sim.fail(Call::Upload, target.seed as usize % 3);
    add(&x, &y);
    assert!(task_error(y.to_vec()).to_string().contains("Upload"));
    increment(&x);
    sim.fail(Call::Download, target.seed as usize % 3);
    assert!(task_error(x.to_vec()).to_string().contains("Download"));
    assert!(x.to_vec().unwrap() == vec![2; len]);
}

fn a_scope_gives_back_what_is_sound_and_reports_the_rest(target: &Target) {
    let (rt, mut memory) = (target.runtime(), [1; 6]);
    let result = rt.scope(|scope| {
        let all = scope.borrow_mut(&mut memory);
        increment(&all);
        fail(&all.part(4..)?, "culprit");
        Ok(())
    });
    assert_eq!(task_error(result).task(), "culprit");
    assert_eq!(memory[..4], [2; 4]);
}

fn a_panic_on_the_host_poisons_what_it_was_writing(target: &Target) {
    let rt = target.runtime();
    let (read, written) = (rt.data(vec![1]), rt.data(vec![1]));
    let access = || rt.host((read.read(), written.update()), |_| panic!("boom"));
    assert!(catch_unwind(AssertUnwindSafe(access)).is_err());
    increment(&read);
    increment(&written);
    assert_eq!(read.to_vec().unwrap(), [2]);
    assert!(matches!(task_error(written.to_vec()).cause(), Cause::Panic(text) if text == "boom"));
}

fn a_panic_whose_payload_panics_too_is_contained(target: &Target) {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("again");
        }
    }
    let rt = target.runtime();
    rt.task(()).cpu(|()| -> () { std::panic::panic_any(Bomb) }).submit().unwrap();
    assert_eq!(
        rt.wait().unwrap_err().to_string(),
        "task `unnamed` failed: it panicked: no message"
    );
}

fn a_wait_inside_a_task_is_refused_through_another_runtime(target: &Target) {
    let (outer, inner) = (target.runtime(), target.runtime());
    let x = outer.data(vec![1u32]);
    let waited = outer.host(x.update(), |_| inner.host((), |()| x.to_vec()));
    assert!(matches!(waited, Ok(Ok(Err(Error::WaitInsideTask)))));
}
