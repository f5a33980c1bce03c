//! Keeps the PTX behind each cubin that the program takes from NVRTC, to run in its place.
//!
//! A cubin is only compared, never decoded.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_int, c_void};

use parking_lot::Mutex;

use super::{process, stacks};
use crate::fatbin::{self, MAX_PTX_BYTES};
use crate::protocol::Gap;

type GetSize = unsafe extern "C" fn(program: usize, size: &mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(program: usize, bytes: *mut u8) -> c_int;

const GET_CUBIN: &CStr = c"nvrtcGetCUBIN";
const FIRST_LOOK_BYTES: usize = 64;

static PTX_BY_CUBIN: Mutex<BTreeMap<Vec<u8>, String>> = Mutex::new(BTreeMap::new());

/// The PTX of the cubin at hand. `starts_with` says whether that begins with the given bytes.
pub fn ptx_of(starts_with: impl Fn(&[u8]) -> bool) -> Option<String> {
    // A program may have thousands, and a short look rules out most of them.
    let is_at_hand =
        |cubin: &[u8]| starts_with(cubin.get(..FIRST_LOOK_BYTES).unwrap_or(cubin)) && starts_with(cubin);
    PTX_BY_CUBIN.lock().iter().rfind(|(cubin, _)| is_at_hand(cubin)).map(|(_, ptx)| ptx.clone())
}

/// A library that the program has loaded.
struct Library(*mut c_void);

impl Library {
    fn loaded(path: &CStr) -> Option<Self> {
        // SAFETY: the path is a C string, and no new code is loaded.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then(|| Self(handle))
    }

    fn symbol(&self, name: &CStr) -> *mut c_void {
        // SAFETY: the handle is open, and the name is a C string.
        unsafe { libc::dlsym(self.0, name.as_ptr()) }
    }

    /// The size of one of a program's results, from a function such as `nvrtcGetPTXSize`.
    unsafe fn size(&self, function: &CStr, program: usize) -> Option<usize> {
        let mut size = 0;
        // SAFETY: the caller names a function of this type, and gives a live program.
        let status = unsafe {
            std::mem::transmute::<*mut c_void, Option<GetSize>>(self.symbol(function))?(program, &mut size)
        };
        (status == 0 && size > 0).then_some(size)
    }

    /// Calls a function such as `nvrtcGetPTX`.
    unsafe fn copy(&self, function: &CStr, program: usize, bytes: *mut u8) -> Option<c_int> {
        // SAFETY: the caller names a function of this type, and gives room for its result.
        unsafe {
            Some(std::mem::transmute::<*mut c_void, Option<GetBytes>>(self.symbol(function))?(program, bytes))
        }
    }

    /// `cubin` holds what NVRTC has just given for `program`.
    unsafe fn remember(&self, program: usize, cubin: *const u8) -> Option<()> {
        // SAFETY: the names are NVRTC's, and each buffer has the size that NVRTC gives for it.
        let (cubin, ptx) = unsafe {
            let cubin = std::slice::from_raw_parts(cubin, self.size(c"nvrtcGetCUBINSize", program)?);
            let mut ptx = vec![0; self.size(c"nvrtcGetPTXSize", program).filter(|&it| it <= MAX_PTX_BYTES)?];
            self.copy(c"nvrtcGetPTX", program, ptx.as_mut_ptr()).filter(|&status| status == 0)?;
            (cubin, ptx)
        };
        PTX_BY_CUBIN.lock().insert(cubin.to_vec(), fatbin::text(ptx));
        Some(())
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the handle is open, and the program holds the library too.
        unsafe { libc::dlclose(self.0) };
    }
}

/// The library whose definition ours hides. `RTLD_NEXT` would miss one that came with a plug-in.
fn nvrtc() -> Library {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
        // SAFETY: the loader names an object with a C string, and passes on the argument below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*object).dlpi_name).into()) };
        0
    }
    let mut paths = Vec::<CString>::new();
    // SAFETY: the callback expects this argument.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
    let home = |address: usize| stacks::object_of(address).map(|(path, _)| path);
    let own = home(nvrtc as *const () as usize);
    let mut definitions: BTreeMap<_, _> = (paths.iter().filter_map(|path| Library::loaded(path)))
        .filter_map(|library| Some((home(library.symbol(GET_CUBIN) as usize)?, library)))
        .filter(|(path, _)| Some(path) != own.as_ref())
        .collect();
    // SAFETY: it only clears the failures of the look-ups above.
    unsafe { libc::dlerror() };
    match (definitions.len(), definitions.pop_first()) {
        (1, Some((_, library))) => library,
        (count, _) => process::give_up(Gap {
            reason: format!("the program calls `nvrtcGetCUBIN` with {count} copies of NVRTC loaded"),
            remedy: "load one NVRTC, or ask it for PTX with `nvrtcGetPTX`".into(),
        }),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetCUBIN(program: usize, cubin: *mut u8) -> c_int {
    let nvrtc = nvrtc();
    // SAFETY: the arguments are the caller's, who keeps NVRTC's contract.
    let status = unsafe { nvrtc.copy(GET_CUBIN, program, cubin) }.expect("it was found by this name");
    if status == 0 && !cubin.is_null() {
        // SAFETY: NVRTC has just filled the buffer.
        unsafe { nvrtc.remember(program, cubin) };
    }
    status
}
