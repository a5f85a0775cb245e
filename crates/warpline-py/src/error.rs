//! Which exception each error becomes. Making one needs no GIL.

use std::io;

use pyo3::exceptions::{PyKeyError, PyMemoryError, PyOSError, PyValueError};
use pyo3::{PyErr, import_exception};
use warpline::device::DeviceError as OnDevice;
use warpline::{Cause, Error};
use warpline_linalg::Error as InLinalg;
use warpline_weights::Cause as InFile;

import_exception!(numpy.linalg, LinAlgError);
import_exception!(warpline._errors, DeviceError);
import_exception!(warpline._errors, FormatError);

pub struct Failure(PyErr);

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

fn is_out_of_memory(error: &Error) -> bool {
    match error {
        Error::Task(task) => matches!(
            task.cause(),
            Cause::DeviceMemory { .. }
                | Cause::HostMemory(_)
                | Cause::Device(OnDevice::OutOfMemory { .. })
        ),
        other => matches!(other, Error::Device(OnDevice::OutOfMemory { .. })),
    }
}

fn of_runtime(error: &Error, message: String) -> Failure {
    Failure(match error {
        _ if is_out_of_memory(error) => PyMemoryError::new_err(message),
        Error::Setting { .. } | Error::TooLarge { .. } => PyValueError::new_err(message),
        _ => DeviceError::new_err(message),
    })
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        of_runtime(&error, error.to_string())
    }
}

impl From<OnDevice> for Failure {
    fn from(error: OnDevice) -> Self {
        Error::from(error).into()
    }
}

impl Failure {
    /// `operand` is the matrix that a value which is not finite would be in. Indices are Python's.
    pub fn of_linalg(error: InLinalg, operand: &str) -> Self {
        Self(match error {
            InLinalg::Runtime(error) => return error.into(),
            InLinalg::NotFinite { row, col, value } => PyValueError::new_err(format!(
                "array must not contain infs or NaNs: {operand}[{row}, {col}] is {value}"
            )),
            InLinalg::NotSymmetric { row, col, below, above } => LinAlgError::new_err(format!(
                "the matrix is not symmetric: a[{row}, {col}] is {below:?}, but a[{col}, {row}] is {above:?}"
            )),
            InLinalg::NotPositiveDefinite { col } => LinAlgError::new_err(format!(
                "the matrix is not positive definite: its leading minor of order {} is not",
                col + 1
            )),
            InLinalg::NotSquare { .. }
            | InLinalg::Overflow
            | InLinalg::Underflow { .. }
            | InLinalg::Singular { .. }
            | InLinalg::Asymmetry { .. } => LinAlgError::new_err(with_remedy(&error)),
            InLinalg::TooLarge(_) => PyMemoryError::new_err(error.to_string()),
            _ => PyValueError::new_err(with_remedy(&error)),
        })
    }
}

/// The message, with the argument that gets past the error, if there is one.
pub fn with_remedy(error: &InLinalg) -> String {
    let remedy = match error {
        InLinalg::Singular { .. } => " (allow_singular=True goes on regardless)",
        InLinalg::Asymmetry { .. } => " (pass (a + a.T) / 2, or assume_symmetric=True)",
        InLinalg::Inexact => " (precision='f64' accepts that)",
        _ => "",
    };
    format!("{error}{remedy}")
}

impl From<InLinalg> for Failure {
    fn from(error: InLinalg) -> Self {
        Self::of_linalg(error, "a")
    }
}

impl From<warpline_weights::Error> for Failure {
    fn from(error: warpline_weights::Error) -> Self {
        let message = error.to_string();
        Self(match error.cause() {
            InFile::Runtime(cause) => return of_runtime(cause, message),
            InFile::Io(cause) => match cause.raw_os_error() {
                // Python picks the subclass, and adds the number to the message itself.
                Some(number) => {
                    let text = cause.to_string().replace(&format!(" (os error {number})"), "");
                    PyOSError::new_err((number, text, error.path().as_os_str().to_owned()))
                }
                None => io::Error::new(cause.kind(), message).into(),
            },
            InFile::NoModel => io::Error::new(io::ErrorKind::NotFound, message).into(),
            InFile::NoSuchTensor => PyKeyError::new_err(message),
            _ => FormatError::new_err(message),
        })
    }
}
