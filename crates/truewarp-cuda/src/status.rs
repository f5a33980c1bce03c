//! Error codes. The runtime and the driver give the same numbers to nearly all that they share.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Which of the two interfaces a function belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    Runtime,
    Driver,
}

impl Api {
    /// The one that an exported function belongs to.
    pub fn of(export: &str) -> Api {
        if export.trim_start_matches('_').starts_with("cuda") { Api::Runtime } else { Api::Driver }
    }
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
        words(self as i32, api)
    }
}

/// The name and description of any of CUDA's codes. Each line of the file has a code and those two, as a card's
/// libraries give them.
pub fn words(code: i32, api: Api) -> Option<(&'static CStr, &'static CStr)> {
    static WORDS: LazyLock<FxHashMap<(i32, Api), [CString; 2]>> = LazyLock::new(|| {
        let entry = |line: &str| {
            let (code, rest) = line.split_once(' ')?;
            let (name, description) = rest.split_once(' ')?;
            let api = if name.starts_with("cuda") { Api::Runtime } else { Api::Driver };
            Some(((code.parse().ok()?, api), [CString::new(name).ok()?, CString::new(description).ok()?]))
        };
        include_str!("errors.txt").lines().filter_map(entry).collect()
    });
    WORDS.get(&(code, api)).map(|[name, description]| (&**name, &**description))
}

/// Fails with an invalid value unless the condition holds.
pub fn require(condition: bool, otherwise: &str) -> Result {
    if condition { Ok(()) } else { Err(Status::InvalidValue.because(otherwise)) }
}

macro_rules! statuses {
    ($($variant:ident = $code:literal;)*) => {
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
        }
    };
}

statuses! {
    Success = 0;
    InvalidValue = 1;
    OutOfMemory = 2;
    NotInitialized = 3;
    Unloading = 4;
    InvalidConfiguration = 9;
    InvalidPitch = 12;
    InvalidSymbol = 13;
    InvalidDevicePointer = 17;
    InvalidChannels = 20;
    InvalidDirection = 21;
    InvalidFilter = 26;
    InvalidNormalization = 27;
    InsufficientDriver = 35;
    MissingConfiguration = 52;
    InvalidFunction = 98;
    NoDevice = 100;
    InvalidDevice = 101;
    InvalidImage = 200;
    InvalidContext = 201;
    NoImage = 209;
    UnsupportedLimit = 215;
    PeerAccessUnsupported = 217;
    InvalidPtx = 218;
    UnsupportedPtxVersion = 222;
    FileNotFound = 301;
    InvalidHandle = 400;
    IllegalState = 401;
    LossyQuery = 402;
    NotFound = 500;
    NotReady = 600;
    IllegalAddress = 700;
    OutOfResources = 701;
    LaunchTimeout = 702;
    PeerAccessEnabled = 704;
    PeerAccessNotEnabled = 705;
    ContextIsDestroyed = 709;
    Assert = 710;
    AlreadyRegistered = 712;
    NotRegistered = 713;
    MisalignedAddress = 716;
    LaunchFailure = 719;
    CooperativeTooLarge = 720;
    NotPermitted = 800;
    NotSupported = 801;
    CaptureUnsupported = 900;
    CaptureInvalidated = 901;
    CaptureMerge = 902;
    CaptureUnmatched = 903;
    CaptureUnjoined = 904;
    CaptureIsolation = 905;
    CaptureImplicit = 906;
    CapturedEvent = 907;
    CaptureWrongThread = 908;
    UpdateFailure = 910;
    InvalidClusterSize = 912;
    Unknown = 999;
}
