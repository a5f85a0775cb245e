//! A collection's accesses, and the views that CPU bodies get.

use std::marker::PhantomData;
use std::slice::Iter;
use std::{fmt, slice};

use bytemuck::Pod;
use warpline_device::{DeviceId, DeviceRef};

use super::table::Span;
use super::{ProxyHandles, Shared};
use crate::api::{Access, Claims, Read, sealed};
use crate::graph::{Arg, Mode};

/// The accesses to the table and to the contents.
type ProxyAccesses = (Read<'static, Span>, Read<'static, u8>);

macro_rules! access {
    ($(#[$doc:meta])* $name:ident, $mode:expr, $view:ident) => {
        $(#[$doc])*
        ///
        /// A GPU body gets the table of [`Span`]s, one for each tensor.
        pub struct $name<'h>(pub(super) &'h Shared);

        impl sealed::Sealed for $name<'_> {}
        impl Access for $name<'_> {
            type Cpu<'v> = $view<'v>;
            type Gpu<'v> = DeviceRef<'v, Span>;
            type Kind = $name<'static>;
            type Shape = ();

            fn declare<'s>(&'s self, claims: &mut Claims<'s>) {
                if claims.is_for_placement {
                    claims.device = claims.device.or(self.0.usual_device());
                    return;
                }
                let ProxyHandles { table, contents } = self.0.proxy(claims.device);
                claims.push(table, Mode::Read);
                claims.push(contents, $mode);
            }

            unsafe fn cpu<'v>((): (), args: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {
                // SAFETY: the caller's promise.
                let (table, _) = unsafe { ProxyAccesses::cpu(((), ()), args) };
                $view { table, tensors: PhantomData }
            }

            fn gpu<'v>((): (), device: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
                ProxyAccesses::gpu(((), ()), device, args).0
            }
        }
    };
}

access!(
    /// A collection to read.
    ReadAll, Mode::Read, CollectionRef
);

access!(
    /// A collection to update.
    UpdateAll, Mode::Update, CollectionMut
);

/// The tensors of a collection, to read.
#[derive(Clone, Copy)]
pub struct CollectionRef<'a> {
    table: &'a [Span],
    tensors: PhantomData<&'a [u8]>,
}

/// The tensors of a collection, to change.
pub struct CollectionMut<'a> {
    table: &'a [Span],
    tensors: PhantomData<&'a mut [u8]>,
}

/// The first element and the length of a tensor.
fn locate<T: Pod>(table: &[Span], index: usize) -> (*mut T, usize) {
    let Span { offset, bytes } = table[index];
    if bytes == 0 {
        return (std::ptr::dangling_mut(), 0);
    }
    let first = (table.as_ptr() as u64).wrapping_add_signed(offset) as *mut T;
    let fits = first.is_aligned() && (bytes as usize).is_multiple_of(size_of::<T>());
    assert!(fits, "tensor {index} does not hold elements of type {}", std::any::type_name::<T>());
    (first, bytes as usize / size_of::<T>())
}

impl<'a> CollectionRef<'a> {
    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether there are no tensors.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// One tensor, as `T`s. Panics if there is no such tensor, or if its size or alignment does not
    /// fit `T`.
    pub fn get<T: Pod>(&self, index: usize) -> &'a [T] {
        let (first, len) = locate(self.table, index);
        // SAFETY: the task's access holds every tensor where the table says.
        unsafe { slice::from_raw_parts(first, len) }
    }
}

impl CollectionMut<'_> {
    /// The same tensors, to read.
    pub fn view(&self) -> CollectionRef<'_> {
        CollectionRef { table: self.table, tensors: PhantomData }
    }

    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether there are no tensors.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// Like [`CollectionRef::get`], but mutable.
    pub fn get_mut<T: Pod>(&mut self, index: usize) -> &mut [T] {
        let (first, len) = locate(self.table, index);
        // SAFETY: as in `get`. The access is an update, and `self` stays borrowed.
        unsafe { slice::from_raw_parts_mut(first, len) }
    }
}

impl fmt::Debug for CollectionRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectionRef").field("len", &self.table.len()).finish_non_exhaustive()
    }
}

impl fmt::Debug for CollectionMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectionMut").field("len", &self.table.len()).finish_non_exhaustive()
    }
}
