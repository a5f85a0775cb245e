//! One pass over the values of a field, on a CPU or a GPU.
//!
//! A pass converts each value that is below the modulus and leaves the others alone. That permutes
//! the values below the modulus, so a pass the other way restores every bit. The range check thus
//! needs no pass of its own: a conversion that meets a bad value is undone.
//!
//! To multiply by a constant c, a pass sums limb i times (c · 2^(w·i) · 2^(2w) mod p) over the n
//! limbs of w bits. The sum is under n · 2^w · p, so two steps of Montgomery reduction take it
//! below 2p. That is n² + 2n products, where a Montgomery multiplication has 2n².

mod constants;
mod cpu;
mod gpu;
pub(crate) mod report;
mod target;

use std::sync::OnceLock;

use bytemuck::Pod;
pub(crate) use cpu::Words;
pub(crate) use target::TargetForm;
use warpline::CudaKernel;

/// What the passes over one field need.
pub struct Arithmetic {
    modulus: &'static [u32],
    words: &'static dyn cpu::Convert,
    /// By [`TargetForm`].
    kernels: [OnceLock<CudaKernel>; 2],
}

impl Arithmetic {
    pub(crate) const fn new<const N: usize>(
        modulus: &'static [u32],
        words: &'static Words<N>,
    ) -> Self {
        Self { modulus, words, kernels: [OnceLock::new(), OnceLock::new()] }
    }
}

/// A field and a direction. The elements that it is given hold values of that field only.
#[derive(Clone, Copy)]
pub(crate) struct Pass {
    field: &'static Arithmetic,
    target: TargetForm,
}

impl Pass {
    pub fn new(field: &'static Arithmetic, target: TargetForm) -> Self {
        Self { field, target }
    }

    pub fn reversed(self) -> Self {
        let target = match self.target {
            TargetForm::Montgomery => TargetForm::Canonical,
            TargetForm::Canonical => TargetForm::Montgomery,
        };
        Self { target, ..self }
    }

    /// Runs on this thread, and returns the [`report`]. The first value has the position `first`.
    pub fn run<T: Pod>(self, elements: &mut [T], first: usize) -> u64 {
        let bad = self.field.words.convert(bytemuck::cast_slice_mut(elements), self.target);
        report::of(bad.map(|position| first + position))
    }
}
