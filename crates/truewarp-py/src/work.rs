//! Running a call with the interpreter released, and turning its errors into exceptions.

use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use truewarp::{Error, Fault};

use crate::fork::CallInProgress;

pyo3::create_exception!(
    truewarp,
    DeviceError,
    PyRuntimeError,
    "A device cannot be used, or failed, or its checks found a bug."
);

pub type Result<T> = std::result::Result<T, Failure>;

/// An exception that `?` can make from the library's errors.
pub struct Failure(PyErr);

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Failure {
        Failure(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        failure.0
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let message = error.to_string();
        Failure(match error {
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            Error::Fault(Fault::IndexOutOfRange { .. }) => PyIndexError::new_err(message),
            Error::NoDriver(_)
            | Error::NoDevice(_)
            | Error::Driver(_)
            | Error::Findings(_)
            | Error::Trace(_)
            | Error::Fault(Fault::Stalled) => DeviceError::new_err(message),
            _ => PyValueError::new_err(message),
        })
    }
}

impl From<truewarp_ndzip::Error> for Failure {
    fn from(error: truewarp_ndzip::Error) -> Failure {
        match error {
            truewarp_ndzip::Error::Device(error) => error.into(),
            other => invalid(other.to_string()),
        }
    }
}

pub fn invalid(message: impl Into<String>) -> Failure {
    Failure(PyValueError::new_err(message.into()))
}

pub fn run<R: Send>(py: Python, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    py.detach(|| {
        let call = CallInProgress::begin();
        match call.pool_of_child() {
            None => work(),
            Some(Some(pool)) => pool.install(work),
            Some(None) => Err(DeviceError::new_err("no threads could be started").into()),
        }
    })
}
