//! The two sketches, over keys of four or eight bytes.

use parking_lot::RwLock;
use pyo3::prelude::*;
use truewarp::{BloomFilter, HyperLogLog};

use crate::array::Array;
use crate::device::Device;
use crate::dtype::BOOL;
use crate::keys::{BySize, by_size, canonical};
use crate::work::{Result, invalid, run};

/// A class with what both sketches have, and then its own methods.
macro_rules! sketch {
    ($Class:ident($Sketch:ident), new($($parameter:ident: $type:ty),*), $($method:item)*) => {
        #[pyclass(frozen, module = "truewarp._native")]
        pub struct $Class(RwLock<BySize<$Sketch<u32>, $Sketch<u64>>>);

        #[pymethods]
        impl $Class {
            #[new]
            fn new(py: Python, device: &Device, key_bytes: usize, $($parameter: $type),*) -> Result<Self> {
                run(py, || Ok(Self(RwLock::new(match key_bytes {
                    4 => BySize::Narrow($Sketch::with_seed(&device.inner, $($parameter),*)?),
                    _ => BySize::Wide($Sketch::with_seed(&device.inner, $($parameter),*)?),
                }))))
            }

            #[staticmethod]
            fn from_bytes(py: Python, device: &Device, key_bytes: usize, bytes: &[u8]) -> Result<Self> {
                run(py, || Ok(Self(RwLock::new(match key_bytes {
                    4 => BySize::Narrow($Sketch::from_bytes(&device.inner, bytes)?),
                    _ => BySize::Wide($Sketch::from_bytes(&device.inner, bytes)?),
                }))))
            }

            fn to_bytes(&self, py: Python) -> Result<Vec<u8>> {
                run(py, || by_size!(&*self.0.read(), sketch => Ok(sketch.to_bytes()?)))
            }

            fn add(&self, py: Python, keys: &Array) -> Result<()> {
                run(py, || {
                    by_size!(&mut *self.0.write(), sketch => Ok(sketch.add(keys.items()?.iter().map(canonical(keys.dtype)))?))
                })
            }

            fn merge(&self, py: Python, other: &Self) -> Result<()> {
                run(py, || {
                    // Locking in the order of addresses lets two threads merge two sketches into each other.
                    let (mut own, other) = match std::ptr::from_ref(self).cmp(&std::ptr::from_ref(other)) {
                        std::cmp::Ordering::Equal => return Ok(()),
                        std::cmp::Ordering::Less => (self.0.write(), other.0.read()),
                        std::cmp::Ordering::Greater => {
                            let other = other.0.read();
                            (self.0.write(), other)
                        }
                    };
                    match (&mut *own, &*other) {
                        (BySize::Narrow(own), BySize::Narrow(other)) => Ok(own.merge(other)?),
                        (BySize::Wide(own), BySize::Wide(other)) => Ok(own.merge(other)?),
                        _ => Err(invalid("these sketches cannot be merged: their keys differ in size")),
                    }
                })
            }

            $($method)*
        }
    };
}

sketch! {
    Registers(HyperLogLog),
    new(precision: u32, seed: u64),

    fn estimate(&self, py: Python) -> Result<u64> {
        run(py, || by_size!(&*self.0.read(), sketch => Ok(sketch.estimate()?.get()?)))
    }
}

sketch! {
    Bloom(BloomFilter),
    new(count: usize, rate: f64, seed: u64),

    fn contains(&self, py: Python, keys: &Array) -> Result<Array> {
        run(py, || {
            by_size!(&*self.0.read(), filter => {
                Ok(keys.result(filter.contains(keys.items()?.iter().map(canonical(keys.dtype))).collect()?, BOOL))
            })
        })
    }
}
