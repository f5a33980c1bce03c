//! Copies and fills in up to three dimensions.

use truewarp_driver::Stream;

use super::task::Task;
use super::{Origin, System};
use crate::memory::headroom::Shortage;
use crate::modules::KernelError;

/// A transfer of no more bytes than this may be setting a flag that a kernel polls.
const FLAG_BYTES: u64 = 64;

/// Rows of bytes, stacked in slices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    /// The address of the first byte.
    pub address: u64,
    /// From one row to the next.
    pub pitch: u64,
    /// From one slice to the next.
    pub slice: u64,
}

impl Rows {
    /// The bytes from the first to the last of a width, height and depth that are not zero.
    pub fn span(self, [width, height, depth]: [u64; 3]) -> u64 {
        let rows = self.pitch.saturating_mul(height - 1);
        self.slice.saturating_mul(depth - 1).saturating_add(rows).saturating_add(width)
    }

    /// The address of each row.
    pub fn starts(self, [_, height, depth]: [u64; 3]) -> impl Iterator<Item = u64> {
        (0..depth).flat_map(move |z| (0..height).map(move |y| self.address + z * self.slice + y * self.pitch))
    }
}

/// What a transfer does. The host's addresses are those of memory that the GPU cannot reach.
#[derive(Clone, Copy)]
pub enum RowTransfer<'a> {
    /// Repeats four bytes.
    #[allow(missing_docs)]
    Fill { to: Rows, pattern: [u8; 4] },
    /// With `is_output`, the host gets the bytes, so they must be defined.
    #[allow(missing_docs)]
    Copy { from: Rows, to: Rows, is_output: bool },
    /// `read` fills a buffer from an address of the host.
    #[allow(missing_docs)]
    Upload { from: Rows, to: Rows, read: &'a dyn Fn(u64, &mut [u8]) },
    /// `write` stores bytes at an address of the host.
    #[allow(missing_docs)]
    Download { from: Rows, to: Rows, write: &'a dyn Fn(u64, &[u8]) },
}

impl System {
    /// Moves rows of this width, height and depth, none of them zero. Returns whether they were
    /// in bounds; if not, nothing has moved.
    pub fn transfer(
        &mut self,
        origin: Origin,
        stream: Stream,
        transfer: RowTransfer<'_>,
        extent: [u64; 3],
    ) -> Result<bool, KernelError> {
        let mut task = self.start(origin, stream);
        if extent.into_iter().fold(1, u64::saturating_mul) <= FLAG_BYTES {
            task.may_set_flag();
        }
        Ok(task.transfer(transfer, extent)?)
    }
}

impl Task<'_> {
    fn transfer(&mut self, transfer: RowTransfer<'_>, extent: [u64; 3]) -> Result<bool, Shortage> {
        let (source, target) = match transfer {
            RowTransfer::Fill { to, .. } | RowTransfer::Upload { to, .. } => (None, Some(to)),
            RowTransfer::Copy { from, to, .. } => (Some(from), Some(to)),
            RowTransfer::Download { from, .. } => (Some(from), None),
        };
        let mut fits = |rows: Option<Rows>, writes| {
            rows.is_none_or(|rows| self.range(rows.address, rows.span(extent), writes).is_some())
        };
        if !(fits(source, false) & fits(target, true)) {
            return Ok(false);
        }
        let (width, rows) = (extent[0], |from: Rows, to: Rows| from.starts(extent).zip(to.starts(extent)));
        match transfer {
            RowTransfer::Fill { to, pattern } => to.starts(extent).try_for_each(|to| {
                self.write(to, width, |done, piece| {
                    piece.iter_mut().zip(done..).for_each(|(byte, at)| *byte = pattern[at % 4]);
                })
            }),
            RowTransfer::Copy { from, to, is_output } => rows(from, to).try_for_each(|(from, to)| {
                if !is_output {
                    return self.copy(from, to, width);
                }
                // Output is judged here, and arrives defined so that the host's read is no second fault.
                let mut row = Vec::new();
                row.try_reserve_exact(width as usize).map_err(|_| Shortage(width))?;
                self.download(from, width, |_, piece| row.extend_from_slice(piece))?;
                self.write(to, width, |done, piece| piece.copy_from_slice(&row[done..][..piece.len()]))
            }),
            RowTransfer::Upload { from, to, read } => rows(from, to).try_for_each(|(from, to)| {
                self.write(to, width, |done, piece| read(from + done as u64, piece))
            }),
            RowTransfer::Download { from, to, write } => rows(from, to).try_for_each(|(from, to)| {
                self.download(from, width, |done, piece| write(to + done as u64, piece))
            }),
        }?;
        Ok(true)
    }
}
