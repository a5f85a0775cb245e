//! Loading and launching kernels on a GPU.

use warpline_device::{CudaKernel, Device, DeviceError, DeviceSlice, KernelArgs, Launch, Stream};

static COUNT_FROM: CudaKernel = CudaKernel::from_ptx("count_from", include_str!("count_from.ptx"));
static SHAPE: CudaKernel = CudaKernel::from_source("shape", include_str!("shapes.cu"));
static REVERSE: CudaKernel = CudaKernel::from_source("reverse", include_str!("shapes.cu"));

const FOUR_THREADS: Launch = Launch::new([1, 1, 1], [4, 1, 1]);

fn on_gpu(values: &[u32]) -> (DeviceSlice<u32>, Stream) {
    let device = Device::cuda(0).unwrap();
    let (mut slice, stream) = (device.alloc(values.len()).unwrap(), device.stream().unwrap());
    slice.upload(&stream, values).unwrap();
    (slice, stream)
}

fn run(
    stream: &Stream,
    kernel: &CudaKernel,
    shape: impl Into<Launch>,
    args: impl KernelArgs,
) -> Result<(), DeviceError> {
    // SAFETY: each test passes a slice that is long enough, or arguments that are refused.
    unsafe { stream.launch(kernel, shape, args) }?;
    stream.synchronize()
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_loads_from_ptx() {
    let (mut slice, stream) = on_gpu(&[0; 5]);
    run(&stream, &COUNT_FROM, FOUR_THREADS, (slice.view_mut(), 7u32)).unwrap();
    assert_eq!(slice.download(&stream).unwrap(), [7, 8, 9, 10, 0]);
    assert_eq!(stream.device().stats().launches, 1);
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_loads_from_a_cubin() {
    let (mut slice, stream) = on_gpu(&[0; 6]);
    let cubin = SHAPE.compile(stream.device().cuda_info().unwrap().capability).unwrap();
    let kernel = CudaKernel::from_cubin("shape", cubin.into_owned().leak());
    run(&stream, &kernel, 257, (slice.view_mut(),)).unwrap();
    assert_eq!(slice.download(&stream).unwrap(), [2, 1, 1, 256, 1, 1]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_has_the_users_grid_and_block() {
    let (mut slice, stream) = on_gpu(&[0; 6]);
    run(&stream, &SHAPE, Launch::new([7, 5, 3], [8, 4, 2]), (slice.view_mut(),)).unwrap();
    assert_eq!(slice.download(&stream).unwrap(), [7, 5, 3, 8, 4, 2]);
}

#[test]
#[ignore = "needs a GPU"]
fn shared_memory_may_exceed_48_kib() {
    let mut expected = Vec::from_iter(0..16 << 10);
    let (mut slice, stream) = on_gpu(&expected);
    for bytes in [1 << 10, 64 << 10, 56 << 10] {
        let shape = Launch::new([1, 1, 1], [256, 1, 1]).shared_bytes(bytes);
        run(&stream, &REVERSE, shape, (slice.view_mut(), bytes / 4)).unwrap();
        expected[..bytes as usize / 4].reverse();
        assert!(slice.download(&stream).unwrap() == expected, "{bytes} bytes");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_launch_over_no_blocks_does_nothing() {
    let (mut slice, stream) = on_gpu(&[0; 6]);
    run(&stream, &SHAPE, 0, (slice.view_mut(),)).unwrap();
    assert_eq!(slice.download(&stream).unwrap(), [0; 6]);
    assert_eq!(stream.device().stats().launches, 0);
}

#[test]
#[ignore = "needs a GPU"]
fn an_impossible_shape_is_refused_and_the_device_lives_on() {
    let (mut slice, stream) = on_gpu(&[0; 6]);
    let mut launch = |shape| run(&stream, &SHAPE, shape, (slice.view_mut(),));
    let too_wide = launch(Launch::new([1 << 31, 1, 1], [1, 1, 1]));
    assert_eq!(too_wide, Err(DeviceError::GridTooLarge { kernel: "shape".into() }));
    for shape in [Launch::new([1, 1, 1], [2048, 1, 1]), FOUR_THREADS.shared_bytes(16 << 20)] {
        assert!(matches!(launch(shape), Err(DeviceError::Call { .. })), "{shape:?}");
    }
    launch(FOUR_THREADS).unwrap();
}

#[test]
#[ignore = "needs a GPU"]
fn arguments_of_the_wrong_sizes_are_refused() {
    let (mut slice, stream) = on_gpu(&[0; 4]);
    let refusal = |given| {
        Err(DeviceError::Arguments { kernel: "count_from".into(), expected: vec![8, 4], given })
    };
    let (kernel, shape) = (&COUNT_FROM, FOUR_THREADS);
    assert_eq!(run(&stream, kernel, shape, (slice.view_mut(), 1u64)), refusal(vec![8, 8]));
    assert_eq!(run(&stream, kernel, shape, (slice.view_mut(),)), refusal(vec![8]));
    assert_eq!(run(&stream, kernel, shape, (slice.view_mut(), 1u32, 1u8)), refusal(vec![8, 4, 1]));
    assert_eq!(slice.download(&stream).unwrap(), [0; 4]);
}

#[test]
#[ignore = "needs a GPU"]
fn memory_of_another_device_is_refused() {
    let ((_, stream), other) = (on_gpu(&[]), Device::sim(0));
    let mut slice = other.alloc::<u32>(4).unwrap();
    assert_eq!(
        run(&stream, &COUNT_FROM, FOUR_THREADS, (slice.view_mut(), 0u32)),
        Err(DeviceError::WrongDevice { owner: other.id(), used_on: stream.device().id() })
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_kernel_that_does_not_load_is_named() {
    let (_, stream) = on_gpu(&[]);
    let misnamed = CudaKernel::from_ptx("misnamed", include_str!("count_from.ptx"));
    let ptx = include_str!("count_from.ptx").replace("ret;", "nonsense;");
    for kernel in [misnamed, CudaKernel::from_owned_image("count_from", ptx.into())] {
        let error = run(&stream, &kernel, 1, ()).unwrap_err();
        assert!(
            matches!(&error, DeviceError::Load { kernel: name, .. } if name == kernel.name()),
            "{error}"
        );
    }
}

#[test]
#[ignore = "needs a GPU"]
fn a_borrowed_stream_is_the_same_queue_and_is_not_destroyed() {
    let (mut slice, stream) = on_gpu(&[0; 4]);
    // SAFETY: `stream` is this device's, and outlives the borrow.
    let borrowed = unsafe { stream.device().borrow_stream(stream.raw()) }.unwrap();
    // SAFETY: four threads write four elements, and the download below waits for them.
    unsafe { borrowed.launch(&COUNT_FROM, FOUR_THREADS, (slice.view_mut(), 1u32)) }.unwrap();
    drop(borrowed);
    assert_eq!(slice.download(&stream).unwrap(), [1, 2, 3, 4]);
}

#[test]
#[ignore = "needs a GPU"]
fn an_ordinal_beyond_the_last_is_refused() {
    let count = Device::all_cuda().unwrap().len();
    assert_eq!(
        Device::cuda(count).err(),
        Some(DeviceError::NoSuchDevice { ordinal: count, count })
    );
}
