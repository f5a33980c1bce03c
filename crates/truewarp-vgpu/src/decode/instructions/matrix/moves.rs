//! Loads, stores and transposes matrices.

use truewarp_ptx::Operand;

use super::fragments::{
    F16, F64, fragment, group_and_thread, is_wmma_shape, read_lane, share, take_matrix_type, take_shape,
};
use crate::alu::{Alu, Element};
use crate::decode::decoder::types::B32;
use crate::decode::decoder::{Decoder, Emitter, Pair, Result, ZERO, exactly, unsupported};
use crate::decode::instructions::probes;
use crate::kernel::{Code, NONE, Slot, Space, Transfer};

/// Each row in memory must start at a multiple of this, unless it is shorter.
const ROW_ALIGNMENT: u32 = 16;

/// How a fragment divides a matrix. Each group of four lanes holds one of eight lines, and each lane a run of it.
struct FragmentLayout {
    /// How many lines there are, and how many elements in each.
    size: [u32; 2],
    run: u32,
    /// In the order of the registers, the first line and element of each tile.
    tiles: Vec<[u32; 2]>,
}

impl FragmentLayout {
    fn new(size @ [lines, length]: [u32; 2], run: u32, lines_together: u32) -> Self {
        let (together, mut tiles) = (lines_together.min(lines), Vec::new());
        for first in (0..lines).step_by(together as usize) {
            for at in (0..length).step_by(4 * run as usize) {
                tiles.extend((first..first + together).step_by(8).map(|line| [line, at]));
            }
        }
        Self { size, run, tiles }
    }
}

/// What the accesses of one instruction share.
#[derive(Clone, Copy)]
struct RowAccess {
    space: Space,
    stores: bool,
    align: u8,
    /// Holds in the lanes that can be at the start of a row.
    is_first: Slot,
}

/// `wmma.load` and `wmma.store`.
pub(super) fn move_fragment(decoder: &mut Decoder<'_>, stores: bool, operands: &[Operand<'_>]) -> Result<()> {
    let matrix = decoder.modifiers.require(if stores { &["d"] } else { &["a", "b", "c"] })?;
    let is_row_major = decoder.modifiers.require(&["row", "col"])? == "row";
    let shape @ [m, n, k] = take_shape(&mut decoder.modifiers)?;
    let (space, of) = (decoder.modifiers.take_space(), take_matrix_type(&mut decoder.modifiers)?);
    let (is_factor, is_wide, run) = (matches!(matrix, "a" | "b"), n > m, (32 / of.bits()).max(1));
    let (layout, is_along_lines) = match matrix {
        "a" => (FragmentLayout::new([m, k], run, if is_wide { 8 } else { 16 }), is_row_major),
        "b" => (FragmentLayout::new([n, k], run, if is_wide { 16 } else { 8 }), !is_row_major),
        _ => (FragmentLayout::new([m.max(n), m.min(n)], 2, 32), is_row_major != is_wide),
    };
    let is_known = match is_factor {
        true => is_wmma_shape(shape, of) && (is_along_lines || of.bits() >= 8),
        false => matches!([m, n], [8, 8 | 32] | [16, 16] | [32, 8]) && of.bits() >= 16,
    };
    let (held, address, stride) = match (operands, stores) {
        _ if !is_known => return unsupported(),
        ([held, address, stride @ ..], false) | ([address, held, stride @ ..], true) if stride.len() < 2 => {
            (held, address, stride.first())
        }
        _ => return unsupported(),
    };
    let (words, length) =
        (share(layout.size[0], layout.size[1], of), layout.size[usize::from(is_along_lines)]);
    let held = fragment(decoder, held, of, if is_factor && of == F16 { 8 } else { words }, !stores)?;
    let lane_vectors =
        if stores { held.clone() } else { (0..words).map(|_| decoder.emitter.temporary()).collect() };

    let stride = decoder.input(stride.unwrap_or(&Operand::Integer(length.into())), B32)?;
    let pitch = match of.bits() {
        bits @ 8.. => decoder.emitter.compute_with_two(Alu::Mad32, stride, [bits / 8, 0]),
        bits => decoder.emitter.compute_with_two(Alu::ShrU32, stride, [(8 / bits).ilog2(), 0]),
    };
    let ([group, thread], start) =
        (group_and_thread(decoder.emitter), decoder.whole_address(address, space)?);
    let emitter = &mut *decoder.emitter;
    let thread = emitter.compute_with_two(Alu::Mad32, thread, [layout.run, 0]);
    let [row, column] = if is_along_lines { [group, thread] } else { [thread, group] };
    let column_bits = emitter.compute_with_two(Alu::Mad32, column, [of.bits(), 0]);
    let column_bytes = emitter.compute_with_two(Alu::ShrU32, column_bits, [3, 0]);
    let start = emitter.compute(Alu::Add64, &[start, column_bytes]);
    let start = emitter.compute(Alu::MadWideU32, &[row, pitch, start]);
    let is_first = emitter.compute(Alu::Eq32, &[column, ZERO])[0];
    let rows = RowAccess { space, stores, align: ROW_ALIGNMENT.min(length * of.bits() / 8) as u8, is_first };

    let run_bits = layout.run * of.bits();
    for (&[line, at], lane_vectors) in layout.tiles.iter().zip(lane_vectors.chunks(run_bits as usize / 32)) {
        let row_at = |emitter: &mut Emitter, row: u32| {
            let row = emitter.constant(row.into());
            emitter.compute(Alu::MadWideU32, &[row, pitch, start])
        };
        if is_along_lines {
            let address = row_at(emitter, line);
            access(emitter, rows, address, at * of.bits() / 8, run_bits / 8, lane_vectors);
            continue;
        }
        for index in 0..layout.run {
            let address = row_at(emitter, at + index);
            access_element(emitter, rows, address, line * of.bits() / 8, of, lane_vectors, index);
        }
    }
    if !stores {
        held.chunks(words).for_each(|copy| emitter.copy(copy, &lane_vectors));
    }
    Ok(())
}

/// Moves one element of a run. Loads must go through the run in order.
fn access_element(
    emitter: &mut Emitter,
    rows: RowAccess,
    address: Pair,
    offset: u32,
    of: Element,
    run: &[Slot],
    index: u32,
) {
    let (bits, start) = (of.bits(), index * of.bits());
    let lane_vectors = &run[start as usize / 32..][..if of == F64 { 2 } else { 1 }];
    if start % 32 == 0 {
        return access(emitter, rows, address, offset, bits / 8, lane_vectors);
    }
    let word = [lane_vectors[0], NONE];
    let part = if rows.stores {
        emitter.compute_with_two(Alu::ShrU32, word, [start, 0])
    } else {
        [emitter.temporary(), NONE]
    };
    access(emitter, rows, address, offset, bits / 8, &part[..1]);
    if !rows.stores {
        let inputs = [part, word, emitter.constant(start.into()), emitter.constant(bits.into())];
        emitter.alu(Alu::Insert32, word, &inputs);
    }
}

/// The lanes at the start of a row go by themselves, since they must be better aligned.
fn access(
    emitter: &mut Emitter,
    rows: RowAccess,
    address: Pair,
    offset: u32,
    bytes: u32,
    lane_vectors: &[Slot],
) {
    let plain = Transfer { offset: offset as i32, ..Transfer::plain(rows.space, bytes as u8) };
    let parts = match offset {
        0 => vec![((rows.is_first, false), rows.align), ((rows.is_first, true), plain.align)],
        _ => vec![((NONE, false), plain.align)],
    };
    for ((guard, negated), align) in parts {
        emitter.set_guard(guard, negated);
        let transfer = Transfer { align, ..plain };
        match rows.stores {
            true => emitter.emit(Code::Store(transfer), &[], &[&address, lane_vectors].concat()),
            false => emitter.emit(Code::Load(transfer), lane_vectors, &address),
        }
    }
    emitter.clear_guard();
}

/// `ldmatrix` and `stmatrix`, for which each lane gives the address of one row.
pub(super) fn move_rows(decoder: &mut Decoder<'_>, stores: bool, operands: &[Operand<'_>]) -> Result<()> {
    decoder.modifiers.require(&["m8n8"]).and(decoder.modifiers.require(&["b16"]))?;
    let count = usize::from(decoder.modifiers.require(&["x1", "x2", "x4"])?.as_bytes()[1] - b'0');
    let (is_transposed, space, [first, second]) =
        (decoder.modifiers.take("trans"), decoder.modifiers.take_space(), exactly(operands)?);
    let (held, address) = if stores { (second, first) } else { (first, second) };
    let (held, [low, high]) =
        (fragment(decoder, held, F16, count, !stores)?, decoder.whole_address(address, space)?);
    let emitter = &mut *decoder.emitter;
    probes::matrix_rows(emitter, stores, count as u8, [low, high]);
    let lane @ [group, thread] = group_and_thread(emitter);
    let is_first = emitter.compute(Alu::Eq32, &[thread, ZERO])[0];
    let rows = RowAccess { space: Space::Shared, stores, align: ROW_ALIGNMENT as u8, is_first };
    let (word_bytes, mut loaded) = (emitter.constant(4), Vec::new());
    for (index, &word) in (0..).zip(&held) {
        let source = emitter.compute_with_two(Alu::Mad32, group, [1, 8 * index]);
        let row = [read_lane(emitter, low, source), NONE];
        let high = if space == Space::Shared { high } else { read_lane(emitter, high, source) };
        let address = [emitter.compute(Alu::Mad32, &[thread, word_bytes, row])[0], high];
        let word = match stores {
            true if is_transposed => transpose(emitter, word, lane),
            true => word,
            false => emitter.temporary(),
        };
        access(emitter, rows, address, 0, 4, &[word]);
        if !stores {
            loaded.push(if is_transposed { transpose(emitter, word, lane) } else { word });
        }
    }
    emitter.copy(&held, &loaded);
    Ok(())
}

pub(super) fn move_matrix(decoder: &mut Decoder<'_>, operands: &[Operand<'_>]) -> Result<()> {
    ["m8n8", "trans", "b16"].into_iter().try_for_each(|name| decoder.modifiers.require(&[name]).map(drop))?;
    let ([d, a], lane) = (exactly(operands)?, group_and_thread(decoder.emitter));
    let (d, a) = (decoder.output(d, B32)?, decoder.input(a, B32)?);
    let transposed = transpose(decoder.emitter, a[0], lane);
    decoder.emitter.copy(&d[..1], &[transposed]);
    Ok(())
}

/// Transposes eight rows of eight halves.
fn transpose(emitter: &mut Emitter, lane_vector: Slot, [group, thread]: [Pair; 2]) -> Slot {
    let inputs = [thread, emitter.constant(8), emitter.compute_with_two(Alu::ShrU32, group, [1, 0])];
    let upper = emitter.compute(Alu::Mad32, &inputs);
    let lower = emitter.compute_with_two(Alu::Add32, upper, [4, 0]);
    let [upper, lower] = [upper, lower].map(|source| [read_lane(emitter, lane_vector, source), NONE]);
    let half = emitter.compute_with_two(Alu::And, group, [1, 0]);
    let selectors = emitter.compute_with_two(Alu::Mad32, half, [0x2222, 0x5410]);
    emitter.compute(Alu::Permute, &[upper, lower, selectors])[0]
}
