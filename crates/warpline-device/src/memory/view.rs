//! Borrowed device memory, as kernels take it.
//!
//! A view is an address with a shape. The host cannot follow it, so making one is safe; what
//! needs care is the launch that uses it.

use std::marker::PhantomData;

use crate::kernel::{ArgBytes, sealed};
use crate::{DeviceId, KernelArg};

macro_rules! view {
    ($(#[$doc:meta])* $name:ident, $borrow:ty, $pointer:ty, {$($(#[$size_doc:meta])* $size:ident),*}) => {
        $(#[$doc])*
        ///
        /// As a kernel's argument it is the pointer to its first element.
        #[derive(Debug)]
        pub struct $name<'a, T> {
            device: DeviceId,
            address: u64,
            $($size: usize,)*
            borrow: PhantomData<$borrow>,
        }

        impl<'a, T> $name<'a, T> {
            /// Describes memory on `device`.
            pub fn new(device: DeviceId, address: u64, $($size: usize),*) -> Self {
                Self { device, address, $($size,)* borrow: PhantomData }
            }

            /// The device that holds the memory.
            pub fn device(&self) -> DeviceId {
                self.device
            }

            /// The device pointer to the first element.
            pub fn ptr(&self) -> $pointer {
                self.address as _
            }

            $($(#[$size_doc])*
            pub fn $size(&self) -> usize {
                self.$size
            })*

            /// Whether there are no elements.
            pub fn is_empty(&self) -> bool {
                [$(self.$size),*].contains(&0)
            }
        }

        impl<T> KernelArg for $name<'_, T> {}
        impl<T> sealed::Arg for $name<'_, T> {
            fn describe(&self) -> ArgBytes<'_> {
                ArgBytes { bytes: bytemuck::bytes_of(&self.address), device: Some(self.device) }
            }
        }

        impl<T> KernelArg for &$name<'_, T> {}
        impl<T> sealed::Arg for &$name<'_, T> {
            fn describe(&self) -> ArgBytes<'_> {
                (**self).describe()
            }
        }
    };
}

macro_rules! views {
    ($what:literal, $shared:ident, $unique:ident, $sizes:tt) => {
        view!(
            #[doc = concat!($what, " on a device, to read.")]
            $shared,
            &'a [T],
            *const T,
            $sizes
        );
        view!(
            #[doc = concat!($what, " on a device, to write.")]
            $unique,
            &'a mut [T],
            *mut T,
            $sizes
        );

        impl<T> Copy for $shared<'_, T> {}
        impl<T> Clone for $shared<'_, T> {
            fn clone(&self) -> Self {
                *self
            }
        }
    };
}

views!("A vector", DeviceRef, DeviceMut, {
    /// The number of elements.
    len
});

views!("A column-major region", DeviceRegionRef, DeviceRegionMut, {
    /// The number of rows.
    rows,
    /// The number of columns.
    cols,
    /// The elements from the start of one column to the start of the next.
    pitch
});
