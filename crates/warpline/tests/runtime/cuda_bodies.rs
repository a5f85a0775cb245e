//! What a GPU body can do with its stream: the way in for existing CUDA code.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use warpline::device::{Device, DeviceError};
use warpline::{Cause, CudaKernel, Launch};

use crate::arithmetic::{ADD, FILL, Status, add, dawdle, fill, increment, set_status, spin};
use crate::failure::task_error;
use crate::target::Target;

static COUNT_FROM: CudaKernel = CudaKernel::from_ptx(
    "count_from",
    include_str!("../../../warpline-device/tests/device/count_from.ptx"),
);

test_on!([cuda]:
    a_task_launches_ptx_with_its_own_shape,
    a_body_calls_the_driver_on_its_raw_stream,
    state_is_made_once_for_each_stream_and_dropped_with_the_runtime,
    a_workspace_grows_without_harm_to_queued_work,
    each_task_has_a_status_word_of_its_own,
    a_refused_launch_fails_its_task_alone,
    a_kernel_that_does_not_compile_fails_its_task_with_the_message,
);

fn a_task_launches_ptx_with_its_own_shape(target: &Target) {
    let rt = target.runtime();
    let (x, shape) = (rt.data(vec![0u32; 5]), Launch::new([1, 1, 1], [3, 1, 1]));
    // SAFETY: three threads write three of the five elements.
    rt.task(x.update())
        .gpu(move |gpu, x| unsafe { gpu.launch(&COUNT_FROM, shape, (x, 7u32)) })
        .submit()
        .unwrap();
    assert_eq!(x.to_vec().unwrap(), [7, 8, 9, 0, 0]);
}

fn a_body_calls_the_driver_on_its_raw_stream(target: &Target) {
    let rt = target.runtime();
    let x = rt.data(vec![0; 100]);
    dawdle(&x);
    increment(&x);
    rt.task(x.write())
        .gpu(|gpu, x| {
            let stream = gpu.stream().raw().cast();
            // SAFETY: the context is current, and the task may write all of `x` on this stream.
            let code =
                unsafe { cudarc::driver::sys::cuMemsetD32Async(x.ptr() as _, 40, x.len(), stream) };
            code.result().map_err(|_| format!("{code:?}").into())
        })
        .submit()
        .unwrap();
    increment(&x);
    assert_eq!(x.to_vec().unwrap(), [41; 100]);
}

fn state_is_made_once_for_each_stream_and_dropped_with_the_runtime(target: &Target) {
    type Streams = Arc<Mutex<Vec<usize>>>;
    let (rt, made) = (target.runtime(), Streams::default());
    for task in 0..40 {
        let made = made.clone();
        let body = move |gpu: &mut warpline::Gpu<'_>, ()| {
            let own = gpu.stream().raw() as usize;
            let state = gpu.state(|stream| {
                made.lock().unwrap().push(stream.raw() as usize);
                Ok((stream.raw() as usize, made))
            })?;
            assert_eq!(state.0, own);
            assert_eq!(*gpu.state(|_| Ok("another type"))?, "another type");
            Ok(())
        };
        rt.task(()).priority(task % 2).gpu(body).submit().unwrap();
    }
    rt.wait().unwrap();
    let streams = made.lock().unwrap().clone();
    assert!(streams.len() >= 2 && streams.len() == HashSet::<_>::from_iter(&streams).len());
    assert_eq!(Arc::strong_count(&made), 1 + streams.len());
    drop(rt);
    assert_eq!(Arc::strong_count(&made), 1);
}

fn a_workspace_grows_without_harm_to_queued_work(target: &Target) {
    let rt = target.runtime();
    let sum = rt.zeros::<u32>(8).unwrap();
    for (value, n) in [(1u32, 8usize), (20, 1 << 20), (300, 8), (4000, 1 << 22)] {
        let task = rt.task(sum.update()).gpu(move |gpu, sum| {
            let scratch = gpu.workspace(4 * n)? as u64;
            // SAFETY: the workspace holds `n` elements, of which the last eight are added.
            unsafe {
                gpu.launch(&FILL, n, (scratch, value, n))?;
                spin(gpu)?;
                gpu.launch(&ADD, 8, (scratch + 4 * (n as u64 - 8), sum, 8usize))
            }
        });
        task.submit().unwrap();
    }
    assert_eq!(sum.to_vec().unwrap(), [4321; 8]);
    assert!(rt.stats().peak_device_bytes <= 2 << 20, "a workspace is not data");
}

fn each_task_has_a_status_word_of_its_own(target: &Target) {
    let rt = target.runtime();
    // More tasks than a stream has words. Those that do not fail leave their word alone.
    let outputs = rt.zeros::<u32>(3000).unwrap().chunks(1).unwrap();
    let fails = |index: usize| index % 7 == 3;
    for (index, output) in outputs.iter().enumerate() {
        let task = rt.task(output.update()).priority(1).gpu(move |gpu, _| {
            gpu.status(|code| format!("a stale status of {code}").into())?;
            if fails(index) { set_status(gpu, index as u32) } else { Ok(()) }
        });
        task.submit().unwrap();
    }
    assert_eq!(task_error(rt.wait()).downcast_ref(), Some(&Status(3)));
    let (failed, sound): (Vec<_>, Vec<_>) =
        outputs.iter().enumerate().partition(|(index, _)| fails(*index));
    for (index, output) in failed {
        assert_eq!(task_error(output.to_vec()).downcast_ref(), Some(&Status(index as i32)));
    }
    rt.host(Vec::from_iter(sound.iter().map(|(_, output)| output.read())), |_| ()).unwrap();
}

fn a_refused_launch_fails_its_task_alone(target: &Target) {
    let rt = target.runtime();
    let [narrow, foreign, sound] = [(); 3].map(|()| rt.zeros::<u32>(1).unwrap());
    let elsewhere = Device::sim(0).alloc::<u32>(1).unwrap();
    // SAFETY: the launch is refused.
    let task =
        rt.task(narrow.write()).gpu(|gpu, x| unsafe { gpu.launch(&FILL, 1, (x, 1u32, 1u32)) });
    task.submit().unwrap();
    // SAFETY: the launch is refused.
    rt.task(foreign.write())
        .gpu(move |gpu, x| unsafe { gpu.launch(&ADD, 1, (elsewhere.view(), x, 1usize)) })
        .submit()
        .unwrap();
    fill(&sound, 1);
    let (narrow, foreign) = (task_error(narrow.to_vec()), task_error(foreign.to_vec()));
    assert!(matches!(narrow.cause(), Cause::Device(DeviceError::Arguments { .. })), "{narrow}");
    assert!(matches!(foreign.cause(), Cause::Device(DeviceError::WrongDevice { .. })), "{foreign}");
    assert_eq!(sound.to_vec().unwrap(), [1]);
}

fn a_kernel_that_does_not_compile_fails_its_task_with_the_message(target: &Target) {
    static TYPO: CudaKernel = CudaKernel::from_source("typo", "__global__ void typo() { nope; }");
    let rt = target.runtime();
    let (x, dependent) = (rt.zeros::<u32>(1).unwrap(), rt.zeros(1).unwrap());
    // SAFETY: the kernel never runs.
    rt.task(x.write()).gpu(|gpu, _| unsafe { gpu.launch(&TYPO, 1, ()) }).submit().unwrap();
    add(&x, &dependent);
    let error = task_error(dependent.to_vec()).to_string();
    assert!(error.contains("kernel `typo` does not compile") && error.contains("nope"), "{error}");
}
