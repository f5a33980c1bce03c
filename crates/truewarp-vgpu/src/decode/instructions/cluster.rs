//! The instructions of clusters. As on a card, a shared address holds its block's rank.

use truewarp_ptx::Operand;

use super::{bulk, moves};
use crate::address::layout::{MAX_RANKS, RANK_SHIFT};
use crate::alu::Alu;
use crate::decode::decoder::types::{B32, B64, Type};
use crate::decode::decoder::{Decoder, Result, elements, exactly, unsupported};
use crate::kernel::{ClusterBarrier, Code, Copying, NONE, Space};

/// `mapa` and `getctarank`.
pub(super) fn rank_in_address(decoder: &mut Decoder<'_>, maps: bool, operands: &[Operand<'_>]) -> Result<()> {
    decoder.kernel.features.ranks = true;
    let (space, of) = (decoder.modifiers.take_space(), decoder.modifiers.take_type()?);
    let (start, bits) =
        (decoder.emitter.constant(RANK_SHIFT.into()), decoder.emitter.constant(MAX_RANKS.ilog2().into()));
    match (space, of.bits, operands) {
        (Space::Shared, 32 | 64, [d, address, rank]) | (Space::Generic, 64, [d, address, rank]) if maps => {
            let (d, address) = (decoder.output(d, of)?, decoder.input(address, of)?);
            // A rank past any cluster's must not wrap round to a peer's.
            let inputs = [decoder.input(rank, B32)?, decoder.emitter.constant((MAX_RANKS - 1).into())];
            let rank = decoder.emitter.compute(Alu::MinU32, &inputs);
            decoder.emitter.alu(Alu::Insert32, [d[0], NONE], &[rank, [address[0], NONE], start, bits]);
            decoder.emitter.copy(&d[1..], &address[1..]);
        }
        (Space::Shared, 32 | 64, [d, address]) | (Space::Generic, 64, [d, address]) if !maps => {
            let address = [decoder.input(address, of)?[0], NONE];
            decoder.emitter.alu(Alu::ExtractU32, decoder.output(d, B32)?, &[address, start, bits]);
        }
        _ => return unsupported(),
    }
    Ok(())
}

pub(super) fn barrier(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    let [] = exactly(operands)?;
    decoder.kernel.features.ranks = true;
    decoder.modifiers.take("aligned");
    let step = match decoder.modifiers.require(&["arrive", "wait"])? {
        "arrive" => ClusterBarrier::Arrive {
            releases: decoder.modifiers.take_any(&["release", "relaxed"]) != Some("relaxed"),
        },
        _ => {
            decoder.modifiers.take("acquire");
            ClusterBarrier::Wait
        }
    };
    decoder.emitter.emit(Code::ClusterBarrier(step), &[], &[]);
    Ok(())
}

/// `st.async` and `red.async`.
pub(super) fn remote_store(decoder: &mut Decoder<'_>, reduces: bool, operands: &[Operand<'_>]) -> Result<()> {
    decoder.kernel.features.ranks = true;
    decoder.modifiers.require(&[bulk::COMPLETES_BYTES])?;
    _ = (decoder.modifiers.take(if reduces { "relaxed" } else { "weak" }), decoder.modifiers.take("cluster"));
    let ([address, value, barrier], space) = (exactly(operands)?, decoder.modifiers.take_space());
    let (of, update): (Type, _) = if reduces {
        let reduction = bulk::take_reduction(&mut decoder.modifiers)?;
        let (element, alu) = bulk::take_reduced_type(&mut decoder.modifiers, reduction)?;
        (if element.bytes() == 8 { B64 } else { B32 }, Some(alu))
    } else {
        (decoder.modifiers.take_type()?, None)
    };
    let parts = elements(value, decoder.modifiers.take_vector_length())?;
    let bytes = of.bits / 8 * parts.len() as u32;
    if of.bits < 32
        || bytes > 16
        || reduces && parts.len() > 1
        || !matches!(space, Space::Shared | Space::Generic)
    {
        return unsupported();
    }
    let addresses = [decoder.whole_address(address, space)?[0], decoder.whole_address(barrier, space)?[0]];
    let inputs = [&addresses[..], &moves::pack(decoder, parts, of)?].concat();
    decoder.emitter.emit(Code::Copy(Copying::Remote { bytes: bytes as u8, update }), &[], &inputs);
    Ok(())
}
