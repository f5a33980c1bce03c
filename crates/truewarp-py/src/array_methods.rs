//! What Python code can do with an [`Array`].

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::array::Array;
use crate::device::Device;
use crate::dlpack;
use crate::dtype::DType;
use crate::work::{Result, run};

#[pymethods]
impl Array {
    #[getter]
    fn dtype(&self) -> &'static str {
        self.dtype.name()
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.shape.clone()
    }

    #[getter(size)]
    fn py_size(&self) -> usize {
        self.size()
    }

    #[pyo3(name = "reshape")]
    fn py_reshape(&self, shape: Vec<usize>) -> Result<Array> {
        self.reshape(shape)
    }

    /// The same bits as another type of their size.
    fn view(&self, dtype: &str) -> Result<Array> {
        let dtype = DType::named(dtype)?;
        if dtype.size() != self.dtype.size() {
            return Err(crate::dtype::unsupported(dtype.name()).into());
        }
        Ok(Array { dtype, ..self.clone() })
    }

    #[pyo3(name = "overlaps")]
    fn py_overlaps(&self, other: &Array) -> bool {
        self.overlaps(other)
    }

    /// Whether it was made on that device's stream, and may be written.
    fn is_result_on(&self, device: &Device) -> bool {
        !self.is_read_only
            && self.device.shares_memory_with(device)
            && self.device.stream() == device.stream()
    }

    /// The same array, which keeps `object` alive.
    fn keeping(&self, object: Py<PyAny>) -> Array {
        Array { owner: Arc::new((self.owner.clone(), object)), ..self.clone() }
    }

    /// The array itself if it is in that device's memory, and otherwise a copy there.
    fn to<'py>(this: Bound<'py, Array>, device: &Device) -> Result<Bound<'py, Array>> {
        let (py, array) = (this.py(), this.get());
        if array.device.shares_memory_with(device) {
            return Ok(this);
        }
        let copy = run(py, || Ok(with_type!(array.dtype, T in bits, array.copied::<T>(device)?)))?;
        Ok(Bound::new(py, copy.shaped_as(array))?)
    }

    fn __dlpack_device__(&self) -> Result<(i32, i32)> {
        dlpack::location(&self.device)
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyCapsule>> {
        if copy == Some(true) || dl_device.is_some_and(|asked| Some(asked) != self.__dlpack_device__().ok()) {
            return Err(pyo3::exceptions::PyBufferError::new_err("a result is only given as it is").into());
        }
        dlpack::to_capsule(py, self, stream, max_version.is_some_and(|(major, _)| major >= 1))
    }
}
