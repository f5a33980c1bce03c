use std::sync::Arc;

/// The result of a call to a [`Gpu`](crate::Gpu).
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call to a [`Gpu`](crate::Gpu) failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The driver library could not be loaded, or is too old.
    #[error("no usable NVIDIA driver: {0}")]
    NoDriver(String),
    /// The driver works, but the GPU asked for is absent or too old.
    #[error("no usable GPU: {0}")]
    NoDevice(String),
    /// An allocation did not fit.
    #[error("out of memory: could not allocate {bytes} bytes")]
    OutOfMemory {
        /// The size asked for.
        bytes: u64,
    },
    /// The PTX is malformed, or uses something that this GPU cannot run.
    #[error("the GPU cannot run this kernel: {0}")]
    Compile(String),
    /// A call was refused or failed.
    #[error("{call} failed: {reason}")]
    Call {
        /// The name of the call.
        call: &'static str,
        /// What went wrong.
        reason: String,
    },
    /// A checking GPU found bugs in the work it ran. The payload is that GPU's own report type.
    #[error("{0}")]
    Findings(Arc<dyn std::error::Error + Send + Sync>),
}
