//! The copies that name an array in their arguments.

use super::copies::both_forms;
use super::prelude::*;
use crate::runtime::memory::transfers::{Direction, Memcpy, rows};
use crate::runtime::ops::copies;

/// One side of a copy: an array with a byte and a row in it, or an address and a pitch.
#[derive(Clone, Copy)]
enum Side {
    Array(Handle, u64, u64),
    Memory(u64, u64),
}

use Side::{Array, Memory};

const INFERRED: u32 = 4;

fn rectangle(
    call: &mut Call,
    to: Side,
    from: Side,
    [width, height]: [u64; 2],
    kind: u32,
) -> Result<Vec<Memcpy>> {
    let (extent, direction) = ([width, height, 1], Direction::of(kind)?);
    let is_misplaced = |side, is_on_device: bool| matches!(side, Array(..)) && !is_on_device;
    if kind != INFERRED
        && (is_misplaced(to, direction.to_device) || is_misplaced(from, direction.from_device))
    {
        return Err(Status::InvalidDirection.because("the direction says that the array is on the host"));
    }
    let [to, from] = [to, from].map(|side| match side {
        Array(array, x, y) => call.images.array(array)?.rows([x, y, 0], extent),
        Memory(address, pitch) => Ok(rows(address, pitch)),
    });
    Ok(vec![Memcpy::new(call.memory(), to?, from?, extent, direction)?])
}

/// Bytes that run on from one row of an array to the next.
fn run(call: &mut Call, to: Side, from: Side, mut bytes: u64, kind: u32) -> Result<Vec<Memcpy>> {
    let (mut sides, mut copies) = ([to, from], Vec::new());
    while bytes > 0 {
        // For each array, the bytes in a row and those that are left of this one.
        let mut arrays = Vec::new();
        for side in sides {
            if let Array(array, x, _) = side {
                let row = call.images.array(array)?.row_bytes();
                require(x < row, "the copy leaves the array")?;
                arrays.push((row, row - x));
            }
        }
        let width = arrays.iter().fold(bytes, |width, &(_, left)| width.min(left));
        let height = if arrays.iter().all(|&(row, _)| row == width) { bytes / width } else { 1 };
        let [to, from] =
            sides.map(|side| if let Memory(address, _) = side { Memory(address, width) } else { side });
        copies.extend(rectangle(call, to, from, [width, height], kind)?);
        for side in &mut sides {
            *side = match *side {
                Array(array, x, y) if x + width == call.images.array(array)?.row_bytes() => {
                    Array(array, 0, y + height)
                }
                Array(array, x, y) => Array(array, x + width, y),
                Memory(address, _) => Memory(address + width * height, 0),
            };
        }
        bytes -= width * height;
    }
    Ok(copies)
}

fn copy_all(call: &mut Call, all: Vec<Memcpy>, stream: Option<Handle>) -> Result {
    all.into_iter().try_for_each(|copy| copies::route_copy(call, copy, stream))
}

both_forms! {
    #[export(cudaMemcpy2DToArray, cudaMemcpy2DToArray_ptds; cudaMemcpy2DToArrayAsync, cudaMemcpy2DToArrayAsync_ptsz)]
    fn rows_in, queue_rows_in(
        call, to: Handle, x: u64, y: u64, from: u64, pitch: u64, width: u64, height: u64, kind: u32
    ) => copy_all(rectangle(call, Array(to, x, y), Memory(from, pitch), [width, height], kind));

    #[export(
        cudaMemcpy2DFromArray, cudaMemcpy2DFromArray_ptds;
        cudaMemcpy2DFromArrayAsync, cudaMemcpy2DFromArrayAsync_ptsz
    )]
    fn rows_out, queue_rows_out(
        call, to: u64, pitch: u64, from: Handle, x: u64, y: u64, width: u64, height: u64, kind: u32
    ) => copy_all(rectangle(call, Memory(to, pitch), Array(from, x, y), [width, height], kind));

    #[export(cudaMemcpyToArray, cudaMemcpyToArray_ptds; cudaMemcpyToArrayAsync, cudaMemcpyToArrayAsync_ptsz)]
    fn run_in, queue_run_in(call, to: Handle, x: u64, y: u64, from: u64, bytes: u64, kind: u32)
        => copy_all(run(call, Array(to, x, y), Memory(from, 0), bytes, kind));

    #[export(
        cudaMemcpyFromArray, cudaMemcpyFromArray_ptds;
        cudaMemcpyFromArrayAsync, cudaMemcpyFromArrayAsync_ptsz
    )]
    fn run_out, queue_run_out(call, to: u64, from: Handle, x: u64, y: u64, bytes: u64, kind: u32)
        => copy_all(run(call, Memory(to, 0), Array(from, x, y), bytes, kind));

    #[export(
        cuMemcpyHtoA_v2, cuMemcpyHtoA_v2_ptds, cuMemcpyDtoA_v2, cuMemcpyDtoA_v2_ptds;
        cuMemcpyHtoAAsync_v2, cuMemcpyHtoAAsync_v2_ptsz
    )]
    fn row_in, queue_row_in(call, to: Handle, x: u64, from: u64, bytes: u64)
        => copy_all(run(call, Array(to, x, 0), Memory(from, 0), bytes, INFERRED));

    #[export(
        cuMemcpyAtoH_v2, cuMemcpyAtoH_v2_ptds, cuMemcpyAtoD_v2, cuMemcpyAtoD_v2_ptds;
        cuMemcpyAtoHAsync_v2, cuMemcpyAtoHAsync_v2_ptsz
    )]
    fn row_out, queue_row_out(call, to: u64, from: Handle, x: u64, bytes: u64)
        => copy_all(run(call, Memory(to, 0), Array(from, x, 0), bytes, INFERRED));

    @
    #[export(cudaMemcpy2DArrayToArray, cudaMemcpy2DArrayToArray_ptds)]
    fn rows_across(
        call: &mut Call, to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64,
        width: u64, height: u64, kind: u32,
    ) -> Result {
        let copies = rectangle(call, Array(to, to_x, to_y), Array(from, x, y), [width, height], kind)?;
        copy_all(call, copies, None)
    }

    #[export(cudaMemcpyArrayToArray, cudaMemcpyArrayToArray_ptds)]
    fn run_across(
        call: &mut Call, to: Handle, to_x: u64, to_y: u64, from: Handle, x: u64, y: u64, bytes: u64, kind: u32,
    ) -> Result {
        let copies = run(call, Array(to, to_x, to_y), Array(from, x, y), bytes, kind)?;
        copy_all(call, copies, None)
    }

    #[export(cuMemcpyAtoA_v2, cuMemcpyAtoA_v2_ptds)]
    fn row_across(call: &mut Call, to: Handle, to_x: u64, from: Handle, x: u64, bytes: u64) -> Result {
        run_across(call, to, to_x, 0, from, x, 0, bytes, INFERRED)
    }
}
