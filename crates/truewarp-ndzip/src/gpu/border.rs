//! Moves the border between the array and the end of the stream, and works out the stream's length.

use truewarp::kernel::{Dev, DevicePtr, Val, block, select, thread};
use truewarp::{Element, FaultKind, Integer, Launcher, Pending, Result, device};

use super::Cubes;
use crate::grid::Grid;

const THREADS: u32 = 256;
const ITEMS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Towards {
    Stream,
    Values,
}

#[derive(Clone, Copy, Element)]
struct Border {
    len: u64,
    cubes: u32,
    /// What cubes cover of each axis.
    covered: [u64; 3],
    /// The border values in a slab that has cubes, and in such a row.
    in_slab: u64,
    in_row: u64,
    stream_words: DevicePtr<u64>,
}

/// Queues the copy, and gives the stream's length.
///
/// # Safety
///
/// The launcher may use the values and the stream of `cubes` in this direction, and the header can be read.
pub unsafe fn copy<W: Integer>(
    launcher: &Launcher,
    grid: &Grid,
    cubes: Cubes<W>,
    towards: Towards,
) -> Result<Pending<u64>> {
    let kernel = launcher.kernel::<(Cubes<W>, Border), _>(
        "ndzip_border",
        THREADS,
        towards as u32,
        |towards, (cubes, border)| copy_tile::<W>(towards == Towards::Stream as u32, cubes, border),
    )?;
    // SAFETY: the first block, which is always launched, writes it.
    let stream_words = unsafe { launcher.device().unwritten(1)? };
    let border = Border {
        len: grid.border() as u64,
        cubes: grid.cubes() as u32,
        covered: grid.covered().map(|length| length as u64),
        in_slab: grid.slab_border() as u64,
        in_row: (grid.lengths[2] - grid.covered()[2]) as u64,
        stream_words: stream_words.as_device_ptr(),
    };
    // SAFETY: each thread moves border values of its own, and only if the stream holds them all.
    unsafe { kernel.launch(grid.border().div_ceil((THREADS * ITEMS) as usize).max(1), (cubes, border))? };
    Pending::from_buffer(stream_words)
}

#[device]
fn copy_tile<W: Integer>(to_stream: bool, cubes: Dev<Cubes<W>>, border: Dev<Border>) {
    let cube_words =
        if border.cubes > 0 { cubes.stream.cast::<u32>().at(border.cubes - 1).load() } else { 0 };
    let start = cubes.header_words as u64 + cube_words as u64;
    let fits = start + border.len <= cubes.stream_len;
    if thread::global_index() == 0 {
        border.stream_words.store(start + border.len);
        if !fits {
            FaultKind::Truncated.raise(cubes.faults, start + border.len);
        }
    }

    let first = block::index() as u64 * u64::from(THREADS * ITEMS) + thread::index() as u64;
    let load = |item: u32| {
        let number = first + u64::from(item * THREADS);
        let (coded, value) = (cubes.stream.at(start + number), cubes.values.at(index_of(number, border)));
        let ((from, to), is_real) =
            (if to_stream { (value, coded) } else { (coded, value) }, fits & (number < border.len));
        (is_real, to, if is_real { from.load() } else { Val::new(0u32).cast() })
    };
    for (is_real, to, word) in (0..ITEMS).map(load).collect::<Vec<_>>() {
        if is_real {
            to.store(word);
        }
    }
}

/// The index in the array of a border value: its number, and the cubes' values that come before it.
#[device]
fn index_of(number: Val<u64>, border: Dev<Border>) -> Val<u64> {
    let [slabs, rows, columns] = border.covered;
    let slab = quotient(number, border.in_slab).min(slabs);
    let row = quotient(number - slab * border.in_slab, border.in_row);
    let rows_passed = select(slab == slabs, 0u64, select(row < rows, row + 1, rows));
    number + (slab * rows + rows_passed) * columns
}

/// All ones for a divisor of zero. Division is much cheaper in 32 bits, which nearly always suffice.
#[device]
fn quotient(dividend: Val<u64>, divisor: Val<u64>) -> Val<u64> {
    let is_narrow = (dividend | divisor) >> 32u32 == 0;
    let quotient = if is_narrow { (dividend as u32 / divisor as u32) as u64 } else { dividend / divisor };
    select(divisor == 0, u64::MAX, quotient)
}
