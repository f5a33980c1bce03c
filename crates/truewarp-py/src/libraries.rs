//! How a direct call takes the arrays of NumPy, PyTorch and CuPy, and gives its results.
//!
//! The package registers a library when it first meets one of its arrays, and opens each stream on its first use.

use std::sync::OnceLock;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict, PyType};

use crate::array::Array;
use crate::device::Device;
use crate::dlpack::{CPU, CUDA, Import};
use crate::dtype::{DType, Family, I64};
use crate::exchange::Exchange;
use crate::work::{Result, invalid};

/// Work never runs on this stream of CuPy's, which is another in each thread.
const PER_THREAD_STREAM: usize = 2;

pub struct NumPy {
    array_type: Py<PyType>,
    from_dlpack: Py<PyAny>,
    /// The keywords that ask `__dlpack__` for version 1.
    version: Py<PyDict>,
}

pub struct PyTorch {
    exchange: Py<Exchange>,
    streams: Streams,
}

pub struct CuPy {
    array_type: Py<PyType>,
    from_dlpack: Py<PyAny>,
    current_stream: Py<PyAny>,
    streams: Streams,
}

static NUMPY: OnceLock<NumPy> = OnceLock::new();
static PYTORCH: OnceLock<PyTorch> = OnceLock::new();
static CUPY: OnceLock<CuPy> = OnceLock::new();

/// The package's devices, by the ordinal and the stream that they borrow.
struct Streams(Py<PyDict>);

impl Streams {
    fn device(&self, py: Python, ordinal: i32, stream: usize) -> Result<Device> {
        let device = self.0.bind(py).get_item((ordinal, stream))?.filter(|_| stream != PER_THREAD_STREAM);
        let device = device.ok_or_else(|| invalid("the stream is not open"))?;
        Ok(device.cast::<Device>().map_err(PyErr::from)?.get().clone())
    }
}

fn array_type(module: &Bound<PyAny>) -> PyResult<Py<PyType>> {
    Ok(module.getattr("ndarray")?.cast_into()?.unbind())
}

#[pyfunction]
pub fn register_numpy(numpy: &Bound<PyAny>) -> PyResult<()> {
    let version = PyDict::new(numpy.py());
    version.set_item(intern!(numpy.py(), "max_version"), (1, 0))?;
    let (array_type, from_dlpack) = (array_type(numpy)?, numpy.getattr("from_dlpack")?.unbind());
    _ = NUMPY.set(NumPy { array_type, from_dlpack, version: version.unbind() });
    Ok(())
}

#[pyfunction]
pub fn register_torch(exchange: Py<Exchange>, streams: Py<PyDict>) {
    _ = PYTORCH.set(PyTorch { exchange, streams: Streams(streams) });
}

#[pyfunction]
pub fn register_cupy(cupy: &Bound<PyAny>, streams: Py<PyDict>) -> PyResult<()> {
    let (array_type, from_dlpack) = (array_type(cupy)?, cupy.getattr("from_dlpack")?.unbind());
    let current_stream = cupy.getattr("cuda")?.getattr("get_current_stream")?.unbind();
    _ = CUPY.set(CuPy { array_type, from_dlpack, current_stream, streams: Streams(streams) });
    Ok(())
}

fn exported(array: &Bound<PyAny>, options: &Bound<PyDict>) -> Result<Import> {
    let capsule = array.call_method(intern!(array.py(), "__dlpack__"), (), Some(options))?;
    Import::from_capsule(capsule.cast::<PyCapsule>().map_err(PyErr::from)?)
}

impl PyTorch {
    fn take(&self, tensor: &Bound<PyAny>, import: Import) -> Result<Option<Array>> {
        let py = tensor.py();
        // DLPack says nothing of either.
        if tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            || tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?
        {
            return Ok(None);
        }
        match import.location() {
            (CPU, _) => import.into_dense(Device::cpu()),
            (CUDA, ordinal) => {
                let stream = self.exchange.get().current_stream(py, ordinal)?;
                import.into_dense(self.streams.device(py, ordinal, stream)?)
            }
            _ => Ok(None),
        }
    }
}

impl CuPy {
    fn take(&self, array: &Bound<PyAny>) -> Result<Option<Array>> {
        let py = array.py();
        if !array.getattr(intern!(py, "dtype"))?.getattr(intern!(py, "isnative"))?.is_truthy()? {
            return Ok(None);
        }
        let ordinal: i32 = array.getattr(intern!(py, "device"))?.getattr(intern!(py, "id"))?.extract()?;
        let stream =
            self.current_stream.bind(py).call1((ordinal,))?.getattr(intern!(py, "ptr"))?.extract()?;
        let (device, options) = (self.streams.device(py, ordinal, stream)?, PyDict::new(py));
        options.set_item(intern!(py, "stream"), device.stream())?;
        exported(array, &options)?.into_dense(device)
    }
}

#[derive(Clone, Copy)]
pub enum Library {
    NumPy(&'static NumPy),
    PyTorch(&'static PyTorch),
    CuPy(&'static CuPy),
}

/// The argument as it lies, on its library's current stream, if it has items and no `device` is named. Its bools may
/// be any bytes. Whatever fails here is left to the general code.
pub fn take(object: &Bound<PyAny>, device: Option<Bound<PyAny>>) -> Option<(Library, Array)> {
    let py = object.py();
    let has_type = |array_type: &Py<PyType>| object.is_exact_instance(array_type.bind(py));
    let (library, taken) = if device.is_some() {
        return None;
    } else if let Some(torch) = PYTORCH.get()
        && let Some(import) = torch.exchange.get().take(object)
    {
        (Library::PyTorch(torch), torch.take(object, import.ok()?))
    } else if let Some(numpy) = NUMPY.get().filter(|numpy| has_type(&numpy.array_type)) {
        (Library::NumPy(numpy), exported(object, numpy.version.bind(py)).ok()?.into_dense(Device::cpu()))
    } else {
        let cupy = CUPY.get().filter(|cupy| has_type(&cupy.array_type))?;
        (Library::CuPy(cupy), cupy.take(object))
    };
    Some((library, taken.ok()?.filter(|array| array.size() > 0)?))
}

impl Library {
    /// NumPy gets a scalar for an array with no axes.
    pub fn give(self, py: Python<'_>, result: Array) -> Result<Bound<'_, PyAny>> {
        Ok(match self {
            Library::PyTorch(torch) => torch.exchange.get().give(py, &result)?,
            Library::CuPy(cupy) => cupy.from_dlpack.bind(py).call1((result,))?,
            Library::NumPy(numpy) if result.shape.is_empty() => {
                numpy.from_dlpack.bind(py).call1((result,))?.get_item(pyo3::types::PyTuple::empty(py))?
            }
            Library::NumPy(numpy) => numpy.from_dlpack.bind(py).call1((result,))?,
        })
    }

    pub fn type_of_sums(self, terms: DType) -> DType {
        match (self, terms) {
            (Library::PyTorch(_), DType(Family::Uint, ..8)) => I64,
            _ => terms.of_sums(),
        }
    }
}
