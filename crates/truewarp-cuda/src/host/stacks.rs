//! The host's call stacks, kept once each. The command turns them into lines.

use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::python;
use crate::protocol::{Frame, HostFrame, Stack};

/// Counting the library's own.
const MAX_FRAMES: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub u32);

#[derive(Default)]
struct Stacks {
    /// By return addresses, and indices in `lines`.
    known: FxHashMap<(Vec<usize>, Vec<usize>), StackId>,
    /// Each frame is an index in `objects` and an offset. An object may be unloaded before it is named.
    frames: Vec<Vec<(usize, u64)>>,
    objects: Vec<String>,
    /// The Python frames of each stack, as indices in `lines`.
    python_frames: Vec<Vec<usize>>,
    lines: Vec<Frame>,
    known_lines: FxHashMap<Frame, usize>,
}

static STACKS: LazyLock<Mutex<Stacks>> = LazyLock::new(Mutex::default);

unsafe extern "C" {
    pub(super) fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        argument: *mut c_void,
    ) -> c_int;
    pub(super) fn _Unwind_GetIPInfo(context: *mut c_void, is_interrupted: &mut c_int) -> usize;
}

/// The calling thread's stack; in a signal handler, from the instruction that faulted.
pub fn capture() -> StackId {
    extern "C" fn visit(context: *mut c_void, frames: *mut c_void) -> c_int {
        // SAFETY: it is the argument below.
        let frames = unsafe { &mut *frames.cast::<Vec<usize>>() };
        let mut is_interrupted = 0;
        // SAFETY: the context is the unwinder's.
        let address = unsafe { _Unwind_GetIPInfo(context, &mut is_interrupted) };
        if is_interrupted != 0 {
            frames.clear();
        }
        frames.push(address + is_interrupted as usize);
        (frames.len() == MAX_FRAMES).into()
    }
    let mut addresses = Vec::<usize>::with_capacity(MAX_FRAMES);
    // SAFETY: the callback gets the argument that is passed with it. glibc's own `backtrace` would
    // take the loader's lock, which a library that is registering its kernels holds.
    unsafe { _Unwind_Backtrace(visit, (&raw mut addresses).cast()) };
    let python = python::frames();
    if !python.is_empty() {
        // The interpreter reaches one line by different native routes as it optimises the bytecode.
        addresses.truncate(addresses.iter().take_while(|&&address| !python::owns(address)).count());
    }
    let Stacks { known, frames, objects, python_frames, lines, known_lines } = &mut *STACKS.lock();
    let line = |frame| {
        *known_lines.entry(frame).or_insert_with_key(|frame| {
            lines.push(frame.clone());
            lines.len() - 1
        })
    };
    *known.entry((addresses, python.into_iter().map(line).collect())).or_insert_with_key(
        |(addresses, python)| {
            python_frames.push(python.clone());
            let mut frame = |(object, offset)| {
                let index = objects.iter().position(|known| *known == object).unwrap_or(objects.len());
                objects.extend((index == objects.len()).then_some(object));
                (index, offset)
            };
            frames.push(addresses.iter().filter_map(|&address| object_of(address).map(&mut frame)).collect());
            StackId(frames.len() as u32 - 1)
        },
    )
}

/// After an object is unloaded, another may get its addresses.
pub fn forget_addresses() {
    STACKS.lock().known.clear();
    super::variables::forget_objects();
}

impl StackId {
    pub fn stack(self) -> Stack {
        let stacks = STACKS.lock();
        let frame =
            |&(object, offset): &(usize, u64)| HostFrame { object: stacks.objects[object].clone(), offset };
        let native = stacks.frames[self.0 as usize].iter().map(frame).collect();
        match &stacks.python_frames[self.0 as usize][..] {
            [] => Stack::Host(native),
            lines => {
                Stack::Python { native, frames: lines.iter().map(|&at| stacks.lines[at].clone()).collect() }
            }
        }
    }
}

/// An executable or library in memory.
pub struct LoadedObject {
    /// Empty for the executable.
    pub name: String,
    pub bias: u64,
    /// From its first segment to its last.
    pub addresses: Range<u64>,
}

pub fn object_at(address: usize) -> Option<LoadedObject> {
    type ObjectSearch = (u64, Option<LoadedObject>);
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and passes on the argument below.
        let (object, (address, found)) = unsafe { (&*object, &mut *search.cast::<ObjectSearch>()) };
        // SAFETY: the loader gives the headers with their number.
        let headers = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let bias = object.dlpi_addr;
        let segments = headers.iter().filter(|it| it.p_type == libc::PT_LOAD);
        let segments =
            segments.map(|it| bias.wrapping_add(it.p_vaddr)..bias.wrapping_add(it.p_vaddr + it.p_memsz));
        if segments.clone().any(|segment| segment.contains(address)) {
            // SAFETY: the name is a C string.
            let name = unsafe { CStr::from_ptr(object.dlpi_name) }.to_string_lossy().into_owned();
            let addresses = segments.reduce(|first, next| first.start..next.end);
            *found = addresses.map(|addresses| LoadedObject { name, bias, addresses });
        }
        found.is_some().into()
    }
    let mut search: ObjectSearch = (address as u64, None);
    // SAFETY: the callback expects this argument.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

/// The path of the executable or library that holds this address, and the address less its load bias.
pub fn object_of(address: usize) -> Option<(String, u64)> {
    static EXECUTABLE: LazyLock<std::path::PathBuf> =
        LazyLock::new(|| std::env::current_exe().unwrap_or_default());
    let LoadedObject { name, bias, .. } = object_at(address)?;
    let path = if name.is_empty() { EXECUTABLE.clone() } else { std::path::absolute(name).ok()? };
    Some((path.to_string_lossy().into_owned(), (address as u64).wrapping_sub(bias)))
}
