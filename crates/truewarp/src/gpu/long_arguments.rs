//! Arguments that do not fit a launch's parameters, such as large captures, go through device memory.
//!
//! Small kernels write them there from their own parameters. Unlike an upload, that needs no host memory that
//! outlives the call, so it never waits and a graph can capture it.

use std::sync::Arc;

use super::module::Loaded;
use super::{Call, Queue};
use crate::Result;
use crate::kernel::{Dev, DevicePtr, MAX_PARAMETER_BYTES, device, thread, warp};
use crate::tuning::Tuning;

/// Leaves room among the parameters for the address.
const PIECE_WORDS: usize = MAX_PARAMETER_BYTES / 16;

type Piece = [u64; PIECE_WORDS];

const ONE_WARP: Tuning = Tuning::fixed(warp::LANES, 1);

/// # Safety
///
/// As for [`Call::launch`].
#[cold]
pub(super) unsafe fn launch(
    queue: &Arc<Queue>,
    kernel: Loaded,
    grid: [usize; 3],
    arguments: &[u8],
) -> Result<()> {
    let call = Call::new(queue, [], [])?;
    let writer = call.exact_kernel("write_arguments", ONE_WARP, |_, arguments| write_piece(arguments))?;
    let pieces = arguments.chunks(size_of::<Piece>());
    let stored = call.scratch::<Piece>(pieces.len())?;
    for (index, bytes) in pieces.enumerate() {
        let words = bytes.as_chunks().0;
        let piece: Piece = std::array::from_fn(|word| words.get(word).copied().map_or(0, u64::from_le_bytes));
        // SAFETY: the scratch has room for each piece.
        unsafe { call.launch(&writer, 1, (stored.wrapping_add(index), piece))? };
    }
    // SAFETY: the kernel takes the address of its arguments, and the caller vouches for those.
    unsafe { super::call::launch(queue, kernel, false, grid, &super::call::encoded(&stored)) }
}

#[device]
fn write_piece((to, piece): Dev<(DevicePtr<Piece>, Piece)>) {
    if thread::index() == 0 {
        to.store(piece);
    }
}
