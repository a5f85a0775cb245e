//! Accesses to vectors and regions, and tuples, `Vec`s and `Option`s of them.

use std::marker::PhantomData;
use std::ops::Deref;
use std::slice::{self, Iter};

use bytemuck::Pod;
use smallvec::SmallVec;
use warpline_device::{DeviceId, DeviceMut, DeviceRef, DeviceRegionMut, DeviceRegionRef};

use super::data::{AnyData, Data, Region};
use super::handle::Handle;
use super::view::{RegionMut, RegionRef};
use crate::Reduction;
use crate::graph::{Arg, Mode};
use crate::reduction::Reducer;

/// The accesses of a task, flattened.
#[doc(hidden)]
pub struct Claims<'h> {
    list: SmallVec<[(&'h Handle, Mode); 8]>,
    /// The reductions, by index in `list`. There they appear as updates, which give the same result
    /// but run one at a time.
    pub(crate) reducers: SmallVec<[(usize, &'h dyn Reducer); 2]>,
    /// The indices of the updates that may run in any order.
    pub(crate) commuting: Vec<usize>,
    /// Where the task runs. `None` is the host.
    pub(crate) device: Option<usize>,
    /// Set if these claims only serve to choose the device. They then need not be exact.
    pub(crate) is_for_placement: bool,
}

impl<'h> Claims<'h> {
    #[inline]
    pub(crate) fn new() -> Self {
        Self::at(None)
    }

    /// The claims of `accesses`, for a caller that does not need their shape.
    pub(crate) fn of(accesses: &'h impl Access, device: Option<usize>) -> Self {
        let mut claims = Self::at(device);
        accesses.declare(&mut claims);
        claims
    }

    #[inline]
    pub(crate) fn at(device: Option<usize>) -> Self {
        let (list, reducers, commuting) = (SmallVec::new(), SmallVec::new(), Vec::new());
        Self { list, reducers, commuting, device, is_for_placement: false }
    }

    pub(crate) fn for_placement(accesses: &'h impl Access) -> Self {
        let mut claims = Self { is_for_placement: true, ..Self::new() };
        accesses.declare(&mut claims);
        claims
    }

    pub(crate) fn push(&mut self, handle: &'h Handle, mode: Mode) {
        self.list.push((handle, mode));
    }
}

impl<'h> Deref for Claims<'h> {
    type Target = [(&'h Handle, Mode)];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.list
    }
}

/// The accesses of a task. Only this crate implements it.
pub trait Access: sealed::Sealed {
    /// What a CPU body gets.
    type Cpu<'v>;
    /// What a GPU body gets.
    type Gpu<'v>;
    /// The same accesses as a [`Kernel`](crate::Kernel) names them: without their borrows, and with
    /// each reduction and commutative update as a write.
    type Kind: Access<Shape = Self::Shape> + 'static;

    /// What is needed, besides the arguments, to rebuild the nested views.
    #[doc(hidden)]
    type Shape: Clone + PartialEq + Send + Sync + 'static;

    #[doc(hidden)]
    fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Self::Shape;

    /// # Safety
    ///
    /// `args` holds one host argument for each claim, and the task has the claimed access for `'v`.
    #[doc(hidden)]
    unsafe fn cpu<'v>(shape: Self::Shape, args: &mut Iter<'_, Arg>) -> Self::Cpu<'v>;

    #[doc(hidden)]
    fn gpu<'v>(shape: Self::Shape, device: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v>;
}

pub(crate) mod sealed {
    pub trait Sealed {}
}

fn next<T>(args: &mut Iter<'_, Arg>) -> (u64, usize, usize, usize) {
    let arg = args.next().expect("a task has one argument for each claim");
    let pitch = arg.at.pitch.checked_div(size_of::<T>()).unwrap_or(0).max(arg.rows).max(1);
    (arg.at.address, arg.rows, arg.cols, pitch)
}

macro_rules! access {
    ($(#[$doc:meta])* $name:ident, $cpu:ty = $on_host:expr, $gpu:ident, $address:ident, $all:pat => $($size:ident),*) => {
        $(#[$doc])*
        pub struct $name<'h, T>(pub(crate) &'h Handle, Mode, PhantomData<fn() -> T>);

        impl<T> sealed::Sealed for $name<'_, T> {}
        impl<T: Pod> Access for $name<'_, T> {
            type Cpu<'v> = $cpu;
            type Gpu<'v> = $gpu<'v, T>;
            type Kind = $name<'static, T>;
            type Shape = ();

            #[inline(always)]
            fn declare<'s>(&'s self, claims: &mut Claims<'s>) {
                claims.list.push((self.0, self.1));
            }

            unsafe fn cpu<'v>((): (), args: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {
                let $all = next::<T>(args);
                // SAFETY: the caller's promise. Any bytes are valid elements.
                unsafe { $on_host($address as _, $($size),*) }
            }

            fn gpu<'v>((): (), device: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
                let $all = next::<T>(args);
                $gpu::new(device, $address, $($size),*)
            }
        }
    };
}

access!(
    /// A vector to read.
    Read, &'v [T] = slice::from_raw_parts, DeviceRef, at, (at, len, _, _) => len
);

access!(
    /// A vector to write or to update.
    Write, &'v mut [T] = slice::from_raw_parts_mut, DeviceMut, at, (at, len, _, _) => len
);

access!(
    /// A region to read.
    ReadRegion, RegionRef<'v, T> = RegionRef::from_raw, DeviceRegionRef,
    at, (at, rows, cols, pitch) => rows, cols, pitch
);

access!(
    /// A region to write or to update.
    WriteRegion, RegionMut<'v, T> = RegionMut::from_raw, DeviceRegionMut,
    at, (at, rows, cols, pitch) => rows, cols, pitch
);

/// An access `W` that tasks may have at the same time, each to its own buffer.
pub struct Reduce<W, T>(W, Reduction<T>);

impl<W, T> sealed::Sealed for Reduce<W, T> {}

impl<W: Access, T: Pod + Send + Sync> Access for Reduce<W, T> {
    type Cpu<'v> = W::Cpu<'v>;
    type Gpu<'v> = W::Gpu<'v>;
    type Kind = W::Kind;
    type Shape = W::Shape;

    fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Self::Shape {
        claims.reducers.push((claims.len(), &self.1));
        self.0.declare(claims)
    }

    unsafe fn cpu<'v>(shape: Self::Shape, args: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {
        // SAFETY: the caller's promise.
        unsafe { W::cpu(shape, args) }
    }

    fn gpu<'v>(shape: Self::Shape, device: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
        W::gpu(shape, device, args)
    }
}

/// An update `W` that may run before or after the others like it.
pub struct Commute<W>(pub(super) W);

impl<W> sealed::Sealed for Commute<W> {}

impl<W: Access> Access for Commute<W> {
    type Cpu<'v> = W::Cpu<'v>;
    type Gpu<'v> = W::Gpu<'v>;
    type Kind = W::Kind;
    type Shape = W::Shape;

    fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Self::Shape {
        claims.commuting.push(claims.len());
        self.0.declare(claims)
    }

    unsafe fn cpu<'v>(shape: Self::Shape, args: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {
        // SAFETY: the caller's promise.
        unsafe { W::cpu(shape, args) }
    }

    fn gpu<'v>(shape: Self::Shape, device: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
        W::gpu(shape, device, args)
    }
}

/// An access `A` to the bytes of a vector of any type.
pub struct InBytes<A>(A);

fn next_in_bytes(args: &mut Iter<'_, Arg>) -> [Arg; 1] {
    let arg = args.next().expect("a task has one argument for each claim");
    [Arg { rows: arg.bytes(), ..*arg }]
}

impl<A> sealed::Sealed for InBytes<A> {}

impl<A: Access> Access for InBytes<A> {
    type Cpu<'v> = A::Cpu<'v>;
    type Gpu<'v> = A::Gpu<'v>;
    type Kind = InBytes<A::Kind>;
    type Shape = A::Shape;

    fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Self::Shape {
        self.0.declare(claims)
    }

    unsafe fn cpu<'v>(shape: Self::Shape, args: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {
        // SAFETY: the caller's promise. Elements have no padding, and take any bytes.
        unsafe { A::cpu(shape, &mut next_in_bytes(args).iter()) }
    }

    fn gpu<'v>(shape: Self::Shape, device: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
        A::gpu(shape, device, &mut next_in_bytes(args).iter())
    }
}

impl AnyData<'_> {
    /// [`Data::read`], of the bytes.
    pub fn read(&self) -> InBytes<Read<'_, u8>> {
        InBytes(Read(&self.handle, Mode::Read, PhantomData))
    }

    /// [`Data::write`], of the bytes.
    pub fn write(&self) -> InBytes<Write<'_, u8>> {
        InBytes(Write(&self.handle, Mode::Write, PhantomData))
    }

    /// [`Data::update`], of the bytes.
    pub fn update(&self) -> InBytes<Write<'_, u8>> {
        InBytes(Write(&self.handle, Mode::Update, PhantomData))
    }
}

macro_rules! modes {
    ($handle:ident, $read:ident, $write:ident) => {
        impl<T> $handle<'_, T> {
            /// The task reads the contents and does not change them.
            pub fn read(&self) -> $read<'_, T> {
                $read(&self.handle, Mode::Read, PhantomData)
            }

            /// A [`read`](Self::read) after which a device frees its copy, if the host has one.
            pub fn read_once(&self) -> $read<'_, T> {
                $read(&self.handle, Mode::ReadOnce, PhantomData)
            }

            /// The task sets every element. The old contents are not fetched, so the elements start
            /// with arbitrary values, and poison from an earlier failure is ignored.
            pub fn write(&self) -> $write<'_, T> {
                $write(&self.handle, Mode::Write, PhantomData)
            }

            /// The task reads the contents and changes them.
            pub fn update(&self) -> $write<'_, T> {
                $write(&self.handle, Mode::Update, PhantomData)
            }

            /// An [`update`](Self::update) whose order among consecutive ones like it does not matter.
            /// They run one at a time, each as soon as its other data is ready.
            pub fn commute(&self) -> Commute<$write<'_, T>> {
                Commute(self.update())
            }

            /// The task combines values into the elements, and does nothing else with them: what it
            /// sees is some partial result. See [`Reduction`].
            pub fn reduce(&self, reduction: Reduction<T>) -> Reduce<$write<'_, T>, T> {
                Reduce(self.update(), reduction)
            }
        }
    };
}

modes!(Data, Read, Write);
modes!(Region, ReadRegion, WriteRegion);

macro_rules! collection {
    ($name:ident, $collect:ident) => {
        impl<A: Access> sealed::Sealed for $name<A> {}
        impl<A: Access> Access for $name<A> {
            type Cpu<'v> = $name<A::Cpu<'v>>;
            type Gpu<'v> = $name<A::Gpu<'v>>;
            type Kind = $name<A::Kind>;
            type Shape = $name<A::Shape>;

            fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Self::Shape {
                self.iter().map(|access| access.declare(claims)).$collect()
            }

            unsafe fn cpu<'v>(shape: Self::Shape, args: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {
                // SAFETY: the caller's promise, for each access.
                shape.into_iter().map(|shape| unsafe { A::cpu(shape, args) }).$collect()
            }

            fn gpu<'v>(
                shape: Self::Shape,
                device: DeviceId,
                args: &mut Iter<'_, Arg>,
            ) -> Self::Gpu<'v> {
                shape.into_iter().map(|shape| A::gpu(shape, device, args)).$collect()
            }
        }
    };
}

collection!(Vec, collect);
collection!(Option, next);

macro_rules! tuple {
    ($($name:ident $index:tt)*) => {
        impl<$($name: Access),*> sealed::Sealed for ($($name,)*) {}
        #[allow(unused, clippy::unused_unit, reason = "the empty tuple uses nothing")]
        impl<$($name: Access),*> Access for ($($name,)*) {
            type Cpu<'v> = ($($name::Cpu<'v>,)*);
            type Gpu<'v> = ($($name::Gpu<'v>,)*);
            type Kind = ($($name::Kind,)*);
            type Shape = ($($name::Shape,)*);

            #[inline(always)]
            fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Self::Shape {
                ($(self.$index.declare(claims),)*)
            }

            unsafe fn cpu<'v>(shape: Self::Shape, args: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {
                // SAFETY: the caller's promise, for each access.
                unsafe { ($($name::cpu(shape.$index, args),)*) }
            }

            fn gpu<'v>(shape: Self::Shape, device: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
                ($($name::gpu(shape.$index, device, args),)*)
            }
        }
    };
}

tuple!();
tuple!(A 0);
tuple!(A 0 B 1);
tuple!(A 0 B 1 C 2);
tuple!(A 0 B 1 C 2 D 3);
tuple!(A 0 B 1 C 2 D 3 E 4);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6);
tuple!(A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7);
