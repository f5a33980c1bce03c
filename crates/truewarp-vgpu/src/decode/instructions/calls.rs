//! Calls, the functions that the driver provides, and the stack.

use truewarp_ptx::Operand;

use crate::decode::decoder::types::{B32, B64, Type};
use crate::decode::decoder::{Decoder, MAX_SLOTS, Result, signature, unsupported};
use crate::kernel::{Code, RuntimeCall, Service, Signature, Slot, Stack};
use crate::link::{Id, Symbol};

/// What a service is, and the words that it gives and takes.
fn service(name: &str) -> Option<(Service, [usize; 2])> {
    Some(match name {
        "vprintf" => (Service::Print, [1, 4]),
        "malloc" => (Service::Allocate, [2, 2]),
        "free" => (Service::Free, [0, 2]),
        "__assertfail" => (Service::FailAssertion, [0, 9]),
        _ => return None,
    })
}

/// The same for the device runtime, which stands in for any definition that the program is linked with.
fn runtime_call(name: &str) -> Option<(Code, [usize; 2])> {
    let bare = name.strip_prefix("__cudaCDP2").or(name.strip_prefix("cuda"))?.trim_end_matches("_ptsz");
    let (call, words) = match bare {
        "Free" => return Some((Code::Service(Service::Free), [1, 2])),
        "GetParameterBufferV2" => (RuntimeCall::Prepare, [2, 9]),
        "LaunchDeviceV2" => (RuntimeCall::Launch, [1, 4]),
        "StreamCreateWithFlags" | "EventCreateWithFlags" => (RuntimeCall::Create, [1, 3]),
        "MemcpyAsync" => (RuntimeCall::Copy, [1, 9]),
        "MemsetAsync" => (RuntimeCall::Fill, [1, 7]),
        "Malloc" => (RuntimeCall::Allocate, [1, 4]),
        "GraphSetConditional" => (RuntimeCall::SetCondition, [0, 3]),
        "GetLastError" | "PeekAtLastError" => (RuntimeCall::Succeed, [1, 0]),
        "StreamDestroy" | "EventDestroy" => (RuntimeCall::Succeed, [1, 2]),
        "EventRecord" => (RuntimeCall::Order, [1, 4]),
        "EventRecordWithFlags" | "StreamWaitEvent" => (RuntimeCall::Order, [1, 5]),
        "GetErrorString" | "GetErrorName" => (RuntimeCall::DescribeError, [2, 1]),
        _ => return None,
    };
    Some((Code::Runtime(call), words))
}

pub(super) fn call(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.take("uni");
    decoder.emitter.guard_to_branch();
    let (results, rest) = match operands {
        [Operand::List(results), rest @ ..] => (&results[..], rest),
        _ => (&[][..], operands),
    };
    // A list of targets or a prototype may follow, and says no more than the operands do.
    let (callee, arguments) = match rest {
        [callee] | [callee, Operand::Symbol(_)] => (callee, &[][..]),
        [callee, Operand::List(arguments)] | [callee, Operand::List(arguments), Operand::Symbol(_)] => {
            (callee, &arguments[..])
        }
        _ => return unsupported(),
    };
    let program = decoder.placer.program;
    let named = match *callee {
        Operand::Symbol(name) => match program.resolve(decoder.scope.id.unit, name) {
            Some(Symbol::Function(id)) if !program.function(id).is_entry => Some(id),
            _ => return Err(format!("`{name}` is not a declared function")),
        },
        _ => None,
    };
    let (results, arguments) =
        (passed_words(decoder, results, None)?, passed_words(decoder, arguments, named)?);
    let shape = Signature { results: results.len() as u32, parameters: arguments.len() as u32 };
    let Some(id) = named else { return call_indirect(decoder, callee, shape, &results, &arguments) };
    let (function, name) = (program.function(id), program.function(id).name);
    if signature(function)? != shape {
        return Err(format!("the operands do not match the declaration of `{name}`"));
    }
    if let Some((code, _)) = runtime_call(name).filter(|it| it.1 == [results.len(), arguments.len()]) {
        decoder.emitter.emit(code, &results, &arguments);
        return Ok(());
    }
    if function.body.is_some() && !name.starts_with("__cudaCDP") {
        let routine = decoder.kernel.callees.routine(id);
        decoder.emitter.call(Code::Call(routine), &[], &results, &arguments);
        return Ok(());
    }
    match service(name) {
        Some((service, words)) if words == [results.len(), arguments.len()] => {
            decoder.emitter.emit(Code::Service(service), &results, &arguments);
            Ok(())
        }
        _ if name.starts_with("cuda") || name.starts_with("__cudaCDP") => {
            Err(format!("`{name}` is a part of the device runtime that is not supported"))
        }
        _ => Err(format!("`{name}` is not defined by any linked module")),
    }
}

fn call_indirect(
    decoder: &mut Decoder<'_>,
    pointer: &Operand<'_>,
    shape: Signature,
    results: &[Slot],
    arguments: &[Slot],
) -> Result<()> {
    let (program, pointer) = (decoder.placer.program, decoder.registers.get(pointer, B64)?);
    for &id in program.address_taken().map_err(|why| why.to_string())? {
        let function = program.function(id);
        if function.body.is_some() && signature(function) == Ok(shape) {
            decoder.kernel.callees.add_pointable(id, program.function_address(id));
        }
    }
    decoder.emitter.call(Code::CallThrough(shape), &pointer, results, arguments);
    Ok(())
}

/// The lane vectors of a call's results or arguments. A literal takes its size from the callee.
fn passed_words(
    decoder: &mut Decoder<'_>,
    operands: &[Operand<'_>],
    callee: Option<Id>,
) -> Result<Vec<Slot>> {
    let (program, mut lane_vectors) = (decoder.placer.program, Vec::new());
    for (index, operand) in operands.iter().enumerate() {
        if let Some(param) = decoder.registers.param(operand) {
            lane_vectors.extend(param.lane_vectors());
        } else {
            let declared = callee.and_then(|id| program.function(id).parameters.get(index));
            let bits = match (decoder.registers.width(operand), declared) {
                (bits @ 1..=64, _) => bits,
                (0, Some(parameter)) if parameter.element.bits <= 64 => parameter.element.bits,
                _ => return Err("expected a `.param` or a register".into()),
            };
            lane_vectors.extend(&decoder.input(operand, Type { bits, ..B32 })?[..bits.div_ceil(32) as usize]);
        }
        if lane_vectors.len() > MAX_SLOTS as usize {
            return Err("the call passes too many bytes".into());
        }
    }
    Ok(lane_vectors)
}

pub(super) fn stack(decoder: &mut Decoder<'_>, opcode: &str, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.require(&["u64"])?;
    match (opcode, operands) {
        ("stacksave", [d]) => decoder.emitter.emit(Code::Stack(Stack::Save), &decoder.output(d, B64)?, &[]),
        ("stackrestore", [top]) => {
            decoder.emitter.emit(Code::Stack(Stack::Restore), &[], &decoder.registers.get(top, B64)?)
        }
        ("alloca", [d, size, rest @ ..]) => {
            let align = match *rest {
                [] => 8,
                [Operand::Integer(align @ 0..=0x80_0000)] => (align as u32).next_power_of_two().max(8),
                _ => return unsupported(),
            };
            let (size, d) = (decoder.input(size, B64)?, decoder.output(d, B64)?);
            decoder.emitter.emit(Code::Stack(Stack::Allocate { align, is_frame: false }), &d, &size);
        }
        _ => return unsupported(),
    }
    Ok(())
}
