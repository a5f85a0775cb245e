//! Kernels take one path on both back ends, and the simulator shows what takes it.

use std::sync::mpsc::Receiver;

use warpline_device::{
    Call, CudaKernel, Device, DeviceError, DeviceSlice, Extent, Launch, Launched, Stream,
};

use crate::both::on_both;
use crate::graphs::{on_device, run};

on_both!(
    each_launch_keeps_its_own_shape_and_arguments,
    wrong_arguments_and_grids_are_refused_and_not_counted,
    a_captured_kernel_runs_in_each_launch_of_its_graph,
    only_a_simulator_runs_host_code,
);

static COUNT_FROM: CudaKernel = CudaKernel::from_ptx("count_from", include_str!("count_from.ptx"));

/// Lets a simulated device run [`COUNT_FROM`], and returns a stream and four zeros.
fn prepare(device: &Device) -> (Stream, DeviceSlice<u32>) {
    if let Some(sim) = device.as_sim() {
        sim.emulate(&COUNT_FROM, &[8, 4], |call| {
            let (values, first) = (call.arg::<u64>(0) as *mut u32, call.arg::<u32>(1));
            for thread in 0..call.block[0] {
                // SAFETY: there is a value for each thread.
                unsafe { values.add(thread as usize).write(first + thread) };
            }
        });
    }
    (device.stream().unwrap(), on_device(device, &[0; 4]))
}

fn watched() -> (Device, Receiver<Launched>) {
    let device = Device::sim(0);
    let launches = device.as_sim().unwrap().watch_launches();
    (device, launches)
}

fn count(on: &Stream, values: &DeviceSlice<u32>, len: u32, first: u32) -> Result<(), DeviceError> {
    let shape = Launch::new([1; 3], [len, 1, 1]);
    // SAFETY: each test counts at most four values, and keeps them until its kernels have run.
    unsafe { on.launch(&COUNT_FROM, shape, (values.address(), first)) }
}

fn each_launch_keeps_its_own_shape_and_arguments(device: &Device) {
    let (stream, values) = prepare(device);
    for (len, first) in [(4, 10), (3, 20), (1, 30)] {
        count(&stream, &values, len, first).unwrap();
    }
    assert_eq!(values.download(&stream).unwrap(), [30, 21, 22, 13]);
    assert_eq!(device.stats().launches, 3);
}

fn wrong_arguments_and_grids_are_refused_and_not_counted(device: &Device) {
    let (stream, values) = prepare(device);
    let (kernel, huge) = (String::from("count_from"), Launch::new([1 << 31, 1, 1], [1; 3]));
    // SAFETY: nothing is launched.
    let results = unsafe {
        [
            stream.launch(&COUNT_FROM, 1, (values.view(), 0u64)),
            stream.launch(&COUNT_FROM, huge, (values.view(), 0u32)),
            stream.launch(&COUNT_FROM, 0, (values.view(), 1u32)),
        ]
    };
    let (expected, given) = (vec![8, 4], vec![8, 8]);
    let arguments = DeviceError::Arguments { kernel: kernel.clone(), expected, given };
    assert_eq!(results, [Err(arguments), Err(DeviceError::GridTooLarge { kernel }), Ok(())]);
    assert_eq!((values.download(&stream).unwrap(), device.stats().launches), (vec![0; 4], 0));
}

fn a_captured_kernel_runs_in_each_launch_of_its_graph(device: &Device) {
    let (stream, mut values) = prepare(device);
    let capture = device.capture(1).unwrap();
    count(capture.stream(0), &values, 4, 10).unwrap();
    count(capture.stream(0), &values, 2, 20).unwrap();
    let graph = capture.finish().unwrap();
    for _ in 0..2 {
        values.upload(&stream, &[0; 4]).unwrap();
        run(&stream, &graph);
        assert_eq!(values.download(&stream).unwrap(), [20, 21, 12, 13]);
    }
    assert_eq!(device.stats().launches, 2);
}

fn only_a_simulator_runs_host_code(device: &Device) {
    let refusal = DeviceError::Unsupported { device: device.id(), what: "host code" };
    assert_eq!(device.stream().unwrap().simulate(|| ()).err(), device.is_cuda().then_some(refusal));
    assert_eq!(device.is_cuda(), device.as_sim().is_none());
}

#[test]
fn a_watcher_sees_the_stream_function_shape_and_arguments_of_each_launch() {
    let (device, launches) = watched();
    let ((first, values), second) = (prepare(&device), device.stream().unwrap());
    let shape = Launch::new([1, 2, 3], [4, 1, 1]).shared_bytes(64);
    // SAFETY: the kernel writes four values, which outlive the synchronisation.
    unsafe { first.launch(&COUNT_FROM, shape, (values.view(), 7u32)) }.unwrap();
    second.simulate(|| ()).unwrap();
    first.synchronize().unwrap();

    let seen = Vec::from_iter(launches.try_iter());
    let [Launched::Kernel { stream: a, call }, Launched::Kernel { stream: b, call: host }] = &*seen
    else {
        panic!("{seen:?}");
    };
    assert_eq!((*a, *b), (first.raw() as usize, second.raw() as usize));
    assert_eq!((call.name.as_deref(), host.name.as_deref()), (Some("count_from"), None));
    assert_eq!((call.grid, call.block, call.shared_bytes), ([1, 2, 3], [4, 1, 1], 64));
    assert_eq!((call.arg::<u64>(0), call.arg::<u32>(1)), (values.address(), 7));
}

#[test]
fn a_watcher_sees_the_nodes_and_edges_of_a_graph_when_it_is_launched() {
    let (device, launches) = watched();
    let ((stream, values), capture) = (prepare(&device), device.capture(2).unwrap());
    let all = Extent { width: 16, runs: 1 };
    // SAFETY: the values outlive the graph's launch.
    unsafe { capture.stream(0).zero(all.packed_at(values.address()), all) }.unwrap();
    capture.follow(1, &[&capture.tail(0).unwrap()]).unwrap();
    count(capture.stream(0), &values, 1, 10).unwrap();
    count(capture.stream(1), &values, 1, 20).unwrap();
    capture.also_follow(1, &capture.tail(0).unwrap()).unwrap();
    count(capture.stream(1), &values, 1, 30).unwrap();
    let graph = capture.finish().unwrap();
    assert_eq!(launches.try_iter().count(), 0);

    run(&stream, &graph);
    let seen = Vec::from_iter(launches.try_iter());
    let [Launched::Graph { stream: on, nodes }] = &*seen else { panic!("{seen:?}") };
    assert_eq!(*on, stream.raw() as usize);
    let firsts = nodes.iter().map(|node| Some(node.kernel.as_ref()?.arg::<u32>(1)));
    assert_eq!(Vec::from_iter(firsts), [None, Some(10), Some(20), Some(30)]);
    let edges = nodes.iter().map(|node| &node.after[..]);
    assert_eq!(Vec::from_iter(edges), [&[][..], &[0], &[0], &[1, 2]]);
}

#[test]
fn a_launch_that_fails_is_not_run_seen_or_counted() {
    let (device, launches) = watched();
    let ((stream, values), sim) = (prepare(&device), device.as_sim().unwrap());
    sim.fail(Call::Launch, 1);
    count(&stream, &values, 4, 10).unwrap();
    assert_eq!(count(&stream, &values, 4, 20), Err(DeviceError::Injected(Call::Launch)));
    assert_eq!(values.download(&stream).unwrap(), [10, 11, 12, 13]);
    let counts = (sim.calls(Call::Launch), launches.try_iter().count(), device.stats().launches);
    assert_eq!(counts, (2, 1, 1));
}

#[test]
fn a_held_kernel_is_seen_at_once_and_runs_when_released() {
    let (device, launches) = watched();
    let ((stream, values), other) = (prepare(&device), device.stream().unwrap());
    let hold = device.as_sim().unwrap().hold(Call::Launch);
    count(&stream, &values, 4, 10).unwrap();
    assert_eq!((stream.is_done(), launches.try_iter().count()), (Ok(false), 1));
    assert_eq!(values.download(&other).unwrap(), [0; 4]);
    drop(hold);
    assert_eq!(values.download(&stream).unwrap(), [10, 11, 12, 13]);
}

#[test]
fn an_emulation_serves_one_kernel_on_one_device() {
    let (stream, values) = prepare(&Device::sim(0));
    let namesake = CudaKernel::from_source("count_from", "");
    // SAFETY: nothing is launched.
    let other_kernel = unsafe { stream.launch(&namesake, 1, (values.view(), 0u32)) };
    let other_device = count(&Device::sim(1).stream().unwrap(), &values, 1, 0);
    for result in [other_kernel, other_device] {
        assert!(matches!(result, Err(DeviceError::Unsupported { .. })));
    }
}
