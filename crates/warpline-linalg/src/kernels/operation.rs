//! The parameters of tile operations, which their CPU, GPU and batched bodies share.

use crate::c64;

/// What an operand stands for: its stored values, their transpose, their conjugates, or both.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Form {
    pub transposed: bool,
    /// Never set for a real type.
    pub conjugated: bool,
}

impl Form {
    pub const PLAIN: Self = Self { transposed: false, conjugated: false };

    /// This form of something that has the other form already.
    pub fn after(self, other: Self) -> Self {
        Self {
            transposed: self.transposed != other.transposed,
            conjugated: self.conjugated != other.conjugated,
        }
    }

    pub fn t(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }
}

/// Which elements of a square operand count.
#[derive(Clone, Copy, PartialEq)]
pub struct Triangular {
    pub lower: bool,
    /// Whether the diagonal is taken to be ones.
    pub unit: bool,
}

impl Triangular {
    pub const LOWER: Self = Self { lower: true, unit: false };
    pub const UNIT_LOWER: Self = Self { lower: true, unit: true };
    pub const UPPER: Self = Self { lower: false, unit: false };

    pub fn transposed_if(self, transposed: bool) -> Self {
        Self { lower: self.lower != transposed, ..self }
    }
}

/// `b = a`, or `b += a` with `accumulate`.
#[derive(PartialEq)]
pub(crate) struct Add {
    pub a: Form,
    pub accumulate: bool,
}

/// `c = alpha a b + beta c`
#[derive(PartialEq)]
pub(crate) struct Gemm {
    pub alpha: c64,
    pub a: Form,
    pub b: Form,
    pub beta: c64,
    /// Whether a GPU may round `f32` factors to TF32.
    pub tf32: bool,
}

impl Gemm {
    /// `c -= a b`
    pub fn subtracting(a: Form, b: Form) -> Self {
        Self { alpha: (-1.0).into(), a, b, beta: 1.0.into(), tf32: false }
    }
}

/// `c -= a aᴴ`, in the lower triangle.
#[derive(PartialEq)]
pub(crate) struct Herk {
    /// Whether both are stored as their transposes.
    pub transposed: bool,
}

/// `b = alpha a⁻¹ b` or `b = alpha a b`, for a triangular `a`.
#[derive(PartialEq)]
pub(crate) struct Trsm {
    pub shape: Triangular,
    pub alpha: c64,
    pub a: Form,
    /// Whether `b` is stored as its transpose.
    pub tb: bool,
}
