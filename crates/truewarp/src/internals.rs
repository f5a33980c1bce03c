//! Hooks for Truewarp's own tests and tuning. They are not public API and may change at any time.

use crate::Device;
pub use crate::tuning::Setting;

type Rewrite = Box<dyn Fn(&str, &str) -> String + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hooks {
    settings: Vec<(String, Setting)>,
    rewrite: Option<Rewrite>,
}

impl Hooks {
    pub fn setting(&self, policy: &str) -> Option<Setting> {
        self.settings.iter().find(|(name, _)| name == policy).map(|&(_, setting)| setting)
    }

    pub fn rewrite(&self, kernel: &str, ptx: &str) -> Option<String> {
        self.rewrite.as_ref().map(|rewrite| rewrite(kernel, ptx))
    }
}

/// Replaces every row of the named policy on this GPU, or with `None` restores them.
pub fn override_policy(device: &Device, policy: &str, setting: Option<Setting>) {
    if let Some(queue) = device.queue() {
        let settings = &mut queue.context().hooks.write().settings;
        settings.retain(|(name, _)| name != policy);
        settings.extend(setting.map(|setting| (policy.to_owned(), setting)));
    }
}

/// Passes the name and PTX of each kernel that this GPU compiles from now on through `rewrite`.
///
/// # Safety
///
/// On a real GPU, the new text must be as safe to run as the old.
pub unsafe fn intercept_ptx(device: &Device, rewrite: impl Fn(&str, &str) -> String + Send + Sync + 'static) {
    if let Some(queue) = device.queue() {
        queue.context().hooks.write().rewrite = Some(Box::new(rewrite));
    }
}
