//! Where the registers that hold read-only memory were loaded from.

use rustc_hash::FxHashMap;

use super::Word;
use crate::kind::Field;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Arguments,
    /// Read only if `guard` holds, and otherwise zero.
    Memory {
        space: &'static str,
        base: Word,
        guard: Word,
    },
}

#[derive(Clone, Default)]
pub(crate) struct Origins {
    /// Where the arguments lie, if the kernel's parameter is only their address.
    pub arguments: Option<Word>,
    /// The offsets count from the origin, and wrap.
    scalars: FxHashMap<Word, (Origin, Field)>,
}

impl Origins {
    pub fn remember(&mut self, origin: Origin, words: &[Word], fields: impl Iterator<Item = Field>) {
        let known = words.iter().zip(fields).filter(|(word, _)| word.as_register().is_some());
        self.scalars.extend(known.map(|(&word, field)| (word, (origin, field))));
    }

    /// The byte of the arguments that this register was loaded from.
    pub fn argument_offset(&self, word: Word) -> Option<usize> {
        self.scalars
            .get(&word)
            .filter(|(origin, _)| *origin == Origin::Arguments)
            .map(|(_, field)| field.offset)
    }

    /// The fields of the first of `items` and the bytes from each to the next, if all lie evenly at one origin.
    pub fn array_of(&self, items: &[Vec<Word>]) -> Option<(Origin, Vec<Field>, usize)> {
        let &(origin, start) = self.scalars.get(items.first()?.first()?)?;
        let field =
            |word: &Word| self.scalars.get(word).filter(|known| known.0 == origin).map(|known| known.1);
        let first = items[0].iter().map(field).collect::<Option<Vec<_>>>()?;
        let stride = field(items.get(1)?.first()?)?.offset.wrapping_sub(start.offset);
        let is_in_place = |(index, item): (usize, &Vec<Word>)| {
            let moved = |&field: &Field| Some(field.shifted(index.wrapping_mul(stride)));
            item.iter().map(field).eq(first.iter().map(moved))
        };
        items.iter().enumerate().all(is_in_place).then_some((origin, first, stride))
    }
}
