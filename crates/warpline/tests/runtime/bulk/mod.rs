//! Moving many tensors at once.

mod buffers;
mod existing;
mod failures;
mod load;
mod managed;
mod packing;
mod recording;
mod upload;

use warpline::{AnyData, Place, Runtime};

use crate::arithmetic::Vector;
use crate::target::Target;

/// Differs from tensor to tensor, and from element to element.
fn pattern(tensor: usize, len: usize) -> Vec<u32> {
    (0..len).map(|element| (tensor * 1_000_003 + element) as u32).collect()
}

fn tensors(rt: &Runtime, count: usize, len: usize) -> Vec<Vector<'static>> {
    (0..count).map(|tensor| rt.data(pattern(tensor, len))).collect()
}

#[track_caller]
fn assert_patterns(tensors: &[Vector<'_>]) {
    for (index, tensor) in tensors.iter().enumerate() {
        assert!(tensor.to_vec().unwrap() == pattern(index, tensor.len()), "tensor {index}");
    }
}

/// Makes the device's copies the only ones, so that a read shows what is there.
fn forget_on_host(rt: &Runtime, tensors: impl IntoIterator<Item: Into<AnyData<'static>>>) {
    let tensors: Vec<_> = tensors.into_iter().map(Into::into).collect();
    let before = rt.stats().bytes_to_device;
    let task = rt.task(tensors.iter().map(AnyData::update).collect::<Vec<_>>());
    task.place(Place::Device(0)).cpu(|_| ()).gpu(|_, _| Ok(())).submit().unwrap();
    rt.wait().unwrap();
    assert_eq!(rt.stats().bytes_to_device, before, "they were not all resident");
}

fn addresses(target: &Target, rt: &Runtime, tensors: &[AnyData<'_>]) -> Vec<usize> {
    let stream = target.devices[0].stream().unwrap();
    let reads: Vec<_> = tensors.iter().map(AnyData::read).collect();
    rt.lease(reads, &stream).unwrap().views().iter().map(|view| view.ptr() as usize).collect()
}
