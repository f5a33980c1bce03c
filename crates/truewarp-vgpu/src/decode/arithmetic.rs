//! Integer, float, bit and comparison instructions.

use truewarp_ptx::Operand;

use super::modifiers::{B32, Class, PREDICATE, Type};
use super::{Decoder, Pair, Result, ZERO, exactly, unsupported};
use crate::alu::Alu::{self, *};
use crate::alu::{EQUAL, GREATER, LESS, UNORDERED};

impl<'a> Decoder<'_, 'a> {
    /// The common case: one operation whose operands have these types, the result's first.
    fn simple(&mut self, alu: Alu, operands: &[Operand<'a>], types: &[Type]) -> Result<()> {
        if operands.len() != types.len() {
            return Err(format!("expected {} operands, found {}", types.len(), operands.len()));
        }
        let mut inputs = [ZERO; 4];
        for (input, (operand, &of)) in inputs.iter_mut().zip(operands.iter().zip(types).skip(1)) {
            *input = self.widened(operand, of)?;
        }
        self.alu(alu, self.output(&operands[0], types[0])?, &inputs);
        Ok(())
    }

    pub(super) fn arithmetic(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Result<()> {
        let of = self.modifiers.take_type()?;
        match (of.class, of.bits) {
            (Class::Float, 32 | 64) => self.float(opcode, of, operands),
            (Class::Signed | Class::Unsigned, 16 | 32 | 64) => self.integer(opcode, of, operands),
            _ => unsupported(),
        }
    }

    fn integer(&mut self, opcode: &str, of: Type, operands: &[Operand<'a>]) -> Result<()> {
        let alu = match opcode {
            "add" => of.by_width(Add32, Add64),
            "sub" => of.by_width(Sub32, Sub64),
            "div" => of.by_sign_and_width([DivU32, DivU64, DivS32, DivS64]),
            "rem" => of.by_sign_and_width([RemU32, RemU64, RemS32, RemS64]),
            "min" => of.by_sign_and_width([MinU32, MinU64, MinS32, MinS64]),
            "max" => of.by_sign_and_width([MaxU32, MaxU64, MaxS32, MaxS64]),
            "abs" if of.is_signed() => return self.simple(of.by_width(AbsS32, AbsS64), operands, &[of; 2]),
            "neg" => {
                let [d, a] = exactly(operands)?;
                let a = self.input(a, of)?;
                self.alu(of.by_width(Sub32, Sub64), self.output(d, of)?, &[ZERO, a]);
                return Ok(());
            }
            "mul" => {
                let [d, a, b] = exactly(operands)?;
                return self.multiply(of, [d, a, b, &Operand::Integer(0)]);
            }
            "mad" => return self.multiply(of, exactly(operands)?.each_ref()),
            _ => return unsupported(),
        };
        self.simple(alu, operands, &[of; 3])
    }

    fn multiply(&mut self, of: Type, [d, a, b, c]: [&Operand<'a>; 4]) -> Result<()> {
        let part = self.modifiers.require(&["lo", "hi", "wide"])?;
        let result = if part == "wide" { Type { bits: 2 * of.bits, ..of } } else { of };
        if result.bits > 64 {
            return unsupported();
        }
        let (a, b, c) = (self.widened(a, of)?, self.widened(b, of)?, self.input(c, result)?);
        let d = self.output(d, result)?;
        match (part, of.bits) {
            ("wide", 32) => self.alu(if of.is_signed() { MadWideS32 } else { MadWideU32 }, d, &[a, b, c]),
            ("hi", bits) => {
                let alu = of.by_sign_and_width([MulHighU32, MulHighU64, MulHighS32, MulHighS64]);
                let high = match bits {
                    16 => {
                        let inputs = [self.compute(Mad32, &[a, b]), self.constant(16)];
                        self.compute(ShrU32, &inputs)
                    }
                    32 => self.compute(alu, &[a, b]),
                    _ => self.compute_wide(alu, &[a, b]),
                };
                self.alu(of.by_width(Add32, Add64), d, &[high, c]);
            }
            _ => self.alu(of.by_width(Mad32, Mad64), d, &[a, b, c]),
        }
        Ok(())
    }

    fn float(&mut self, opcode: &str, of: Type, operands: &[Operand<'a>]) -> Result<()> {
        match opcode {
            "add" | "sub" | "mul" => _ = self.modifiers.take("rn"),
            "div" | "fma" | "mad" | "sqrt" | "rcp" => _ = self.modifiers.require(&["rn"])?,
            _ => {}
        }
        let (narrow, wide, count) = match opcode {
            "add" => (AddF32, AddF64, 3),
            "sub" => (SubF32, SubF64, 3),
            "mul" => (MulF32, MulF64, 3),
            "div" => (DivF32, DivF64, 3),
            "min" => (MinF32, MinF64, 3),
            "max" => (MaxF32, MaxF64, 3),
            "fma" | "mad" => (FmaF32, FmaF64, 4),
            "sqrt" => (SqrtF32, SqrtF64, 2),
            "rcp" => {
                let [d, a] = exactly(operands)?;
                return self.float_reciprocal(of, d, a);
            }
            _ => return self.float_sign(opcode, of, operands),
        };
        self.simple(of.by_width(narrow, wide), operands, &[of; 4][..count])
    }

    fn float_reciprocal(&mut self, of: Type, d: &Operand<'a>, a: &Operand<'a>) -> Result<()> {
        let inputs = [self.input(&Operand::Double(1f64.to_bits()), of)?, self.input(a, of)?];
        self.alu(of.by_width(DivF32, DivF64), self.output(d, of)?, &inputs);
        Ok(())
    }

    fn float_sign(&mut self, opcode: &str, of: Type, operands: &[Operand<'a>]) -> Result<()> {
        let sign = 1 << (of.bits - 1);
        match (opcode, operands) {
            ("neg" | "abs", [d, a]) => {
                let (alu, mask) = if opcode == "neg" { (Xor, sign) } else { (And, sign - 1) };
                let inputs = [self.input(a, of)?, self.constant(mask)];
                self.planewise(alu, self.output(d, of)?, &inputs);
            }
            ("copysign", [d, a, b]) => {
                let length = self.constant((of.bits - 1).into());
                let inputs = [self.input(b, of)?, self.input(a, of)?, ZERO, length];
                self.alu(of.by_width(Insert32, Insert64), self.output(d, of)?, &inputs);
            }
            _ => return unsupported(),
        }
        Ok(())
    }

    pub(super) fn logic(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Result<()> {
        let of = self.modifiers.take_type()?;
        let (alu, d, a, b) = match (opcode, operands) {
            ("and", [d, a, b]) => (And, d, a, b),
            ("or", [d, a, b]) => (Or, d, a, b),
            ("xor", [d, a, b]) => (Xor, d, a, b),
            ("not", [d, a]) => (Xor, d, a, &Operand::Integer(-1)),
            _ => return unsupported(),
        };
        let inputs = [self.input(a, of)?, self.input(b, of)?];
        self.planewise(alu, self.output(d, of)?, &inputs);
        Ok(())
    }

    pub(super) fn select(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        let (of, [d, a, b, p]) = (self.modifiers.take_type()?, exactly(operands)?);
        let inputs = [self.input(a, of)?, self.input(b, of)?, [self.input(p, PREDICATE)?[0]; 2]];
        self.planewise(Select, self.output(d, of)?, &inputs);
        Ok(())
    }

    /// `lop3`, as the union of the cases in which its table has a one.
    pub(super) fn truth_table(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        self.modifiers.require(&["b32"])?;
        let [d, a, b, c, Operand::Integer(table @ 0..=255)] = exactly(operands)? else {
            return unsupported();
        };
        let (inputs, ones) =
            ([self.input(c, B32)?, self.input(b, B32)?, self.input(a, B32)?], self.constant(u32::MAX.into()));
        let mut union = ZERO;
        for case in (0..8).filter(|case| table >> case & 1 == 1) {
            let [c, b, a] = [0, 1, 2].map(|bit| match case >> bit & 1 {
                1 => inputs[bit],
                _ => self.compute(Xor, &[inputs[bit], ones]),
            });
            let two = self.compute(And, &[a, b]);
            let three = self.compute(And, &[two, c]);
            union = if union == ZERO { three } else { self.compute(Or, &[union, three]) };
        }
        self.alu(Move, self.output(d, B32)?, &[union]);
        Ok(())
    }

    pub(super) fn bit_field(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Result<()> {
        let of = self.modifiers.take_type()?;
        let (alu, types): (Alu, &[Type]) = match (opcode, of.bits) {
            _ if of.is_float() => return unsupported(),
            ("shl", 16..) => (of.by_width(Shl32, Shl64), &[of, of, B32]),
            ("shr", 16..) => (of.by_sign_and_width([ShrU32, ShrU64, ShrS32, ShrS64]), &[of, of, B32]),
            ("bfe", 32..) => {
                (of.by_sign_and_width([ExtractU32, ExtractU64, ExtractS32, ExtractS64]), &[of, of, B32, B32])
            }
            ("bfi", 32..) => (of.by_width(Insert32, Insert64), &[of, of, of, B32, B32]),
            ("popc", 32..) => (of.by_width(CountOnes32, CountOnes64), &[B32, of]),
            ("clz", 32..) => (of.by_width(LeadingZeros32, LeadingZeros64), &[B32, of]),
            ("brev", 32..) => (of.by_width(Reverse32, Reverse64), &[of, of]),
            ("bfind", 32..) => return self.find_top_bit(of, operands),
            ("bmsk", 32) => {
                let [d, at, length] = exactly(operands)?;
                self.modifiers.require(&["clamp"])?;
                let (ones, length) = (self.constant(u32::MAX.into()), self.input(length, B32)?);
                let above = self.compute(Shl32, &[ones, length]);
                let inputs = [self.compute(Xor, &[above, ones]), self.input(at, B32)?];
                self.alu(Shl32, self.output(d, B32)?, &inputs);
                return Ok(());
            }
            ("prmt", 32) => (Permute, &[B32; 4]),
            ("shf", 32) => {
                match (self.modifiers.require(&["l", "r"])?, self.modifiers.require(&["wrap", "clamp"])?) {
                    ("l", "wrap") => (FunnelLeftWrap, &[B32; 4]),
                    ("l", _) => (FunnelLeftClamp, &[B32; 4]),
                    (_, "wrap") => (FunnelRightWrap, &[B32; 4]),
                    _ => (FunnelRightClamp, &[B32; 4]),
                }
            }
            _ => return unsupported(),
        };
        self.simple(alu, operands, types)
    }

    fn find_top_bit(&mut self, of: Type, operands: &[Operand<'a>]) -> Result<()> {
        let [d, a] = exactly(operands)?;
        let (d, mut a, top) = (self.output(d, B32)?, self.input(a, of)?, self.constant((of.bits - 1).into()));
        if of.is_signed() {
            let shift = self.constant(31);
            let sign = self.compute(ShrS32, &[[a[of.by_width(0, 1)], ZERO[1]], shift]);
            let flipped = [self.temporary(), of.by_width(ZERO[1], self.temporary())];
            self.planewise(Xor, flipped, &[a, [sign[0]; 2]]);
            a = flipped;
        }
        let zeros = self.compute(of.by_width(LeadingZeros32, LeadingZeros64), &[a]);
        if self.modifiers.take("shiftamt") {
            let inputs = [zeros, self.constant(u32::MAX.into()), self.compute(LeU32, &[zeros, top])];
            self.alu(Select, d, &inputs);
        } else {
            self.alu(Sub32, d, &[top, zeros]);
        }
        Ok(())
    }

    pub(super) fn compare(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        let of = self.modifiers.take_type()?;
        let combine = self.modifiers.take_with(|name| match name {
            "and" => Some(And),
            "or" => Some(Or),
            "xor" => Some(Xor),
            _ => None,
        });
        let (d, a, b, with) = match (operands, combine) {
            ([d, a, b], None) => (d, a, b, None),
            ([d, a, b, c], Some(alu)) => {
                // A copy, since the first result may overwrite it.
                let c = self.input(c, PREDICATE)?;
                (d, a, b, Some((alu, self.compute(Move, &[c]))))
            }
            _ => return unsupported(),
        };
        let (a, b) = (self.widened(a, of)?, self.widened(b, of)?);
        let (alu, inputs) = self.comparison(of, a, b)?;
        let (d, complement) = match d {
            Operand::Pair(pair) => {
                (self.output(&pair[0], PREDICATE)?, Some(self.output(&pair[1], PREDICATE)?))
            }
            _ => (self.output(d, PREDICATE)?, None),
        };
        if with.is_none() && complement.is_none() {
            self.alu(alu, d, &inputs);
            return Ok(());
        }
        let (result, (combine, c)) = (self.compute(alu, &inputs), with.unwrap_or((Or, ZERO)));
        self.alu(combine, d, &[result, c]);
        if let Some(complement) = complement {
            let ones = self.constant(u32::MAX.into());
            let opposite = self.compute(Xor, &[result, ones]);
            self.alu(combine, complement, &[opposite, c]);
        }
        Ok(())
    }

    fn comparison(&mut self, of: Type, a: Pair, b: Pair) -> Result<(Alu, [Pair; 3])> {
        if of.is_float() && of.bits >= 32 {
            let Some(accepted) = self.modifiers.take_with(accepted_outcomes) else { return unsupported() };
            return Ok((of.by_width(CompareF32, CompareF64), [a, b, self.constant(accepted.into())]));
        }
        if of.is_float() || of.bits < 16 {
            return unsupported();
        }
        let less = of.by_sign_and_width([LtU32, LtU64, LtS32, LtS64]);
        let at_most = of.by_sign_and_width([LeU32, LeU64, LeS32, LeS64]);
        let relations = ["eq", "ne", "lt", "le", "gt", "ge", "lo", "ls", "hi", "hs"];
        Ok(match self.modifiers.require(&relations[..if of.is_signed() { 6 } else { 10 }])? {
            "eq" => (of.by_width(Eq32, Eq64), [a, b, ZERO]),
            "ne" => (of.by_width(Ne32, Ne64), [a, b, ZERO]),
            "lt" | "lo" => (less, [a, b, ZERO]),
            "le" | "ls" => (at_most, [a, b, ZERO]),
            "gt" | "hi" => (less, [b, a, ZERO]),
            _ => (at_most, [b, a, ZERO]),
        })
    }
}

fn accepted_outcomes(relation: &str) -> Option<u32> {
    Some(match relation {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" => LESS,
        "le" => LESS | EQUAL,
        "gt" => GREATER,
        "ge" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        "equ" | "neu" | "ltu" | "leu" | "gtu" | "geu" => accepted_outcomes(&relation[..2])? | UNORDERED,
        _ => return None,
    })
}
