//! Reading what a C caller passes. The `unsafe` functions have the crate's contract, for the result's lifetime.

use std::ffi::{CStr, OsStr, c_char, c_uint};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;

use crate::status::{Failure, Result};

#[cold]
pub fn null(what: &str) -> Failure {
    Failure::invalid(format!("{what} is null"))
}

/// Where a result goes. It is zeroed first, so that a failed call leaves a null handle.
pub unsafe fn output<'a, T: Default>(pointer: *mut T) -> Result<&'a mut T> {
    // SAFETY: the crate's contract.
    let place = unsafe { pointer.cast::<MaybeUninit<T>>().as_mut() };
    Ok(place.ok_or_else(|| null("the pointer for the result"))?.write(T::default()))
}

#[inline]
pub unsafe fn array<'a, T>(first: *const T, len: usize, what: &str) -> Result<&'a [T]> {
    match len {
        0 => Ok(&[]),
        _ if first.is_null() => Err(null(what)),
        _ if len > isize::MAX as usize / size_of::<T>() || !first.is_aligned() => {
            Err(Failure::invalid(format!("{what} is misaligned, or longer than any array")))
        }
        // SAFETY: the crate's contract.
        _ => Ok(unsafe { slice::from_raw_parts(first, len) }),
    }
}

/// `None` for null.
pub unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Result<Option<&'a str>> {
    // SAFETY: the crate's contract.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|_| Failure::invalid(format!("{what} is not UTF-8")))
}

/// `None` for null.
pub unsafe fn path<'a>(pointer: *const c_char) -> Option<&'a Path> {
    // SAFETY: the crate's contract.
    (!pointer.is_null())
        .then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes()).as_ref())
}

/// An enum whose values have no gaps. C may pass any number for it, so arguments are `MaybeUninit`, which the
/// header does not show.
///
/// # Safety
///
/// The type is a `repr(C)` enum with exactly these values.
pub unsafe trait Choice: Copy {
    const WHAT: &str;
    const VALUES: RangeInclusive<c_uint>;

    #[inline]
    fn of(given: MaybeUninit<Self>) -> Result<Self> {
        // SAFETY: a C enum is an int, which the caller has set.
        let number = unsafe { given.as_ptr().cast::<c_uint>().read() };
        if !Self::VALUES.contains(&number) {
            return Err(Failure::invalid(format!(
                "{} is not a valid {}",
                number as i32,
                Self::WHAT
            )));
        }
        // SAFETY: it is one of the values.
        Ok(unsafe { given.assume_init() })
    }
}

/// Implements [`Choice`] for an enum, from its first and last values.
macro_rules! choice {
    ($name:ident: $first:ident..=$last:ident) => {
        // SAFETY: the enum numbers its values one by one.
        unsafe impl $crate::argument::Choice for $name {
            const WHAT: &str = stringify!($name);
            const VALUES: std::ops::RangeInclusive<std::ffi::c_uint> =
                Self::$first as _..=Self::$last as _;
        }
    };
}
pub(crate) use choice;

/// The type of a number. A complex one is its real part and then its imaginary part.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[allow(dead_code, reason = "C makes the values")]
pub enum warpline_type {
    WARPLINE_F32 = 1,
    WARPLINE_F64,
    WARPLINE_I32,
    WARPLINE_U32,
    WARPLINE_I64,
    WARPLINE_U64,
    WARPLINE_COMPLEX_F32,
    WARPLINE_COMPLEX_F64,
}
choice!(warpline_type: WARPLINE_F32..=WARPLINE_COMPLEX_F64);
