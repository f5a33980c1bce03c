//! How undefined bits pass through arithmetic, one lane at a time.
//!
//! Moves, masks, shifts and selects are exact, since compilers use them to handle padding. Sums and
//! products spoil the bits above an undefined one. Comparisons are defined when the defined bits
//! decide them. Everything else spoils its whole result.

use super::definedness::{Origin, Shadow};
use crate::alu::{Alu, Flow, Value, possible_ones};

/// A value of up to 64 bits, with its undefined bits.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tracked {
    pub value: u64,
    pub undefined: u64,
    pub origin: Origin,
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
    fn upper(self) -> u64 {
        self.value | self.undefined
    }

    /// The bits that are surely one.
    fn lower(self) -> u64 {
        self.value & !self.undefined
    }
}

#[inline(always)]
fn origin_of(operands: &[Tracked]) -> Option<Origin> {
    let mut origin: Option<Origin> = None;
    for operand in operands {
        if operand.undefined != 0 {
            origin = Some(origin.map_or(operand.origin, |first| first.or(operand.origin)));
        }
    }
    origin
}

fn upwards(bits: u64) -> u64 {
    bits | bits.wrapping_neg()
}

/// The result of an operation, with its undefined bits. A 32-bit result has junk in its high half.
pub(crate) fn evaluate(alu: Alu, operands: [Tracked; 4]) -> Tracked {
    let ([a, b, c, d], (undefined, origin)) = (operands, undefined_bits(alu, alu.flow(), &operands));
    Tracked { value: alu.evaluate([a.value, b.value, c.value, d.value]), undefined, origin }
}

/// The undefined bits of a result, and their origin.
#[inline(always)]
pub(crate) fn undefined_bits(alu: Alu, flow: Flow, operands: &[Tracked; 4]) -> (u64, Origin) {
    let Some(origin) = origin_of(operands) else { return Default::default() };
    let moved = |undefined| (undefined, origin);
    let computed = |undefined| (undefined, origin.computed());
    let [a, b, c, d] = *operands;
    let either = a.undefined | b.undefined;
    match flow {
        Flow::Moves(data) if origin_of(&operands[data..]).is_none() => moved(alu.evaluate([
            a.undefined,
            if data == 2 { b.undefined } else { b.value },
            c.value,
            d.value,
        ])),
        Flow::And => moved(either & a.upper() & b.upper()),
        Flow::Or => moved(either & !a.lower() & !b.lower()),
        Flow::Xor => computed(either),
        Flow::Table => {
            let (ones, zeros) =
                ([a, b, c].map(|it| it.upper() as u32), [a, b, c].map(|it| !it.lower() as u32));
            let table = d.value as u32;
            let undefined = possible_ones(ones, zeros, table) & possible_ones(ones, zeros, !table);
            // Where the result follows the undefined bits, the table only masks or selects them.
            let follows = possible_ones(ones, ones.map(|it| !it), table)
                & possible_ones(zeros.map(|it| !it), zeros, !table);
            if undefined & !follows == 0 { moved(undefined.into()) } else { computed(undefined.into()) }
        }
        Flow::Halves => {
            let spoilt = |half: u64| if (either | c.undefined) & half != 0 { half } else { 0 };
            computed(spoilt(0xffff) | spoilt(0xffff_0000))
        }
        Flow::Select if c.undefined != 0 => (either | (a.value ^ b.value), c.origin.computed()),
        Flow::Select if c.value != 0 => (a.undefined, a.origin),
        Flow::Select => (b.undefined, b.origin),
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
            let is_negative = alu == Alu::MadWideS32 && (factor.value as i32) < 0;
            if factor.value.count_ones() > 1 || is_negative {
                return computed(upwards(other.undefined << factor.value.trailing_zeros() | c.undefined));
            }
            // Compilers also pack fields by multiplying with a power of two.
            let scaled = |bits| alu.evaluate([bits, factor.value, 0, 0]);
            let is_shift = scaled(other.upper()) & c.upper() == 0;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::alu::Alu::*;

    #[test]
    fn bits_called_defined_do_not_depend_on_undefined_ones() {
        // The widths of the operands, and then of the result.
        let cases: [(&[Alu], [u32; 4], u32); 9] = [
            (
                &[And, Or, Xor, Add32, Sub32, Shl32, ShrU32, ShrS32, Eq32, LtU32, LeS32, MinU32],
                [32, 32, 0, 0],
                32,
            ),
            (
                &[Mad32, ExtractU32, ExtractS32, Permute, FunnelLeftWrap, FunnelRightClamp],
                [32, 32, 32, 0],
                32,
            ),
            (&[Insert32], [32; 4], 32),
            (&[Select], [32, 32, 1, 0], 32),
            (&[Add64, Sub64], [64, 64, 0, 0], 64),
            (&[Ne64, LeU64, LtS64], [64, 64, 0, 0], 32),
            (&[Shl64, ShrS64, ExtractS64], [64, 32, 32, 0], 64),
            (&[Mad64], [64, 64, 64, 0], 64),
            (&[MadWideU32, MadWideS32], [32, 32, 64, 0], 64),
        ];
        let mut random = fastrand::Rng::with_seed(5);
        let mask = |bits: u32| !u64::MAX.unbounded_shl(bits);
        let mut pattern = |bits: u32| {
            let choices =
                [0, random.u64(..), random.u64(..64), 1 << random.u32(..64), 0xff << (8 * random.u32(..8))];
            random.choice(choices).unwrap() & mask(bits)
        };
        for (alus, widths, result_bits) in cases {
            for &alu in alus.iter().cycle().take(20_000 * alus.len()) {
                let operands = widths.map(|bits| Tracked {
                    value: pattern(bits),
                    undefined: pattern(bits),
                    ..Tracked::default()
                });
                let result = evaluate(alu, operands);
                let flipped = alu.evaluate(operands.map(|it| it.value ^ it.undefined & !pattern(64)));
                assert_eq!(
                    (result.value ^ flipped) & !result.undefined & mask(result_bits),
                    0,
                    "{alu:?} of {operands:x?}"
                );
            }
        }
    }
}
