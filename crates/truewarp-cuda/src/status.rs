//! Error codes. The runtime and the driver give the same numbers to nearly all that they share.

use std::ffi::CStr;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Which of the two interfaces a function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Runtime,
    Driver,
}

/// Why a call failed.
#[derive(Debug)]
pub struct Error {
    pub status: Status,
    /// For the finding. A failure has none if it is no fault, or has a finding of its own.
    pub cause: Option<String>,
}

impl Status {
    pub fn because(self, cause: impl ToString) -> Error {
        Error { status: self, cause: Some(cause.to_string()) }
    }

    pub fn quietly(self) -> Error {
        Error { status: self, cause: None }
    }

    /// The code that this interface gives.
    pub fn in_terms_of(self, api: Api) -> Status {
        match (api, self) {
            (
                Api::Driver,
                Status::InvalidConfiguration
                | Status::InvalidPitch
                | Status::InvalidDirection
                | Status::InvalidChannels,
            ) => Status::InvalidValue,
            (Api::Driver, Status::InvalidFunction) => Status::InvalidHandle,
            _ => self,
        }
    }

    /// Its name and description, if this interface has the code.
    pub fn words(self, api: Api) -> Option<(&'static CStr, &'static CStr)> {
        let (runtime, driver, description) = self.texts();
        let name = if api == Api::Runtime { runtime } else { driver };
        (!name.is_empty()).then_some((name, description))
    }
}

/// Fails with an invalid value unless the condition holds.
pub fn require(condition: bool, otherwise: &str) -> Result {
    if condition { Ok(()) } else { Err(Status::InvalidValue.because(otherwise)) }
}

macro_rules! statuses {
    ($($variant:ident = $code:literal, $runtime:literal, $driver:literal, $description:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Status {
            $($variant = $code,)*
        }

        impl Status {
            pub fn from_code(code: i32) -> Option<Status> {
                match code {
                    $($code => Some(Status::$variant),)*
                    _ => None,
                }
            }

            fn texts(self) -> (&'static CStr, &'static CStr, &'static CStr) {
                match self {
                    $(Status::$variant => ($runtime, $driver, $description),)*
                }
            }
        }
    };
}

statuses! {
    Success = 0, c"cudaSuccess", c"CUDA_SUCCESS", c"no error";
    InvalidValue = 1, c"cudaErrorInvalidValue", c"CUDA_ERROR_INVALID_VALUE", c"invalid argument";
    OutOfMemory = 2, c"cudaErrorMemoryAllocation", c"CUDA_ERROR_OUT_OF_MEMORY", c"out of memory";
    NotInitialized = 3, c"cudaErrorInitializationError", c"CUDA_ERROR_NOT_INITIALIZED", c"initialization error";
    Unloading = 4, c"cudaErrorCudartUnloading", c"CUDA_ERROR_DEINITIALIZED", c"driver shutting down";
    InvalidConfiguration = 9, c"cudaErrorInvalidConfiguration", c"", c"invalid configuration argument";
    InvalidPitch = 12, c"cudaErrorInvalidPitchValue", c"", c"invalid pitch argument";
    InvalidSymbol = 13, c"cudaErrorInvalidSymbol", c"", c"invalid device symbol";
    InvalidDevicePointer = 17, c"cudaErrorInvalidDevicePointer", c"", c"invalid device pointer";
    InvalidChannels = 20, c"cudaErrorInvalidChannelDescriptor", c"", c"invalid channel descriptor";
    InvalidDirection = 21, c"cudaErrorInvalidMemcpyDirection", c"", c"invalid copy direction for memcpy";
    InvalidFilter = 26, c"cudaErrorInvalidFilterSetting", c"", c"the texels cannot be filtered";
    InvalidNormalization = 27, c"cudaErrorInvalidNormSetting", c"", c"the texels cannot be normalised";
    InsufficientDriver = 35, c"cudaErrorInsufficientDriver", c"", c"the driver is too old for the runtime";
    MissingConfiguration = 52, c"cudaErrorMissingConfiguration", c"", c"the launch was not configured";
    InvalidFunction = 98, c"cudaErrorInvalidDeviceFunction", c"", c"invalid device function";
    NoDevice = 100, c"cudaErrorNoDevice", c"CUDA_ERROR_NO_DEVICE", c"no CUDA-capable device is detected";
    InvalidDevice = 101, c"cudaErrorInvalidDevice", c"CUDA_ERROR_INVALID_DEVICE", c"invalid device ordinal";
    InvalidImage = 200, c"cudaErrorInvalidKernelImage", c"CUDA_ERROR_INVALID_IMAGE", c"device kernel image is invalid";
    InvalidContext = 201, c"cudaErrorDeviceUninitialized", c"CUDA_ERROR_INVALID_CONTEXT", c"invalid device context";
    NoImage = 209, c"cudaErrorNoKernelImageForDevice", c"CUDA_ERROR_NO_BINARY_FOR_GPU", c"no kernel image suits the device";
    UnsupportedLimit = 215, c"cudaErrorUnsupportedLimit", c"CUDA_ERROR_UNSUPPORTED_LIMIT", c"the limit is not supported";
    InvalidPtx = 218, c"cudaErrorInvalidPtx", c"CUDA_ERROR_INVALID_PTX", c"the PTX could not be compiled";
    FileNotFound = 301, c"cudaErrorFileNotFound", c"CUDA_ERROR_FILE_NOT_FOUND", c"file not found";
    InvalidHandle = 400, c"cudaErrorInvalidResourceHandle", c"CUDA_ERROR_INVALID_HANDLE", c"invalid resource handle";
    IllegalState = 401, c"cudaErrorIllegalState", c"CUDA_ERROR_ILLEGAL_STATE", c"not allowed in the present state";
    NotFound = 500, c"cudaErrorSymbolNotFound", c"CUDA_ERROR_NOT_FOUND", c"named symbol not found";
    NotReady = 600, c"cudaErrorNotReady", c"CUDA_ERROR_NOT_READY", c"device not ready";
    IllegalAddress = 700, c"cudaErrorIllegalAddress", c"CUDA_ERROR_ILLEGAL_ADDRESS", c"illegal memory access";
    OutOfResources = 701, c"cudaErrorLaunchOutOfResources", c"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES", c"the launch needs too many resources";
    LaunchTimeout = 702, c"cudaErrorLaunchTimeout", c"CUDA_ERROR_LAUNCH_TIMEOUT", c"the launch could not end";
    PeerAccessEnabled = 704, c"cudaErrorPeerAccessAlreadyEnabled", c"CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED", c"peer access is already enabled";
    ContextIsDestroyed = 709, c"cudaErrorContextIsDestroyed", c"CUDA_ERROR_CONTEXT_IS_DESTROYED", c"context is destroyed";
    Assert = 710, c"cudaErrorAssert", c"CUDA_ERROR_ASSERT", c"device-side assert triggered";
    AlreadyRegistered = 712, c"cudaErrorHostMemoryAlreadyRegistered", c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", c"the memory is already registered";
    NotRegistered = 713, c"cudaErrorHostMemoryNotRegistered", c"CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", c"the memory is not registered";
    MisalignedAddress = 716, c"cudaErrorMisalignedAddress", c"CUDA_ERROR_MISALIGNED_ADDRESS", c"misaligned address";
    LaunchFailure = 719, c"cudaErrorLaunchFailure", c"CUDA_ERROR_LAUNCH_FAILED", c"unspecified launch failure";
    CooperativeTooLarge = 720, c"cudaErrorCooperativeLaunchTooLarge", c"CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE", c"too many blocks in cooperative launch";
    NotPermitted = 800, c"cudaErrorNotPermitted", c"CUDA_ERROR_NOT_PERMITTED", c"operation not permitted";
    NotSupported = 801, c"cudaErrorNotSupported", c"CUDA_ERROR_NOT_SUPPORTED", c"operation not supported";
    CaptureUnsupported = 900, c"cudaErrorStreamCaptureUnsupported", c"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", c"not allowed during a capture";
    CaptureInvalidated = 901, c"cudaErrorStreamCaptureInvalidated", c"CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", c"an earlier error spoiled the capture";
    CaptureMerge = 902, c"cudaErrorStreamCaptureMerge", c"CUDA_ERROR_STREAM_CAPTURE_MERGE", c"two captures would merge";
    CaptureUnmatched = 903, c"cudaErrorStreamCaptureUnmatched", c"CUDA_ERROR_STREAM_CAPTURE_UNMATCHED", c"the capture began on another stream";
    CaptureUnjoined = 904, c"cudaErrorStreamCaptureUnjoined", c"CUDA_ERROR_STREAM_CAPTURE_UNJOINED", c"the capture has unjoined work";
    CaptureIsolation = 905, c"cudaErrorStreamCaptureIsolation", c"CUDA_ERROR_STREAM_CAPTURE_ISOLATION", c"a capture would depend on work outside it";
    CaptureImplicit = 906, c"cudaErrorStreamCaptureImplicit", c"CUDA_ERROR_STREAM_CAPTURE_IMPLICIT", c"the legacy stream would depend on a capture";
    CapturedEvent = 907, c"cudaErrorCapturedEvent", c"CUDA_ERROR_CAPTURED_EVENT", c"the event was recorded in a capture";
    CaptureWrongThread = 908, c"cudaErrorStreamCaptureWrongThread", c"CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD", c"the capture began on another thread";
    UpdateFailure = 910, c"cudaErrorGraphExecUpdateFailure", c"CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE", c"the graph differs too much for an update";
    Unknown = 999, c"cudaErrorUnknown", c"CUDA_ERROR_UNKNOWN", c"unknown error";
}
