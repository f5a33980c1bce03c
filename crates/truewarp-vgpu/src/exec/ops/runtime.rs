//! The device runtime: what a kernel asks of CUDA itself.
//!
//! A kernel cannot wait for the work that it queues, so that is only noted, and the host runs it afterwards.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use truewarp_driver::Launch;

use crate::alu::Value;
use crate::exec::Turn;
use crate::exec::memory::request::Request;
use crate::kernel::{Op, RuntimeCall, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::memory::layout::{self, Window};
use crate::modules::{Child, ChildWork, Limit, Wishes};
use crate::report::{Abort, Action, Decision};

const TAIL_STREAM: u64 = 3;
/// Streams and events order nothing more than the order of the launches does, so one handle serves for all.
const ANY_HANDLE: u64 = 0x100;
const MAX_CHILDREN: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct DeviceRuntime {
    pub wishes: Wishes,
    /// By the address of the buffer that their parameters are being written to.
    prepared: FxHashMap<u64, ChildWork>,
}

impl Turn<'_, '_> {
    #[inline(never)]
    pub(in crate::exec) fn call_runtime(&mut self, call: RuntimeCall, op: &Op, pc: u32, active: Lanes) {
        let mut results = [[0; 32]; 2];
        for lane in lanes::each(self.require_defined(&op.inputs, pc, active, Decision::Argument)) {
            let words = op.inputs.map(|slot| self.warp.registers.read(slot)[lane]);
            let Some(result) = self.answer(call, words, pc, lane) else { return };
            [results[0][lane], results[1][lane]] = result.split();
        }
        self.warp.registers.write_outputs(op, &results, active);
    }

    /// Gives nothing if the launch has ended.
    fn answer(&mut self, call: RuntimeCall, words: [u32; 10], pc: u32, lane: usize) -> Option<u64> {
        let wide = |index: usize| u64::join(words[index], words[index + 1]);
        let (first, is_on_heap) = (wide(0), |index: usize| layout::window(words[index + 1]) == Window::Heap);
        match call {
            RuntimeCall::Prepare => return self.prepare_child(first, words, pc, lane),
            RuntimeCall::Launch => {
                let work = self.take_prepared(first, pc, lane)?;
                self.queue_child(work, wide(2), pc)?;
            }
            RuntimeCall::Copy if !is_on_heap(0) && !is_on_heap(2) => {
                self.queue_child(ChildWork::Copy { to: first, from: wide(2), bytes: wide(4) }, wide(7), pc)?
            }
            RuntimeCall::Fill if !is_on_heap(0) => {
                self.queue_child(ChildWork::Fill { to: first, value: words[2], bytes: wide(3) }, wide(5), pc)?
            }
            RuntimeCall::Copy | RuntimeCall::Fill => {
                self.fall_short(pc, "it copies or fills a kernel's heap")?
            }
            RuntimeCall::Create => self.put(first, ANY_HANDLE, pc, lane),
            RuntimeCall::Allocate => {
                let address =
                    self.allocate(wide(2), self.run.machine.limits[Limit::HeapBytes as usize], pc)?;
                self.put(first, address, pc, lane);
            }
            RuntimeCall::SetCondition => {
                self.run.machine.alone().runtime.wishes.conditions.push((first, words[2]))
            }
            RuntimeCall::Succeed => {}
            RuntimeCall::DescribeError => self.fall_short(pc, "it asks for the name or text of an error")?,
        }
        Some(0)
    }

    fn allocate(&mut self, bytes: u64, limit: u64, pc: u32) -> Option<u64> {
        let made = Arc::new(self.run.job.kernel.site(self.site(pc)));
        let address = self.run.machine.alone().memory.allocate_on_heap(bytes, limit, made);
        address.or_else(|| self.fall_short(pc, "the device runtime has used up the heap"))
    }

    fn put(&mut self, address: u64, value: u64, pc: u32, lane: usize) {
        for (column, word) in self.run.cargo.iter_mut().zip(value.split()) {
            (column.values, column.undefined) = ([word; 32], 0);
        }
        self.carry_out(Request::single(pc, Transfer::plain(Space::Generic, 8), Action::Write, lane, address));
    }

    fn prepare_child(&mut self, address: u64, words: [u32; 10], pc: u32, lane: usize) -> Option<u64> {
        let Some((name, bytes)) = self.run.job.kernel.launchable.get(&address).cloned() else {
            self.abort(pc, 1 << lane, Abort::Call(address));
            return None;
        };
        let [_, _, grid_x, grid_y, grid_z, x, y, z, dynamic_shared_bytes, _] = words;
        let shape = Launch { grid: [grid_x, grid_y, grid_z], block: [x, y, z], dynamic_shared_bytes };
        let parameters = vec![0; bytes.next_multiple_of(4)];
        let buffer = self.allocate(parameters.len() as u64, u64::MAX, pc)?;
        self.run
            .machine
            .alone()
            .runtime
            .prepared
            .insert(buffer, ChildWork::Kernel { name, shape, parameters });
        Some(buffer)
    }

    fn take_prepared(&mut self, buffer: u64, pc: u32, lane: usize) -> Option<ChildWork> {
        let mut work = self.run.machine.alone().runtime.prepared.remove(&buffer);
        let Some(ChildWork::Kernel { parameters, .. }) = &mut work else {
            self.abort(pc, 1 << lane, Abort::Call(buffer));
            return None;
        };
        for (word, address) in parameters.as_chunks_mut().0.iter_mut().zip((buffer..).step_by(4)) {
            *word = (self.fetch(pc, lane, address, 4).map_or(0, |it| it.value) as u32).to_le_bytes();
        }
        self.run.machine.alone().memory.free_on_heap(buffer);
        work
    }

    fn queue_child(&mut self, work: ChildWork, stream: u64, pc: u32) -> Option<()> {
        let children = &mut self.run.machine.alone().runtime.wishes.children;
        if children.len() == MAX_CHILDREN {
            return self.fall_short(pc, "it queues more than 2^20 pieces of work");
        }
        children.push(Child { work, is_tail: stream == TAIL_STREAM });
        Some(())
    }

    fn fall_short<T>(&mut self, pc: u32, why: &str) -> Option<T> {
        self.give_up(pc, format_args!("{why}"));
        None
    }
}
