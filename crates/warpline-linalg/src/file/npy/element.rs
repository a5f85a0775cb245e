//! The stored element types, and their conversion to the type asked for.

use half::f16;
use npyz::{DType, Endianness, TypeChar};

use crate::file::Cause;
use crate::file::conversion::{ConversionError, Precision};
use crate::norms::EXACT_INTEGER_LIMIT;
use crate::{Real, Scalar};

type OnError<'f> = &'f mut dyn FnMut(usize, ConversionError) -> Result<(), Cause>;

#[derive(Clone, Copy)]
enum Kind {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

#[derive(Clone, Copy)]
pub(in crate::file) struct Element {
    /// Of a complex element, that of each part.
    kind: Kind,
    pub is_complex: bool,
    pub size: usize,
    /// The byte order is not this machine's.
    swapped: bool,
}

impl Element {
    pub fn of(dtype: &DType) -> Result<Self, Cause> {
        let DType::Plain(plain) = dtype else {
            return Err(Cause::Structured);
        };
        let kind = match (plain.type_char(), plain.size_field()) {
            (TypeChar::Bool, 1) => Kind::Bool,
            (TypeChar::Int, 1) => Kind::I8,
            (TypeChar::Int, 2) => Kind::I16,
            (TypeChar::Int, 4) => Kind::I32,
            (TypeChar::Int, 8) => Kind::I64,
            (TypeChar::Uint, 1) => Kind::U8,
            (TypeChar::Uint, 2) => Kind::U16,
            (TypeChar::Uint, 4) => Kind::U32,
            (TypeChar::Uint, 8) => Kind::U64,
            (TypeChar::Float, 2) => Kind::F16,
            (TypeChar::Float, 4) | (TypeChar::Complex, 8) => Kind::F32,
            (TypeChar::Float, 8) | (TypeChar::Complex, 16) => Kind::F64,
            (TypeChar::Object, _) => return Err(Cause::Objects),
            _ => return Err(Cause::Dtype(plain.to_string())),
        };
        let size = plain.size_field() as usize;
        let swapped = size > 1 && plain.endianness() != Endianness::of_machine();
        Ok(Self { kind, is_complex: plain.type_char() == TypeChar::Complex, size, swapped })
    }

    pub fn epsilon(self) -> f64 {
        match self.kind {
            Kind::F16 => f16::EPSILON.into(),
            Kind::F32 => f32::EPSILON.into(),
            _ => f64::EPSILON,
        }
    }

    /// Whether the stored bytes are values of `T` as they stand.
    pub fn is<T: Scalar>(self) -> bool {
        matches!(self.kind, Kind::F32 | Kind::F64)
            && self.is_complex == T::IS_COMPLEX
            && self.size == size_of::<T>()
            && !self.swapped
    }

    pub fn is_integer(self) -> bool {
        !matches!(self.kind, Kind::F16 | Kind::F32 | Kind::F64)
    }

    /// Fills `values` from `bytes`, and calls `on_error` with the index of each value that `T`
    /// cannot hold. `T` is complex if the element is.
    pub fn convert<T: Scalar>(
        self,
        bytes: &[u8],
        values: &mut [T],
        on_error: OnError<'_>,
    ) -> Result<(), Cause> {
        let count = values.len();
        let parts: &mut [T::Real] = bytemuck::cast_slice_mut(values);
        if self.is_complex {
            return self.convert_parts(bytes, parts, &mut |index, loss| on_error(index / 2, loss));
        }
        self.convert_parts(bytes, &mut parts[..count], on_error)?;
        if T::IS_COMPLEX {
            for index in (0..count).rev() {
                (parts[2 * index], parts[2 * index + 1]) = (parts[index], Scalar::from_f64(0.0));
            }
        }
        Ok(())
    }

    fn convert_parts<T: Real>(
        self,
        bytes: &[u8],
        values: &mut [T],
        on_error: OnError<'_>,
    ) -> Result<(), Cause> {
        let out = (values, on_error);
        match self.kind {
            Kind::Bool => self.map(bytes, out, |[byte]| u8::from(byte != 0).into()),
            Kind::I8 => self.map(bytes, out, |b| i8::from_ne_bytes(b).into()),
            Kind::I16 => self.map(bytes, out, |b| i16::from_ne_bytes(b).into()),
            Kind::I32 => self.map(bytes, out, |b| i32::from_ne_bytes(b).into()),
            Kind::I64 => self.map(bytes, out, |b| i64::from_ne_bytes(b) as f64),
            Kind::U8 => self.map(bytes, out, |b| u8::from_ne_bytes(b).into()),
            Kind::U16 => self.map(bytes, out, |b| u16::from_ne_bytes(b).into()),
            Kind::U32 => self.map(bytes, out, |b| u32::from_ne_bytes(b).into()),
            Kind::U64 => self.map(bytes, out, |b| u64::from_ne_bytes(b) as f64),
            Kind::F16 => self.map(bytes, out, |b| f16::from_ne_bytes(b).into()),
            Kind::F32 => self.map(bytes, out, |b| f32::from_ne_bytes(b).into()),
            Kind::F64 => self.map(bytes, out, f64::from_ne_bytes),
        }
    }

    fn map<T: Real, const N: usize>(
        self,
        bytes: &[u8],
        (out, on_error): (&mut [T], OnError<'_>),
        decode: impl Fn([u8; N]) -> f64,
    ) -> Result<(), Cause> {
        let precision = Precision::of::<T>();
        let (elements, _) = bytes.as_chunks::<N>();
        for (index, (slot, mut stored)) in out.iter_mut().zip(elements.iter().copied()).enumerate()
        {
            if self.swapped {
                stored.reverse();
            }
            let value = decode(stored);
            *slot = T::from_f64(value);
            if slot.to_f64().is_infinite() && value.is_finite() {
                on_error(index, ConversionError::Overflow)?;
            } else if precision.underflows(value) && slot.to_f64() != value {
                on_error(index, ConversionError::Underflow)?;
            } else if value.abs() >= EXACT_INTEGER_LIMIT
                && precision == Precision::Double
                && self.rounds(&stored, value)
            {
                on_error(index, ConversionError::Inexact)?;
            }
        }
        Ok(())
    }

    /// Whether these bytes, in the machine's order, are an integer other than `value`.
    fn rounds(self, stored: &[u8], value: f64) -> bool {
        match (self.kind, stored.try_into()) {
            (Kind::I64, Ok(bytes)) => i128::from(i64::from_ne_bytes(bytes)) != value as i128,
            (Kind::U64, Ok(bytes)) => i128::from(u64::from_ne_bytes(bytes)) != value as i128,
            _ => false,
        }
    }
}
