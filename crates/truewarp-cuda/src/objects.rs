//! Finds the fat binaries in what `nvcc -dc` compiles: an object for the host, or a static library of them.

use crate::fatbin::{self, FatbinError, field};

pub const ARCHIVE_MAGIC: &[u8] = b"!<arch>\n";
pub const ELF_MAGIC: &[u8] = b"\x7fELF";

const MEMBER_HEADER_BYTES: usize = 60;
/// The only member of `libcudadevrt.a`.
const DEVICE_RUNTIME_NAME: &[u8] = b"cuda_device_runtime.o/";
const MACHINE_X86_64: u64 = 62;
const SECTION_HEADER_BYTES: usize = 64;
const DEVICE_CODE_SECTION: &[u8] = b"__nv_relfatbin\0";

/// The name and contents of each member, unless the archive is malformed.
fn members(archive: &[u8]) -> Option<Vec<(&[u8], &[u8])>> {
    let (mut rest, mut members) = (archive.strip_prefix(ARCHIVE_MAGIC)?, Vec::new());
    while !rest.is_empty() {
        let (header, after) = rest.split_at_checked(MEMBER_HEADER_BYTES)?;
        let size: usize = str::from_utf8(&header[48..58]).ok()?.trim_end().parse().ok()?;
        members.push((header[..16].trim_ascii_end(), after.get(..size)?));
        rest = after.get(size.next_multiple_of(2)..).unwrap_or_default();
    }
    Some(members)
}

fn is_host_object(image: &[u8]) -> bool {
    image.starts_with(ELF_MAGIC) && field::<2>(image, 18) == Ok(MACHINE_X86_64)
}

/// It is empty if the object has no such code, and absent if the object is malformed.
fn device_code(object: &[u8]) -> Option<&[u8]> {
    let table = object.get(field::<8>(object, 40).ok()? as usize..)?;
    let headers = table.as_chunks::<SECTION_HEADER_BYTES>().0.get(..field::<2>(object, 60).ok()? as usize)?;
    let contents = |header: &[u8]| {
        object.get(field::<8>(header, 24).ok()? as usize..)?.get(..field::<8>(header, 32).ok()? as usize)
    };
    let names = contents(headers.get(field::<2>(object, 62).ok()? as usize)?)?;
    for header in headers {
        if names.get(field::<4>(header, 0).ok()? as usize..)?.starts_with(DEVICE_CODE_SECTION) {
            return contents(header);
        }
    }
    Some(&[])
}

/// Whether [`fatbins`] is the way to read this image.
pub fn is_for_host(image: &[u8]) -> bool {
    image.starts_with(ARCHIVE_MAGIC) || is_host_object(image)
}

/// NVIDIA's device runtime gives none, since the virtual GPU has its own. It is told by its name alone.
pub fn fatbins(image: &[u8]) -> Result<Vec<&[u8]>, FatbinError> {
    let malformed = || FatbinError::Malformed("the object or library that holds it cannot be read");
    let objects = match is_host_object(image) {
        true => vec![(&[][..], image)],
        false => members(image).ok_or_else(malformed)?,
    };
    let has_device_runtime =
        objects.iter().any(|&(name, names)| name == b"//" && names.starts_with(DEVICE_RUNTIME_NAME));
    let mut fatbins = Vec::new();
    for (name, object) in objects {
        match name {
            // The index of symbols, and the long names.
            b"/" | b"/SYM64/" | b"//" => continue,
            // The member that has the first of those names.
            b"/0" if has_device_runtime => continue,
            _ if !is_host_object(object) => return Err(FatbinError::NoPtx),
            _ => {}
        }
        // Objects that were merged into one keep a fat binary each.
        let mut rest = device_code(object).ok_or_else(malformed)?;
        while !rest.is_empty() {
            let size = fatbin::size(rest)?.max(fatbin::HEADER_BYTES);
            fatbins.push(rest.split_off(..size).ok_or_else(malformed)?);
        }
    }
    Ok(fatbins)
}
