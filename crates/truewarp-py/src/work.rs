//! Running a call with the interpreter released, and turning its errors into exceptions.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use truewarp::{Error, Fault};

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

/// A forked child has none of the threads of rayon's own pool, and would wait for them for ever.
static POOL_OF_CHILD: AtomicPtr<OnceLock<Option<ThreadPool>>> = AtomicPtr::new(std::ptr::null_mut());

#[pyfunction]
pub fn after_fork() {
    POOL_OF_CHILD.store(Box::into_raw(Box::default()), Ordering::Release);
}

pub fn run<R: Send>(py: Python, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    // SAFETY: the pointer is null, or from a box that is never freed.
    let pool = unsafe { POOL_OF_CHILD.load(Ordering::Acquire).as_ref() };
    py.detach(|| match pool.map(|pool| pool.get_or_init(|| ThreadPoolBuilder::new().build().ok())) {
        None => work(),
        Some(Some(pool)) => pool.install(work),
        Some(None) => Err(DeviceError::new_err("no threads could be started").into()),
    })
}
