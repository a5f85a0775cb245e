//! Reductions whose element type is erased.

use std::alloc::Layout;
use std::any::Any;
use std::slice;
use std::sync::Arc;

use bytemuck::Pod;

use super::reducer::fill_on_gpu;
use super::{Reducer, Reduction};
use crate::api::element_of;
use crate::error::BodyResult;
use crate::graph::{Arg, drop_outside_lock};
use crate::{BodyError, Gpu, Result};

/// A [`Reduction`] for [`AnyRegion::reduce`](crate::AnyRegion::reduce). It is converted from one, or made from
/// a closure. Tasks run at the same time if they use the same one, or its clones.
///
/// ```
/// use warpline::{AnyReduction, AnyRegion, Runtime};
///
/// let any_bit = AnyReduction::new(&[0], |into, from| {
///     Ok(into.iter_mut().zip(from).for_each(|(into, from)| *into |= from))
/// })?;
/// let rt = Runtime::new()?;
/// let flags = rt.data(vec![0u8]);
/// for bit in [1, 4] {
///     rt.task(AnyRegion::from(&flags).reduce(&any_bit)?)
///         .cpu(move |mut flags| flags.region_mut::<u8>().unwrap()[(0, 0)] |= bit)
///         .submit()?;
/// }
/// assert_eq!(flags.to_vec()?, [5]);
/// # Ok::<(), warpline::Error>(())
/// ```
#[derive(Clone)]
pub struct AnyReduction {
    reducer: Arc<dyn Reducer>,
    /// What the data's elements need.
    align: usize,
}

impl AnyReduction {
    /// `identity` has the bytes of one element. `combine` is as for [`Reduction::new`], and runs on the host.
    /// If it fails, the data is poisoned.
    pub fn new(
        identity: &[u8],
        combine: impl Fn(&mut [u8], &[u8]) -> Result<(), BodyError> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (element, combine) =
            (element_of(identity.len())?, Arc::new(Closure(Some(Box::new(combine)))));
        Ok(Self {
            reducer: Arc::new(OfBytes { element, identity: identity.into(), combine }),
            align: 1,
        })
    }

    pub(crate) fn for_elements(&self, element: Layout) -> Option<&dyn Reducer> {
        let fits = element.size() == self.reducer.element().size() && element.align() >= self.align;
        fits.then_some(&*self.reducer)
    }
}

impl<T: Pod + Send + Sync> From<Reduction<T>> for AnyReduction {
    fn from(reduction: Reduction<T>) -> Self {
        Self { reducer: Arc::new(reduction), align: align_of::<T>() }
    }
}

impl std::fmt::Debug for AnyReduction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("AnyReduction").finish_non_exhaustive()
    }
}

type Combine = dyn Fn(&mut [u8], &[u8]) -> BodyResult + Send + Sync;

/// It may own handles, whose drop takes the submission lock.
struct Closure(Option<Box<Combine>>);

impl Drop for Closure {
    fn drop(&mut self) {
        drop_outside_lock(self.0.take());
    }
}

#[derive(Clone)]
struct OfBytes {
    element: Layout,
    identity: Arc<[u8]>,
    combine: Arc<Closure>,
}

impl Reducer for OfBytes {
    fn is(&self, other: &dyn Reducer) -> bool {
        let other = (other as &dyn Any).downcast_ref::<Self>();
        other.is_some_and(|other| Arc::ptr_eq(&self.combine, &other.combine))
    }

    fn shared(&self) -> Arc<dyn Reducer> {
        Arc::new(self.clone())
    }

    fn combines_on_gpu(&self) -> bool {
        false
    }

    fn combines_at_once(&self) -> bool {
        false
    }

    fn element(&self) -> Layout {
        self.element
    }

    unsafe fn start(&self, buffers: &[Arg], gpu: Option<&mut Gpu<'_>>) -> BodyResult {
        if let Some(gpu) = gpu {
            // SAFETY: the caller's promise.
            return unsafe { fill_on_gpu(gpu, buffers, self.element, &self.identity) };
        }
        for Arg { at, rows, cols, .. } in buffers {
            let size = self.element.size();
            // SAFETY: the caller's promise.
            let bytes =
                unsafe { slice::from_raw_parts_mut(at.address as *mut u8, rows * cols * size) };
            bytes.chunks_mut(size).for_each(|element| element.copy_from_slice(&self.identity));
        }
        Ok(())
    }

    unsafe fn combine(&self, into: &Arg, buffers: &[Arg], _: Option<&mut Gpu<'_>>) -> BodyResult {
        let width = into.rows * self.element.size();
        for (from, col) in
            buffers.iter().flat_map(|from| (0..into.cols).map(move |col| (from, col)))
        {
            let (to, from) =
                (into.at.offset(0, col).address, from.at.address + (col * width) as u64);
            // SAFETY: the caller's promise. Both are on the host, since this cannot combine on a GPU.
            let (to, from) = unsafe {
                (slice::from_raw_parts_mut(to as _, width), slice::from_raw_parts(from as _, width))
            };
            self.combine.0.as_ref().expect("only its drop takes it")(to, from)?;
        }
        Ok(())
    }
}
