//! How many registers a kernel's machine code has, which limits its blocks. Only `ptxas` knows, so the
//! command is asked, once for each kernel whose answer could matter.

use std::fs;
use std::sync::Once;
use std::time::Duration;

use truewarp_vgpu::modules::KernelInfo;

use crate::compilers::images;
use crate::protocol::{self, Event, PtxasQuery};
use crate::runtime::devices::card;
use crate::status::{Result, Status};

/// A multiprocessor has four register files of this size, and a warp lives in one.
const FILE_REGISTERS: u32 = 16_384;
const MAX_REGISTERS: u32 = 255;
/// With so many, a block may still have 1,024 threads. No kernel needs more registers than it has operations.
const HARMLESS: usize = 64;

/// What each thread of a kernel has.
#[derive(Clone, Copy)]
pub struct Registers(pub u32);

impl Registers {
    /// What is assumed where `ptxas` is not asked. So many limit nothing.
    const ASSUMED: Registers = Registers(32);

    /// How many threads of such warps a multiprocessor holds. Registers are handed out in eights.
    pub fn max_threads(self) -> u32 {
        4 * 32 * (FILE_REGISTERS / (32 * self.0.max(1).next_multiple_of(8)))
    }
}

/// The compiler keeps a kernel within its launch bounds.
fn may_matter(info: &KernelInfo) -> bool {
    !info.has_launch_bounds && info.operations > HARMLESS
}

pub(super) fn has_ptxas() -> bool {
    protocol::settings().is_some_and(|settings| settings.has_ptxas)
}

fn ask(texts: &[String], kernel: &str) -> Option<Registers> {
    let definition = format!(".entry {kernel}");
    let text = texts.iter().find(|text| text.contains(&definition))?;
    let mut options = vec![format!("--gpu-name=sm_{}", architecture(text))];
    options.extend(images::ptxas_options(text)?.split_whitespace().map(String::from));
    options.extend((texts.len() > 1).then(|| "--compile-only".into()));
    ask_ptxas(text, Some(kernel), options)?.parse().ok().map(Registers)
}

/// Whether `ptxas` takes a text, or its first complaint. There is no verdict without one that can read it.
pub(super) fn verify(text: &str) -> Option<std::result::Result<(), String>> {
    // For a virtual architecture it makes no code, and so is quick.
    let options = vec![format!("--gpu-name=compute_{}", architecture(text)), "--compile-only".into()];
    match has_ptxas().then(|| ask_ptxas(text, None, options))?? {
        answer if answer.is_empty() => None,
        answer if answer == PtxasQuery::VALID => Some(Ok(())),
        complaint => Some(Err(complaint)),
    }
}

/// The answers lie beside the events, where later processes and schedules find them.
fn ask_ptxas(text: &str, kernel: Option<&str>, options: Vec<String>) -> Option<String> {
    let events = &protocol::settings()?.events;
    let answer = events.with_file_name(format!("ptxas.{:x}", protocol::hash((text, kernel))));
    if !answer.exists() {
        let ptx = answer.with_added_extension(format!("{}.ptx", std::process::id()));
        fs::write(&ptx, text).ok()?;
        let (kernel, answer) = (kernel.map(String::from), answer.clone());
        protocol::send(Event::AskPtxas(PtxasQuery { ptx, kernel, options, answer }));
    }
    while !answer.exists() && protocol::is_heard() {
        std::thread::sleep(Duration::from_millis(2));
    }
    fs::read_to_string(answer).ok()
}

/// The card's, with the suffix of code that is for one architecture or family alone.
fn architecture(text: &str) -> String {
    let target = text.split_once(".target sm_").map_or("", |(_, rest)| rest);
    let suffix = target.chars().find(|it| !it.is_ascii_digit()).filter(char::is_ascii_lowercase);
    format!("{}{}", card::compute_capability(), String::from_iter(suffix))
}

/// Asks `ptxas` about a kernel if the answer could matter. Only then are its module's `texts` read.
pub(super) fn count(info: &KernelInfo, texts: impl FnOnce() -> Result<Vec<String>>) -> Result<Registers> {
    let texts = if may_matter(info) && has_ptxas() { texts()? } else { Vec::new() };
    Ok(ask(&texts, &info.name).unwrap_or(Registers::ASSUMED))
}

/// Fails if a block of this many threads needs more registers than a multiprocessor has.
pub fn check_block(info: &KernelInfo, threads: u32, registers: impl FnOnce() -> Result<Registers>) -> Result {
    if threads <= Registers(MAX_REGISTERS).max_threads() {
        return Ok(());
    }
    static IS_SAID: Once = Once::new();
    if may_matter(info) && protocol::settings().is_some_and(|it| !it.has_ptxas && !it.skips_registers) {
        IS_SAID.call_once(|| protocol::send(Event::RegistersUnknown(info.name.to_string())));
    }
    let registers = registers()?;
    match registers.max_threads() {
        most if threads <= most => Ok(()),
        most => Err(Status::OutOfResources.because(format_args!(
            "each thread needs {} registers, so a block can have {most} threads and not {threads}; \
                 `__launch_bounds__({threads})` makes it fit",
            registers.0
        ))),
    }
}
