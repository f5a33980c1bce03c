//! How undefined bits pass through arithmetic.
//!
//! Moves, masks, shifts and selects are exact, since compilers use them to handle padding. Sums and
//! products spoil the bits above an undefined one. Comparisons are defined when the defined bits
//! decide them. Everything else spoils its whole result.

mod sums;
#[cfg(test)]
mod tests;
mod warp;

use crate::alu::{Alu, Flow, Value, possible_ones};
use crate::shadow::definedness::{Shadow, UninitOrigin};
pub(crate) use sums::{RecentSums, Terms};
pub(crate) use warp::WarpOperands;

/// A value of up to 64 bits, with its undefined bits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tracked {
    pub value: u64,
    pub undefined: u64,
    pub origin: UninitOrigin,
}

impl Tracked {
    #[inline(always)]
    pub fn join(words: [u32; 2], [low, high]: [Shadow; 2]) -> Self {
        let origin = match (low.bits, high.bits) {
            (0, _) => high.origin,
            (_, 0) => low.origin,
            _ => low.origin.or(high.origin),
        };
        Self { value: u64::join(words[0], words[1]), undefined: u64::join(low.bits, high.bits), origin }
    }

    pub fn shadows(self) -> [Shadow; 2] {
        let ([low, high], origin) = (self.undefined.split(), self.origin);
        [Shadow { bits: low, origin }, Shadow { bits: high, origin }]
    }

    pub fn half(self, index: usize) -> Self {
        Self {
            value: self.value.split()[index].into(),
            undefined: self.undefined.split()[index].into(),
            ..self
        }
    }

    /// The bits that are, or might be, one.
    #[inline(always)]
    fn upper(self) -> u64 {
        self.value | self.undefined
    }

    /// The bits that are surely one.
    #[inline(always)]
    fn lower(self) -> u64 {
        self.value & !self.undefined
    }
}

/// The result of an operation for one lane. A 32-bit result has junk in its high half.
pub(crate) fn evaluate(alu: Alu, operands: [Tracked; 4]) -> Tracked {
    let value = alu.evaluate(operands.map(|it| it.value));
    let tainted = operands.iter().filter(|it| it.undefined != 0);
    let Some(origin) = tainted.map(|it| it.origin).reduce(UninitOrigin::or) else {
        return Tracked { value, ..Tracked::default() };
    };
    let moved = match alu.flow() {
        Flow::Moves(data) => alu.evaluate(std::array::from_fn(|index| {
            if index < data { operands[index].undefined } else { operands[index].value }
        })),
        _ => 0,
    };
    let (undefined, origin) = undefined_bits(alu, alu.flow(), operands, origin, moved);
    Tracked { value, undefined, origin }
}

#[inline(always)]
fn upwards(bits: u64) -> u64 {
    bits | bits.wrapping_neg()
}

/// The undefined bits of a result and their origin, given that some operand has undefined bits.
/// For [`Flow::Moves`], `displaced` is the operation applied to those of its data.
#[inline(always)]
fn undefined_bits(
    alu: Alu,
    flow: Flow,
    [a, b, c, d]: [Tracked; 4],
    origin: UninitOrigin,
    displaced: u64,
) -> (u64, UninitOrigin) {
    let moved = |undefined| (undefined, origin);
    let computed = |undefined| (undefined, origin.computed());
    let either = a.undefined | b.undefined;
    // All the bits of the operands of a sum or a signed comparison.
    let width = if matches!(alu, Alu::Add64 | Alu::LtS64 | Alu::LeS64) { u64::MAX } else { u32::MAX.into() };
    match flow {
        Flow::Moves(data) => {
            let directions = if data == 1 { b.undefined } else { 0 } | c.undefined | d.undefined;
            if directions == 0 { moved(displaced) } else { computed(!0) }
        }
        Flow::And => moved(either & a.upper() & b.upper()),
        Flow::Or => moved(either & !a.lower() & !b.lower()),
        Flow::Xor => computed(either),
        Flow::Table => {
            let upper = [a.upper() as u32, b.upper() as u32, c.upper() as u32];
            let lower = [a.lower() as u32, b.lower() as u32, c.lower() as u32];
            let (not, table) = (|[a, b, c]: [u32; 3]| [!a, !b, !c], d.value as u32);
            let undefined =
                possible_ones(upper, not(lower), table) & possible_ones(upper, not(lower), !table);
            // Where the result follows the undefined bits, the table only masks or selects them.
            let follows = possible_ones(upper, not(upper), table) & possible_ones(lower, not(lower), !table);
            if undefined & !follows == 0 { moved(undefined.into()) } else { computed(undefined.into()) }
        }
        Flow::Halves => {
            let result_shadow = |half: u64| if (either | c.undefined) & half != 0 { half } else { 0 };
            computed(result_shadow(0xffff) | result_shadow(0xffff_0000))
        }
        Flow::Select if c.undefined != 0 => (either | (a.value ^ b.value), c.origin.computed()),
        Flow::Select if c.value != 0 => (a.undefined, a.origin),
        Flow::Select => (b.undefined, b.origin),
        Flow::Carries => {
            // Where no carry can arise, a sum only packs fields together.
            let packs =
                matches!(alu, Alu::Add32 | Alu::Add64) & (a.upper() & b.upper() == 0) & (either != width);
            if packs { moved(either) } else { computed(upwards(either)) }
        }
        Flow::Product => {
            let (factor, other) = if b.undefined == 0 { (b, a) } else { (a, b) };
            let is_signed = matches!(alu, Alu::MadWideS32);
            let power = factor.value & factor.value.wrapping_neg();
            let scaled = |bits: u64| if is_signed { bits as i32 as u64 } else { bits }.wrapping_mul(power);
            let undefined = scaled(other.undefined) | c.undefined;
            // Compilers also pack fields by multiplying with a power of two.
            let is_shift = (factor.value == power) & !(is_signed & ((power as i32) < 0));
            let packs =
                is_shift & (scaled(other.upper()) & c.upper() == 0) & (other.undefined as u32 != u32::MAX);
            match (factor.undefined != 0, packs) {
                (true, _) => computed(upwards(either | c.undefined)),
                (false, true) => moved(undefined),
                (false, false) => computed(upwards(undefined)),
            }
        }
        Flow::Equality => computed(if (a.value ^ b.value) & !either != 0 { 0 } else { !0 }),
        Flow::Order { signed } => {
            let sign = if signed { width / 2 + 1 } else { 0 };
            let least = |it: Tracked| (it.value ^ sign) & !it.undefined;
            let most = |it: Tracked| (it.value ^ sign) | it.undefined;
            let or_equal = matches!(alu, Alu::LeU32 | Alu::LeU64 | Alu::LeS32 | Alu::LeS64);
            let holds = |a: u64, b: u64| (a < b) | or_equal & (a == b);
            computed(if holds(least(a), most(b)) == holds(most(a), least(b)) { 0 } else { !0 })
        }
        Flow::Mixes => computed(!0),
    }
}
