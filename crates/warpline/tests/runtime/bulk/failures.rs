//! An upload that fails leaves every tensor as it was, and keeps no memory.

use std::panic::{AssertUnwindSafe, catch_unwind};

use warpline::device::{Call, DeviceError};
use warpline::{Cause, Error};

use super::{assert_patterns, forget_on_host, tensors};
use crate::arithmetic::{fail, fill};
use crate::target::{Target, gate, until};

test_on!([sim, cuda]:
    running_out_of_memory_halfway_leaks_nothing,
    the_memory_that_is_lacking_includes_alignment,
    a_poisoned_tensor_fails_the_upload_and_no_other_tensor,
    an_upload_waits_for_memory_that_is_about_to_be_freed,
    a_panic_of_the_iterator_leaves_the_tensors_readable,
    a_failure_that_the_upload_does_not_return_is_kept_for_a_wait,
);
test_on!([sim]: a_failed_call_leaks_nothing, a_dead_device_leaves_the_tensors_readable);

#[track_caller]
fn cause(error: &Error) -> &Cause {
    let Error::Task(error) = error else { panic!("{error:?}") };
    assert_eq!(error.task(), "upload");
    error.cause()
}

fn the_memory_that_is_lacking_includes_alignment(target: &Target) {
    let rt = target.builder().device_memory(8192).build().unwrap();
    let packing = warpline::Packing::default().align(4096);
    let error = rt.upload_with(tensors(&rt, 3, 1), packing).unwrap_err();
    assert!(matches!(cause(&error), Cause::DeviceMemory { needed: 12_288, .. }), "{error}");
}

fn running_out_of_memory_halfway_leaks_nothing(target: &Target) {
    let rt = target.builder().device_memory(5 << 20).build().unwrap();
    let all = tensors(&rt, 13_000, 128);
    // The first batch of tensors is on the device before, and stays there.
    rt.upload(&all[..4096]).unwrap();
    let error = rt.upload(&all).unwrap_err();
    assert!(matches!(cause(&error), Cause::DeviceMemory { .. }), "{error}");
    rt.wait().unwrap();
    forget_on_host(&rt, &all[..4096]);
    assert_patterns(&all);

    assert_eq!(rt.trim(), 2 << 20);
    rt.upload(&all[..10_240]).unwrap();
    forget_on_host(&rt, &all[..10_240]);
    assert_patterns(&all);
}

fn a_failed_call_leaks_nothing(target: &Target) {
    let faults = [Call::Alloc, Call::AllocPinned, Call::CreateStream, Call::CreateEvent];
    let faults = faults.map(|call| (call, 0)).into_iter();
    for (call, after) in faults.chain([(Call::Alloc, 1), (Call::Upload, 0), (Call::Upload, 2)]) {
        let target = Target::sim(target.seed);
        let rt = target.builder().device_memory(9000 * 512).build().unwrap();
        let all = tensors(&rt, 9000, 128);
        assert_patterns(&all[..100]);
        target.simulator().unwrap().fail(call, after);
        let error = rt.upload(&all).unwrap_err();
        assert!(matches!(cause(&error), Cause::Device(DeviceError::Injected(_))), "{error}");
        assert_eq!(rt.trim(), 0, "{call:?}");
        rt.wait().unwrap();

        // They need the whole budget.
        let before = rt.stats();
        rt.upload(&all).unwrap();
        assert_eq!(rt.stats().since(&before).bytes_to_device, 9000 * 512);
        forget_on_host(&rt, &all);
        rt.download(&all).unwrap();
        assert_patterns(&all);
    }
}

fn a_dead_device_leaves_the_tensors_readable(target: &Target) {
    let rt = target.runtime();
    let (all, _hold) = (tensors(&rt, 5000, 4), target.hold(Call::Upload));
    std::thread::scope(|threads| {
        let upload = threads.spawn(|| rt.upload(&all).unwrap_err());
        until(|| rt.stats().copies > 0);
        target.simulator().unwrap().kill();
        assert!(matches!(cause(&upload.join().unwrap()), Cause::Device(DeviceError::Killed)));
    });
    assert_patterns(&all);
}

fn a_poisoned_tensor_fails_the_upload_and_no_other_tensor(target: &Target) {
    let rt = target.runtime();
    let (all, bad) = (tensors(&rt, 128, 4096), rt.data(vec![0]));
    fail(&bad, "bad");
    let Err(Error::Task(error)) = rt.upload(all.iter().chain([&bad])) else { panic!() };
    assert_eq!(error.task(), "bad");
    assert_patterns(&all);
    drop(bad);
    let before = rt.stats();
    rt.upload(&all).unwrap();
    assert_eq!(rt.stats().since(&before).bytes_to_device, 2 << 20);
}

fn an_upload_waits_for_memory_that_is_about_to_be_freed(target: &Target) {
    let rt = target.builder().device_memory(1 << 20).build().unwrap();
    let (all, old) = (tensors(&rt, 100, 1024), rt.zeros(1 << 18).unwrap());
    fill(&old, 1);
    let gate = gate(&old);
    until(|| rt.stats().bytes_to_host > 0);
    drop(old);
    std::thread::scope(|threads| {
        let unfinished = rt.unfinished();
        let upload = threads.spawn(|| rt.upload(&all).unwrap());
        // It need not wait if it can evict the old copy.
        until(|| rt.unfinished() > unfinished || upload.is_finished());
        drop(gate);
    });
    forget_on_host(&rt, &all);
    assert_patterns(&all);
}

fn a_panic_of_the_iterator_leaves_the_tensors_readable(target: &Target) {
    let rt = target.runtime();
    let all = tensors(&rt, 5000, 4);
    let panics = std::iter::from_fn(|| std::panic::resume_unwind(Box::new("as asked")));
    catch_unwind(AssertUnwindSafe(|| rt.upload(all.iter().chain(panics)))).unwrap_err();
    assert_patterns(&all);
}

fn a_failure_that_the_upload_does_not_return_is_kept_for_a_wait(target: &Target) {
    let rt = target.runtime();
    let (all, foreign) = (tensors(&rt, 5000, 4), Target::cpu().runtime().data(vec![1]));
    fail(&all[0], "bad");
    assert!(matches!(rt.upload(all.iter().chain([&foreign])), Err(Error::ForeignData { .. })));
    assert!(matches!(rt.wait(), Err(Error::Task(error)) if error.task() == "bad"));
}
