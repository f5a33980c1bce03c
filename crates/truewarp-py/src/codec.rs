//! Arrays to and from the bytes of Truewarp's container.

use std::io::{self, Cursor, Write};

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use truewarp_ndzip::ValueType;
use truewarp_ndzip::container::{self, CHUNK_BYTES, Reader};

use crate::array::Array;
use crate::device::Device;
use crate::dtype::{DType, Family};
use crate::work::{Result, run};

/// Bytes that fail to grow with an error, where a `Vec` would abort the interpreter.
struct Output(Vec<u8>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_reserve(bytes.len()).or_else(|_| self.0.try_reserve_exact(bytes.len()))?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[pyfunction]
pub fn compress<'py>(py: Python<'py>, array: &Array) -> Result<Bound<'py, PyBytes>> {
    let Output(bytes) = run(py, || {
        let mut bytes = Output(Vec::new());
        with_type!(array.dtype, T in [Float, 4 => f32; Float, 8 => f64;] {
            container::compress_slice(&array.items::<T>()?, &array.shape, CHUNK_BYTES, &mut bytes)?
        });
        Ok(bytes)
    })?;
    // `PyBytes::new` panics if Python has no room.
    Ok(PyBytes::new_with(py, bytes.len(), |room| {
        room.copy_from_slice(&bytes);
        Ok(())
    })?)
}

/// The values in stored order, and whether the array is their transpose.
#[pyfunction]
pub fn decompress(py: Python, bytes: &[u8], device: &Device) -> Result<(Array, bool)> {
    run(py, || {
        let reader = Reader::new(Cursor::new(bytes))?;
        let mut stored = reader.array().clone();
        let dtype = DType(Family::Float, stored.value_type.size());
        let values = match stored.value_type {
            ValueType::F32 => Array::new(device, reader.decompress_to_buffer::<f32>(&device.inner)?, dtype),
            ValueType::F64 => Array::new(device, reader.decompress_to_buffer::<f64>(&device.inner)?, dtype),
        };
        if stored.fortran_order {
            stored.shape.reverse();
        }
        Ok((values.reshape(stored.shape)?, stored.fortran_order))
    })
}
