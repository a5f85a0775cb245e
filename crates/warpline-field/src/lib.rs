//! Converts field elements and curve points to and from Montgomery form, in place.
//!
//! Each curve has a module of [`Element`] types, such as [`bn254::Scalar`], whose [`Form`] is part
//! of the type. An [`Array`] converts them with tasks, on the CPU or on any devices. A
//! [`DeviceArray`] converts them directly, on a stream. Either converts all of its elements or, if
//! a value is not below the modulus, none.
//!
//! ```
//! use warpline::Runtime;
//! use warpline_field::{Array, Montgomery, bn254::Scalar};
//!
//! let rt = Runtime::new()?;
//! let scalars = Array::new(&rt, vec![Scalar::from(1); 1000]);
//!
//! let scalars: Array<Scalar<Montgomery>> = scalars.into_montgomery()?.wait()?;
//! assert_eq!(scalars.to_vec()?[0].limbs()[0], 0x4fff_fffb); // 2^256 mod p
//!
//! let scalars = scalars.into_canonical()?.wait()?;
//! assert_eq!(scalars.to_vec()?[0], Scalar::from(1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod arithmetic;
mod array;
#[cfg(doctest)]
mod compile_fail;
mod conversion;
mod curves;
mod direct;
mod element;
mod error;
#[cfg(test)]
mod nvrtc;

pub use array::Array;
pub use conversion::Conversion;
pub use curves::{bls12_377, bls12_381, bn254, bw6_761, grumpkin};
pub use direct::DeviceArray;
pub use element::{Affine, Canonical, Element, Field, Form, Fp, Fp2, Montgomery, Projective};
pub use error::{Error, Failure};
