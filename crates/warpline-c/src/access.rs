//! The accesses of tasks, host accesses and leases.

use std::mem::MaybeUninit;
use std::sync::Arc;

use smallvec::SmallVec;
use warpline::AnyReduction;
use warpline::access::{AnyAccess, Mode};
use warpline_mode::*;

use crate::argument::{Choice, array, choice};
use crate::data::{DATA, Data, warpline_data};
use crate::reduction::{self, warpline_reduction};
use crate::status::{Failure, Result};

/// What a task does with its data.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
#[allow(dead_code, reason = "C makes the values")]
pub enum warpline_mode {
    WARPLINE_READ = 1,
    /// It sets every element. They start with arbitrary values.
    WARPLINE_WRITE,
    /// It reads the elements and changes them.
    WARPLINE_UPDATE,
    /// An update whose order among consecutive ones like it does not matter.
    WARPLINE_COMMUTE,
    /// It combines values into the elements, and sees only some partial result.
    WARPLINE_REDUCE,
    /// A read after which a device frees its copy.
    WARPLINE_READ_ONCE,
}
choice!(warpline_mode: WARPLINE_READ..=WARPLINE_READ_ONCE);

#[repr(C)]
pub struct warpline_access {
    pub data: warpline_data,
    pub mode: MaybeUninit<warpline_mode>,
    /// For `WARPLINE_REDUCE`, and otherwise null.
    pub reduction: warpline_reduction,
}

/// Few enough for the stack.
const FEW: usize = 8;

/// Accesses whose handles have been looked up.
pub struct Accesses(SmallVec<[Found; FEW]>);

type Found = (Arc<Data>, Mode, Option<Arc<AnyReduction>>);

impl Accesses {
    /// # Safety
    ///
    /// The crate's contract.
    #[inline]
    pub unsafe fn new(given: *const warpline_access, count: usize) -> Result<Self> {
        let mut all = SmallVec::new();
        // SAFETY: the crate's contract.
        for access in unsafe { array(given, count, "the list of accesses") }? {
            let (data, given) = (DATA.get(access.data.id)?, warpline_mode::of(access.mode)?);
            let reduction = match given {
                WARPLINE_REDUCE => Some(reduction::get(access.reduction)?),
                _ if access.reduction.id == 0 => None,
                _ => {
                    return Err(Failure::invalid(
                        "an access has a reduction, and is not WARPLINE_REDUCE",
                    ));
                }
            };
            let mode = match given {
                WARPLINE_READ => Mode::Read,
                WARPLINE_WRITE => Mode::Write,
                WARPLINE_UPDATE | WARPLINE_REDUCE => Mode::Update,
                WARPLINE_COMMUTE => Mode::Commute,
                WARPLINE_READ_ONCE => Mode::ReadOnce,
            };
            all.push((data, mode, reduction));
        }
        Ok(Self(all))
    }

    #[inline]
    pub fn list(&self) -> Result<SmallVec<[AnyAccess<'_>; FEW]>> {
        let mut list = SmallVec::new();
        for (data, mode, reduction) in &self.0 {
            list.push(match reduction {
                Some(reduction) => data.region.reduce(reduction)?,
                None => data.region.access(*mode),
            });
        }
        Ok(list)
    }
}
