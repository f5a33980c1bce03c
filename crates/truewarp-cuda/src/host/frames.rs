//! The frame that holds one of the calling thread's local variables.

use std::ffi::{c_int, c_void};

use super::pages;
use super::stacks::{_Unwind_Backtrace, _Unwind_GetIPInfo};

/// Further above the top of the stack than this, no frame is looked for.
const MAX_DEPTH: u64 = 64 << 20;
const STOP: c_int = 1;

unsafe extern "C" {
    fn _Unwind_GetCFA(context: *mut c_void) -> u64;
}

#[derive(Clone, Copy)]
pub struct Frame {
    /// Where it keeps its return address, above all its variables.
    pub end: u64,
    return_address: u64,
    /// Within the instruction that its function is calling from.
    pub call: u64,
}

impl Frame {
    pub fn around(address: u64) -> Option<Frame> {
        type FrameSearch = (u64, u64, Option<Frame>);
        extern "C" fn visit(context: *mut c_void, search: *mut c_void) -> c_int {
            // SAFETY: the context is the unwinder's, and the argument is the one below.
            let (top, resumes_at, (address, call, found)) = unsafe {
                (
                    _Unwind_GetCFA(context),
                    _Unwind_GetIPInfo(context, &mut 0),
                    &mut *search.cast::<FrameSearch>(),
                )
            };
            if top <= *address {
                *call = (resumes_at as u64).wrapping_sub(1);
                return 0;
            }
            *found = Some(Frame { end: top - 8, return_address: resumes_at as u64, call: *call });
            STOP
        }
        let mut search: FrameSearch = (address, 0, None);
        if address.wrapping_sub((&raw const search).addr() as u64) < MAX_DEPTH {
            // SAFETY: the callback gets the argument that is passed with it.
            unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
        }
        // A signal's frame, or another machine's, has no return address there.
        search.2.filter(|frame| address < frame.end && !frame.has_returned())
    }

    /// Its canonical frame address, from which the places of its variables are counted.
    pub fn base(&self) -> u64 {
        self.end + 8
    }

    /// The caller's next call overwrites the return address.
    pub fn has_returned(&self) -> bool {
        let mut present = [0; 8];
        // SAFETY: a stack is readable for as long as it is mapped.
        !unsafe { pages::read_if_readable(self.end, &mut present) }
            || u64::from_ne_bytes(present) != self.return_address
    }
}
