//! The last error, and the words for each code.

use std::ffi::CStr;

use super::prelude::*;
use crate::runtime::{Runtime, call};

fn last_error(runtime: &mut Runtime, clears: bool) -> Status {
    runtime.thread().failures.read_last(clears).unwrap_or(Status::Success)
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> i32 {
    crate::entry::read_error(|runtime| last_error(runtime, true))
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> i32 {
    crate::entry::read_error(|runtime| last_error(runtime, false))
}

/// A program that asks for the words has seen the code.
fn words(code: i32, api: Api) -> Option<(&'static CStr, &'static CStr)> {
    if let Some(status) = Status::from_code(code).filter(|&it| it != Status::Success) {
        call::between_calls(|runtime| runtime.thread().failures.read_code(status));
    }
    crate::status::words(code, api)
}

fn runtime_words(code: i32) -> [*const c_char; 2] {
    let unknown = c"unrecognized error code";
    let (name, description) = words(code, Api::Runtime).unwrap_or((unknown, unknown));
    [name.as_ptr(), description.as_ptr()]
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: i32) -> *const c_char {
    runtime_words(code)[0]
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: i32) -> *const c_char {
    runtime_words(code)[1]
}

/// These need no GPU, so they work in a callback and after a fork.
fn driver_words(code: i32, text: Out<*const c_char>, wants_name: bool) -> i32 {
    let words = words(code, Api::Driver);
    let chosen = words.map(|(name, description)| if wants_name { name } else { description }.as_ptr());
    let is_set = text.set(chosen.unwrap_or_default()).is_ok();
    (if is_set && chosen.is_some() { Status::Success } else { Status::InvalidValue }) as i32
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorName(code: i32, name: Out<*const c_char>) -> i32 {
    driver_words(code, name, true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGetErrorString(code: i32, description: Out<*const c_char>) -> i32 {
    driver_words(code, description, false)
}

pub(super) const EXPORTS: &[(&str, *const ())] =
    &[("cuGetErrorName", cuGetErrorName as *const ()), ("cuGetErrorString", cuGetErrorString as *const ())];
