//! The lock around the process's one runtime, and the call that holds it.
//!
//! A call also knows what its implicit arguments stand for, such as the current context and the null stream. That
//! depends on which interface it belongs to.

use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use parking_lot::{Mutex, MutexGuard};
use truewarp_vgpu::system::{DeviceId, Origin};

use super::Runtime;
use super::devices::contexts::Context;
use super::reports::failures::Failure;
use super::streams::{LEGACY, PER_THREAD, Stream};
use crate::handles::Handle;
use crate::host::stacks::{self, StackId};
use crate::host::{process, watch};
use crate::protocol::Unchecked;
use crate::status::{Api, Error, Result, Status};

static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(Mutex::default);

// It needs no destructor, so it outlives the program's own, which may still call CUDA.
thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// The runtime, locked for one call of the program's.
pub struct Call {
    pub(super) runtime: MutexGuard<'static, Runtime>,
    pub name: &'static str,
    pub api: Api,
    stack: Option<StackId>,
}

impl Deref for Call {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        &self.runtime
    }
}

impl DerefMut for Call {
    fn deref_mut(&mut self) -> &mut Runtime {
        &mut self.runtime
    }
}

/// The name that the program's source has for an exported function.
pub fn source_name(export: &'static str) -> &'static str {
    let suffixes = ["_ptsz", "_ptds", "_cuda12", "_cuda13", "_v2", "_v3", "_v4"];
    match suffixes.iter().fold(export, |name, suffix| name.strip_suffix(suffix).unwrap_or(name)) {
        "__cudaLaunchKernel" => "<<<...>>>",
        name => name,
    }
}

impl Call {
    /// Whether the null stream means the calling thread's own.
    pub fn is_per_thread(&self) -> bool {
        self.name.contains("_ptsz") || self.name.contains("_ptds")
    }

    pub fn stack(&mut self) -> StackId {
        *self.stack.get_or_insert_with(stacks::capture)
    }

    pub fn origin(&mut self) -> Origin {
        Origin { name: source_name(self.name), call: self.stack().0 }
    }

    /// Ends the run, since the call asks for this feature.
    pub fn unsupported(&self, feature: &str) -> ! {
        give_up_on(&format!("`{}` with {feature}", source_name(self.name)))
    }

    /// Runs one of the program's callbacks, during which other threads may use the runtime.
    pub fn call_back<T>(&mut self, callback: impl FnOnce() -> T) -> T {
        watch::apply();
        MutexGuard::unlocked(&mut self.runtime, || {
            process::set_inside(false);
            let result = callback();
            process::set_inside(true);
            result
        })
    }

    /// Keeps a failure as the thread's last error, and reports it.
    pub fn fail(&mut self, Error { status, cause }: Error) -> Status {
        let status = status.in_terms_of(self.api);
        let (api, failure) =
            (self.api, cause.map(|cause| Failure { by: self.origin(), api: self.api, status, cause }));
        self.thread().failures.add(api, status, failure);
        status
    }

    /// The runtime initialises itself, and the driver needs `cuInit`.
    pub fn check_initialised(&self) -> Result {
        if self.api == Api::Driver && !process::is_initialised() {
            return Err(Status::NotInitialized.because("`cuInit` has not been called"));
        }
        process::initialise();
        match self.visible.cards() {
            [] => Err(Status::NoDevice.because("`CUDA_VISIBLE_DEVICES` names none of the devices")),
            _ => Ok(()),
        }
    }

    /// Fails for good once the program has been told that a kernel was aborted.
    pub fn check_healthy(&self) -> Result {
        self.check_initialised()?;
        self.sticky_error.known().map_or(Ok(()), |status| Err(status.quietly()))
    }

    pub fn device(&self, ordinal: i32) -> Result<DeviceId> {
        self.check_initialised()?;
        let count = self.visible.cards().len();
        match u8::try_from(ordinal).map(DeviceId) {
            Ok(device) if device.index() < count => Ok(device),
            _ => Err(Status::InvalidDevice
                .because(format_args!("there is no device {ordinal}; `--gpus` gives the program {count}"))),
        }
    }

    /// The number on the machine that gives a device its identity.
    pub fn card(&self, ordinal: i32) -> Result<u8> {
        Ok(self.visible.cards()[self.device(ordinal)?.index()])
    }

    /// The calling thread's context.
    pub fn context(&mut self) -> Result<Handle> {
        self.check_healthy()?;
        let thread = self.thread();
        let (current, device) = (thread.contexts.last().copied(), thread.device);
        let Some(current) = current else {
            return match self.api {
                Api::Runtime => self.bind_primary(device),
                Api::Driver => Err(Status::InvalidContext.because("the thread has no current context")),
            };
        };
        match self.contexts.find(current).map(|it| (it.device, it.is_active)) {
            Some((device, _)) if self.api == Api::Runtime && self.contexts.primary(device) == current => {
                self.hold_primary(device)
            }
            Some((_, true)) => Ok(current),
            _ => Err(Status::ContextIsDestroyed.because("the thread's context was destroyed or reset")),
        }
    }

    /// The calling thread's context, to read or change.
    pub fn settings(&mut self) -> Result<&mut Context> {
        let context = self.context()?;
        self.contexts.get(context)
    }

    /// The stream that an argument stands for.
    pub fn resolve_stream(&mut self, stream: Handle) -> Result<Handle> {
        self.check_healthy()?;
        if stream > PER_THREAD {
            return self.streams.get(stream).map(|_| stream);
        }
        let context = self.context()?;
        if stream == LEGACY || stream == Handle::NULL && !self.is_per_thread() {
            return self.legacy_stream(context);
        }
        let known = self.thread().streams.get(&context).copied().unwrap_or_default();
        let Runtime { streams, gpu, .. } = &mut **self;
        let own = streams.default_stream(gpu, known, context);
        self.thread().streams.insert(context, own);
        Ok(own)
    }

    pub fn stream(&mut self, stream: Handle) -> Result<&mut Stream> {
        let stream = self.resolve_stream(stream)?;
        self.streams.get(stream)
    }
}

pub fn give_up_on(what: &str) -> ! {
    process::give_up(Unchecked {
        reason: format!("the program calls {what}, which the checker does not support"),
        remedy: "check the parts of the program that do without it".into(),
    })
}

/// Locks the runtime for `body`. A panic is the checker's own bug, and ends the run.
pub fn locked<T>(name: &'static str, body: impl FnOnce(&mut Call) -> T) -> T {
    process::set_inside(true);
    let run = || body(&mut Call { runtime: RUNTIME.lock(), name, api: Api::of(name), stack: None });
    let result = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| {
        process::give_up(Unchecked {
            reason: format!("the checker failed in `{}`", source_name(name)),
            remedy: "report this as a bug in Truewarp, with the message above".into(),
        })
    });
    process::set_inside(false);
    result
}

pub fn become_callback_thread() {
    IS_IN_CALLBACK.set(true);
}

pub fn is_in_callback() -> bool {
    IS_IN_CALLBACK.get()
}

/// Uses the runtime between the program's calls, unless this thread is in one or has lost the GPU.
pub fn between_calls<T>(body: impl FnOnce(&mut Call) -> T) -> Option<T> {
    (!process::is_inside() && !process::is_forked()).then(|| locked("the library", body))
}

/// Runs `body` while no thread is in a call. If one is, this does nothing and does not wait.
pub fn if_unlocked(body: fn()) {
    if let Some(_runtime) = RUNTIME.try_lock() {
        process::set_inside(true);
        body();
        process::set_inside(false);
    }
}
