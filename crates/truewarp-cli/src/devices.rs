//! `truewarp devices`.

use std::io::Write;

use truewarp::{Device, DeviceKind, Result};

/// Finding no GPU is an answer, so the status is 0 either way.
pub fn run() -> anyhow::Result<u8> {
    let mut rows = match Device::cuda_count() {
        Ok(0) => vec![("cuda".into(), "not available: the driver sees no GPU".into())],
        Ok(count) => {
            (0..count).map(|ordinal| (format!("cuda:{ordinal}"), describe(Device::cuda(ordinal)))).collect()
        }
        Err(error) => vec![("cuda".into(), describe(Err(error)))],
    };
    rows.push((DeviceKind::Cpu.to_string(), describe(Ok(Device::cpu()))));
    rows.push((DeviceKind::Virtual.to_string(), describe(Device::virtual_gpu())));
    let mut output = std::io::stdout().lock();
    rows.iter().try_for_each(|(name, found)| writeln!(output, "{name:<9}{found}"))?;
    Ok(0)
}

fn describe(device: Result<Device>) -> String {
    device.map_or_else(|error| format!("not available: {error}"), |device| device.description())
}
