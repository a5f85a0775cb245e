//! Loading, uploading and saving many tensors.

pub mod model;
pub mod save;
pub mod upload;

use pyo3::prelude::*;
use warpline::device::Device;
use warpline::{Existing, Packing, Place};

/// DLPack's alignment, on a runtime's first device or else on the host.
fn packing() -> Packing {
    Packing::default().align(256)
}

/// Where that packing puts tensors.
fn default_device(rt: &warpline::Runtime) -> Option<Device> {
    let Place::Device(index) = rt.default_place() else { return None };
    rt.devices().into_iter().nth(index)
}

/// Another library's tensor: the index of the runtime's device or `None` for the host, its address,
/// its size, and the unused bytes that follow it.
#[derive(FromPyObject)]
pub struct Foreign(Option<usize>, u64, usize, u32);

impl Foreign {
    fn existing(&self) -> Existing<'static> {
        let &Self(device, address, bytes, padding) = self;
        // SAFETY: the package's Python half holds the tensor during the call, has waited for the
        // work on it, and passes no targets that overlap.
        unsafe { Existing::at(device.map_or(Place::Cpu, Place::Device), address, bytes, padding) }
    }
}
