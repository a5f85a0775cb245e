//! Elements, modes and kernel arguments that are chosen at run time, and loans with no scope.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use warpline::access::Mode;
use warpline::{AnyReduction, AnyRegion, Argument, CudaCall, CudaKernel, Error, Memory, Reduction};

use crate::arithmetic::{INCREMENT, fail, increment, increment_region};
use crate::failure::task_error;
use crate::target::Target;

test_on!([cpu, sim, cuda]:
    a_call_gets_the_pointer_and_the_pitch_of_a_tile,
    views_allow_only_what_their_modes_and_elements_do,
    a_reduction_that_cannot_combine_poisons_its_data,
    borrowed_memory_is_given_back_whole_and_then_refused,
    no_task_runs_on_memory_that_is_given_back_while_others_submit,
    a_reduction_may_own_handles,
);
test_on!([sim, cuda]:
    adopted_memory_is_left_alone_once_it_is_given_back,
    a_call_that_could_not_find_its_columns_fails,
);

fn memory_of(first: *mut u32, rows: usize, cols: usize, pitch: usize) -> Memory {
    Memory { first: first.cast(), element_size: 4, rows, cols, pitch }
}

fn a_call_gets_the_pointer_and_the_pitch_of_a_tile(target: &Target) {
    let rt = target.runtime();
    let whole = AnyRegion::zeros(&rt, 4, 3, 2).unwrap();
    let kernel =
        Arc::new(CudaKernel::from_owned_source("increment", INCREMENT.source().unwrap().into()));
    let two = 2usize.to_ne_bytes();
    let arguments =
        [Argument::Pointer(1), Argument::Value(&two), Argument::Value(&two), Argument::Pitch(1)];
    let call = CudaCall::new(kernel.clone(), 4, arguments).unwrap();
    increment_region(&whole.typed().unwrap());
    let (top, rest) = (whole.part(..1, ..).unwrap(), whole.part(1.., ..).unwrap());
    let accesses = [top.access(Mode::Read), rest.access(Mode::Update)];
    let task = rt.task(&accesses[..]).cpu(|mut views| {
        views[1].region_mut::<u32>().unwrap().columns_mut().flatten().for_each(|x| *x += 1)
    });
    // SAFETY: the kernel is given the tile's own shape.
    unsafe { task.gpu_call(call) }.submit().unwrap();
    assert_eq!(whole.typed::<u32>().unwrap().to_vec().unwrap(), [1, 2, 2, 1, 2, 2]);
    assert!(CudaCall::new(kernel.clone(), 1, [Argument::Pointer(0); 17]).is_err());
    assert!(CudaCall::new(kernel, 1, [Argument::Value(&[0; 40_000])]).is_err());
}

fn a_call_that_could_not_find_its_columns_fails(target: &Target) {
    target.simulator().inspect(|sim| sim.run_gpu_bodies());
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let whole = AnyRegion::zeros(&rt, 4, 3, 2).unwrap();
    drop(rt.lease(whole.access(Mode::Write), &stream).unwrap());
    let (rest, kernel) =
        (whole.part(1.., ..).unwrap(), Arc::new(CudaKernel::from_ptx("unused", "")));
    for (access, text) in [(0, "is not given its pitch"), (1, "names access 1, and the task has 1")]
    {
        let call = CudaCall::new(kernel.clone(), 1, [Argument::Pointer(access)]).unwrap();
        let accesses = [rest.access(Mode::Read)];
        // SAFETY: it is never launched.
        unsafe { rt.task(&accesses[..]).gpu_call(call) }.submit().unwrap();
        assert!(task_error(rt.wait()).to_string().contains(text));
    }
}

fn views_allow_only_what_their_modes_and_elements_do(target: &Target) {
    let rt = target.runtime();
    let (x, bytes) =
        (AnyRegion::from(&rt.data(vec![5u32])), AnyRegion::from(&rt.data(vec![[0u8; 4]])));
    assert!(
        x.typed::<[u8; 4]>().is_some()
            && x.typed::<u16>().is_none()
            && bytes.typed::<u32>().is_none()
    );
    assert!(bytes.reduce(&Reduction::<u32>::sum().into()).is_err());
    rt.host(x.access(Mode::Read), |mut view| {
        assert!(view.region_mut::<u32>().is_none() && view.region::<u64>().is_none());
        assert_eq!(view.region::<u32>().unwrap()[(0, 0)], 5);
    })
    .unwrap();
    for device in &target.devices {
        let stream = device.stream().unwrap();
        let mut lease = rt.lease(x.access(Mode::Update), &stream).unwrap();
        assert!(
            lease.views().region::<u32>().is_none() && lease.views().device() == Some(device.id())
        );
    }
}

fn a_reduction_that_cannot_combine_poisons_its_data(target: &Target) {
    let rt = target.runtime();
    let (x, reduction) =
        (rt.data(vec![1u32]), AnyReduction::new(&[0; 4], |_, _| Err("no".into())).unwrap());
    let region = AnyRegion::from(&x);
    for _ in 0..20 {
        rt.task(region.reduce(&reduction).unwrap())
            .cpu(|_| ())
            .gpu(|_, _| Ok(()))
            .submit()
            .unwrap();
    }
    assert_eq!(task_error(x.to_vec()).cause().to_string(), "no");
}

fn borrowed_memory_is_given_back_whole_and_then_refused(target: &Target) {
    let (rt, mut values) = (target.runtime(), [1u32, 2, 9, 3, 4]);
    // SAFETY: the values are left alone until they are given back.
    let whole =
        unsafe { AnyRegion::borrow(&rt, memory_of(values.as_mut_ptr(), 2, 2, 3), true) }.unwrap();
    let column = whole.part(.., 1..).unwrap();
    increment_region(&whole.typed().unwrap());
    increment(&column.typed_vector().unwrap());
    column.give_back().unwrap();
    assert_eq!(values, [2, 3, 9, 5, 6]);
    assert!(whole.is_given_back() && whole.give_back().is_ok());
    assert!(matches!(
        rt.task(whole.access(Mode::Write)).cpu(|_| ()).submit(),
        Err(Error::GivenBack { .. })
    ));
    assert!(matches!(rt.host(column.access(Mode::Read), |_| ()), Err(Error::GivenBack { .. })));
}

fn no_task_runs_on_memory_that_is_given_back_while_others_submit(target: &Target) {
    let rt = target.runtime();
    for round in 0..200 {
        let (mut value, runs) = (0u32, Arc::new(AtomicU32::new(0)));
        // SAFETY: the value is left alone until it is given back.
        let region =
            unsafe { AnyRegion::borrow(&rt, memory_of(&raw mut value, 1, 1, 1), true) }.unwrap();
        let (x, counter) = (region.typed_vector::<u32>().unwrap(), runs.clone());
        let submit_until_refused = move || {
            for counter in std::iter::repeat_n(counter, 2000) {
                let task = x
                    .runtime()
                    .task(x.update())
                    .cpu(move |x| x[0] = counter.fetch_add(1, Relaxed) + 1);
                if task.submit().is_err() {
                    break;
                }
            }
        };
        let thread = match round % 2 {
            0 => Some(std::thread::spawn(submit_until_refused)),
            _ => rt.task(()).cpu(|()| submit_until_refused()).submit().map(|()| None).unwrap(),
        };
        region.give_back().unwrap();
        let given_back = value;
        thread.into_iter().for_each(|thread| thread.join().unwrap());
        rt.wait().unwrap();
        assert_eq!(runs.load(Relaxed), given_back);
    }
}

fn a_reduction_may_own_handles(target: &Target) {
    let rt = target.runtime();
    let (x, alive) = (AnyRegion::zeros(&rt, 1, 1, 1).unwrap(), Arc::new(()));
    let owned = (rt.data(vec![0u8]), alive.clone());
    let reduction = AnyReduction::new(&[0], move |_, _| Err(format!("{owned:?}").into())).unwrap();
    rt.task(x.reduce(&reduction).unwrap()).cpu(|_| ()).submit().unwrap();
    rt.wait().unwrap();
    drop((reduction, x));
    rt.wait().unwrap();
    assert_eq!(Arc::strong_count(&alive), 1);
}

fn adopted_memory_is_left_alone_once_it_is_given_back(target: &Target) {
    let (rt, stream) = (target.runtime(), target.devices[0].stream().unwrap());
    let mut theirs = stream.device().alloc::<u32>(2).unwrap();
    for is_poisoned in [false, true] {
        theirs.upload(&stream, &[1, 2]).unwrap();
        // SAFETY: the slice is left alone until it is given back.
        let region =
            unsafe { AnyRegion::adopt(&rt, memory_of(theirs.view_mut().ptr(), 2, 1, 2), &stream) }
                .unwrap();
        let x = region.typed_vector::<u32>().unwrap();
        let graph =
            rt.record(|recorder| recorder.task(x.update()).cpu(|x| x[0] += 10).submit()).unwrap();
        graph.replay();
        assert!(matches!(region.give_back(), Err(Error::InGraph)) && !region.is_given_back());
        drop(graph);
        if is_poisoned {
            fail(&x, "spoiler");
            assert_eq!(task_error(region.give_back()).task(), "spoiler");
        } else {
            region.give_back().unwrap();
            assert_eq!(theirs.download(&stream).unwrap(), [11, 2]);
        }
        theirs.upload(&stream, &[7, 7]).unwrap();
        drop((region, x));
        rt.wait().unwrap();
        assert_eq!(theirs.download(&stream).unwrap(), [7, 7]);
    }
}
