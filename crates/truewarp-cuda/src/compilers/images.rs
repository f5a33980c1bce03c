//! The forms in which a program hands over device code.

use super::{cubins, lines, triton};
use crate::fatbin::{self, FatbinError, MAX_PTX_BYTES};
use crate::handles::Object;
use crate::host::pages::{self, PAGE_BYTES};
use crate::objects::{self, ARCHIVE_MAGIC, ELF_MAGIC};
use crate::pointers::In;
use crate::status::{Result, Status, require};

const WRAPPER_MAGIC: u32 = 0x4662_43b1;
/// The wrapper of separately compiled code also lists the fat binary of each part, and only those keep PTX.
const WRAPPER_LINKED: u32 = 2;
const MAX_FATBIN_BYTES: usize = 1 << 31;
const MAX_PARTS: usize = 1 << 16;
/// What linking gives is text: this before each part.
const PART_MARK: &str = "\n// truewarp: next linked part\n";

/// Stands for options that are not known.
const UNKNOWN_OPTIONS: &str = "?";

/// `__fatBinC_Wrapper_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct FatbinWrapper {
    magic: u32,
    version: u32,
    fatbin: u64,
    parts: In<u64>,
}

/// Why an image gave no PTX.
pub enum Problem {
    /// It is nothing that a GPU would take either.
    NotAnImage,
    Fatbin(FatbinError),
}

impl From<FatbinError> for Problem {
    fn from(error: FatbinError) -> Self {
        Problem::Fatbin(error)
    }
}

type Texts = std::result::Result<Vec<String>, Problem>;

/// Copies bytes of an image, unless its headers have led outside the program's memory.
fn fetch(address: u64, bytes: usize) -> Option<Vec<u8>> {
    (bytes <= MAX_FATBIN_BYTES && pages::is_mapped(address, bytes as u64)).then_some(())?;
    let mut copy = vec![0; bytes];
    // SAFETY: the program offered these bytes as an image, which NVIDIA's driver would read too.
    unsafe { pages::read_if_readable(address, &mut copy) }.then_some(copy)
}

fn fatbin_at(address: u64, card: u32) -> std::result::Result<String, FatbinError> {
    let cut_short = || FatbinError::Malformed("it is cut short");
    let size = fatbin::size(&fetch(address, fatbin::HEADER_BYTES).ok_or_else(cut_short)?)?;
    fatbin::ptx(&fetch(address, size).ok_or_else(cut_short)?, card)
}

fn unwrap(wrapper: FatbinWrapper, card: u32) -> Texts {
    if wrapper.version != WRAPPER_LINKED {
        return Ok(vec![fatbin_at(wrapper.fatbin, card)?]);
    }
    let parts =
        (0..MAX_PARTS).map_while(|index| wrapper.parts.item(index).get().ok().filter(|&part| part != 0));
    let (mut texts, mut lack) = (Vec::new(), None);
    for part in parts {
        match fatbin_at(part, card) {
            Ok(text) => texts.push(text),
            // NVIDIA's device runtime is always such a part. A kernel that needs one says so.
            Err(error @ (FatbinError::NoPtx | FatbinError::OtherArchitecture(_))) => {
                _ = lack.get_or_insert(error)
            }
            Err(error) => return Err(error.into()),
        }
    }
    if texts.is_empty() { Err(lack.unwrap_or(FatbinError::NoPtx).into()) } else { Ok(texts) }
}

fn behind_cubin(first_bytes: impl Fn(usize) -> Option<Vec<u8>>) -> Texts {
    let text = cubins::ptx_of(first_bytes).ok_or(FatbinError::NoPtx)?;
    Ok(parts(&text).map(with_unknown_options).collect())
}

/// One text for several modules that are linked.
pub fn joined(texts: &[String]) -> String {
    texts.iter().flat_map(|text| [PART_MARK, text]).collect()
}

fn parts(text: &str) -> impl Iterator<Item = String> {
    text.split(PART_MARK).filter(|part| !part.is_empty()).map(lines::mend).map(triton::add_warp_barriers)
}

/// For PTX whose machine code is made in a way that `ptxas` may not repeat.
pub fn with_unknown_options(text: String) -> String {
    text + fatbin::OPTIONS_MARK + UNKNOWN_OPTIONS
}

/// What makes `ptxas` compile a text as the card's driver would, if that is known.
pub fn ptxas_options(text: &str) -> Option<&str> {
    Some(text.rsplit_once(fatbin::OPTIONS_MARK).map_or("", |it| it.1)).filter(|&it| it != UNKNOWN_OPTIONS)
}

/// The PTX of an image whose size only its contents tell.
pub fn texts_at(image: In<u8>, card: u32) -> Texts {
    let address = image.address() as u64;
    let magic = fetch(address, 4).ok_or(Problem::NotAnImage)?;
    if magic == WRAPPER_MAGIC.to_le_bytes() {
        return unwrap(image.cast().get().map_err(|_| Problem::NotAnImage)?, card);
    }
    if magic == fatbin::MAGIC.to_le_bytes() {
        return Ok(vec![fatbin_at(address, card)?]);
    }
    if magic == ELF_MAGIC {
        return behind_cubin(|bytes| fetch(address, bytes));
    }
    let mut bytes = Vec::new();
    while bytes.len() <= MAX_PTX_BYTES {
        let next = address + bytes.len() as u64;
        let Some(page) = fetch(next, (PAGE_BYTES - next % PAGE_BYTES) as usize) else { break };
        bytes.extend_from_slice(&page);
        if page.contains(&0) {
            break;
        }
    }
    texts(bytes, card)
}

/// The PTX of a fat binary, of PTX itself, of a cubin that was compiled here, or of what was linked here.
pub fn texts(image: Vec<u8>, card: u32) -> Texts {
    if image.starts_with(&fatbin::MAGIC.to_le_bytes()) {
        return Ok(vec![fatbin::ptx(&image, card)?]);
    }
    if image.starts_with(ELF_MAGIC) {
        return behind_cubin(|bytes| Some(image.get(..bytes)?.into()));
    }
    if image.starts_with(ARCHIVE_MAGIC) {
        return Err(FatbinError::NoPtx.into());
    }
    let text = fatbin::text(image);
    match text.contains(".version") {
        true => Ok(parts(&text).collect()),
        false => Err(Problem::NotAnImage),
    }
}

/// What an image adds to a link. A static library adds all its members, needed or not.
pub fn texts_to_link(image: Vec<u8>, card: u32) -> Texts {
    if !objects::is_for_host(&image) {
        return texts(image, card);
    }
    objects::fatbins(&image)?.into_iter().map(|part| Ok(fatbin::ptx(part, card)?)).collect()
}

pub fn bytes(image: In<u8>, size: usize) -> Result<Vec<u8>> {
    let copy = fetch(image.address() as u64, size);
    copy.ok_or_else(|| Status::InvalidValue.because("the image runs outside the host's memory"))
}

pub fn file(path: &str) -> Result<Vec<u8>> {
    let not_found = |error| Status::FileNotFound.because(format_args!("{path}: {error}"));
    let details = std::fs::metadata(path).map_err(not_found)?;
    require(
        details.is_file() && details.len() <= MAX_FATBIN_BYTES as u64,
        "the path is no file of at most 2 GiB",
    )?;
    std::fs::read(path).map_err(not_found)
}

/// A link in progress.
#[derive(Default)]
pub struct Link {
    pub texts: Vec<String>,
    /// Each image that was handed to the program.
    results: Vec<String>,
}

impl Object for Link {
    const NOUN: &str = "link";
}

impl Link {
    /// An image of the parts so far, which lasts as long as the link.
    pub fn complete(&mut self) -> &str {
        let parts = self.texts.iter().map(|text| with_unknown_options(format!("{PART_MARK}{text}")));
        self.results.push_mut(parts.chain(["\0".into()]).collect())
    }
}
