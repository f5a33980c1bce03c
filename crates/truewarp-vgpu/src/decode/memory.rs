//! Loads, stores, atomics and fences.

use truewarp_ptx::Operand;

use super::modifiers::{Class, Type};
use super::{Decoder, Result, ZERO, exactly, unsupported};
use crate::alu::Alu::*;
use crate::kernel::{Code, NONE, Op, Scope, Space, Transfer, Update};

pub(super) fn reaches_other_blocks(op: &Op) -> bool {
    let (Code::Load(transfer) | Code::Store(transfer) | Code::Atomic(transfer, _)) = op.code else {
        return false;
    };
    transfer.scope.is_some() && transfer.space != Space::Shared
}

fn scope_named(name: &str) -> Option<Scope> {
    match name {
        "cta" => Some(Scope::Block),
        "gpu" | "gl" | "sys" => Some(Scope::Device),
        _ => None,
    }
}

/// Hints change where data is cached, never what a race-free program sees.
fn is_cache_hint(name: &str) -> bool {
    matches!(
        name,
        "nc" | "ca" | "cg" | "cs" | "lu" | "cv" | "wb" | "wt" | "L2::64B" | "L2::128B" | "L2::256B"
    ) || ["L1::evict_", "L2::evict_", "L1::no_allocate"].iter().any(|prefix| name.starts_with(prefix))
}

impl<'a> Decoder<'_, 'a> {
    fn transfer(&mut self, of: Type, count: usize, offset: i32, orders: &[&str]) -> Result<Transfer> {
        let space = match self.modifiers.take_any(&["param", "global", "shared", "shared::cta"]) {
            Some("param") => Space::Parameter,
            Some("global") => Space::Global,
            Some(_) => Space::Shared,
            None => Space::Generic,
        };
        let order = self.modifiers.take_any(orders);
        let scope = match order {
            None | Some("weak") => None,
            Some("volatile") => Some(Scope::Device),
            Some(_) => Some(self.modifiers.take_with(scope_named).unwrap_or(Scope::Device)),
        };
        while self.modifiers.take_with(|name| is_cache_hint(name).then_some(())).is_some() {}
        let bytes = of.bits as usize / 8 * count;
        if !(1..=16).contains(&bytes) {
            return unsupported();
        }
        Ok(Transfer {
            space,
            offset,
            bytes: bytes as u8,
            element_bytes: (of.bits / 8) as u8,
            scope,
            acquire: matches!(order, Some("acquire" | "acq_rel")),
            release: matches!(order, Some("release" | "acq_rel")),
        })
    }

    fn elements<'o>(&mut self, operand: &'o Operand<'a>) -> Result<&'o [Operand<'a>]> {
        let count =
            self.modifiers.take_any(&["v2", "v4"]).map_or(1, |vector| if vector == "v2" { 2 } else { 4 });
        let elements =
            if let Operand::Vector(elements) = operand { elements } else { std::slice::from_ref(operand) };
        if elements.len() == count { Ok(elements) } else { Err(format!("expected {count} elements")) }
    }

    pub(super) fn load(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        let (of, [d, address]) = (self.modifiers.take_type()?, exactly(operands)?);
        let (elements, (base, offset)) = (self.elements(d)?, self.address(address)?);
        let transfer =
            self.transfer(of, elements.len(), offset, &["weak", "volatile", "relaxed", "acquire"])?;
        let mut words = [NONE; 4];
        let words = &mut words[..transfer.bytes.div_ceil(4).into()];
        let fills_registers = of.bits >= 32 && elements.iter().all(|element| self.width(element) == of.bits);
        if fills_registers {
            for (planes, element) in words.chunks_mut(of.by_width(1, 2)).zip(elements) {
                planes.copy_from_slice(&self.output(element, of)?[..planes.len()]);
            }
        } else {
            words.fill_with(|| self.temporary());
        }
        self.emit(Code::Load(transfer), words, &base);
        if fills_registers { Ok(()) } else { self.unpack(elements, of, words) }
    }

    pub(super) fn store(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        let (of, [address, value]) = (self.modifiers.take_type()?, exactly(operands)?);
        let (elements, (base, offset)) = (self.elements(value)?, self.address(address)?);
        let transfer =
            self.transfer(of, elements.len(), offset, &["weak", "volatile", "relaxed", "release"])?;
        if transfer.space == Space::Parameter {
            return unsupported();
        }
        let [a, b, c, d] = self.pack(elements, of)?;
        self.emit(Code::Store(transfer), &[], &[base[0], base[1], a, b, c, d]);
        Ok(())
    }

    pub(super) fn atomic(&mut self, returns: bool, operands: &[Operand<'a>]) -> Result<()> {
        let of = self.modifiers.take_type()?;
        let (d, address, values) = match (returns, operands) {
            (true, [d, address, values @ ..]) => (self.output(d, of)?, address, values),
            (false, [address, values @ ..]) => (ZERO, address, values),
            _ => return unsupported(),
        };
        let (base, offset) = self.address(address)?;
        let orders = ["relaxed", "release", "acquire", "acq_rel"];
        let mut transfer = self.transfer(of, 1, offset, &orders[..if returns { 4 } else { 2 }])?;
        transfer.scope =
            transfer.scope.or_else(|| self.modifiers.take_with(scope_named)).or(Some(Scope::Device));
        if of.bits < 32 || transfer.space == Space::Parameter {
            return unsupported();
        }
        let names = ["add", "inc", "dec", "min", "max", "and", "or", "xor", "exch", "cas"];
        let update = match (self.modifiers.require(&names)?, of.class, of.bits) {
            ("add", Class::Float, 32) if transfer.space == Space::Shared => Update::Combine(AddF32),
            ("add", Class::Float, _) => Update::Combine(of.by_width(AddF32Flushing, AddF64)),
            (_, Class::Float, _) => return unsupported(),
            ("add", ..) => Update::Combine(of.by_width(Add32, Add64)),
            ("inc", _, 32) => Update::Combine(Increment),
            ("dec", _, 32) => Update::Combine(Decrement),
            ("min", ..) => Update::Combine(of.by_sign_and_width([MinU32, MinU64, MinS32, MinS64])),
            ("max", ..) => Update::Combine(of.by_sign_and_width([MaxU32, MaxU64, MaxS32, MaxS64])),
            ("and", ..) => Update::Combine(And),
            ("or", ..) => Update::Combine(Or),
            ("xor", ..) => Update::Combine(Xor),
            ("exch", ..) if returns => Update::Exchange,
            ("cas", ..) if returns => Update::CompareAndSwap,
            _ => return unsupported(),
        };
        let inputs = match (values, update == Update::CompareAndSwap) {
            ([value], false) => [base, self.input(value, of)?, ZERO],
            ([expected, value], true) => [base, self.input(expected, of)?, self.input(value, of)?],
            _ => return unsupported(),
        };
        self.emit(Code::Atomic(transfer, update), &d, inputs.as_flattened());
        Ok(())
    }

    pub(super) fn fence(&mut self, operands: &[Operand<'a>]) -> Result<()> {
        let [] = exactly(operands)?;
        self.modifiers.take_any(&["sc", "acq_rel"]);
        let Some(scope) = self.modifiers.take_with(scope_named) else { return unsupported() };
        self.emit(Code::Fence(scope), &[], &[]);
        Ok(())
    }
}
