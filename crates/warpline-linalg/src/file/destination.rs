//! Where the values of a text file go, so that its parser need not be generic.

use super::conversion::Target;
use crate::dealt::LocalTiles;
use crate::{Dense, Scalar, c64};

/// A matrix, or a rank's tiles of one. A rank has no other elements, and drops their values.
pub(super) trait Destination {
    fn target(&self) -> Target;

    fn get(&mut self, row: usize, col: usize) -> Option<c64>;

    fn set(&mut self, row: usize, col: usize, value: c64);
}

impl<T: Scalar> Destination for Dense<T> {
    fn target(&self) -> Target {
        Target::of::<T>()
    }

    fn get(&mut self, row: usize, col: usize) -> Option<c64> {
        Some(self[(row, col)].to_c64())
    }

    fn set(&mut self, row: usize, col: usize, value: c64) {
        self[(row, col)] = T::from_c64(value);
    }
}

impl<T: Scalar> Destination for LocalTiles<'_, T> {
    fn target(&self) -> Target {
        Target::of::<T>()
    }

    fn get(&mut self, row: usize, col: usize) -> Option<c64> {
        self.get_mut(row, col).map(|slot| slot.to_c64())
    }

    fn set(&mut self, row: usize, col: usize, value: c64) {
        if let Some(slot) = self.get_mut(row, col) {
            *slot = T::from_c64(value);
        }
    }
}
