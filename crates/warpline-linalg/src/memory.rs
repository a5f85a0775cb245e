//! Large host allocations that fail with an error.
//!
//! Linux grants more memory than it has and kills the process that then touches it, so a successful
//! allocation proves little. Large sizes are first compared with what is available.

use std::fmt;

use bytemuck::Zeroable;
use warpline::device::{Bytes, available_host_memory};

/// Below this size the look-up costs more than it is worth.
const MIN_CHECKED_BYTES: u128 = 64 << 20;

/// A matrix needs more host memory than there is.
///
/// ```
/// use warpline_linalg::{Dense, Layout};
///
/// let error = Dense::<f64>::zeros(1 << 24, 1 << 24, Layout::RowMajor).unwrap_err();
/// assert!(error.to_string().contains("2 PiB"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct TooLarge {
    needed: u128,
    limit: Limit,
}

/// The limit that was hit, with the bytes that it leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Limit {
    Memory(u64),
    AddressSpace(u64),
    Allocator,
}

impl TooLarge {
    pub(crate) fn refused(needed: u128) -> Self {
        Self { needed, limit: Limit::Allocator }
    }
}

impl fmt::Display for TooLarge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match usize::try_from(self.needed) {
            Ok(needed) => write!(f, "not enough memory: {} needed, ", Bytes(needed))?,
            Err(_) => write!(f, "not enough memory: over {} needed, ", Bytes(usize::MAX))?,
        }
        match self.limit {
            Limit::Memory(bytes) => write!(f, "{} available", Bytes(bytes as usize)),
            Limit::AddressSpace(bytes) => write!(
                f,
                "{} left beside the threads under the limit on address space (ulimit -v or -d)",
                Bytes(bytes as usize)
            ),
            Limit::Allocator => f.write_str("more than the system lets this process allocate"),
        }
    }
}

/// Fails if `bytes` more cannot be held in memory now, or mapped. Swap does not count.
///
/// Pages that are allocated but untouched still count as available, so a caller about to make
/// several allocations should check their sum.
pub(crate) fn check_fits(bytes: u128) -> Result<(), TooLarge> {
    // Even a small job needs the threads' scratch.
    if let Some(left) = warpline::address_space_left().filter(|&left| bytes > left.into()) {
        return Err(TooLarge { needed: bytes, limit: Limit::AddressSpace(left) });
    }
    if bytes < MIN_CHECKED_BYTES {
        return Ok(());
    }
    match available_host_memory() {
        Some(free) if bytes > free.into() => {
            Err(TooLarge { needed: bytes, limit: Limit::Memory(free) })
        }
        None if bytes > isize::MAX as u128 => Err(TooLarge::refused(bytes)),
        _ => Ok(()),
    }
}

/// Fails if a limit on address space leaves no room for the scratch of tile operations. Mapping that
/// would abort the process.
pub(crate) fn check_scratch() -> Result<(), TooLarge> {
    check_fits(1)
}

/// How many elements matrices of these shapes have together.
pub(crate) fn elements(shapes: &[(usize, usize)]) -> u128 {
    shapes.iter().map(|&(rows, cols)| rows as u128 * cols as u128).fold(0, u128::saturating_add)
}

/// [`check_fits`] for matrices of these shapes together.
pub(crate) fn check_matrices<T>(shapes: &[(usize, usize)]) -> Result<(), TooLarge> {
    check_fits(elements(shapes).saturating_mul(size_of::<T>() as u128))
}

/// `len` zeros, from pages that the system supplies when they are first touched.
pub(crate) fn zeroed<T: Zeroable>(len: u128) -> Result<Vec<T>, TooLarge> {
    let bytes = len.saturating_mul(size_of::<T>() as u128);
    check_fits(bytes)?;
    let values = usize::try_from(len)
        .ok()
        .and_then(|len| bytemuck::try_zeroed_vec(len).ok())
        .ok_or(TooLarge::refused(bytes))?;
    warpline::advise_huge_pages(&values);
    Ok(values)
}

/// An empty vector with room for `len` elements.
pub(crate) fn reserved<T>(len: usize) -> Result<Vec<T>, TooLarge> {
    let (mut values, bytes) = (Vec::new(), len as u128 * size_of::<T>() as u128);
    check_fits(bytes)?;
    values.try_reserve_exact(len).map_err(|_| TooLarge::refused(bytes))?;
    warpline::advise_huge_pages(values.spare_capacity_mut());
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_error_gives_both_sizes() {
        let error = TooLarge { needed: 3 << 39, limit: Limit::Memory(512 << 20) };
        assert_eq!(error.to_string(), "not enough memory: 1.5 TiB needed, 512 MiB available");
    }

    #[test]
    fn an_allocation_of_several_huge_pages_holds_zeros() {
        let values = zeroed::<u64>(1 << 20).unwrap();
        assert_eq!(values.len(), 1 << 20);
        assert!(values.iter().all(|&value| value == 0));
    }
}
