use pyo3::prelude::*;
use truewarp::DeviceKind;

use crate::work::{Result, run};

/// A stream of the library's, and the GPU that it is on.
#[pyclass(frozen, module = "truewarp._native")]
#[derive(Clone)]
pub struct Device {
    pub inner: truewarp::Device,
    /// 0 unless it is a real GPU.
    pub ordinal: u32,
}

#[pymethods]
impl Device {
    #[staticmethod]
    pub fn cpu() -> Device {
        Device { inner: truewarp::Device::cpu(), ordinal: 0 }
    }

    #[staticmethod]
    fn cuda(py: Python, ordinal: u32) -> Result<Device> {
        run(py, || Ok(Device { inner: truewarp::Device::cuda(ordinal)?, ordinal }))
    }

    #[staticmethod]
    fn virtual_gpu() -> Result<Device> {
        Ok(Device { inner: truewarp::Device::virtual_gpu()?, ordinal: 0 })
    }

    #[staticmethod]
    fn on_stream(py: Python, ordinal: u32, stream: usize, owner: Py<PyAny>) -> Result<Device> {
        // SAFETY: the package passes a stream of PyTorch's or CuPy's, which use the primary context, with its object.
        let open =
            || unsafe { truewarp::Device::from_raw_stream_with_owner(ordinal, stream as *mut _, owner) };
        run(py, || Ok(Device { inner: open()?, ordinal }))
    }

    /// As the package's functions take it.
    #[getter]
    fn name(&self) -> String {
        match self.inner.kind() {
            DeviceKind::Cuda => format!("cuda:{}", self.ordinal),
            other => other.to_string(),
        }
    }

    /// As DLPack gives it, where 1 is the default stream.
    #[getter]
    pub fn stream(&self) -> Option<usize> {
        self.inner.raw_stream().map(|stream| stream.addr().max(1))
    }

    fn trim(&self, py: Python) -> Result<()> {
        crate::release::retry_postponed();
        run(py, || Ok(self.inner.trim()?))
    }
}

impl Device {
    pub fn shares_memory_with(&self, other: &Device) -> bool {
        (self.inner.kind(), self.ordinal) == (other.inner.kind(), other.ordinal)
    }
}
