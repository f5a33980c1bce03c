//! Moves elements between registers and memory, field by field, in the widest accesses allowed.

use super::PACK_BYTES;
use crate::kind::{Family, Field, Kind};
use crate::record::{self, Class, Instruction, Operand, SideEffect, Word, compute, emit};
use crate::value::element::{assemble, words};
use crate::value::scalar::Primitive;
use crate::value::word32;
use crate::{Dev, Element, Val};

#[derive(Clone, Copy)]
pub(crate) enum Place {
    Memory { space: &'static str, base: Word, offset: i32 },
    Argument { offset: usize },
}

impl Place {
    fn space(self) -> &'static str {
        match self {
            Place::Memory { space, .. } => space,
            Place::Argument { .. } => "param",
        }
    }

    pub fn operand(self, bytes_on: usize) -> Operand {
        match self {
            Place::Memory { base, offset, .. } => {
                Operand::Address(base, offset.wrapping_add(bytes_on as i32))
            }
            Place::Argument { offset } => Operand::Argument(offset + bytes_on),
        }
    }
}

pub(crate) fn fields<T: Element>(count: usize) -> Vec<Field> {
    fields_of(|offset, mut report| T::fields(offset, &mut report), size_of::<T>(), count)
}

/// [`Element::fields`] of some type.
type FieldVisitor = fn(usize, &mut dyn FnMut(usize, Kind));

fn fields_of(item: FieldVisitor, size: usize, count: usize) -> Vec<Field> {
    let mut fields = Vec::new();
    for index in 0..count {
        item(index * size, &mut |offset, kind| match kind.bits {
            128 => fields.extend([offset, offset + 8].map(|offset| Field { offset, kind: u64::KIND })),
            _ => fields.push(Field { offset, kind }),
        });
    }
    fields
}

/// How a run of bytes is cut into accesses, and each access into registers (cells).
struct Cut {
    access_bytes: usize,
    cell_bytes: usize,
    cells: usize,
}

impl Cut {
    fn new(fields: &[Field], bytes: usize, alignment: usize) -> Cut {
        let access_bytes = alignment.min(PACK_BYTES);
        let widest = if fields.iter().all(|field| field.kind.bits == 64) { 8 } else { 4 };
        let cell_bytes = access_bytes.min(widest);
        Cut { access_bytes, cell_bytes, cells: bytes / cell_bytes }
    }

    fn class(&self) -> Class {
        if self.cell_bytes == 8 { Class::Bits64 } else { Class::Bits32 }
    }

    fn cells_per_access(&self) -> usize {
        self.access_bytes / self.cell_bytes
    }

    fn opcode(&self, verb: &str, place: Place) -> String {
        let vector = ["", "", ".v2", "", ".v4"][self.cells_per_access()];
        let family = if self.cell_bytes < 4 { 'u' } else { 'b' };
        format!("{verb}.{}{vector}.{family}{}", place.space(), 8 * self.cell_bytes)
    }

    /// The cell that a field starts in, and its lowest bit there.
    fn position(&self, field: Field) -> (usize, u32) {
        (field.offset / self.cell_bytes, 8 * (field.offset % self.cell_bytes) as u32)
    }

    #[track_caller]
    fn extract(&self, cells: &[Word], field: Field) -> Word {
        let ((cell, shift), Kind { family, bits }) = (self.position(field), field.kind);
        let fills_cell = bits as usize == 8 * self.cell_bytes;
        let value = match bits {
            64 if !fills_cell => {
                Val::join(Val::from_word(cells[cell]), Val::from_word(cells[cell + 1])).word()
            }
            32.. => cells[cell],
            _ if family == Family::Signed => {
                compute("bfe.s32", Class::Bits32, [cells[cell], word32(shift), word32(bits)])
            }
            _ if fills_cell => cells[cell],
            _ => compute("bfe.u32", Class::Bits32, [cells[cell], word32(shift), word32(bits)]),
        };
        if family == Family::Bool { Val::<u32>::from_word(value).ne(0).word() } else { value }
    }

    #[track_caller]
    fn insert(&self, cells: &mut [Option<Word>], field: Field, word: Word) {
        let ((cell, shift), Kind { family, bits }) = (self.position(field), field.kind);
        let word =
            if family == Family::Bool { Val::<bool>::from_word(word).cast::<u32>().word() } else { word };
        if bits == 64 && self.cell_bytes == 4 {
            let (low, high) = Val::<u64>::from_word(word).split();
            (cells[cell], cells[cell + 1]) = (Some(low.word()), Some(high.word()));
        } else if shift == 0 && cells[cell].is_none() {
            cells[cell] = Some(word);
        } else {
            let others = cells[cell].unwrap_or(word32(0));
            cells[cell] =
                Some(compute("bfi.b32", Class::Bits32, [word, others, word32(shift), word32(bits)]));
        }
    }
}

#[track_caller]
pub(crate) fn load_fields(place: Place, fields: &[Field], bytes: usize, alignment: usize) -> Vec<Word> {
    load_fields_if(Val::new(true), place, fields, bytes, alignment)
}

/// Where `guard` does not hold, it touches no memory and gives zeros.
#[track_caller]
pub(super) fn load_fields_if(
    guard: Val<bool>,
    place: Place,
    fields: &[Field],
    bytes: usize,
    alignment: usize,
) -> Vec<Word> {
    if guard.as_constant() == Some(false) {
        return fields.iter().map(|field| Word::constant(0, field.kind.class())).collect();
    }
    let cut = Cut::new(fields, bytes, alignment);
    let mut cells = Vec::new();
    for start in (0..bytes).step_by(cut.access_bytes) {
        let mut load =
            Instruction::new(cut.opcode("ld", place), SideEffect::Load).input(place.operand(start));
        load.outputs =
            record::with(|trace| (0..cut.cells_per_access()).map(|_| trace.register(cut.class())).collect());
        cells.extend(load.outputs.iter().map(|&register| Word::from(register)));
        if guard.as_constant().is_none() {
            load.guard = Some((guard.word(), true));
            for &register in &load.outputs {
                emit(Instruction::copy(
                    register,
                    Word::constant(0, register.class),
                    SideEffect::WriteVariable,
                ));
            }
        }
        emit(load);
    }
    let mut words = Vec::new();
    for &field in fields {
        words.push(cut.extract(&cells, field));
    }
    words
}

#[track_caller]
#[inline(never)]
pub(crate) fn load<T: Element>(place: Place, count: usize, alignment: usize) -> Vec<Dev<T>> {
    let words = load_fields(place, &fields::<T>(count), count * size_of::<T>(), alignment);
    assemble(&vec![T::zeroed().constant(); count], words)
}

#[track_caller]
#[inline(never)]
pub(crate) fn store<T: Element>(place: Place, items: &[Dev<T>], alignment: usize) {
    store_fields(
        place,
        &fields::<T>(items.len()),
        words(&items.to_vec()),
        items.len() * size_of::<T>(),
        alignment,
    );
}

#[track_caller]
pub(crate) fn store_fields(place: Place, fields: &[Field], words: Vec<Word>, bytes: usize, alignment: usize) {
    let cut = Cut::new(fields, bytes, alignment);
    let mut cells = vec![None; cut.cells];
    for (&field, word) in fields.iter().zip(words) {
        cut.insert(&mut cells, field, word);
    }
    for (index, access) in cells.chunks(cut.cells_per_access()).enumerate() {
        let values = access.iter().map(|cell| cell.unwrap_or(Word::constant(0, cut.class()))).collect();
        let store = Instruction::new(cut.opcode("st", place), SideEffect::Visible);
        emit(store.input(place.operand(index * cut.access_bytes)).input(Operand::Vector(values)));
    }
}

/// Copies the fields of `value` to the same offsets of `bytes`, and leaves the padding alone.
pub fn copy_fields<T: Element>(value: &T, bytes: &mut [u8]) {
    T::fields(0, &mut |offset, kind| {
        let size = kind.bits as usize / 8;
        // SAFETY: `Element` promises a scalar of this size at this offset, so the bytes are initialised.
        let field =
            unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast::<u8>().add(offset), size) };
        bytes[offset..offset + size].copy_from_slice(field);
    });
}
