//! Finds a source line for what the compiler has put at line 0.
//!
//! That is what it does with an instruction that it has merged from several lines, as when both sides of an
//! `if` store to one address, or has moved out of its block. The instructions that use its result or make
//! its operands mostly keep their lines, and are on one of those that it came from.

use truewarp_ptx::{Body, Instruction, Operand};

/// How many instructions away they are sought.
const REACH: usize = 64;

fn names(operand: &Operand<'_>, register: usize) -> bool {
    match operand {
        Operand::Register(index) => *index == register,
        Operand::Offset(inner, _) | Operand::Not(inner) => names(inner, register),
        Operand::Address(parts) | Operand::Vector(parts) => parts.iter().any(|part| names(part, register)),
        _ => false,
    }
}

/// The registers that an instruction writes.
fn results<'i>(instruction: &'i Instruction<'_>) -> impl Iterator<Item = usize> + 'i {
    let written = match instruction.operands.first() {
        Some(Operand::Vector(parts)) => &parts[..],
        first => first.map_or(&[][..], std::slice::from_ref),
    };
    written.iter().filter_map(|it| if let Operand::Register(index) = it { Some(*index) } else { None })
}

fn feeds(producer: &Instruction<'_>, consumer: &Instruction<'_>) -> bool {
    results(producer).any(|register| consumer.operands.iter().any(|operand| names(operand, register)))
}

/// The index of an instruction's location. It has a line, if the function has any near it.
pub(super) fn location(body: &Body<'_>, index: usize) -> Option<usize> {
    let has_line = |location: &usize| body.locations[*location].line != 0;
    let (before, own, after) =
        (&body.instructions[..index], &body.instructions[index], &body.instructions[index + 1..]);
    let stated = own.location?;
    if has_line(&stated) {
        return Some(stated);
    }
    let (before, after) = (before.iter().rev().take(REACH), after.iter().take(REACH));
    // One from another inlined function would give the wrong callers.
    let context = |at: usize| (body.locations[at].inlined_at, body.locations[at].function_name);
    let users = after.clone().filter(|other| feeds(own, other));
    let makers = before.clone().filter(|other| feeds(other, own));
    let mut candidates =
        users.chain(makers).chain(before).chain(after).filter_map(|it| it.location).filter(has_line);
    (candidates.clone().find(|&at| context(at) == context(stated)))
        .or_else(|| caller(body, stated).filter(|_| body.locations[stated].inlined_at.is_some()))
        .or_else(|| candidates.next())
        .or_else(|| caller(body, stated))
}

/// The location with this index, or if it has no line, the nearest earlier one in its function that has.
pub(super) fn caller(body: &Body<'_>, index: usize) -> Option<usize> {
    let wanted = &body.locations[index];
    let mut earlier = (0..=index).rev().take(REACH * REACH).filter(|&at| body.locations[at].line != 0);
    let is_beside = |&at: &usize| {
        (body.locations[at].inlined_at, body.locations[at].function_name)
            == (wanted.inlined_at, wanted.function_name)
    };
    (earlier.clone().find(is_beside))
        .or_else(|| wanted.inlined_at.filter(|&at| body.locations[at].line != 0))
        .or_else(|| earlier.next())
}
