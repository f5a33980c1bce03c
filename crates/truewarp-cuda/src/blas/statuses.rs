//! cuBLAS's statuses, and what a failed call comes to.
//!
//! As with the driver, a refused request is a note. A refused product or copy leaves a wrong result, so it is an error
//! until the program asks for the name or the text of its status.

use std::ffi::{CStr, c_char};

use truewarp_diagnostics::{FailedCall, HostDefect, Role, is_product};

use super::prelude::*;
use crate::protocol::{self, Event};
use crate::runtime::call;
use crate::runtime::reports::findings::finding;
use crate::status::{Api, Error};

pub const NOT_INITIALIZED: i32 = 1;

const STATUSES: [(i32, &CStr, &CStr); 10] = [
    (0, c"CUBLAS_STATUS_SUCCESS", c"success"),
    (NOT_INITIALIZED, c"CUBLAS_STATUS_NOT_INITIALIZED", c"the library was not initialized"),
    (3, c"CUBLAS_STATUS_ALLOC_FAILED", c"an allocation failed"),
    (7, c"CUBLAS_STATUS_INVALID_VALUE", c"an argument has an invalid value"),
    (8, c"CUBLAS_STATUS_ARCH_MISMATCH", c"the device lacks a feature"),
    (11, c"CUBLAS_STATUS_MAPPING_ERROR", c"an access to the device's memory failed"),
    (13, c"CUBLAS_STATUS_EXECUTION_FAILED", c"the work could not be launched"),
    (14, c"CUBLAS_STATUS_INTERNAL_ERROR", c"an internal operation failed"),
    (15, c"CUBLAS_STATUS_NOT_SUPPORTED", c"the request is not supported"),
    (16, c"CUBLAS_STATUS_LICENSE_ERROR", c"a licence is missing"),
];

/// Failed work, each as its call, its status and the id of its finding.
#[derive(Default)]
pub struct Unread(Vec<(u32, i32, u64)>);

fn code_of(status: Status) -> i32 {
    match status {
        Status::NotInitialized => NOT_INITIALIZED,
        Status::OutOfMemory => 3,
        Status::InvalidValue | Status::InvalidPitch => 7,
        Status::NotSupported => 15,
        _ => 13,
    }
}

fn words(code: i32) -> [&'static CStr; 2] {
    STATUSES.iter().find(|it| it.0 == code).map_or([c"<unknown>"; 2], |&(_, name, text)| [name, text])
}

/// Runs an exported function. Its failure does not become the runtime's last error.
pub fn enter(name: &'static str, body: &dyn Fn(&mut Call) -> Result) -> i32 {
    let mut code = NOT_INITIALIZED;
    crate::entry::enter(name, |call| {
        call.api = Api::Runtime;
        code = body(call).map_or_else(|error| fail(call, error), |()| 0);
        Ok(())
    });
    code
}

fn fail(call: &mut Call, Error { status, cause }: Error) -> i32 {
    let (code, by) = (code_of(status), call.origin());
    let Some(cause) = cause else { return code };
    let is_copy = ["cublasSet", "cublasGet"].iter().filter_map(|verb| by.name.strip_prefix(verb));
    let is_ignored = is_product(by.name)
        || is_copy.into_iter().any(|what| what.starts_with("Vector") || what.starts_with("Matrix"));
    let [error, description] = words(code).map(|text| text.to_string_lossy().into_owned());
    let failed = FailedCall { function: by.name.into(), error, code, description };
    let found = finding(
        HostDefect::Failure { function: by.name.into(), call: failed, is_ignored },
        Role::Failure(cause),
        by.call,
    );
    let Unread(unread) = &mut Blas::of(call).unread;
    if !is_ignored {
        protocol::report(found);
    } else if !unread.iter().any(|it| (it.0, it.1) == (by.call, code)) {
        let id = Handle::fresh().0 as u64;
        unread.push((by.call, code, id));
        protocol::send(Event::Pending { id, finding: Box::new(found) });
    }
    code
}

fn read(code: i32) -> [*const c_char; 2] {
    call::between_calls(|runtime| {
        let read = Blas::of(runtime).unread.0.extract_if(.., |it| it.1 == code);
        read.for_each(|(_, _, id)| protocol::send(Event::FailureRead { id, reader: None }));
    });
    words(code).map(CStr::as_ptr)
}

macro_rules! texts {
    ($($name:ident $index:literal),*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(code: i32) -> *const c_char {
            read(code)[$index]
        }
    )*};
}

texts!(cublasGetStatusName 0, cublasLtGetStatusName 0, cublasGetStatusString 1, cublasLtGetStatusString 1);
