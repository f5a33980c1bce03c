//! What a thread can ask about itself and the GPU. Nothing here depends on the host.

use crate::address::layout::{self, Window};
use crate::alu::Value;
use crate::exec::state::WarpContext;
use crate::exec::state::launch_view::coordinates;
use crate::kernel::{Op, Space, Special};
use crate::lanes::{self, ALL, LaneVector, Lanes};
use crate::shadow::definedness::Shadow;

/// What reading the time adds to it, so that a wait of a second ends in seconds.
const TIME_PER_READING: u64 = 256;

#[inline(always)]
pub(in crate::exec) fn read_register(cx: &mut WarpContext<'_, '_>, special: Special, op: &Op, active: Lanes) {
    let (shape, first_thread) = (cx.run.launch.shape, 32 * cx.warp.index);
    let lane_vector: LaneVector = match special {
        Special::Thread(0) if shape.block[1..] == [1, 1] => {
            lanes::lane_vector(|lane| first_thread + lane as u32)
        }
        Special::Thread(axis) => {
            lanes::lane_vector(|lane| coordinates(first_thread + lane as u32, shape.block)[usize::from(axis)])
        }
        Special::Lane => lanes::lane_vector(|lane| lane as u32),
        Special::LaneMask { below, equal, above } => {
            let [below, equal, above] = [below, equal, above].map(|chosen| if chosen { ALL } else { 0 });
            lanes::lane_vector(|lane| below & !(ALL << lane) | equal & 1 << lane | above & !1 << lane)
        }
        _ => {
            let [low, high] = uniform(cx, special, active).split();
            cx.warp.registers.write(op.outputs[1], &[high; 32], active);
            [low; 32]
        }
    };
    cx.warp.registers.write(op.outputs[0], &lane_vector, active);
}

#[inline(never)]
fn uniform(cx: &mut WarpContext<'_, '_>, special: Special, active: Lanes) -> u64 {
    let (launch, machine) = (cx.run.launch, &mut cx.run.machine);
    let (shape, multiprocessors) = (launch.shape, machine.config.multiprocessors.max(1));
    let cluster = |axis: u8| launch.cluster_shape()[usize::from(axis)];
    u64::from(match special {
        Special::BlockSize(axis) => shape.block[usize::from(axis)],
        Special::Block(axis) => cx.block.coordinates[usize::from(axis)],
        Special::GridSize(axis) => shape.grid[usize::from(axis)],
        Special::Cluster(axis) => cx.block.coordinates[usize::from(axis)] / cluster(axis),
        Special::Clusters(axis) => shape.grid[usize::from(axis)] / cluster(axis),
        Special::BlockInCluster(axis) => cx.block.coordinates[usize::from(axis)] % cluster(axis),
        Special::ClusterSize(axis) => cluster(axis),
        Special::Rank => cx.block.index % launch.cluster_size(),
        Special::Ranks => launch.cluster_size(),
        Special::IsExplicitCluster => u32::from(launch.cluster.is_some()).wrapping_neg(),
        Special::Warp => cx.warp.index,
        Special::ActiveMask => active,
        Special::DynamicSharedBytes => shape.dynamic_shared_bytes,
        Special::TotalSharedBytes => shape.dynamic_shared_bytes + launch.kernel.static_shared_bytes() as u32,
        Special::Multiprocessor => cx.block.index % multiprocessors,
        Special::Multiprocessors => multiprocessors,
        Special::WarpsPerMultiprocessor => {
            crate::card::Card::of(machine.config.compute_capability).threads / 32
        }
        Special::LaunchNumber => return launch.number,
        Special::Workspace => return cx.run.workspace,
        Special::SharedWindow => return cx.block.owner.shared_window(),
        Special::Time => {
            machine.alone().time += TIME_PER_READING;
            return machine.time + cx.run.instructions;
        }
        Special::Thread(_) | Special::Lane | Special::LaneMask { .. } => {
            unreachable!("lanes differ in it")
        }
    })
}

#[inline(never)]
pub(in crate::exec) fn test_space(
    cx: &mut WarpContext<'_, '_>,
    space: Space,
    in_cluster: bool,
    op: &Op,
    active: Lanes,
) {
    let (registers, memory, mut results) = (&mut cx.warp.registers, &cx.run.machine.memory, [0; 32]);
    let [low, high] = [0, 1].map(|half| registers.read(op.inputs[half]));
    for lane in lanes::each(active) {
        let is_constant = || {
            let allocation = memory.allocations.get(memory.locate(u64::join(low[lane], high[lane])).0);
            allocation.is_some_and(|it| it.is_constant())
        };
        let holds = match layout::window(high[lane]) {
            Window::Shared => space == Space::Shared && (in_cluster || cx.block.owner.is_own(low[lane])),
            Window::Local => space == Space::Local,
            // PTX puts the window of the parameters within that of global memory.
            Window::Parameters => matches!(space, Space::Parameter | Space::Global),
            Window::Other if is_constant() => space == Space::Constant,
            Window::Other | Window::Heap => space == Space::Global,
        };
        results[lane] = u32::from(holds).wrapping_neg();
    }
    let shadows: Vec<_> = lanes::each(registers.undefined(op.inputs[1]) & active)
        .map(|lane| (lane, registers.shadow(op.inputs[1], lane).origin.computed()))
        .collect();
    registers.write(op.outputs[0], &results, active);
    for (lane, origin) in shadows {
        registers.taint(op.outputs[0], lane, Shadow::whole(origin));
    }
}
