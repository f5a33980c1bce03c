//! CUDA events on a device's stream.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use truewarp::Device;

type Handle = *mut c_void;

pub struct Timer {
    driver: Library,
    stream: Handle,
    events: [Handle; 2],
}

/// Calls the driver's entry point `$name`, whose parameters have the types given.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let entry = $driver.get::<unsafe extern "system" fn($($type),*) -> c_int>(stringify!($name).as_bytes())?;
        let code = entry($($argument),*);
        ensure!(code == 0, "{} failed with CUDA error {code}", stringify!($name));
    }};
}

impl Timer {
    pub fn new(device: &Device) -> Result<Timer> {
        let stream = device.raw_stream().context("timing needs a `cuda` device")?;
        let (mut context, mut events) = (null_mut(), [null_mut(); 2]);
        // SAFETY: the library is loaded already, the signatures are the documented ones, and the stream is alive.
        unsafe {
            let driver = Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" })?;
            call!(driver, cuStreamGetCtx(stream => Handle, &mut context => *mut Handle));
            call!(driver, cuCtxSetCurrent(context => Handle));
            for event in &mut events {
                call!(driver, cuEventCreate(event => *mut Handle, 0 => c_uint));
            }
            Ok(Timer { driver, stream, events })
        }
    }

    /// The microseconds that the stream takes over what `work` queues.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<f64> {
        let ([start, stop], mut milliseconds) = (self.events, 0.0);
        // SAFETY: the signatures are the documented ones, and the handles are alive.
        unsafe {
            call!(self.driver, cuEventRecord(start => Handle, self.stream => Handle));
            work()?;
            call!(self.driver, cuEventRecord(stop => Handle, self.stream => Handle));
            call!(self.driver, cuEventSynchronize(stop => Handle));
            call!(self.driver, cuEventElapsedTime(&mut milliseconds => *mut f32, start => Handle, stop => Handle));
        }
        Ok(f64::from(milliseconds) * 1e3)
    }
}
