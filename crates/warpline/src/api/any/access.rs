//! Accesses whose mode is a value, and slices of accesses.

use std::ops::{Deref, DerefMut};
use std::slice::Iter;

use smallvec::SmallVec;
use warpline_device::DeviceId;

use super::{AnyRegion, AnyView};
use crate::api::access::{Access, Claims, sealed};
use crate::api::handle::Handle;
use crate::graph::{self, Arg};
use crate::reduction::{AnyReduction, Reducer};
use crate::{Error, Result};

/// What a task does with an [`AnyRegion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// See [`Data::read`](crate::Data::read).
    Read,
    /// See [`Data::read_once`](crate::Data::read_once).
    ReadOnce,
    /// See [`Data::write`](crate::Data::write).
    Write,
    /// See [`Data::update`](crate::Data::update).
    Update,
    /// See [`Data::commute`](crate::Data::commute).
    Commute,
}

/// An access to an [`AnyRegion`], in any mode.
#[derive(Clone, Copy)]
pub struct AnyAccess<'h> {
    handle: &'h Handle,
    mode: Mode,
    reducer: Option<&'h dyn Reducer>,
}

impl AnyRegion<'_> {
    /// An access in this mode.
    pub fn access(&self, mode: Mode) -> AnyAccess<'_> {
        AnyAccess { handle: &self.handle, mode, reducer: None }
    }

    /// See [`Data::reduce`](crate::Data::reduce). It fails if the reduction is for other elements.
    pub fn reduce<'h>(&'h self, reduction: &'h AnyReduction) -> Result<AnyAccess<'h>> {
        let expected = "of the size and the alignment that the reduction is for";
        let refusal = Error::Setting { setting: "the elements of a reduction's data", expected };
        let reducer = reduction.for_elements(self.handle.part.element).ok_or(refusal)?;
        Ok(AnyAccess { reducer: Some(reducer), ..self.access(Mode::Update) })
    }
}

impl sealed::Sealed for AnyAccess<'_> {}

impl Access for AnyAccess<'_> {
    type Cpu<'v> = AnyView<'v>;
    type Gpu<'v> = AnyView<'v>;
    type Kind = AnyAccess<'static>;
    /// Whether it writes.
    type Shape = bool;

    #[inline]
    fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> bool {
        let index = claims.len();
        let mode = match self.mode {
            Mode::Read => graph::Mode::Read,
            Mode::ReadOnce => graph::Mode::ReadOnce,
            Mode::Write => graph::Mode::Write,
            Mode::Update => graph::Mode::Update,
            Mode::Commute => {
                claims.commuting.push(index);
                graph::Mode::Update
            }
        };
        if let Some(reducer) = self.reducer {
            claims.reducers.push((index, reducer));
        }
        claims.push(self.handle, mode);
        mode.writes()
    }

    #[inline]
    unsafe fn cpu<'v>(writes: bool, args: &mut Iter<'_, Arg>) -> AnyView<'v> {
        // SAFETY: the caller's promise.
        unsafe { AnyView::next(args, writes, None) }
    }

    #[inline]
    fn gpu<'v>(writes: bool, device: DeviceId, args: &mut Iter<'_, Arg>) -> AnyView<'v> {
        // SAFETY: the host does not follow a device's address.
        unsafe { AnyView::next(args, writes, Some(device)) }
    }
}

/// The views of a slice of accesses, in their order. A few take no allocation.
#[derive(Debug)]
pub struct Views<V>(SmallVec<[V; 6]>);

impl<V> Deref for Views<V> {
    type Target = [V];

    fn deref(&self) -> &[V] {
        &self.0
    }
}

impl<V> DerefMut for Views<V> {
    fn deref_mut(&mut self) -> &mut [V] {
        &mut self.0
    }
}

impl<A: Access> sealed::Sealed for &[A] {}

impl<A: Access> Access for &[A] {
    type Cpu<'v> = Views<A::Cpu<'v>>;
    type Gpu<'v> = Views<A::Gpu<'v>>;
    type Kind = &'static [A::Kind];
    type Shape = SmallVec<[A::Shape; 16]>;

    #[inline]
    fn declare<'s>(&'s self, claims: &mut Claims<'s>) -> Self::Shape {
        self.iter().map(|access| access.declare(claims)).collect()
    }

    #[inline]
    unsafe fn cpu<'v>(shape: Self::Shape, args: &mut Iter<'_, Arg>) -> Self::Cpu<'v> {
        // SAFETY: the caller's promise, for each access.
        Views(shape.into_iter().map(|shape| unsafe { A::cpu(shape, args) }).collect())
    }

    #[inline]
    fn gpu<'v>(shape: Self::Shape, device: DeviceId, args: &mut Iter<'_, Arg>) -> Self::Gpu<'v> {
        Views(shape.into_iter().map(|shape| A::gpu(shape, device, args)).collect())
    }
}
