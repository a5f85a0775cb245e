//! Converting Python's numbers to the C types of a kernel's parameters.

use dlpk::sys::DLDataTypeCode as Code;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt};

use crate::dtype::Dtype;

/// A value in its first bytes, in little-endian order as a GPU has it.
pub type Bytes = [u8; 16];

/// Nothing is lost but by rounding to a float.
pub fn convert(value: &Bound<'_, PyAny>, dtype: &Dtype) -> PyResult<Bytes> {
    let bits = u32::from(dtype.dlpack.bits);
    let word = match (dtype.dlpack.code, bits) {
        (Code::kDLInt, _) => {
            let (number, unused) = (value.extract::<i64>()?, 64 - bits);
            within(number << unused >> unused == number, number as u128)?
        }
        (Code::kDLUInt, _) => {
            let number = u128::from(value.extract::<u64>()?);
            within(number >> bits == 0, number)?
        }
        (Code::kDLBool, _) => value.extract::<bool>()?.into(),
        (Code::kDLFloat, 32 | 64) => {
            // NumPy would drop an imaginary part, and data would be waited for.
            if !value.is_instance_of::<PyFloat>() && !value.is_instance_of::<PyInt>() {
                check_kind(value, "Real")?;
            }
            float(value.extract()?, bits)?
        }
        (Code::kDLComplex, _) => {
            check_kind(value, "Complex")?;
            let number = value.py().get_type::<PyComplex>().call1((value,))?;
            let number = number.cast::<PyComplex>()?;
            float(number.real(), bits / 2)? | float(number.imag(), bits / 2)? << (bits / 2)
        }
        _ => return Err(PyTypeError::new_err("such values can only be passed as data")),
    };
    Ok(word.to_le_bytes())
}

fn check_kind(value: &Bound<'_, PyAny>, kind: &str) -> PyResult<()> {
    if value.is_instance(&value.py().import("numbers")?.getattr(kind)?)? {
        return Ok(());
    }
    let (given, kind) = (value.get_type().name()?, kind.to_lowercase());
    Err(PyTypeError::new_err(format!("a {given} is not a {kind} number")))
}

fn float(number: f64, bits: u32) -> PyResult<u128> {
    let single = number as f32;
    match bits {
        32 => within(single.is_finite() == number.is_finite(), single.to_bits().into()),
        _ => Ok(number.to_bits().into()),
    }
}

fn within(fits: bool, word: u128) -> PyResult<u128> {
    if fits { Ok(word) } else { Err(PyOverflowError::new_err("the value is out of range")) }
}
