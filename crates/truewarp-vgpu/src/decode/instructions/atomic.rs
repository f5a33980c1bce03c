//! `atom` and `red`. A vector is atomic only element by element, so each element is one operation.

use truewarp_ptx::Operand;

use super::{memory, probes};
use crate::alu::Alu::{self, *};
use crate::alu::{self, Format, Operation};
use crate::decode::decoder::types::{B32, Class, Type};
use crate::decode::decoder::{Decoder, Result, elements, unsupported};
use crate::kernel::{Code, NONE, Scope, Slot, Space, Transfer, Update};
use crate::report::Action;

#[derive(Clone, Copy)]
enum AtomicType {
    Ordinary(Type),
    Half { format: Format, paired: bool },
    B128,
}

impl AtomicType {
    fn storage(self) -> Type {
        match self {
            AtomicType::Ordinary(of) => of,
            AtomicType::Half { paired, .. } => Type { bits: if paired { 32 } else { 16 }, ..B32 },
            AtomicType::B128 => Type { bits: 128, ..B32 },
        }
    }
}

fn element_named(name: &str) -> Option<AtomicType> {
    let paired = name.ends_with("x2");
    match name {
        "f16" | "f16x2" => Some(AtomicType::Half { format: Format::F16, paired }),
        "bf16" | "bf16x2" => Some(AtomicType::Half { format: Format::Bf16, paired }),
        "b128" => Some(AtomicType::B128),
        _ => Type::named(name).map(AtomicType::Ordinary),
    }
}

fn combination(name: &str, element: AtomicType) -> Option<Alu> {
    let of = match element {
        AtomicType::Ordinary(of) if of.bits >= 32 => of,
        AtomicType::Half { format, paired } => {
            let operation = match name {
                "add" => Operation::Add,
                "min" => Operation::Minimum,
                "max" => Operation::Maximum,
                _ => return None,
            };
            return Some(Alu::Float(alu::Float { paired, ..alu::Float::new(operation, format) }));
        }
        _ => return None,
    };
    Some(match (name, of.class, of.bits) {
        ("add", Class::Float, _) => of.by_width(AddF32Flushing, AddF64InGlobal),
        (_, Class::Float, _) => return None,
        ("add", ..) => of.by_width(Add32, Add64),
        ("inc", _, 32) => Increment,
        ("dec", _, 32) => Decrement,
        ("min", ..) => of.by_sign_and_width([MinU32, MinU64, MinS32, MinS64]),
        ("max", ..) => of.by_sign_and_width([MaxU32, MaxU64, MaxS32, MaxS64]),
        ("and", ..) => And,
        ("or", ..) => Or,
        ("xor", ..) => Xor,
        _ => return None,
    })
}

pub(super) fn decode(decoder: &mut Decoder<'_>, returns: bool, operands: &[Operand<'_>]) -> Result<()> {
    let element = decoder.modifiers.take_with(element_named).ok_or("the type is missing or not supported")?;
    let (of, count) = (element.storage(), decoder.modifiers.take_vector_length());
    let (d, address, values) = match (returns, operands) {
        (true, [d, address, values @ ..]) => (d, address, values),
        (false, [address, values @ ..]) => (&Operand::Sink, address, values),
        _ => return unsupported(),
    };
    let orders = ["relaxed", "release", "acquire", "acq_rel"];
    let orders = if returns { &orders[..] } else { &orders[..2] };
    let transfer = memory::take_transfer(&mut decoder.modifiers, of.bits, count, orders)?;
    let scope = transfer.scope.or_else(|| decoder.modifiers.take_scope()).or(Some(Scope::Device));
    if of.bits < 16 || !matches!(transfer.space, Space::Global | Space::Shared | Space::Generic) {
        return unsupported();
    }
    if matches!(element, AtomicType::Half { .. }) {
        decoder.modifiers.require(&["noftz"])?;
    }
    let names = ["add", "inc", "dec", "min", "max", "and", "or", "xor", "exch", "cas"];
    let update = match (decoder.modifiers.require(&names)?, values.len()) {
        ("exch", 1) if returns && !of.is_float() => Update::Exchange,
        ("cas", 2) if returns && !of.is_float() => Update::CompareAndSwap,
        (name, 1) if let Some(alu) = combination(name, element) => Update::Combine(alu),
        _ => return unsupported(),
    };
    let (base, offset) = decoder.address(address, transfer.space)?;
    let (whole, mut results) = (Transfer { offset, scope, ..transfer }, Vec::new());
    probes::access(decoder.emitter, Action::Atomic, whole, base);
    for index in 0..count {
        let mut inputs = base.to_vec();
        for value in values {
            inputs.extend(operand_words(decoder, &elements(value, count)?[index], of, false)?);
        }
        let result = if *d == Operand::Sink { d } else { &elements(d, count)?[index] };
        let mut outputs = operand_words(decoder, result, of, true)?;
        // A later element's operand may be this one's result.
        if count > 1 && outputs[0] != NONE {
            let held = outputs.map(|output| if output == NONE { NONE } else { decoder.emitter.temporary() });
            results.push((std::mem::replace(&mut outputs, held), held));
        }
        let transfer = memory::piece(whole, index as u8 * whole.element_bytes, whole.element_bytes);
        decoder.emitter.emit(Code::Atomic(transfer, update), &outputs, &inputs);
    }
    results.iter().for_each(|(result, held)| decoder.emitter.copy(result, held));
    Ok(())
}

fn operand_words(
    decoder: &mut Decoder<'_>,
    operand: &Operand<'_>,
    of: Type,
    is_result: bool,
) -> Result<[Slot; 4]> {
    if of.bits == 128 {
        return decoder.registers.get_b128(operand);
    }
    let [low, high] = if is_result { decoder.output(operand, of)? } else { decoder.widened(operand, of)? };
    Ok([low, high, NONE, NONE])
}
