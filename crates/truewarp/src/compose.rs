//! Operators made of other operators, and those that reach memory through its address.
//!
//! The latter break the promise of [`Op`] that an operator is pure. One that reads is sound in a view that
//! is `reading` that memory. One that writes is sound only in a view that goes to `tally`.

use crate::kernel::{Closure, Dev, DevicePtr, Ptr, Val, device, if_else};
use crate::view::{Memory, Storage};
use crate::{Element, Op, Slice};

/// `outer(inner(item))`.
pub fn chain<T: Element, I: Op<(T,)>, O: Op<(I::Output,)>>(
    inner: I,
    outer: O,
) -> impl Op<(T,), Output = O::Output> {
    Closure::<(T,), _, _, _>::from_parts(
        (inner.captures(), outer.captures()),
        #[inline(always)]
        move |_, item| outer.call((inner.call(item),)),
        move |captures: Dev<(I::Captures, O::Captures)>, item| {
            outer.trace(captures.1, (inner.trace(captures.0, item),))
        },
    )
}

/// Compares items by comparing their keys.
pub fn on_keys<T: Element, K: Op<(T,)>, O: Op<(K::Output, K::Output), Output = bool>>(
    key: K,
    less: O,
) -> impl Op<(T, T), Output = bool> {
    Closure::<(T, T), _, _, _>::from_parts(
        (key.captures(), less.captures()),
        #[inline(always)]
        move |_, (a, b)| less.call((key.call((a,)), key.call((b,)))),
        move |captures: Dev<(K::Captures, O::Captures)>, (a, b)| {
            less.trace(captures.1, (key.trace(captures.0, (a,)), key.trace(captures.0, (b,))))
        },
    )
}

/// `(first(item), second(item))`.
pub fn both<T: Element, A: Op<(T,)>, B: Op<(T,)>>(
    first: A,
    second: B,
) -> impl Op<(T,), Output = (A::Output, B::Output)> {
    Closure::<(T,), _, _, _>::from_parts(
        (first.captures(), second.captures()),
        #[inline(always)]
        move |_, item| (first.call(item), second.call(item)),
        move |captures: Dev<(A::Captures, B::Captures)>, item| {
            (first.trace(captures.0, item), second.trace(captures.1, item))
        },
    )
}

/// Gives the item, and beside it `op` of the argument that `choose` takes from it. Where `choose` says
/// false, `op` does not run and the result is zero.
pub fn beside<T: Element, A: Element, C: Op<(T,), Output = (A, bool)>, O: Op<(A,)>>(
    choose: C,
    op: O,
) -> impl Op<(T,), Output = (T, O::Output)> {
    Closure::<(T,), _, _, _>::from_parts(
        (choose.captures(), op.captures()),
        #[inline(always)]
        move |_, (item,)| {
            let (argument, wanted) = choose.call((item,));
            (item, if wanted { op.call((argument,)) } else { O::Output::zeroed() })
        },
        move |captures: Dev<(C::Captures, O::Captures)>, (item,)| {
            let (argument, wanted) = choose.trace(captures.0, (item,));
            (item, if_else(wanted, || op.trace(captures.1, (argument,)), || O::Output::zeroed().constant()))
        },
    )
}

/// # Safety
///
/// On the CPU, `items` holds a written item at `index`.
#[inline(always)]
pub unsafe fn host_load<T: Element>(items: DevicePtr<T>, index: u64) -> T {
    // SAFETY: passed on to the caller.
    unsafe { Memory::new(items).host_ptr().add(index as usize).read() }
}

/// Writes an item at an index of `output`, and gives the item back.
///
/// # Safety
///
/// Each index is within `output` and comes once, while the caller may write it.
pub unsafe fn store<T: Element>(output: DevicePtr<T>) -> impl Op<((u64, T),), Output = T> {
    Closure::<((u64, T),), _, _, _>::from_parts(
        output,
        #[inline(always)]
        |output, ((index, item),)| {
            // SAFETY: passed on to the caller.
            unsafe { Memory::new(output).set(index as usize, item) };
            item
        },
        |output: Ptr<T>, ((index, item),)| {
            output.at(index).store(item);
            item
        },
    )
}

/// Takes a number to the index of the first of `items` whose `key` is above it, or to their length. The
/// keys must not fall.
///
/// # Safety
///
/// It runs only in a view that is `reading` the items.
pub unsafe fn first_above<T: Element, O: Op<(T,), Output = u64>>(
    items: &Slice<T>,
    key: O,
) -> impl Op<(u64,), Output = u64> + use<T, O> {
    #[device]
    fn search(len: Val<u64>, is_above: impl Fn(Val<u64>) -> Val<bool>) -> Val<u64> {
        let (mut low, mut high) = (0u64, len);
        while low < high {
            let middle = (low + high) >> 1u32;
            if is_above(middle) { high = middle } else { low = middle + 1 }
        }
        low
    }
    Closure::<(u64,), _, _, _>::from_parts(
        (items.as_device_ptr(), items.len() as u64, key.captures()),
        move |(items, len, _), (bound,)| {
            // SAFETY: the view keeps the items borrowed.
            let items = unsafe { std::slice::from_raw_parts(Memory::new(items).host_ptr(), len as usize) };
            items.partition_point(|&item| key.call((item,)) <= bound) as u64
        },
        move |(items, len, captures): Dev<(DevicePtr<T>, u64, O::Captures)>, (bound,)| {
            search(len, |index| key.trace(captures, (items.at(index).load(),)).gt(bound))
        },
    )
}
