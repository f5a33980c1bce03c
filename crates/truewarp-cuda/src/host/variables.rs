//! The extents of the program's global and local variables, from the files that it was loaded from.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;

use memmap2::Mmap;
use object::{Object as _, ObjectSection, ObjectSymbol, SymbolKind};
use parking_lot::Mutex;

use super::frames::Frame;
use super::locals::Functions;
use super::{pages, stacks};

/// The sections that compilers put variables in. A program may treat a section of its own as one array.
const DATA_SECTIONS: [&str; 7] = [".bss", ".data", ".rodata", ".data.rel.ro", ".lbss", ".ldata", ".lrodata"];
/// The start of a file, which has its segments' sizes and its build's id.
const HEADER_BYTES: usize = 1024;

/// By the address of each object. `None` if its file cannot be read.
static IMAGES: Mutex<BTreeMap<u64, Option<Image>>> = Mutex::new(BTreeMap::new());

pub struct Variable {
    pub name: String,
    pub addresses: Range<u64>,
}

struct Image {
    file: Mmap,
    /// These two are read when they are first needed. The ranges are sorted, and do not overlap.
    globals: Option<Vec<(Range<u64>, object::SymbolIndex)>>,
    functions: Option<Functions>,
}

impl Image {
    fn open(object: &stacks::LoadedObject) -> Option<Image> {
        let path = if object.name.is_empty() { "/proc/self/exe" } else { &object.name };
        // SAFETY: the loader has mapped the same file, so a change to it would already break the program.
        let file = unsafe { Mmap::map(&File::open(path).ok()?) }.ok()?;
        // A library may have been rebuilt since it was loaded.
        let mut loaded = [0; HEADER_BYTES];
        // SAFETY: an object's first segment is readable.
        let is_read = unsafe { pages::read_if_readable(object.addresses.start, &mut loaded) };
        let is_same = object.name.is_empty() || is_read && file.starts_with(&loaded);
        is_same.then_some(Image { file, globals: None, functions: None })
    }
}

/// Gives `find` the file of the object that holds this address, and its load bias.
fn with_image<T>(address: u64, find: impl FnOnce(&mut Image, u64) -> Option<T>) -> Option<T> {
    let object = stacks::object_at(address as usize)?;
    let mut images = IMAGES.lock();
    find(images.entry(object.addresses.start).or_insert_with(|| Image::open(&object)).as_mut()?, object.bias)
}

/// After an object is unloaded, another may get its addresses.
pub fn forget_objects() {
    IMAGES.lock().clear();
}

fn read_globals(elf: &object::File<'_>) -> Vec<(Range<u64>, object::SymbolIndex)> {
    let sections: Vec<_> =
        DATA_SECTIONS.iter().filter_map(|name| Some(elf.section_by_name(name)?.index())).collect();
    let symbols = if elf.symbol_table().is_some() { elf.symbols() } else { elf.dynamic_symbols() };
    let mut globals: Vec<_> = symbols
        .filter(|it| {
            it.kind() == SymbolKind::Data && it.section_index().is_some_and(|it| sections.contains(&it))
        })
        .map(|it| (it.address()..it.address().saturating_add(it.size()), it.index()))
        .filter(|(addresses, _)| !addresses.is_empty())
        .collect();
    globals.sort_unstable_by_key(|(addresses, _)| (addresses.start, u64::MAX - addresses.end));
    // An alias may name a part of another variable.
    globals.dedup_by(|(next, _), (kept, _)| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    globals
}

/// The global or static variable that these bytes start in, if they leave it.
pub fn overrun_global(address: u64, bytes: u64) -> Option<Variable> {
    with_image(address, |Image { file, globals, .. }, bias| {
        let (elf, offset) = (|| object::File::parse(&file[..]).ok(), address.wrapping_sub(bias));
        let globals = globals.get_or_insert_with(|| elf().as_ref().map_or(Vec::new(), read_globals));
        let (found, index) = globals.get(globals.partition_point(|(it, _)| it.end <= offset))?;
        (found.start <= offset && bytes > found.end - offset).then_some(())?;
        let elf = elf()?;
        let mut symbols = if elf.symbol_table().is_some() { elf.symbols() } else { elf.dynamic_symbols() };
        let name = symbols.find(|it| it.index() == *index)?.name().ok()?;
        let readable = cpp_demangle::Symbol::new(name).ok().and_then(|it| it.demangle().ok());
        let addresses = found.start.wrapping_add(bias)..found.end.wrapping_add(bias);
        Some(Variable { name: readable.unwrap_or_else(|| name.into()), addresses })
    })
}

/// The variable of a frame that these bytes start in, if they are sure to leave it.
pub fn overrun_local(frame: &Frame, address: u64, bytes: u64) -> Option<Variable> {
    with_image(frame.call, |Image { file, functions, .. }, bias| {
        let locals = functions.get_or_insert_default().locals_at(file, frame.call.wrapping_sub(bias))?;
        let found = locals.overrun(address.wrapping_sub(frame.base()) as i64, bytes)?;
        let at = |offset| frame.base().wrapping_add_signed(offset);
        Some(Variable { name: found.name.clone(), addresses: at(found.bytes.start)..at(found.bytes.end) })
    })
}
