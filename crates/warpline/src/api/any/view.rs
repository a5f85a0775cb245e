//! What a body gets for an access whose element type is erased.

use std::marker::PhantomData;
use std::slice::Iter;

use bytemuck::Pod;
use warpline_device::DeviceId;

use super::Memory;
use crate::graph::Arg;
use crate::{RegionMut, RegionRef};

/// An [`AnyRegion`](crate::AnyRegion) as a CPU body, a GPU body or a lease sees it.
#[derive(Debug)]
pub struct AnyView<'v> {
    memory: Memory,
    is_writable: bool,
    device: Option<DeviceId>,
    borrow: PhantomData<&'v mut [u8]>,
}

// SAFETY: it is a borrow of plain bytes.
unsafe impl Send for AnyView<'_> {}

// SAFETY: as above.
unsafe impl Sync for AnyView<'_> {}

impl AnyView<'_> {
    /// # Safety
    ///
    /// Without a device, the argument is on the host, and the task has that access for the view's lifetime.
    #[inline]
    pub(super) unsafe fn next(
        args: &mut Iter<'_, Arg>,
        is_writable: bool,
        device: Option<DeviceId>,
    ) -> Self {
        let &Arg { at, rows, cols, element, .. } =
            args.next().expect("a task has one argument for each claim");
        let element_size = element as usize;
        let pitch = if cols > 1 { at.pitch.checked_div(element_size).unwrap_or(0) } else { 0 };
        let pitch = pitch.max(rows).max(1);
        let memory = Memory { first: at.address as *mut u8, element_size, rows, cols, pitch };
        Self { memory, is_writable, device, borrow: PhantomData }
    }

    /// The address and the shape. The gaps between the columns may belong to other tasks.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// Whether the access allows writing.
    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    /// The device that the address is for, or `None` in a CPU body.
    pub fn device(&self) -> Option<DeviceId> {
        self.device
    }

    /// The elements, in a CPU body, if they are `T`s by size and alignment.
    pub fn region<T: Pod>(&self) -> Option<RegionRef<'_, T>> {
        let Memory { rows, cols, pitch, .. } = self.memory;
        // SAFETY: the promise of `next`. Any bytes are valid elements.
        self.first::<T>().map(|first| unsafe { RegionRef::from_raw(first, rows, cols, pitch) })
    }

    /// The same as [`region`](Self::region), if the access also allows writing.
    pub fn region_mut<T: Pod>(&mut self) -> Option<RegionMut<'_, T>> {
        let Memory { rows, cols, pitch, .. } = self.memory;
        let first = self.first::<T>().filter(|_| self.is_writable)?;
        // SAFETY: as above, and `self` stays borrowed.
        Some(unsafe { RegionMut::from_raw(first, rows, cols, pitch) })
    }

    fn first<T>(&self) -> Option<*mut T> {
        let first = self.memory.first.cast::<T>();
        let fits = self.memory.element_size == size_of::<T>() && first.is_aligned();
        (fits && self.device.is_none()).then_some(first)
    }
}
