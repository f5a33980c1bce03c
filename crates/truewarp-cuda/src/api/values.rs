//! Stream memory operations: a stream writes a word, or waits for one.

use truewarp_vgpu::system::{Comparison, Word};

use super::prelude::*;
use crate::runtime::ops::streams;
use crate::runtime::work::ValueOperation;

/// It asks that remote writes be flushed, and there are none.
const FLUSH: u32 = 1 << 30;
const NO_BARRIER: u32 = 1;
const MAX_BATCH: u32 = 255;

/// `CUstreamBatchMemOpType`.
mod operation {
    pub const WAIT_32: u32 = 1;
    pub const WRITE_32: u32 = 2;
    pub const FLUSH_REMOTE_WRITES: u32 = 3;
    pub const WAIT_64: u32 = 4;
    pub const WRITE_64: u32 = 5;
    pub const BARRIER: u32 = 6;
}

/// `CUstreamBatchMemOpParams`. Only the fields that its operation has are read.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct OperationParams([u64; 6]);

const _: () = assert!(size_of::<OperationParams>() == 48);

/// `CUDA_BATCH_MEM_OP_NODE_PARAMS`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct BatchParams {
    context: Handle,
    count: u32,
    list: In<OperationParams>,
    flags: u32,
}

const _: () = assert!(size_of::<BatchParams>() == 32);

fn word(call: &Call, address: u64, bytes: usize, value: u64) -> Result<Word> {
    require(address.is_multiple_of(bytes as u64), "the address is not aligned to the size of the value")?;
    require(call.memory().kind_near(address).is_some(), "the device cannot reach the address")?;
    Ok(Word { address, bytes, value })
}

fn wait(word: Word, flags: u32) -> Result<ValueOperation> {
    let comparisons = [Comparison::AtLeast, Comparison::Equal, Comparison::And, Comparison::Nor];
    let comparison = comparisons.get((flags & !FLUSH) as usize);
    Ok(ValueOperation::Wait(
        word,
        *comparison.ok_or_else(|| Status::InvalidValue.because("a flag is unknown"))?,
    ))
}

fn write(word: Word, flags: u32) -> Result<ValueOperation> {
    require(flags <= NO_BARRIER, "a flag is unknown").map(|()| ValueOperation::Write(word))
}

/// Flushes and barriers are left out, since a stream's operations are in order anyway.
pub fn batch(call: &Call, BatchParams { count, list, flags, .. }: BatchParams) -> Result<Work> {
    require(
        count <= MAX_BATCH && flags == 0,
        "there are more than 255 operations, or the flags are not zero",
    )?;
    let mut operations = Vec::new();
    for fields in (0..count as usize).map(|index| list.item(index).cast::<u64>()) {
        let narrow = |index: usize| fields.item(index).cast::<u32>().get();
        let (operation, bytes): (fn(_, _) -> _, _) = match narrow(0)? {
            operation::WAIT_32 => (wait, 4),
            operation::WRITE_32 => (write, 4),
            operation::WAIT_64 => (wait, 8),
            operation::WRITE_64 => (write, 8),
            operation::FLUSH_REMOTE_WRITES | operation::BARRIER => continue,
            other => {
                return Err(Status::InvalidValue.because(format_args!("{other} is not a memory operation")));
            }
        };
        let value = if bytes == 4 { narrow(2)?.into() } else { fields.item(2).get()? };
        operations.push(operation(word(call, fields.item(1).get()?, bytes, value)?, narrow(3)?)?);
    }
    Ok(Work::Values(operations.into()))
}

fn queue(call: &mut Call, stream: Handle, operation: ValueOperation) -> Result {
    streams::submit(call, stream, Work::Values([operation].into()))
}

exports!(
    #[export(
        cuStreamWaitValue32,
        cuStreamWaitValue32_ptsz,
        cuStreamWaitValue32_v2,
        cuStreamWaitValue32_v2_ptsz
    )]
    fn wait_32(call: &mut Call, stream: Handle, address: u64, value: u32, flags: u32) -> Result {
        queue(call, stream, wait(word(call, address, 4, value.into())?, flags)?)
    }

    #[export(
        cuStreamWaitValue64,
        cuStreamWaitValue64_ptsz,
        cuStreamWaitValue64_v2,
        cuStreamWaitValue64_v2_ptsz
    )]
    fn wait_64(call: &mut Call, stream: Handle, address: u64, value: u64, flags: u32) -> Result {
        queue(call, stream, wait(word(call, address, 8, value)?, flags)?)
    }

    #[export(
        cuStreamWriteValue32,
        cuStreamWriteValue32_ptsz,
        cuStreamWriteValue32_v2,
        cuStreamWriteValue32_v2_ptsz
    )]
    fn write_32(call: &mut Call, stream: Handle, address: u64, value: u32, flags: u32) -> Result {
        queue(call, stream, write(word(call, address, 4, value.into())?, flags)?)
    }

    #[export(
        cuStreamWriteValue64,
        cuStreamWriteValue64_ptsz,
        cuStreamWriteValue64_v2,
        cuStreamWriteValue64_v2_ptsz
    )]
    fn write_64(call: &mut Call, stream: Handle, address: u64, value: u64, flags: u32) -> Result {
        queue(call, stream, write(word(call, address, 8, value)?, flags)?)
    }

    #[export(cuStreamBatchMemOp, cuStreamBatchMemOp_ptsz, cuStreamBatchMemOp_v2, cuStreamBatchMemOp_v2_ptsz)]
    fn queue_batch(
        call: &mut Call,
        stream: Handle,
        count: u32,
        list: In<OperationParams>,
        flags: u32,
    ) -> Result {
        let work = batch(call, BatchParams { context: Handle::NULL, count, list, flags })?;
        streams::submit(call, stream, work)
    }
);
