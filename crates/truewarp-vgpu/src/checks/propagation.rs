//! How undefined bits pass through arithmetic, one lane at a time.
//!
//! Moves, masks, shifts and selects are exact, since compilers use them to handle padding. Sums and
//! products spoil the bits above an undefined one. Comparisons are defined when the defined bits
//! decide them. Everything else spoils its whole result.

use super::definedness::{Origin, Shadow};
use crate::alu::{Alu, Flow, Value};

/// A value of up to 64 bits, with its undefined bits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tracked {
    pub value: u64,
    pub undefined: u64,
    pub origin: Origin,
}

impl Tracked {
    pub fn join(words: [u32; 2], [low, high]: [Shadow; 2]) -> Self {
        let origin = match (low.bits, high.bits) {
            (0, _) => high.origin,
            (_, 0) => low.origin,
            _ => low.origin.or(high.origin),
        };
        Self { value: u64::join(words[0], words[1]), undefined: u64::join(low.bits, high.bits), origin }
    }

    pub fn shadows(self) -> [Shadow; 2] {
        self.undefined.split().map(|bits| Shadow { bits, origin: self.origin })
    }

    pub fn half(self, index: usize) -> Self {
        Self {
            value: self.value.split()[index].into(),
            undefined: self.undefined.split()[index].into(),
            ..self
        }
    }

    /// The bits that are, or might be, one.
    fn upper(self) -> u64 {
        self.value | self.undefined
    }

    /// The bits that are surely one.
    fn lower(self) -> u64 {
        self.value & !self.undefined
    }
}

fn origin_of(operands: &[Tracked]) -> Option<Origin> {
    operands.iter().filter(|it| it.undefined != 0).map(|it| it.origin).reduce(Origin::or)
}

fn upwards(bits: u64) -> u64 {
    bits | bits.wrapping_neg()
}

/// The result of an operation, with its undefined bits. A 32-bit result has junk in its high half.
pub(crate) fn evaluate(alu: Alu, operands: [Tracked; 4]) -> Tracked {
    let value = alu.evaluate(operands.map(|it| it.value));
    let Some(origin) = origin_of(&operands) else { return Tracked { value, ..Tracked::default() } };
    let moved = |undefined| Tracked { value, undefined, origin };
    let computed = |undefined| Tracked { value, undefined, origin: origin.computed() };
    let [a, b, c, _] = operands;
    let either = a.undefined | b.undefined;
    match alu.flow() {
        Flow::Moves(data) if origin_of(&operands[data..]).is_none() => {
            let control =
                |index: usize| if index < data { operands[index].undefined } else { operands[index].value };
            moved(alu.evaluate(std::array::from_fn(control)))
        }
        Flow::And => moved(either & a.upper() & b.upper()),
        Flow::Or => moved(either & !a.lower() & !b.lower()),
        Flow::Xor => computed(either),
        Flow::Select if c.undefined == 0 => Tracked { value, ..if c.value != 0 { a } else { b } },
        Flow::Select => {
            Tracked { value, undefined: either | (a.value ^ b.value), origin: c.origin.computed() }
        }
        // Where no carry can arise, a sum only packs fields together.
        Flow::Carries
            if matches!(alu, Alu::Add32 | Alu::Add64)
                && a.upper() & b.upper() == 0
                && either != width(alu) =>
        {
            moved(either)
        }
        Flow::Carries => computed(upwards(either)),
        Flow::Product => {
            let (factor, other) = if b.undefined == 0 { (b, a) } else { (a, b) };
            if factor.undefined != 0 {
                return computed(upwards(either | c.undefined));
            }
            // Compilers also pack fields by multiplying with a power of two.
            let scaled = |bits| alu.evaluate([bits, factor.value, 0, 0]);
            let is_shift = factor.value.count_ones() <= 1 && scaled(other.upper()) & c.upper() == 0;
            let undefined = scaled(other.undefined) | c.undefined;
            let is_whole = other.undefined as u32 == u32::MAX;
            if is_shift && !is_whole { moved(undefined) } else { computed(upwards(undefined)) }
        }
        Flow::Equality if (a.value ^ b.value) & !either != 0 => computed(0),
        Flow::Order { signed } => {
            let sign = if signed { width(alu) / 2 + 1 } else { 0 };
            let least = |it: Tracked| it.lower() | it.undefined & sign;
            let most = |it: Tracked| it.upper() & !(it.undefined & sign);
            let decided = alu.evaluate([least(a), most(b), 0, 0]) == alu.evaluate([most(a), least(b), 0, 0]);
            computed(if decided { 0 } else { !0 })
        }
        Flow::Moves(_) | Flow::Equality | Flow::Mixes => computed(!0),
    }
}

/// All the bits of the operands of a sum or a signed comparison.
fn width(alu: Alu) -> u64 {
    if matches!(alu, Alu::Add64 | Alu::LtS64 | Alu::LeS64) { u64::MAX } else { u32::MAX.into() }
}
