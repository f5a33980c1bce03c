use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use truewarp::internals::{Setting, TABLES, override_policy, watch_policies};
use truewarp::{Device, DeviceKind, Result};

use super::properties::Property;
use super::virtual_gpu;

/// Gives a policy of a virtual GPU this tile and this value of its parameter, so that short inputs take many.
pub fn shrink(device: &Device, policy: &str, threads: u32, registers: u32, value: u32) {
    assert_eq!(device.kind(), DeviceKind::Virtual);
    let row = TABLES[0].rows.iter().find(|row| row.policy == policy).expect("the policy exists");
    let parameter = row.setting.parameter.with(value);
    // SAFETY: the device is virtual.
    unsafe { override_policy(device, policy, Some(Setting { threads, registers, resident: 0, parameter })) };
}

/// For each policy, the rows that have not been chosen yet.
type Unused = Arc<Mutex<BTreeMap<&'static str, Vec<Setting>>>>;

/// Checks `property` on the virtual device at rising lengths, until each policy that it uses has chosen all its rows.
pub fn assert_every_row_runs(property: Property) -> Result<()> {
    // Rows are chosen by the input's size for each multiprocessor, so one reaches them soonest.
    let unused = Unused::default();
    let [device, wide] = [1, 32].map(|multiprocessors| {
        let (device, record) =
            (virtual_gpu(|config| config.multiprocessors = multiprocessors), unused.clone());
        watch_policies(&device, move |policy, chosen, rows| {
            record.lock().entry(policy).or_insert_with(|| rows.to_vec()).retain(|&row| row != chosen);
        });
        device
    });
    // What one block can take has kernels of its own, so some first rows need a longer input on many.
    property(&wide, 30_001)?;
    let mut len = 16;
    while unused.lock().is_empty() || unused.lock().values().any(|rows| !rows.is_empty()) {
        assert!(len <= 1 << 22, "these rows never ran: {:?}", unused.lock());
        property(&device, len + 1)?;
        len *= 2;
    }
    Ok(())
}
