//! Two shared libraries in one process each hold a copy of Truewarp, and kernels of the same name.

use std::env;
use std::path::PathBuf;

use libloading::{Library, library_filename};
use truewarp::{Device, Result};

use crate::support::{many_tiles, random};

on_every_device!(each_gets_its_own_sum);

type Sum = unsafe extern "C" fn(device: u8, items: *const u32, len: usize) -> u64;

/// Looks in `TRUEWARP_TEST_LIBRARIES`, beside this binary, and where Cargo puts examples.
fn find(name: &str) -> PathBuf {
    let binary = env::current_exe().expect("the test binary has a path");
    let named = env::var_os("TRUEWARP_TEST_LIBRARIES").map(PathBuf::from);
    let folders = named.into_iter().chain([binary.with_file_name(""), binary.with_file_name("../examples")]);
    let found = folders.map(|folder| folder.join(library_filename(name))).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("build the library first: cargo build -p truewarp --example {name}"))
}

fn load(name: &str) -> Sum {
    // SAFETY: the library is one of `plugins/`, which export this signature. It is never unloaded, as
    // its threads run on.
    unsafe {
        let library = Box::leak(Box::new(Library::new(find(name)).expect("the library loads")));
        *library.get::<Sum>(b"sum").expect("the library exports `sum`")
    }
}

fn each_gets_its_own_sum(device: &Device) -> Result<()> {
    let (squares, triples) = (load("sum_of_squares"), load("sum_of_triples"));
    for _ in 0..2 {
        let items = random::<u32>(many_tiles(device));
        let expected =
            |term: fn(u64) -> u64| items.iter().map(|&item| term(item.into())).fold(0, u64::wrapping_add);
        // SAFETY: the pointer and the length are those of `items`.
        let call = |sum: Sum| unsafe { sum(device.kind() as u8, items.as_ptr(), items.len()) };
        assert_eq!(call(squares), expected(|item| item * item));
        assert_eq!(call(triples), expected(|item| 3 * item));
    }
    Ok(())
}
