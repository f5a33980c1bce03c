//! Stands between the program and the compilers that are libraries, whether it links or opens them.
//!
//! A program that links one finds this library's exports first. One that opens it asks `dlsym` on its handle,
//! which no export can hide, so `dlsym` is wrapped too.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{nvjitlink, nvrtc};
use crate::fatbin::MAX_PTX_BYTES;
use crate::host::{process, stacks};
use crate::protocol::Unchecked;

/// How many compilers a program may open: two of each major version, as wheels and a toolkit bring them.
pub const SLOTS: usize = 8;
static OPENED: [OnceLock<Library>; SLOTS] = [const { OnceLock::new() }; SLOTS];

/// The instances of a wrapper that is generic over the slot of its library.
macro_rules! for_each_slot {
    ($wrapper:ident) => {
        for_each_slot!($wrapper, 0 1 2 3 4 5 6 7)
    };
    ($wrapper:ident, $($slot:literal)*) => {
        [$($wrapper::<$slot> as *const ()),*]
    };
}
pub(super) use for_each_slot;

/// What the program gets in place of a compiler's function.
pub enum Wrapper {
    /// One that makes a handle must be told its library.
    BySlot([*const (); SLOTS]),
    /// The others find it from the handle.
    Any(*const ()),
}

fn wrapper(name: &CStr) -> Option<Wrapper> {
    let name = name.to_str().ok()?;
    nvrtc::wrapper(name).or_else(|| nvjitlink::wrapper(name))
}

/// The loader's handle of a compiler, which is never closed.
#[derive(Clone, Copy, PartialEq)]
pub struct Library(usize);

impl Library {
    fn loaded(path: &str) -> Option<Self> {
        let path = CString::new(path).ok()?;
        // SAFETY: the path is a C string, and no new code is loaded.
        let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then_some(Self(handle as usize))
    }

    /// The library that holds an address, unless that is this one.
    fn at(address: usize) -> Option<Self> {
        let home = |address| stacks::object_of(address).map(|(path, _)| path);
        Self::loaded(
            &home(address).filter(|path| Some(path) != home(wrapper as *const () as usize).as_ref())?,
        )
    }

    /// The libraries whose definition of a function ours hides. `RTLD_NEXT` misses those of a plug-in.
    fn hidden(function: &CStr) -> Vec<Self> {
        unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, paths: *mut c_void) -> c_int {
            // SAFETY: the loader names an object with a C string, and passes on the argument below.
            unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*object).dlpi_name).into()) };
            0
        }
        if let Some(global) = Self::at(Self(libc::RTLD_NEXT as usize).address(function)) {
            return vec![global];
        }
        let mut paths = Vec::<CString>::new();
        // SAFETY: the callback expects this argument.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut paths).cast()) };
        let mut found = BTreeMap::new();
        for object in paths.iter().filter_map(|path| Self::loaded(path.to_str().ok()?)) {
            found.extend(Self::at(object.address(function)).map(|library| (library.0, library)));
            // SAFETY: the handle was opened above, and the program holds the object too.
            unsafe { libc::dlclose(object.0 as *mut c_void) };
        }
        // SAFETY: it only clears the failures of the look-ups above.
        unsafe { libc::dlerror() };
        found.into_values().collect()
    }

    pub fn is_linked(function: &CStr) -> bool {
        !Self::hidden(function).is_empty()
    }

    /// The library that the program is linked to for this function.
    pub fn linked(function: &CStr) -> Self {
        match Self::hidden(function)[..] {
            [library] => library,
            ref all => process::give_up(Unchecked {
                reason: format!(
                    "the program calls `{}` with {} copies of its library loaded",
                    function.to_string_lossy(),
                    all.len()
                ),
                remedy: "load one copy".into(),
            }),
        }
    }

    pub fn in_slot(slot: usize) -> Self {
        *OPENED[slot].get().expect("a slot is filled before its wrapper is given out")
    }

    /// It is 0 if the library has no such function.
    pub fn address(self, function: &CStr) -> usize {
        // SAFETY: the handle is open, and the name is a C string.
        unsafe { real_dlsym()(self.0 as *mut c_void, function.as_ptr()) as usize }
    }

    /// Calls a function whose arguments are all integers or pointers, and returns its status.
    ///
    /// # Safety
    ///
    /// The arguments must keep the function's contract.
    pub unsafe fn call(self, function: &CStr, arguments: &[usize]) -> c_int {
        type CompilerFunction = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> c_int;
        // SAFETY: in the C convention a function ignores the registers of further arguments.
        let found = unsafe { std::mem::transmute::<usize, Option<CompilerFunction>>(self.address(function)) };
        let Some(found) = found else {
            process::give_up(Unchecked {
                reason: format!("the program's compiler has no `{}`", function.to_string_lossy()),
                remedy: "use the one from CUDA 12 or later".into(),
            })
        };
        let [a, b, c, d, e, f] = std::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
        // SAFETY: the caller vouches for the arguments.
        unsafe { found(a, b, c, d, e, f) }
    }

    /// One of a handle's results, through a pair of functions such as `nvrtcGetPTXSize` and `nvrtcGetPTX`.
    ///
    /// # Safety
    ///
    /// The functions must be such a pair, and the handle live.
    pub unsafe fn result(self, [get_size, get]: [&CStr; 2], handle: usize) -> Option<Vec<u8>> {
        let mut size = 0usize;
        // SAFETY: the buffer has the size that the library asks for.
        unsafe {
            let status = self.call(get_size, &[handle, (&raw mut size) as usize]);
            let mut bytes = (status == 0 && (1..=MAX_PTX_BYTES).contains(&size)).then(|| vec![0u8; size])?;
            (self.call(get, &[handle, bytes.as_mut_ptr() as usize]) == 0).then_some(bytes)
        }
    }
}

/// An array of C strings, in which any may be null.
///
/// # Safety
///
/// The address is null, or holds so many pointers.
pub unsafe fn strings(array: usize, count: usize) -> Vec<CString> {
    let array = array as *const *const c_char;
    // SAFETY: the caller vouches for the array.
    let items = (0..if array.is_null() { 0 } else { count }).map(|index| unsafe { *array.add(index) });
    // SAFETY: and for the strings.
    items.map(|it| if it.is_null() { c"" } else { unsafe { CStr::from_ptr(it) } }.into()).collect()
}

type Dlsym = unsafe extern "C" fn(*mut c_void, *const c_char) -> *mut c_void;

/// This takes no lock and allocates nothing, since the wrappers of `malloc` come here first.
fn real_dlsym() -> Dlsym {
    const OLDEST: &CStr = if cfg!(target_arch = "x86_64") { c"GLIBC_2.2.5" } else { c"GLIBC_2.17" };
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    let mut address = ADDRESS.load(Ordering::Relaxed);
    if address == 0 {
        // SAFETY: both are C strings.
        address = unsafe { libc::dlvsym(libc::RTLD_NEXT, c"dlsym".as_ptr(), OLDEST.as_ptr()) } as usize;
        ADDRESS.store(address, Ordering::Relaxed);
    }
    // SAFETY: every glibc has the function in that version.
    unsafe { std::mem::transmute::<usize, Dlsym>(address) }
}

/// `dlsym`, for a name that has a wrapper.
unsafe extern "C" fn find_wrapped(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the arguments are those of `dlsym`.
    let (found, function) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    if found.is_null() {
        return found;
    }
    // Our own export must not pass for a compiler that has yet to be loaded.
    let hidden = || <[Library; 1]>::try_from(Library::hidden(function)).ok().map(|[only]| only);
    let Some(library) = Library::at(found as usize).or_else(hidden) else {
        // SAFETY: as above. This fails, and so sets `dlerror`.
        return unsafe { real_dlsym()(libc::RTLD_NEXT, name) };
    };
    let wrapped = match wrapper(function) {
        Some(Wrapper::Any(address)) => Some(address),
        Some(Wrapper::BySlot(all)) => {
            OPENED.iter().position(|slot| *slot.get_or_init(|| library) == library).map(|slot| all[slot])
        }
        None => None,
    };
    wrapped.map_or(found, |address| address.cast_mut().cast())
}

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
unsafe extern "C" fn choose_dlsym(handle: *mut c_void, name: *const c_char) -> Dlsym {
    // SAFETY: the name is a C string.
    let is_wrapped = handle != libc::RTLD_NEXT && wrapper(unsafe { CStr::from_ptr(name) }).is_some();
    if is_wrapped { find_wrapped } else { real_dlsym() }
}

/// It jumps, since the real one searches the scope of the object that it returns to.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    std::arch::naked_asm!(
        "push rdi",
        "push rsi",
        "sub rsp, 8",
        "call {choose}",
        "add rsp, 8",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        choose = sym choose_dlsym,
    )
}
