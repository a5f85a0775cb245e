//! How a reduction initializes its buffers and combines them, with its element type erased.

use std::alloc::Layout;
use std::any::Any;
use std::ptr::fn_addr_eq;
use std::slice;
use std::sync::Arc;

use bytemuck::Pod;
use warpline_device::{Direction, Extent};

use super::Reduction;
use crate::api::{Access, ReadRegion, WriteRegion};
use crate::graph::Arg;
use crate::{BodyError, Gpu};

/// A reduction, with its type erased. Its arguments are regions of one size, and meet the safety
/// contract of `Body::run`.
pub(crate) trait Reducer: Any + Send + Sync {
    fn is(&self, other: &dyn Reducer) -> bool;
    fn shared(&self) -> Arc<dyn Reducer>;
    fn combines_on_gpu(&self) -> bool;
    fn element(&self) -> Layout;
    /// Fills a buffer, which has no gaps, with the identity.
    unsafe fn start(&self, buffer: &Arg, gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError>;
    unsafe fn combine(
        &self,
        into: &Arg,
        from: &Arg,
        gpu: Option<&mut Gpu<'_>>,
    ) -> Result<(), BodyError>;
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

    unsafe fn start(&self, buffer: &Arg, gpu: Option<&mut Gpu<'_>>) -> Result<(), BodyError> {
        let (len, address) = (buffer.rows * buffer.cols, buffer.at.address);
        let Some(gpu) = gpu else {
            // SAFETY: the caller's promise.
            unsafe { slice::from_raw_parts_mut(address as *mut T, len) }.fill(self.identity);
            return Ok(());
        };
        let run = |len: usize| Extent { width: len * size_of::<T>(), runs: 1 };
        if bytemuck::bytes_of(&self.identity).iter().all(|&byte| byte == 0) {
            // SAFETY: the caller's promise.
            return Ok(unsafe { gpu.bare_stream().zero(run(len).packed_at(address), run(len)) }?);
        }
        // Repeatedly doubling the filled part needs no kernel, and so no compiler.
        let (mut from, mut filled) = (gpu.table([self.identity])?.ptr() as u64, 0);
        while filled < len {
            let (more, to) = (filled.clamp(1, len - filled), address + run(filled).width as u64);
            let (source, target) = (run(more).packed_at(from), run(more).packed_at(to));
            // SAFETY: both lie in the buffer or the table, and do not overlap.
            unsafe { gpu.bare_stream().copy(Direction::Within, source, target, run(more)) }?;
            (from, filled) = (address, filled + more);
        }
        Ok(())
    }

    unsafe fn combine(
        &self,
        into: &Arg,
        from: &Arg,
        gpu: Option<&mut Gpu<'_>>,
    ) -> Result<(), BodyError> {
        type Both<T> = (WriteRegion<'static, T>, ReadRegion<'static, T>);
        let args = [*into, *from];
        if let Some((gpu, combine)) = gpu.zip(self.gpu) {
            let (into, from) = Both::<T>::gpu(((), ()), gpu.device().id(), &mut args.iter());
            return combine(gpu, into, from);
        }
        // SAFETY: the caller's promise. A GPU's buffers come to the host unless it can combine
        // them.
        let (mut into, from) = unsafe { Both::<T>::cpu(((), ()), &mut args.iter()) };
        into.columns_mut().zip(from.columns()).for_each(|(into, from)| (self.cpu)(into, from));
        Ok(())
    }
}
