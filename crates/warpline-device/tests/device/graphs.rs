//! Captures and their graphs behave alike on a simulated device and on a GPU.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::channel;

use warpline_device::{
    Call, Capture, Device, DeviceError, DeviceGraph, DeviceSlice, Direction, Extent, Nodes, Stats,
    Stream,
};

use crate::both::on_both;

on_both!(
    an_empty_graph_launches,
    a_diamond_over_several_streams_keeps_its_order,
    nodes_that_nothing_follows_still_run,
    copies_read_the_host_at_each_launch_and_count_then,
    a_broken_capture_is_ended_and_the_device_lives_on,
    a_panic_ends_the_capture,
    events_graphs_and_foreign_nodes_are_refused_in_a_capture,
    another_thread_may_use_the_device_during_a_capture,
);

const WORD: Extent = Extent { width: 4, runs: 1 };

pub fn on_device<T: bytemuck::Pod>(device: &Device, values: &[T]) -> DeviceSlice<T> {
    let mut slice = device.alloc(values.len()).unwrap();
    slice.upload(&device.stream().unwrap(), values).unwrap();
    slice
}

/// Launches the graph and waits for it.
pub fn run(stream: &Stream, graph: &DeviceGraph) {
    // SAFETY: each test keeps the memory of its graphs for as long as it launches them.
    unsafe { stream.launch_graph(graph) }.unwrap();
    stream.synchronize().unwrap();
}

fn copy_word(stream: &Stream, direction: Direction, from: u64, to: u64) {
    // SAFETY: each test passes words of its own memory, which it keeps for its launches.
    unsafe { stream.copy(direction, WORD.packed_at(from), WORD.packed_at(to), WORD) }.unwrap();
}

/// Captures `words[to] = words[from]`, and returns that node.
fn assign(capture: &Capture, on: usize, words: &DeviceSlice<u32>, to: u64, from: u64) -> Nodes {
    let at = |index| words.address() + 4 * index;
    copy_word(capture.stream(on), Direction::Within, at(from), at(to));
    capture.tail(on).unwrap()
}

fn an_empty_graph_launches(device: &Device) {
    for streams in [0, 1, 3] {
        run(&device.stream().unwrap(), &device.capture(streams).unwrap().finish().unwrap());
    }
    assert_eq!((device.stats().launches, device.stats().streams_created), (3, 8));
}

fn a_diamond_over_several_streams_keeps_its_order(device: &Device) {
    let (mut words, stream) = (on_device(device, &[0u32; 5]), device.stream().unwrap());
    let capture = device.capture(3).unwrap();
    let top = assign(&capture, 2, &words, 1, 0);
    let left = assign(&capture, 2, &words, 2, 1);
    capture.follow(1, &[&top, &Nodes::default(), &top]).unwrap();
    let right = assign(&capture, 1, &words, 3, 1);
    capture.follow(0, &[&left]).unwrap();
    capture.also_follow(0, &right).unwrap();
    capture.also_follow(0, &right).unwrap();
    assign(&capture, 0, &words, 1, 4);
    let graph = capture.finish().unwrap();
    for round in 1..10 {
        words.upload(&stream, &[round, 0, 0, 0, 99]).unwrap();
        run(&stream, &graph);
        assert_eq!(words.download(&stream).unwrap(), [round, 99, round, round, 99]);
    }
}

fn nodes_that_nothing_follows_still_run(device: &Device) {
    let (words, stream) = (on_device(device, &[7u32, 0, 0, 0, 0]), device.stream().unwrap());
    let capture = device.capture(3).unwrap();
    for (on, to) in [(0, 1), (0, 2), (1, 3), (1, 4)] {
        capture.follow(on, &[]).unwrap();
        assign(&capture, on, &words, to, 0);
    }
    run(&stream, &capture.finish().unwrap());
    assert_eq!(words.download(&stream).unwrap(), [7; 5]);
}

fn copies_read_the_host_at_each_launch_and_count_then(device: &Device) {
    let (word, host) = (device.alloc::<u32>(1).unwrap(), device.alloc_pinned(8).unwrap());
    let (stream, capture) = (device.stream().unwrap(), device.capture(2).unwrap());
    let (input, output, before) = (host.address(), host.address() + 4, device.stats());
    copy_word(capture.stream(1), Direction::Upload, input, word.address());
    copy_word(capture.stream(1), Direction::Download, word.address(), output);
    let graph = capture.finish().unwrap();
    assert_eq!(device.stats(), before);
    for round in 0..3 {
        // SAFETY: both words are in `host`, and no launch is running when they are touched.
        unsafe {
            (input as *mut u32).write(round);
            run(&stream, &graph);
            assert_eq!((output as *const u32).read(), round);
        }
    }
    let Stats { launches, copies, bytes_to_device, bytes_to_host, .. } = device.stats();
    assert_eq!((launches, copies, bytes_to_device, bytes_to_host), (3, 6, 12, 12));
}

fn a_broken_capture_is_ended_and_the_device_lives_on(device: &Device) {
    let words = on_device(device, &[1u32, 0]);
    let looks: [fn(&Stream) -> bool; 2] = [|s| s.is_done().is_err(), |s| s.synchronize().is_err()];
    for (on, look_fails) in looks.into_iter().enumerate() {
        for finishes in [false, true] {
            let capture = device.capture(2).unwrap();
            let node = assign(&capture, 1, &words, 1, 0);
            assert!(look_fails(capture.stream(on)));
            assert_eq!(capture.tail(1 - on).err(), Some(DeviceError::CaptureBroken));
            assert!(capture.follow(0, &[&node]).is_err());
            if finishes {
                assert_eq!(capture.finish().err(), Some(DeviceError::CaptureBroken));
            }
        }
    }
    assert_eq!(words.download(&device.stream().unwrap()).unwrap(), [1, 0]);
    nodes_that_nothing_follows_still_run(device);
}

fn a_panic_ends_the_capture(device: &Device) {
    let no_such_stream = || device.capture(2).unwrap().tail(2);
    assert!(catch_unwind(AssertUnwindSafe(no_such_stream)).is_err());
    nodes_that_nothing_follows_still_run(device);
}

fn events_graphs_and_foreign_nodes_are_refused_in_a_capture(device: &Device) {
    let (words, event) = (on_device(device, &[1u32, 0]), device.event().unwrap());
    let (earlier, capture) = (device.capture(1).unwrap(), device.capture(1).unwrap());
    let foreign = assign(&earlier, 0, &words, 1, 0);
    let (graph, stream) = (earlier.finish().unwrap(), capture.stream(0));
    assert_eq!(capture.follow(0, &[&foreign]), Err(DeviceError::WrongCapture));
    assert_eq!(capture.also_follow(0, &foreign), Err(DeviceError::WrongCapture));
    // SAFETY: nothing is launched.
    let (nested, elsewhere) = unsafe {
        (stream.launch_graph(&graph), Device::sim(0).stream().unwrap().launch_graph(&graph))
    };
    assert!(matches!(elsewhere, Err(DeviceError::WrongDevice { .. })));
    for result in [stream.record(&event), stream.wait(&event), nested] {
        assert!(matches!(result, Err(DeviceError::Unsupported { .. })));
    }
    capture.finish().unwrap();
}

fn another_thread_may_use_the_device_during_a_capture(device: &Device) {
    let words = on_device(device, &[5u32, 0, 0]);
    let other_graph = device.capture(2).unwrap().finish().unwrap();
    let capture = device.capture(2).unwrap();
    assign(&capture, 1, &words, 1, 0);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (stream, event) = (device.stream().unwrap(), device.event().unwrap());
            drop((on_device(device, &[0u8; 1 << 16]), device.alloc_pinned(1 << 16).unwrap()));
            run(&stream, &other_graph);
            stream.record(&event).unwrap();
            while !(event.is_done().unwrap() && stream.is_done().unwrap()) {}
        });
    });
    assign(&capture, 1, &words, 2, 1);
    let stream = device.stream().unwrap();
    run(&stream, &capture.finish().unwrap());
    assert_eq!(words.download(&stream).unwrap(), [5; 3]);
}

#[test]
fn simulated_launches_take_every_order_that_the_edges_allow_and_no_other() {
    let (device, (sender, heard)) = (Device::sim(0), channel());
    let (stream, capture) = (device.stream().unwrap(), device.capture(1).unwrap());
    let say = |letter: char, after: &[&Nodes]| {
        let sender = sender.clone();
        capture.follow(0, after).unwrap();
        capture.stream(0).simulate(move || sender.send(letter).unwrap()).unwrap();
        capture.tail(0).unwrap()
    };
    let (a, b) = (say('a', &[]), say('b', &[]));
    say('c', &[&a, &b]);
    say('d', &[&b]);
    let graph = capture.finish().unwrap();
    let launch = |_| {
        run(&stream, &graph);
        String::from_iter(heard.try_iter())
    };
    let orders: BTreeSet<_> = (0..200).map(launch).collect();
    assert_eq!(Vec::from_iter(orders), ["abcd", "abdc", "bacd", "badc", "bdac"]);
}

#[test]
fn simulated_launches_of_one_graph_never_overlap() {
    for device in (0..16).map(Device::sim) {
        let (capture, (sender, heard)) = (device.capture(1).unwrap(), channel());
        for (step, sender) in vec![sender; 8].into_iter().enumerate() {
            capture.stream(0).simulate(move || sender.send(step).unwrap()).unwrap();
        }
        let graph = capture.finish().unwrap();
        let streams = [(); 4].map(|()| device.stream().unwrap());
        // SAFETY: the streams are dropped before the graph.
        streams.iter().for_each(|stream| unsafe { stream.launch_graph(&graph) }.unwrap());
        drop(streams);
        assert!(heard.try_iter().eq((0..32).map(|count| count % 8)));
    }
}

#[test]
fn faults_reach_captures_and_launches_but_not_the_copies_of_a_graph() {
    let device = Device::sim(0);
    let (sim, stream) = (device.as_sim().unwrap(), device.stream().unwrap());
    for call in [Call::CreateStream, Call::Capture, Call::Instantiate] {
        sim.fail(call, 0);
        let made = device.capture(2).and_then(Capture::finish);
        assert_eq!(made.err(), Some(DeviceError::Injected(call)));
    }
    let (source, word, capture) = (3u32, on_device(&device, &[0u32]), device.capture(1).unwrap());
    copy_word(capture.stream(0), Direction::Upload, &raw const source as u64, word.address());
    let (graph, _hold) = (capture.finish().unwrap(), sim.hold(Call::Upload));
    sim.fail(Call::Upload, 0);
    sim.fail(Call::Launch, 0);
    // SAFETY: nothing is launched.
    assert_eq!(unsafe { stream.launch_graph(&graph) }, Err(DeviceError::Injected(Call::Launch)));
    run(&stream, &graph);
    assert_eq!((word.download(&stream).unwrap(), device.stats().launches), (vec![3], 1));
}

#[test]
fn a_captured_kernel_may_own_device_memory() {
    let device = Device::sim(0);
    for finishes in [false, true] {
        let (capture, slice) = (device.capture(1).unwrap(), device.alloc::<u8>(8).unwrap());
        capture.stream(0).simulate(move || assert_eq!(slice.len(), 8)).unwrap();
        if finishes {
            let _shareable: &(dyn Send + Sync) = &capture.finish().unwrap();
        }
    }
    let memory = device.memory().unwrap();
    assert_eq!(memory.free, memory.total);
}
