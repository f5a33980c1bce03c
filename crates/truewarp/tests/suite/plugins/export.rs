//! The entry point of both libraries, so that they differ in nothing but their operator.

use truewarp::{Device, DeviceKind, Result};

fn sum_on(kind: u8, items: &[u32]) -> Result<u64> {
    let device = match kind {
        _ if kind == DeviceKind::Cuda as u8 => Device::cuda(0)?,
        _ if kind == DeviceKind::Virtual as u8 => Device::virtual_gpu()?,
        _ => Device::cpu(),
    };
    device.upload(items)?.iter().map(crate::term()).sum()?.get()
}

/// The sum of this library's term of each item. On an error, it prints that and gives zero.
///
/// # Safety
///
/// `items` points to `len` items.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sum(kind: u8, items: *const u32, len: usize) -> u64 {
    // SAFETY: passed on to the caller.
    let items = unsafe { std::slice::from_raw_parts(items, len) };
    sum_on(kind, items).inspect_err(|error| eprintln!("{error}")).unwrap_or(0)
}
