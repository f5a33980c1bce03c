//! Arrays to and from the bytes of Truewarp's container.

use std::io::Cursor;

use pyo3::prelude::*;
use truewarp_ndzip::ValueType;
use truewarp_ndzip::container::{self, CHUNK_BYTES, Reader};

use crate::array::Array;
use crate::device::Device;
use crate::dtype::{DType, Family};
use crate::work::{Result, run};

#[pyfunction]
pub fn compress(py: Python, array: &Array) -> Result<Vec<u8>> {
    run(py, || {
        let mut bytes = Vec::new();
        with_type!(array.dtype, T in [Float, 4 => f32; Float, 8 => f64;] {
            container::compress_slice(&array.items::<T>()?, &array.shape, CHUNK_BYTES, &mut bytes)?
        });
        Ok(bytes)
    })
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
