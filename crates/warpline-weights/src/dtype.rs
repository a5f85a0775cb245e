//! The element types of the format.

use std::any::{TypeId, type_name};
use std::fmt;

use half::{bf16, f16};
use warpline::Stored;

use crate::Cause;

macro_rules! dtypes {
    ($($name:ident: $bits:literal as $element:ty, $what:literal;)*) => {
        /// A tensor's type, named as in the file. Each says which Rust type its data has.
        ///
        /// ```
        /// use warpline_weights::Dtype;
        ///
        /// assert_eq!((Dtype::F6_E2M3.bits(), Dtype::BF16.to_string()), (6, "BF16".into()));
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, reason = "these are the format's names")]
        pub enum Dtype {
            $(#[doc = concat!($what, ", as `", stringify!($element), "`.")] $name,)*
        }

        impl Dtype {
            /// The size of one value.
            pub fn bits(self) -> usize {
                match self {
                    $(Self::$name => $bits,)*
                }
            }

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name {
                    $(stringify!($name) => Some(Self::$name),)*
                    _ => None,
                }
            }

            /// The Rust type of the data, and its name.
            pub(crate) fn element(self) -> (TypeId, &'static str) {
                match self {
                    $(Self::$name => (TypeId::of::<$element>(), type_name::<$element>()),)*
                }
            }

            pub(crate) fn stored(self, offset: u64, bytes: usize) -> Stored {
                match self {
                    $(Self::$name => Stored::new::<$element>(offset, bytes / size_of::<$element>()),)*
                }
            }
        }
    };
}

impl Dtype {
    /// The size of as many values, unless they end within a byte. Their bits must fit a `usize`.
    pub(crate) fn whole_bytes(self, values: usize) -> Option<usize> {
        let bits = values * self.bits();
        bits.is_multiple_of(8).then_some(bits / 8)
    }

    /// The size of a tensor.
    pub(crate) fn bytes_of(self, shape: &[usize]) -> Result<usize, Cause> {
        let values = shape.iter().try_fold(1, |product: usize, &len| product.checked_mul(len));
        let values = values.filter(|values| values.checked_mul(self.bits()).is_some());
        let values = values.ok_or_else(|| Cause::TooLarge(shape.into()))?;
        self.whole_bytes(values)
            .ok_or_else(|| Cause::PartialByte { dtype: self, shape: shape.into() })
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

// A file has its tensors in the reverse of this order.
dtypes! {
    BOOL: 8 as u8, "Truth values";
    F4: 4 as u8, "4-bit floats, two in a byte";
    F6_E2M3: 6 as u8, "6-bit floats with 2 bits of exponent, four in three bytes";
    F6_E3M2: 6 as u8, "6-bit floats with 3 bits of exponent, four in three bytes";
    U8: 8 as u8, "Unsigned integers";
    I8: 8 as i8, "Signed integers";
    F8_E5M2: 8 as u8, "8-bit floats with 5 bits of exponent";
    F8_E4M3: 8 as u8, "8-bit floats with 4 bits of exponent";
    F8_E8M0: 8 as u8, "Powers of two";
    F8_E4M3FNUZ: 8 as u8, "`F8_E4M3` without a negative zero";
    F8_E5M2FNUZ: 8 as u8, "`F8_E5M2` without infinities or a negative zero";
    I16: 16 as i16, "Signed integers";
    U16: 16 as u16, "Unsigned integers";
    F16: 16 as f16, "Half-precision floats";
    BF16: 16 as bf16, "The upper halves of single-precision floats";
    I32: 32 as i32, "Signed integers";
    U32: 32 as u32, "Unsigned integers";
    F32: 32 as f32, "Single-precision floats";
    C64: 64 as [f32; 2], "Complex numbers, the real part first";
    F64: 64 as f64, "Double-precision floats";
    I64: 64 as i64, "Signed integers";
    U64: 64 as u64, "Unsigned integers";
}
