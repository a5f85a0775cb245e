//! Which exception each error becomes. Making one needs no GIL to be held.

use std::io;

use pyo3::exceptions::{PyKeyError, PyMemoryError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::import_exception;
use pyo3::prelude::*;
use warpline::device::DeviceError as BackendError;
use warpline::{Cause, Error};
use warpline_linalg::Error as LinalgError;
use warpline_weights::Cause as WeightsCause;

use crate::tasks::body::Raised;

import_exception!(numpy.linalg, LinAlgError);
import_exception!(warpline._errors, DeviceError);
import_exception!(warpline._errors, FormatError);

pub struct Exception(PyErr);

pub type Result<T, E = Exception> = std::result::Result<T, E>;

impl From<PyErr> for Exception {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Exception> for PyErr {
    fn from(exception: Exception) -> Self {
        exception.0
    }
}

fn is_out_of_memory(error: &Error) -> bool {
    match error {
        Error::Task(task) => matches!(
            task.cause(),
            Cause::DeviceMemory { .. }
                | Cause::HostMemory(_)
                | Cause::Device(BackendError::OutOfMemory { .. })
        ),
        other => matches!(other, Error::Device(BackendError::OutOfMemory { .. })),
    }
}

fn from_runtime(error: &Error, message: String) -> Exception {
    if let Error::Task(task) = error
        && let Some(raised) = task.downcast_ref::<Raised>()
    {
        return Exception(raised.again(task.task()));
    }
    Exception(match error {
        _ if is_out_of_memory(error) => PyMemoryError::new_err(message),
        Error::Setting { .. }
        | Error::TooLarge { .. }
        | Error::Overlap { .. }
        | Error::ReadOnly { .. }
        | Error::ForeignData { .. }
        | Error::ForeignStream
        | Error::GivenBack { .. } => PyValueError::new_err(message),
        Error::WaitInsideTask | Error::Nested { .. } | Error::Unrecordable(_) => {
            PyRuntimeError::new_err(message)
        }
        _ => DeviceError::new_err(message),
    })
}

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        from_runtime(&error, error.to_string())
    }
}

impl From<BackendError> for Exception {
    fn from(error: BackendError) -> Self {
        Error::from(error).into()
    }
}

impl Exception {
    /// `operand` is the matrix that a value which is not finite would be in. Indices are Python's.
    pub fn from_linalg(error: LinalgError, operand: &str) -> Self {
        Self(match error {
            LinalgError::Runtime(error) => return error.into(),
            LinalgError::InStack { index, cause } => {
                return Self::from_linalg(*cause, operand).in_stack(index);
            }
            LinalgError::NotFinite { row, col, value } => PyValueError::new_err(format!(
                "array must not contain infs or NaNs: {operand}[{row}, {col}] is {value}"
            )),
            LinalgError::NotSymmetric { row, col, below, above } => LinAlgError::new_err(format!(
                "the matrix is not symmetric: a[{row}, {col}] is {below:?}, but a[{col}, {row}] is {above:?}"
            )),
            LinalgError::NotHermitian { row, col, below, above } => {
                let [below, above] = [below, above].map(|z| format!("({:?}{:+?}j)", z.re, z.im));
                LinAlgError::new_err(format!(
                    "the matrix is not Hermitian: a[{row}, {col}] is {below}, which is not the conjugate of a[{col}, {row}], {above}"
                ))
            }
            LinalgError::NotPositiveDefinite { col } => LinAlgError::new_err(format!(
                "the matrix is not positive definite: its leading minor of order {} is not",
                col + 1
            )),
            LinalgError::NotSquare { .. }
            | LinalgError::Overflow
            | LinalgError::NoConvergence
            | LinalgError::Underflow { .. }
            | LinalgError::Singular { .. }
            | LinalgError::Unstable { .. }
            | LinalgError::Asymmetry { .. } => LinAlgError::new_err(with_hint(&error)),
            LinalgError::TooLarge(_) => PyMemoryError::new_err(error.to_string()),
            _ => PyValueError::new_err(with_hint(&error)),
        })
    }

    /// The same exception for one matrix of a stack.
    fn in_stack(self, index: usize) -> Self {
        let described = Python::attach(|py| {
            let value = self.0.value(py);
            value.setattr("args", (format!("matrix {index} of the stack: {value}"),))?;
            value.setattr("index", index)
        });
        described.map_or_else(Self, |()| self)
    }
}

/// The message, with the argument that gets past the error, if there is one.
pub fn with_hint(error: &LinalgError) -> String {
    let hint = match error {
        // Nothing solves with a pivot of zero.
        LinalgError::Singular { rcond, .. } if *rcond > 0.0 => {
            " (allow_singular=True goes on regardless)"
        }
        LinalgError::Asymmetry { .. } => " (pass (a + a.conj().T) / 2, or assume_symmetric=True)",
        LinalgError::Inexact => " (precision='f64' accepts that)",
        _ => "",
    };
    format!("{error}{hint}")
}

impl From<LinalgError> for Exception {
    fn from(error: LinalgError) -> Self {
        Self::from_linalg(error, "a")
    }
}

impl From<warpline_weights::Error> for Exception {
    fn from(error: warpline_weights::Error) -> Self {
        let message = error.to_string();
        Self(match error.cause() {
            WeightsCause::Runtime(cause) => return from_runtime(cause, message),
            WeightsCause::Io(cause) => match cause.raw_os_error() {
                // Python picks the subclass, and adds the number to the message itself.
                Some(number) => {
                    let text = cause.to_string().replace(&format!(" (os error {number})"), "");
                    PyOSError::new_err((number, text, error.path().as_os_str().to_owned()))
                }
                None => io::Error::new(cause.kind(), message).into(),
            },
            WeightsCause::NoModel => io::Error::new(io::ErrorKind::NotFound, message).into(),
            WeightsCause::NoSuchTensor => PyKeyError::new_err(message),
            WeightsCause::WithinByte(_) | WeightsCause::DataSize { .. } => {
                PyValueError::new_err(message)
            }
            _ => FormatError::new_err(message),
        })
    }
}
