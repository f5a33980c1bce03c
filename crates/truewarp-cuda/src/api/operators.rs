//! Truewarp's own calls, with which its Python support runs a framework's operators on the host.
//!
//! An operator reads and writes its operands in stream order, as its kernel would, and the host waits for
//! nothing. It is no copy to the host, so undefined bytes are not reported: it carries their origins over to its
//! results. An origin is a number, which is 0 for a defined element.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use truewarp_diagnostics::{Location, Site};

use super::prelude::*;
use crate::protocol::Stack;
use crate::runtime::memory::transfers::{Direction, Memcpy};
use crate::runtime::ops::{copies, streams};

/// Makes findings name the operator in place of the call.
fn speak_for(call: &mut Call, operator: In<c_char>) -> Result {
    static NAMES: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let (name, mut names) = (operator.text()?, NAMES.lock());
    let known = names.get(&*name).copied();
    (call.name, call.api) = (known.unwrap_or_else(|| name.leak()), Api::Runtime);
    names.insert(call.name);
    Ok(())
}

/// Origins are read and set outside the stream's order, so the operator's copies must run at once.
fn catch_up(call: &mut Call, stream: Handle) -> Result {
    let channel = call.stream(stream)?.channel;
    if call.gpu.is_busy(channel) { streams::synchronize(call, stream) } else { Ok(()) }
}

exports!(
    #[export(truewarpReadOperand)]
    fn read(
        call: &mut Call,
        operator: In<c_char>,
        host: u64,
        device: u64,
        bytes: u64,
        stream: Handle,
        is_defined: Out<bool>,
    ) -> Result {
        speak_for(call, operator)?;
        let copy = Memcpy::linear(call.memory(), host, device, bytes, Direction::FROM_DEVICE)?;
        catch_up(call, stream)?;
        call.gpu.set_checking_output(false);
        let outcome = streams::submit(call, stream, Work::copy(copy));
        call.gpu.set_checking_output(true);
        outcome.and(is_defined.set(call.gpu.is_defined(device, bytes)))
    }

    #[export(truewarpWriteOperand)]
    fn write(
        call: &mut Call,
        operator: In<c_char>,
        host: u64,
        device: u64,
        bytes: u64,
        stream: Handle,
    ) -> Result {
        speak_for(call, operator)?;
        let copy = Memcpy::linear(call.memory(), device, host, bytes, Direction::TO_DEVICE)?;
        catch_up(call, stream).and_then(|()| copies::submit(call, copy, Some(stream)))
    }

    #[export(truewarpGetOrigins)]
    fn origins(
        call: &mut Call,
        origins: Out<u32>,
        device: u64,
        count: usize,
        element_bytes: usize,
    ) -> Result {
        origins.set_all(call.gpu.origins(device, count, element_bytes))
    }

    #[export(truewarpSetOrigins)]
    fn set_origins(
        call: &mut Call,
        origins: In<u32>,
        device: u64,
        count: usize,
        element_bytes: usize,
    ) -> Result {
        let origins = (0..count).map(|index| origins.item(index).get()).collect::<Result<Vec<_>>>()?;
        call.gpu.set_origins(device, &origins, element_bytes);
        Ok(())
    }

    /// Turns the origin of an operand's element into that of a result which is computed from it here.
    #[export(truewarpComputeOrigin)]
    fn compute(call: &mut Call, operator: In<c_char>, operand: u64, origin: Out<u32>) -> Result {
        let (operator, stack) = (operator.text()?, call.stack());
        let Stack::Python { frames, .. } = stack.stack() else {
            return origin.set(call.gpu.computed_origin(origin.get()?, operand, None));
        };
        let frames = (frames.into_iter())
            .map(|at| Location::new(at.file.into(), at.line, at.column, at.function.map(Into::into), false));
        let site = Site { kernel: operator.into(), frames: frames.collect() };
        origin.set(call.gpu.computed_origin(origin.get()?, operand, Some((stack.0, site))))
    }
);
