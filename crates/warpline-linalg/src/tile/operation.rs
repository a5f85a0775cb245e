//! The parameters of tile operations, which their CPU, GPU and batched bodies share.
//!
//! `ta`, `tb` and `tc` say whether an operand stands for its transpose.

/// A body's view of an operand, and whether it stands for its transpose.
pub(super) type Op<V> = (V, bool);

/// `b = a`, or `b += a` with `accumulate`.
#[derive(PartialEq)]
pub(super) struct Add {
    pub ta: bool,
    pub accumulate: bool,
}

/// `c = alpha a b + beta c`
#[derive(PartialEq)]
pub(super) struct Gemm {
    pub alpha: f64,
    pub ta: bool,
    pub tb: bool,
    pub beta: f64,
    /// Whether a GPU may round `f32` factors to TF32.
    pub tf32: bool,
}

/// `c -= a aᵀ`, in the lower triangle.
#[derive(PartialEq)]
pub(super) struct Syrk {
    pub ta: bool,
    pub tc: bool,
}

/// `b = alpha a⁻¹ b`, where only the lower or only the upper triangle of `a` counts.
#[derive(PartialEq)]
pub(super) struct Trsm {
    pub lower: bool,
    pub alpha: f64,
    pub ta: bool,
    pub tb: bool,
}
