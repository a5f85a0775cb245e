//! The promises that a GPU shows only from inside an endpoint.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::mpsc::channel;

use parking_lot::Mutex;

use crate::device::BACKEND_USES;
use crate::{CudaKernel, Device, DeviceError, Launch, Part, Peers, Pinned, Stream};

static AWAIT_FLAG: CudaKernel = CudaKernel::from_ptx("await_flag", include_str!("await_flag.ptx"));

/// Freeing memory waits for the whole GPU, which another test may have stalled.
static GPU: Mutex<()> = Mutex::new(());

macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::Device;

            #[test]
            fn sim() {
                (0..16).for_each(|seed| super::$test(&Device::sim(seed)));
            }

            #[test]
            #[ignore = "needs a GPU"]
            fn cuda() {
                let _alone = super::GPU.lock();
                super::$test(&Device::cuda(0).unwrap());
            }
        }
    )*};
}

on_both!(
    an_idle_progress_makes_no_driver_call,
    events_return_to_the_pool_and_are_used_again,
    a_range_on_another_device_is_refused_with_no_driver_call,
    progress_does_not_wait_for_a_stalled_copy_nor_complete_a_later_one,
);

/// Holds a stream up until it is dropped.
struct Stall(Arc<Pinned>);

fn flag(memory: &Pinned) -> &AtomicU32 {
    // SAFETY: the memory is aligned and holds a word, which the host only uses through this.
    unsafe { AtomicU32::from_ptr(memory.address() as _) }
}

impl Stall {
    /// # Safety
    ///
    /// `memory` holds a word, and outlives the stream's work.
    unsafe fn new(stream: &Stream, memory: &Arc<Pinned>) -> Self {
        flag(memory).store(0, SeqCst);
        if !stream.device().is_cuda() {
            let memory = memory.clone();
            let spin = move || {
                while flag(&memory).load(SeqCst) == 0 {
                    std::thread::yield_now();
                }
            };
            stream.simulate(spin).unwrap();
        } else {
            let shape = Launch::new([1; 3], [1; 3]);
            // SAFETY: the kernel only reads that word.
            unsafe { stream.launch(&AWAIT_FLAG, shape, (memory.address(),)) }.unwrap();
        }
        Self(memory.clone())
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        flag(&self.0).store(1, SeqCst);
    }
}

fn an_idle_progress_makes_no_driver_call(device: &Device) {
    let mut endpoint = device.endpoint();
    endpoint.put_async(vec![1u8], device.alloc(1).unwrap(), drop);
    for peers in [Peers::Direct, Peers::Unavailable] {
        let other = Device::sim(1);
        other.as_sim().unwrap().set_peers(peers);
        endpoint.put_async(other.alloc::<u8>(1).unwrap(), device.alloc(1).unwrap(), drop);
    }
    let busy = BACKEND_USES.get();
    while endpoint.pending() > 0 {
        endpoint.progress();
        std::thread::yield_now();
    }
    let idle = BACKEND_USES.get();
    assert!(idle > busy);
    assert_eq!((endpoint.progress(), endpoint.flush(), BACKEND_USES.get()), (0, 0, idle));
}

fn a_range_on_another_device_is_refused_with_no_driver_call(device: &Device) {
    let (other, stream, mut endpoint) =
        (Device::sim(1), device.stream().unwrap(), device.endpoint());
    let (mut slice, before) = (other.alloc::<u32>(2).unwrap(), BACKEND_USES.get());
    let results = [
        slice.upload(&stream, &[1, 2]),
        slice.download(&stream).map(drop),
        endpoint.put(&[1], Part::new(&mut slice, 1..2)),
        endpoint.get(Part::new(&slice, 1..2), &mut [0]),
        // SAFETY: the launch is refused.
        unsafe { stream.launch(&AWAIT_FLAG, 1, (slice.slice(1..).unwrap(),)) },
    ];
    let refusal = Err(DeviceError::WrongDevice { owner: other.id(), used_on: device.id() });
    assert_eq!((results.to_vec(), BACKEND_USES.get()), (vec![refusal; 5], before));
}

fn events_return_to_the_pool_and_are_used_again(device: &Device) {
    let mut endpoint = device.endpoint();
    for _ in 0..10 {
        (0..3).for_each(|_| endpoint.put_async(vec![1u8], device.alloc(1).unwrap(), drop));
        assert_eq!(endpoint.router.streams.first().1, 0);
        endpoint.flush();
        assert_eq!(endpoint.router.streams.first().1, 3);
    }
    assert_eq!(device.stats().events_recorded, 30);
}

fn progress_does_not_wait_for_a_stalled_copy_nor_complete_a_later_one(device: &Device) {
    let word = Arc::new(device.alloc_pinned(4).unwrap());
    let (mut endpoint, (sender, order)) = (device.endpoint(), channel());
    let [mut source, target] = [(); 2].map(|()| device.alloc::<u8>(1).unwrap());
    let [up, mut down] = [(); 2].map(|()| device.alloc_pinned_slice(1).unwrap());
    // Making a stream may wait for the stall, so both are made before it.
    endpoint.put(&up, &mut source).unwrap();
    endpoint.get(&source, &mut down).unwrap();

    // SAFETY: the word is dropped after the endpoint, which waits for its streams.
    let stall = unsafe { Stall::new(endpoint.router.streams.first().0, &word) };
    let later = sender.clone();
    endpoint.put_async(up, target, move |done| _ = sender.send(("put", done.result)));
    endpoint.get_async(source, down, move |done| _ = later.send(("get", done.result)));
    for _ in 0..100 {
        assert_eq!((endpoint.progress(), endpoint.pending()), (0, 2));
    }
    drop(stall);
    assert_eq!(endpoint.flush(), 2);
    assert_eq!(Vec::from_iter(order.try_iter()), [("put", Ok(())), ("get", Ok(()))]);
}
