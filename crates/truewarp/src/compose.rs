//! Operators made of other operators. Writes are not operators: see [`crate::effect`].

use std::marker::PhantomData;

use crate::kernel::DevicePtr;
use crate::view::Memory;
use crate::{Element, Op, Slice, op};

/// Names [`Element::zeroed`] as a constant, which an operator need not capture.
pub struct Zero<T>(PhantomData<T>);

impl<T: Element> Zero<T> {
    // SAFETY: an element consists of scalars, and all-zero bits are valid for each.
    pub const VALUE: T = unsafe { std::mem::zeroed() };
}

/// `outer(inner(item))`.
pub fn chain<T: Element, I: Op<(T,)>, O: Op<(I::Output,)>>(
    inner: I,
    outer: O,
) -> impl Op<(T,), Output = O::Output> {
    op!(|item: T| outer.call((inner.call((item,)),)))
}

/// Compares items by comparing their keys.
pub fn on_keys<T: Element, K: Op<(T,)>, O: Op<(K::Output, K::Output), Output = bool>>(
    key: K,
    less: O,
) -> impl Op<(T, T), Output = bool> {
    op!(|a: T, b: T| less.call((key.call((a,)), key.call((b,)))))
}

/// `(first(item), second(item))`.
pub fn both<T: Element, A: Op<(T,)>, B: Op<(T,)>>(
    first: A,
    second: B,
) -> impl Op<(T,), Output = (A::Output, B::Output)> {
    op!(|item: T| (first.call((item,)), second.call((item,))))
}

/// Gives the item, and beside it `op` of the argument that `choose` takes from it. Where `choose` says
/// false, `op` does not run and the result is zero.
pub fn beside<T: Element, A: Element, C: Op<(T,), Output = (A, bool)>, O: Op<(A,)>>(
    choose: C,
    op: O,
) -> impl Op<(T,), Output = (T, O::Output)> {
    op!(|item: T| {
        let (argument, wanted) = choose.call((item,));
        (item, if wanted { op.call((argument,)) } else { Zero::<O::Output>::VALUE })
    })
}

/// # Safety
///
/// On the CPU, `items` holds a written item at `index`.
#[inline(always)]
pub unsafe fn host_load<T: Element>(items: DevicePtr<T>, index: u64) -> T {
    // SAFETY: passed on to the caller.
    unsafe { Memory::new(items).host_ptr().add(index as usize).read() }
}

/// Takes a number to the index of the first of `items` whose `key` is above it, or to their length. The
/// keys must not fall.
pub fn first_above<T: Element>(
    items: &Slice<T>,
    key: impl Op<(T,), Output = u64>,
) -> impl Op<(u64,), Output = u64> {
    op!(|bound: u64| {
        let (mut low, mut high) = (0, items.len());
        while low < high {
            let middle = (low + high) >> 1;
            if key.call((items[middle],)) > bound { high = middle } else { low = middle + 1 }
        }
        low as u64
    })
}
