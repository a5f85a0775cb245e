//! Kernels and libraries in a GPU's captures.

use std::ptr::null_mut;

use cudarc::cublas::sys::{self as blas, cublasOperation_t::CUBLAS_OP_N};
use cudarc::cusolver::sys::{self as solver, cublasFillMode_t::CUBLAS_FILL_MODE_LOWER};
use cudarc::driver::sys::{self, CUstreamCaptureStatus};
use warpline_device::{
    Capture, CudaKernel, Device, DeviceGraph, DeviceSlice, Launch, Nodes, Stream,
};

use crate::graphs::{on_device, run};

static COUNT_FROM: CudaKernel = CudaKernel::from_ptx("count_from", include_str!("count_from.ptx"));

const N: usize = 64;

fn count_from(stream: &Stream, slice: &mut DeviceSlice<u32>, first: u32) {
    let shape = Launch::new([1, 1, 1], [slice.len() as u32, 1, 1]);
    // SAFETY: there is one thread for each element, and each test keeps the slice for its launches.
    unsafe { stream.launch(&COUNT_FROM, shape, (slice.view_mut(), first)) }.unwrap();
}

/// A matrix of ones, and one to which its square is added.
struct Product([DeviceSlice<f64>; 2]);

impl Product {
    fn new(device: &Device) -> Self {
        Self([1.0, 0.0].map(|value| on_device(device, &[value; N * N])))
    }

    fn add(&self, stream: &Stream) {
        let ([a, c], n, op) = (self.0.each_ref().map(DeviceSlice::address), N as i32, CUBLAS_OP_N);
        let (a, c) = (a as *const f64, c as *mut f64);
        // SAFETY: both matrices are N × N, and each test keeps them for its launches.
        let gemm = |handle| unsafe {
            blas::cublasDgemm_v2(handle, op, op, n, n, n, &1.0, a, n, a, n, &1.0, c, n) as u32
        };
        stream.cublas("cublasDgemm", |handle| gemm(handle.cast())).unwrap();
    }

    fn graph(&self) -> DeviceGraph {
        let capture = self.0[0].device().capture(2).unwrap();
        self.add(capture.stream(1));
        capture.finish().unwrap()
    }

    fn was_added(&self, times: usize, stream: &Stream) -> bool {
        self.0[1].download(stream).unwrap() == [(times * N) as f64; N * N]
    }
}

/// The nodes and the edges that the driver holds.
fn size(capture: &Capture) -> (usize, usize) {
    let _current = capture.stream(0).device().enter().unwrap();
    let mut status = CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE;
    let (stream, mut graph, mut nodes, mut edges) = (capture.stream(0).raw(), null_mut(), 0, 0);
    // SAFETY: the results are writable, and null asks for nothing.
    unsafe {
        let (id, tail, data, count) = (null_mut(), null_mut(), null_mut(), null_mut());
        sys::cuStreamGetCaptureInfo_v3(
            stream.cast(),
            &mut status,
            id,
            &mut graph,
            tail,
            data,
            count,
        );
        sys::cuGraphGetNodes(graph, null_mut(), &mut nodes);
        sys::cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut(), &mut edges);
    }
    (nodes, edges)
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_has_exactly_the_edges_that_were_asked_for() {
    let device = Device::cuda(0).unwrap();
    let (mut slice, capture) = (on_device(&device, &[0]), device.capture(3).unwrap());
    let mut node = |on, after: &[&Nodes]| {
        capture.follow(on, after).unwrap();
        after.iter().for_each(|nodes| capture.also_follow(on, nodes).unwrap());
        count_from(capture.stream(on), &mut slice, 1);
        capture.tail(on).unwrap()
    };
    let (a, b) = (node(1, &[]), node(1, &[]));
    node(0, &[&a, &b, &a]);
    node(0, &[&b]);
    assert_eq!(size(&capture), (4, 3));
    capture.finish().unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_and_cublas_may_load_inside_a_capture() {
    let device = Device::cuda(0).unwrap();
    let (mut slice, product) = (on_device(&device, &[0; 3]), Product::new(&device));
    let (stream, capture) = (device.stream().unwrap(), device.capture(2).unwrap());
    count_from(capture.stream(0), &mut slice, 4);
    product.add(capture.stream(1));
    let graph = capture.finish().unwrap();
    assert_eq!((slice.download(&stream).unwrap(), device.stats().launches), (vec![0; 3], 0));
    (0..3).for_each(|_| run(&stream, &graph));
    assert_eq!((slice.download(&stream).unwrap(), device.stats().launches), (vec![4, 5, 6], 3));
    assert!(product.was_added(3, &stream));
}

#[test]
#[ignore = "needs a GPU"]
fn cusolver_may_load_inside_a_capture() {
    let device = Device::cuda(0).unwrap();
    let diagonal =
        |value| Vec::from_iter((0..N * N).map(|at| if at % (N + 1) == 0 { value } else { 0.0 }));
    let (matrix, info) = (on_device(&device, &diagonal(16.0)), on_device(&device, &[-1]));
    let (work, capture) = (device.alloc::<f64>(1 << 20).unwrap(), device.capture(1).unwrap());
    let (a, n, fill) = (matrix.address() as _, N as i32, CUBLAS_FILL_MODE_LOWER);
    let (room, flag) = (work.address() as _, info.address() as _);
    // SAFETY: the matrix is N × N, the workspace is ample, and all outlive the launches.
    let potrf =
        |handle| unsafe { solver::cusolverDnDpotrf(handle, fill, n, a, n, room, 1 << 20, flag) };
    capture.stream(0).cusolver("cusolverDnDpotrf", |handle| potrf(handle.cast()) as u32).unwrap();
    let (stream, graph) = (device.stream().unwrap(), capture.finish().unwrap());
    for root in [4.0, 2.0] {
        run(&stream, &graph);
        assert_eq!(info.download(&stream).unwrap(), [0]);
        assert!(matrix.download(&stream).unwrap() == diagonal(root));
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_graph_keeps_its_cublas_when_another_is_dropped() {
    let device = Device::cuda(0).unwrap();
    let (product, stream) = (Product::new(&device), device.stream().unwrap());
    let (dropped, kept) = (product.graph(), product.graph());
    run(&stream, &dropped);
    drop(dropped);
    let _over_its_workspace = on_device(&device, &vec![0xffu8; 32 << 20]);
    (0..100).for_each(|_| run(&stream, &kept));
    assert!(product.was_added(101, &stream));
}

#[test]
#[ignore = "needs a GPU"]
fn another_thread_may_drop_handles_graphs_and_modules_during_a_capture() {
    let (device, other) = (Device::cuda(0).unwrap(), Device::cuda(0).unwrap());
    let (product, other_product) = (Product::new(&device), Product::new(&other));
    let (other_graph, capture) = (other_product.graph(), device.capture(2).unwrap());
    product.add(capture.stream(1));
    let meddle = move || {
        let (mut slice, stream) = (on_device(&other, &[0]), other.stream().unwrap());
        count_from(&stream, &mut slice, 1);
        other_product.add(&stream);
        stream.cusolver("nothing", |_| 0).unwrap();
        run(&stream, &other_graph);
        assert!(other_product.was_added(2, &stream));
        // With no handle to keep it alive, this device unloads its module at once.
        let third = Device::cuda(0).unwrap();
        let mut slice = on_device(&third, &[0]);
        count_from(&third.stream().unwrap(), &mut slice, 1);
    };
    std::thread::spawn(meddle).join().unwrap();
    product.add(capture.stream(1));
    let stream = device.stream().unwrap();
    run(&stream, &capture.finish().unwrap());
    assert!(product.was_added(2, &stream));
}
