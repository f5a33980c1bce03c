//! The few entry points of the CUDA driver API that Truewarp needs.

use std::ffi::{CStr, OsStr, c_char, c_int, c_uint, c_void};
use std::ptr;

use libloading::Library;

use crate::{Address, Error, Result};

pub(super) type Handle = *mut c_void;

pub(super) const DEVICE_MULTIPROCESSORS: c_int = 16;
pub(super) const DEVICE_THREADS_PER_MULTIPROCESSOR: c_int = 39;
pub(super) const DEVICE_CAPABILITY_MAJOR: c_int = 75;
pub(super) const DEVICE_CAPABILITY_MINOR: c_int = 76;
pub(super) const DEVICE_SHARED_BYTES_OPT_IN: c_int = 97;
pub(super) const FUNCTION_MAX_DYNAMIC_SHARED_BYTES: c_int = 8;
pub(super) const JIT_ERROR_LOG: c_int = 5;
pub(super) const JIT_ERROR_LOG_BYTES: c_int = 6;
pub(super) const LAUNCH_END: usize = 0;
pub(super) const LAUNCH_PARAMETERS: usize = 1;
pub(super) const LAUNCH_PARAMETER_BYTES: usize = 2;
pub(super) const STREAM_NON_BLOCKING: c_uint = 1;
pub(super) const EVENT_WITHOUT_TIMING: c_uint = 2;
pub(super) const CAPTURE_MODE_RELAXED: c_int = 2;
pub(super) const ATTRIBUTE_PROGRAMMATIC_SERIALIZATION: c_int = 6;
pub(super) const ERROR_OUT_OF_MEMORY: c_int = 2;
const ERROR_NOT_READY: c_int = 600;

/// `CUlaunchAttribute`.
#[repr(C, align(8))]
pub(super) struct LaunchAttribute {
    pub id: c_int,
    pub padding: c_int,
    pub value: [c_int; 16],
}

/// `CUlaunchConfig`.
#[repr(C)]
pub(super) struct LaunchConfig {
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: c_uint,
}

const _: () = assert!(size_of::<LaunchAttribute>() == 72 && size_of::<LaunchConfig>() == 56);

type LaunchWith = unsafe extern "system" fn(*const LaunchConfig, Handle, *mut Handle, *mut Handle) -> c_int;

/// `cuLibraryLoadData`, with the count and the two lists of each of its kinds of options, and `cuLibraryGetModule`.
type Libraries = (
    unsafe extern "system" fn(
        *mut Handle,
        *const c_char,
        Handle,
        Handle,
        c_uint,
        Handle,
        Handle,
        c_uint,
    ) -> c_int,
    unsafe extern "system" fn(*mut Handle, Handle) -> c_int,
);

/// A call that failed, with the driver's code.
pub(super) struct Failure {
    pub code: c_int,
    pub error: Error,
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        failure.error
    }
}

macro_rules! api {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case, reason = "these are the driver's names")]
        pub(super) struct Api {
            $($name: unsafe extern "system" fn($($type),*) -> c_int,)*
            error_text: unsafe extern "system" fn(c_int, *mut *const c_char) -> c_int,
            query_event: unsafe extern "system" fn(Handle) -> c_int,
            /// `cuLaunchKernelEx` came with CUDA 11.8.
            launch_with: Option<LaunchWith>,
            /// These came with CUDA 12.0.
            libraries: Option<Libraries>,
        }

        #[allow(non_snake_case, clippy::too_many_arguments, reason = "these are the driver's signatures")]
        impl Api {
            fn resolve(library: &Library) -> std::result::Result<Api, libloading::Error> {
                // SAFETY: each symbol has the signature that the driver API documents for it.
                unsafe {
                    Ok(Api {
                        $($name: *library.get(stringify!($name).as_bytes())?,)*
                        error_text: *library.get(b"cuGetErrorString")?,
                        query_event: *library.get(b"cuEventQuery")?,
                        launch_with: library.get(b"cuLaunchKernelEx").ok().map(|symbol| *symbol),
                        libraries: (library.get(b"cuLibraryLoadData").ok().map(|symbol| *symbol))
                            .zip(library.get(b"cuLibraryGetModule").ok().map(|symbol| *symbol)),
                    })
                }
            }

            $(pub unsafe fn $name(&self, $($argument: $type),*) -> std::result::Result<(), Failure> {
                // SAFETY: the caller keeps the documented contract of this entry point.
                self.check(stringify!($name), unsafe { (self.$name)($($argument),*) })
            })*
        }
    };
}

api! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, capacity: c_int, device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: c_int);
    cuDevicePrimaryCtxRelease_v2(device: c_int);
    cuCtxGetCurrent(context: *mut Handle);
    cuCtxPushCurrent_v2(context: Handle);
    cuCtxPopCurrent_v2(context: *mut Handle);
    cuCtxSynchronize();
    cuThreadExchangeStreamCaptureMode(mode: *mut c_int);
    cuMemAlloc_v2(address: *mut Address, bytes: usize);
    cuMemFree_v2(address: Address);
    cuMemHostAlloc(memory: *mut *mut u8, bytes: usize, flags: c_uint);
    cuMemFreeHost(memory: *mut u8);
    cuMemcpyHtoDAsync_v2(to: Address, from: *const u8, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut u8, from: Address, bytes: usize, stream: Handle);
    cuMemcpyDtoDAsync_v2(to: Address, from: Address, bytes: usize, stream: Handle);
    cuMemsetD8Async(to: Address, value: u8, bytes: usize, stream: Handle);
    cuStreamCreate(stream: *mut Handle, flags: c_uint);
    cuStreamDestroy_v2(stream: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamIsCapturing(stream: Handle, status: *mut c_int);
    cuStreamWaitEvent(stream: Handle, event: Handle, flags: c_uint);
    cuEventCreate(event: *mut Handle, flags: c_uint);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventDestroy_v2(event: Handle);
    cuModuleLoadDataEx(module: *mut Handle, image: *const c_char, count: c_uint, options: *const c_int, values: *mut Handle);
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuFuncSetAttribute(function: Handle, attribute: c_int, value: c_int);
    cuLaunchKernel(
        function: Handle, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, stream: Handle, parameters: *mut Handle, extra: *mut Handle
    );
}

impl Api {
    pub fn load(path: &OsStr) -> Result<Api> {
        let missing = |error: libloading::Error| {
            Error::NoDriver(format!("{error}; install NVIDIA's driver, or use the `cpu` device"))
        };
        // SAFETY: the driver library may be loaded at any time, and from any thread.
        let library = unsafe { Library::new(path) }.map_err(missing)?;
        let api = Api::resolve(&library).map_err(missing)?;
        // The driver starts threads of its own, so it can never be unloaded.
        std::mem::forget(library);
        Ok(api)
    }

    /// # Safety
    ///
    /// The event is live.
    pub unsafe fn has_passed(&self, event: Handle) -> Result<bool> {
        // SAFETY: passed on to the caller.
        match unsafe { (self.query_event)(event) } {
            ERROR_NOT_READY => Ok(false),
            code => Ok(self.check("cuEventQuery", code).map(|()| true)?),
        }
    }

    /// # Safety
    ///
    /// As for `cuLaunchKernelEx`.
    pub unsafe fn launch_with(
        &self,
        config: &LaunchConfig,
        function: Handle,
        extra: *mut Handle,
    ) -> Result<()> {
        let launch = self.launch_with.ok_or_else(|| Error::NoDriver("this GPU needs CUDA 11.8".into()))?;
        // SAFETY: passed on to the caller.
        Ok(self.check("cuLaunchKernelEx", unsafe { launch(config, function, ptr::null_mut(), extra) })?)
    }

    /// Compiles PTX as a library, which several threads can do at once, where modules take turns. `None` if the
    /// driver is too old for that or refuses the text.
    ///
    /// # Safety
    ///
    /// A context is current.
    pub unsafe fn module_of_library(&self, ptx: &CStr) -> Option<Handle> {
        let ((load, module_of), none) = (self.libraries?, ptr::null_mut());
        let (mut library, mut module) = (none, none);
        // SAFETY: there are no options, and each call writes one handle.
        let is_loaded = unsafe {
            load(&mut library, ptx.as_ptr(), none, none, 0, none, none, 0) == 0
                && module_of(&mut module, library) == 0
        };
        is_loaded.then_some(module)
    }

    fn check(&self, call: &'static str, code: c_int) -> std::result::Result<(), Failure> {
        if code == 0 {
            return Ok(());
        }
        let mut text = ptr::null();
        // SAFETY: the driver writes either null or a pointer to a static C string.
        let text = unsafe {
            (self.error_text)(code, &mut text);
            if text.is_null() { c"unknown error" } else { CStr::from_ptr(text) }
        };
        let reason = format!("{} (CUDA error {code})", text.to_string_lossy());
        Err(Failure { code, error: Error::Call { call, reason } })
    }
}
