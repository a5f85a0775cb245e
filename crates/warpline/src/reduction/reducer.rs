//! How a reduction initializes its buffers and combines them, with its element type erased.

use std::alloc::Layout;
use std::any::Any;
use std::ptr::fn_addr_eq;
use std::slice;
use std::sync::Arc;

use bytemuck::Pod;
use warpline_device::{CudaKernel, Direction, Extent, Launch};

use super::{MAX_BUFFERS, OnGpu, Reduction};
use crate::api::{Access, ReadRegion, WriteRegion};
use crate::graph::Arg;
use crate::{BodyError, Gpu};

/// It is PTX, so that a reduction of the user's own needs no compiler.
static FILL: CudaKernel = CudaKernel::from_ptx("fill", include_str!("fill.ptx"));

const MAX_FILLED_ELEMENT: usize = 32;

/// Whether a buffer is so small that its launches cost more than its bytes.
pub(super) fn is_small(element: Layout, bytes: usize) -> bool {
    element.size() <= MAX_FILLED_ELEMENT && bytes <= 1024
}

/// A reduction, with its type erased. Its arguments are regions of one size, and meet the safety
/// contract of `Body::run`.
pub(crate) trait Reducer: Any + Send + Sync {
    fn is(&self, other: &dyn Reducer) -> bool;
    fn shared(&self) -> Arc<dyn Reducer>;
    fn combines_on_gpu(&self) -> bool;
    /// Whether one launch combines all buffers.
    fn combines_at_once(&self) -> bool;
    fn element(&self) -> Layout;
    /// Fills buffers, which have no gaps, with the identity. A GPU gets at most [`MAX_BUFFERS`].
    unsafe fn start(&self, buffers: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError>;
    /// Combines such buffers into a region, in their order.
    unsafe fn combine(
        &self,
        into: &Arg,
        buffers: &[Arg],
        gpu: Option<&mut Gpu<'_>>,
    ) -> Result<(), BodyError>;
}

fn addresses(buffers: &[Arg]) -> [u64; MAX_BUFFERS] {
    std::array::from_fn(|index| buffers.get(index).map_or(0, |buffer| buffer.at.address))
}

/// # Safety
///
/// As for [`Reducer::start`].
pub(super) unsafe fn fill_on_gpu(
    gpu: &mut Gpu<'_>,
    buffers: &[Arg],
    element: Layout,
    identity: &[u8],
) -> Result<(), BodyError> {
    let bytes = buffers[0].rows * buffers[0].cols * identity.len();
    if is_small(element, bytes) {
        let mut padded = [0; MAX_FILLED_ELEMENT];
        padded[..identity.len()].copy_from_slice(identity);
        let args = (addresses(buffers), padded, identity.len() as u32, bytes as u32);
        // SAFETY: the kernel takes these arguments, and the rest is the caller's promise.
        return unsafe { gpu.launch(&FILL, Launch::new([buffers.len(), 1, 1], [128, 1, 1]), args) };
    }
    let run = |width: usize| Extent { width, runs: 1 };
    for address in buffers.iter().map(|buffer| buffer.at.address) {
        if identity.iter().all(|&byte| byte == 0) {
            // SAFETY: the caller's promise.
            unsafe { gpu.direct_stream().zero(run(bytes).packed_at(address), run(bytes)) }?;
            continue;
        }
        // The filled part is doubled until it is the whole.
        let (mut from, mut filled) = (gpu.table(identity.iter().copied())?.ptr() as u64, 0);
        while filled < bytes {
            let more = run(filled.clamp(identity.len(), bytes - filled));
            let (source, target) = (more.packed_at(from), more.packed_at(address + filled as u64));
            // SAFETY: both lie in the buffer or the table, and do not overlap.
            unsafe { gpu.direct_stream().copy(Direction::Within, source, target, more) }?;
            (from, filled) = (address, filled + more.width);
        }
    }
    Ok(())
}

impl<T: Pod + Send + Sync> Reducer for Reduction<T> {
    fn is(&self, other: &dyn Reducer) -> bool {
        (other as &dyn Any).downcast_ref::<Self>().is_some_and(|other| {
            fn_addr_eq(self.cpu, other.cpu)
                && bytemuck::bytes_of(&self.identity) == bytemuck::bytes_of(&other.identity)
        })
    }

    fn shared(&self) -> Arc<dyn Reducer> {
        Arc::new(*self)
    }

    fn combines_on_gpu(&self) -> bool {
        self.gpu.is_some()
    }

    fn element(&self) -> Layout {
        Layout::new::<T>()
    }

    fn combines_at_once(&self) -> bool {
        matches!(self.gpu, Some(OnGpu::AllAtOnce(_)))
    }

    unsafe fn start(&self, buffers: &[Arg], gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError> {
        if let Some(gpu) = gpu {
            // SAFETY: the caller's promise.
            return unsafe {
                fill_on_gpu(gpu, buffers, self.element(), bytemuck::bytes_of(&self.identity))
            };
        }
        for Arg { at, rows, cols, .. } in buffers {
            // SAFETY: the caller's promise.
            unsafe { slice::from_raw_parts_mut(at.address as *mut T, rows * cols) }
                .fill(self.identity);
        }
        Ok(())
    }

    unsafe fn combine(
        &self,
        into: &Arg,
        buffers: &[Arg],
        gpu: Option<&mut Gpu<'_>>,
    ) -> Result<(), BodyError> {
        type Both<T> = (WriteRegion<'static, T>, ReadRegion<'static, T>);
        let mut pairs = buffers.iter().map(|buffer| [*into, *buffer]);
        match gpu.zip(self.gpu) {
            Some((gpu, OnGpu::AllAtOnce(combine))) => {
                let (into, _) = Both::<T>::gpu(((), ()), gpu.device().id(), &mut [*into; 2].iter());
                combine(gpu, into, &addresses(buffers)[..buffers.len()])
            }
            Some((gpu, OnGpu::OneByOne(combine))) => pairs.try_for_each(|args| {
                let (into, from) = Both::<T>::gpu(((), ()), gpu.device().id(), &mut args.iter());
                combine(gpu, into, from)
            }),
            None => {
                for args in pairs {
                    // SAFETY: the caller's promise. A GPU's buffers come to the host unless it can
                    // combine them.
                    let (mut into, from) = unsafe { Both::<T>::cpu(((), ()), &mut args.iter()) };
                    into.columns_mut()
                        .zip(from.columns())
                        .for_each(|(into, from)| (self.cpu)(into, from));
                }
                Ok(())
            }
        }
    }
}
