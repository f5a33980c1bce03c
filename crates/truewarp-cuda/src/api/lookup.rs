//! Finding the driver's functions by name and version.

use super::prelude::*;
use crate::host::{process, stacks};
use crate::protocol::Unchecked;
use crate::runtime::devices::card;

const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;
const FOUND: i32 = 0;
const NOT_FOUND: i32 = 1;

/// Each line is an export whose name has a suffix, and the version from which its bare name means it.
const VERSIONS: &str = include_str!("versions.txt");

fn find(name: &str, version: i32, is_per_thread: bool) -> Option<*const ()> {
    let is_bare = !name.starts_with("cuda") && !name.contains('_');
    let revisions = VERSIONS.lines().filter_map(|line| line.split_once(' '));
    let mut usable = revisions.filter(|(export, since)| {
        export.rsplit_once("_v").is_some_and(|(bare, _)| bare == name)
            && since.parse().is_ok_and(|it: i32| it <= version)
    });
    let name = usable.next_back().map_or(name, |(export, _)| export);
    let with = |suffix| super::exports().find(|(export, _)| export.strip_prefix(name) == Some(suffix));
    let own_stream = is_per_thread.then(|| with("_ptsz").or_else(|| with("_ptds"))).flatten();
    own_stream.or_else(|| with("")).filter(|_| is_bare).map(|&(_, address)| address)
}

/// NVIDIA's shared libraries that compile and link device code, and run none.
fn is_compiler(object: &str) -> bool {
    let name = object.rsplit('/').next().unwrap_or_default();
    ["libnvrtc", "libnvJitLink", "libnvvm"].iter().any(|compiler| name.starts_with(compiler))
}

exports!(
    /// An unknown name gives null and no error, since clients ask for all that they know.
    #[export(
        cuGetProcAddress_v2,
        cuGetProcAddress_v2_ptsz,
        cudaGetDriverEntryPointByVersion,
        cudaGetDriverEntryPointByVersion_ptsz
    )]
    fn address(
        call: &mut Call,
        name: In<c_char>,
        address: Out<*const ()>,
        version: i32,
        flags: u64,
        result: Out<i32>,
    ) -> Result {
        require(flags <= PER_THREAD_STREAM, "a flag is unknown")?;
        require(version / 1000 <= card::VERSION / 1000, "the version is later than the driver's")?;
        let is_per_thread = flags == PER_THREAD_STREAM || flags != LEGACY_STREAM && call.is_per_thread();
        let found = find(&name.text()?, version, is_per_thread);
        address.set(found.unwrap_or_default())?;
        result.set_if_wanted(if found.is_some() { FOUND } else { NOT_FOUND })
    }

    #[export(cuGetProcAddress)]
    fn address_11(
        call: &mut Call,
        name: In<c_char>,
        found: Out<*const ()>,
        version: i32,
        flags: u64,
    ) -> Result {
        address(call, name, found, version, flags, Out::NULL)?;
        if found.get()?.is_null() { Err(Status::NotFound.quietly()) } else { Ok(()) }
    }

    #[export(cudaGetDriverEntryPoint, cudaGetDriverEntryPoint_ptsz)]
    fn entry_point(
        call: &mut Call,
        name: In<c_char>,
        found: Out<*const ()>,
        flags: u64,
        result: Out<i32>,
    ) -> Result {
        address(call, name, found, card::VERSION, flags, result)
    }

    #[export(cudaGetDriverEntryPoint_cuda12, cudaGetDriverEntryPoint_ptsz_cuda12)]
    fn entry_point_12(
        call: &mut Call,
        name: In<c_char>,
        found: Out<*const ()>,
        flags: u64,
        result: Out<i32>,
    ) -> Result {
        address(call, name, found, card::VERSION_12, flags, result)
    }

    /// Only NVIDIA's own code asks for the private tables, and keeps their ids among its data.
    /// Its compilers do without them. Any other caller is a runtime, whose work would go unchecked.
    #[export(cuGetExportTable, cudaGetExportTable)]
    fn private_table(_: &mut Call, table: Out<usize>, id: usize) -> Result {
        let object = stacks::object_of(id).map_or("the program".into(), |(object, _)| object);
        if is_compiler(&object) {
            table.set_if_wanted(0)?;
            return Err(Status::NotFound.quietly());
        }
        process::give_up(Unchecked::static_runtime(&object))
    }
);
