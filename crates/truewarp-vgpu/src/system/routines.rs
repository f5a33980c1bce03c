//! Work of a library that is computed on the host, with its operands under the checks.
//!
//! Origins are numbers, as in `origins`, and 0 stands for a defined byte.

use truewarp_driver::{Address, Stream};

use super::transfers::pieces;
use super::{Origin as Caller, System, Task};
use crate::address::Object;
use crate::checks::bounds;
use crate::checks::log::Cause;
use crate::memory::headroom::Shortage;
use crate::modules::KernelError;
use crate::report::{Defect, Source, Violation};
use crate::shadow::definedness::{Shadow, UninitOrigin};

/// Stands for the kernel where an origin is born in a routine.
const NO_KERNEL: usize = usize::MAX - 1;

/// One piece of such work, as it runs.
pub struct RoutineRun<'a> {
    task: Task<'a>,
    caller: Caller,
    /// After one, nothing more is read or written.
    shortage: Option<Shortage>,
}

impl System {
    /// Unless it `is_checked`, nothing is reported and all that it writes is defined.
    pub fn run_routine<T>(
        &mut self,
        caller: Caller,
        stream: Stream,
        is_checked: bool,
        work: impl FnOnce(&mut RoutineRun<'_>) -> T,
    ) -> Result<T, KernelError> {
        let was_muted = std::mem::replace(&mut self.machine.log.is_muted, !is_checked);
        let mut routine = RoutineRun { task: self.start(caller, stream), caller, shortage: None };
        let result = work(&mut routine);
        let outcome = routine.shortage.take().map_or(Ok(result), |shortage| Err(shortage.into()));
        drop(routine);
        self.machine.log.is_muted = was_muted;
        outcome
    }
}

impl RoutineRun<'_> {
    /// Whether these bytes, which are not none, may be used. If not, that is reported.
    pub fn admits(&mut self, address: Address, bytes: u64, alignment: u64, writes: bool) -> bool {
        let task = &mut self.task;
        if self.shortage.is_some() || task.range(address, bytes, writes).is_none() {
            return false;
        }
        if !address.is_multiple_of(alignment) {
            let (violation, access) = (Violation::Misaligned, task.access(task.segment.touch(writes, 0)));
            let place = bounds::global_place(&task.machine.memory, address).0;
            let defect = Defect::BadAccess { violation, access, bytes: alignment, place };
            task.machine.log.record(Cause::Access(task.segment.work, writes.into(), violation), 1, || defect);
        }
        true
    }

    /// Calls `undefined` with the offset of each undefined byte, and the origin of what is computed from it.
    pub fn read(
        &mut self,
        operand: &str,
        from: Address,
        into: &mut [u8],
        undefined: &mut dyn FnMut(usize, u32),
    ) {
        let Some((allocation, start)) = self.task.range(from, into.len() as u64, false) else { return };
        let is_checked = !self.task.machine.log.is_muted;
        for (done, index, range) in pieces(start, into.len()) {
            let page = match self.task.touch(allocation, index, range.clone(), false) {
                Ok(page) => page,
                Err(shortage) => return self.shortage = Some(shortage),
            };
            into[done..][..range.len()].copy_from_slice(&page.words.as_flattened()[range.clone()]);
            let holes: Vec<_> =
                page.shadow.undefined_bytes(if is_checked { range.clone() } else { 0..0 }).collect();
            let mut unwritten = None;
            for (byte, Shadow { origin, .. }) in holes {
                let origin = match origin {
                    UninitOrigin::MEMORY => {
                        *unwritten.get_or_insert_with(|| self.origin_in(allocation, operand))
                    }
                    origin => origin,
                };
                undefined(done + byte - range.start, origin.computed().encode());
            }
        }
    }

    /// The origin of an allocation's unwritten bytes, which this call is the first to load.
    fn origin_in(&mut self, allocation: usize, operand: &str) -> UninitOrigin {
        let (machine, Caller { name, call, .. }) = (&mut *self.task.machine, self.caller);
        let found = &machine.memory.allocations[allocation];
        let source = || Source::Operand {
            function: name.into(),
            operand: operand.into(),
            call,
            target: found.target(allocation),
        };
        let (origins, letter) = (machine.origins.get_mut(), operand.as_bytes()[0]);
        let origin = origins.intern((NO_KERNEL, call), Some((Object::Global(allocation), letter)), source);
        origins.last_writers.extend(found.last_writer.map(|writer| (origin.computed(), writer)));
        origin
    }

    /// `origins` has one for each byte, or is empty if all are defined.
    pub fn write(&mut self, to: Address, bytes: &[u8], origins: &[u32]) {
        let Some((allocation, start)) = self.task.range(to, bytes.len() as u64, true) else { return };
        for (done, index, range) in pieces(start, bytes.len()) {
            let page = match self.task.touch(allocation, index, range.clone(), true) {
                Ok(page) => page,
                Err(shortage) => return self.shortage = Some(shortage),
            };
            page.words.as_flattened_mut()[range.clone()].copy_from_slice(&bytes[done..][..range.len()]);
            page.shadow.define_range(range.clone());
            for (byte, &code) in range.zip(origins.get(done..).unwrap_or_default()) {
                UninitOrigin::decode(code)
                    .inspect(|&origin| page.shadow.set_byte(byte, Shadow { bits: 0xff, origin }));
            }
        }
    }
}
