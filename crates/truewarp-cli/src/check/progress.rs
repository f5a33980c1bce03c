//! The line that says how far a long kernel is. A terminal redraws it, and a log keeps each one.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use crate::report::{names, printable};

const ERASE: &str = "\r\x1b[K";
/// A line that wrapped could not be erased.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

pub fn is_on_terminal() -> bool {
    std::io::stderr().is_terminal()
}

pub fn usual_interval() -> Duration {
    Duration::from_secs(if is_on_terminal() { 1 } else { 30 })
}

#[derive(Default)]
pub struct ProgressLine {
    is_drawn: bool,
}

impl ProgressLine {
    pub fn draw(&mut self, kernel: &str, blocks_done: u32, blocks: u32, instructions: u64) {
        let (kernel, millions) = (printable(&names::short(kernel)), instructions / 1_000_000);
        let line = format!(
            "truewarp: `{kernel}`: {blocks_done} of {blocks} blocks, {millions} million warp instructions"
        );
        self.is_drawn = is_on_terminal();
        // The cursor goes back, so that what another process prints is never erased with the line.
        write(&if self.is_drawn { format!("{ERASE}{WRAP_OFF}{line}{WRAP_ON}\r") } else { line + "\n" });
    }

    pub fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) {
            write("\x1b[K");
        }
    }
}

fn write(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}
