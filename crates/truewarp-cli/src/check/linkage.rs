//! Tells from a program's file whether preloading can reach it.

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSymbol, ReadCache};

/// Whether the program holds device code but registers it with a runtime of its own. Children and
/// libraries that do so are noticed when that runtime calls the driver.
pub fn has_static_runtime(program: &Path) -> bool {
    let Some(file) = which::which(program).ok().and_then(|path| File::open(path).ok()) else { return false };
    object::File::parse(&ReadCache::new(file)).is_ok_and(|elf| {
        let mut imports = elf.dynamic_symbols().filter(|symbol| symbol.is_undefined());
        elf.section_by_name(".nvFatBinSegment").is_some()
            && !imports.any(|symbol| symbol.name() == Ok("__cudaRegisterFatBinary"))
    })
}
