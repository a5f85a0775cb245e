//! The element types.

use std::fmt::{Debug, LowerExp};
use std::ops::{Add, Mul, Neg, Sub};

use num_complex::Complex;

use crate::kernels::{CpuKernels, CudaKernels};

/// A complex number of two `f32`.
#[allow(non_camel_case_types, reason = "it is used like a primitive")]
pub type c32 = Complex<f32>;
/// A complex number of two `f64`.
#[allow(non_camel_case_types, reason = "it is used like a primitive")]
pub type c64 = Complex<f64>;

/// `f32`, `f64`, [`c32`] or [`c64`]. No other type can implement it.
///
/// ```
/// use warpline_linalg::{Scalar, c32, c64};
///
/// assert_eq!(c32::from_c64(c64::new(3.0, 4.0)).magnitude(), 5.0);
/// assert_eq!(f64::from_c64(c64::new(3.0, 4.0)), 3.0);
/// ```
pub trait Scalar:
    bytemuck::Pod
    + Send
    + Sync
    + PartialEq
    + Debug
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + CpuKernels
    + CudaKernels
{
    /// The type of the real and the imaginary part.
    type Real: Real;
    /// The type of the same kind in single precision.
    type Single: Scalar;

    /// Whether there is an imaginary part.
    const IS_COMPLEX: bool;
    /// The name of the type, such as `f64` or `c32`.
    const NAME: &str;
    /// The gap between 1 and the next value.
    const EPSILON: f64;

    /// The nearest value of this type. A real type takes the real part.
    fn from_c64(value: c64) -> Self;
    /// This value, exactly.
    fn to_c64(self) -> c64;
    /// The complex conjugate.
    #[must_use]
    fn conjugate(self) -> Self;

    /// The nearest value of this type.
    #[inline]
    fn from_f64(value: f64) -> Self {
        Self::from_c64(value.into())
    }

    /// The absolute value.
    #[inline]
    fn magnitude(self) -> f64 {
        let c64 { re, im } = self.to_c64();
        if Self::IS_COMPLEX { re.hypot(im) } else { re.abs() }
    }
}

/// `f32` or `f64`.
pub trait Real: Scalar<Real = Self> + PartialOrd + LowerExp {
    /// This value, exactly.
    #[inline]
    fn to_f64(self) -> f64 {
        self.to_c64().re
    }
}

macro_rules! scalars {
    ($($real:ident $complex:ident),*) => {$(
        impl Real for $real {}

        impl Scalar for $real {
            type Real = Self;
            type Single = f32;

            const IS_COMPLEX: bool = false;
            const NAME: &str = stringify!($real);
            const EPSILON: f64 = $real::EPSILON as f64;

            #[inline]
            fn from_c64(value: c64) -> Self {
                value.re as Self
            }
            #[inline]
            fn to_c64(self) -> c64 {
                c64::new(self as f64, 0.0)
            }
            #[inline]
            fn conjugate(self) -> Self {
                self
            }
        }

        impl Scalar for $complex {
            type Real = $real;
            type Single = c32;

            const IS_COMPLEX: bool = true;
            const NAME: &str = stringify!($complex);
            const EPSILON: f64 = $real::EPSILON as f64;

            #[inline]
            fn from_c64(value: c64) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }
            #[inline]
            fn to_c64(self) -> c64 {
                c64::new(self.re as f64, self.im as f64)
            }
            #[inline]
            fn conjugate(self) -> Self {
                self.conj()
            }
        }
    )*};
}

scalars!(f32 c32, f64 c64);

/// Operations on any scalar that only this crate needs.
pub(crate) trait Arithmetic: Scalar {
    /// The real numbers in one value.
    const PARTS: usize = 1 + Self::IS_COMPLEX as usize;

    #[inline]
    fn real(self) -> f64 {
        self.to_c64().re
    }

    /// The product with a real number, formed in `f64`.
    #[inline]
    fn times(self, factor: f64) -> Self {
        Self::from_c64(self.to_c64() * factor)
    }

    #[inline]
    fn conjugate_if(self, is_wanted: bool) -> Self {
        if is_wanted { self.conjugate() } else { self }
    }

    /// The magnitude of the larger part, which is cheaper than that of the value. NaN counts as
    /// infinite.
    #[inline]
    fn size(self) -> f64 {
        let c64 { re, im } = self.to_c64();
        let size = |part: f64| if part.abs() < f64::INFINITY { part.abs() } else { f64::INFINITY };
        if Self::IS_COMPLEX && size(im) > size(re) { size(im) } else { size(re) }
    }

    /// The first part that is NaN or infinite.
    #[inline]
    fn non_finite(self) -> Option<f64> {
        let c64 { re, im } = self.to_c64();
        [re, im].into_iter().find(|part| !part.is_finite())
    }

    /// The reciprocal, also where the square of the magnitude is out of range.
    #[inline]
    fn reciprocal(self) -> Self {
        if !Self::IS_COMPLEX {
            return Self::from_f64(self.real().recip());
        }
        let scaled = self.to_c64() / self.size();
        Self::from_c64(scaled.conj() / scaled.norm_sqr() / self.size())
    }

    /// Element `index` of a vector whose parts alternate.
    #[inline]
    fn from_parts(parts: &[f64], index: usize) -> c64 {
        match Self::IS_COMPLEX {
            true => c64::new(parts[2 * index], parts[2 * index + 1]),
            false => parts[index].into(),
        }
    }

    /// The parts of a value that count in this type.
    #[inline]
    fn parts_of(value: c64) -> impl Iterator<Item = f64> {
        [value.re, value.im].into_iter().take(Self::PARTS)
    }
}

impl<T: Scalar> Arithmetic for T {}

/// The real and imaginary parts of the values, in turn.
pub(crate) fn parts<T: Scalar>(values: &[T]) -> &[T::Real] {
    bytemuck::cast_slice(values)
}
