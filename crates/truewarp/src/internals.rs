//! Hooks for Truewarp's own tests and tuning, behind the feature `internals`. They are not public API and may change at any time.

use crate::Device;
pub use crate::tuning::{Parameter, Row, Setting, TABLES, Table};

/// The compute capability of this GPU, by which it chooses among [`TABLES`].
pub fn compute_capability(device: &Device) -> Option<u32> {
    device.queue().map(|queue| queue.context().gpu.properties().compute_capability)
}

/// Replaces every row of the named policy on this GPU, or with `None` restores them.
///
/// # Safety
///
/// Kernels trust their settings. On a real GPU, this one must have passed the virtual device's checks.
pub unsafe fn override_policy(device: &Device, policy: &str, setting: Option<Setting>) {
    if let Some(queue) = device.queue() {
        let settings = &mut queue.context().hooks.change().settings;
        settings.retain(|(name, _)| name != policy);
        settings.extend(setting.map(|setting| (policy.to_owned(), setting)));
    }
}

/// Tells `watch` of each choice on this GPU: the policy's name, the setting chosen, and all its rows.
pub fn watch_policies(
    device: &Device,
    watch: impl Fn(&'static str, Setting, &[Setting]) + Send + Sync + 'static,
) {
    if let Some(queue) = device.queue() {
        queue.context().hooks.change().watch = Some(Box::new(watch));
    }
}

/// Passes the name and PTX of each kernel that this GPU compiles from now on through `rewrite`.
///
/// # Safety
///
/// On a real GPU, the new text must be as safe to run as the old.
pub unsafe fn intercept_ptx(device: &Device, rewrite: impl Fn(&str, &str) -> String + Send + Sync + 'static) {
    if let Some(queue) = device.queue() {
        queue.context().hooks.change().rewrite = Some(Box::new(rewrite));
    }
}
