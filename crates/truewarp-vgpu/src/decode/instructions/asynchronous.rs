//! `mbarrier` objects and asynchronous copies.

use truewarp_ptx::Operand;

use super::{bulk, memory, probes};
use crate::alu::Alu;
use crate::decode::decoder::types::{B32, B64, PREDICATE};
use crate::decode::decoder::{Decoder, Emitter, Pair, Result, ZERO, unsupported};
use crate::kernel::{Code, Copying, MbarrierOp, NONE, Space};

fn emit_mbarrier(emitter: &mut Emitter, operation: MbarrierOp, output: Pair, address: Pair, value: Pair) {
    emitter.emit(Code::Mbarrier(operation), &output, [address, value].as_flattened());
}

pub(super) fn mbarrier(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.require(&["b64"])?;
    let (space, _) = (decoder.modifiers.take_space(), decoder.modifiers.take_scope());
    let orders = decoder.modifiers.take_any(&["release", "acquire", "relaxed"]) != Some("relaxed");
    let names = [
        "init",
        "inval",
        "arrive",
        "arrive_drop",
        "expect_tx",
        "complete_tx",
        "test_wait",
        "try_wait",
        "pending_count",
    ];
    match (decoder.modifiers.require(&names)?, operands) {
        ("pending_count", [d, state]) => {
            let state = decoder.input(state, B64)?;
            decoder.emitter.copy(&decoder.output(d, B32)?[..1], &state[1..]);
        }
        ("inval", [address]) => {
            let address = decoder.whole_address(address, space)?;
            emit_mbarrier(decoder.emitter, MbarrierOp::Invalidate, ZERO, address, ZERO);
        }
        (name @ ("init" | "expect_tx" | "complete_tx"), [address, count]) => {
            let (address, mut count) = (decoder.whole_address(address, space)?, decoder.input(count, B32)?);
            if name == "complete_tx" {
                count = decoder.emitter.compute(Alu::Sub32, &[ZERO, count]);
            }
            let operation = if name == "init" { MbarrierOp::Initialise } else { MbarrierOp::ExpectBytes };
            emit_mbarrier(decoder.emitter, operation, ZERO, address, count);
        }
        (name @ ("arrive" | "arrive_drop"), [d, address, rest @ ..]) if rest.len() <= 1 => {
            let may_complete = !decoder.modifiers.take("noComplete");
            let address = decoder.whole_address(address, space)?;
            let mut count = decoder.input(rest.first().unwrap_or(&Operand::Integer(1)), B32)?;
            if decoder.modifiers.take("expect_tx") {
                emit_mbarrier(decoder.emitter, MbarrierOp::ExpectBytes, ZERO, address, count);
                count = decoder.emitter.constant(1);
            }
            let arrive = MbarrierOp::Arrive { releases: orders, drops: name == "arrive_drop", may_complete };
            emit_mbarrier(decoder.emitter, arrive, decoder.output(d, B64)?, address, count);
        }
        // A time limit may follow, and a wait may always return before it.
        ("test_wait" | "try_wait", [d, address, phase] | [d, address, phase, _]) => {
            let (by_parity, address) =
                (decoder.modifiers.take("parity"), decoder.whole_address(address, space)?);
            let phase = [decoder.input(phase, if by_parity { B32 } else { B64 })?[0], NONE];
            let test = MbarrierOp::Test { acquires: orders, by_parity };
            emit_mbarrier(decoder.emitter, test, decoder.output(d, PREDICATE)?, address, phase);
        }
        _ => return unsupported(),
    }
    Ok(())
}

pub(super) fn copy(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.require(&["async"])?;
    let bulk = decoder.modifiers.take("bulk");
    let names = ["commit_group", "wait_group", "wait_all", "mbarrier", "prefetch"];
    match (decoder.modifiers.take_any(&names), operands) {
        (Some("commit_group"), []) => decoder.emitter.emit(Code::Copy(Copying::Commit { bulk }), &[], &[]),
        (Some("wait_group"), &[Operand::Integer(spared @ 0..=0xffff)]) => {
            let only_reads = bulk && decoder.modifiers.take("read");
            let wait = Copying::Wait { bulk, spared: spared as u16, only_reads };
            decoder.emitter.emit(Code::Copy(wait), &[], &[]);
        }
        (Some("wait_all"), []) => {
            decoder.emitter.emit(Code::Copy(Copying::Commit { bulk }), &[], &[]);
            decoder.emitter.emit(Code::Copy(Copying::Wait { bulk, spared: 0, only_reads: false }), &[], &[]);
        }
        (Some("mbarrier"), [address]) => {
            _ = (decoder.modifiers.require(&["arrive"])?, decoder.modifiers.require(&["b64"])?);
            let (arrives, space) = (decoder.modifiers.take("noinc"), decoder.modifiers.take_space());
            let address = decoder.whole_address(address, space)?;
            emit_mbarrier(decoder.emitter, MbarrierOp::TrackCopies { arrives }, ZERO, address, ZERO);
        }
        (Some("prefetch"), _) if decoder.modifiers.take("tensor") => {
            return bulk::prefetch_tensor(&mut decoder.modifiers);
        }
        (Some("prefetch"), _) => return memory::cache_control(decoder, "prefetch", operands),
        (None, _) if bulk => return bulk::copy(decoder, operands),
        (None, [to, from, rest @ ..]) => {
            let spaces = [decoder.modifiers.take_space(), decoder.modifiers.take_space()];
            if spaces != [Space::Shared, Space::Global] {
                return unsupported();
            }
            decoder.modifiers.take_cache_hints();
            let (to, from) =
                (decoder.whole_address(to, Space::Shared)?, decoder.whole_address(from, Space::Global)?);
            let (bytes, size) = copy_sizes(decoder, rest)?;
            probes::async_copy(decoder.emitter, bytes, [to, from, size]);
            decoder.emitter.emit(Code::Copy(Copying::Start { bytes }), &[], [to, from, size].as_flattened());
        }
        _ => return unsupported(),
    }
    Ok(())
}

/// The bytes that a `cp.async` fills, and how many of them it reads.
fn copy_sizes(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<(u8, Pair)> {
    let &[Operand::Integer(bytes @ (4 | 8 | 16)), ref rest @ ..] = operands else {
        return Err("expected a size of 4, 8 or 16".into());
    };
    let all = decoder.emitter.constant(bytes as u64);
    let read = match rest {
        [] => all,
        [ignore] if decoder.registers.width(ignore) == 1 || matches!(ignore, Operand::Not(_)) => {
            let ignore = decoder.input(ignore, PREDICATE)?;
            decoder.emitter.compute(Alu::Select, &[ZERO, all, ignore])
        }
        [size] => decoder.input(size, B32)?,
        _ => return unsupported(),
    };
    Ok((bytes as u8, read))
}
