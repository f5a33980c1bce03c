//! DLPack's C exchange API, by which a library takes and gives tensors with no capsule and no Python code.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};

use crate::array::Array;
use crate::dlpack::{self, Import, Versioned};
use crate::work::Result;

/// `DLPackExchangeAPI` of version 1. Each function returns zero, or sets a Python exception.
#[repr(C)]
struct Api {
    version: [u32; 2],
    _older: usize,
    _allocate: usize,
    export: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut Versioned) -> c_int,
    import: unsafe extern "C" fn(*mut Versioned, *mut *mut ffi::PyObject) -> c_int,
    _view: usize,
    current_stream: unsafe extern "C" fn(i32, i32, *mut *mut c_void) -> c_int,
}

/// The API of one type of array.
#[pyclass(frozen, module = "truewarp._native")]
pub struct Exchange {
    api: &'static Api,
    array_type: Py<PyType>,
}

#[pymethods]
impl Exchange {
    /// `None` unless the type offers version 1.
    #[staticmethod]
    fn of(array_type: Bound<PyType>) -> Option<Exchange> {
        let capsule = array_type.getattr("__dlpack_c_exchange_api__").ok()?.cast_into::<PyCapsule>().ok()?;
        let table = capsule.pointer_checked(Some(c"dlpack_exchange_api")).ok()?;
        // SAFETY: every version of the table starts with its number, and it lives as long as the process.
        let api = unsafe { (table.cast::<u32>().read() == 1).then(|| table.cast::<Api>().as_ref())? };
        Some(Exchange { api, array_type: array_type.unbind() })
    }

    /// A result of the library's current stream, as one of its arrays.
    pub fn give<'py>(&self, py: Python<'py>, array: &Array) -> Result<Bound<'py, PyAny>> {
        let (tensor, mut object) =
            (dlpack::export::<Versioned>(array, array.owner.clone())?, ptr::null_mut());
        // SAFETY: the library takes the tensor over, and gives a new reference or leaves the pointer null.
        unsafe {
            (self.api.import)(tensor.as_ptr(), &mut object);
            Ok(Bound::from_owned_ptr_or_err(py, object)?)
        }
    }
}

impl Exchange {
    /// `None` unless the object has just this type. Nothing is ordered before any stream.
    pub fn take(&self, object: &Bound<PyAny>) -> Option<Result<Import>> {
        object.is_exact_instance(self.array_type.bind(object.py())).then(|| {
            let mut tensor = ptr::null_mut();
            // SAFETY: the object has the table's type, and the tensor that it gives is ours.
            unsafe {
                (self.api.export)(object.as_ptr(), &mut tensor);
                Import::new(NonNull::new(tensor).ok_or_else(|| PyErr::fetch(object.py()))?)
            }
        })
    }

    pub fn current_stream(&self, py: Python, ordinal: i32) -> Result<usize> {
        let mut stream = ptr::null_mut();
        // SAFETY: it only writes the stream.
        match unsafe { (self.api.current_stream)(dlpack::CUDA, ordinal, &mut stream) } {
            0 => Ok(stream.addr()),
            _ => Err(PyErr::fetch(py).into()),
        }
    }
}
