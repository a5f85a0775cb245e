//! The simulator is as hostile, and as obedient, as the tests that lean on it assume.

use std::cell::OnceCell;
use std::sync::mpsc::{Sender, TryRecvError, channel};

use warpline_device::{Call, CudaKernel, Device, DeviceError};

use crate::streams::copy_sees_the_zeros_of_another_stream;

#[test]
fn new_memory_is_garbage() {
    let device = Device::sim(0);
    let values = device.alloc::<f64>(9).unwrap().download(&device.stream().unwrap()).unwrap();
    assert!(values.iter().all(|value| value.is_nan()));
}

#[test]
fn a_missing_wait_gives_a_wrong_answer_for_some_seed() {
    assert!((0..64).map(Device::sim).any(|device| {
        // SAFETY: only the device's thread touches the slice, which outlives its streams.
        unsafe { device.as_sim().unwrap().ignore_waits() };
        !copy_sees_the_zeros_of_another_stream(&device)
    }));
}

#[test]
fn a_held_stream_stalls_while_others_run() {
    let device = Device::sim(0);
    let (held, free) = (device.stream().unwrap(), device.stream().unwrap());
    let hold = device.as_sim().unwrap().hold(Call::Launch);
    let (sender, ran) = channel();
    held.simulate(move || sender.send(()).unwrap()).unwrap();
    device.alloc::<u8>(1).unwrap().upload(&free, &[1]).unwrap();
    assert_eq!((held.is_done(), ran.try_recv()), (Ok(false), Err(TryRecvError::Empty)));
    drop(hold);
    held.synchronize().unwrap();
    assert_eq!(ran.try_recv(), Ok(()));
}

#[test]
fn a_stream_that_ends_in_a_wait_can_be_synchronised() {
    let device = Device::sim(0);
    let (stream, event) = (device.stream().unwrap(), device.event().unwrap());
    for _ in 0..100 {
        stream.simulate(|| ()).unwrap();
        while !stream.is_done().unwrap() {
            std::thread::yield_now();
        }
        stream.wait(&event).unwrap();
        stream.synchronize().unwrap();
    }
}

#[test]
fn an_injected_fault_fails_one_call() {
    let device = Device::sim(0);
    device.as_sim().unwrap().fail(Call::CreateStream, 2);
    let errors: Vec<_> = (0..4).map(|_| device.stream().err()).collect();
    assert_eq!(errors, [None, None, Some(DeviceError::Injected(Call::CreateStream)), None]);
}

#[test]
fn a_dead_device_drops_its_work_before_it_says_so() {
    let device = Device::sim(0);
    let (stream, _hold) = (device.stream().unwrap(), device.as_sim().unwrap().hold(Call::Launch));
    let (sender, ran) = channel();
    stream.simulate(move || sender.send(()).unwrap()).unwrap();
    device.as_sim().unwrap().kill();
    assert_eq!(stream.is_done(), Err(DeviceError::Killed));
    assert_eq!(ran.try_recv(), Err(TryRecvError::Disconnected));
    assert_eq!(device.alloc::<u8>(1).err(), Some(DeviceError::Killed));
}

#[test]
fn a_kernel_that_panics_kills_the_device() {
    let stream = Device::sim(0).stream().unwrap();
    stream.simulate(|| panic!("out of bounds")).unwrap();
    assert_eq!(stream.synchronize(), Err(DeviceError::Killed));
}

#[test]
fn code_for_a_gpu_is_refused() {
    let stream = Device::sim(0).stream().unwrap();
    // SAFETY: nothing is launched.
    let launched = unsafe { stream.launch(&CudaKernel::from_source("none", ""), 1, ()) };
    for result in [launched, stream.cublas("none", |_| 0), stream.cusolver("none", |_| 0)] {
        assert!(matches!(result, Err(DeviceError::Unsupported { .. })));
    }
}

#[test]
fn a_memory_limit_binds_device_memory_from_then_on_and_not_pinned_memory() {
    let device = Device::sim(0);
    let (early, _pinned) = (device.alloc::<u8>(100).unwrap(), device.alloc_pinned(100).unwrap());
    device.as_sim().unwrap().limit_memory(60);
    assert_eq!(device.memory().unwrap().free, 0);
    let refusal = DeviceError::OutOfMemory { device: device.id(), bytes: 1 };
    assert_eq!(device.alloc::<u8>(1).err(), Some(refusal));
    drop((early, device.alloc_pinned(100).unwrap()));
    assert_eq!(device.memory().unwrap().free, 60);
    assert!(device.alloc::<u8>(60).is_ok());
}

#[test]
fn its_thread_has_ended_when_the_device_is_gone() {
    thread_local!(static ALIVE: OnceCell<Sender<()>> = const { OnceCell::new() });
    for seed in 0..32 {
        let (stream, (alive, ended)) = (Device::sim(seed).stream().unwrap(), channel());
        stream.simulate(move || ALIVE.with(|cell| cell.set(alive.clone()).unwrap())).unwrap();
        drop(stream);
        assert_eq!(ended.try_recv(), Err(TryRecvError::Disconnected));
    }
}
