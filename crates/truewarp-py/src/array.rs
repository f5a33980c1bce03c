//! An array in C order on a device, whoever owns its memory.

use std::ops::Deref;
use std::sync::Arc;

use pyo3::prelude::*;
use truewarp::{Buffer, DeviceKind, Element, Integer, Number, Slice, SliceMut};

use crate::device::Device;
use crate::dtype::DType;
use crate::work::{Result, invalid};

/// It is never written once it is made, unless it is a caller's `out`.
#[pyclass(frozen, module = "truewarp._native")]
#[derive(Clone)]
pub struct Array {
    pub device: Device,
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Of as many items as the shape has, which `owner` keeps alive.
    pub address: u64,
    pub owner: Arc<dyn Send + Sync>,
    /// The memory is an argument's, and its library has not said that it may be written.
    pub is_read_only: bool,
}

/// An array's items, for reading.
pub struct Items<'a, T>(SliceMut<'a, T>);

impl<T> Deref for Items<'_, T> {
    type Target = Slice<T>;

    fn deref(&self) -> &Slice<T> {
        &self.0
    }
}

impl Array {
    /// One axis. The buffer is on `device`'s stream, and its items have the size of `dtype`.
    pub fn new<T: Element>(device: &Device, buffer: Buffer<T>, dtype: DType) -> Array {
        assert_eq!(size_of::<T>(), dtype.size());
        let (shape, address) = (vec![buffer.len()], buffer.as_device_ptr().address());
        Array { device: device.clone(), dtype, shape, address, owner: Arc::new(buffer), is_read_only: false }
    }

    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn reshape(&self, shape: Vec<usize>) -> Result<Array> {
        if size_of_shape(&shape) != Some(self.size()) {
            return Err(invalid(format!("{} items do not have the shape {shape:?}", self.size())));
        }
        Ok(Array { shape, ..self.clone() })
    }

    pub fn overlaps(&self, other: &Array) -> bool {
        let end = |array: &Array| array.address + (array.size() * array.dtype.size()) as u64;
        self.address < end(other) && other.address < end(self)
    }

    /// A result that was computed on this array's stream.
    pub fn result<T: Element>(&self, buffer: Buffer<T>, dtype: DType) -> Array {
        Array::new(&self.device, buffer, dtype)
    }

    /// The items, as any number of their size.
    pub fn items<T: Number>(&self) -> Result<Items<'_, T>> {
        if size_of::<T>() != self.dtype.size() {
            return Err(crate::dtype::unsupported(self.dtype.name()).into());
        }
        // SAFETY: any bits make a number, only `filled` writes them, and the owner frees them in the stream's order.
        Ok(Items(unsafe { self.device.inner.borrow_raw(self.address, self.size())? }))
    }

    /// The same shape as `other`, which has as many items.
    pub fn shaped_as(self, other: &Array) -> Array {
        assert_eq!(self.size(), other.size());
        Array { shape: other.shape.clone(), ..self }
    }

    /// This array, once `write` has filled it from `input`. The package passes only memory that it may write.
    pub fn filled<T: Number>(
        &self,
        input: &Array,
        write: impl FnOnce(&mut Slice<T>) -> truewarp::Result<()>,
    ) -> Result<Array> {
        if self.overlaps(input) {
            return Err(invalid("an output overlaps its input"));
        }
        write(&mut self.items::<T>()?.0)?;
        Ok(self.clone())
    }

    /// With `is_checked`, waits to report the bad indices or offsets that went into it.
    pub fn checked_if(self, is_checked: bool) -> Result<Array> {
        if is_checked {
            self.device.inner.synchronize()?;
        }
        Ok(self)
    }

    /// Waits.
    pub fn only_item<T: Number>(&self) -> Result<T> {
        let mut item = [T::zeroed()];
        self.items()?.copy_to_host(&mut item)?;
        Ok(item[0])
    }

    pub fn copied<T: Integer>(&self, device: &Device) -> Result<Array> {
        let items = self.items::<T>()?;
        if self.device.inner.kind() == DeviceKind::Cpu {
            return Ok(Array::new(device, device.inner.upload(items.iter().as_host()?)?, self.dtype));
        }
        let host = items.to_vec()?;
        // Items that are borrowed by their address do not lead to the faults of the calls that made them.
        self.device.inner.synchronize()?;
        if device.inner.kind() != DeviceKind::Cpu {
            return Ok(Array::new(device, device.inner.upload(&host)?, self.dtype));
        }
        let address = host.as_ptr().expose_provenance() as u64;
        Ok(Array {
            device: device.clone(),
            address,
            owner: Arc::new(host),
            is_read_only: false,
            ..self.clone()
        })
    }
}

/// The number of items, unless the product of some of the lengths overflows.
pub fn size_of_shape(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(8isize, |bytes, &length| bytes.checked_mul(length.max(1).try_into().ok()?))?;
    Some(shape.iter().product())
}
