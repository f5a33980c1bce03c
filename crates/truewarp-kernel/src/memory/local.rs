//! Long array variables whose index is known only when the kernel runs. They live in the thread's local memory.
//!
//! That is known only once such an index is met, so every variable starts in registers. The accesses here name all the
//! registers of their array, which tells the optimiser what they may touch. `record::spill` then moves the array.

use crate::record::{self, Class, Instruction, Operand, SideEffect, Word, compute, emit, slot_bytes};
use crate::value::element::{assemble, words};
use crate::{Traced, Val};

/// In an array of up to this many items, a comparison for each is as fast as memory.
const MAX_SELECTED: usize = 16;

/// Counts an access to an array of `len` items whose index is not constant. A loop is unrolled if that saves some.
pub(crate) fn note_indexing(len: usize) {
    record::with(|trace| trace.slow_indices += usize::from(len > MAX_SELECTED));
}

/// One item of an array in local memory.
struct Item {
    array: Vec<Word>,
    address: Word,
    slot: usize,
}

impl Item {
    /// `None` if the array is better in registers. Memory cannot hold predicates.
    #[track_caller]
    fn new(array: Vec<Word>, len: usize, index: Val<usize>) -> Option<Item> {
        if len <= MAX_SELECTED
            || array.is_empty()
            || array.iter().any(|word| word.class() == Class::Predicate)
        {
            return None;
        }
        note_indexing(len);
        let slot = slot_bytes(array.iter().map(|word| word.class()));
        let frame = Val::<usize>::from_word(compute("mov.u64", Class::Bits64, [Operand::LocalFrame]));
        Some(Item { address: (frame + index.min(len - 1) * (array.len() / len * slot)).word(), array, slot })
    }

    #[track_caller]
    fn access(&self, verb: &str, effect: SideEffect, position: usize, class: Class) -> Instruction {
        let address = Operand::Address(self.address, (position * self.slot) as i32);
        Instruction::new(format!("{verb}.local.{}", class.suffix()), effect).input(address)
    }

    #[track_caller]
    fn load(&self, count: usize) -> Vec<Word> {
        let mut loaded = Vec::new();
        for (position, like) in self.array[..count].iter().enumerate() {
            let register = record::with(|trace| trace.register(like.class()));
            let load = self.access("ld", SideEffect::Load, position, like.class());
            emit(load.input(Operand::Vector(self.array.clone())).output(register));
            loaded.push(register.into());
        }
        loaded
    }

    #[track_caller]
    fn store(&self, value: Vec<Word>) {
        for (position, word) in value.into_iter().enumerate() {
            let mut store = self.access("st", SideEffect::WriteVariable, position, word.class()).input(word);
            store.outputs = self.array.iter().filter_map(|word| word.as_register()).collect();
            emit(store);
        }
    }
}

#[track_caller]
fn item_of<V: Traced>(registers: &[V], index: Val<usize>) -> Option<Item> {
    let items: Vec<_> = registers.iter().map(words).collect();
    let is_even = items.iter().all(|item| item.len() == items[0].len());
    Item::new(is_even.then(|| items.concat())?, items.len(), index)
}

/// Loads an item of the array variable that has these registers, if memory suits it.
#[track_caller]
pub(crate) fn load<V: Traced>(registers: &[V], index: Val<usize>) -> Option<V> {
    let item = item_of(registers, index)?;
    Some(assemble(&registers[0], item.load(item.array.len() / registers.len())))
}

/// As [`load`], for a store. Says whether it was done.
#[track_caller]
pub(crate) fn store<V: Traced>(registers: &[V], index: Val<usize>, value: &V) -> bool {
    let value = words(value);
    let Some(item) =
        item_of(registers, index).filter(|item| item.array.len() == value.len() * registers.len())
    else {
        return false;
    };
    item.store(value);
    true
}
