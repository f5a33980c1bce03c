//! `wgmma`. `checks::warpgroups` says how it is judged.

use super::matrix;
use crate::address::layout;
use crate::alu::{Element, Panel, Product};
use crate::checks::copies::Completion;
use crate::checks::log::Cause;
use crate::checks::seam::GroupArrival;
use crate::checks::warpgroups::WARPS;
use crate::exec::memory::{access, copies};
use crate::exec::state::matrix_operands::{Fetched, MatrixOperands};
use crate::exec::state::request::Request;
use crate::exec::state::{Next, WarpContext};
use crate::kernel::{Flavour, NONE, Op, Sources, Space, Transfer, Warpgroup};
use crate::lanes::{self, ALL, Lanes};
use crate::report::{Action, Decision, Defect, Hazard, Misuse};
use crate::tensor_map::swizzled;

/// How a matrix lies in shared memory. It is made of core matrices, each eight chunks of 16 bytes.
struct Descriptor {
    start: u32,
    leading: u32,
    stride: u32,
    /// The logarithm of the chunks in a swizzled row.
    swizzle: u32,
    first_line: u32,
    is_transposed: bool,
}

impl Descriptor {
    const ADDRESS_MASK: u32 = (1 << 18) - 1;

    fn new(bits: u64, is_transposed: bool) -> Self {
        let [start, leading, stride] = [0, 16, 32].map(|at| ((bits >> at) as u32) << 4 & Self::ADDRESS_MASK);
        let (swizzle, first_line) = ([0, 3, 2, 1][(bits >> 62) as usize], (bits >> 49) as u32 % 8);
        Self { start, leading, stride, swizzle, first_line, is_transposed }
    }

    /// The offset in shared memory of one of a panel's 16 chunks. The first eight are a core matrix, and have the
    /// first half of each line. A chunk is part of one line, or if transposed, one element of each.
    fn locate(&self, panel: u32, chunk: u32) -> u32 {
        let (half, row) = (chunk / 8, chunk % 8 * (16 << self.swizzle));
        let core = match (self.swizzle, self.is_transposed) {
            (0, _) => panel * self.stride + half * self.leading,
            (_, false) => panel * self.stride + half * 16,
            (bits, true) => (panel >> bits) * self.leading + panel % (1 << bits) * 16 + half * self.stride,
        };
        swizzled(self.start + core + row, self.swizzle, self.first_line) & Self::ADDRESS_MASK
    }
}

fn negate(panel: &mut Panel, of: Element) {
    let signs = (0..32).step_by(of.bits() as usize).fold(0, |all, start| all | 1u32 << 31 >> start);
    panel.as_flattened_mut().iter_mut().for_each(|word| *word ^= signs);
}

#[inline(never)]
pub(in crate::exec) fn execute(
    cx: &mut WarpContext<'_, '_>,
    step: &Warpgroup,
    op: &Op,
    pc: u32,
    active: Lanes,
) -> Next {
    match *step {
        Warpgroup::Track(index) => track_registers(cx, index, pc, active),
        Warpgroup::Fence => cx.checks().on_product_fence(),
        Warpgroup::Arrive => {
            let site = cx.site(pc);
            cx.run.progress_count.advance_if(true);
            if cx.checks().on_product_arrival(site) {
                cx.report_misuse(pc, 0, Misuse::PartialWarpgroup);
            }
        }
        Warpgroup::Await => match cx.checks().group_arrival() {
            GroupArrival::Full => {}
            GroupArrival::Awaited => return Next::Wait(active),
            GroupArrival::Short => cx.report_misuse(pc, 0, Misuse::PartialWarpgroup),
        },
        Warpgroup::Fetch(ref product, sources) => {
            let mut operands = cx.warp.registers.operands.take().unwrap_or_default();
            fetch_operands(cx, product, sources, (op, pc, active), &mut operands);
            cx.warp.registers.operands = Some(operands);
            copies::limit_pending_copies(cx, pc);
            return cx.unless_ended();
        }
        Warpgroup::Multiply(ref product, panel) => {
            let mut operands = cx.warp.registers.operands.take().expect("they have been fetched");
            operands.columns.take(&operands.panels[usize::from(panel)]);
            operands.columns.unpack(product, 1);
            cx.require_defined(&op.inputs[4..5], pc, active, Decision::Guard);
            let adds = cx.warp.registers.read(op.inputs[4])[lanes::first(active)] != 0;
            matrix::accumulate(
                cx,
                product,
                &operands,
                (if adds { &op.inputs } else { &[NONE; 4] }, &op.outputs),
                active,
            );
            cx.warp.registers.operands = Some(operands);
        }
        Warpgroup::Commit => cx.checks().on_product_commit(),
        Warpgroup::Wait(spared) if !cx.checks().on_product_wait(spared) => return Next::Wait(active),
        Warpgroup::Wait(_) => {}
    }
    Next::Continue
}

#[inline(always)]
fn track_registers(cx: &mut WarpContext<'_, '_>, index: u32, pc: u32, active: Lanes) {
    let (launch, site) = (cx.run.launch, cx.site(pc));
    let register_use = &launch.kernel.register_uses[index as usize];
    if let Some((hazard, other)) = cx.checks().on_register_use(register_use, site) {
        let (block, warp) = (cx.block.coordinates, cx.warp.index);
        let thread = |site| launch.thread(block, warp, lanes::first(active), site);
        // One missing wait or fence is one finding, however many lines use the registers.
        let cause = Cause::Hazard(
            launch.work(),
            if hazard == Hazard::Unfenced { site } else { other.unwrap_or(site) },
            hazard,
        );
        let describe = || Defect::RegisterHazard { earlier: other.map(thread), later: thread(site), hazard };
        cx.run.machine.log().record(cause, active.count_ones(), describe);
    }
}

fn fetch_operands(
    cx: &mut WarpContext<'_, '_>,
    product: &Product,
    sources: Sources,
    (op, pc, active): (&Op, u32, Lanes),
    operands: &mut MatrixOperands,
) {
    let (due, member) = (cx.checks().product_due(), cx.warp.index % WARPS as u32);
    if sources.a_in_registers {
        for (group, rows) in operands.rows.iter_mut().enumerate() {
            rows.gather(&cx.warp.registers, [op.inputs[2 + group], op.inputs[4 + group]], product.factors[0]);
        }
    } else {
        let (mut rows, a) =
            ([Fetched::default(); 2], descriptor(cx, op, 1, sources.transposed[0], pc, active));
        fetch_panels(cx, a, (2 * member, product.factors[0]), &mut rows, pc, Some(&due));
        operands.rows.iter_mut().zip(&rows).for_each(|(rows, fetched)| rows.take(fetched));
    }
    for rows in &mut operands.rows {
        if sources.negated[0] != sources.negated[1] {
            negate(&mut rows.factor.words, product.factors[0]);
        }
        rows.unpack(product, 0);
    }
    operands.panels.clear();
    operands.panels.resize(sources.panels.into(), Fetched::default());
    // All four warps read the same B until the same wait, so one pending copy stands for them.
    let (b, due) = (descriptor(cx, op, 0, sources.transposed[1], pc, active), (member == 0).then_some(&due));
    fetch_panels(cx, b, (0, product.factors[1]), &mut operands.panels, pc, due);
}

fn descriptor(
    cx: &mut WarpContext<'_, '_>,
    op: &Op,
    index: usize,
    is_transposed: bool,
    pc: u32,
    active: Lanes,
) -> Option<Descriptor> {
    let is_defined =
        cx.require_defined(&op.inputs[2 * index..][..2], pc, active, Decision::Address) == active;
    let bits = cx.warp.registers.operand(&op.inputs, index, lanes::first(active)).value;
    let [low, high] = [0, 1].map(|half| cx.warp.registers.read(op.inputs[2 * index + half]));
    let differing =
        lanes::select(|lane| low[lane] != bits as u32 || high[lane] != (bits >> 32) as u32) & active;
    if is_defined && differing != 0 {
        cx.report_misuse(pc, lanes::first(differing), Misuse::DescriptorsDiffer);
    }
    is_defined.then(|| Descriptor::new(bits, is_transposed))
}

/// The generic address of offset 0, as seen from the array that a matrix starts in or after.
fn origin_of_array(cx: &WarpContext<'_, '_>, start: u32) -> u64 {
    let (launch, arrays) = (cx.run.launch, cx.run.launch.kernel.shared.iter().enumerate());
    let nearest = arrays.max_by_key(|(_, it)| (it.offset <= start, launch.bytes_of(it) > 0, it.offset));
    let address = nearest.and_then(|(index, _)| layout::shared_address(index)).unwrap_or(0);
    layout::SHARED_WINDOW + (address | u64::from(cx.block.owner.rank_bits()))
}

/// Reads panels from the `first` on, two at a time.
fn fetch_panels(
    cx: &mut WarpContext<'_, '_>,
    descriptor: Option<Descriptor>,
    (first, of): (u32, Element),
    panels: &mut [Fetched],
    pc: u32,
    due: Option<&Completion>,
) {
    let Some(descriptor) = descriptor else { return };
    let origin = origin_of_array(cx, descriptor.start);
    let transfer = Transfer { flavour: Flavour::Product, ..Transfer::plain(Space::Shared, 16) };
    for (first, pair) in (first..).step_by(2).zip(panels.chunks_mut(2)) {
        let low = lanes::lane_vector(|it| {
            origin as u32 + descriptor.locate(first + it as u32 / 16, it as u32 % 16)
        });
        let chunks = ALL >> (32 - 16 * pair.len());
        let mut request =
            Request::new(pc, transfer, Action::Read, chunks, [low, [(origin >> 32) as u32; 32]]);
        (request.sole, request.due) = (Some(0), due);
        access::perform(cx, request);
        for (index, column) in cx.run.staging.iter().enumerate() {
            for (panel, words) in pair.iter_mut().zip(column.values.as_chunks::<16>().0) {
                if descriptor.is_transposed {
                    for (word, [even, odd]) in panel.words.iter_mut().zip(words.as_chunks().0) {
                        word[2 * index] = odd << 16 | even & 0xffff;
                        word[2 * index + 1] = odd & !0xffff | even >> 16;
                    }
                } else {
                    let halves = words.as_chunks().0;
                    (panel.words[index], panel.words[4 + index]) = (halves[0], halves[1]);
                }
            }
            for lane in lanes::each(column.undefined & chunks) {
                let shadow = column.shadow(lane);
                let parts = match descriptor.is_transposed {
                    true => [(2 * index, 0xffff), (2 * index + 1, !0xffff)],
                    false => [(lane % 8, of.mask()); 2],
                };
                for (line, _) in parts.into_iter().filter(|it| shadow.bits & it.1 != 0) {
                    pair[lane / 16].undefined[line].get_or_insert(shadow.origin);
                }
            }
        }
    }
}
