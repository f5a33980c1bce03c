//! Indexing, in both forms of an operator. An array's index past the end means its last item, and a slice's is a fault.

use crate::control::Var;
use crate::memory::{local, origins};
use crate::op::slices::{HostSlice, Reads, TracedSlice};
use crate::{Dev, Element, Traced, Val, select};

/// Keeps users' own indexing, which may do anything, out of operators.
mod sealed {
    pub trait Items {}

    impl<T, const N: usize> Items for [T; N] {}
    impl<T> Items for super::HostSlice<'_, T> {}
}

#[diagnostic::on_unimplemented(message = "`{Self}` is not an array or a slice, so it has no items")]
pub trait HostItems: sealed::Items {
    type Item;

    fn item<'a>(index: usize, items: &'a Self, reads: &Reads) -> &'a Self::Item;
    fn length(items: &Self) -> usize;
}

impl<T, const N: usize> HostItems for [T; N] {
    type Item = T;

    #[inline(always)]
    fn item<'a>(index: usize, items: &'a Self, _: &Reads) -> &'a T {
        &items[crate::value::host::index(items, index)]
    }

    #[inline(always)]
    fn length(_: &Self) -> usize {
        N
    }
}

impl<T: Element> HostItems for HostSlice<'_, T> {
    type Item = T;

    #[inline(always)]
    fn item<'a>(index: usize, items: &'a Self, reads: &Reads) -> &'a T {
        items.item(index, reads)
    }

    #[inline(always)]
    fn length(items: &Self) -> usize {
        items.len()
    }
}

/// `&slice`, which is the slice.
#[diagnostic::on_unimplemented(message = "operators work on copies, not references: remove the `&`")]
pub trait Borrowed: Sized {
    #[inline(always)]
    fn itself(slice: Self) -> Self {
        slice
    }
}

impl<T> Borrowed for HostSlice<'_, T> {}

#[diagnostic::on_unimplemented(message = "only arrays and slices have items")]
pub trait TracedItems: Traced {
    type Item;

    #[track_caller]
    fn item(index: Val<usize>, items: &Self) -> Self::Item;
    fn length(items: &Self) -> Val<usize>;

    #[track_caller]
    fn item_of_variable(index: Val<usize>, items: Var<Self>) -> Self::Item {
        Self::item(index, &items.get())
    }
}

impl<V: Traced + Copy, const N: usize> TracedItems for [V; N] {
    type Item = V;

    fn item(index: Val<usize>, items: &Self) -> V {
        pick(items, index)
    }

    fn length(_: &Self) -> Val<usize> {
        Val::new(N)
    }

    fn item_of_variable(index: Val<usize>, items: Var<Self>) -> V {
        read_item(items.registers(), index)
    }
}

impl<T: Element> TracedItems for TracedSlice<T> {
    type Item = Dev<T>;

    fn item(index: Val<usize>, items: &Self) -> Dev<T> {
        items.item(index)
    }

    fn length(items: &Self) -> Val<usize> {
        items.len()
    }
}

/// The item of an array that is a value. Registers cannot be indexed, so this selects, unless the array came from memory.
#[track_caller]
pub(super) fn pick<V: Traced>(items: &[V], index: Val<usize>) -> V {
    let last = items.len() - 1;
    if let Some(index) = index.as_constant() {
        return items[index.min(last)].clone();
    }
    if let Some(item) = origins::reload(items, index) {
        return item;
    }
    local::note_indexing(items.len());
    let mut found = items[last].clone();
    for (position, item) in items[..last].iter().enumerate() {
        found = select(index.eq(position), item.clone(), found);
    }
    found
}

#[track_caller]
pub fn with_item<V: Traced + Copy, const N: usize>(mut array: [V; N], index: Val<usize>, value: V) -> [V; N] {
    let index = index.min(N - 1);
    for (position, item) in array.iter_mut().enumerate() {
        *item = select(index.eq(position), value, *item);
    }
    array
}

/// Reads an item of the array variable that has these registers.
#[track_caller]
pub(super) fn read_item<V: Traced>(registers: &[V], index: Val<usize>) -> V {
    if let Some(index) = index.as_constant() {
        return Var::part(&registers[index.min(registers.len() - 1)]).get();
    }
    local::load(registers, index).unwrap_or_else(|| pick(&Var::part(&registers.to_vec()).get(), index))
}

/// Assigns an item of the array variable that has these registers.
#[track_caller]
pub fn write_item<V: Traced>(registers: &[V], index: Val<usize>, value: V) {
    let index = index.min(registers.len() - 1);
    if let Some(index) = index.as_constant() {
        return Var::part(&registers[index]).set(value);
    }
    if !local::store(registers, index, &value) {
        for (position, item) in registers.iter().map(Var::part).enumerate() {
            item.set(select(index.eq(position), value.clone(), item.get()));
        }
    }
}
