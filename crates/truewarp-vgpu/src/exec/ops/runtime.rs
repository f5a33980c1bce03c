//! The device runtime: what a kernel asks of CUDA itself.
//!
//! The work that it queues is only noted here. It starts when the kernel pauses or ends.

use std::sync::Arc;

use truewarp_driver::Launch;

use crate::address::layout::{self, Window};
use crate::alu::Value;
use crate::exec::memory::{access, single_lane};
use crate::exec::state::WarpContext;
use crate::exec::state::device_runtime::{Child, DeviceStream};
use crate::exec::state::request::Request;
use crate::kernel::{Op, RuntimeCall, Space, Transfer};
use crate::lanes::{self, Lanes};
use crate::modules::{ChildWork, Limit};
use crate::report::{Abort, Action, Decision};

const PER_THREAD_STREAM: u64 = 2;
const TAIL_STREAM: u64 = 3;
const FIRE_AND_FORGET_STREAM: u64 = 4;
const FIRST_HANDLE: u64 = 0x100;
const MAX_CHILDREN: usize = 1 << 20;

#[inline(never)]
pub(in crate::exec) fn execute(
    cx: &mut WarpContext<'_, '_>,
    call: RuntimeCall,
    op: &Op,
    pc: u32,
    active: Lanes,
) {
    let mut results = [[0; 32]; 2];
    for lane in lanes::each(cx.require_defined(&op.inputs, pc, active, Decision::Argument)) {
        let words = op.inputs.map(|slot| cx.warp.registers.read(slot)[lane]);
        let Some(result) = answer(cx, call, words, pc, lane) else { return };
        [results[0][lane], results[1][lane]] = result.split();
    }
    cx.warp.registers.write_outputs(op, &results, active);
}

/// Gives nothing if the launch has ended.
fn answer(
    cx: &mut WarpContext<'_, '_>,
    call: RuntimeCall,
    words: [u32; 10],
    pc: u32,
    lane: usize,
) -> Option<u64> {
    let wide = |index: usize| u64::join(words[index], words[index + 1]);
    let (first, is_on_heap) = (wide(0), |index: usize| layout::window(words[index + 1]) == Window::Heap);
    match call {
        RuntimeCall::Prepare => return prepare_child(cx, first, words, pc, lane),
        RuntimeCall::Launch => {
            let work = take_prepared(cx, first, pc, lane)?;
            queue_child(cx, work, wide(2), pc, lane)?;
        }
        RuntimeCall::Copy if !is_on_heap(0) && !is_on_heap(2) => {
            queue_child(cx, ChildWork::Copy { to: first, from: wide(2), bytes: wide(4) }, wide(7), pc, lane)?
        }
        RuntimeCall::Fill if !is_on_heap(0) => queue_child(
            cx,
            ChildWork::Fill { to: first, value: words[2], bytes: wide(3) },
            wide(5),
            pc,
            lane,
        )?,
        RuntimeCall::Copy | RuntimeCall::Fill => refuse(cx, pc, "it copies or fills a kernel's heap")?,
        RuntimeCall::Create => {
            cx.run.machine.alone().requests.handles += 1;
            put(cx, first, FIRST_HANDLE + cx.run.machine.requests.handles, pc, lane);
        }
        RuntimeCall::Order => cx.run.machine.alone().requests.uses_events = true,
        RuntimeCall::Allocate => {
            let address = allocate(
                cx,
                wide(2),
                cx.run.machine.limits[cx.run.launch.kernel.device.index()][Limit::HeapBytes as usize],
                pc,
            )?;
            put(cx, first, address, pc, lane);
        }
        RuntimeCall::SetCondition => cx.run.machine.alone().requests.conditions.push((first, words[2])),
        RuntimeCall::Succeed => {}
        RuntimeCall::DescribeError => refuse(cx, pc, "it asks for the name or text of an error")?,
    }
    Some(0)
}

fn allocate(cx: &mut WarpContext<'_, '_>, bytes: u64, limit: u64, pc: u32) -> Option<u64> {
    let made = Arc::new(cx.run.launch.kernel.site(cx.site(pc)));
    let device = cx.run.launch.kernel.device;
    let address = cx.run.machine.alone().memory.allocate_on_heap(device, bytes, limit, made);
    address.or_else(|| refuse(cx, pc, "the device runtime has used up the heap"))
}

fn put(cx: &mut WarpContext<'_, '_>, address: u64, value: u64, pc: u32, lane: usize) {
    for (column, word) in cx.run.staging.iter_mut().zip(value.split()) {
        (column.values, column.undefined) = ([word; 32], 0);
    }
    access::perform(
        cx,
        Request::single(pc, Transfer::plain(Space::Generic, 8), Action::Write, lane, address),
    );
}

fn prepare_child(
    cx: &mut WarpContext<'_, '_>,
    address: u64,
    words: [u32; 10],
    pc: u32,
    lane: usize,
) -> Option<u64> {
    let Some((name, bytes)) = cx.run.launch.kernel.launchable.get(&address).cloned() else {
        cx.abort(pc, 1 << lane, Abort::Call(address));
        return None;
    };
    let [_, _, grid_x, grid_y, grid_z, x, y, z, dynamic_shared_bytes, _] = words;
    let shape = Launch { grid: [grid_x, grid_y, grid_z], block: [x, y, z], dynamic_shared_bytes };
    let parameters = vec![0; bytes.next_multiple_of(4)];
    let buffer = allocate(cx, parameters.len() as u64, u64::MAX, pc)?;
    cx.run.machine.alone().requests.prepared.insert(buffer, ChildWork::Kernel { name, shape, parameters });
    Some(buffer)
}

fn take_prepared(cx: &mut WarpContext<'_, '_>, buffer: u64, pc: u32, lane: usize) -> Option<ChildWork> {
    let mut work = cx.run.machine.alone().requests.prepared.remove(&buffer);
    let Some(ChildWork::Kernel { parameters, .. }) = &mut work else {
        cx.abort(pc, 1 << lane, Abort::Call(buffer));
        return None;
    };
    for (word, address) in parameters.as_chunks_mut().0.iter_mut().zip((buffer..).step_by(4)) {
        *word = (single_lane::load(cx, pc, lane, address, 4).map_or(0, |it| it.value) as u32).to_le_bytes();
    }
    cx.run.machine.alone().memory.free_on_heap(buffer);
    work
}

fn queue_child(
    cx: &mut WarpContext<'_, '_>,
    work: ChildWork,
    stream: u64,
    pc: u32,
    lane: usize,
) -> Option<()> {
    if cx.run.machine.requests.children.len() == MAX_CHILDREN {
        return refuse(cx, pc, "it queues more than 2^20 pieces of work");
    }
    let stream = match stream {
        PER_THREAD_STREAM => DeviceStream::Thread(cx.run.actors.of(cx.block.index, cx.warp.index), lane),
        TAIL_STREAM => DeviceStream::Tail,
        FIRE_AND_FORGET_STREAM => DeviceStream::FireAndForget,
        FIRST_HANDLE.. => DeviceStream::Named(stream),
        _ => DeviceStream::Block(cx.block.index),
    };
    let inherited = cx.checks().on_child(lane);
    cx.run.machine.alone().requests.children.push_back(Child { work, stream, inherited });
    Some(())
}

fn refuse<T>(cx: &mut WarpContext<'_, '_>, pc: u32, why: &str) -> Option<T> {
    cx.give_up(pc, format_args!("{why}"));
    None
}
