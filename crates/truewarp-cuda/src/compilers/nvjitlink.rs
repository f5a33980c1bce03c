//! nvJitLink: the PTX behind a linked cubin.
//!
//! That is the PTX of its inputs. Those for link-time optimisation have none, so they are linked a second time,
//! with `-ptx`. The wrappers have nvJitLink's contracts, which make their calls of it sound.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int};

use parking_lot::Mutex;

use super::cubins;
use super::images;
use super::libraries::{Library, Wrapper, for_each_slot, strings};
use crate::fatbin;

const CREATE: &str = "Create";
const INPUT_LTO_IR: u32 = 3;

struct JitLink {
    library: Library,
    options: Vec<CString>,
    /// Each with its `nvJitLinkInputType`.
    inputs: Vec<(u32, Vec<u8>)>,
}

static LINKS: Mutex<BTreeMap<usize, JitLink>> = Mutex::new(BTreeMap::new());

/// The header calls each function by a name with its version, such as `__nvJitLinkCreate_13_0`.
pub fn wrapper(name: &str) -> Option<Wrapper> {
    Some(Wrapper::Any(match name.trim_start_matches('_').strip_prefix("nvJitLink")?.split('_').next()? {
        CREATE => return Some(Wrapper::BySlot(for_each_slot!(create_in))),
        "AddData" => add_data as _,
        "AddFile" => add_file as _,
        "GetLinkedCubin" => get_cubin as _,
        "Destroy" => destroy as _,
        _ => return None,
    }))
}

/// Before CUDA 12.3 the functions had only names with a version.
fn names(function: &str) -> [CString; 2] {
    [format!("nvJitLink{function}"), format!("__nvJitLink{function}_12_0")]
        .map(|name| CString::new(name).expect("it has no NUL"))
}

fn name_in(library: Library, function: &str) -> CString {
    let [plain, old] = names(function);
    if library.address(&plain) != 0 { plain } else { old }
}

fn linked() -> Library {
    let [plain, old] = names(CREATE);
    Library::linked(if Library::is_linked(&old) { &old } else { &plain })
}

fn library_of(link: usize) -> Library {
    let known = LINKS.lock().get(&link).map(|it| it.library);
    known.unwrap_or_else(linked)
}

unsafe fn call(library: Library, function: &str, arguments: &[usize]) -> c_int {
    // SAFETY: the caller vouches for the arguments.
    unsafe { library.call(&name_in(library, function), arguments) }
}

unsafe fn result(library: Library, what: &str, link: usize) -> Option<Vec<u8>> {
    let [get_size, get] = ["Size", ""].map(|suffix| name_in(library, &format!("GetLinked{what}{suffix}")));
    // SAFETY: they are such a pair, and the caller gives a live link.
    unsafe { library.result([&get_size, &get], link) }
}

impl JitLink {
    /// Links some of the inputs again, as far as PTX.
    fn optimise(&self, inputs: &[&(u32, Vec<u8>)]) -> Option<String> {
        let given = self.options.iter().map(|option| &**option);
        let has_lines = given.clone().any(|option| [c"-g", c"-lineinfo"].contains(&option));
        let more = [c"-ptx"].into_iter().chain((!has_lines).then_some(c"-lineinfo"));
        let options = Vec::from_iter(given.chain(more).map(CStr::as_ptr));
        let (library, mut link) = (self.library, 0usize);
        // SAFETY: the link is made and destroyed here, and its options and inputs outlive it.
        unsafe {
            call(library, CREATE, &[(&raw mut link) as usize, options.len(), options.as_ptr() as usize]);
            let add = |(kind, bytes): &&(u32, Vec<u8>)| {
                let name = c"input".as_ptr() as usize;
                call(library, "AddData", &[link, *kind as usize, bytes.as_ptr() as usize, bytes.len(), name])
            };
            let is_linked = inputs.iter().all(|it| add(it) == 0) && call(library, "Complete", &[link]) == 0;
            let ptx = is_linked.then(|| result(library, "Ptx", link)).flatten();
            call(library, "Destroy", &[(&raw mut link) as usize]);
            ptx.map(fatbin::text)
        }
    }

    /// Gives nothing unless every input has PTX or can be turned into it.
    fn texts(&self) -> Option<Vec<String>> {
        let (mut texts, mut rest) = (Vec::new(), Vec::new());
        for input @ (kind, bytes) in &self.inputs {
            let read = || images::texts_to_link(bytes.clone(), crate::protocol::compute_capability()).ok();
            match (*kind != INPUT_LTO_IR).then(read).flatten() {
                Some(found) => texts.extend(found),
                None => rest.push(input),
            }
        }
        if !rest.is_empty() {
            texts.push(self.optimise(&rest)?);
        }
        if texts.iter().any(|text| text.contains("cudaCGSynchronize")) {
            texts.push(include_str!("grid_groups.ptx").into());
        }
        Some(texts)
    }
}

unsafe fn create(library: Library, link: *mut usize, count: u32, options: usize) -> c_int {
    // SAFETY: see the module's comment.
    unsafe {
        let status = call(library, CREATE, &[link as usize, count as usize, options]);
        // A failure leaves a handle too, for its log.
        if let Some(&handle) = link.as_ref() {
            let options = strings(options, if status == 0 { count as usize } else { 0 });
            LINKS.lock().insert(handle, JitLink { library, options, inputs: Vec::new() });
        }
        status
    }
}

unsafe extern "C" fn create_in<const SLOT: usize>(link: *mut usize, count: u32, options: usize) -> c_int {
    // SAFETY: see the module's comment.
    unsafe { create(Library::in_slot(SLOT), link, count, options) }
}

unsafe extern "C" fn create_linked(link: *mut usize, count: u32, options: usize) -> c_int {
    // SAFETY: see the module's comment.
    unsafe { create(linked(), link, count, options) }
}

fn add_input(link: usize, kind: u32, bytes: Vec<u8>) {
    LINKS.lock().entry(link).and_modify(|link| link.inputs.push((kind, bytes)));
}

unsafe extern "C" fn add_data(link: usize, kind: u32, data: *const u8, size: usize, name: usize) -> c_int {
    // SAFETY: see the module's comment. The data is read only once nvJitLink has accepted it.
    unsafe {
        let status = call(library_of(link), "AddData", &[link, kind as usize, data as usize, size, name]);
        if status == 0 && !data.is_null() {
            add_input(link, kind, std::slice::from_raw_parts(data, size).into());
        }
        status
    }
}

unsafe extern "C" fn add_file(link: usize, kind: u32, path: *const c_char) -> c_int {
    // SAFETY: see the module's comment. The path is read only once nvJitLink has accepted it.
    unsafe {
        let status = call(library_of(link), "AddFile", &[link, kind as usize, path as usize]);
        if status == 0 {
            add_input(
                link,
                kind,
                std::fs::read(&*CStr::from_ptr(path).to_string_lossy()).unwrap_or_default(),
            );
        }
        status
    }
}

unsafe extern "C" fn get_cubin(link: usize, cubin: usize) -> c_int {
    let library = library_of(link);
    // SAFETY: see the module's comment.
    let status = unsafe { call(library, "GetLinkedCubin", &[link, cubin]) };
    if status == 0
        && let Some(texts) = LINKS.lock().get(&link).and_then(JitLink::texts)
        // SAFETY: the link is complete.
        && let Some(cubin) = unsafe { result(library, "Cubin", link) }
    {
        cubins::remember(&cubin, &images::joined(&texts));
    }
    status
}

unsafe extern "C" fn destroy(link: *mut usize) -> c_int {
    // SAFETY: see the module's comment.
    unsafe {
        let handle = link.as_ref().copied().unwrap_or(0);
        let library = library_of(handle);
        LINKS.lock().remove(&handle);
        call(library, "Destroy", &[link as usize])
    }
}

/// Exports the wrappers under each prefix and suffix.
macro_rules! export_as {
    ($($prefix:literal $suffix:literal),*) => {$(
        export_as!($prefix "Create" $suffix => create_linked(link: *mut usize, count: u32, options: usize));
        export_as!($prefix "AddData" $suffix =>
            add_data(link: usize, kind: u32, data: *const u8, size: usize, name: usize));
        export_as!($prefix "AddFile" $suffix => add_file(link: usize, kind: u32, path: *const c_char));
        export_as!($prefix "GetLinkedCubin" $suffix => get_cubin(link: usize, cubin: usize));
        export_as!($prefix "Destroy" $suffix => destroy(link: *mut usize));
    )*};
    ($prefix:literal $name:literal $suffix:literal => $wrapper:ident($($argument:ident: $type:ty),*)) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, "nvJitLink", $name, $suffix))]
            unsafe extern "C" fn export($($argument: $type),*) -> c_int {
                // SAFETY: see the module's comment.
                unsafe { $wrapper($($argument),*) }
            }
        };
    };
}

export_as!(
    "" "", "__" "_12_0", "__" "_12_1", "__" "_12_2", "__" "_12_3", "__" "_12_4", "__" "_12_5", "__" "_12_6",
    "__" "_12_8", "__" "_12_9", "__" "_13_0", "__" "_13_1", "__" "_13_2", "__" "_13_3", "__" "_13_4",
    "__" "_13_5", "__" "_13_6", "__" "_13_7", "__" "_13_8", "__" "_13_9"
);
