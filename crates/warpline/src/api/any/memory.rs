//! Describing other code's memory, and checking that description.

use std::alloc::Layout;

use warpline_device::{DeviceError, Extent, Pitched};

use super::element_of;
use crate::{Error, Result};

/// Column-major elements at an address. Row-major memory is that of its transpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory {
    /// The first element.
    pub first: *mut u8,
    /// The bytes of one element.
    pub element_size: usize,
    /// The number of rows.
    pub rows: usize,
    /// The number of columns.
    pub cols: usize,
    /// The number of elements from the start of one column to the start of the next. That of a single column
    /// is ignored.
    pub pitch: usize,
}

impl Memory {
    /// Copies the elements of `from`, which must have the same shape.
    ///
    /// # Safety
    ///
    /// Both are on the host and do not overlap. `from` may be read, and `self` written.
    pub unsafe fn copy_from(self, from: Self) -> Result<()> {
        let ((_, extent, to), (_, _, source)) = (self.checked()?, from.checked()?);
        if (self.element_size, self.rows, self.cols) != (from.element_size, from.rows, from.cols) {
            let expected = "of the same shape, with elements of the same size";
            return Err(Error::Setting { setting: "the two sides of a copy", expected });
        }
        if extent.bytes() > 0 {
            // SAFETY: the caller's promise.
            unsafe { extent.copy_on_host(source, to) };
        }
        Ok(())
    }

    /// Refuses what no memory can be: a null address, columns that overlap, or sizes that overflow.
    pub fn check(self) -> Result<()> {
        self.checked().map(drop)
    }

    /// The element has no more alignment than the address.
    pub(super) fn checked(self) -> Result<(Layout, Extent, Pitched)> {
        let Self { first, element_size, rows, cols, pitch } = self;
        let natural = element_of(element_size)?;
        if rows == 0 || cols == 0 {
            let nowhere = Pitched { address: natural.align() as u64, pitch: 0 };
            return Ok((natural, Extent { width: 0, runs: 0 }, nowhere));
        }
        let pitch = if cols > 1 { pitch } else { rows };
        if pitch < rows {
            return Err(Error::Setting { setting: "the pitch", expected: "at least the rows" });
        }
        let bytes = pitch.checked_mul(cols).and_then(|len| len.checked_mul(element_size));
        bytes
            .filter(|&bytes| isize::try_from(bytes).is_ok())
            .ok_or(Error::TooLarge { rows, cols })?;
        if first.is_null() {
            return Err(DeviceError::NullPointer.into());
        }
        let align = natural.align().min(1 << first.addr().trailing_zeros());
        Ok((
            Layout::from_size_align(element_size, align).expect("it needs less than a valid one"),
            Extent { width: rows * element_size, runs: cols },
            Pitched { address: first as u64, pitch: pitch * element_size },
        ))
    }
}
