//! Reductions: those that are built in, and the caller's own.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::{Arc, LazyLock};

use warpline::{AnyReduction, Number, Reduction};

use crate::argument::{Choice, array, null, output, warpline_type};
use crate::body::{Context, warpline_release};
use crate::handle::Table;
use crate::status::{Result, call_back, guard, warpline_status};

static REDUCTIONS: Table<AnyReduction> = Table::new("reduction");

/// An identity and a way to combine. Tasks that reduce the same data with the same one do not wait for each
/// other.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct warpline_reduction {
    pub id: u64,
}

/// The sum, the minimum and the maximum of each real [`warpline_type`], in order. Their ids start at 1.
static BUILT_IN: LazyLock<Vec<Arc<AnyReduction>>> = LazyLock::new(|| {
    fn of<T: Number>() -> [Arc<AnyReduction>; 3] {
        [Reduction::<T>::sum(), Reduction::min(), Reduction::max()]
            .map(|each| Arc::new(each.into()))
    }
    [of::<f32>(), of::<f64>(), of::<i32>(), of::<u32>(), of::<i64>(), of::<u64>()].concat()
});

fn built_in(of: MaybeUninit<warpline_type>, operation: u64) -> warpline_reduction {
    let id = warpline_type::of(of).map_or(0, |of| 3 * (of as u64 - 1) + operation + 1);
    warpline_reduction { id: if id <= BUILT_IN.len() as u64 { id } else { 0 } }
}

fn look_up_built_in(reduction: warpline_reduction) -> Option<&'static Arc<AnyReduction>> {
    BUILT_IN.get((reduction.id as usize).checked_sub(1)?)
}

pub fn get(reduction: warpline_reduction) -> Result<Arc<AnyReduction>> {
    look_up_built_in(reduction)
        .map_or_else(|| REDUCTIONS.get(reduction.id), |found| Ok(found.clone()))
}

/// The sum of a type that is not complex, and otherwise a null handle. Integers wrap. It needs no release.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_sum_of(number: MaybeUninit<warpline_type>) -> warpline_reduction {
    built_in(number, 0)
}

/// The same for the least value. NaN is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_min_of(number: MaybeUninit<warpline_type>) -> warpline_reduction {
    built_in(number, 1)
}

/// The same for the greatest value.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_max_of(number: MaybeUninit<warpline_type>) -> warpline_reduction {
    built_in(number, 2)
}

/// Merges each of `count` elements of `from` into the same element of `into`, on the host. It must be
/// associative and commutative, and may run on several threads at once. It returns 0, or fails as a body does.
pub type warpline_combine = Option<
    unsafe extern "C" fn(
        context: *mut c_void,
        into: *mut c_void,
        from: *const c_void,
        count: usize,
    ) -> c_int,
>;

/// A reduction of your own. `identity` is one element, and is copied. `release` is as for a task.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpline_reduction_create(
    identity: *const c_void,
    element_size: usize,
    combine: warpline_combine,
    context: *mut c_void,
    release: warpline_release,
    reduction: *mut warpline_reduction,
) -> warpline_status {
    guard(|| {
        let context = Context::new(context, release);
        // SAFETY: the crate's contract.
        let (reduction, identity) =
            unsafe { (output(reduction)?, array(identity.cast(), element_size, "the identity")?) };
        let combine = combine.ok_or_else(|| null("the function that combines"))?;
        reduction.id = REDUCTIONS.insert(AnyReduction::new(identity, move |into, from| {
            let (count, into, from) = (from.len() / element_size, into.as_mut_ptr(), from.as_ptr());
            // SAFETY: the crate's contract.
            Ok(call_back(|| unsafe {
                combine(context.pointer(), into.cast(), from.cast(), count)
            })?)
        })?);
        Ok(())
    })
}

/// Tasks that have been submitted keep it.
#[unsafe(no_mangle)]
pub extern "C" fn warpline_reduction_release(reduction: warpline_reduction) -> warpline_status {
    guard(|| {
        look_up_built_in(reduction).map_or_else(|| REDUCTIONS.release(reduction.id), |_| Ok(()))
    })
}
