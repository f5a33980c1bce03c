//! The Python frames of the calling thread, if the program is CPython 3.9 to 3.14.
//!
//! Callers have usually released the GIL, and taking it here could deadlock with their own locks, run a
//! finaliser inside the runtime, or end the thread at shutdown. So, as `faulthandler` does, this reads the
//! frames without it: they cannot change while their thread is in native code. CPython has no stable API
//! for that, so the offsets come from each version's headers. Any other version gives no frames.

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;
use std::sync::OnceLock;

use super::{pages, stacks};
use crate::protocol::Frame;

/// Frameworks put many frames between the user's line and CUDA.
const MAX_FRAMES: usize = 256;
/// `ob_type` in any object.
const TYPE: usize = 8;
/// The low bits of a reference, in which Python 3.14 keeps flags.
const TAG: usize = 3;

/// Byte offsets in CPython's structs.
struct Layout {
    /// The pointers that lead from `PyThreadState` to the innermost frame.
    innermost: &'static [usize],
    /// In a frame.
    caller: usize,
    code: usize,
    position: Position,
    /// `co_filename` in a code object. `co_name` follows it.
    file: usize,
}

/// How a frame says which instruction is running.
enum Position {
    /// An `int` at this offset, in units of so many bytes.
    Index { at: usize, unit: c_int },
    /// A pointer at this offset, into the bytecode that starts at `bytecode` in the code object.
    Pointer { at: usize, bytecode: usize },
}

impl Layout {
    fn of(version: &str) -> Option<Layout> {
        let pointer = |bytecode| Position::Pointer { at: 56, bytecode };
        let (innermost, caller, code, position, file): (&[_], _, _, _, _) =
            match version.strip_prefix("3.")?.split('.').next()? {
                _ if version.contains("free-threading") => return None,
                "9" => (&[24], 24, 32, Position::Index { at: 104, unit: 1 }, 104),
                "10" => (&[24], 24, 32, Position::Index { at: 96, unit: 2 }, 104),
                "11" => (&[56, 8], 48, 32, pointer(184), 112),
                "12" => (&[56, 0], 8, 0, pointer(192), 112),
                "13" => (&[72], 8, 0, pointer(200), 112),
                "14" => (&[72], 8, 0, pointer(208), 112),
                _ => return None,
            };
        Some(Layout { innermost, caller, code, position, file })
    }
}

/// The functions here only read, so they need no GIL.
struct Interpreter {
    layout: Layout,
    addresses: Range<u64>,
    code_type: usize,
    is_initialised: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> usize,
    line_at: unsafe extern "C" fn(usize, c_int) -> c_int,
    text_length: unsafe extern "C" fn(usize) -> isize,
    character: unsafe extern "C" fn(usize, isize) -> u32,
}

static INTERPRETER: OnceLock<Interpreter> = OnceLock::new();

/// `dlsym` takes the loader's lock, which must not be waited for inside the runtime.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn at_start() {
        if let Some(found) = Interpreter::find() {
            INTERPRETER.get_or_init(|| found);
        }
        // SAFETY: it only clears the failure of a look-up.
        unsafe { libc::dlerror() };
    }
    at_start
};

/// # Safety
///
/// `T` is a pointer of the symbol's type, or `usize`.
unsafe fn symbol<T>(name: &CStr) -> Option<T> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Shutdown frees a daemon thread's frames under it, so a pointer may lead nowhere.
fn word(base: usize, offset: usize) -> Option<usize> {
    let mut bytes = [0; size_of::<usize>()];
    // SAFETY: CPython's memory is readable for as long as it is mapped.
    let is_read = unsafe { pages::read_if_readable(base.wrapping_add(offset) as u64, &mut bytes) };
    is_read.then(|| usize::from_ne_bytes(bytes))
}

impl Interpreter {
    fn find() -> Option<Interpreter> {
        // SAFETY: the types are those of CPython's headers, and the version may be asked for at any time.
        unsafe {
            let version = symbol::<unsafe extern "C" fn() -> *const c_char>(c"Py_GetVersion")?;
            Some(Interpreter {
                layout: Layout::of(CStr::from_ptr(version()).to_str().ok()?)?,
                addresses: stacks::object_at(version as usize)?.addresses,
                code_type: symbol(c"PyCode_Type")?,
                is_initialised: symbol(c"Py_IsInitialized")?,
                thread_state: symbol(c"PyGILState_GetThisThreadState")?,
                line_at: symbol(c"PyCode_Addr2Line")?,
                text_length: symbol(c"PyUnicode_GetLength")?,
                character: symbol(c"PyUnicode_ReadChar")?,
            })
        }
    }

    fn is_running(&self) -> bool {
        // SAFETY: it may be called at any time.
        unsafe { (self.is_initialised)() != 0 }
    }

    /// Each frame's code object, and the offset of its instruction.
    fn calls(&self) -> Option<Vec<(usize, c_int)>> {
        let Layout { innermost, caller, code, position, .. } = &self.layout;
        // SAFETY: it reads a thread-local, which is null in a thread that Python does not know.
        let state = self.is_running().then(|| unsafe { (self.thread_state)() }).filter(|&it| it != 0)?;
        let mut frame = innermost.iter().try_fold(state, |at, &offset| word(at, offset))?;
        let mut calls = Vec::new();
        for _ in 0..MAX_FRAMES {
            if frame == 0 {
                break;
            }
            let code = word(frame, *code)? & !TAG;
            // The frame that marks a call from C has no code.
            if word(code, TYPE) == Some(self.code_type) {
                calls.push(match *position {
                    Position::Index { at, unit } => (code, (word(frame, at)? as c_int).wrapping_mul(unit)),
                    Position::Pointer { at, bytecode } => {
                        (code, word(frame, at)?.wrapping_sub(code + bytecode) as c_int)
                    }
                });
            }
            frame = word(frame, *caller)?;
        }
        // Shutdown says that it has begun before it frees anything.
        self.is_running().then_some(calls)
    }

    /// # Safety
    ///
    /// `code` is a live code object.
    unsafe fn frame(&self, code: usize, offset: c_int) -> Option<Frame> {
        // SAFETY: a code object never changes, and holds two strings here.
        let (line, file, function) = unsafe {
            let [file, function] = *((code + self.layout.file) as *const [usize; 2]);
            ((self.line_at)(code, offset), self.text(file), self.text(function))
        };
        let line = u32::try_from(line).ok().filter(|&line| line > 0 && file != "<shim>")?;
        Some(Frame { file, line, column: 0, function: Some(function) })
    }

    /// # Safety
    ///
    /// `string` is a live `str`.
    unsafe fn text(&self, string: usize) -> String {
        // SAFETY: the indices are within its length, so neither call raises.
        let characters = unsafe { (0..(self.text_length)(string)).map(|at| (self.character)(string, at)) };
        characters.map(|it| char::from_u32(it).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

/// Innermost first.
pub fn frames() -> Vec<Frame> {
    let Some(python) = INTERPRETER.get() else { return Vec::new() };
    let calls = python.calls().unwrap_or_default();
    // SAFETY: a running frame owns its code, and shutdown does not release the references of such a frame.
    calls.into_iter().filter_map(|(code, offset)| unsafe { python.frame(code, offset) }).collect()
}

/// Whether an address lies in the interpreter's own executable or library.
pub fn owns(address: usize) -> bool {
    INTERPRETER.get().is_some_and(|python| python.addresses.contains(&(address as u64)))
}
