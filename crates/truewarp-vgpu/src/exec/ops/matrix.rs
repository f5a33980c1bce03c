//! Multiplies matrices that lie spread over a warp.
//!
//! Lanes go in fours. Each four holds a row of A, a column of B and a row of C, in groups of eight rows.

use crate::alu::{Element, Product, Sums};
use crate::checks::log::Cause;
use crate::exec::state::WarpContext;
use crate::exec::state::matrix_operands::MatrixOperands;
use crate::exec::state::registers::Registers;
use crate::kernel::{Op, Slot};
use crate::lanes::{self, ALL, LaneVector, Lanes, vectorised};
use crate::report::Defect;
use crate::shadow::definedness::{Shadow, UninitOrigin};

/// The slots of one group of rows, of those that hold C or D. A lane has two neighbours in each row.
#[inline(always)]
fn slots_of_group(slots: &[Slot], of: Element, group: usize) -> [Slot; 2] {
    if of.bits() == 16 { [slots[group]; 2] } else { [slots[2 * group], slots[2 * group + 1]] }
}

#[inline(never)]
pub(in crate::exec) fn require_whole_warp(cx: &mut WarpContext<'_, '_>, pc: u32, active: Lanes) {
    if active != ALL {
        let site = cx.site(pc);
        let (cause, by) = (Cause::Mask(cx.run.launch.work(), site), cx.thread(lanes::first(active), site));
        cx.run.machine.log().record(cause, 1, || Defect::PartialWarp { by, lanes: active });
    }
}

#[inline(always)]
pub(in crate::exec) fn multiply(cx: &mut WarpContext<'_, '_>, product: &Product, op: &Op, active: Lanes) {
    let (height, registers) = (usize::from(product.height), &mut cx.warp.registers);
    let mut operands = registers.operands.take().unwrap_or_default();
    for (group, rows) in operands.rows[..height].iter_mut().enumerate() {
        rows.gather(registers, [op.inputs[group], op.inputs[group + height]], product.factors[0]);
        rows.unpack(product, 0);
    }
    operands.columns.gather(registers, [op.inputs[4], op.inputs[5]], product.factors[1]);
    operands.columns.unpack(product, 1);
    accumulate(cx, product, &operands, (&op.inputs[6..], &op.outputs), active);
    cx.warp.registers.operands = Some(operands);
}

/// An element of the result is undefined if any bit of its row, its column or its addend is.
#[inline(never)]
pub(super) fn accumulate(
    cx: &mut WarpContext<'_, '_>,
    product: &Product,
    operands: &MatrixOperands,
    (addends, outputs): (&[Slot], &[Slot]),
    active: Lanes,
) {
    let (natively, registers) = (cx.run.machine.config.shortcuts, &mut cx.warp.registers);
    for (group, rows) in operands.rows[..product.height.into()].iter().enumerate() {
        let from = slots_of_group(addends, product.addend, group);
        let to = slots_of_group(outputs, product.result, group);
        let lines = [&rows.undefined, &operands.columns.undefined];
        let is_defined = registers.undefined_in(&from) == 0 && lines == [&[None; 8]; 2];
        let taints = if is_defined { Vec::new() } else { taints(registers, product, lines, from) };
        vectorised(
            #[inline(always)]
            || {
                let mut sums = spread(from.map(|slot| registers.read(slot)), product.addend);
                product.accumulate(&rows.factor, &operands.columns.factor, &mut sums, natively);
                let [even, odd] =
                    [0, 1].map(|side| lanes::lane_vector(|it| sums.as_flattened()[2 * it + side]));
                if product.result.bits() == 16 {
                    registers.write(to[0], &lanes::lane_vector(|lane| odd[lane] << 16 | even[lane]), active);
                } else {
                    registers.write(to[0], &even, active);
                    registers.write(to[1], &odd, active);
                }
            },
        );
        for (index, shadow) in taints.into_iter().filter(|it| lanes::contains(active, it.0 / 2)) {
            let (output, lane) = (to[index % 2], index / 2);
            let bits = shadow.bits | registers.shadow(output, lane).bits;
            registers.taint(output, lane, Shadow { bits, ..shadow });
        }
    }
}

#[inline(always)]
fn spread([even, odd]: [&LaneVector; 2], of: Element) -> Sums {
    let (mut sums, shift) = (Sums::default(), 32 - of.bits());
    for (lane, pair) in sums.as_flattened_mut().as_chunks_mut::<2>().0.iter_mut().enumerate() {
        *pair = [even[lane] & u32::MAX >> shift, odd[lane] >> shift];
    }
    sums
}

/// The undefined sums of eight rows, each with its index.
#[cold]
fn taints(
    registers: &Registers,
    product: &Product,
    [rows, columns]: [&[Option<UninitOrigin>; 8]; 2],
    addends: [Slot; 2],
) -> Vec<(usize, Shadow)> {
    let bits = |of: Element, index: usize| u32::MAX >> (32 - of.bits()) << (index as u32 * of.bits() % 32);
    let taint = |index: usize| {
        let shadow = registers.shadow(addends[index % 2], index / 2);
        let own = (shadow.bits & bits(product.addend, index) != 0).then_some(shadow.origin);
        let origin = rows[index / 8].or(columns[index % 8]).or(own)?.computed();
        Some((index, Shadow { bits: bits(product.result, index), origin }))
    };
    (0..64).filter_map(taint).collect()
}
