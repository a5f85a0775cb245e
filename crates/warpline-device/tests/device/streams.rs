//! Memory, copies and events behave alike on a simulated device and on a GPU.

use warpline_device::{Device, DeviceError, Direction, Extent, Pitched, Stats};

use crate::both::on_both;

on_both!(
    nothing_is_made_before_its_first_use,
    a_round_trip_keeps_the_values_and_is_counted,
    empty_slices_take_no_allocation_and_no_copy,
    an_allocation_beyond_the_device_is_refused,
    values_of_another_length_are_refused,
    things_of_another_device_are_refused,
    pitched_copies_and_zeroing_leave_the_gaps_alone,
    a_wait_orders_two_streams_even_if_the_event_is_then_dropped,
    timing_events_that_are_done_tell_their_order,
);

fn nothing_is_made_before_its_first_use(device: &Device) {
    let _ = (device.id(), device.cuda_info());
    assert_eq!(device.stats(), Stats::default());
    let memory = device.memory().unwrap();
    assert!(0 < memory.free && memory.free <= memory.total);
    assert_eq!((device.stats().contexts_created, device.stats().streams_created), (1, 0));
    assert_eq!(device.event().unwrap().is_done(), Ok(true));
}

fn a_round_trip_keeps_the_values_and_is_counted(device: &Device) {
    let (stream, values) = (device.urgent_stream().unwrap(), Vec::from_iter(0..1000u64));
    drop(device.alloc::<u8>(5000).unwrap());
    let _workspace = device.alloc_workspace::<u8>(1 << 20).unwrap();
    let mut slice = device.alloc(1000).unwrap();
    slice.upload(&stream, &values).unwrap();
    assert_eq!(slice.download(&stream).unwrap(), values);
    assert_eq!(slice.address() % 256, 0);
    let stats = device.stats();
    assert_eq!((stats.copies, stats.bytes_to_device, stats.bytes_to_host), (2, 8000, 8000));
    assert_eq!((stats.device_allocations, stats.peak_device_bytes), (3, 8000));
}

fn empty_slices_take_no_allocation_and_no_copy(device: &Device) {
    let (stream, mut slice) = (device.stream().unwrap(), device.alloc::<f64>(0).unwrap());
    slice.upload(&stream, &[]).unwrap();
    assert!(slice.download(&stream).unwrap().is_empty());
    assert_eq!((device.stats().device_allocations, device.stats().copies), (0, 0));
}

fn an_allocation_beyond_the_device_is_refused(device: &Device) {
    let bytes = 2 * device.memory().unwrap().total;
    let refusal = DeviceError::OutOfMemory { device: device.id(), bytes };
    assert_eq!(device.alloc::<u8>(bytes).err(), Some(refusal));
    assert!(device.alloc::<u64>(usize::MAX).is_err());
    assert!(device.alloc::<u8>(1).is_ok());
}

fn values_of_another_length_are_refused(device: &Device) {
    let uploaded = device.alloc::<u8>(3).unwrap().upload(&device.stream().unwrap(), &[1, 2]);
    assert_eq!(uploaded, Err(DeviceError::Length { expected: 3, given: 2 }));
}

fn things_of_another_device_are_refused(device: &Device) {
    let (stream, other) = (device.stream().unwrap(), Device::sim(0));
    let refusal = Err(DeviceError::WrongDevice { owner: other.id(), used_on: device.id() });
    assert_eq!(other.alloc::<u8>(1).unwrap().upload(&stream, &[1]), refusal);
    assert_eq!(stream.record(&other.event().unwrap()), refusal);
    assert_eq!(stream.wait(&other.event().unwrap()), refusal);
}

fn pitched_copies_and_zeroing_leave_the_gaps_alone(device: &Device) {
    let stream = device.stream().unwrap();
    let mut slice = device.alloc::<u8>(12).unwrap();
    slice.upload(&stream, &[9; 12]).unwrap();
    let (source, mut target) = ([1u8, 2, 7, 3, 4, 7], [8u8; 7]);
    let (matrix, square) =
        (Pitched { address: slice.address(), pitch: 4 }, Extent { width: 2, runs: 2 });
    let (from, to) = (source.as_ptr() as u64, target.as_mut_ptr() as u64);
    let (row, end) = (Extent { width: 1, runs: 2 }, Extent { width: 1, runs: 1 });
    // SAFETY: every extent lies within its array or the slice, which outlive the work.
    unsafe {
        stream
            .copy(Direction::Upload, Pitched { address: from, pitch: 3 }, matrix, square)
            .unwrap();
        stream.copy(Direction::Within, matrix, matrix.offset(2, 1), square).unwrap();
        stream.zero(matrix.offset(1, 1), row).unwrap();
        stream.zero(matrix.offset(3, 0), end).unwrap();
        let to = Pitched { address: to, pitch: 5 };
        stream.copy(Direction::Download, matrix.offset(2, 1), to, square).unwrap();
    }
    assert_eq!(slice.download(&stream).unwrap(), [1, 2, 9, 0, 3, 0, 1, 2, 9, 0, 3, 4]);
    assert_eq!(target, [1, 2, 8, 8, 8, 3, 4]);
}

fn a_wait_orders_two_streams_even_if_the_event_is_then_dropped(device: &Device) {
    assert!(copy_sees_the_zeros_of_another_stream(device));
}

fn timing_events_that_are_done_tell_their_order(device: &Device) {
    let (first, second) = (device.stream().unwrap(), device.stream().unwrap());
    let [early, late] = [(); 2].map(|()| device.timing_event().unwrap());
    let untimed = device.event().unwrap();
    first.record(&early).unwrap();
    first.record(&untimed).unwrap();
    device.alloc::<u8>(1 << 16).unwrap().download(&first).unwrap();
    for no_time in [&late, &untimed] {
        assert_eq!(no_time.millis_since(&early), Err(DeviceError::NoTime));
    }
    second.record(&late).unwrap();
    second.synchronize().unwrap();
    assert!(late.millis_since(&early).unwrap() > 0.0);
    assert!(early.millis_since(&late).unwrap() < 0.0);
    let foreign = late.millis_since(&Device::sim(0).timing_event().unwrap());
    assert!(matches!(foreign, Err(DeviceError::WrongDevice { .. })));
}

/// Zeroes memory on one stream, and reads it on another that waits for that.
pub fn copy_sees_the_zeros_of_another_stream(device: &Device) -> bool {
    let extent = Extent { width: 1 << 16, runs: 1 };
    let mut slice = device.alloc::<u8>(extent.width).unwrap();
    let (first, second) = (device.stream().unwrap(), device.stream().unwrap());
    slice.upload(&first, &vec![1; extent.width]).unwrap();
    // SAFETY: the streams are dropped before the slice.
    unsafe { first.zero(extent.packed_at(slice.address()), extent) }.unwrap();
    let event = device.event().unwrap();
    first.record(&event).unwrap();
    second.wait(&event).unwrap();
    drop(event);
    slice.download(&second).unwrap().iter().all(|&byte| byte == 0)
}
