//! Multiplies matrices that lie spread over a warp.
//!
//! Lanes go in fours. Each four holds a row of A, a column of B and a row of C, in groups of eight rows.

use smallvec::SmallVec;

use crate::alu::{Element, Product, Term};
use crate::checks::definedness::{Origin, Shadow};
use crate::exec::Turn;
use crate::kernel::{Op, Slot};
use crate::lanes::{self, ALL, Lanes};
use crate::report::{Cause, Fault};

/// A row of A or a column of B.
#[derive(Default)]
struct Line {
    terms: SmallVec<[Term; 32]>,
    undefined: Option<Origin>,
}

impl Turn<'_, '_> {
    #[inline(never)]
    pub(in crate::exec) fn require_whole_warp(&mut self, pc: u32, active: Lanes) {
        if active != ALL {
            let site = self.site(pc);
            let (cause, by) =
                (Cause::Mask(self.run.job.work(), site), self.thread(lanes::first(active), site));
            self.run.machine.log().record(cause, 1, || Fault::PartialWarp { by, lanes: active });
        }
    }

    /// An element of the result is undefined if any bit of its row, its column or its addend is.
    #[inline(always)]
    pub(in crate::exec) fn multiply(&mut self, product: &Product, op: &Op, active: Lanes) {
        let (height, depth) = (usize::from(product.height), usize::from(product.depth));
        let (a, b, c) = (&op.inputs[..height * depth], &op.inputs[4..4 + depth], &op.inputs[6..]);
        let columns: [Line; 8] = std::array::from_fn(|at| self.line(product.factors[1], b.iter(), at));
        // The word and shift of a lane's element of C or D.
        let place =
            |of: Element, index: usize| (index * of.bits() as usize / 32, index as u32 * of.bits() % 32);
        let (mut results, mut taints) = ([[0; 32]; 4], Vec::new());
        for index in 0..8 * height {
            let (group, four) = (index / 8, index % 8);
            let row = self.line(product.factors[0], a[group..].iter().step_by(height), four);
            for (at, column) in columns.iter().enumerate() {
                let (lane, element, registers) =
                    (4 * four + at / 2, 2 * group + at % 2, &self.warp.registers);
                let (word, shift) = place(product.addend, element);
                let addend = product.addend.term(registers.read(c[word])[lane] >> shift);
                let shadow = registers.shadow(c[word], lane);
                let own =
                    (shadow.bits >> shift << (32 - product.addend.bits()) != 0).then_some(shadow.origin);
                let (word, shift) = place(product.result, element);
                results[word][lane] |= product.dot(&row.terms, &column.terms, addend) << shift;
                if let Some(origin) = row.undefined.or(column.undefined).or(own) {
                    let bits = u32::MAX >> (32 - product.result.bits()) << shift;
                    taints.push((op.outputs[word], lane, Shadow { bits, origin: origin.computed() }));
                }
            }
        }
        let registers = &mut self.warp.registers;
        registers.write_outputs(op, &results, active);
        for (output, lane, shadow) in taints.into_iter().filter(|it| lanes::contains(active, it.1)) {
            let bits = shadow.bits | registers.shadow(output, lane).bits;
            registers.taint(output, lane, Shadow { bits, ..shadow });
        }
    }

    fn line<'s>(&self, of: Element, slots: impl Iterator<Item = &'s Slot>, four: usize) -> Line {
        let mut line = Line::default();
        for (slot, lane) in slots.flat_map(|&slot| (4 * four..4 * four + 4).map(move |lane| (slot, lane))) {
            let (word, shadow) =
                (self.warp.registers.read(slot)[lane], self.warp.registers.shadow(slot, lane));
            line.terms.extend((0..32).step_by(of.bits() as usize).map(|shift| of.term(word >> shift)));
            line.undefined = line.undefined.or((shadow.bits & of.mask() != 0).then_some(shadow.origin));
        }
        line
    }
}
