//! What tests and the tuner have changed on one GPU, through `internals`.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockWriteGuard};

use crate::tuning::{Row, Setting};

type Rewrite = Box<dyn Fn(&str, &str) -> String + Send + Sync>;
type Watch = Box<dyn Fn(&'static str, Setting, &[Setting]) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Hooks {
    /// Saves every call a lock where nothing was ever hooked.
    is_used: AtomicBool,
    hooked: RwLock<Hooked>,
}

#[derive(Default)]
pub(crate) struct Hooked {
    pub settings: Vec<(String, Setting)>,
    pub rewrite: Option<Rewrite>,
    pub watch: Option<Watch>,
}

impl Hooks {
    pub fn change(&self) -> RwLockWriteGuard<'_, Hooked> {
        self.is_used.store(true, Relaxed);
        self.hooked.write()
    }

    /// The setting to use where the policy's rows give `usual`.
    pub fn chosen(&self, policy: &'static str, rows: &[Row], usual: Setting) -> Setting {
        if !self.is_used.load(Relaxed) {
            return usual;
        }
        let Hooked { settings, watch, .. } = &*self.hooked.read();
        let setting = settings.iter().find(|(name, _)| name == policy).map_or(usual, |&(_, setting)| setting);
        if let Some(watch) = watch {
            watch(policy, setting, &rows.iter().map(|row| row.setting).collect::<Vec<_>>());
        }
        setting
    }

    pub fn rewrite(&self, kernel: &str, ptx: &str) -> Option<String> {
        self.hooked.read().rewrite.as_ref().map(|rewrite| rewrite(kernel, ptx))
    }
}
